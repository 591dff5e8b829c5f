"""`judge`: the audit's judge on a file of responses."""

import json
from collections import Counter
from pathlib import Path

from audit.errors import BadInputError
from audit.inputs import read_rows, to_record
from audit.scoring.judge import DEFAULT_JUDGE, Verdict, get_judge
from audit.settings import require
from audit.storage import write_whole


def judge_file(source: str, out: Path, *, judge: str = DEFAULT_JUDGE, overwrite: bool = False) -> Counter[str]:
    """Writes each row with its verdict, and returns how many got each."""
    grade = get_judge(judge)
    require(overwrite or not out.exists(), f"--out {out} exists; choose another name, or add --overwrite")
    lines, verdicts = [], Counter[str]()
    for where, row in read_rows(source):
        column = next((name for name in row if name.strip().casefold() == "response"), None)
        if column is None:
            raise BadInputError(f"{where}: no `response` column; a row needs question, answers and response")
        record = to_record(where, {name: value for name, value in row.items() if name != column})
        if record is None or record.question is None:
            raise BadInputError(f"{where}: the question or its answers are missing")
        verdict = grade(record.question, record.answers, "" if row[column] is None else str(row[column]))
        verdicts[verdict.value] += 1
        lines.append(json.dumps({**row, "correct": verdict is Verdict.correct, "verdict": verdict.value}, default=str))
    require(bool(lines), f"{source}: it holds no rows")
    write_whole(out, "".join(f"{line}\n" for line in lines).encode())
    return verdicts
