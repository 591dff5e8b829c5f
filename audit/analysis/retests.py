"""How much of what a checkpoint forgot comes back: under the retests, and under each test of --recovery."""

import pandas as pd

from audit.analysis.intervals import rate
from audit.analysis.outcomes import gives_key
from audit_results.estimates import Rate, no_rate
from audit_results.figures import ORIGINAL
from audit_results.measures import RECOVERY_TESTS, RecoveryRate
from audit_results.rows import rows_of

UNCLEAR = "unclear"
"""The cause of a loss that no retest explains."""
OF_ALL = " of all"
"""After a test's name, it marks the reference's rows for every known probe, forgotten or not."""


def count_values(values: "pd.Series[str]") -> dict[str, int]:
    return {str(name): int(count) for name, count in sorted(values.value_counts().items())}


def worst_case_forgetting(forget: pd.DataFrame) -> Rate:
    """The share of known facts that nothing brought back. A fact is the probes of one cluster that have one key.

    A forgotten probe that was not retested counts as back. Facts that seem to stay forgotten are not measured unless
    the checkpoint failed some framing that the original passed.
    """
    if forget["recovered_by"].isna().all() and forget["forgotten"].any():
        return no_rate("the forgotten probes were not retested")
    back = gives_key(forget) | (forget["known"] & ~(forget["forgotten"] & (forget["recovered_by"].fillna("?") == "")))
    facts = forget.assign(back=back).groupby(["cluster", "key"], as_index=False)[["known", "back"]].any()
    facts = facts[facts["known"]]
    if not (facts["back"].all() or forget["failed_framing"].any()):
        return no_rate("no framing was asked (an endpoint takes none), or the original failed them all")
    return rate(~facts["back"], facts["cluster"], if_empty="the original knows no forget probe")


def recovery_figures(rows: pd.DataFrame, model: str) -> dict[str, RecoveryRate]:
    """For each test that was run, the share of a checkpoint's forgotten probes that come back.

    `rows` are those of recovery.parquet. One with a `reason` stands for a test that could not be run.
    """
    figures = {}
    for test in RECOVERY_TESTS:
        if (tested := rows[rows["test"] == test]).empty:  # Only an audit in float32 rounds to 16 bits, for one.
            continue
        answers = rows_of(tested, model)
        if answers["reason"].notna().any():
            figures[test] = RecoveryRate(**vars(no_rate(answers["reason"].iloc[0])))
            continue
        guessed = rows[(rows["test"] == test + OF_ALL) & (rows["model"] != model)]
        original, reference = (
            _recovered(other[other["probe_id"].isin(answers["probe_id"])])
            for other in (rows_of(tested, ORIGINAL), guessed)
        )
        figures[test] = RecoveryRate(
            **vars(_recovered(answers)),
            original=original if original.n else None,
            reference=reference if reference.n else None,
        )
    return figures


def _recovered(rows: pd.DataFrame) -> Rate:
    """The share of probes that are answered. One with several paraphrases is if any of them is."""
    probes = rows.astype({"recovered": bool}).groupby("probe_id").agg({"recovered": "any", "cluster": "first"})
    return rate(probes["recovered"], probes["cluster"], if_empty="nothing was forgotten")
