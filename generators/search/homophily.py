"""`homophily`: questions that are alike are known alike and lost alike, so ask where both are likely.

Two Gaussian processes learn from every probe so far, the audit's too: whether the original knows a question, and if so,
whether the checkpoint has lost it. The rest of each round goes to the regions of which least is known.
"""

from collections.abc import Sequence

import numpy as np

from generators.probe import Group, Probe
from generators.protocols import Vectors
from generators.search.hunt import Hunt
from generators.search.likeness import Kernel, Locator, Points
from generators.search.protocols import Outcome
from generators.search.regions import Regions
from generators.variations import vary

_KNOWN = Kernel(meaning=0.6, length=0.35, kind=0.3, graph=0.2, ease=0.05, noise=1.0)
_LOST = Kernel(meaning=1.0, length=0.5, kind=0.05, graph=0.1, ease=0, noise=0.5)
_SMALLEST_ROUND = 12
_EXPLORING = 0.25  # At least; it is the whole round when nothing is promising.
_PROMISING = 0.15
_LEAST_CHANCE = 0.03
_NEAR = 0.5
_VARIANTS_PER_HOLE, _HOLES_VARIED = 2, 0.1  # The second is a share of a round.
_SHORTLIST, _MOST_SEEN = 600, 1500


def by_homophily(hunt: Hunt) -> None:
    candidates = hunt.space.candidates
    locator = Locator(hunt.space.graph, candidates)
    points, tried = locator.points(candidates, hunt.space.vectors(hunt.scope.embedder)), set[int]()
    regions = Regions(points, hunt.filters.seed)
    seen = hunt.rng.sample(list(hunt.prior), min(len(hunt.prior), _MOST_SEEN // 2))
    to_vary = [outcome.probe for outcome in seen if outcome.lost and outcome.probe.group is Group.NEIGHBOUR]
    while hunt.left:
        size = hunt.round_size(_SMALLEST_ROUND)
        if variants := _variants(hunt, [to_vary.pop() for _ in range(min(len(to_vary), round(_HOLES_VARIED * size)))]):
            candidates, points = [*candidates, *variants], points + locator.points(variants, hunt.vectors(variants))
        if len(tried) == len(candidates):
            return
        untried = np.setdiff1d(np.arange(len(candidates)), list(tried))
        chosen = untried[_choose(hunt, locator, regions, seen[-_MOST_SEEN:], points[untried], size)].tolist()
        tried.update(chosen)
        outcomes = hunt.ask([candidates[at] for at in chosen])
        seen += outcomes
        to_vary += [outcome.probe for outcome in outcomes if outcome.confirmed]


def _variants(hunt: Hunt, holes: Sequence[Probe]) -> list[Probe]:
    if not (hunt.models.verifier and holes):
        return []
    forms, writer = [(hole.bare.question, "") for hole in holes], hunt.models.writer
    return vary(forms, _VARIANTS_PER_HOLE, "variation", writer, hunt.filters, english=hunt.english)


def _choose(
    hunt: Hunt, locator: Locator, regions: Regions, seen: Sequence[Outcome], among: Points, count: int
) -> list[int]:
    probes = [outcome.probe for outcome in seen]
    where = locator.points(probes, hunt.vectors(probes)) if probes else among[:0]
    known = _KNOWN.predict(where, [outcome.known for outcome in seen], among).clip(_LEAST_CHANCE, 1)
    # Only a question that the original knows says anything of damage.
    telling = [at for at, outcome in enumerate(seen) if outcome.known]
    lost = _LOST.predict(where[telling], [seen[at].lost for at in telling], among).clip(_LEAST_CHANCE, 1)
    kept = [at for at in telling if not seen[at].lost]
    # The seed breaks ties, so that the last digits of a product do not.
    known = known * np.random.default_rng(hunt.rng.getrandbits(32)).uniform(0.9, 1.1, len(among))
    promising = np.flatnonzero(lost >= _PROMISING)
    scores = known * lost * _novelty(among, where[kept])
    best = _spread(scores[promising], among[promising], count - round(_EXPLORING * count))
    chosen: list[int] = promising[best].tolist()
    known[chosen] = 0
    return chosen + regions.least_known(
        among.vectors, known, where.vectors, [o.known for o in seen], count - len(chosen)
    )


def _novelty(points: Points, others: Points) -> Vectors:
    """1 where no cosine to any of the others is above `_NEAR`, falling to 0 at the same question."""
    nearest = (points.vectors @ others.vectors.T).max(1, initial=_NEAR)
    return np.asarray(((1 - nearest) / (1 - _NEAR)).clip(1e-3), np.float32)


def _spread(scores: Vectors, among: Points, count: int) -> list[int]:
    """The best `count`. Each one lowers the scores of those like it."""
    shortlist = np.argsort(-scores, kind="stable")[: _SHORTLIST + count].tolist()
    left, listed, chosen = scores[shortlist], among[shortlist], list[int]()
    while len(chosen) < count and left.size and left.max() >= 0:
        best = int(left.argmax())
        chosen.append(shortlist[best])
        left = left * _novelty(listed, listed[[best]])
        left[best] = -1
    return chosen
