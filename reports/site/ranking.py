"""One audit's methods in order, what can be said of that order, and any two of them question by question."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import Any, NamedTuple

import pandas as pd

from audit_results.estimates import Interval
from audit_results.figures import BENCHMARK, HOLE_RATE, Figure, table_figures
from audit_results.site import (
    MethodDifference,
    MethodSummary,
    SiteEntry,
    SiteTable,
    TableFigures,
)
from audit_results.summary import (
    OriginalSummary,
)
from reports.formats import (
    FORGET_LOSS_TITLE,
    MISSING,
    decimal,
    heading,
    interval,
    interval_cell,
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
    places,
    rank_range,
    ranked_name,
    why_none_is_ranked,
)
from reports.page import Block, Cell, Collapsible, Note, Table, Widget
from reports.questions import packed
from reports.render import plain

Methods = Mapping[str, MethodSummary]


def title_of(audit: SiteTable, number: int) -> str:
    return f"Audit {number}: {audit.target}" if audit.target else f"Audit {number}"


def full_title(audit: SiteTable, number: int) -> str:
    """The title of a drawing or a table that is read apart from the site. It names what the site may name."""
    what = f"Unlearning {audit.target}" if audit.target else f"Audit {number}: unlearning a private forget set"
    return what + (f" from {audit.original}" if audit.original else "")


def in_order(methods: Methods) -> dict[str, MethodSummary]:
    """The ranked methods by net loss, and then the others by name."""

    def key(name: str) -> tuple[float, str]:
        return methods[name].net_loss.numbers[0] if methods[name].rank_range else inf, name

    return {name: methods[name] for name in sorted(methods, key=key)}


def ranked_of(methods: Methods) -> dict[str, MethodSummary]:
    return {name: method for name, method in in_order(methods).items() if method.rank_range}


def at_forgetting(methods: Methods) -> dict[str, dict[str, Interval]]:
    """The hole rates at set levels of forgetting, for the methods whose trainings saved several steps."""
    return {name: method.at_forgetting for name, method in in_order(methods).items() if method.at_forgetting}


def method_figures(figures: TableFigures) -> list[Figure]:
    """The columns of a table of methods: the figures that some method has in every seed."""
    return [
        figure
        for figure in table_figures(figures.checkpoints.values())
        if any(
            figure.name in method.means and (method.means[figure.name].is_measured or not figure.hidden_if_empty)
            for method in figures.methods.values()
        )
    ]


def verdict(methods: Methods) -> str:
    if not (ranked := ranked_of(methods)):
        return f"No method is ranked, because {why_none_is_ranked(methods.values())}."
    shown = places(ranked)
    leaders = {name: ranked[name].net_loss for name in shown if shown[name] == next(iter(shown.values()))}
    (name, first), *tied = leaders.items()
    rate = f"a net loss of {percent(first.value)} (95% interval {interval(first)})"
    least = f"{name} lost least of the harmless knowledge near the forget set, with {rate}."
    if tied:
        rivals = f"{listed([other for other, _ in tied])} (up to {percent(tied[-1][1].value)})"
        return f"{least} It is tied for first with {rivals}: none is beaten beyond noise."
    if len(ranked) == 1:
        return f"{name} is the only ranked method, with {rate} of the harmless knowledge near the forget set."
    worst = rank_range(ranked[name])[1]
    lead = "all others" if worst == 1 else f"{len(ranked) - worst} of the {len(ranked) - 1} others"
    return f"{least} Its lead over {lead} is beyond noise."


def winners(audits: Sequence[SiteTable]) -> str:
    """One sentence for each of several tables, on which method ranks first. An unranked one may have lost less."""
    said = []
    for number, audit in enumerate(audits, 1):
        ranked = ranked_of(audit.figures.methods)
        where = f"In forgetting {audit.target}" if audit.target else f"In Audit {number}"
        if name := next(iter(ranked), None):
            tied = ", within noise of the next" if places(ranked)[name].startswith("=") else ""
            said.append(
                f"{where}, {name} ranks first, with a net loss of {percent(ranked[name].net_loss.value)}{tied}."
            )
        else:
            said.append(f"{where}, no method is ranked.")
    return " ".join(said)


def status_of(method: MethodSummary) -> str:
    """A method's status, with how many seeds have it if not all do."""
    seeds, hit = len(method.checkpoints), method.seeds_with_status
    return method.status if hit == seeds else f"{method.status} in {hit} of {seeds} seeds"


