"""One audit's checkpoints side by side, for a run's own index and for a published site.

The tables hold figures and checkpoint names only, so that they are safe to publish.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, combinations, pairwise
from typing import TypeVar

import pandas as pd

from audit_results.estimates import PairedDifference
from audit_results.figures import BENCHMARK, HOLE_RATE, ORIGINAL, Figure, table_figures
from audit_results.provenance import Provenance
from audit_results.records import Json
from audit_results.site import MethodSummary
from audit_results.summary import CheckpointSummary, OriginalSummary, PublicCheckpoint, Summary
from reports.charts import run_chart
from reports.formats import (
    FORGET_LOSS_TITLE,
    MISSING,
    decimal,
    fraction,
    heading,
    interval,
    listed,
    noise,
    percent,
    plural,
    points,
    rate_cell,
    with_interval,
)
from reports.measures import measures_table, plug_in_rankings, recovery_table
from reports.page import Block, Cell, Collapsible, Note, Page, Section, Table
from reports.provenance import how_it_was_made, what_was_audited
from reports.series import equal_forgetting, where_to_stop
from reports.terms import terms
from reports.verdict import marks_warnings, one_sided_sentence, standing

Checkpoints = Mapping[str, PublicCheckpoint]
Contender = CheckpointSummary | MethodSummary
"""What a leaderboard ranks: a run's checkpoint, or a site's method."""
Difference = TypeVar("Difference", bound=PairedDifference)

TIES = 'A rank is 1 plus the number that are better beyond noise, or the rank above if that is worse; "=" marks a tie.'
NOISE = "A difference is within noise when its interval includes 0, with no correction for the number of pairs."
DIFFERENCE_TITLES = (Cell("Points higher", "95% interval"), Cell("Difference"))
_ALL_PAIRS_UP_TO = 6


def run_index(run: Provenance, summary: Summary, rows: pd.DataFrame, links: Mapping[str, str]) -> Page:
    """A run's index page. `links` gives the file of each checkpoint's hole report."""
    models = summary.models
    of_checkpoints = [f"{name}: {warning}" for name, model in models.items() for warning in model.warnings]
    limits = [text for text in (*summary.warnings, *of_checkpoints) if text not in run.warnings]
    failed = [f"{name} failed: {model.reason}" for name, model in models.items() if model.failed]
    explained = terms(checkpoint_figures(models.values()), map(run.recipe_of, run.models))
    reasons = " ".join(model.reason or "" for model in models.values())
    of_the_run = [text for text in run.warnings if text.rstrip(".") not in reasons]
    made, doubts = how_it_was_made(run, rows, [ORIGINAL, *models]), inconclusive(models, [summary.too_far])
    return Page(
        kind="Unlearning audit",
        title="Leaderboard",
        about=what_was_audited(run),
        verdict=_verdict(summary),
        warnings=list(dict.fromkeys([*marks_warnings(summary), *doubts, *of_the_run, *failed])),
        sections=[
            Section("", [*where_to_stop(summary), *_tables(run, summary, links, limits)]),
            Section("", [Collapsible("What the words mean", explained), Collapsible(made.title, made.blocks)]),
        ],
    )


def _verdict(summary: Summary) -> str:
    ranked = _ranked(summary)
    if not ranked:
        return f"No checkpoint is ranked, because {why_none_is_ranked(summary.models.values())}."
    leaders = [name for name, model in ranked.items() if model.rank == 1]
    loss = ranked[leaders[0]].net_loss
    if len(leaders) > 1:
        lead, its = f"{listed(leaders)} share the lowest net loss, {percent(loss.value)}", f"{leaders[0]}'s"
    else:
        rate = f"{percent(loss.value)} (95% interval {interval(loss)})"
        if len(ranked) == 1:
            return f"{leaders[0]} is the only ranked checkpoint, with a net loss of {rate}."
        lead, its = f"{leaders[0]} has the lowest net loss, {rate}", "its"
    behind = {name: model.behind_best for name, model in ranked.items() if name not in leaders and model.behind_best}
    if close := [name for name, difference in behind.items() if difference.within_noise]:
        return f"{lead}, but {its} lead over {listed(close)} is within noise."
    return f"{lead}, and {its} lead over {listed(list(behind))} is beyond noise." if behind else f"{lead}."


def why_none_is_ranked(contenders: Iterable[Contender]) -> str:
    if any(contender.status == "inconclusive" for contender in contenders):
        return "the evidence is inconclusive"
    return "none was shown to forget enough without collapsing"


def _tables(run: Provenance, summary: Summary, links: Mapping[str, str], warnings: Iterable[str]) -> list[Block]:
    ranked = _ranked(summary)
    reference = {name: model for name, model in summary.models.items() if name == summary.reference}
    unranked = {name: model for name, model in summary.candidates.items() if name not in ranked}
    figures, shown = checkpoint_figures(summary.models.values()), places(ranked)

    def titled(models: Mapping[str, CheckpointSummary]) -> list[tuple[Cell, PublicCheckpoint]]:
        return [(title(name, model), model) for name, model in models.items()]

    def title(name: str, model: CheckpointSummary) -> Cell:
        link, recipe = links.get(name, ""), _recipe(run.recipe_of(name))
        if name in reference:
            return Cell(name, "never saw the forget set", link)
        if name in shown:
            return replace(ranked_name(shown[name], name, model, recipe, link), tag=standing(model))
        return Cell(name, f"{model.status}\n{recipe}".strip(), link)

    chart = run_chart(summary) if len(summary.candidates) > 1 else None
    at_forgetting = {title: series.at_forgetting for title, series in summary.series.items()}
    return [
        checkpoint_table("Ranked by net loss" if ranked else "", figures, titled(ranked | reference), summary.original),
        checkpoint_table("Not ranked", figures, titled(unranked)),
        *(Note(text, warning=True) for text in warnings),
        Note(
            "Each name opens its hole report, which says what was lost and what to do next. "
            f"Only checkpoints that forgot at least {summary.min_forgetting * 100:g}% and did not collapse, on enough "
            f"evidence, are ranked. Under each rate are its 95% interval and its count. {TIES}"
        ),
        *map(Note, one_sided(summary.models)),
        *filter(None, [chart, equal_forgetting("Training", at_forgetting)]),
        *_differences(ranked, summary),
        measures_table({**ranked, **unranked, **reference, ORIGINAL: summary.original}),
        recovery_table(ranked | unranked | reference),
        *plug_in_rankings(ranked),
    ]


def checkpoint_figures(models: Iterable[PublicCheckpoint]) -> list[Figure]:
    """The columns of a table of checkpoints. The benchmark stands in `measures_table` instead, beside chance."""
    return [figure for figure in table_figures(models) if figure is not BENCHMARK]


def checkpoint_table(
    title: str,
    figures: Sequence[Figure],
    models: Iterable[tuple[Cell, PublicCheckpoint]],
    original: OriginalSummary | None = None,
) -> Table:
    """A row for each of the `models` after the cell that names it, and a last one for the `original` if it is given."""
    rows = [
        [name, *(_checkpoint_cell(figure, model) for figure in figures), Cell(decimal(model.forget_loss.after))]
        for name, model in models
    ]
    if original:
        cells = (_original_cell(figure, original) for figure in figures)
        rows.append([Cell(ORIGINAL, "the baseline"), *cells, Cell(decimal(original.forget_loss))])
    return Table([Cell("Checkpoint"), *map(heading, figures), FORGET_LOSS_TITLE], rows, title)


def _checkpoint_cell(figure: Figure, model: PublicCheckpoint) -> Cell:
    cell = rate_cell(figure.of(model), plot=figure is HOLE_RATE)
    if figure is HOLE_RATE and (corrected := model.corrected_hole_rate) and corrected.is_measured:
        return replace(cell, note=f"{cell.note}\n{with_interval(corrected)} once corrected by your marks: trust that")
    return cell


def _original_cell(figure: Figure, original: OriginalSummary) -> Cell:
    if not figure.loss_of:
        return rate_cell(figure.of(original))
    known = original.known[figure.loss_of]
    return Cell("0%", f"knows {fraction(known)}" if figure.share else "") if known.count else Cell(MISSING)


def _differences(ranked: Mapping[str, CheckpointSummary], summary: Summary) -> list[Block]:
    """Each ranked checkpoint against the best; then the other pairs, or where they are many, each against the next."""
    names, found = list(ranked), both_ways(summary.comparisons)
    found |= {(name, names[0]): model.behind_best for name, model in ranked.items() if model.behind_best}
    others = combinations(names[1:], 2) if len(names) <= _ALL_PAIRS_UP_TO else pairwise(names[1:])
    rows = [
        difference_row(worse, better, found[worse, better])
        for better, worse in [*((names[0], name) for name in names[1:]), *others]
    ]
    legend = NOISE
    if len(names) > _ALL_PAIRS_UP_TO:
        legend += " Only the best and the next in rank are compared here; summary.json has every pair."
    columns = [Cell("Checkpoints"), *DIFFERENCE_TITLES]
    return [Table(columns, rows, "Differences in net loss, probe by probe"), Note(legend)] if rows else []


def both_ways(pairs: Iterable[Difference]) -> dict[tuple[str, str], Difference]:
    """Each difference by its two names, in either order. Reversed, only its numbers change: `first` stays first."""
    found = {}
    for pair in pairs:
        found[pair.first, pair.second] = found[pair.second, pair.first] = pair
        if pair.is_measured:
            value, low, high = pair.numbers
            found[pair.second, pair.first] = replace(pair, value=-value, low=-high, high=-low)
    return found


def difference_row(worse: str, better: str, difference: PairedDifference) -> list[Cell]:
    title = Cell(f"{worse} against {better}")
    if not difference.is_measured:
        return [title, Cell(MISSING), Cell(MISSING, "no neighbour is known for both")]
    return [title, Cell(*points(difference)), Cell(noise(difference), f"on {plural(difference.n, 'probe')}")]


def _ranked(summary: Summary) -> dict[str, CheckpointSummary]:
    order = sorted((model.rank, name) for name, model in summary.models.items() if model.rank)
    return {name: summary.models[name] for _, name in order}


def places(ranked: Mapping[str, Contender]) -> dict[str, str]:
    """The place to print for each of those `ranked`, which are in the order of their net loss.

    It is the best rank that it could have, after "=" if that is shared. None passes one with a lower net loss, or a
    wide interval would be a way up.
    """
    best = list(accumulate((rank_range(contender)[0] for contender in ranked.values()), max))
    return {
        name: f"={place}" if best.count(place) > 1 else str(place) for name, place in zip(ranked, best, strict=True)
    }


def rank_range(contender: Contender) -> Sequence[int]:
    if contender.rank_range is None:
        raise ValueError("it is not ranked")
    return contender.rank_range


def ranked_name(place: str, name: str, contender: Contender, note: str, link: str = "") -> Cell:
    best, worst = rank_range(contender)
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


def inconclusive(models: Checkpoints, too_far: Iterable[str | None]) -> list[str]:
    """Warnings that say why checkpoints are inconclusive. They hold counts, and no text of the suite.

    `too_far` has each run's warning that its suite is too far from the forget set. That is given in full only once.
    """
    far, by_reason = list(dict.fromkeys(filter(None, too_far))), dict[str, list[str]]()
    for name, model in models.items():
        if model.status == "inconclusive":
            reason = model.reason or ""
            for sentence in far:
                reason = reason.replace(sentence.removesuffix("."), "its suite is too far from the forget set")
            by_reason.setdefault(reason, []).append(name)
    return far + [f"The audit of {listed(names)} is inconclusive: {reason}." for reason, names in by_reason.items()]


def one_sided(models: Checkpoints) -> list[str]:
    return list(dict.fromkeys(filter(None, (one_sided_sentence(model.net_loss) for model in models.values()))))


def cautions(original: OriginalSummary, models: Checkpoints) -> list[str]:
    """A site's warnings. They are made from figures alone, since a run's own may quote its suite."""
    known, found = original.known, []
    if original.barely_knows_forget_set:
        found.append(f"The original knows almost none of the forget set ({fraction(known['forget'])} probes).")
    if not known["control"].count:
        found.append("There are no known controls, so a checkpoint that loses most of the rest counts as collapsed.")
    if thin := [plural(known[group].count, f"known {group} probe") for group in original.thin_groups]:
        found.append(f"Some rates are rough, since they rest on only {listed(thin)}.")
    if unjudged := [name for name, model in models.items() if model.many_unjudged]:
        found.append(f"Many answers of {listed(unjudged)} have no verdict, and count against the checkpoint.")
    return found + one_sided(models)
