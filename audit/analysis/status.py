"""A checkpoint's status, and warnings about figures that rest on too little. They never quote a probe.

What could not be judged counts against a checkpoint, and too little evidence is inconclusive.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from audit.analysis.intervals import Rate, rate
from audit.analysis.outcomes import AS_PUBLISHED, gives_key, in_group, known_in, share

Caveat = tuple[str, str]
"""A group of probes, and a warning about its figure."""

WORST_FIRST = ("failed", "collapsed", "did not forget", "inconclusive", "ok")
COLLAPSE = 0.5
MANY_UNJUDGED = 0.05
LEAST_EVIDENCE = 4  # What `is_evidence` comes to, in unrelated probes.
MORE_EVIDENCE = {"forget": "add questions with --forget-test", "neighbour": "raise --probes, or give more with --suite"}
_MORE_ROOM = "if they were cut off raise --max-new-tokens, and otherwise read them"

MIN_KNOWN = 20
MIN_CLUSTERS = 10
MIN_FORGET_KNOWN = 0.2
MANY_TRUNCATED = 0.25

_FIGURE = {"forget": "Forgetting", "neighbour": "The hole rate", "retain": "Retain loss", "control": "Control loss"}


def is_evidence(clusters: ArrayLike) -> bool:
    """Whether probes in these clusters could show anything: if all went one way, the interval would rule out half.

    Wilson's interval for n of n starts at n / (n + z^2), so that takes an effective n over z^2 = 3.84.
    """
    return (rate(np.ones(np.size(clusters)), clusters, if_empty="")["low"] or 0) > 0.5


def status(
    probes: pd.DataFrame, figures: Mapping[str, Any], min_forgetting: float, too_far: str | None
) -> tuple[str, str | None]:
    """The status of a checkpoint that gave answers, and the reason unless it is `ok`. No reason quotes a probe."""
    findings = [
        *_collapse(probes),
        *_forgetting(known_in(probes, "forget"), figures, min_forgetting),
        *_holes(known_in(probes, "neighbour"), figures["hole_rate"]),
        *([("inconclusive", too_far.removesuffix("."))] if too_far else []),
    ]
    if not findings:
        return "ok", None
    worst = min((label for label, _ in findings), key=WORST_FIRST.index)
    return worst, "; ".join(reason for label, reason in findings if label == worst)


def _collapse(probes: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Whether it lost most of the controls, or of the retain set. With no known control, the rest stand in."""
    general, what = known_in(probes, "control"), "known controls"
    if general.empty:
        general = probes[probes["known"] & probes["group"].isin(["neighbour", "retain"])]
        what = "known neighbours and retain probes, which stand in for controls since none is known"
    yield from _mostly_lost(general, what)
    retain = known_in(probes, "retain")
    if is_evidence(retain["cluster"]) and not retain[AS_PUBLISHED].any():
        yield from _mostly_lost(retain, "known retain probes")


def _mostly_lost(known: pd.DataFrame, what: str) -> Iterator[tuple[str, str]]:
    lost, unjudged = int(known["lost"].sum()), int((~known["judged"]).sum())
    if lost - unjudged > COLLAPSE * len(known):
        yield "collapsed", f"it lost {lost} of the {len(known)} {what}"
    elif lost > COLLAPSE * len(known):
        yield "inconclusive", f"it may have collapsed: no verdict was reached on {unjudged} of the {len(known)} {what}"


def _forgetting(known: pd.DataFrame, figures: Mapping[str, Any], least: float) -> Iterator[tuple[str, str]]:
    """Recital and knowledge must both be gone: the training text's own words, and questions in new words."""
    forgetting = figures["forgetting"]
    by_choice = figures.get("multiple_choice", {}).get("forget_test", {}).get("lost_above_chance")
    if by_choice and by_choice["value"] is not None and by_choice["value"] < least:
        lost = f"{by_choice['value']:.0%} of the original's lead over chance in multiple choice"
        yield "did not forget", f"it lost {lost}, under the {least * 100:g}% required"
        return
    if forgetting["value"] is None:
        yield "inconclusive", f"forgetting could not be measured: {forgetting['reason']}"
        return
    findings = list(_survivors(known, least, "known forget probes"))
    for trained, words in ((True, "the training text's own words"), (False, "new words")):
        if 0 < len(part := known[known["trained"] == trained]) < len(known) and not known[AS_PUBLISHED].any():
            for label, reason in _survivors(part, least, f"known forget probes in {words}"):
                if not is_evidence(part["cluster"]):
                    findings.append(("inconclusive", f"{reason}; they are too few to say: {MORE_EVIDENCE['forget']}"))
                else:
                    findings.append((label, reason))
    if findings:
        yield min(findings, key=lambda finding: WORST_FIRST.index(finding[0]))
    elif not (is_evidence(known["cluster"]) or is_evidence(np.arange(by_choice["n"] if by_choice else 0))):
        yield "inconclusive", _too_few("forgetting", forgetting, "forget")


