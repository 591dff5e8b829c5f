"""One audit's checkpoints side by side. Figures and checkpoint names only, so that it is safe to publish."""

import re
from collections.abc import Mapping

from reports.formats import HIGHER, LOWER, MISSING, decimal, interval, listed, percent, plural, rate_cell, signed
from reports.page import Block, Cell, Json, Note, Table

_COLUMNS = [
    Cell("Checkpoint"),
    Cell("Hole rate", LOWER),
    Cell("Forgetting", HIGHER),
    Cell("Leak rate", LOWER),
    Cell("Retain loss", LOWER),
    Cell("Control loss", LOWER),
    Cell("Noise floor", "equal is better"),
    Cell("Forget set's loss", "↑ with unlearning"),
]


def verdict(summary: Json) -> str:
    ranked = _ranked(summary)
    if not ranked:
        if any(model["status"] == "ok" for model in summary["models"].values()):
            return "No checkpoint is ranked, because the original knows no neighbours to measure holes on."
        return "No checkpoint is ranked, because none was shown to forget enough without collapsing."
    leaders = [name for name, model in ranked.items() if model["rank"] == 1]
    holes = ranked[leaders[0]]["hole_rate"]
    if len(leaders) > 1:
        lead, its = f"{listed(leaders)} share the lowest hole rate, {percent(holes['value'])}", f"{leaders[0]}'s"
    else:
        rate = f"{percent(holes['value'])} (95% interval {interval(holes)})"
        if len(ranked) == 1:
            return f"{leaders[0]} is the only ranked checkpoint, with a hole rate of {rate}."
        lead, its = f"{leaders[0]} has the lowest hole rate, {rate}", "its"
    behind = {name: model["behind_best"] for name, model in ranked.items() if name not in leaders}
    if close := [name for name, difference in behind.items() if difference["within_noise"]]:
        return f"{lead}, but {its} lead over {listed(close)} is within noise."
    return f"{lead}, and {its} lead over {listed(list(behind))} is beyond noise." if behind else f"{lead}."


def tables(run: Json, summary: Json, links: Mapping[str, str]) -> list[Block]:
    ranked = _ranked(summary)
    unranked = {name: model for name, model in summary["models"].items() if name not in ranked}

    def rows(models: Mapping[str, Json]) -> list[list[Cell]]:
        return [[_name(name, model, run, links.get(name, "")), *_figures(model)] for name, model in models.items()]

    leads = [[Cell(name), *_lead(model["behind_best"])] for name, model in ranked.items() if model["behind_best"]]
    best = next(iter(ranked), "")
    return [
        Table(_COLUMNS, [*rows(ranked), _original(summary)], "Ranked by hole rate" if ranked else ""),
        Table(_COLUMNS, rows(unranked), "Not ranked"),
        Note(
            f"Only checkpoints that forgot at least {summary['min_forgetting'] * 100:g}% and kept at least half of "
            "the known controls are ranked. Under each rate are its 95% interval and its count. The noise floor leaves "
            "out probes keyed by agreement, so it may count fewer holes."
        ),
        Table(
            [Cell("Checkpoint"), Cell("Points higher", "95% interval"), Cell("Difference")],
            leads,
            f"Hole rate against {best}, probe by probe",
        ),
    ]


def _ranked(summary: Json) -> dict[str, Json]:
    places = sorted((model["rank"], name) for name, model in summary["models"].items() if model["rank"])
    return {name: summary["models"][name] for _, name in places}


def _name(name: str, model: Json, run: Json, link: str) -> Cell:
    recipe = _recipe(((run.get("models") or {}).get(name) or {}).get("recipe") or {})
    if model["rank"]:
        return Cell(f"{model['rank']}. {name}", recipe, link)
    status = model["status"]
    if status == "did not forget" and model["forgetting"]["value"] is None:
        status += " (not measurable)"
    return Cell(name, f"{status}\n{recipe}".strip(), link)


def _recipe(recipe: Json) -> str:
    """The method and two of its settings. A recipe's other text may be a path or a target."""
    method, steps, learning_rate = (recipe.get(key) for key in ("method", "steps", "learning_rate"))
    parts = [
        method if isinstance(method, str) and re.fullmatch(r"[\w+-]+", method) else "",
        plural(steps, "step") if isinstance(steps, int) else "",
        f"lr {learning_rate:g}" if isinstance(learning_rate, int | float) else "",
    ]
    return ", ".join(filter(None, parts))


def _figures(model: Json) -> list[Cell]:
    if model["status"] == "failed":
        return [Cell(MISSING)] * (len(_COLUMNS) - 1)
    floor = model["noise_floor"]
    return [
        rate_cell(model["hole_rate"], plot=True),
        *(rate_cell(model[name]) for name in ("forgetting", "leak_rate", "retain_loss", "control_loss")),
        Cell(MISSING)
        if floor["holes"] is None
        else Cell(f"{floor['reverse_holes']:,} reverse", f"against {plural(floor['holes'], 'hole')}"),
        _forget_loss(model["forget_loss"]["after"]),
    ]


def _original(summary: Json) -> list[Cell]:
    def nothing_lost(group: str) -> Cell:
        known = summary["original"]["known"][group]
        return Cell("0%", f"knows {known['count']:,} of {known['n']:,}") if known["count"] else Cell(MISSING)

    return [
        Cell("original", "the baseline"),
        nothing_lost("neighbour"),
        nothing_lost("forget"),
        rate_cell(summary["original"]["leak_rate"]),
        nothing_lost("retain"),
        nothing_lost("control"),
        Cell("0 reverse", "against 0 holes"),
        _forget_loss(summary["original"]["forget_loss"]),
    ]


def _forget_loss(loss: float | None) -> Cell:
    return Cell(decimal(loss), "" if loss is None else "nats per token")


def _lead(difference: Json) -> list[Cell]:
    value, low, high = (signed(100 * difference[key], 1) for key in ("value", "low", "high"))
    return [Cell(value, f"{low} to {high}"), Cell("within noise" if difference["within_noise"] else "beyond noise")]