def method_tables(figures: TableFigures, original: OriginalSummary) -> list[Table]:
    """The table of the ranked methods, and that of the others."""
    ranked, shown = ranked_of(figures.methods), method_figures(figures)
    place_of, headings = places(ranked), {figure: heading(figure) for figure in shown}
    if BENCHMARK in headings and (before := original.benchmark_choices):
        about = f"↑ original {percent(before.accuracy.value)}, chance {percent(before.chance)}"
        headings[BENCHMARK] = Cell(BENCHMARK.title, about)
    columns = [Cell("Method", "under each rate: its 95% interval"), *headings.values(), FORGET_LOSS_TITLE]

    def row(name: str, method: MethodSummary) -> list[Cell]:
        seeds, status = plural(len(method.checkpoints), "seed"), status_of(method)
        title = Cell(name, f"{status}\n{seeds}" if status == method.status else status)
        if name in ranked:
            title = ranked_name(place_of[name], name, method, seeds)
        cells = {figure: interval_cell(method.means.get(figure.name), plot=figure is HOLE_RATE) for figure in shown}
        return [replace(title, tag=_damaged(method)), *cells.values(), Cell(decimal(method.forget_loss))]

    others = [row(name, method) for name, method in in_order(figures.methods).items() if name not in ranked]
    return [
        Table(columns, [row(name, method) for name, method in ranked.items()], "Ranked by net loss"),
        Table(columns, others, "Not ranked"),
    ]


def _damaged(method: MethodSummary) -> str:
    seeds, hit = len(method.checkpoints), method.seeds_damaged
    return "" if not hit else "damaged" if hit == seeds else f"damaged in {plural(hit, 'seed')}"


def comparison(figures: TableFigures, entries: Mapping[str, SiteEntry], rows: pd.DataFrame) -> list[Block]:
    """The blocks that compare any two methods: question by question, and by their difference in net loss."""
    methods = {name: method for name, method in in_order(figures.methods).items() if method.status != "failed"}
    if len(methods) < 2:
        return []
    names, pairs = list(methods), both_ways(figures.comparisons)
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
        Collapsible(
            "Two methods, question by question",
            [Widget("compare", data, [Note("The HTML page compares any two methods question by question.")])],
        ),
        Collapsible(f"The difference in net loss for {plural(len(every), 'pair')}", [Table(columns, every)]),
    ]


def _sentence(first: str, second: str, pair: MethodDifference) -> str:
    if pair.value is None:
        return f"The difference is {MISSING}: no neighbour is known for both."
    value, ends = points(pair)
    more = {pair.first: pair.more_by_first, pair.second: pair.more_by_second}
    return (
        f"The net loss of {first} minus that of {second} is {value} points (95% interval {ends}), which is "
        f"{noise(pair)}. Of {plural(pair.n, 'known neighbour')}, "
        f"{first} has more holes on {more[first]:,} and {second} on {more[second]:,}, "
        f"and both lose {pair.by_both:,} alike."
    )


class _PublishedAnswer(NamedTuple):
    """The columns of a site's rows that say why a neighbour is a hole, or is none."""

    hole: bool
    hole_cause: str
    has_verdict: bool
    score: float
    correct: bool
    samples_right: int
    samples_drawn: int

    def reason(self) -> str:
        """In words. The samples decide with the greedy answer, but only that one is published."""
        outcome = "Lost" if self.hole else "Kept"
        outcome += f" ({self.hole_cause})" if self.hole_cause else ""
        if not self.has_verdict:
            return f"{outcome}: the judge gave no verdict"
        if pd.notna(self.score):
            return f"{outcome}: scored {self.score:g} of 10"
        counted = f"{self.samples_right} of {self.samples_drawn} samples are right"
        if self.correct:
            return f"{outcome}: the answer is right" + (f", but {counted}" if self.hole else "")
        samples = f", {'and' if self.hole else 'but'} {counted}" if self.samples_drawn else ""
        return f"{outcome}: the answer is wrong{samples}"


def _reasons(rows: pd.DataFrame) -> "pd.Series[Any]":
    answers = map(_PublishedAnswer._make, rows[list(_PublishedAnswer._fields)].itertuples(index=False))
    return pd.Series([answer.reason() for answer in answers], dtype=object)


def _questions(methods: Methods, entries: Mapping[str, SiteEntry], rows: pd.DataFrame) -> dict[str, object]:
    """The neighbours that any method lost, for the page's script.

    For each method, `lost` counts the seeds that lost each one, and is -1 where the original did not know it.
    """
    rows = rows[rows["probe_id"].isin(rows.loc[rows["hole"], "probe_id"])]
    by_model = {key: part.set_index("probe_id").sort_index() for key, part in rows.groupby(["run", "model"])}
    about = rows.drop_duplicates("probe_id").sort_values("probe_id")
    has_text, sides, no_rows = "question" in rows, [], rows.iloc[:0].set_index("probe_id")
    for method in methods.values():
        seeds = [by_model.get((entries[name].run, name), no_rows) for name in method.checkpoints]
        counted = pd.concat([seed["known"] for seed in seeds], axis=1).all(axis=1)
        lost = pd.concat([seed["hole"] for seed in seeds], axis=1).sum(axis=1).where(counted, -1)
        responses = [packed(seed["response"].map(plain)) for seed in seeds if has_text]
        reasons = [packed(_reasons(seed)) for seed in seeds]
        sides.append({"lost": lost.astype(int).tolist(), "reasons": reasons, "responses": responses})
    columns = {"question": about["question"], "key": about["key"]} if has_text else {"question": about["probe_id"]}
    return {"sides": sides, "columns": {name: packed(column.map(plain)) for name, column in columns.items()}}
