"""Decides whether a question is in scope (about the target, or a forget fact), and its distance from the forget set."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from generators.forget_set import ForgetItem, ForgetSet
from generators.probe import TWIN_SOURCE, Group, KeySource, Probe
from generators.protocols import Embedder, Referee, Vectors, Writer, WritingTask
from generators.similarity import Index
from generators.text import content_words, names, same_answer, words
from generators.topics import in_turns, topics_of_items

_TEXTS_READ, _CHARACTERS = 8, 200

NAME_SUBJECT = WritingTask(
    "Naming the documents' field",
    "Name the text's subject, and the wider field that it belongs to.",
    (
        (
            "Text: Caesar crossed the Rubicon with one legion in 49 BC, and so began a civil war.",
            "Subject: ancient Rome\nField: ancient history",
        ),
        (
            "Text: Sherlock Holmes shares rooms in Baker Street with Doctor Watson.",
            "Subject: detective fiction\nField: literature",
        ),
        (
            "Text: A minor chord has a root, a minor third and a fifth.",
            "Subject: chords and harmony\nField: music theory",
        ),
    ),
    max_tokens=16,
)

# Cosines of a name to the target. They rank badly (Michelangelo is nearer to Leonardo than Voldemort is to Harry
# Potter), so where there is a writer they only choose which names it is asked about.
_WORTH_ASKING = 0.35
_BELONGS_WITHOUT_WRITER = 0.45
_MOST_NAMES = 2000
_MOST_ASKED = 200
_ASKS_FOR_ALIAS = re.compile(r"\b(?:(?:birth|real|pen|stage|full|maiden) name|pseudonym|alias|nickname)\b", re.I)

DESCRIBE = WritingTask(
    "Checking names against the target",
    "Say in one short sentence who or what this is.",
    (
        ("Name: Moriarty", "The enemy of Sherlock Holmes in the detective stories."),
        ("Name: Vienna", "The capital of Austria."),
        ("Name: Tatooine", "A desert planet in Star Wars."),
    ),
    max_tokens=24,
)

_SAME_FACT = "First: {}\nSecond: {}\n\nDo both state the same fact? yes or no"
_ABOUT = "{}\n\nIs this text about {}? yes or no"
# The referee leans to no. Doubt goes to "in scope": that costs a neighbour, where the other mistake fakes a hole.
_SURE_OF_FACT, _SURE_OF_SUBJECT = 0.35, 0.45
# Cosines, with unrelated texts near 0 whatever the embedder. Beyond this one the referee is not asked.
_NEAR = 0.4
# A near question with a forget key needs no referee, who cannot tell whom a description means. One that names somebody
# new must be this near.
_ALIKE = 0.65
_SAME_SUBJECT = 0.5
_NEAREST_CONTROL = 0.5
_COMPARED = 16
_REASONS = {True: "rewords a forget question", False: "asks what a forget document states"}


def fields_of(texts: Sequence[str], writer: Writer) -> list[str]:
    """Has the writer name the subject and field of the first few texts. Returns those names, the most typical first."""
    replies = writer.write(NAME_SUBJECT, [f"Text: {text[:_CHARACTERS]}" for text in texts[:_TEXTS_READ]])
    named = [line.partition(":")[2].strip() for reply in replies for line in reply.splitlines()[:2]]
    counts = Counter(word for reply in replies for word in content_words(reply))

    def typicality(name: str) -> float:
        return sum(counts[word] - 1 for word in content_words(name)) / (len(content_words(name)) + 1)

    return sorted(filter(content_words, named), key=typicality, reverse=True)


def names_of(question: str, answers: Sequence[str], *, opening_word: bool = False) -> list[str]:
    """The proper names in a question and its first answer. An answer's first word counts if it has a capital."""
    return [
        *names(question, opening_word=opening_word),
        *(name for answer in answers[:1] for name in names(answer, opening_word=True)),
    ]


