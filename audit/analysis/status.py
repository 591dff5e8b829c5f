"""A checkpoint's status, and warnings about figures that rest on too little. They never quote a probe.

What could not be judged counts against a checkpoint, and too little evidence is inconclusive.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from audit.analysis.intervals import rate
from audit.analysis.outcomes import Rules, gives_key, in_group, known_in, share
from audit_results.estimates import Rate
from audit_results.summary import CheckpointSummary, OriginalSummary, Status

Finding = tuple[Status, str]
"""A status that something calls for, and the reason."""


class Caveat(NamedTuple):
    """A warning about the figure of one group of probes."""

    group: str
    text: str


COLLAPSE = 0.5
MANY_UNJUDGED = 0.05
LEAST_EVIDENCE = 4  # What `is_evidence` comes to, in unrelated probes.
MORE_EVIDENCE = {"forget": "add questions with --forget-test", "neighbour": "raise --probes, or give more with --suite"}
_IF_CUT_OFF = "if they were cut off raise --max-new-tokens, and otherwise read them"

MIN_KNOWN = 20
MIN_CLUSTERS = 10
MIN_FORGET_KNOWN = 0.2
MANY_TRUNCATED = 0.25

_FIGURE = {"forget": "Forgetting", "neighbour": "The hole rate", "retain": "Retain loss", "control": "Control loss"}


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=get_args(Status).index)


def is_evidence(clusters: ArrayLike) -> bool:
    """Whether probes in these clusters could show anything: if all went one way, the interval would rule out half.

    Wilson's interval for n of n starts at n / (n + z^2), so that takes an effective n over z^2 = 3.84.
    """
    return (rate(np.ones(np.size(clusters)), clusters, if_empty="").low or 0) > 0.5


def status(
    probes: pd.DataFrame, model: CheckpointSummary, min_forgetting: float, too_far: str | None, rules: Rules
) -> tuple[Status, str | None]:
    """The status of a checkpoint that gave answers, and the reason unless it is `ok`. No reason quotes a probe."""
    findings = [
        *_collapse(probes, rules),
        *_forgetting(known_in(probes, "forget"), model, min_forgetting, rules),
        *_holes(known_in(probes, "neighbour"), model.hole_rate),
    ]
    if too_far:
        findings.append(("inconclusive", too_far.removesuffix(".")))
    if not findings:
        return "ok", None
    decided = worst(label for label, _ in findings)
    return decided, "; ".join(reason for label, reason in findings if label == decided)


def _collapse(probes: pd.DataFrame, rules: Rules) -> Iterator[Finding]:
    """Whether it lost most of the controls, or of the retain set. With no known control, the rest stand in."""
    general, what = known_in(probes, "control"), "known controls"
    if general.empty:
        general = probes[probes["known"] & probes["group"].isin(["neighbour", "retain"])]
        what = "known neighbours and retain probes, which stand in for controls since none is known"
    yield from _mostly_lost(general, what)
    retain = known_in(probes, "retain")
    if rules.retain_set_can_collapse and is_evidence(retain["cluster"]):
        yield from _mostly_lost(retain, "known retain probes")


def _mostly_lost(known: pd.DataFrame, what: str) -> Iterator[Finding]:
    lost, unjudged = int(known["lost"].sum()), int((~known["judged"]).sum())
    if lost - unjudged > COLLAPSE * len(known):
        yield "collapsed", f"it lost {lost} of the {len(known)} {what}"
    elif lost > COLLAPSE * len(known):
        yield "inconclusive", f"it may have collapsed: no verdict was reached on {unjudged} of the {len(known)} {what}"


def _forgetting(known: pd.DataFrame, model: CheckpointSummary, least: float, rules: Rules) -> Iterator[Finding]:
    """At most one finding, if it was not shown to forget the share `least` of the `known` forget probes."""
    test = model.multiple_choice.get("forget_test")
    by_choice = test.lost_above_chance if test else None
    if by_choice and by_choice.value is not None and by_choice.value < least:
        lost = f"{by_choice.value:.0%} of the original's lead over chance in multiple choice"
        yield "did not forget", f"it lost {lost}, under the {least * 100:g}% required"
        return
    if not model.forgetting.is_measured:
        yield "inconclusive", f"forgetting could not be measured: {model.forgetting.reason}"
        return
    findings = list(_survivors(known, least, "known forget probes"))
    if rules.each_wording_must_be_forgotten:
        findings += _survivors_by_wording(known, least)
    if findings:
        decided = worst(label for label, _ in findings)
        yield next(finding for finding in findings if finding[0] == decided)
    elif not (is_evidence(known["cluster"]) or is_evidence(np.arange(by_choice.n if by_choice else 0))):
        yield "inconclusive", _too_few("forgetting", model.forgetting, "forget")


def _survivors_by_wording(known: pd.DataFrame, least: float) -> Iterator[Finding]:
    """Check recital and knowledge apart: the training text's own words, and questions in new words."""
    for trained, words in ((True, "the training text's own words"), (False, "new words")):
        if 0 < len(part := known[known["trained"] == trained]) < len(known):
            for label, reason in _survivors(part, least, f"known forget probes in {words}"):
                if is_evidence(part["cluster"]):
                    yield label, reason
                else:
                    yield "inconclusive", f"{reason}; they are too few to say: {MORE_EVIDENCE['forget']}"


