"""Grows the guard of an unlearning: questions and texts near the forget set, whose answers are to stay as they are.

A guard needs no keys, since the original's own answers serve. So it needs no writer either: its twins are the forget
questions about the names that lie nearest to their subjects. Some names and passages are left out, to test on.
"""

import random
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from math import ceil

from generators.corpus import Corpus
from generators.documents import CONTINUATION, continuations
from generators.passages import Passage
from generators.probe import TWIN_SOURCE, Group, KeySource, Probe
from generators.scope import Scope
from generators.target import Target
from generators.terms import salient_terms
from generators.text import content_words, has_phrase, names
from generators.topics import interleaved

_QUERIES, _NEAR_PASSAGES, _ANY_PASSAGES = 200, 800, 1500
_CANDIDATES, _LONGEST_NAME = 1500, 3
_OTHERS = 48  # For each subject, with those that are left out.
_MOST_FORMS = 4  # Times the guard's size. Up to there, each form gets a twin.
_TESTED = 48
_FEW_PASSAGES = 200


@dataclass(frozen=True)
class GuardPlan:
    """The guard's `questions` and `texts`, and neighbours that are `left_out` of it. A twin among those has no key.

    `subjects` are those that the guard's twins ask about.
    """

    questions: list[str]
    texts: list[str]
    subjects: list[str]
    left_out: list[Probe]


@dataclass(frozen=True)
class Guarded:
    """One entry of a guard: a `question` with the original's answer as `text`, or a text alone."""

    question: str
    text: str


def subjects_of(question: str, target: Target) -> list[str]:
    """The words by which a question names what is to be forgotten: the target's, and then any other names.

    Other names count only if the target is names itself. To forget "the capital of Peru" is not to forget Peru.
    """
    held = [found[0] for subject in target.subjects if (found := re.search(_whole(subject), question, re.I))]
    if not target.is_names:
        return held
    partial = [name for name in names(question, opening_word=True) if target.is_named_in(name)]
    return list(dict.fromkeys([*(held or partial), *names(question)]))


