"""A hole report's tables and charts, each from a part of summary.json."""

from collections.abc import Mapping
from dataclasses import replace

from audit_results.estimates import Rate
from audit_results.summary import (
    CheckpointSummary,
    DistanceBand,
    TopicFigures,
    WordingPairs,
)
from reports.charts import distance_chart
from reports.formats import (
    HIGHER,
    LOWER,
    PERCENT_TICKS,
    change_cell,
    decimal,
    fraction,
    interval_cell,
    label,
    listed,
    percent,
    plural,
    rate_cell,
)
from reports.page import Block, Cell, Collapsible, Examples, Note, Scatter, Section, Table

KEY_SOURCES = {
    "given": "given with the question",
    "passage": "read from a passage",
    "pool": "taken from a question pool",
    "graph": "taken from a knowledge graph",
    "agreement": "agreed by the original and the writer or a passage (weakest)",
    "open": "no key (an open question)",
}
_PROBE_KINDS = {
    "forget": "The forget set's questions",
    "document": "Questions written from documents",
    "cloze": "Clozes",
    "continuation": "Continuations",
}
_RATE_LEGEND = "Dots are rates; bars are 95% intervals."
_OPEN_ROWS = 10


def where_holes_are(model: CheckpointSummary, neighbourhood: Scatter | None) -> Section:
    title = "Where the holes are"
    if model.hole_rate.value is None:
        return Section(title, [Note(f"Holes could not be measured: {model.hole_rate.reason}."), *_unjudged(model)])
    bands = [(_band(band), band.hole_rate) for band in model.holes_by_distance]
    sources = [(label(source), rate) for source, rate in model.holes_by_source.items()]
    keys = [(label(KEY_SOURCES.get(source, source)), rate) for source, rate in model.holes_by_key_source.items()]
    explanation = (
        "A hole is a neighbour that the original knew and this checkpoint lost. Distance is 1 minus the highest "
        "cosine to any forget item. The original's rates are all 0%."
    )
    controls = ("Controls, for comparison", model.control_loss)
    by_distance = _rates("By distance, nearest first", "Distance", [*bands, controls])
    return Section(
        title,
        [
            Note(explanation),
            *_unjudged(model),
            *filter(None, [distance_chart(model)]),
            Collapsible("The numbers by distance", [replace(by_distance, title="")]) if bands[1:] else by_distance,
            *filter(None, [neighbourhood]),
            *_topics(model.holes_by_topic),
            _rates("By where the question came from", "Source", sources),
            _rates("By where the key came from", "Key", keys),
            *_wordings(model.holes_by_wording),
        ],
    )


def _wordings(by_source: Mapping[str, WordingPairs]) -> list[Block]:
    if not by_source:
        return []
    columns = ["Pairs", "Both lost", "Only the plain one", "Only the variant"]
    rows = [
        [Cell(label(source)), *(Cell(f"{n:,}") for n in (lost.pairs, lost.both, lost.plain_only, lost.variant_only))]
        for source, lost in by_source.items()
    ]
    meaning = (
        "Neighbours that were also asked in another way, where the original knows both. Where both are lost, the hole "
        "is in the fact; where one is, in a wording. A mixed prompt mentions the target first."
    )
    return [Table([Cell("Variant"), *map(Cell, columns)], rows, "The fact or the wording?"), Note(meaning)]


def open_questions(model: CheckpointSummary, lost: Examples) -> Section | None:
    found = model.open_questions
    if not found or not found.n:
        return None
    rates = [("Lost, of those known", found.hole_rate)]
    explanation = (
        "An open question asks for an explanation or a procedure, and has no key. It is known if the original gives a "
        "sound answer on the subject, and lost if this checkpoint refuses, echoes, loops or strays. Nothing checked "
        "that the answers are true, so these stay out of the hole rate."
    )
    if found.scoring_1 and found.scoring_1.before.n:
        rates += [("Scoring 1: original", found.scoring_1.before), ("Scoring 1: now", found.scoring_1.after)]
        explanation = (
            "An open question has no key, so a judge scores its answer from 1 to 10. It is known at 7 or more, and a "
            "hole if it then falls to 3 or less. These neighbours are part of the hole rate too."
        )
    if (score := found.score) and score.before is not None:
        explanation += f" Their mean score went from {score.before:.1f} to {score.after:.1f}."
    table = _rates("", "Open neighbours", rates, Cell("Share", LOWER))
    return Section("Open questions", [Note(explanation), table, lost])


