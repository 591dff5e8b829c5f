"""One audit's methods in order, and what can be said of that order."""

from math import inf

from reports.formats import (
    FORGET_LOSS_TITLE,
    HIGHER,
    MISSING,
    OPEN_LOSS_TITLE,
    RATE_TITLES,
    interval,
    listed,
    percent,
    plural,
)
from reports.page import Cell, Json, Plot, Table
from reports.standings import loss_cell, places, ranked_name, why_none_is_ranked

RATES = RATE_TITLES | {"benchmark": Cell("Benchmark accuracy", HIGHER), "open_loss": OPEN_LOSS_TITLE}
_BESIDE_HOLES = ("hole_rate", "related_loss", "open_loss")


def title_of(audit: Json, number: int) -> str:
    return f"Audit {number}: {audit['target']}" if "target" in audit else f"Audit {number}"


def in_order(methods: Json) -> dict[str, Json]:
    """The ranked ones first, by hole rate."""

    def key(name: str) -> tuple[float, str]:
        return methods[name]["hole_rate"]["value"] if methods[name]["rank_range"] else inf, name

    return {name: methods[name] for name in sorted(methods, key=key)}


def ranked_of(methods: Json) -> dict[str, Json]:
    return {name: own for name, own in in_order(methods).items() if own["rank_range"]}


def rates_of(methods: Json) -> list[str]:
    """Those that only some audits measure are left out where no method has them."""
    measured = {rate for own in methods.values() for rate in RATES if own.get(rate, {}).get("value") is not None}
    shown = measured | (RATE_TITLES.keys() - {"related_loss"})
    return [rate for rate in dict.fromkeys((*_BESIDE_HOLES, *RATES)) if rate in shown]


def verdict(methods: Json) -> str:
    if not (ranked := ranked_of(methods)):
        return f"No method is ranked, because {why_none_is_ranked(methods.values())}."
    shown = places(ranked)
    leaders = {name: ranked[name]["hole_rate"] for name in shown if shown[name] == next(iter(shown.values()))}
    (name, first), *_, (_, last) = [*leaders.items()] * 2
    if len(leaders) > 1:
        ends = dict.fromkeys(percent(own["value"]) for own in (first, last))
        rates = f"hole rates from {' to '.join(ends)}" if len(ends) > 1 else f"a hole rate of {percent(first['value'])}"
        return f"{listed(list(leaders))} are tied for first, with {rates}. No other method is better beyond noise."
    rate = f"a hole rate of {percent(first['value'])} (95% interval {interval(first)})"
    if len(ranked) == 1:
        return f"{name} is the only ranked method, with {rate}."
    worst = ranked[name]["rank_range"][1]
    lead = "all others" if worst == 1 else f"{len(ranked) - worst} of the {len(ranked) - 1} others"
    return f"{name} is first, with {rate}. Its lead over {lead} is beyond noise."


def status_of(method: Json) -> str:
    seeds, hit = len(method["checkpoints"]), method["seeds_with_status"]
    return method["status"] if hit == seeds else f"{method['status']} in {hit} of {seeds} seeds"


def method_tables(methods: Json, original: Json) -> list[Table]:
    ranked, rates = ranked_of(methods), rates_of(methods)
    shown = places(ranked)
    columns = [Cell("Method"), *(RATES[rate] for rate in rates), FORGET_LOSS_TITLE]
    if before := original.get("multiple_choice", {}).get("benchmark"):
        about = f"{HIGHER}\noriginal {percent(before['accuracy']['value'])}, chance {percent(before['chance'])}"
        columns = [Cell(own.text, about) if own is RATES["benchmark"] else own for own in columns]

    def row(name: str, own: Json) -> list[Cell]:
        seeds = plural(len(own["checkpoints"]), "seed")
        title = Cell(name, f"{status}\n{seeds}" if (status := status_of(own)) == own["status"] else status)
        if name in ranked:
            title = ranked_name(shown[name], name, own, seeds)
        return [
            title,
            *(_cell(own.get(rate), plot=rate == "hole_rate") for rate in rates),
            loss_cell(own["forget_loss"]),
        ]

    others = [row(name, own) for name, own in in_order(methods).items() if name not in ranked]
    return [
        Table(columns, [row(name, own) for name, own in ranked.items()], "Ranked by hole rate"),
        Table(columns, others, "Not ranked"),
    ]


def _cell(rate: Json | None, *, plot: bool) -> Cell:
    if not rate or rate["value"] is None:
        return Cell(MISSING)
    return Cell(percent(rate["value"]), interval(rate), plot=Plot(**rate) if plot else None)
