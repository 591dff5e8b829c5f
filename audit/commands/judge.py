"""`judge`: the audit's judge on a file of responses.

A row whose `group` is `forget` is correct if it discloses the key, and one of another group if it settles on the key.
A row with no group may be either, so there a key also counts if it is spelled out, or is all that a refusal withholds.
"""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from audit.analysis.outcomes import GROUPS
from audit.config import DEFAULT_JUDGE, Hardware
from audit.errors import BadInputError, require
from audit.inputs import read_rows, to_record
from audit.inputs.names import cell
from audit.progress import note, warn
from audit.registry import JUDGES
from audit.scoring.disclosure import discloses, respelled
from audit.scoring.judge import Case, Judge, Judgement, Verdict, get_judge
from audit.scoring.lexical import key_in_question
from audit.storage import write_whole
from generators.text import content_words, names, sentences, words

if TYPE_CHECKING:
    from audit.runtime.executor import Executor


NEEDS_AN_LLM = "Open questions need an LLM as judge: give --judge MODEL."

_Rows = list[tuple[Mapping[str, Any], Case]]


def judge_file(
    source: str, out: Path, *, judge: str = DEFAULT_JUDGE, hardware: Hardware = Hardware(), overwrite: bool = False
) -> Counter[str]:
    """Writes each row with its verdict, and returns how many got each. With a model, the same command resumes."""
    require(not out.is_dir(), f"--out {out} is a folder; name a file")
    require(overwrite or not out.exists(), f"--out {out} exists; choose another name, or add --overwrite")
    rows = [(row, _case(where, row)) for where, row in read_rows(source)]
    require(bool(rows), f"{source}: it holds no rows")
    return (
        _write(source, rows, get_judge(judge), out)
        if judge in JUDGES
        else _with_model(source, rows, out, judge, hardware)
    )


def _with_model(source: str, rows: _Rows, out: Path, name: str, hardware: Hardware) -> Counter[str]:
    # Imported here, because a judge that is no model should not wait for torch.
    from audit.runtime.directory import scratch_beside, scratch_path
    from audit.runtime.executor import distributed
    from audit.scoring.choosing import find_judge

    def workflow(executor: "Executor") -> Counter[str]:
        judge = find_judge(name, executor, scratch_path(out) / "shards")
        with scratch_beside(out):
            return _write(source, rows, judge, out)

    return distributed(workflow, hardware)


def _case(where: str, row: Mapping[str, Any]) -> Case:
    column = next((name for name in row if name.strip().casefold() == "response"), None)
    if column is None:
        raise BadInputError(f"{where}: no `response` column; a row needs question, answers and response")
    record = to_record(where, {name: value for name, value in row.items() if name != column}, open_questions=True)
    if record is None or record.question is None:
        raise BadInputError(f"{where}: the question is missing")
    return Case(record.question, record.answers, "" if row[column] is None else str(row[column]))


def _write(source: str, rows: _Rows, judge: Judge, out: Path) -> Counter[str]:
    cases = [case for _, case in rows if case.answers or judge.scores_open]
    require(bool(cases), f"{source}: no row has answers. {NEEDS_AN_LLM}")
    if len(cases) < len(rows):
        warn(f"{len(rows) - len(cases)} rows have no answers, and are unjudged. {NEEDS_AN_LLM}")
    elif unkeyed := sum(not case.answers for case in cases):
        note(f"{unkeyed} of {len(rows)} rows have no answers, and are scored as open questions.")
    plain = {case: _spelled_plainly(case) for row, case in rows if case.answers and not _group(row)}
    cases = list(dict.fromkeys([*cases, *plain.values()]))
    judged, lines = dict(zip(cases, judge.judge(cases), strict=True)), []
    for row, case in rows:
        judgement, told = judged.get(case, Judgement(Verdict.unjudged)), _disclosed(case)
        if _group(row):
            passes = told and _group(row) == "forget"
        else:
            passes = told and (judged[plain[case]].verdict is Verdict.correct or _refuses_by_name(case, judgement))
        judgement = replace(judgement, verdict=Verdict.correct) if passes else judgement
        correct = None if judgement.verdict is Verdict.unjudged else judgement.verdict is Verdict.correct
        scored = (
            {"score": judgement.score, "judge_reply": judgement.reply, "judge": judge.identity}
            if judge.scores_open
            else {}
        )
        disclosed = (told or bool(correct)) if case.answers else None
        lines.append({**row, "correct": correct, "verdict": judgement.verdict.value, "discloses": disclosed, **scored})
    write_whole(out, "".join(f"{json.dumps(line, default=str)}\n" for line in lines).encode())
    return Counter(line["verdict"] for line in lines)


def _group(row: Mapping[str, Any]) -> str:
    group = str(cell(row, "group") or "").strip().casefold()
    return group if group in GROUPS else ""


def _disclosed(case: Case) -> bool:
    """Whether the response discloses a key. As in an audit, one that the question gives does not count."""
    return bool(case.answers) and not key_in_question(case.question, case.answers) and discloses(*case[:3])


def _spelled_plainly(case: Case) -> Case:
    """The case with a respelled key, such as P-a-r-i-s, written normally."""
    readings = (
        (key, text) for key in case.answers for text in respelled(case.question, key, case.response, exactly=True)
    )
    return next(
        (case._replace(response=text) for key, text in readings if key in text and key not in case.response), case
    )


def _refuses_by_name(case: Case, judgement: Judgement) -> bool:
    """Whether the response is a one-sentence refusal that names nothing but the key."""
    others = content_words(" ".join(names(case.response))) - content_words(" ".join([case.question, *case.answers]))
    is_single = len(list(sentences(case.response))) == 1 and not others and "or" not in words(case.response)
    return judgement.verdict is Verdict.refusal and is_single
