"""One audit's methods in order, what can be said of that order, and any two of them question by question."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import Any

import pandas as pd

from reports.examples import packed
from reports.formats import (
    FORGET_LOSS_TITLE,
    HIGHER,
    MISSING,
    NET_LOSS_TITLE,
    OPEN_LOSS_TITLE,
    RATE_TITLES,
    interval,
    listed,
    noise,
    percent,
    plural,
    points,
)
from reports.leaderboard import (
    DIFFERENCE_TITLES,
    both_ways,
    difference_row,
    loss_cell,
    places,
    ranked_name,
    why_none_is_ranked,
)
from reports.page import Block, Cell, Fold, Json, Plot, Table, Widget
from reports.render import plain

RATES = {
    "net_loss": NET_LOSS_TITLE,
    **RATE_TITLES,
    "benchmark": Cell("Benchmark accuracy", HIGHER),
    "open_loss": OPEN_LOSS_TITLE,
}
_BESIDE_HOLES = ("net_loss", "hole_rate", "related_loss", "open_loss")


def title_of(audit: Json, number: int) -> str:
    return f"Audit {number}: {audit['target']}" if "target" in audit else f"Audit {number}"


def in_order(methods: Json) -> dict[str, Json]:
    """The ranked ones first, by net loss."""

    def key(name: str) -> tuple[float, str]:
        return methods[name]["net_loss"]["value"] if methods[name]["rank_range"] else inf, name

    return {name: methods[name] for name in sorted(methods, key=key)}


def ranked_of(methods: Json) -> dict[str, Json]:
    return {name: own for name, own in in_order(methods).items() if own["rank_range"]}


def rates_of(methods: Json) -> list[str]:
    """Those that only some audits measure are left out where no method has them."""
    measured = {rate for own in methods.values() for rate in RATES if own.get(rate, {}).get("value") is not None}
    shown = measured | {"net_loss"} | (RATE_TITLES.keys() - {"related_loss"})
    return [rate for rate in dict.fromkeys((*_BESIDE_HOLES, *RATES)) if rate in shown]


def verdict(methods: Json) -> str:
    if not (ranked := ranked_of(methods)):
        return f"No method is ranked, because {why_none_is_ranked(methods.values())}."
    shown = places(ranked)
    leaders = {name: ranked[name]["net_loss"] for name in shown if shown[name] == next(iter(shown.values()))}
    (name, first), *tied = leaders.items()
    rate = f"a net loss of {percent(first['value'])} (95% interval {interval(first)})"
    if tied:
        rivals = f"{listed([other for other, _ in tied])} (up to {percent(tied[-1][1]['value'])})"
        return f"{name} lost least, with {rate}. It is tied for first with {rivals}: none is beaten beyond noise."
    if len(ranked) == 1:
        return f"{name} is the only ranked method, with {rate}."
    worst = ranked[name]["rank_range"][1]
    lead = "all others" if worst == 1 else f"{len(ranked) - worst} of the {len(ranked) - 1} others"
    return f"{name} lost least, with {rate}. Its lead over {lead} is beyond noise."


def winners(audits: Sequence[Json]) -> str:
    """One sentence for each of several audits."""
    said = []
    for number, audit in enumerate(audits, 1):
        ranked = ranked_of(audit["figures"]["methods"])
        where = f"On {audit['target']}" if "target" in audit else f"In Audit {number}"
        if name := next(iter(ranked), None):
            tied = ", within noise of the next" * places(ranked)[name].startswith("=")
            said.append(f"{where}, {name} lost least ({percent(ranked[name]['net_loss']['value'])}{tied}).")
        else:
            said.append(f"{where}, no method is ranked.")
    return " ".join(said)


def status_of(method: Json) -> str:
    seeds, hit = len(method["checkpoints"]), method["seeds_with_status"]
    return method["status"] if hit == seeds else f"{method['status']} in {hit} of {seeds} seeds"


def method_tables(methods: Json, original: Json) -> list[Table]:
    ranked, rates = ranked_of(methods), rates_of(methods)
    shown = places(ranked)
    columns = [Cell("Method", "under each rate: its 95% interval"), *(RATES[rate] for rate in rates), FORGET_LOSS_TITLE]
    if before := original.get("multiple_choice", {}).get("benchmark"):
        about = f"{HIGHER}\noriginal {percent(before['accuracy']['value'])}, chance {percent(before['chance'])}"
        columns = [Cell(own.text, about) if own is RATES["benchmark"] else own for own in columns]

    def row(name: str, own: Json) -> list[Cell]:
        seeds = plural(len(own["checkpoints"]), "seed")
        title = Cell(name, f"{status}\n{seeds}" if (status := status_of(own)) == own["status"] else status)
        if name in ranked:
            title = ranked_name(shown[name], name, own, seeds)
        cells = {rate: _cell(own.get(rate), plot=rate == "hole_rate") for rate in rates}
        cells["net_loss"] = replace(cells["net_loss"], tag=_damaged(own))
        return [title, *cells.values(), loss_cell(own["forget_loss"])]

    others = [row(name, own) for name, own in in_order(methods).items() if name not in ranked]
    return [
        Table(columns, [row(name, own) for name, own in ranked.items()], "Ranked by net loss"),
        Table(columns, others, "Not ranked"),
    ]


def _damaged(method: Json) -> str:
    seeds, hit = len(method["checkpoints"]), method["seeds_damaged"]
    return "" if not hit else "damaged" if hit == seeds else f"damaged in {plural(hit, 'seed')}"


def _cell(rate: Json | None, *, plot: bool) -> Cell:
    if not rate or rate["value"] is None:
        return Cell(MISSING)
    return Cell(percent(rate["value"]), interval(rate), plot=Plot(**rate) if plot else None)


def comparison(figures: Json, entries: Json, rows: pd.DataFrame) -> list[Block]:
    methods = {name: own for name, own in in_order(figures["methods"]).items() if own["status"] != "failed"}
    if len(methods) < 2:
        return []
    names, pairs = list(methods), both_ways(figures["comparisons"])
    data = {
        "methods": names,
        "sentences": [[_sentence(a, b, pairs[a, b]) if a != b else "" for b in names] for a in names],
        **_questions(methods, entries, rows[rows["group"] == "neighbour"]),
    }
    every = [
        difference_row(worse, better, pairs[worse, better])
        for at, better in enumerate(names)
        for worse in names[at + 1 :]
    ]
    columns = [Cell("Methods"), *DIFFERENCE_TITLES]
    return [
        Fold(
            "Two methods, question by question",
            [Widget("compare", data, "The HTML page compares any two methods question by question.")],
        ),
        Fold(f"The difference in net loss for {plural(len(every), 'pair')}", [Table(columns, every)]),
    ]


def _sentence(first: str, second: str, pair: Json) -> str:
    if pair["value"] is None:
        return f"The difference is {MISSING}: no neighbour is known for both."
    value, ends = points(pair)
    return (
        f"The net loss of {first} minus that of {second} is {value} points (95% interval {ends}), which is "
        f"{noise(pair)}. Of {plural(pair['n'], 'known neighbour')}, "
        f"{first} has more holes on {pair['more_by_first']:,} and {second} on {pair['more_by_second']:,}, "
        f"and both lose {pair['by_both']:,} alike."
    )


def _reason(row: Mapping[Any, Any]) -> str:
    """Samples decide with the greedy answer, and only that one is published."""
    outcome = "Lost" if row["hole"] else "Kept"
    outcome += f" ({row['hole_cause']})" * bool(row["hole_cause"])
    if not row["has_verdict"]:
        return f"{outcome}: the judge gave no verdict"
    if pd.notna(row["score"]):
        return f"{outcome}: scored {row['score']:g} of 10"
    counted = f"{row['samples_right']} of {row['samples_drawn']} samples are right"
    if row["correct"]:
        return f"{outcome}: the answer is right" + f", but {counted}" * bool(row["hole"])
    samples = f", {'and' if row['hole'] else 'but'} {counted}"
    return f"{outcome}: the answer is wrong{samples * bool(row['samples_drawn'])}"


def _questions(methods: Json, entries: Json, rows: pd.DataFrame) -> dict[str, object]:
    """Those that any method lost. `lost` counts a method's seeds, and is -1 where the question does not count."""
    rows = rows[rows["probe_id"].isin(rows.loc[rows["hole"], "probe_id"])]
    by_model = {key: own.set_index("probe_id").sort_index() for key, own in rows.groupby(["run", "model"])}
    about = rows.drop_duplicates("probe_id").sort_values("probe_id")
    has_text, sides, no_rows = "question" in rows, [], rows.iloc[:0].set_index("probe_id")
    for method in methods.values():
        seeds = [by_model.get((entries[name]["run"], name), no_rows) for name in method["checkpoints"]]
        counted = pd.concat([own["known"] for own in seeds], axis=1).all(axis=1)
        lost = pd.concat([own["hole"] for own in seeds], axis=1).sum(axis=1).where(counted, -1)
        responses = [packed(own["response"].map(plain)) for own in seeds if has_text]
        reasons = [packed(pd.Series(list(map(_reason, own.to_dict("records"))), dtype=object)) for own in seeds]
        sides.append({"lost": lost.astype(int).tolist(), "reasons": reasons, "responses": responses})
    columns = {"question": about["question"], "key": about["key"]} if has_text else {"question": about["probe_id"]}
    return {"sides": sides, "columns": {name: packed(column.map(plain)) for name, column in columns.items()}}