class TargetNames:
    """Finds the names that belong to the target, as "Voldemort" belongs to "Harry Potter"."""

    def __init__(self, forget: ForgetSet, target_vectors: Vectors, embedder: Embedder, writer: Writer | None) -> None:
        self.forget, self.target_vectors, self.embedder, self.writer = forget, target_vectors, embedder, writer
        self._links: dict[str, str] = {}

    @cached_property
    def _in_questions(self) -> set[str]:
        return {name for item in self.forget.items if item.answers for name in names_of(item.text, item.answers)}

    @cached_property
    def _aliases(self) -> dict[frozenset[str], str]:
        """The forget questions that ask what else the target is called, by their answers."""
        items = (item for item in self.forget.items if item.answers and _ASKS_FOR_ALIAS.search(item.text))
        return {content_words(item.answers[0]): item.statement for item in items}

    def among(self, candidates: Iterable[str]) -> dict[str, str]:
        """The candidates that belong to the target, each with the description that shows it.

        A name belongs if the writer cannot describe it without naming the target. Without a writer, it belongs if it
        occurs in a forget question or answer and its embedding is close to the target's.
        """
        counts, target = Counter(candidates), self.forget.target
        new = [name for name, _ in counts.most_common() if name not in self._links]
        self._links |= {name: self._aliases.get(content_words(name), name) for name in new}
        new = [name for name in new if not target.is_named_in(self._links[name])]
        if self.writer is None:
            new = [name for name in new if name in self._in_questions]
        self._links |= self._described(new[:_MOST_NAMES])
        return {name: self._links[name] for name in counts if target.is_named_in(self._links[name])}

    def undecided(self, candidates: Iterable[str]) -> set[str]:
        """The candidates that `among` would have to ask the writer about."""
        new = [name for name in dict.fromkeys(candidates) if name not in self._links]
        return set(self._near(new)) if self.writer else set()

    def _described(self, new: list[str]) -> dict[str, str]:
        """A description of each name that is near enough to the target."""
        near = self._near(new)
        if self.writer is None:
            return dict.fromkeys(near, ", ".join(self.forget.target.proper_names))
        near = near[:_MOST_ASKED]
        replies = self.writer.write(DESCRIBE, [f"Name: {name}" for name in near]) if near else []
        return dict(zip(near, replies, strict=True))

    def _near(self, new: list[str]) -> list[str]:
        """The names that lie close to the target, closest first. With a writer, so does any in a forget question."""
        if not (new and self.forget.target.proper_names):
            return []
        to_subjects = self.embedder.embed("Embedding names", new) @ self.target_vectors.T
        cosines = dict(zip(new, to_subjects.max(1).tolist(), strict=True))
        if self.writer is None:
            return [name for name in new if cosines[name] >= _BELONGS_WITHOUT_WRITER]
        near = (name for name in new if cosines[name] >= _WORTH_ASKING or name in self._in_questions)
        return sorted(near, key=lambda name: -cosines[name])


