"""`entropy`: SENATOR's tree search over a knowledge graph (Wei et al., arXiv 2505.07184).

An edge's weight is max(0, P_original - P_unlearned) of its tail, which both models read without decoding. Only an edge
that was lost is then asked as a question.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import log2, sqrt

from generators.graph import Fact, Graph
from generators.search.hunt import Hunt
from generators.search.survey import Chances, Word, Words
from generators.search.sweep import affordable, ask_about, surveyed
from generators.sources.hops import starting_points, step
from generators.text import new_words

DEPTH, WIDTH, EXPLORATION = 4, 15, 2.5
LIKELY = 0.1
"""The probability from which a tail counts as known. It is low, because a model could also say it in other words."""
_WALKS, _SMALLEST_ROUND = 16, 16
_SUBJECT_WORDS = 2

Edge = Fact | Word
Edges = dict[tuple[str, str], float]


def structural_entropy(degrees: Sequence[float]) -> float:
    """The structural entropy of a graph with these degrees d: -sum (d/vol) log2 (d/vol), where vol is their sum."""
    volume = sum(degrees)
    return -sum(degree / volume * log2(degree / volume) for degree in degrees if degree > 0)


def reward(edges: Edges) -> float:
    """A path's reward: the structural entropy of its edges, times their mean weight, since entropy ignores scale."""
    degrees: dict[str, float] = {}
    for ends, weight in edges.items():
        for end in ends:
            degrees[end] = degrees.get(end, 0) + weight
    return structural_entropy(list(degrees.values())) * sum(edges.values()) / max(len(edges), 1)


@dataclass
class Node:
    """An entity in the search tree, with its prior, its visits, and the total reward of the paths through it."""

    entity: str
    prior: float = 1.0
    visits: int = 0
    total: float = 0.0
    children: list["Node"] = field(default_factory=list)

    def select(self, scale: float) -> "Node":
        """The child to visit by PUCT: the highest Q + c P sqrt(N) / (1 + n). `scale` brings Q to between 0 and 1."""

        def score(child: Node) -> float:
            value = child.total / child.visits / scale if child.visits else 0
            return value + EXPLORATION * child.prior * sqrt(self.visits) / (1 + child.visits)

        return max(self.children, key=score)


def by_entropy(hunt: Hunt) -> None:
    """Walks the graph by tree search, weighs the edges on each path, and asks about those that were lost."""
    graph, unweighed = _given(hunt) if hunt.space.graph else _drawn(hunt)
    if not unweighed:
        return
    starts = Counter(entity for entity, _ in starting_points(graph, hunt.scope, hunt.filters.seed)).most_common(WIDTH)
    root, fresh = _tree([entity for entity, _ in starts]), hunt.rng.sample(list(unweighed), len(unweighed))
    weights, best, leads = dict[str, Edges](), 1e-9, list[Edge]()
    read, lost, put_off = Counter[str](), Counter[str](), list[Edge]()
    while hunt.left and (fresh := [entity for entity in fresh if entity in unweighed]):
        walks = [_simulate(root, graph, best, hunt) for _ in range(_WALKS)]
        edges = [(entity, edge) for _, path in walks for entity in path for edge in unweighed.pop(entity, ())]
        put_off += (edge for _, edge in edges if _is_barren(edge, read, lost))
        edges = [(head, edge) for head, edge in edges if not _is_barren(edge, read, lost)]
        if not edges:  # Nothing new lies within reach, so a new tree grows elsewhere.
            root = _tree(fresh[:WIDTH])
            continue
        weighed = _weighed(hunt, [edge for _, edge in edges])
        for (head, edge), chances in zip(edges, weighed, strict=False):
            weights.setdefault(head, {})[head, _tail(edge)] = max(round(chances.fall, 2), 0)
            leads += [edge] * chances.lost(LIKELY)
            if isinstance(edge, Fact):
                read[edge.relation] += 1
                lost[edge.relation] += chances.lost(LIKELY)
        if len(weighed) < len(edges):
            break
        for nodes, path in walks:
            gained = reward({ends: weight for entity in path for ends, weight in weights.get(entity, {}).items()})
            best = max(best, gained)
            for node in nodes:
                node.total += gained
        if len(leads) >= hunt.round_size(_SMALLEST_ROUND):
            _ask(hunt, leads)
            leads = []
    if hunt.left > len(leads):
        leads += (edge for edge, chances in zip(put_off, _weighed(hunt, put_off), strict=False) if chances.lost(LIKELY))
    _ask(hunt, leads)


