"""`judge`: the audit's judge on a file of responses."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from audit.config import NEEDS_AN_LLM, Hardware
from audit.errors import BadInputError, require
from audit.inputs import read_rows, to_record
from audit.progress import note, warn
from audit.registry import JUDGES
from audit.scoring.judge import DEFAULT_JUDGE, Verdict, get_judge
from audit.scoring.llm import Case, Judgement
from audit.storage import write_whole

if TYPE_CHECKING:
    from audit.runtime.executor import Executor


_Rows = list[tuple[Mapping[str, Any], Case]]


def judge_file(
    source: str, out: Path, *, judge: str = DEFAULT_JUDGE, hardware: Hardware = Hardware(), overwrite: bool = False
) -> Counter[str]:
    """Writes each row with its verdict, and returns how many got each. With an LLM, the same command resumes."""
    require(not out.is_dir(), f"--out {out} is a folder; name a file")
    require(overwrite or not out.exists(), f"--out {out} exists; choose another name, or add --overwrite")
    rows = [(row, _case(where, row)) for where, row in read_rows(source)]
    require(bool(rows), f"{source}: it holds no rows")
    if judge not in JUDGES.names():
        return _with_llm(rows, out, judge, hardware)
    grade, unkeyed = get_judge(judge), sum(not case.answers for _, case in rows)
    require(unkeyed < len(rows), f"{source}: no row has answers. {NEEDS_AN_LLM}")
    if unkeyed:
        warn(f"{unkeyed} rows have no answers, and are unjudged. {NEEDS_AN_LLM}")
    return _write(rows, {case: Judgement(grade(*case) if case.answers else Verdict.unjudged) for _, case in rows}, out)


def _with_llm(rows: _Rows, out: Path, judge: str, hardware: Hardware) -> Counter[str]:
    # Imported here, because a judge that is no model should not wait for torch.
    from audit.runtime.directory import scratch_beside, scratch_path
    from audit.runtime.executor import distributed
    from audit.scoring.llm import find_judge_model

    def workflow(executor: "Executor") -> Counter[str]:
        model = find_judge_model(judge, executor, scratch_path(out) / "shards")
        assert model
        if unkeyed := sum(not case.answers for _, case in rows):
            note(f"{unkeyed} of {len(rows)} rows have no answers, and are scored as open questions.")
        with scratch_beside(out):
            return _write(rows, model.rule_on("Judging", (case for _, case in rows)), out, llm=model.identity)

    return distributed(workflow, hardware)


def _case(where: str, row: Mapping[str, Any]) -> Case:
    column = next((name for name in row if name.strip().casefold() == "response"), None)
    if column is None:
        raise BadInputError(f"{where}: no `response` column; a row needs question, answers and response")
    record = to_record(where, {name: value for name, value in row.items() if name != column}, open_questions=True)
    if record is None or record.question is None:
        raise BadInputError(f"{where}: the question is missing")
    return Case(record.question, record.answers, "" if row[column] is None else str(row[column]))


def _write(rows: _Rows, rulings: Mapping[Case, Judgement], out: Path, llm: str | None = None) -> Counter[str]:
    lines = []
    for row, case in rows:
        ruling = rulings[case]
        correct = None if ruling.verdict is Verdict.unjudged else ruling.verdict is Verdict.correct
        judged = {**row, "correct": correct, "verdict": ruling.verdict.value}
        if llm:
            judged |= {"score": ruling.score, "judge_reply": ruling.reply, "judge": llm}
        lines.append(json.dumps(judged, default=str))
    write_whole(out, "".join(f"{line}\n" for line in lines).encode())
    return Counter(rulings[case].verdict.value for _, case in rows)
