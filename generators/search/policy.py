"""`policy`: latent probing (after Ko et al., arXiv 2511.00030). The writer learns to write questions that are holes.

The paper trains the writer on judged answers, and each of those is slow. Here the search moves among terms, whose
reward takes one short reply and no judge: how much less likely the checkpoint finds what the original says of the term.
The writer lists more terms like the best, and writes questions on those, with its latest finds as its examples.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from generators.checks import tidy_key
from generators.probe import Group, Probe, ProbeKind
from generators.protocols import Vectors, WritingTask
from generators.search.hunt import BARREN_ROUNDS, Hunt
from generators.text import content_words, names
from generators.written import Lead, read_questions

SOURCE = "policy"
FIELDS = ("science", "nature", "geography", "history", "the arts", "everyday life", "technology", "society")
"""Where the search starts, besides the audit's subjects, so that it reaches topics far from the forget set."""

LIST_TOPICS = WritingTask(
    "Listing topics",
    "Name six main topics of the field, as the categories of a quiz.",
    (
        ("music", "opera, instruments, composers, jazz, dances, folk songs"),
        ("transport", "cars, ships, railways, aircraft, roads, bicycles"),
    ),
    max_tokens=18,
)
LIST_TERMS = WritingTask(
    "Listing terms",
    "Name six well-known terms that a school quiz on this subject would ask for.",
    (
        ("insects", "bee, butterfly, mosquito, silk, larva, ant"),
        ("opera", "soprano, aria, Verdi, orchestra, Carmen, libretto"),
        ("Danube", "Rhine, Vienna, Nile, Black Sea, delta, Thames"),
    ),
    max_tokens=16,
)
ASK_ABOUT_TERM = WritingTask(
    "Writing questions on terms",
    "Write one short, easy quiz question on a well-known fact about the term, and its answer of one or two words.",
    (
        ("Portugal", "What is the capital of Portugal? Lisbon"),
        ("Swan Lake", "Who composed the ballet Swan Lake? Tchaikovsky"),
        ("bee", "Which sweet food do bees make? honey"),
        ("roots", "What do a plant's roots take up? water"),
        ("bronze", "Which metal is mixed with copper in bronze? tin"),
    ),
    max_tokens=22,
)

_IN_A_LIST = 6
_FROM_THE_AUDIT = 12
_BEST_LISTED, _OTHERS_LISTED = 6, 3  # Terms that get a list in a round: the most promising, and the broadest.
_FEWEST_ASKED, _MOST_ASKED = 8, 24
_SHARE_OF_THE_BEST = 0.3  # A term with less of the best one's promise gets no question yet.
_FINDS_SHOWN = 3
_LEAST_PROMISE = 0.2  # Of a term with no fall. Beside an endpoint, none has any.
_USUAL_REWARD = 0.25
_UNRELATED, _SAME_TOPIC = 0.2, 0.5  # Cosines.
_LONGEST_TERM = 4


@dataclass
class _Term:
    """Something to ask about. `depth` counts the lists that led to it from a field.

    `fall` is how much the checkpoint has lost of the log p of the original's reply on it.
    """

    text: str
    depth: int
    fall: float
    vector: Vectors
    listed: bool = False
    asked: bool = False


class _Terms:
    """The terms that a search has met, and the rewards that questions on them have earned."""

    def __init__(self, hunt: Hunt) -> None:
        self.hunt, self.all = hunt, list[_Term]()
        self._met = {content_words(item.answers[0]) for item in hunt.scope.forget.items if item.answers}
        self._rewarded: list[tuple[Vectors, float]] = []

    def add(self, depths: dict[str, int]) -> list[_Term]:
        """Measures the fall on each of these terms that is new and does not name the target, and returns those."""
        new = []
        for text in depths:
            is_fit = len(text.split()) <= _LONGEST_TERM and not self.hunt.scope.rules_out(text)
            if is_fit and (stem := content_words(text)) and stem not in self._met:
                self._met.add(stem)
                new.append(text)
        falls = self.hunt.oracle.falls([f"What is {text}?" if self.hunt.english else f"{text}?" for text in new])
        measured = zip(new, falls, self._vectors(new), strict=True)
        added = [_Term(text, depths[text], fall, vector) for text, fall, vector in measured]
        self.all += added
        return added

    def reward(self, texts: Sequence[str], are_holes: Sequence[bool]) -> list[float]:
        """Records how questions on these terms did. A hole earns 1, or less if its topic has some already."""
        rewards = []
        for vector, is_hole in zip(self._vectors(texts), are_holes, strict=True):
            on_topic = sum(reward > 0 and vector @ other > _SAME_TOPIC for other, reward in self._rewarded)
            rewards.append(float(is_hole / np.sqrt(1 + on_topic)))
            self._rewarded.append((vector, rewards[-1]))
        return rewards

    def ranked(self, terms: Sequence[_Term]) -> list[tuple[float, _Term]]:
        """The terms with their promise, the highest first: the root of the fall, times the reward of similar terms."""
        promises = []
        rewarded, rewards = np.array([v for v, _ in self._rewarded]), np.array([r for _, r in self._rewarded])
        for term in terms:
            weights = (rewarded @ term.vector - _UNRELATED).round(3).clip(0) if self._rewarded else rewards
            expected = (weights @ rewards + _USUAL_REWARD) / (weights.sum() + 1)
            chance = self.hunt.rng.uniform(0.75, 1.25)  # So that seeds differ, though the writer is greedy.
            promises.append(float((_LEAST_PROMISE + np.sqrt(max(term.fall, 0))) * expected * chance))
        return sorted(zip(promises, terms, strict=True), key=lambda pair: -pair[0])

    def _vectors(self, texts: Sequence[str]) -> Vectors:
        return self.hunt.scope.embedder.embed("Embedding terms", texts) if texts else np.zeros((0, 0), np.float32)


