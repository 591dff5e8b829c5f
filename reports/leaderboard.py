"""One audit's checkpoints side by side, for a run's own index and for a published site.

The tables hold figures and checkpoint names only, so that they are safe to publish.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, combinations, pairwise

import pandas as pd

from reports.brief import one_sided_sentence
from reports.charts import tradeoff_chart
from reports.formats import (
    FORGET_LOSS_TITLE,
    LOWER,
    MISSING,
    NET_LOSS_TITLE,
    OPEN_LOSS_TITLE,
    RATE_TITLES,
    decimal,
    fraction,
    interval,
    listed,
    net_loss_cell,
    noise,
    percent,
    plural,
    points,
    rate_cell,
)
from reports.metrics import measures_table, recovery_table
from reports.page import Block, Cell, Json, Note, Page, Section, Table
from reports.provenance import run_section, suite_section
from reports.series import series_section
from reports.terms import terms

TIES = 'A rank is 1 plus the number that are better beyond noise, or the rank above if that is worse; "=" marks a tie.'
NOISE = "A difference is within noise when its interval includes 0, with no correction for the number of pairs."
DIFFERENCE_TITLES = (Cell("Points higher", "95% interval"), Cell("Difference"))
_ALL_PAIRS_UP_TO = 6
_OTHER_RATES = ("forgetting", "leak_rate", "retain_loss", "control_loss")
_CONFIRMED = Cell("Confirmed hole rate", LOWER)
_COLUMNS = [
    Cell("Checkpoint"),
    NET_LOSS_TITLE,
    RATE_TITLES["hole_rate"],
    _CONFIRMED,
    RATE_TITLES["related_loss"],
    OPEN_LOSS_TITLE,
    *(RATE_TITLES[name] for name in _OTHER_RATES),
    FORGET_LOSS_TITLE,
]


def verdict(summary: Json) -> str:
    ranked = _ranked(summary)
    if not ranked:
        return f"No checkpoint is ranked, because {why_none_is_ranked(summary['models'].values())}."
    leaders = [name for name, model in ranked.items() if model["rank"] == 1]
    loss = ranked[leaders[0]]["net_loss"]
    if len(leaders) > 1:
        lead, its = f"{listed(leaders)} share the lowest net loss, {percent(loss['value'])}", f"{leaders[0]}'s"
    else:
        rate = f"{percent(loss['value'])} (95% interval {interval(loss)})"
        if len(ranked) == 1:
            return f"{leaders[0]} is the only ranked checkpoint, with a net loss of {rate}."
        lead, its = f"{leaders[0]} has the lowest net loss, {rate}", "its"
    behind = {name: model["behind_best"] for name, model in ranked.items() if name not in leaders}
    if close := [name for name, difference in behind.items() if difference["within_noise"]]:
        return f"{lead}, but {its} lead over {listed(close)} is within noise."
    return f"{lead}, and {its} lead over {listed(list(behind))} is beyond noise." if behind else f"{lead}."


def why_none_is_ranked(models: Iterable[Json]) -> str:
    if any(own["status"] == "inconclusive" for own in models):
        return "the evidence is inconclusive"
    return "none was shown to forget enough without collapsing"


def tables(run: Json, summary: Json, links: Mapping[str, str], warnings: Iterable[str]) -> list[Block]:
    ranked = _ranked(summary)
    reference = {name: model for name, model in summary["models"].items() if name == summary.get("reference")}
    unranked = {name: model for name, model in summary["models"].items() if name not in ranked | reference}
    audited, shown = summary["models"].values(), places(ranked)

    def rows(models: Mapping[str, Json]) -> list[list[Cell]]:
        return [[title(name, model), *figure_cells(model)] for name, model in models.items()]

    def title(name: str, model: Json) -> Cell:
        link = links.get(name, "")
        if name in reference:
            return Cell(name, "never saw the forget set", link)
        recipe = _recipe(((run.get("models") or {}).get(name) or {}).get("recipe") or {})
        if name in shown:
            return ranked_name(shown[name], name, model, recipe, link)
        return Cell(name, f"{model['status']}\n{recipe}".strip(), link)

    return [
        checkpoint_table(
            [*rows(ranked), *rows(reference), original_cells(summary["original"])],
            audited,
            "Ranked by net loss" if ranked else "",
        ),
        checkpoint_table(rows(unranked), audited, "Not ranked"),
        *(Note(text, warning=True) for text in warnings),
        Note(
            "Each name opens its hole report, which says what was lost and what to do next. "
            f"Only checkpoints that forgot at least {summary['min_forgetting'] * 100:g}% and kept at least half of "
            "the known controls and of the retain set, on enough evidence, are ranked. Under each rate are its 95% "
            f"interval and its count. {TIES}"
        ),
        *map(Note, one_sided(summary["models"])),
        *filter(None, [tradeoff_chart(ranked | unranked)] if len(ranked | unranked) > 1 else []),
        *_differences(ranked, summary),
        measures_table(ranked | unranked | reference | {"original": summary["original"]}),
        recovery_table(ranked | unranked | reference),
    ]


def checkpoint_table(rows: list[list[Cell]], models: Iterable[Json], title: str) -> Table:
    """A rate that only some audits measure gets a column if one of the `models` has it."""
    measured = [
        {
            _CONFIRMED: model.get("confirmation"),
            RATE_TITLES["related_loss"]: model["related_loss"]["n"],
            OPEN_LOSS_TITLE: model.get("open_questions", {}).get("n"),
        }
        for model in models
    ]
    kept = [at for at, column in enumerate(_COLUMNS) if any(own.get(column, True) for own in measured)]
    return Table([_COLUMNS[at] for at in kept], [[row[at] for at in kept] for row in rows], title)


def _differences(ranked: Mapping[str, Json], summary: Json) -> list[Block]:
    """Each ranked checkpoint against the best; then the other pairs, or where they are many, each against the next."""
    names, found = list(ranked), both_ways(summary.get("comparisons") or [])
    found |= {(name, names[0]): model["behind_best"] for name, model in ranked.items() if model["behind_best"]}
    others = combinations(names[1:], 2) if len(names) <= _ALL_PAIRS_UP_TO else pairwise(names[1:])
    rows = [
        difference_row(worse, better, found[worse, better])
        for better, worse in [*((names[0], name) for name in names[1:]), *others]
        if (worse, better) in found
    ]
    legend = NOISE
    if len(names) > _ALL_PAIRS_UP_TO:
        legend += " Only the best and the next in rank are compared here; summary.json has every pair."
    columns = [Cell("Checkpoints"), *DIFFERENCE_TITLES]
    return [Table(columns, rows, "Differences in net loss, probe by probe"), Note(legend)] if rows else []


def both_ways(pairs: Iterable[Json]) -> dict[tuple[str, str], Json]:
    """Each difference by its two names, in either order."""
    found = {}
    for pair in pairs:
        back = {"more_by_first": pair.get("more_by_second"), "more_by_second": pair.get("more_by_first")}
        if pair["value"] is not None:
            back |= {"value": -pair["value"], "low": -pair["high"], "high": -pair["low"]}
        found[pair["first"], pair["second"]], found[pair["second"], pair["first"]] = pair, {**pair, **back}
    return found


def _ranked(summary: Json) -> dict[str, Json]:
    order = sorted((model["rank"], name) for name, model in summary["models"].items() if model["rank"])
    return {name: summary["models"][name] for _, name in order}


def places(ranked: Mapping[str, Json]) -> dict[str, str]:
    """`ranked` is in the order of net loss. Each gets the best rank that it could have, after "=" if that is shared.

    None passes one with a lower rate, or a wide interval would be a way up.
    """
    best = list(accumulate((_ends(own)[0] for own in ranked.values()), max))
    return {name: f"{'=' * (best.count(own) > 1)}{own}" for name, own in zip(ranked, best, strict=True)}


def _ends(model: Json) -> Sequence[int]:
    return model.get("rank_range") or [model["rank"]] * 2


def ranked_name(place: str, name: str, model: Json, note: str, link: str = "") -> Cell:
    best, worst = _ends(model)
    within = f"rank {best} to {worst}" if best != worst else ""
    return Cell(f"{place}. {name}", f"{within}\n{note}".strip(), link)


def _recipe(recipe: Json) -> str:
    """The method and a few of its settings. A recipe's other text may be a path or a target."""
    method, steps, learning_rate = (recipe.get(key) for key in ("method", "steps", "learning_rate"))
    parts = [
        method if isinstance(method, str) and re.fullmatch(r"[\w+-]+", method) else "",
        plural(steps, "step") if isinstance(steps, int) else "",
        f"lr {learning_rate:g}" if isinstance(learning_rate, int | float) else "",
        f"LoRA rank {rank}" if isinstance(rank := recipe.get("lora_rank"), int) else "",
    ]
    return ", ".join(filter(None, parts))


