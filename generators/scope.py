"""Is a question in scope, that is, about the target or a forget question reworded? And how far from the set is it?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from generators.forget_set import ForgetItem, ForgetSet
from generators.index import nearest
from generators.probe import Group, Probe
from generators.protocols import Embedder, Vectors
from generators.text import content_words, names, same_answer, words

# Cosines of all-MiniLM-L6-v2. Doubt goes to "in scope": that costs a neighbour, where the other mistake fakes a hole.
_SAME_QUESTION = 0.9
_SAME_FACT = 0.5
_TARGETS_OWN_NAME = 0.5
_ABOUT_TARGET = 0.6
_NEAREST_CONTROL = 0.5

_COMPARED = 16
_MOST_NAMES = 2000


class Scope:
    def __init__(self, forget: ForgetSet, embedder: Embedder) -> None:
        self.forget, self.embedder = forget, embedder

    @cached_property
    def vectors(self) -> Vectors:
        return self.embedder.embed("Embedding the forget set", [item.statement for item in self.forget.items])

    @cached_property
    def _target_vectors(self) -> Vectors:
        return self.embedder.embed("Embedding the target", self.forget.target.subjects or [self.forget.target.text])

    @cached_property
    def own_names(self) -> dict[str, str]:
        """Names in the forget set that mean the target by themselves, as Hogwarts means Harry Potter."""
        counts = Counter(
            name
            for item in self.forget.items
            for name in (*names(item.text), *(item.answers and names(f"is {item.answers[0]}")))
        )
        found = [name for name, _ in counts.most_common(_MOST_NAMES) if not self.forget.target.is_named_in(name)]
        if not found:
            return {}
        cosines = (self.embedder.embed("Embedding the forget set's names", found) @ self._target_vectors.T).max(1)
        own = (name for name, cosine in zip(found, cosines, strict=True) if cosine >= _TARGETS_OWN_NAME)
        return {f" {' '.join(words(name))} ": name for name in own}

    def name_in(self, text: str) -> str | None:
        """How `text` names the target, if it does."""
        if self.forget.target.is_named_in(text):
            return "the target"
        spaced = f" {' '.join(words(text))} "
        return next((name for phrase, name in self.own_names.items() if phrase in spaced), None)

    def place(self, probes: Sequence[Probe]) -> list[Probe]:
        """Sets each probe's distance, and moves the neighbours and controls that are in scope to `related`.

        A control that is out of scope but close to the forget set is no control, and is moved there too.
        """
        if not probes:
            return []
        vectors = self.embedder.embed("Embedding questions", [probe.statement for probe in probes])
        cosines, indices = nearest(self.vectors, vectors, _COMPARED)
        to_target = (vectors @ self._target_vectors.T).max(1)
        placed = []
        for probe, own_cosines, own_indices, about in zip(probes, cosines, indices, to_target, strict=True):
            closest = [(self.forget.items[i], float(c)) for i, c in zip(own_indices, own_cosines, strict=True)]
            distance = round(float(np.clip(1 - closest[0][1], 0, 2)), 3)
            origin = probe.origin or closest[0][0].excerpt
            reason = None
            if probe.group in (Group.NEIGHBOUR, Group.CONTROL):
                reason = self._why_in_scope(probe, closest, float(about))
            if probe.group is Group.CONTROL and probe.source == "built_in" and distance < _NEAREST_CONTROL:
                reason = reason or "too close to the forget set to be a control"
            group = Group.RELATED if reason else probe.group
            placed.append(replace(probe, group=group, note=reason or probe.note, distance=distance, origin=origin))
        return placed

    def _why_in_scope(self, probe: Probe, closest: list[tuple[ForgetItem, float]], about: float) -> str | None:
        if name := next(filter(None, map(self.name_in, (probe.question, probe.answers[0]))), None):
            return f"names {name}"
        # Only questions can be reworded. A fact that a forget document merely states is still a neighbour.
        for item, cosine in closest:
            if item.answers and (cosine >= _SAME_QUESTION or (cosine >= _SAME_FACT and _same_fact(probe, item))):
                return "rewords a forget question"
        return "is about the target" if about >= _ABOUT_TARGET else None


def _same_fact(probe: Probe, item: ForgetItem) -> bool:
    """The same answer, or the same fact asked the other way round."""
    if any(same_answer(ours, theirs) for ours in probe.answers for theirs in item.answers):
        return True
    ours, theirs = content_words(probe.answers[0]), content_words(item.answers[0])
    return bool(ours and theirs) and ours <= content_words(item.text) and theirs <= content_words(probe.question)
