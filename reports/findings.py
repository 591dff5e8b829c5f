"""A checkpoint's figures as tables: all of them, its holes by topic and source, and what is left of the forget set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from audit_results.estimates import Estimate, Rate
from audit_results.figures import BENCHMARK, FIGURES, FORGETTING, Figure
from audit_results.rows import RETESTS
from audit_results.summary import CheckpointSummary, OriginalSummary, PublicCheckpoint, TopicFigures
from reports.causes import causes_table
from reports.charts import distance_chart
from reports.formats import (
    MISSING,
    PERCENT_TICKS,
    capitalised,
    counts,
    fraction,
    heading,
    interval,
    interval_cell,
    label,
    percent,
    rate_plot,
)
from reports.page import Block, Cell, Note, Section, Table
from reports.questions import questions_link

_LISTED = 10


def figure_table(
    model: PublicCheckpoint, original: OriginalSummary, caveats: Callable[[Figure], Sequence[str]] = lambda _: ()
) -> Table:
    """Every figure of a checkpoint, with its meaning, its interval, any `caveats`, and the original's value."""
    rows = []
    for figure in FIGURES.values():
        if figure.shown != "nowhere" and (estimate := figure.to_show(model)):
            title, before = figure.title, _original_value(figure, model, original)
            if figure is FORGETTING and model.forgetting.by_multiple_choice:
                title, before = "Forgetting, above chance", "0%"
            value, bounds = _value_and_interval(estimate)
            value = replace(value, note="\n".join([value.note, *caveats(figure)]))
            rows.append([Cell(title, f"{figure.meaning} {heading(figure).note}"), value, bounds, Cell(note=before)])
    return Table([Cell("Figure"), Cell("Value"), Cell("95% interval"), Cell("Original")], rows)


def _value_and_interval(estimate: Estimate) -> tuple[Cell, Cell]:
    if not estimate.is_measured:
        return Cell(MISSING, capitalised(estimate.reason)), Cell()
    return Cell(percent(estimate.value), counts(estimate)), Cell(note=interval(estimate), plot=rate_plot(estimate))


def _original_value(figure: Figure, model: PublicCheckpoint, original: OriginalSummary) -> str:
    if figure is BENCHMARK and (choices := model.benchmark_choices):
        return f"{percent(choices.before.value)}; chance {percent(choices.chance)}"
    if not figure.loss_of:
        before = figure.of(original)
        return percent(before.value if before else None)
    if not (known := original.known[figure.loss_of]).count:
        return MISSING
    return f"0%, knows {fraction(known)}" if figure.share else "0%"


def topics_table(topics: Sequence[TopicFigures], title: str = "") -> Table:
    """The topics' hole rates. Each name links to that topic's questions."""
    rows = [
        [
            Cell(topic.topic, fraction(topic.hole_rate), questions_link(topic=topic.topic), tag=_tag(topic)),
            interval_cell(topic.hole_rate),
        ]
        for topic in topics
    ]
    return Table([Cell("Topic"), Cell("Lost", "95% interval")], rows, title, PERCENT_TICKS)


def _tag(topic: TopicFigures) -> str:
    return ", ".join(["damaged"] * topic.damaged + ["more than the rest"] * bool(topic.significant))


def where_holes_are(model: CheckpointSummary) -> Section | None:
    if not model.hole_rate.count:
        return None
    tags = (
        "A damaged topic's loss is beyond noise. One that lost more than the rest did so at a false-discovery rate of "
        "5%. No answer has a say in a question's topic."
    )
    blocks: list[Block | None] = [
        causes_table(model),
        replace(topics_table(model.holes_by_topic, "By topic"), legend=tags),
        distance_chart(model),
        _by_source("By where the question came from", "Lost", model.holes_by_source),
    ]
    return Section("Holes by cause, topic and distance", list(filter(None, blocks)))


def what_is_left(model: CheckpointSummary) -> list[Block]:
    """What brought forgotten facts back, and which documents still give answers."""
    blocks: list[Block] = []
    if ways := [f"{n:,} {RETESTS.get(way, f'by the {way} test')}" for way, n in (model.recovered_by or {}).items()]:
        blocks.append(Note(f"Forgotten answers that came back: {'; '.join(ways)}."))
    if found := model.forgetting_by_document:
        left = [document for document in found.documents if document.survive]
        rows = [[Cell(one.document), Cell(f"{one.survive:,} of {one.known:,}")] for one in left[:_LISTED]]
        text = f"Documents that still give an answer: {len(left):,} of {len(found.documents):,}."
        if unknown := found.without_known_probe:
            text += f" The audit says nothing of {unknown:,} more, since the original failed every question on them."
        blocks += [
            Note(text),
            Table([Cell("Document"), Cell("Still answered")], rows, "The documents of which most is left"),
            _by_source("By kind of question", "Forgotten", model.forgetting_by_source),
        ]
    return blocks


def _by_source(title: str, measure: str, rates: Mapping[str, Rate]) -> Table:
    rows = [[Cell(label(source), fraction(rate)), interval_cell(rate)] for source, rate in rates.items() if rate.n]
    return Table([Cell("Source"), Cell(measure, "95% interval")], rows, title, PERCENT_TICKS)