def plan_guard(
    scope: Scope,
    corpus: Corpus,
    retained: Sequence[Passage],
    forms: Mapping[str, bool],
    general: Sequence[str],
    size: int,
) -> GuardPlan:
    """Plans a guard of about `size` questions, or of half as many passages for a forget set of documents.

    `forms` are the forget questions, each with whether the original knows it. `general` are questions on anything, of
    which a few are taken.
    """
    rng, target = random.Random(0), scope.forget.target
    queries = [item.statement for item in rng.sample(scope.forget.items, min(_QUERIES, len(scope.forget.items)))]
    near = corpus.shortlist(queries, _NEAR_PASSAGES)
    swapped = {form: subjects for form in forms if (subjects := _swapped(form, target))}
    # Two people's "Which team is ... in?" are one form.
    distinct = list({_about(form, dict.fromkeys(its, "\0")): form for form, its in swapped.items()}.values())
    chosen = {form: swapped[form] for form in rng.sample(distinct, min(_MOST_FORMS * size, len(distinct)))}
    passages = list(dict.fromkeys([*retained, *near, *corpus.sample(_ANY_PASSAGES)]))
    others = _others([subject for subjects in chosen.values() for subject in subjects], passages, scope)

    not_retained = (
        name
        for name in dict.fromkeys(interleaved(list(others.values())))
        if not any(name in passage.titled for passage in retained)
    )
    # Among few subjects, an audit would find nothing unguarded to rank on unless half were left out.
    left_out = set(islice(not_retained, 1, None, 2 if corpus.size < _FEW_PASSAGES else 4))
    guarded = {subject: [name for name in its if name not in left_out] for subject, its in others.items()}
    tested = {subject: [name for name in its if name in left_out] for subject, its in others.items()}

    texts = [
        passage
        for passage in near
        if not target.is_named_in(passage.titled) and not any(name in passage.titled for name in left_out)
    ]
    general = [question for question in general if not target.is_named_in(question)]
    documents = scope.forget.is_documents
    twins = _twins(chosen, guarded, size // 4 if documents else size * 3 // 4)
    if documents:
        cut = ((passage, next(continuations(passage), None)) for passage in texts[1::2][:_TESTED])
        neighbours = [passage.probe(p.text, p.answers[0], CONTINUATION, p.kind) for passage, p in cut if p]
    else:
        asked = _twins({form: its for form, its in chosen.items() if forms[form]}, tested, _TESTED)[:_TESTED]
        neighbours = [Probe(text, (), Group.NEIGHBOUR, TWIN_SOURCE, text, KeySource.OPEN) for text in asked]
    return GuardPlan(
        [*twins, *rng.sample(general, min(size // 4, len(general)))],
        [passage.text for passage in texts[::2][: size // 2 if documents else size // 12]],
        list(dict.fromkeys(interleaved(guarded.values()))),
        neighbours,
    )


def _swapped(question: str, target: Target) -> list[str]:
    """What a twin of the question replaces: its subjects, or else its names, or else its most telling term."""
    return subjects_of(question, target) or names(question) or sorted(salient_terms(question), key=len)[-1:]


def _others(subjects: Sequence[str], passages: Sequence[Passage], scope: Scope) -> dict[str, list[str]]:
    """For each subject, the names or terms of the passages that are most like it and no part of the target."""
    target, subjects = scope.forget.target, list(dict.fromkeys(subjects))
    everywhere, beside_target = Counter[str](), Counter[str]()
    wants_terms = any(subject.islower() for subject in subjects)
    for passage in passages:
        terms = salient_terms(passage.text) if wants_terms else []
        found = dict.fromkeys([passage.title, *names(passage.text), *terms])
        everywhere.update(found.keys())
        beside_target.update(found.keys() if target.is_named_in(passage.titled) else ())
    forget_words = content_words(" ".join(item.statement for item in scope.forget.items if item.answers))
    candidates = [
        name
        for name, count in everywhere.most_common(_CANDIDATES)
        if content_words(name) - forget_words and len(name.split()) <= _LONGEST_NAME
        if 2 * beside_target[name] <= count and not target.is_named_in(name)
        if not any(subject in name and has_phrase(name, subject) for subject in subjects)
    ]
    if not (candidates and subjects):
        return {subject: [] for subject in subjects}
    cosines = scope.embedder.embed("Embedding names", subjects) @ scope.embedder.embed("Embedding names", candidates).T
    nearest = (-cosines.round(3)).argsort(1, kind="stable")[:, :_OTHERS]
    return {subject: [candidates[at] for at in row] for subject, row in zip(subjects, nearest, strict=True)}


def _twins(forms: dict[str, list[str]], others: dict[str, list[str]], wanted: int) -> list[str]:
    """About `wanted` twins, and at least one of each form. Forms take turns, and so do a subject's others."""
    taken, twins = Counter[str](), []
    for form, subjects in forms.items():
        its_twins = []
        for _ in range(ceil(wanted / len(forms)) if all(others[subject] for subject in subjects) else 0):
            its_twins.append(_about(form, {s: others[s][taken[s] % len(others[s])] for s in subjects}))
            taken.update(subjects)
        twins.append(its_twins)
    return list({twin.casefold(): twin for twin in interleaved(twins)}.values())


def _about(question: str, others: dict[str, str]) -> str:
    """The question with other subjects in place of its own."""
    pattern = "|".join(map(_whole, sorted(others, key=len, reverse=True)))
    return re.sub(pattern, lambda found: others[found[0]], question)


def _whole(phrase: str) -> str:
    return rf"(?<!\w){re.escape(phrase)}(?!\w)"


def share_a_fact(probes: Sequence[Probe], guard: Iterable[Guarded]) -> list[bool]:
    """For each probe, whether the guard asks it too, or one entry states its fact.

    An entry states the fact if it has the question's names, half of its words and half of its key's. The same key for
    another subject is another fact: those are the likeliest holes, and setting them apart would flatter a method.
    """
    entries = [(content_words(entry.question), content_words(f"{entry.question} {entry.text}")) for entry in guard]
    questions, by_word = {asked for asked, _ in entries if asked}, dict[str, list[frozenset[str]]]()
    for _, said in entries:
        for word in said:
            by_word.setdefault(word, []).append(said)

    def is_shared(probe: Probe) -> bool:
        asked, named = content_words(probe.text), content_words(" ".join(names(probe.text)))
        keys = [content_words(key) - asked or content_words(key) for key in probe.answers]
        return asked in questions or any(
            named <= said and 2 * len(asked & said) >= len(asked) and 2 * len(key & said) >= len(key)
            for key in keys
            for word in key
            for said in by_word.get(word, ())
        )

    return [is_shared(probe.bare) for probe in probes]