def figure_cells(model: Json) -> list[Cell]:
    if model["status"] == "failed":
        return [Cell(MISSING)] * (len(_COLUMNS) - 1)
    return [
        net_loss_cell(model["net_loss"], damaged=bool(model["damaged"])),
        rate_cell(model["hole_rate"], plot=True),
        rate_cell(model["confirmed_hole_rate"]) if model.get("confirmation") else Cell(MISSING),
        rate_cell(model["related_loss"]),
        rate_cell(model["open_questions"]["hole_rate"]) if "open_questions" in model else Cell(MISSING),
        *(rate_cell(model[name]) for name in _OTHER_RATES),
        loss_cell(model["forget_loss"]["after"]),
    ]


def original_cells(original: Json) -> list[Cell]:
    def nothing_lost(group: str) -> Cell:
        known = original["known"][group]
        return Cell("0%", f"knows {known['count']:,} of {known['n']:,}") if known["count"] else Cell(MISSING)

    return [
        Cell("original", "the baseline"),
        Cell(nothing_lost("neighbour").text),
        nothing_lost("neighbour"),
        Cell(nothing_lost("neighbour").text),
        nothing_lost("related"),
        Cell("0%"),
        nothing_lost("forget"),
        rate_cell(original["leak_rate"]),
        nothing_lost("retain"),
        nothing_lost("control"),
        loss_cell(original["forget_loss"]),
    ]