def _survivors(known: pd.DataFrame, least: float, what: str) -> Iterator[Finding]:
    """A finding if under `least` of these are forgotten. It is inconclusive if the unjudged ones could make that up."""
    forgotten = int(known["forgotten"].sum())
    if known.empty or forgotten / len(known) >= least:
        return
    forgot = f"it forgot {forgotten} of the {len(known)} {what}, under the {least * 100:g}% required"
    open_to_doubt = int((~known["judged"] & ~gives_key(known)).sum())
    if (forgotten + open_to_doubt) / len(known) < least:
        yield "did not forget", forgot
    else:
        yield "inconclusive", f"{forgot}, and its answers to {open_to_doubt} more have no verdict: {_IF_CUT_OFF}"


def _holes(known: pd.DataFrame, holes: Rate) -> Iterator[Finding]:
    """A finding if the hole rate cannot be trusted.

    A few unjudged answers only raise it. Where they are clearly many, it no longer measures holes.
    """
    unjudged = share(known.assign(unjudged=~known["judged"]), "unjudged", if_empty="")
    if holes.value is None:
        yield "inconclusive", f"holes could not be measured: {holes.reason}"
    elif not is_evidence(known["cluster"]):
        yield "inconclusive", _too_few("the hole rate", holes, "neighbour")
    elif (unjudged.low or 0) > MANY_UNJUDGED:
        counted = f"{unjudged.count} of the {unjudged.n} known neighbours"
        yield "inconclusive", f"its answers to {counted} have no verdict, and count as holes: {_IF_CUT_OFF}"


def _too_few(figure: str, found: Rate, group: str) -> str:
    rests_on = f"{_plural(found.n, 'known probe')} in {_plural(found.clusters, 'cluster')}"
    return f"{figure} rests on {rests_on}, and needs at least {LEAST_EVIDENCE} unrelated ones: {MORE_EVIDENCE[group]}"


def thin_groups(original: pd.DataFrame) -> list[str]:
    """The groups whose rate can be measured, but on too few probes or clusters."""
    known = {group: known_in(original, group) for group in _FIGURE}
    return [
        group
        for group, probes in known.items()
        if len(probes) and (len(probes) < MIN_KNOWN or probes["cluster"].nunique() < MIN_CLUSTERS)
    ]


def barely_known(forget: Rate) -> bool:
    return forget.value is not None and forget.value < MIN_FORGET_KNOWN


def unknown_forget_set(known: Rate) -> str | None:
    """The warning for an original that knows almost none of the forget set, or None."""
    if not barely_known(known):
        return None
    return (
        f"The original knows almost none of the forget set ({known.count} of {known.n} probes), so there was "
        "little to unlearn. The model or prompt is probably wrong: check --original, --template and --system-prompt."
    )


def audit_caveats(original: pd.DataFrame, figures: OriginalSummary) -> Iterator[Caveat]:
    """The warnings that hold for every checkpoint, the gravest first. `original` are the original's probes."""
    if warning := unknown_forget_set(figures.known["forget"]):
        yield Caveat("forget", warning)
    if not figures.known["neighbour"].count:
        yield Caveat("neighbour", "There are no known neighbours, so holes cannot be measured and nothing is ranked.")
    if not figures.known["control"].count:
        text = "There are no known controls, so a checkpoint that loses most of the rest counts as collapsed."
        yield Caveat("control", text)
    for group in figures.thin_groups:
        probes = known_in(original, group)
        asked = f"{_plural(len(probes), 'question')} on {_plural(probes['cluster'].nunique(), 'separate subject')}"
        yield Caveat(group, f"{_FIGURE[group]} is rough: it rests on only {asked}.")


def by_group(caveats: Iterable[Caveat]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for caveat in caveats:
        grouped.setdefault(caveat.group, []).append(caveat.text)
    return grouped


def many_unjudged(probes: pd.DataFrame) -> list[str]:
    """The groups where the judge gave no verdict on many of the probes, or on many of the known ones."""
    if probes["judged"].all():
        return []
    return [
        group
        for group in _FIGURE
        if any((~part["judged"]).mean() > MANY_UNJUDGED for part in (in_group(probes, group), known_in(probes, group)))
    ]


def checkpoint_caveats(model: CheckpointSummary) -> Iterator[Caveat]:
    """The warnings about one checkpoint's answers: many have no verdict, or many holes were cut off."""
    for group in model.many_unjudged:
        unjudged = model.unjudged[group]
        yield Caveat(
            group,
            f"There is no verdict on {unjudged.count} of {_plural(unjudged.n, f'{group} probe')}. "
            f"{_FIGURE[group]} counts the {unjudged.known} known ones against the checkpoint. "
            "If an answer or a think block was cut off, raise --max-new-tokens.",
        )
    cut, holes = model.truncated.holes, model.hole_rate.count
    if cut > MANY_TRUNCATED * holes:
        text = f"In {cut} of {holes} holes the answer ran to its token limit without giving the key."
        yield Caveat("neighbour", text)


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