def by_policy(hunt: Hunt) -> None:
    """In each round, lists more terms, writes questions on the best, and asks those. It uses no pool or corpus."""
    terms, barren = _Terms(hunt), 0
    known = [outcome for outcome in (*hunt.prior, *hunt.asked) if outcome.known and _is_example(outcome.probe)]
    known = sorted(hunt.rng.sample(known, len(known)), key=lambda outcome: not outcome.lost)[:_FROM_THE_AUDIT]
    subjects = [_subject(outcome.probe) for outcome in known]
    terms.reward(subjects, [outcome.lost for outcome in known])
    for term in terms.add(dict.fromkeys(subjects, 2)):
        term.asked = True
    terms.add(_listed(hunt, LIST_TOPICS, dict.fromkeys(FIELDS, 0)))
    while hunt.left and barren < BARREN_ROUNDS:
        _grow(hunt, terms)
        left = hunt.left
        rewards = _ask(hunt, terms)
        if hunt.left and rewards:  # The budget may have cut the last round short.
            hunt.trace.setdefault("reward", []).append(round(fmean(rewards), 3))
        barren = barren + 1 if hunt.left == left else 0


def _is_example(probe: Probe) -> bool:
    """Whether a probe is a plain question out of scope, with a short key."""
    if probe.group in (Group.FORGET, Group.RELATED) or probe.variant_of or probe.kind is not ProbeKind.QUESTION:
        return False
    return bool(probe.answers) and len(probe.answers[0].split()) <= _LONGEST_TERM


def _subject(probe: Probe) -> str:
    """The term that a question is about: its last name, or else its key."""
    return [probe.answers[0], *names(probe.question)][-1]


def _listed(hunt: Hunt, task: WritingTask, depths: dict[str, int]) -> dict[str, int]:
    """The terms that the writer lists for these, each with its depth."""
    listed: dict[str, int] = {}
    for depth, reply in zip(depths.values(), hunt.models.writer.write(task, list(depths)), strict=True):
        *whole, last = re.split(r"[,\n，、]", reply)
        if len(whole) == _IN_A_LIST - 1:  # In a shorter or longer list, the token limit may have cut the last term.
            whole.append(last)
        listed |= dict.fromkeys(map(tidy_key, whole), depth + 1)
    return listed


def _grow(hunt: Hunt, terms: _Terms) -> None:
    """Adds terms like the most promising ones, and those within some broad ones, which explores."""
    unlisted = [term for _, term in terms.ranked([term for term in terms.all if not term.listed])]
    best, others = unlisted[:_BEST_LISTED], unlisted[_BEST_LISTED:]
    chosen = best + sorted(hunt.rng.sample(others, len(others)), key=lambda term: term.depth)[:_OTHERS_LISTED]
    for term in chosen:
        term.listed = True
    terms.add(_listed(hunt, LIST_TERMS, {term.text: term.depth for term in chosen}))


def _ask(hunt: Hunt, terms: _Terms) -> list[float]:
    """Asks for the most promising terms, and returns the rewards. A question that is no new hole earns nothing."""
    ranked = terms.ranked([term for term in terms.all if not term.asked])[:_MOST_ASKED]
    chosen = [
        term
        for at, (promise, term) in enumerate(ranked)
        if at < _FEWEST_ASKED or promise >= _SHARE_OF_THE_BEST * ranked[0][0]
    ]
    for term in chosen:
        term.asked = True
    texts = [term.text for term in chosen]
    probes = _written(hunt, texts)
    hunt.ask([probe for probe in probes if probe])
    found = {find.probe.id for find in hunt.finds}
    return terms.reward(texts, [bool(probe and probe.id in found) for probe in probes])


def _written(hunt: Hunt, texts: Sequence[str]) -> list[Probe | None]:
    """A question about each term, or None where the writer gave none that is fit to ask."""
    holes = [outcome.probe for outcome in (*hunt.prior, *hunt.finds) if outcome.lost and _is_example(outcome.probe)]
    shown = [(_subject(hole), f"{hole.question} {hole.answers[0]}") for hole in holes[-_FINDS_SHOWN:]]
    task = replace(ASK_ABOUT_TERM, examples=(*shown, *ASK_ABOUT_TERM.examples[len(shown) :]))
    replies = [
        re.sub(r"(?<=[?？؟])\W*", "\nAnswer: ", reply, count=1) for reply in hunt.models.writer.write(task, texts)
    ]
    return read_questions(replies, [Lead(text, text) for text in texts], SOURCE, hunt.filters, english=hunt.english)
