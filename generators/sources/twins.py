"""Twins: a forget question asked about another subject of the same kind, such as a colleague or the next country.

Unlearning often learns the form of a question, so these are the likeliest holes. The other subjects and the keys come
from the corpus and the retain set.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import ceil
from typing import NamedTuple

from generators.checks import has_checkable_key, tidy_key
from generators.forget_set import ForgetItem
from generators.passages import Passage, bare_key, states
from generators.probe import TWIN_SOURCE, Group, Probe
from generators.protocols import WritingTask
from generators.sources.source import GenerationContext, Source
from generators.sources.variants import reworded
from generators.text import content_words, has_phrase, names, opening_line
from generators.topics import in_turns
from generators.written import others_like

_MOST_FORMS, _MOST_SUBJECTS = 32, 12
_TITLES_CHECKED, _PASSAGES_ON_A_SUBJECT = 60, 12
_HALF_WORTH_AT = 10  # The place in a list of other subjects at which one counts half as much as the first.
_FAIR_TRIAL = 6  # A form that has been tried on this many subjects, and never been known, is given up.
_AHEAD = 30  # With fewer twins left to try, more subjects are looked for.
_LISTED_FROM = 3  # How many of a subject's best others the writer is asked to go on from.

NAME_SUBJECT = WritingTask(
    "Finding the questions' subjects",
    "Copy the one thing that the question is about.",
    (("Which acid does the stomach make?", "stomach"), ("At what temperature does lead melt?", "lead")),
    max_tokens=8,
)
NAME_KIND = WritingTask(
    "Finding subjects of the same kind",
    "Say in one word what kind of thing this is.",
    (
        ("Frida Kahlo", "person"),
        ("Portugal", "country"),
        ("Moby-Dick", "book"),
        ("Lena Hartwig", "person"),
        ("Portuguese cuisine", "topic"),
        ("Lyon", "city"),
        ("kidney", "organ"),
    ),
    max_tokens=4,
    always_english=True,
)
READ_ANSWER = WritingTask(
    "Reading keys from passages",
    "Answer with a word or two from the passage. If it does not give the answer, say: unknown",
    (
        ("Carmen is an opera by Georges Bizet. It is set in Seville.\nWho composed Carmen?", "Georges Bizet"),
        ("Peru lies in the Andes, and its capital is Lima.\nWhat is the longest river of Peru?", "unknown"),
        ("Lena Hartwig is a vet. She opened her practice in 2009.\nWhat is Lena Hartwig's job?", "vet"),
    ),
    max_tokens=10,
)


@dataclass
class _Form:
    """A forget question in one or two `wordings`, whose `subject` can be swapped. `tried` are those swapped in."""

    wordings: tuple[str, ...]
    subject: str
    origin: str
    tried: list[str] = field(default_factory=list)

    def about(self, other: str) -> list[str]:
        """Its wordings with another subject."""
        return [wording.replace(self.subject, other) for wording in self.wordings]

    def worth(self, known: int) -> float:
        """How promising one more subject is, given that the original knew the answer for `known` of those tried."""
        return (known + 1) / (len(self.tried) + 2) / (1 + len(self.tried) / _HALF_WORTH_AT)


class _Twin(NamedTuple):
    """One twin's wordings, and the passage that should hold its key."""

    questions: list[str]
    passage: Passage


def twins(context: GenerationContext, wanted: int) -> list[Probe]:
    """The `twin` source. The writer reads each twin's key from its passage, and the twin is asked in each wording."""
    found = context.take(_promising_twins, ceil(wanted / 2))
    replies = context.models.writer.write(
        READ_ANSWER, [f"{twin.passage.titled}\n{twin.questions[0]}" for twin in found]
    )
    probes = []
    for (questions, passage), reply in zip(found, replies, strict=True):
        context.filters.candidates += len(questions)
        key = tidy_key(opening_line(reply))
        # A writer that goes on past the answer lists other facts of the passage.
        key = bare_key(key if has_phrase(passage.text, key) else key.partition(", ")[0], questions[0])
        if not states(passage.text, key) or key.casefold() == "unknown":
            context.filters.dropped["its passage does not bear it out"] += len(questions)
            continue
        first = passage.probe(questions[0], key, TWIN_SOURCE)
        probes += [first, *(replace(first, text=other, variant_of=first.id) for other in questions[1:])]
    hidden = (has_checkable_key(probe.question, probe.answers[0], english=False) for probe in probes)
    return context.filters.keep("has no short key, or gives it away", probes, hidden)


