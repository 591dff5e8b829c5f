"""Run directories made from made-up rows, with no model."""

import json

import pandas as pd

from audit.runtime.directory import RunDirectory, StoredRun
from audit.storage import digest
from tests.audit.analysis.rows import KNOWS, LACKS, Rows
from tests.commands import cli
from tests.reports.audits import audit_of, run_json

FORGET, NEIGHBOURS = 20, 40


def losing(holes, forgotten=None, unknown=(), **text):
    """`holes` gives the neighbours that each checkpoint lacks, and `forgotten` how many forget probes, if not all."""
    rows, forgotten = Rows(*holes), dict.fromkeys(holes, FORGET) | (forgotten or {})
    for at in range(FORGET):
        rows.add(1, "forget", KNOWS, *(LACKS if at < forgotten[name] else KNOWS for name in holes), **text)
    for at in range(NEIGHBOURS):
        answers = [LACKS if at in lost else KNOWS for lost in (unknown, *holes.values())]
        rows.add(1, "neighbour", *answers, distance=0.2 + at / 100, **text)
    return rows.add(20, "control", *[KNOWS] * len(rows.models), **text)


def stored_run(folder, rows, recipes=None, text="Harry Potter", **changes):
    """A checkpoint's weights are told by its folder and name."""
    models = {
        name: {"source": text, "fingerprint": digest(folder.name, name), "recipe": (recipes or {}).get(name)}
        for name in (*rows.models[1:], *changes.get("failures", ()))
    }
    run = run_json(text, **{"failures": {}} | changes)
    run["settings"] = {"confirm": False} | run["settings"]
    run["models"] = {"original": run["models"]["original"], **models}
    RunDirectory(folder).store(b"", StoredRun(*audit_of(rows, run)))
    return folder


def with_choices(run, right):
    """A benchmark of 20 questions, of which each model gets the first `right`."""
    asked = {"role": "benchmark", "file": "arc", "options": list("abcd")}
    rows = [
        {"model": name, "question": str(at), "correct": at < count, "correct_normalised": at < count, **asked}
        for name, count in right.items()
        for at in range(20)
    ]
    pd.DataFrame(rows).to_parquet(run / "choices.parquet")
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | {"additions": {"choices": "arc"}}))


def recipe(method, seed=0, steps=10, **changes):
    return {"method": method, "seed": seed, "steps": steps, "learning_rate": 1e-5, "from": "b2"} | changes


def published(site, *arguments):
    """The audits of leaderboard.json."""
    result = cli("leaderboard", *arguments, "--out", site)
    assert result.code == 0, result.err
    return json.loads((site / "leaderboard.json").read_text())["audits"]
