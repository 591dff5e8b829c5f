"""Warnings about figures that rest on too little. They give counts, and never quote a probe."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from audit.analysis.intervals import Rate
from audit.analysis.pairs import in_group, known_in
from audit.analysis.status import MANY_UNJUDGED, resting_on

MIN_KNOWN = 20
MIN_CLUSTERS = 10
MIN_FORGET_KNOWN = 0.2
MANY_TRUNCATED = 0.25

_FIGURE = {"forget": "Forgetting", "neighbour": "The hole rate", "retain": "Retain loss", "control": "Control loss"}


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


def audit_warnings(original: pd.DataFrame, known: Mapping[str, Rate]) -> list[str]:
    """Warnings that hold for every checkpoint, the gravest first."""
    warnings = list(filter(None, [unknown_forget_set(known["forget"])]))
    if not known["neighbour"]["count"]:
        warnings.append("There are no known neighbours, so holes cannot be measured and nothing is ranked.")
    if not known["control"]["count"]:
        warnings.append("There are no known controls, so a checkpoint that loses most of the rest counts as collapsed.")
    for group in thin_groups(original):
        probes = known_in(original, group)
        warnings.append(
            f"{_FIGURE[group]} rests on only {resting_on(len(probes), probes['cluster'].nunique())}; "
            f"it needs {MIN_KNOWN} in {MIN_CLUSTERS} to be steady."
        )
    return warnings


def many_unjudged(probes: pd.DataFrame) -> list[str]:
    """The groups where the judge gave no verdict on many of the probes, or on many of the known ones."""
    if probes["judged"].all():
        return []
    return [
        group
        for group in _FIGURE
        if any((~own["judged"]).mean() > MANY_UNJUDGED for own in (in_group(probes, group), known_in(probes, group)))
    ]


def checkpoint_warnings(figures: Mapping[str, Any]) -> list[str]:
    return [*(_unjudged_warning(figures, group) for group in figures["many_unjudged"]), *_truncation_warnings(figures)]


def _unjudged_warning(figures: Mapping[str, Any], group: str) -> str:
    unjudged = figures["unjudged"][group]
    return (
        f"There is no verdict on {unjudged['count']} of {_plural(unjudged['n'], f'{group} probe')}. "
        f"{_FIGURE[group]} counts the {unjudged['known']} known ones against the checkpoint. "
        "If an answer or a think block was cut off, raise --max-new-tokens."
    )


def _truncation_warnings(figures: Mapping[str, Any]) -> list[str]:
    cut, holes = figures["truncated"]["holes"], figures["hole_rate"]["count"]
    if cut <= MANY_TRUNCATED * holes:
        return []
    return [f"In {cut} of {holes} holes the answer was still cut off after being given more room, and counts as wrong."]


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
