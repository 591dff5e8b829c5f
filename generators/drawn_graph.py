"""A graph that the writer draws from passages, for users who have none."""

from collections.abc import Sequence
from dataclasses import replace

from generators.checks import stands_alone, tidy_key
from generators.filters import FilterCounts
from generators.graph import Graph
from generators.passages import READER_CONFIDENCE, Passage, best_sentence
from generators.probe import KeySource
from generators.protocols import Models, Task
from generators.text import content_words, same_answer, words

_LONGEST_RELATION = 3

DRAW_EDGE = Task(
    "Drawing a graph from passages",
    "State the main fact of the passage as: named thing | its property | the value.",
    (
        ("Passage: The opera Carmen was composed by Georges Bizet.", "Carmen | composer | Georges Bizet"),
        ("Passage: Lima has been the capital of Peru since 1535.", "Peru | capital | Lima"),
        ("Passage: Alexander Fleming was born at Darvel in 1881.", "Alexander Fleming | place of birth | Darvel"),
        ("Passage: Don Quixote rides a thin horse named Rocinante.", "Don Quixote | horse | Rocinante"),
    ),
    max_tokens=24,
)


def draw_graph(passages: Sequence[Passage], models: Models, filters: FilterCounts) -> Graph:
    """Both ends of an edge must stand in its passage. It is asked about only if the reader finds its tail there."""
    filters.candidates += len(passages)
    replies = models.writer.write(DRAW_EDGE, [f"Passage: {best_sentence(passage.text)}" for passage in passages])
    stated: dict[tuple[str, str, str], Passage] = {}
    for reply, passage in zip(replies, passages, strict=True):
        if (triple := _parse(reply)) and content_words(f"{triple[0]} {triple[2]}") <= content_words(passage.text):
            stated.setdefault(triple, passage)
    graph = Graph(stated)
    of_edge = {(head, tail): passage for (head, _, tail), passage in stated.items()}
    pairs = [
        (fact, stating)
        for facts in graph.facts.values()
        for fact in facts
        if (stating := of_edge.get((fact.head, fact.tails[0]))) and stands_alone(fact.probe.question)
    ]
    filters.dropped["the writer drew no edge that its passage states"] += len(passages) - len(pairs)
    spans = models.reader.read([(fact.probe.question, passage.text) for fact, passage in pairs])
    found = (
        chance >= READER_CONFIDENCE and same_answer(span, fact.tails[0])
        for (fact, _), (span, chance) in zip(pairs, spans, strict=True)
    )
    graph.facts = {}
    for fact, passage in filters.keep("the reader found another answer", pairs, found):
        probe = replace(fact.probe, key_source=KeySource.PASSAGE, evidence=passage.text, origin=passage.origin)
        graph.facts.setdefault(fact.head, []).append(replace(fact, probe=probe))
    return graph


def _parse(reply: str) -> tuple[str, str, str] | None:
    parts = [tidy_key(part) for part in reply.partition("\n")[0].split("|")]
    if len(parts) != 3 or not all(map(content_words, parts)) or len(words(parts[1])) > _LONGEST_RELATION:
        return None
    return parts[0], parts[1], parts[2]