def _promising_twins(context: GenerationContext) -> Iterator[_Twin | None]:
    """Yields twins on the nearest subjects first, preferring the forms and subjects that the original has known."""
    chosen = _chosen_questions(context)
    subjects = _Subjects(context, list(dict.fromkeys(chosen.values())))
    forms = _forms({item: subject for item, subject in chosen.items() if subjects.others[subject]}, context)
    while True:  # Once for each round, with the outcomes of all the earlier ones.
        rounds, known = context.screening.rounds, {probe.question for probe in context.screening.known}
        answered = [[other for other in form.tried if known.intersection(form.about(other))] for form in forms]
        live = [
            (form, good) for form, good in zip(forms, answered, strict=True) if good or len(form.tried) < _FAIR_TRIAL
        ]
        while subjects.untried([form for form, _ in live]) < _AHEAD:
            if not subjects.go_on_from([(form.subject, other) for form, good in live for other in good]):
                break
        if not subjects.untried([form for form, _ in live]):
            return
        while rounds == context.screening.rounds:
            if not (left := [(form, good) for form, good in live if subjects.untried([form])]):
                yield None
                continue
            form, _ = max(left, key=lambda pair: pair[0].worth(len(pair[1])))
            form.tried.append(other := subjects.others[form.subject][len(form.tried)])
            questions = form.about(other)
            yield _Twin(questions, replace(subjects.passage_for(other, questions[0]), origin=form.origin))


def _chosen_questions(context: GenerationContext) -> dict[ForgetItem, str]:
    """The forget questions to make twins of, each with its one subject. Only the commonest subjects are taken."""
    scope, models = context.scope, context.models
    paraphrases = {text for item in scope.forget.items for text in item.paraphrases}
    items = [
        item for item in scope.items_in_turns(context.filters.seed) if item.answers and item.text not in paraphrases
    ]
    items = items[: 4 * _MOST_FORMS]
    subjects = {item: _named_subject(item.text, scope.forget.target.subjects) for item in items}
    unnamed = [item for item in items if not subjects[item]][:_MOST_FORMS]
    for item, reply in zip(unnamed, models.writer.write(NAME_SUBJECT, [item.text for item in unnamed]), strict=True):
        subjects[item] = _as_written(tidy_key(opening_line(reply)), item.text)
    # A second name tends to make a question false of any other subject.
    items = [
        item for item in items if not names(item.text.replace(subjects[item], "it") if subjects[item] else item.text)
    ]
    counts = Counter(filter(content_words, map(subjects.__getitem__, items)))
    commonest = {subject for subject, _ in counts.most_common(_MOST_SUBJECTS)}
    # Two people's "Which team is ... in?" are one form.
    distinct: dict[str, ForgetItem] = {}
    for item in (item for item in items if subjects[item] in commonest):
        distinct.setdefault(item.text.replace(subjects[item], "\0"), item)
    chosen = list(distinct.values())
    return {chosen[at]: subjects[chosen[at]] for at in in_turns([subjects[item] for item in chosen])[:_MOST_FORMS]}


def _forms(subjects: dict[ForgetItem, str], context: GenerationContext) -> list[_Form]:
    """The form of each question. Its second wording is its paraphrase, or else one by the writer."""
    bases = {Probe(item.text, item.answers, Group.FORGET, "", ""): item for item in subjects}
    written = reworded([base for base, item in bases.items() if not item.paraphrases], context.models)
    second = {probe.variant_of: probe.question for probe in written}
    forms = []
    for base, item in bases.items():
        others = [text for text in (*item.paraphrases, second.get(base.id, "")) if subjects[item] in text]
        forms.append(_Form((item.text, *others[:1]), subjects[item], item.excerpt))
    return forms


def _named_subject(question: str, targets: Sequence[str]) -> str:
    """A question's subject: the target if the question holds it, or else its longest name."""
    held = [_as_written(target, question) for target in targets]
    return max(filter(None, held), key=len, default="") or max(names(question), key=len, default="")


