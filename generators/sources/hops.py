"""The `graph` source: questions found by short walks in a knowledge graph, from the forget set's entities."""

import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice

from generators.graph import Fact, Graph
from generators.probe import Probe
from generators.scope import Scope, names_of
from generators.similarity import Index
from generators.sources.source import GenerationContext, Source
from generators.topics import in_turns

_FIRST_WALKS = 100
_WALKS_PER_FACT = 20
_MOST_HOPS = 3
_ITEMS_READ = 200


def starting_points(graph: Graph, scope: Scope, seed: int) -> list[tuple[str, str]]:
    """Pairs of a graph entity and a forget item's excerpt: an entity that the item names, or else the nearest."""
    items, entities = scope.items_in_turns(seed)[:_ITEMS_READ], {name.casefold(): name for name in graph.links}
    named = [[entities[key] for n in names_of(i.text, i.answers) if (key := n.casefold()) in entities] for i in items]
    if unplaced := [at for at, found in enumerate(named) if not found]:
        labels = list(graph.links)
        index = Index(scope.embedder.embed("Embedding the graph", labels, lasting=True))
        vectors = scope.embedder.embed("Embedding the forget set", [items[at].statement for at in unplaced])
        for at, (nearest,) in zip(unplaced, index.nearest(vectors, 1)[1], strict=True):
            named[at] = [labels[nearest]]
    return [
        (min(found, key=lambda name: len(graph.links[name])), i.excerpt) for found, i in zip(named, items, strict=True)
    ]


def step(graph: Graph, entity: str, rng: random.Random) -> str:
    """A random neighbour of an entity. Hubs such as countries are seldom chosen, since they lead everywhere."""
    linked = graph.links[entity]
    return rng.choices(linked, [1 / len(graph.links[other]) for other in linked])[0]


def walk(graph: Graph, scope: Scope, wanted: int, seed: int) -> list[Probe]:
    """Up to `wanted` probes on the entities that random walks of one to three hops reach. Relations take turns."""
    rng, found = random.Random(f"{seed} hops"), dict[str, tuple[Fact, list[str], str]]()
    for start, origin in islice(cycle(starting_points(graph, scope, seed)), _WALKS_PER_FACT * wanted):
        path = [start]
        for _ in range(rng.randint(1, _MOST_HOPS)):
            path.append(step(graph, path[-1], rng))
        if len(set(path)) == len(path) and path[-1] in graph.facts and len(found) < 2 * wanted:
            fact = rng.choice(graph.facts[path[-1]])
            if not scope.rules_out(fact.probe.statement):
                found.setdefault(fact.head, (fact, path, origin))
    reached = list(found.values())
    chosen = (reached[at] for at in in_turns([fact.relation for fact, _, _ in reached])[:wanted])
    return [
        replace(fact.probe, origin=origin, evidence=f"{fact.probe.evidence} (reached by {' > '.join(path)})")
        for fact, path, origin in chosen
    ]


def _walked(context: GenerationContext) -> Iterator[Probe]:
    """Yields the probes of ever more walks, until those reach no new fact."""
    seen, wanted = set[str](), _FIRST_WALKS
    while fresh := [
        probe
        for probe in walk(context.inputs.graph, context.scope, wanted, context.filters.seed)
        if probe.id not in seen
    ]:
        yield from fresh
        seen, wanted = seen | {probe.id for probe in fresh}, 2 * wanted


GRAPH = Source(
    lambda context, wanted: context.take(_walked, wanted),
    share=4,
    lacks=lambda context: None if context.inputs.graph else "needs --graph",
)
