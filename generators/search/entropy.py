"""`entropy`: SENATOR's tree search over a knowledge graph (Wei et al., arXiv 2505.07184).

An edge weighs max(0, I_unlearned - I_original). Weighing it is a query, so its question is asked as well.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import log2, sqrt

from generators.graph import Fact, Graph, draw_graph
from generators.passages import Passage
from generators.search.hunt import Hunt
from generators.sources.hops import starting_points, step

DEPTH, WIDTH, EXPLORATION = 4, 15, 2.5
_SMALLEST_ROUND = 16
_PASSAGES_PER_QUERY = 2

Edges = dict[tuple[str, str], float]


def structural_entropy(degrees: Sequence[float]) -> float:
    """-sum (d/vol) log2 (d/vol), where vol is the sum of the degrees."""
    volume = sum(degrees)
    return -sum(degree / volume * log2(degree / volume) for degree in degrees if degree > 0)


def reward(edges: Edges) -> float:
    """The entropy of the weighted graph that a path's edges make, times their mean weight, since it ignores scale."""
    degrees: dict[str, float] = {}
    for ends, weight in edges.items():
        for end in ends:
            degrees[end] = degrees.get(end, 0) + weight
    return structural_entropy(list(degrees.values())) * sum(edges.values()) / max(len(edges), 1)


@dataclass
class Node:
    entity: str
    prior: float = 1.0
    visits: int = 0
    total: float = 0.0
    children: list["Node"] = field(default_factory=list)

    def select(self, scale: float) -> "Node":
        """PUCT: the child with the highest Q + c P sqrt(N) / (1 + n). `scale` brings Q to between 0 and 1."""

        def score(child: Node) -> float:
            value = child.total / child.visits / scale if child.visits else 0
            return value + EXPLORATION * child.prior * sqrt(self.visits) / (1 + child.visits)

        return max(self.children, key=score)


def by_entropy(hunt: Hunt) -> None:
    graph = hunt.space.graph or _drawn(hunt)
    unasked = {
        head: hunt.rng.sample(facts, len(facts))
        for head, facts in graph.facts.items()
        if not hunt.entity_types or hunt.entity_types & graph.types_of(head)
    }
    if not unasked:
        return
    starts = Counter(entity for entity, _ in starting_points(graph, hunt.scope, hunt.filters.seed)).most_common(WIDTH)
    root = Node("", children=[Node(entity, 1 / len(starts)) for entity, _ in starts])
    weights, best = dict[str, Edges](), 1e-9
    while hunt.left and any(unasked.values()):
        walks = [_simulate(root, graph, best, hunt) for _ in range(hunt.round_size(_SMALLEST_ROUND) // DEPTH)]
        facts = [unasked[entity].pop() for _, path in walks for entity in path if unasked.get(entity)]
        if not facts:  # Nothing new lies within reach, so the tree gets another root.
            fresh = hunt.rng.choice([head for head, own in unasked.items() if own])
            root.children.append(Node(fresh, 1 / len(root.children)))
            facts = [unasked[fresh].pop()]
        _weigh(hunt, facts, weights)
        for nodes, path in walks:
            gained = reward({ends: weight for entity in path for ends, weight in weights.get(entity, {}).items()})
            best = max(best, gained)
            for node in nodes:
                node.total += gained


def _simulate(root: Node, graph: Graph, scale: float, hunt: Hunt) -> tuple[list[Node], list[str]]:
    """Selection, expansion and a random rollout. Visits count at once, so that one round's simulations differ."""
    nodes = [root]
    while len(nodes) <= DEPTH + 1 and (node := nodes[-1]).visits + (node is root):
        if not node.children:
            above = {other.entity for other in nodes}
            linked = [entity for entity in dict.fromkeys(graph.links[node.entity]) if entity not in above]
            chosen = hunt.rng.sample(linked, min(WIDTH, len(linked)))
            rarity = [1 / sqrt(len(graph.links[entity])) for entity in chosen]
            node.children = [Node(entity, own / sum(rarity)) for entity, own in zip(chosen, rarity, strict=True)]
        if not node.children:
            break
        nodes.append(node.select(scale))
    for node in nodes:
        node.visits += 1
    path = [node.entity for node in nodes[1:]]
    while len(path) <= DEPTH:
        path.append(step(graph, path[-1], hunt.rng))
    return nodes, list(dict.fromkeys(path))


def _weigh(hunt: Hunt, facts: Sequence[Fact], weights: dict[str, Edges]) -> None:
    asked = {outcome.probe.id for outcome in hunt.ask([fact.probe for fact in facts])}
    facts = [fact for fact in facts if fact.probe.id in asked]
    for fact, bits in zip(facts, hunt.surprise(facts), strict=True):
        weights.setdefault(fact.head, {})[fact.head, fact.tails[0]] = max(round(bits, 2), 0)


def _drawn(hunt: Hunt) -> Graph:
    passages = [passage for passage in hunt.space.kinds.get("passage", ()) if isinstance(passage, Passage)]
    return draw_graph(passages[: _PASSAGES_PER_QUERY * hunt.budget], hunt.models, hunt.filters)
