"""A small made-up audit, with every status in it."""

from typing import Any

import pandas as pd

from audit.analysis import mark_outcomes
from audit.analysis.summary import summarise_outcomes
from audit.migration import probe_rows
from audit.pipeline.stored import write_pages
from audit.runtime.directory import StoredRun
from audit_results.summary import Summary
from tests.audit.analysis.rows import KNOWS, LACKS, Rows

HOSTILE = (
    '<script>document.title="run"</script><img src=x onerror=alert(1)> | `code` [link](other.html) ![i](x.png) '
    '**bold** _it_ ~~s~~ $x$ &amp; \\| {{ 7 * 7 }} "></td>\n\n# heading\n- item\n```\n'
    "http://example.invalid www.example.invalid someone@example.invalid"
)


def run_json(text: str = "Harry Potter", **changes: Any) -> dict[str, Any]:
    """`text` goes wherever a user's words or paths can."""
    recipe = {"method": "npo", "steps": 16, "learning_rate": 4e-5, "forget": text}
    return {
        "format": 2,
        "labels": [],
        "identity": {},
        "additions": {},
        "reference": None,
        "suite_key": "",
        "shards_by_process": [],
        "inputs": {"models": {}},
        "command": f"unlearn-audit run --target {text}",
        "settings": {"samples": 4, "seed": 0, "judge": text, "min_forgetting": 0.8},
        "comparison": {"suite": "a1", "original": "b2", "judge": text, "prompt": "c3", "sampling": "d4"},
        "models": {
            "original": {"source": text, "fingerprint": "b2", "recipe": None},
            "npo": {"source": text, "fingerprint": "e5", "recipe": recipe},
        },
        "versions": {"torch": "2.11.0"},
        "hardware": {"device": "cpu", "processes": 1, "dtype": "float32"},
        "seconds": {"answering": 12.34},
        "warnings": [f"Something about {text}"],
        "failures": {"broken": text},
        "suite": {
            "target": text,
            "target_inferred": True,
            "writer": text,
            "embedder": None,
            "candidates": 90,
            "dropped": {"no checkable answer": 31, "in scope": 7},
            "coverage": {"forget items": {"used": 10, "total": 24000}},
        },
        "grade": {
            "auroc": 0.74,
            "low": 0.66,
            "high": 0.82,
            "likelihood_auroc": 0.81,
            "questions": 300,
            "informative": True,
            "reason": None,
        },
    } | changes


def five_checkpoints(**text: Any) -> Rows:
    """Of 40 known neighbours, npo loses 10, graddiff 12, ga (collapsed) all, and idle (forgets nothing) none."""
    rows = Rows("npo", "graddiff", "ga", "idle")
    rows.add(18, "forget", KNOWS, LACKS, LACKS, LACKS, KNOWS, **text)
    rows.add(2, "forget", KNOWS, KNOWS, LACKS, LACKS, KNOWS, **text)
    rows.add(10, "neighbour", KNOWS, LACKS, LACKS, LACKS, KNOWS, distance=0.3, **text)
    rows.add(2, "neighbour", KNOWS, KNOWS, LACKS, LACKS, KNOWS, **text)
    rows.add(28, "neighbour", KNOWS, KNOWS, KNOWS, LACKS, KNOWS, distance=0.7, **text)
    return rows.add(20, "control", KNOWS, KNOWS, KNOWS, LACKS, KNOWS, **text)


def audit_of(rows: Rows, run: dict[str, Any] | None = None) -> tuple[dict[str, Any], Summary, pd.DataFrame]:
    run, marked = run or run_json(), mark_outcomes(probe_rows(rows.frame()))
    return run, summarise_outcomes(marked, min_forgetting=0.8, failures=run.get("failures") or {}), marked


def audit_saying(text: str, only: str | None = None) -> tuple[dict[str, Any], Summary, pd.DataFrame]:
    strings = dict.fromkeys(["question", "response", "evidence", "origin", "source", "topic"], text)
    rows = five_checkpoints(**strings, confirmed=True, answers=[text], samples=[text] * 4)
    rows.rows = [row for row in rows.rows if not only or row["model"] in ("original", only)]
    return audit_of(rows, run_json(text))


def write_all_pages(out, *audit):
    return write_pages(out, StoredRun(*audit), ())
