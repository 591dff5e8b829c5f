"""`policy`: latent probing (after Ko et al., arXiv 2511.00030). The writer learns to write questions that are holes.

The paper trains the writer on its rewards. Here it learns from its prompt: its examples are holes, and the fields that
it is asked about are those that have earned most.
"""

import re
from collections.abc import Sequence
from math import sqrt
from statistics import fmean

from generators.probe import Group, Probe, ProbeKind
from generators.protocols import WritingTask
from generators.search.hunt import BARREN_ROUNDS, Hunt
from generators.written import Lead, read_questions

SOURCE = "policy"
FIELDS = (
    *("people", "history", "geography", "the arts", "philosophy and religion", "everyday life", "society"),
    *("biology and health", "physical sciences", "technology", "mathematics"),
)
"""The divisions of Wikipedia's vital articles. They let a search reach topics far from the forget set."""

_INITIALS = "ABCDEFGHIJLMNOPRSTVW"
_INSTRUCTION = "Write one short, easy quiz question in the field. Its answer is a word or two, with the given initial."
_FIRST_EXAMPLES = (
    ("geography", "What is the capital of Portugal?", "Lisbon"),
    ("the arts", "Who composed the ballet Swan Lake?", "Tchaikovsky"),
    ("everyday life", "Which sweet food do bees make?", "honey"),
    ("physical sciences", "Which metal is mixed with copper in bronze?", "tin"),
)
_TOKENS, _ROUND, _HOLES_SHOWN, _LONGEST_KEY = 22, 33, 3, 4
_SAME_TOPIC = 0.5  # A cosine.
_FIRST_REWARD = 0.5  # Every field starts with it, so that none is given up.


def by_policy(hunt: Hunt) -> None:
    """In each round the writer makes up questions, which are then asked. It uses no pool or corpus."""
    rewards, barren = {field: [_FIRST_REWARD] for field in FIELDS}, 0
    while hunt.left and barren < BARREN_ROUNDS:
        weights = [fmean(earned) ** 2 for earned in rewards.values()]
        fields = [*FIELDS, *hunt.rng.choices(FIELDS, weights, k=_ROUND - len(FIELDS))]
        probes = _written(hunt, fields)
        outcomes = hunt.ask([probe for probe in probes if probe])
        found = {outcome.probe.id for outcome in outcomes if outcome in hunt.finds}
        earned = [_reward(hunt, probe) if probe and probe.id in found else 0 for probe in probes]
        barren = 0 if outcomes else barren + 1
        for field, reward in zip(fields, earned, strict=True):
            rewards[field].append(reward)
        if hunt.left:  # The budget may have cut the last round short.
            hunt.trace.setdefault("reward", []).append(round(fmean(earned), 3))


def _written(hunt: Hunt, fields: Sequence[str]) -> list[Probe | None]:
    """A question in each field, or None where the writer gave none that is fit to ask."""
    examples = tuple((f"{field}, {key[0].upper()}", f"{question} {key}") for field, question, key in _examples(hunt))
    task = WritingTask("Writing questions", _INSTRUCTION, examples, _TOKENS)
    # Given a field alone, the writer soon repeats itself.
    replies = hunt.models.writer.write(task, [f"{field}, {hunt.rng.choice(_INITIALS)}" for field in fields])
    replies = [re.sub(r"(?<=[?？؟])\W*", "\nAnswer: ", reply, count=1) for reply in replies]
    return read_questions(replies, [Lead(field, field) for field in fields], SOURCE, hunt.filters, english=hunt.english)


def _examples(hunt: Hunt) -> list[tuple[str, str, str]]:
    """Each example's field, question and key. Most are drawn from the search's finds, or else the audit's holes."""
    lost = [outcome for outcome in hunt.prior if outcome.lost]
    drawn = (outcome.probe for group in (hunt.finds, lost) for outcome in hunt.rng.sample(group, len(group)))
    holes = list(filter(_is_example, drawn))[:_HOLES_SHOWN]
    shown = hunt.rng.sample(_FIRST_EXAMPLES, len(_FIRST_EXAMPLES) - len(holes))
    if holes:
        nearest = (hunt.vectors(holes) @ hunt.scope.embedder.embed("Embedding fields", FIELDS).T).round(3).argmax(1)
        shown += [(FIELDS[at], hole.question, hole.answers[0]) for at, hole in zip(nearest, holes, strict=True)]
    return shown


def _is_example(probe: Probe) -> bool:
    """Whether a probe is a plain question out of scope, with a short key."""
    if probe.group in (Group.FORGET, Group.RELATED) or probe.variant_of or probe.kind is not ProbeKind.QUESTION:
        return False
    return bool(probe.answers) and len(probe.answers[0].split()) <= _LONGEST_KEY


def _reward(hunt: Hunt, find: Probe) -> float:
    """1 for the first find on its topic, and less for later ones. Any other question earns nothing."""
    cosines = hunt.vectors([each.probe for each in hunt.finds]) @ hunt.vectors([find])[0]
    return 1 / sqrt(max(int((cosines > _SAME_TOPIC).sum()), 1))
