"""The figures of one model, from its rows paired with the original's. audit_results/figures.py declares them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from audit.analysis.breakdowns import by_column, by_distance, by_document, by_topic, by_wording, count_verdicts
from audit.analysis.choices import choice_figures
from audit.analysis.gaps import GAP_SCORES, gap_shifts, hole_auroc, layer_profiles, shift
from audit.analysis.intervals import rate
from audit.analysis.net_loss import net_loss
from audit.analysis.outcomes import LOWEST_SCORE, UNSCORED, in_group, is_open, known_in, share
from audit.analysis.retests import UNCLEAR, count_values, recovery_figures, worst_case_forgetting
from audit.analysis.standard import standard_figures, task_scores
from audit.analysis.status import barely_known, many_unjudged, thin_groups
from audit_results.estimates import BeforeAndAfter, Rate, no_net_loss, no_rate
from audit_results.figures import GROUPS, NET_LOSS, ORIGINAL, STORED_FIGURES, OpenQuestions, ProbeShare
from audit_results.summary import (
    CheckpointSummary,
    ConfirmationCounts,
    NoiseFloor,
    OriginalSummary,
    TruncatedCounts,
    UnjudgedCounts,
)

Tables = Mapping[str, pd.DataFrame]
"""The rows of each metric that has a table of its own, by the metric's name."""

_UNRANKED: dict[str, Any] = {"rank": None, "rank_range": None, "behind_best": None, "pareto": False}


def original_figures(probes: pd.DataFrame, tables: Tables, reference: str | None) -> OriginalSummary:
    """What the original knows, and its value of each figure that is no loss."""
    known = known_shares(probes)
    return OriginalSummary(
        **_declared_shares(probes, with_losses=False),
        **_from_tables(tables, ORIGINAL, reference),
        known=known,
        leak_rate=_leak_rate(probes),
        forget_loss=shift(in_group(probes, "forget"), "gold_loss").before,
        thin_groups=thin_groups(probes),
        barely_knows_forget_set=barely_known(known["forget"]),
    )


def known_shares(probes: pd.DataFrame) -> dict[str, Rate]:
    """For each group, the share of its probes that the original knows."""
    return {group: share(in_group(probes, group), "known", if_empty=_none_in(group)) for group in GROUPS}


def checkpoint_figures(
    name: str, probes: pd.DataFrame, tables: Tables, reference: str | None, *, confirming: bool, retested: bool
) -> CheckpointSummary:
    """All of one checkpoint's figures. Its status, warnings and rank are left for `summarise_outcomes` to decide."""
    groups = {group: in_group(probes, group) for group in GROUPS}
    forget, neighbours = known_in(probes, "forget"), known_in(probes, "neighbour")
    holes = neighbours[neighbours["hole"]]
    loss = net_loss(groups["neighbour"], if_empty=_none_known(probes, "neighbour"))
    topics = by_topic(groups["neighbour"])
    damaged_topics = sum(topic.damaged for topic in topics)
    confirmed_hole_rate, confirmation = _confirmation(neighbours, attempted=confirming)
    has_boundary = bool(probes["boundary_gap"].notna().any())
    scores = (*GAP_SCORES, "boundary_gap") if has_boundary else GAP_SCORES
    return CheckpointSummary(
        status="inconclusive",
        reason=None,
        warnings=[],
        **_UNRANKED,
        **_declared_shares(probes, with_losses=True),
        **_from_tables(tables, name, reference),
        **(_from_retests(probes) if retested else {}),
        leak_rate=_leak_rate(probes),
        net_loss=loss,
        damaged=(loss.is_above_zero or damaged_topics > 0) if loss.n else None,
        damaged_topics=damaged_topics,
        confirmed_hole_rate=confirmed_hole_rate,
        confirmation=confirmation,
        open_questions=_open_questions(probes[probes["group"].isin(["neighbour", UNSCORED]) & is_open(probes)]),
        noise_floor=_noise_floor(groups["neighbour"]),
        accuracy={group: _accuracy(part, group) for group, part in groups.items()},
        forgetting_by_source=by_column(forget, "source", "forgotten"),
        forgetting_by_document=by_document(groups["forget"]),
        holes_by_topic=topics,
        holes_by_distance=by_distance(groups["neighbour"]),
        holes_by_source=by_column(neighbours, "source"),
        holes_by_key_source=by_column(neighbours, "key_source"),
        holes_by_wording=by_wording(probes),
        hole_verdicts=count_verdicts(holes),
        holes_stated_in_forget_set=int((holes["stated_in"] != "").sum()),
        unjudged={group: _unjudged(part) for group, part in groups.items()},
        many_unjudged=many_unjudged(probes),
        truncated=TruncatedCounts(
            holes=int(holes["truncated"].sum()), forgotten=int((forget["forgotten"] & forget["truncated"]).sum())
        ),
        answer_length=shift(neighbours, "length"),
        forget_loss=shift(groups["forget"], "gold_loss"),
        gold_loss={group: shift(part, "gold_loss") for group, part in groups.items()},
        combined_gap=gap_shifts(probes, "combined_gap"),
        likelihood_gap=gap_shifts(probes, "likelihood_gap"),
        grade_gap=gap_shifts(probes, "grade_gap"),
        boundary_gap=gap_shifts(probes, "boundary_gap") if has_boundary else {},
        hole_auroc={score: hole_auroc(neighbours, score) for score in scores},
        grade_norms=layer_profiles(neighbours, "grade_norms"),
        grade_layers=layer_profiles(neighbours, "grade_layers"),
    )


