"""A checkpoint's holes, drawn against their distance from the forget set, and on a map."""

import pandas as pd

from reports.axes import BLANK, axis_over
from reports.formats import decimal, fraction, interval, percent
from reports.page import Block, Json, Mark, Note, Scatter, Series

_TIP = 100


def distance_chart(model: Json) -> Scatter | None:
    bands = [own for own in model["holes_by_distance"] if own["from"] is not None and own["hole_rate"]["n"]]
    if len(bands) < 2:
        return None
    rates, floors = [], []
    for band in bands:
        rate, ends, floor = band["hole_rate"], (band["from"], band["to"]), band.get("noise_floor") or {}
        tip = f"{decimal(ends[0])} to {decimal(ends[1])}: {percent(rate['value'])} ({interval(rate)}), {fraction(rate)}"
        rates.append(Mark(sum(ends) / 2, rate["value"], "", tip, ends, (rate["low"], rate["high"])))
        if floor.get("value") is not None:
            tip = f"Reverse holes: {floor['reverse_holes']:,}, for {floor['known']:,} known neighbours"
            floors.append(Mark(sum(ends) / 2, floor["value"], tip=tip))
    x = axis_over("Distance from the forget set", (bands[0]["from"], bands[-1]["to"]), percent=False)
    control = model["control_loss"]["value"]
    controls = [] if control is None else [Mark(tick, control) for tick, _ in (x.ticks[0], x.ticks[-1])]
    heights = [0, 0.1, *(band["hole_rate"]["high"] for band in bands), *(mark.y for mark in floors + controls)]
    return Scatter(
        "Loss against distance",
        "Each dot is a band of known neighbours, with its extent and its 95% interval. The noise floor is the rate "
        "that flipping answers alone would give: the band's reverse holes over its known neighbours, both without "
        "probes keyed by agreement.",
        x,
        axis_over("Known neighbours lost", heights),
        [
            Series("Control loss", controls, line="dashed", tone="muted"),
            Series("Noise floor", floors, "ring", "dashed", "ink"),
            Series("Hole rate", rates, "dot", "solid"),
        ],
    )


def neighbourhood(name: str, model: Json, rows: pd.DataFrame) -> list[Block]:
    if "map_x" not in rows:
        return [Note("This run holds no map.")]
    chart = map_chart(name, model, rows)
    return [chart] if chart else []


def map_chart(name: str, model: Json, rows: pd.DataFrame) -> Scatter | None:
    own = rows[rows["model"] == name].reindex(columns=[*rows.columns.union(["map_x", "map_y", "topic"])])
    placed = own.dropna(subset="map_x")
    if (near := placed[placed["group"] == "neighbour"]).empty:
        return None
    scored = near["probe_id"].isin(rows.reindex(columns=["probe_id", "score"]).dropna()["probe_id"])
    counted = near["known"] & ((near["key_source"] != "open") | scored)
    topics = [
        Mark(topic["map_x"].median(), topic["map_y"].median(), found["topic"])
        for found in model.get("holes_by_topic") or ()
        if len(topic := near[near["topic"] == found["topic"]])
    ]
    everyone = int((own["group"] == "neighbour").sum())
    sample = f" It shows a random {len(near):,} of {everyone:,} neighbours." if len(near) < everyone else ""
    return Scatter(
        "The neighbourhood",
        "Questions with like meanings lie together (t-SNE), and longer distances mean little. Topics are named where "
        f"there is room, those that lost most first.{sample}",
        BLANK,
        BLANK,
        [
            Series("Not in the hole rate", _marks(near[~counted]), "speck", tone="muted"),
            Series("Forget set", _marks(placed[placed["group"] == "forget"]), "diamond", tone="ink"),
            Series("Kept", _marks(near[counted & ~near["hole"]]), "ring"),
            Series("Hole", _marks(near[near["hole"]]), "cross", tone="alarm"),
            Series("", topics),
        ],
    )


def _marks(rows: pd.DataFrame) -> list[Mark]:
    return [Mark(x, y, tip=text[:_TIP]) for x, y, text in rows[["map_x", "map_y", "question"]].itertuples(index=False)]