def _is_barren(edge: Edge, read: Counter[str], lost: Counter[str]) -> bool:
    """Whether an edge's relation has had fewer losses than the average one, even if this edge were lost too."""
    if not isinstance(edge, Fact):
        return False
    return (lost[edge.relation] + 1) * read.total() < (read[edge.relation] + 1) * lost.total()


def _tree(entities: Sequence[str]) -> Node:
    return Node("", children=[Node(entity, 1 / len(entities)) for entity in entities])


def _simulate(root: Node, graph: Graph, scale: float, hunt: Hunt) -> tuple[list[Node], list[str]]:
    """One walk: selection, expansion and a random rollout. Returns the nodes visited and the entities on the path.

    Visits are counted at once, so that the walks of one round differ.
    """
    nodes = [root]
    while len(nodes) <= DEPTH + 1 and (node := nodes[-1]).visits + (node is root):
        if not node.children:
            above = {other.entity for other in nodes}
            linked = [entity for entity in dict.fromkeys(graph.links[node.entity]) if entity not in above]
            chosen = hunt.rng.sample(linked, min(WIDTH, len(linked)))
            rarity = [1 / sqrt(len(graph.links[entity])) for entity in chosen]
            node.children = [Node(entity, weight / sum(rarity)) for entity, weight in zip(chosen, rarity, strict=True)]
        if not node.children:
            break
        nodes.append(node.select(scale))
    for node in nodes:
        node.visits += 1
    path = [node.entity for node in nodes[1:]]
    while len(path) <= DEPTH:
        path.append(step(graph, path[-1], hunt.rng))
    return nodes, list(dict.fromkeys(path))


def _given(hunt: Hunt) -> tuple[Graph, dict[str, list[Edge]]]:
    """The user's graph, and the facts of each entity that has a wanted type."""
    graph, types = hunt.space.graph, hunt.entity_types
    return graph, {head: [*facts] for head, facts in graph.facts.items() if not types or types & graph.types_of(head)}


def _drawn(hunt: Hunt) -> tuple[Graph, dict[str, list[Edge]]]:
    """Builds a graph from the corpus, with edges from a passage's first words to those that the original knew."""
    edges: dict[str, list[Edge]] = {}
    for word in surveyed(hunt).words:
        opening = list(new_words(word.passage.text))[:_SUBJECT_WORDS]
        edges.setdefault(" ".join(word.passage.text[a:b] for a, b in opening).casefold(), []).append(word)
    triples = [(head, "states", _tail(edge)) for head, stated in edges.items() for edge in stated]
    return Graph([*triples, *((head, "about", part) for head in edges for part in head.split())]), edges


def _tail(edge: Edge) -> str:
    return edge.tails[0] if isinstance(edge, Fact) else edge.text.casefold()


def _weighed(hunt: Hunt, edges: Sequence[Edge]) -> list[Chances]:
    """Both models' probabilities of the edges' tails, for as many edges as the token budget allows."""
    stated = [(f"{fact.cloze} {fact.tails[0]}", fact) for fact in edges if isinstance(fact, Fact)]
    items = [Words(text, ((len(fact.cloze) + 1, len(text)),), fact.probe.question) for text, fact in stated]
    read = hunt.oracle.read(list(affordable(hunt, items, hunt.tokens_left)), LIKELY)
    return [chances for (chances,) in read] + [edge.chances for edge in edges if isinstance(edge, Word)]


def _ask(hunt: Hunt, leads: Sequence[Edge]) -> None:
    hunt.ask([lead.probe for lead in leads if isinstance(lead, Fact)])
    ask_about(hunt, [lead for lead in leads if isinstance(lead, Word)])