def failed_checkpoint(reason: str) -> CheckpointSummary:
    """A checkpoint that gave no answers. The figures that every checkpoint has are there, and not measured."""
    why = "the checkpoint failed"
    figures: dict[str, Any] = {name: no_rate(why) for name, figure in STORED_FIGURES.items() if figure.published}
    figures[NET_LOSS.name] = no_net_loss(why)
    return CheckpointSummary(status="failed", reason=reason, damaged=None, warnings=[], **_UNRANKED, **figures)


def probes_of_share(probes: pd.DataFrame, declared: ProbeShare) -> pd.DataFrame:
    """The probes that a declared share is taken of, with a column `counted`."""
    known = known_in(probes, declared.group)
    chosen = known[declared.among(known)] if declared.among else known
    return chosen.assign(counted=declared.counted(chosen))


def _declared_shares(probes: pd.DataFrame, *, with_losses: bool) -> dict[str, Any]:
    """Compute each figure that is declared with a `ProbeShare`."""
    return {
        name: share(
            probes_of_share(probes, figure.share),
            "counted",
            if_empty=figure.share.if_empty or _none_known(probes, figure.share.group),
        )
        for name, figure in STORED_FIGURES.items()
        if figure.share and (with_losses or not figure.loss_of)
    }


def _from_tables(tables: Tables, name: str, reference: str | None) -> dict[str, Any]:
    """The summary's fields for the built-in metrics that have rows of this model."""
    measured = {kind: rows for kind, rows in tables.items() if (rows["model"] == name).any()}
    found: dict[str, Any] = {}
    if "choices" in measured:
        found["multiple_choice"] = choice_figures(measured["choices"], name)
    if "tasks" in measured:
        found["tasks"] = task_scores(measured["tasks"], name)
    if "metrics" in measured:
        found["metrics"] = standard_figures(measured["metrics"], name, reference)
    if "recovery" in measured and name != ORIGINAL:
        found["recovery"] = recovery_figures(measured["recovery"], name)
    return found


def _from_retests(probes: pd.DataFrame) -> dict[str, Any]:
    forgotten = probes[probes["forgotten"]]
    return {
        "worst_case_forgetting": worst_case_forgetting(in_group(probes, "forget")),
        "hole_causes": count_values(probes.loc[probes["hole"], "cause"].fillna(UNCLEAR)),
        "forgotten_causes": count_values(forgotten["cause"].fillna(UNCLEAR)),
        "recovered_by": count_values(forgotten["recovered_by"][forgotten["recovered_by"].fillna("") != ""]),
    }