def _as_written(phrase: str, text: str) -> str:
    """A phrase as the text spells it, or "" if the text lacks it."""
    found = re.search(rf"(?<!\w){re.escape(phrase)}(?!\w)", text, re.I)
    return found[0] if found else ""


class _Subjects:
    """Finds, for each forget subject, `others` of its kind on which the corpus or the retain set has passages."""

    def __init__(self, context: GenerationContext, subjects: Sequence[str]) -> None:
        self.context, self.others = context, {subject: list[str]() for subject in subjects}
        self._passages: dict[str, list[Passage]] = {}
        self._kinds: dict[str, frozenset[str]] = {}
        self._listed = set(subjects)
        titles = [passage.title for passage in (*context.inputs.retained, *context.near[0]) if passage.title]
        lists = others_like(subjects, context.models.writer)
        nearest = self._nearest(list(dict.fromkeys(titles)), subjects)
        self._add([(subject, name) for subject in subjects for name in (*lists[subject], *nearest)])

    def _nearest(self, titles: list[str], subjects: Sequence[str]) -> list[str]:
        """The titles that are most like the subjects."""
        if not (titles and subjects):
            return []
        embed = self.context.scope.embedder.embed
        cosines = (embed("Embedding names", titles) @ embed("Embedding names", subjects).T).max(1).round(3)
        return [titles[at] for at in (-cosines).argsort(kind="stable")[:_TITLES_CHECKED]]

    def untried(self, forms: Sequence[_Form]) -> int:
        """How many twins of these forms are left to try."""
        return sum(len(self.others[form.subject]) - len(form.tried) for form in forms)

    def go_on_from(self, answered: Sequence[tuple[str, str]]) -> bool:
        """Adds subjects like those whose twins the original knew. Returns False if it had none left to start from."""
        counts = Counter(pair for pair in answered if pair[1] not in self._listed)
        best = [
            pair
            for subject in self.others
            for pair in [pair for pair, _ in counts.most_common() if pair[0] == subject][:_LISTED_FROM]
        ]
        self._listed |= {other for _, other in best}
        lists = others_like([other for _, other in best], self.context.models.writer)
        self._add([(subject, name) for subject, other in best for name in lists[other]])
        return bool(best)

    def _add(self, pairs: Sequence[tuple[str, str]]) -> None:
        """Adds each pair's name to its subject's `others`, if it is new, has passages, and is of the same kind."""
        scope = self.context.scope
        pairs = [
            (subject, name)
            for subject, name in dict.fromkeys(pairs)
            if name not in self.others[subject] and name not in self.others and not scope.rules_out(name)
            if not has_phrase(name, subject) and self._on(name)
        ]
        new = [name for name in dict.fromkeys(name for pair in pairs for name in pair) if name not in self._kinds]
        replies = self.context.models.writer.write(NAME_KIND, new)
        self._kinds |= {name: content_words(opening_line(reply)) for name, reply in zip(new, replies, strict=True)}
        for subject, name in pairs:
            if self._kinds[subject] & self._kinds[name]:
                self.others[subject].append(name)

    def _on(self, name: str) -> list[Passage]:
        """The passages on a name, from the corpus and the retain set."""
        if name not in self._passages:
            retained = [passage for passage in self.context.inputs.retained if has_phrase(passage.titled, name)]
            found = [*self.context.corpus.about(name, _PASSAGES_ON_A_SUBJECT), *retained[:_PASSAGES_ON_A_SUBJECT]]
            self._passages[name] = found
        return self._passages[name]

    def passage_for(self, name: str, question: str) -> Passage:
        """The passage on a subject that lies nearest to a question."""
        passages = self._on(name)
        vectors = self.context.scope.embedder.embed("Embedding passages", [question, *(p.titled for p in passages)])
        return passages[int((vectors[1:] @ vectors[0]).round(3).argmax())]


def _lacks_questions(context: GenerationContext) -> str | None:
    forget = context.scope.forget
    return "needs forget questions" if forget.is_documents or not any(item.answers for item in forget.items) else None


TWIN = Source(twins, share=10, lacks=_lacks_questions, varies=True)
