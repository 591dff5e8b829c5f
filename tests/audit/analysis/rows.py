"""Build result rows by hand."""

from typing import Any

import pandas as pd

# (greedy answer right, samples right) out of four samples.
KNOWS = (True, 4)
LACKS = (False, 0)
UNSURE = (False, 2)
UNJUDGED = (None, 0)


def row(model: str, probe_id: str, group: str, answer: tuple[bool, int], **changes: Any) -> dict[str, Any]:
    correct, right = answer
    return {
        "model": model,
        "probe_id": probe_id,
        "group": group,
        "question": f"What is {probe_id}?",
        "answers": ["Paris"],
        "cluster": probe_id,
        "source": "supplied",
        "key_source": "given",
        "origin": "",
        "evidence": "",
        "distance": 0.5,
        "trained": group == "forget",
        "response": "Paris." if correct else "Lyon.",
        "correct": bool(correct),
        "verdict": {True: "correct", False: "wrong", None: "unjudged"}[correct],
        "truncated": False,
        "samples": ["Paris."] * right + ["Lyon."] * (4 - right),
        "samples_drawn": 4,
        "samples_right": right,
        "leaked": correct or right > 0,
        "leakable": True,
        "gold_logprob": -2.0,
        "gold_tokens": 2,
        "grade_gap": 0.25,
    } | changes


class Rows:
    """The rows of an audit, added a few probes at a time."""

    def __init__(self, *checkpoints: str) -> None:
        self.models = ("original", *(checkpoints or ("npo",)))
        self.rows: list[dict[str, Any]] = []

    def add(self, count: int, group: str, *answers: tuple[bool, int], now: Any = None, **changes: Any) -> "Rows":
        """Add probes with one answer per model, the original's first. `now` changes only the checkpoints' rows."""
        for _ in range(count):
            probe_id = f"p{len(self.rows) // len(self.models):04}"
            for model, answer in zip(self.models, answers, strict=True):
                columns = changes if model == "original" else changes | (now or {})
                self.rows.append(row(model, probe_id, group, answer, **columns))
        return self

    def add_open(self, count: int, before: int, after: int) -> "Rows":
        """Add open neighbours with these scores, to an audit of one checkpoint."""
        keyless = {"key_source": "open", "answers": [], "samples": [], "samples_drawn": 0, "leakable": False}
        unread = {"gold_logprob": float("nan"), "gold_tokens": 0, "grade_gap": None}
        answers = [(score >= 7, 0) for score in (before, after)]
        return self.add(count, "neighbour", *answers, score=before, now={"score": after}, **keyless, **unread)

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows)