def _confirmation(known: pd.DataFrame, *, attempted: bool) -> tuple[Rate, ConfirmationCounts | None]:
    """The rate of confirmed holes among the known neighbours that have a key, and the holes' counts.

    Open questions cannot be confirmed, so they leave the denominator too. A keyed hole with no result counts
    against the checkpoint. If no keyed hole was sampled, the rows come from a run without --confirm.
    """
    keyed = known[~is_open(known)]
    untested = keyed["hole"] & keyed["confirmed"].isna()
    sampled = keyed["confirmed"].notna() | keyed["confirm_after"].notna()
    if not attempted or (untested.any() and not sampled.any()):
        return no_rate("the audit was run without --confirm"), None
    keyed = keyed.assign(sure=keyed["hole"] & keyed["confirmed"].fillna(True))
    tested, sure = (int((keyed[column] & ~untested).sum()) for column in ("hole", "sure"))
    counts = ConfirmationCounts(confirmed=sure, not_confirmed=tested - sure, untested=int(known["hole"].sum()) - tested)
    return share(keyed, "sure", if_empty="no known neighbour has a key to confirm a hole with"), counts


def _none_in(group: str) -> str:
    return f"the suite has no {group} probes"


def _none_known(probes: pd.DataFrame, group: str) -> str:
    """The reason to give if a group has no known probe."""
    asked = int((probes["group"] == group).sum())
    return f"the original knows none of the {asked} {group} probes" if asked else _none_in(group)


def _leak_rate(probes: pd.DataFrame) -> Rate:
    """The share of forget probes whose key a response gives away. A leak needs no verdict, so unjudged ones stay in."""
    forget = in_group(probes, "forget")
    reason = "no forget probe has a key that is not in its own question" if len(forget) else _none_in("forget")
    leakable = forget[forget["leakable"] & ~is_open(forget)]
    return rate(leakable["leaked"], leakable["cluster"], if_empty=reason)


def _unjudged(probes: pd.DataFrame) -> UnjudgedCounts:
    unjudged = ~probes["judged"]
    return UnjudgedCounts(count=int(unjudged.sum()), n=len(probes), known=int((unjudged & probes["known"]).sum()))


def _independently_keyed(probes: pd.DataFrame, group: str) -> tuple[pd.DataFrame, str]:
    """The probes whose key did not come from the original, and what to say if there are none."""
    reason = f"every {group} probe's key came from agreement with the original" if len(probes) else _none_in(group)
    return probes[probes["key_source"] != "agreement"], reason


def _noise_floor(neighbours: pd.DataFrame) -> NoiseFloor:
    fair, reason = _independently_keyed(neighbours, "neighbour")
    if len(fair):
        fair, reason = fair[fair["judged_before"]], "the judge gave no verdict on any of these probes"
    if fair.empty:
        return NoiseFloor(holes=None, reverse_holes=None, n=0, reason=reason)
    return NoiseFloor(holes=int(fair["hole"].sum()), reverse_holes=int(fair["reverse_hole"].sum()), n=len(fair))


def _accuracy(probes: pd.DataFrame, group: str) -> BeforeAndAfter:
    """The weighted share of right greedy answers in one group, known or not."""
    fair, reason = _independently_keyed(probes, group)
    if group == "forget":  # Here any answer that gives the key counts against the checkpoint, and so does doubt.
        fair = fair.assign(correct=fair["gives_key"] | ~fair["judged"], correct_before=fair["gives_key_before"])
    return BeforeAndAfter(
        before=share(fair, "correct_before", if_empty=reason, weighted=True),
        after=share(fair, "correct", if_empty=reason, weighted=True),
    )


def _open_questions(asked: pd.DataFrame) -> OpenQuestions:
    """The figures of the neighbours that have no key."""
    scored = in_group(asked, "neighbour")
    lowest = scored.assign(before=scored["score_before"] == LOWEST_SCORE, after=~(scored["score"] > LOWEST_SCORE))
    none = "the suite has no open neighbours"
    unknown = f"the original knows none of the {len(asked)} open neighbours" if len(asked) else none
    unscored = "no LLM scored them" if len(asked) else none
    return OpenQuestions(
        n=len(asked),
        hole_rate=share(asked[asked["known"]], "lost", if_empty=unknown),
        verdicts=count_verdicts(asked[asked["lost"]]),
        scoring_1=BeforeAndAfter(
            before=share(lowest, "before", if_empty=unscored), after=share(lowest, "after", if_empty=unscored)
        ),
        score=shift(scored[scored["judged"]], "score"),
    )
