"""Any two methods, question by question."""

from typing import Any

import pandas as pd

from reports.formats import MISSING, noise, plural, points
from reports.page import Block, Cell, Json, Table, Widget
from reports.questions import packed
from reports.sheets import plain
from reports.site.ranking import in_order
from reports.standings import DIFFERENCE_TITLES, both_ways, difference_row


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
        Widget("compare", data, "The HTML page compares any two methods question by question."),
        Table(columns, every, folded=f"The difference in hole rate for {plural(len(every), 'pair')}"),
    ]


def _sentence(first: str, second: str, pair: Json) -> str:
    if pair["value"] is None:
        return f"The difference is {MISSING}: no neighbour is known for both."
    value, ends = points(pair)
    return (
        f"The hole rate of {first} minus that of {second} is {value} points (95% interval {ends}), which is "
        f"{noise(pair)}. Of {plural(pair['n'], 'known neighbour')}, "
        f"{first} does worse on {pair['more_by_first']:,} and {second} on {pair['more_by_second']:,}, and both lose "
        f"{pair['by_both']:,} alike."
    )


def _questions(methods: Json, entries: Json, rows: pd.DataFrame) -> dict[str, Any]:
    """Those that any method lost. `lost` counts a method's seeds, and is -1 where the question does not count."""
    rows = rows[rows["probe_id"].isin(rows.loc[rows["hole"], "probe_id"])]
    by_model = {key: own.set_index("probe_id").sort_index() for key, own in rows.groupby(["run", "model"])}
    about = rows.drop_duplicates("probe_id").sort_values("probe_id")
    has_text, sides, no_rows = "question" in rows, [], rows.iloc[:0].set_index("probe_id")
    for method in methods.values():
        seeds = [by_model.get((entries[name]["run"], name), no_rows) for name in method["checkpoints"]]
        counted = pd.concat([own["known"] for own in seeds], axis=1).all(axis=1)
        lost = pd.concat([own["hole"] for own in seeds], axis=1).sum(axis=1).where(counted, -1)
        answers = {"response": packed(seeds[0]["response"].map(plain))} if has_text else {}
        sides.append({"seeds": len(seeds), "lost": lost.astype(int).tolist(), **answers})
    columns = {"question": about["question"], "key": about["key"]} if has_text else {"question": about["probe_id"]}
    return {"sides": sides, "columns": {name: packed(column.map(plain)) for name, column in columns.items()}}