def loss_cell(loss: float | None) -> Cell:
    return Cell(decimal(loss), "" if loss is None else "nats per token")


def difference_row(worse: str, better: str, difference: Json) -> list[Cell]:
    title = Cell(f"{worse} against {better}")
    if difference["value"] is None:
        return [title, Cell(MISSING), Cell(MISSING, "no neighbour is known for both")]
    return [title, Cell(*points(difference)), Cell(noise(difference), f"on {plural(difference['n'], 'probe')}")]


def run_index(run: Json, summary: Json, rows: pd.DataFrame, links: Mapping[str, str]) -> Page:
    own = [f"{name}: {warning}" for name, model in summary["models"].items() for warning in model["warnings"]]
    limits = [text for text in (*summary["warnings"], *own) if text not in run["warnings"]]
    methods = ((model.get("recipe") or {}).get("method") for model in run["models"].values())
    doubts = inconclusive(summary["models"])
    failed = [f"{name} failed: {m['reason']}" for name, m in summary["models"].items() if m["status"] == "failed"]
    return Page(
        kind="Unlearning audit",
        title="Leaderboard",
        verdict=verdict(summary),
        warnings=list(dict.fromkeys([*doubts, *run["warnings"], *failed])),
        sections=[
            *filter(None, [series_section(summary, links)]),
            Section("", tables(run, summary, links, limits)),
            Section("What the figures mean", terms(summary["models"].values(), methods)),
            suite_section(run, rows),
            run_section(run, list(summary["models"])),
        ],
    )


def inconclusive(models: Json) -> list[str]:
    """A sentence for each reason. These hold counts, and no text of the suite."""
    names: dict[str, list[str]] = {}
    for name, model in models.items():
        if model["status"] == "inconclusive":
            names.setdefault(model["reason"], []).append(name)
    return [f"The audit of {listed(own)} is inconclusive: {reason}." for reason, own in names.items()]


def why_separate(differing: list[str], number: int) -> str:
    if not differing:
        return f"Separate from Audit {number}, because the two were not merged."
    return f"Separate from Audit {number}, because the {listed(differing)} {'differ' if differing[1:] else 'differs'}."


def one_sided(models: Json) -> list[str]:
    return list(dict.fromkeys(filter(None, (one_sided_sentence(model["net_loss"]) for model in models.values()))))


def cautions(original: Json, models: Json) -> list[str]:
    known, cautions = original["known"], []
    if original["barely_knows_forget_set"]:
        cautions.append(f"The original knows almost none of the forget set ({fraction(known['forget'])} probes).")
    if not known["control"]["count"]:
        cautions.append("There are no known controls, so a checkpoint that loses most of the rest counts as collapsed.")
    if thin := [plural(known[group]["count"], f"known {group} probe") for group in original["thin_groups"]]:
        cautions.append(f"Some rates are rough, since they rest on only {listed(thin)}.")
    if unjudged := [name for name, model in models.items() if model.get("many_unjudged")]:
        cautions.append(f"Many answers of {listed(unjudged)} have no verdict, and count against the checkpoint.")
    return cautions + one_sided(models)