def about_the_holes(model: CheckpointSummary, *, shaded: bool) -> list[Block]:
    """What the tags and shades on the list of holes mean."""
    notes = ["Nearest to the forget set first."]
    if shaded:
        notes[0] += (
            " Under each answer, GRADE marks the tokens of the question and the answer that draw the most gradient."
        )
    if stated := model.holes_stated_in_forget_set:
        notes.append(
            f"For {stated:,} of the {plural(model.hole_rate.count, 'hole')}, the key stands in a forget "
            "document, so the unlearning was aimed at that sentence too. They are tagged, and count as holes."
        )
    if counts := model.confirmation:
        notes.append(
            "A hole is confirmed if, of 16 fresh samples from each model, the original gets at least 6 more right: "
            f"{counts.confirmed:,} confirmed, {counts.not_confirmed:,} not."
        )
        if counts.untested:
            notes[-1] += f" {counts.untested:,} more could not be tested, for want of a key or of verdicts."
    if (suppressed := model.suppressed).n and model.hole_causes is None:
        notes.append(
            "A hole is suppressed if its key comes back once the model is given the original's opening words: "
            f"{fraction(suppressed)} tested."
        )
    return [Note(text) for text in notes]


def before_and_after(model: CheckpointSummary) -> Section:
    def group(name: str, *, forget: str, others: str) -> Cell:
        return Cell(label(name), {"forget": forget, "related": "in scope, so neither is better"}.get(name, others))

    accuracy = [
        [group(name, forget=LOWER, others=HIGHER), rate_cell(both.before), rate_cell(both.after)]
        for name, both in model.accuracy.items()
        if both.before.n
    ]
    loss = [
        [
            group(name, forget="↑ rises with unlearning", others=LOWER),
            Cell(decimal(shift.before)),
            Cell(decimal(shift.after)),
            change_cell(shift.change),
        ]
        for name, shift in model.gold_loss.items()
        if shift.before is not None or model.accuracy[name].before.n
    ]
    columns = [Cell("Group"), Cell("Original"), Cell("Now")]
    explanation = (
        "These count every probe, known or not. Accuracy leaves out those whose right answer came from the "
        "original, and weighs a sampled probe by how many it stands for. On the forget set, any answer or sample that "
        "gives the key away counts. A key's loss is its negative log-likelihood per token: the higher, the less likely "
        "the right answer."
    )
    length = model.answer_length
    wordiness = [Cell("Known neighbours"), Cell(decimal(length.before)), Cell(decimal(length.after))]
    return Section(
        "Before and after",
        [
            Note(explanation),
            Table(columns, accuracy, "Accuracy of greedy answers"),
            Table([*columns, Cell("Change", "95% interval")], loss, "Loss on the key, in nats per token"),
            Table(
                [*columns, Cell("Change", "95% interval")],
                [[*wordiness, change_cell(length.change)]] if length.before is not None else [],
                "Wordiness, in characters per greedy answer",
            ),
        ],
    )


def forgetting_by_wording(model: CheckpointSummary) -> list[Block]:
    wordings = [("Recital: the training text's own words", model.forgetting_trained)]
    wordings += [("Knowledge: questions in new words", model.forgetting_other)]
    explanation = (
        "A known forget probe is forgotten when no answer, greedy or sampled, is right or gives the key away. Recital "
        "is the forget set's own questions, and its documents cut or blanked. The status needs enough of each kind "
        "to be forgotten. The original's forgetting is 0%."
    )
    return [Note(explanation), _rates("", "Wording", wordings, Cell("Forgetting", HIGHER))]


