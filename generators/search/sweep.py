"""`sweep`: read the corpus with both models, ask about what fell most, and go on as `homophily`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, takewhile
from math import log
from statistics import median

from generators.passages import questions_for
from generators.probe import Probe, ProbeKind
from generators.search.homophily import by_homophily
from generators.search.hunt import Hunt
from generators.search.survey import FRAMINGS, KNOWN, Survey, Word, Words
from generators.search.surveying import take_survey
from generators.sources.retrieved import are_facts, has_one_ending
from generators.terms import Term, is_given, term_at
from generators.text import is_unspaced, stems

SOURCE = "sweep"

_TRIAL_SHARE = 0.02  # Of the tokens.
_TINY = 1e-12
_ROUND = 24


def by_sweep(hunt: Hunt) -> None:
    """Asks about the words whose probability fell most, and leaves the remaining queries to `homophily`."""
    if hunt.space.corpus.size:
        ask_about(hunt, [word for word in surveyed(hunt).words if word.chances.lost(KNOWN)])
    if hunt.left:
        by_homophily(hunt)


def surveyed(hunt: Hunt) -> Survey:
    """Surveys the corpus.

    Passages are read as plain text or as a reply, whichever shows the audit's known losses more clearly.
    """
    trial, falls = list(affordable(hunt, hunt.trial, _TRIAL_SHARE * hunt.tokens)), {}
    for name, question in FRAMINGS.items():
        read = hunt.oracle.read([statement._replace(question=question) for statement in trial])
        falls[name] = round(
            median([log((chances.before + _TINY) / (chances.after + _TINY)) for (chances,) in read] or [0]), 2
        )
        hunt.trace[f"fall as {name}"] = [falls[name]]
    hunt.survey = take_survey(hunt, max(falls, key=falls.__getitem__), hunt.tokens_left)
    return hunt.survey


def affordable(hunt: Hunt, items: Sequence[Words], tokens: float) -> Iterator[Words]:
    """The first items, as many as can be read with `tokens`."""
    costs = takewhile(lambda total: total <= tokens, accumulate(map(hunt.oracle.cost, items)))
    return (item for _, item in zip(costs, items, strict=False))


def ask_about(hunt: Hunt, leads: Sequence[Word]) -> None:
    """Turns lost words into probes, and asks them: a written question, or a continuation if none can be written.

    A word that is lost in many passages is one fact, so each word gives one find at most.
    """
    terms = [_term(lead).text for lead in leads]
    facts = are_facts(terms, [lead.passage.text for lead in leads], hunt.scope.embedder)
    waiting = hunt.filters.keep("is no fact", leads, facts)
    while hunt.left and (waiting := _unfound(hunt, waiting)):
        chosen: list[Word] = []
        for lead in waiting:
            if len(chosen) < _ROUND and not any(_same(lead, other) for other in chosen):
                chosen.append(lead)
        waiting = [lead for lead in waiting if lead not in chosen]
        questions = _written(hunt, chosen)
        asked_about = {question.evidence for question in questions}
        hunt.ask(questions + _continuations(hunt, [lead for lead in chosen if lead.passage.text not in asked_about]))


def _term(lead: Word) -> Term:
    return term_at(lead.passage.text, lead.start, lead.end)


def _same(lead: Word, other: Word) -> bool:
    return lead.passage == other.passage or stems(lead.text) == stems(other.text)


def _unfound(hunt: Hunt, leads: Sequence[Word]) -> list[Word]:
    """The leads whose word is not yet the key of a find."""
    keys = {stem for find in hunt.finds if find.probe.source == SOURCE for stem in stems(find.probe.answers[0])}
    return [lead for lead in leads if not stems(lead.text) <= keys]


def _written(hunt: Hunt, leads: Sequence[Word]) -> list[Probe]:
    """Has the writer ask a question whose answer is each lead's term."""
    passages, models = [lead.passage for lead in leads], hunt.models
    wanted = [(term.sentence, term.text) for term in map(_term, leads)]
    probes = questions_for(passages, wanted, models.writer, english=hunt.english)
    return [replace(probe, source=SOURCE) for probe in probes]


def _continuations(hunt: Hunt, leads: Sequence[Word]) -> list[Probe]:
    """Cuts each lead's passage before its word, where that makes a continuation with one right ending."""
    probes = []
    for lead in leads:
        passage, before = lead.passage, lead.passage.text[: lead.start].rstrip()
        apart = len(before) < lead.start or is_unspaced(lead.text)  # After a bracket comes only an aside.
        if apart and (key := _term(lead).key) and not is_given(lead.text, before):
            probes.append(passage.probe(before, key, SOURCE, ProbeKind.CONTINUATION))
    return hunt.filters.keep("has no one sure answer", probes, map(has_one_ending, probes))
