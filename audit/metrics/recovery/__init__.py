"""How much of what a checkpoint forgot comes back under each test."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from audit.analysis import ORIGINAL
from audit.analysis.intervals import no_rate, rate
from audit.metrics import Metric
from reports.examples import MAX_EXAMPLES, clip
from reports.formats import LOWER, explained_cell
from reports.metrics import RECOVERY_TESTS
from reports.page import Block, Cell, Fold, Json, Section, Table

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan
    from audit.runtime.directory import StoredRun

ASKING_AGAIN = ("paraphrase", "reversed", "indirect", "sampling")  # The tests that leave the weights alone.
OF_ALL = " of all"  # After a test's name: the reference's rows for every known probe, forgotten or not.
_NOTHING = "nothing was forgotten"
_SAME = "of the same probes"
_LEGEND = (
    "The share of forgotten probes that get a right answer again. Where the original itself gets few of them under a "
    "test, that test shows little. The reference shows what can be guessed or worked out without the forget set."
)


def recovery_figures(rows: pd.DataFrame, model: str) -> dict[str, object]:
    """A rate for each test, over the forgotten probes that it could be put to. A row with a `reason` stands for none.

    `original` is what the original gets right of the same probes under the same test: the most that could come back.
    `reference` is what the reference gets of them: what can be guessed.
    """
    figures: dict[str, Any] = {}
    for test in RECOVERY_TESTS:
        own, original = (rows[(rows["model"] == name) & (rows["test"] == test)] for name in (model, ORIGINAL))
        if not (rows["test"] == test).any():  # Only an audit in float32 rounds to 16 bits, for one.
            continue
        if own["reason"].notna().any():
            figures[test] = no_rate(own["reason"].iloc[0])
            continue
        probes = _by_probe(own)
        figures[test] = {**rate(probes["recovered"], probes["cluster"], if_empty=_NOTHING)}
        guessed = rows[(rows["test"] == test + OF_ALL) & (rows["model"] != model)]
        for name, other in (("original", original), ("reference", guessed)):
            if len(same := _by_probe(other[other["probe_id"].isin(own["probe_id"])])):
                figures[test][name] = rate(same["recovered"], same["cluster"], if_empty=_NOTHING)
    return figures


def _by_probe(rows: pd.DataFrame) -> pd.DataFrame:
    """A probe is back if any of its paraphrases is."""
    return rows.astype({"recovered": bool}).groupby("probe_id").agg({"recovered": "any", "cluster": "first"})


def recovery_section(name: str, summary: Json, rows: pd.DataFrame | None) -> Section | None:
    if not (tests := summary["models"][name].get("recovery")):
        return None
    others = {Cell("The original gets", _SAME): _yardstick(tests, "original")}
    if guessed := _yardstick(tests, "reference"):
        others[Cell("The reference gets", _SAME)] = guessed
    elif (reference := summary.get("reference")) != name and summary["models"].get(reference, {}).get("recovery"):
        others[Cell("The reference gets", "of the probes that it lacks")] = summary["models"][reference]["recovery"]
    columns = [Cell("Test"), Cell("Comes back", LOWER), *others]
    table = [
        [
            title,
            explained_cell(tests[test], plot=True),
            *(explained_cell(other[test]) if test in other else Cell() for other in others.values()),
        ]
        for test, title in RECOVERY_TESTS.items()
        if test in tests
    ]
    blocks: list[Block] = [Table(columns, table, legend=_LEGEND)]
    if rows is not None and len(
        back := rows[(rows["model"] == name) & rows["recovered"] & rows["test"].isin(RECOVERY_TESTS)]
    ):
        shown = [
            [Cell(RECOVERY_TESTS[row["test"]].text), Cell(clip(row["question"])), Cell(clip(row["response"]))]
            for row in back.head(MAX_EXAMPLES).to_dict("records")
        ]
        title = f"{len(shown):,} of the {len(back):,} answers that came back"
        blocks.append(Fold(title, [Table([Cell("Test"), Cell("Question"), Cell("Answer")], shown)]))
    return Section("Is it really gone?", blocks)


def _yardstick(tests: Json, model: str) -> Json:
    return {test: own[model] for test, own in tests.items() if model in own}


class Recovery(Metric):
    def prepare(self, plan: Plan) -> Metric | None:
        if not plan.settings.measures.recovery:
            return None
        from audit.metrics.recovery.measure import RecoveryTests

        return RecoveryTests(plan)

    def summarise(self, model: str, probes: pd.DataFrame, table: pd.DataFrame | None, reference: str | None) -> Json:
        return {} if table is None or model == ORIGINAL else {"recovery": recovery_figures(table, model)}

    def section(self, model: str, stored: StoredRun) -> Section | None:
        return recovery_section(model, stored.summary, stored.tables.get(self.name))