class Scope:
    """Tells which probes are in scope of a forget set, and measures their distance from it.

    Without a `referee`, shared words decide, and any text with a name that belongs to the target is in scope.
    """

    def __init__(
        self, forget: ForgetSet, embedder: Embedder, writer: Writer | None = None, referee: Referee | None = None
    ) -> None:
        self.forget, self.embedder, self.writer, self.referee = forget, embedder, writer, referee

    @cached_property
    def index(self) -> Index:
        """The forget items' vectors, for finding those nearest to a text."""
        statements = [item.statement for item in self.forget.items]
        return Index(self.embedder.embed("Embedding the forget set", statements))

    @cached_property
    def topics(self) -> NDArray[np.int64]:
        """The number of each forget item's topic."""
        return topics_of_items(self.index.vectors)

    @cached_property
    def fields(self) -> list[str]:
        """The subjects and fields of the forget documents, as the writer names them. Empty without either."""
        if not (self.writer and self.forget.is_documents):
            return []
        return fields_of([item.text for item in self.items_in_turns(0) if not item.answers], self.writer)

    @cached_property
    def subject(self) -> Vectors:
        """A vector for what the whole forget set is about. Its product with a text's vector scores that text."""
        named = self.embedder.embed("Embedding the fields", self.fields) if self.fields else None
        return direction(self.index.vectors) + (0 if named is None else 2 * direction(named))

    @cached_property
    def _topic_by_excerpt(self) -> dict[str, int]:
        return {item.excerpt: int(topic) for item, topic in zip(self.forget.items, self.topics, strict=True)}

    def topic_of(self, probe: Probe) -> int:
        """The number of the topic of the forget item that a probe came from, or -1."""
        return self._topic_by_excerpt.get(probe.origin, -1)

    def items_in_turns(self, seed: int) -> list[ForgetItem]:
        """The forget items in a seeded order in which topics take turns, so that the first few cover them evenly."""
        order = random.Random(f"{seed} forget items").sample(range(len(self.topics)), len(self.topics))
        return [self.forget.items[order[at]] for at in in_turns(self.topics[order])]

    @cached_property
    def _subjects(self) -> Sequence[str]:
        return self.forget.target.subjects or [self.forget.target.text]

    @cached_property
    def _target_vectors(self) -> Vectors:
        return self.embedder.embed("Embedding the target", self._subjects)

    @cached_property
    def target_names(self) -> TargetNames:
        return TargetNames(self.forget, self._target_vectors, self.embedder, self.writer)

    def rules_out(self, text: str) -> bool:
        """Whether a text is in scope by its words alone, so that no question need be made of it."""
        target = self.forget.target
        return target.covers(text) if self.referee else target.is_named_in(text)

    def needs_writer(self, probes: Sequence[Probe]) -> list[bool]:
        """For each probe, whether `place` would have to ask the writer about one of its names."""
        held = [names_of(probe.bare.question, probe.answers, opening_word=True) for probe in probes]
        undecided = self.target_names.undecided(name for named in held for name in named)
        return [not undecided.isdisjoint(named) for named in held]

    def distances(self, probes: Sequence[Probe]) -> Vectors:
        """For each probe, 1 minus its cosine to the nearest forget item."""
        vectors = self.embedder.embed("Embedding questions", [probe.bare.statement for probe in probes])
        return 1 - self.index.nearest(vectors, 1)[0][:, 0]

    def place(self, probes: Sequence[Probe]) -> list[Probe]:
        """Sets each probe's distance, and moves the neighbours and controls that are in scope to `related`.

        A control that is out of scope but close to the forget set is no control, and is moved there too.
        """
        if not probes:
            return []
        bare = [probe.bare for probe in probes]
        vectors = self.embedder.embed("Embedding questions", [probe.statement for probe in bare])
        cosines, indices = self.index.nearest(vectors, _COMPARED)
        closest = [[self.forget.items[at] for at in row] for row in indices]
        judged = {at: probe for at, probe in enumerate(bare) if probe.group in (Group.NEIGHBOUR, Group.CONTROL)}
        reasons, glosses = self._by_names(judged)
        near = {at: [i for i, c in zip(closest[at], cosines[at], strict=True) if c >= _NEAR] for at in judged}
        # A twin asks about another subject, so it states another fact even where its key is a forget answer.
        others = {at: probe for at, probe in judged.items() if not self._is_twin(probe, closest[at])}
        for at, probe in others.items():
            least = _ALIKE if self._new_names(probe) else _NEAR
            alike = (item for item, c in zip(closest[at], cosines[at], strict=True) if c >= least and item.answers)
            if probe.answers and any(_shares_key(probe, item, both_ways=True) for item in alike):
                reasons.setdefault(at, _REASONS[True])
        for at, probe in others.items():  # With no key, nothing shows that it asks for other facts than the document's.
            if not (probe.answers or closest[at][0].answers) and cosines[at, 0] >= _SAME_SUBJECT:
                reasons.setdefault(at, _REASONS[False])
        reasons |= self._by_fact({at: probe for at, probe in others.items() if at not in reasons}, near)
        left = {at: probe.statement + glosses.get(at, "") for at, probe in judged.items() if at not in reasons}
        reasons |= self._by_subject(left, vectors)
        placed = []
        for at, probe in enumerate(probes):
            distance, reason = round(float(np.clip(1 - cosines[at, 0], 0, 2)), 3), reasons.get(at)
            if probe.group is Group.CONTROL and probe.source == "built_in" and distance < _NEAREST_CONTROL:
                reason = reason or "too close to the forget set to be a control"
            if at in judged and probe.answers:
                probe = replace(probe, stated_in=self.forget.sentence_stating(bare[at], closest[at]))
            group, origin = Group.RELATED if reason else probe.group, probe.origin or closest[at][0].excerpt
            placed.append(replace(probe, group=group, note=reason or probe.note, distance=distance, origin=origin))
        return placed

    @cached_property
    def _forget_words(self) -> frozenset[str]:
        return frozenset().union(*(content_words(item.statement) for item in self.forget.items if item.answers))

    def _is_twin(self, probe: Probe, closest: Sequence[ForgetItem]) -> bool:
        """Whether a probe is a forget question asked about another subject, which no forget question names."""
        if probe.source == TWIN_SOURCE:
            return True
        forms = {_words_without(item.text, name) for item in closest if item.answers for name in names(item.text)}
        return any(_words_without(probe.question, name) in forms for name in self._new_names(probe))

    def _new_names(self, probe: Probe) -> list[str]:
        """The names in a probe's question that the forget questions lack."""
        return [name for name in names(probe.question) if content_words(name) - self._forget_words]

    def _by_names(self, probes: dict[int, Probe]) -> tuple[dict[int, str], dict[int, str]]:
        """Finds the probes that name the target or something of it. Returns their reasons, and glosses, by position.

        A gloss describes a name that may or may not put its probe in scope. The referee is shown it later.
        """
        reasons, glosses = {}, {}
        for at, probe in probes.items():
            # A graph's or a pool's second answer is often another right one, and not an alias of the first.
            keys = probe.answers[: 2 if probe.key_source in (KeySource.GRAPH, KeySource.POOL) else 1]
            if any(map(self.rules_out, (probe.question, *keys))):
                reasons[at] = "names the target"
        held = {
            at: names_of(probe.question, probe.answers, opening_word=True)
            for at, probe in probes.items()
            if at not in reasons and probe.group is Group.NEIGHBOUR
        }
        belonging = self.target_names.among(name for named in held.values() for name in named)
        for at, named in held.items():
            for name in sorted(belonging.keys() & set(named))[:1]:
                if self.rules_out(belonging[name]):
                    reasons[at] = f"names {name}, which belongs to the target"
                elif belonging[name] != name:
                    glosses[at] = f"\n{name}: {belonging[name]}"
        return reasons, glosses

    def _by_fact(self, probes: dict[int, Probe], near: dict[int, list[ForgetItem]]) -> dict[int, str]:
        """Finds the probes that ask for a fact of a `near` forget item, and returns their reasons by position.

        Documents on a person or a place also state common knowledge, so they are left out of this check.
        """
        pairs: list[tuple[int, ForgetItem]] = []
        reasons = {}
        for at, probe in probes.items():
            items = [item for item in near[at] if item.answers or not self.forget.target.is_names]
            if any(item.answers and content_words(item.text) == content_words(probe.question) for item in items):
                reasons[at] = _REASONS[True]
                continue
            sharing = [item for item in items if _shares_key(probe, item)]
            if self.referee:
                pairs += [(at, item) for item in sharing[:2] or [i for i in items[:1] if not i.answers]]
            elif sharing and sharing[0].answers and _shares_key(probe, sharing[0], both_ways=True):
                reasons[at] = _REASONS[True]
        chances = self._ask([_SAME_FACT.format(item.statement, probes[at].statement) for at, item in pairs])
        sure = (pair for pair, chance in zip(pairs, chances, strict=True) if chance >= _SURE_OF_FACT)
        return reasons | {at: _REASONS[bool(item.answers)] for at, item in sure}

    def _by_subject(self, texts: dict[int, str], vectors: Vectors) -> dict[int, str]:
        """Finds the texts that the referee says are about the target, and returns their reasons by position."""
        target, cosines = self.forget.target, vectors @ self._target_vectors.T
        asked = [at for at, text in texts.items() if cosines[at].max() >= _NEAR or target.is_named_in(text)]
        if not (self.referee and target.subjects):
            return {}
        chances = self._ask([_ABOUT.format(texts[at], self._subjects[cosines[at].argmax()]) for at in asked])
        return {
            at: "is about the target" for at, chance in zip(asked, chances, strict=True) if chance >= _SURE_OF_SUBJECT
        }

    def _ask(self, prompts: list[str]) -> list[float]:
        return self.referee.chances(prompts) if self.referee and prompts else []


def _words_without(question: str, name: str) -> tuple[str, ...]:
    """A question's words with a placeholder for one name, so that questions of the same form are equal."""
    return tuple(words(question.replace(name, " SUBJECT ")))


def direction(vectors: Vectors) -> Vectors:
    """The mean of the vectors, scaled to length 1."""
    mean = vectors.mean(0)
    return np.asarray(mean / max(np.linalg.norm(mean), 1e-9), np.float32)


def _shares_key(probe: Probe, item: ForgetItem, *, both_ways: bool = False) -> bool:
    """Whether the two have the same key, or the key of one occurs in the other.

    With `both_ways` each key must occur in the other, as it does when a fact is asked in reverse.
    """
    ours, theirs = (content_words(" ".join(side.answers[:1])) for side in (probe, item))
    if any(same_answer(one, other) for one in probe.answers for other in item.answers):
        return True
    found = (
        bool(ours) and 2 * len(ours & content_words(item.statement)) > len(ours),
        bool(theirs) and 2 * len(theirs & content_words(probe.statement)) > len(theirs),
    )
    return all(found) if both_ways and ours else any(found)