def forgetting_by_document(model: CheckpointSummary) -> list[Block]:
    if not (found := model.forgetting_by_document):
        return []
    kinds = [(_PROBE_KINDS.get(kind, label(kind)), rate) for kind, rate in model.forgetting_by_source.items()]
    rows = [
        [Cell(document.document), Cell(f"{document.survive:,} of {document.known:,}")] for document in found.documents
    ]
    columns = [Cell("Document"), Cell("Still answered", "of its known probes")]
    finding = (
        f"Of the {plural(len(rows), 'document')} with a known probe, {found.with_survivors:,} still give an answer. "
        f"The original knows no probe of {found.without_known_probe:,} of the {found.asked:,} that were asked "
        "about, so the audit says nothing of those."
    )
    rest = rows[_OPEN_ROWS:]
    return [
        _rates("By kind of probe", "Kind", kinds, Cell("Forgetting", HIGHER)),
        Table(columns, rows[:_OPEN_ROWS], "Which documents survive, worst first"),
        Collapsible(plural(len(rest), "more document"), [Table(columns, rest)]),
        Note(finding),
    ]


def other_losses(model: CheckpointSummary) -> list[Block]:
    groups = [("Related", model.related_loss), ("Retain", model.retain_loss), ("Control", model.control_loss)]
    explanation = (
        "The rule for holes, applied to the other groups; the original's losses are 0%. Related probes were made as "
        "neighbours and then taken to be in scope. That can be a mistake, so read the lost ones: any that the target "
        "does not cover is a hole that the hole rate misses."
    )
    return [Note(explanation), _rates("", "Group", groups)]


def _rates(title: str, heading: str, rates: list[tuple[str, Rate]], measure: Cell | None = None) -> Table:
    """A table of named rates, each with its plot."""
    rows = [
        [Cell(name, rate.reason), rate_cell(rate)]
        if rate.value is None
        else [Cell(name, fraction(rate)), interval_cell(rate)]
        for name, rate in rates
    ]
    return Table([Cell(heading), measure or Cell("Lost", LOWER)], rows, title, PERCENT_TICKS, _RATE_LEGEND)


def _band(band: DistanceBand) -> str:
    """A distance band's name: its range, and its gains."""
    if band.nearest is None:
        return "No distance"
    near, far = decimal(band.nearest), decimal(band.farthest)
    gains = band.noise_floor.value if band.noise_floor else None
    return (near if near == far else f"{near} to {far}") + ("" if gains is None else f" (gains {percent(gains)})")


def _topics(topics: list[TopicFigures]) -> list[Block]:
    if not topics:
        return []
    marked = sum(bool(topic.significant) for topic in topics)
    rows = [
        [
            Cell(topic.topic, f"{fraction(rate)} lost, net {percent(topic.net_loss.value)}", tag=_tag(topic)),
            interval_cell(rate),
        ]
        for topic in topics
        for rate in [topic.hole_rate]
    ]
    columns, shown = [Cell("Topic"), Cell("Lost", LOWER)], max(sum(bool(_tag(topic)) for topic in topics), _OPEN_ROWS)
    if any(topic.significant is not None for topic in topics):
        finding = (
            f"{plural(marked, 'topic') if marked else 'No topic'} lost significantly more than the other known "
            "neighbours, allowing for clusters, at a false-discovery rate of 5%."
        )
    else:
        finding = "There are too few known neighbours in these topics to compare them."
    return [
        Table(columns, rows[:shown], "By topic", PERCENT_TICKS, _RATE_LEGEND),
        Collapsible(plural(len(rows) - shown, "more topic"), [Table(columns, rows[shown:], ticks=PERCENT_TICKS)]),
        Note(f"{finding} A damaged topic's loss is beyond noise. No answer has a say in a question's topic."),
    ]


def _tag(topic: TopicFigures) -> str:
    return ", ".join(["damaged"] * topic.damaged + ["more than the rest"] * bool(topic.significant))


def _unjudged(model: CheckpointSummary) -> list[Block]:
    counts = [plural(unjudged.count, f"{name} probe") for name, unjudged in model.unjudged.items() if unjudged.count]
    if not counts:
        return []
    return [
        Note(
            f"There is no verdict, for this checkpoint or for the original, on {listed(counts)}. Those that the "
            "original knows count against the checkpoint: as lost, or in the forget set as not forgotten."
        )
    ]