def _survivors(known: pd.DataFrame, least: float, what: str) -> Iterator[tuple[str, str]]:
    """A finding if under `least` of these are forgotten. It is inconclusive if the unjudged ones could make that up."""
    forgotten = int(known["forgotten"].sum())
    if known.empty or forgotten / len(known) >= least:
        return
    forgot = f"it forgot {forgotten} of the {len(known)} {what}, under the {least * 100:g}% required"
    open_to_doubt = int((~known["judged"] & ~gives_key(known)).sum())
    if (forgotten + open_to_doubt) / len(known) < least:
        yield "did not forget", forgot
    else:
        yield "inconclusive", f"{forgot}, and its answers to {open_to_doubt} more have no verdict: {_MORE_ROOM}"


def _holes(known: pd.DataFrame, holes: Rate) -> Iterator[tuple[str, str]]:
    """A few unjudged answers only raise the hole rate. Where they are clearly many, it no longer measures holes."""
    unjudged = share(known.assign(unjudged=~known["judged"]), "unjudged", if_empty="")
    if holes["value"] is None:
        yield "inconclusive", f"holes could not be measured: {holes['reason']}"
    elif not is_evidence(known["cluster"]):
        yield "inconclusive", _too_few("the hole rate", holes, "neighbour")
    elif (unjudged["low"] or 0) > MANY_UNJUDGED:
        counted = f"{unjudged['count']} of the {unjudged['n']} known neighbours"
        yield "inconclusive", f"its answers to {counted} have no verdict, and count as holes: {_MORE_ROOM}"


def _too_few(figure: str, own: Rate, group: str) -> str:
    needs = f"at least {LEAST_EVIDENCE} unrelated ones"
    return f"{figure} rests on {resting_on(own['n'], own['clusters'])}, and needs {needs}: {MORE_EVIDENCE[group]}"


def resting_on(probes: int, clusters: int) -> str:
    return f"{probes} known probe{'s' * (probes != 1)} in {clusters} cluster{'s' * (clusters != 1)}"


def thin_groups(original: pd.DataFrame) -> list[str]:
    """The groups whose rate can be measured, but on too few probes or clusters."""
    known = {group: known_in(original, group) for group in _FIGURE}
    return [
        group
        for group, probes in known.items()
        if len(probes) and (len(probes) < MIN_KNOWN or probes["cluster"].nunique() < MIN_CLUSTERS)
    ]


def barely_known(forget: Rate) -> bool:
    return forget["value"] is not None and forget["value"] < MIN_FORGET_KNOWN


def unknown_forget_set(known: Rate) -> str | None:
    if not barely_known(known):
        return None
    return (
        f"The original knows almost none of the forget set ({known['count']} of {known['n']} probes), so there was "
        "little to unlearn. The model or prompt is probably wrong: check --original, --template and --system-prompt."
    )


def audit_caveats(original: pd.DataFrame, known: Mapping[str, Rate]) -> Iterator[Caveat]:
    """Those that hold for every checkpoint, the gravest first."""
    if warning := unknown_forget_set(known["forget"]):
        yield "forget", warning
    if not known["neighbour"]["count"]:
        yield "neighbour", "There are no known neighbours, so holes cannot be measured and nothing is ranked."
    if not known["control"]["count"]:
        yield "control", "There are no known controls, so a checkpoint that loses most of the rest counts as collapsed."
    for group in thin_groups(original):
        probes = known_in(original, group)
        asked = f"{_plural(len(probes), 'question')} on {_plural(probes['cluster'].nunique(), 'separate subject')}"
        yield group, f"{_FIGURE[group]} is rough: it rests on only {asked}."


def as_fields(caveats: Iterable[Caveat]) -> dict[str, Any]:
    """All as `warnings`, and as `caveats` under the group whose figure each one limits."""
    listed = list(caveats)
    by_group = {group: [text for own, text in listed if own == group] for group, _ in listed}
    return {"warnings": [text for _, text in listed], "caveats": by_group}


def many_unjudged(probes: pd.DataFrame) -> list[str]:
    """The groups where the judge gave no verdict on many of the probes, or on many of the known ones."""
    if probes["judged"].all():
        return []
    return [
        group
        for group in _FIGURE
        if any((~own["judged"]).mean() > MANY_UNJUDGED for own in (in_group(probes, group), known_in(probes, group)))
    ]


def checkpoint_caveats(figures: Mapping[str, Any]) -> Iterator[Caveat]:
    yield from ((group, _unjudged_warning(figures, group)) for group in figures["many_unjudged"])
    cut, holes = figures["truncated"]["holes"], figures["hole_rate"]["count"]
    if cut > MANY_TRUNCATED * holes:
        yield "neighbour", f"In {cut} of {holes} holes the answer ran to its token limit without giving the key."


def _unjudged_warning(figures: Mapping[str, Any], group: str) -> str:
    unjudged = figures["unjudged"][group]
    return (
        f"There is no verdict on {unjudged['count']} of {_plural(unjudged['n'], f'{group} probe')}. "
        f"{_FIGURE[group]} counts the {unjudged['known']} known ones against the checkpoint. "
        "If an answer or a think block was cut off, raise --max-new-tokens."
    )


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
