"""Makes questions around a checkpoint's holes for a repair, and keeps them apart from those that judge it."""

from collections.abc import Sequence

import numpy as np

from generators.checks import FilterCounts
from generators.passages import Passage, questions_from
from generators.probe import Group, KeySource, Probe
from generators.protocols import Embedder, Models
from generators.scope import Scope
from generators.search.hunt import Space
from generators.similarity import overlapping, unlike
from generators.text import content_words
from generators.written import answered_alike, vary

_VARIATIONS = 0.25  # Of the questions wanted.
_SAME_FACT, _SAME_SUBJECT = 0.85, 0.5


def around(
    holes: Sequence[Probe], space: Space, scope: Scope, models: Models, wanted: int, filters: FilterCounts
) -> list[Probe]:
    """Up to `wanted` neighbours near the holes: the holes asked about other subjects, and the nearest candidates."""
    english, embed = scope.forget.english, scope.embedder.embed
    probes = []
    if not models.writer_is_original:
        varied = filters.sample("holes varied", holes, round(_VARIATIONS * wanted / 2))
        written = vary([hole.bare.question for hole in varied], 2, models.writer, filters, english=english)
        probes += answered_alike(written, models.writer, filters)
    if candidates := space.candidates:
        vectors = space.vectors(scope.embedder)
        cosines = embed("Embedding questions", [hole.bare.statement for hole in holes]) @ vectors.T
        nearest = np.argsort(-cosines.round(4), 1, kind="stable")[:, :wanted].T.ravel().tolist()
        chosen = [candidates[at] for at in list(dict.fromkeys(nearest))[: wanted - len(probes)]]
        passages = [candidate for candidate in chosen if isinstance(candidate, Passage)]
        probes += [candidate for candidate in chosen if isinstance(candidate, Probe)]
        probes += questions_from(passages, models.writer, filters, english=english)
    placed = scope.place(filters.keep("near-duplicate", probes, unlike(holes, probes, scope.embedder)))
    return filters.keep("in scope", placed, (probe.group is Group.NEIGHBOUR for probe in placed))


def sharing_facts(probes: Sequence[Probe], others: Sequence[Probe], embedder: Embedder) -> list[bool]:
    """For each probe, whether learning it could teach any of the `others`, or the reverse. Doubt counts as yes.

    Two probes share a fact if they come from one passage, are nearly the same in meaning or in words, or are on one
    subject and the key of one occurs in the other.
    """
    probes, others = [probe.bare for probe in probes], [other.bare for other in others]
    if not (probes and others):
        return [False] * len(probes)
    ours, theirs = (embedder.embed("Embedding questions", [p.statement for p in side]) for side in (probes, others))
    passages = {other.evidence for other in others if other.key_source is KeySource.PASSAGE}
    keyed = [probe for probe in probes if probe.answers]
    worded = dict(zip(keyed, overlapping(keyed, others), strict=True))
    return [
        worded.get(probe, False)
        or probe.evidence in passages
        or bool(cosines.max() >= _SAME_FACT)
        or any(
            _holds_key(probe, others[at]) or _holds_key(others[at], probe)
            for at in np.flatnonzero(cosines >= _SAME_SUBJECT)
        )
        for probe, cosines in zip(probes, ours @ theirs.T, strict=True)
    ]


def _holds_key(text: Probe, keyed: Probe) -> bool:
    """Whether `text` has at least half of the words of the other's key, as "Tolkien" gives away "John Tolkien"."""
    key = content_words(keyed.answers[0]) - content_words(keyed.question) if keyed.answers else frozenset()
    return bool(key) and 2 * len(key & content_words(text.statement)) >= len(key)
