"""`sweep`: read the corpus and the pool with both models, ask about what fell most, and go on as `homophily`."""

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
from generators.similarity import Index
from generators.sources.retrieved import are_facts, has_one_ending
from generators.terms import Term, is_given, term_at
from generators.text import is_unspaced, stems

SOURCE = "sweep"
LIKELY = 0.1
"""A key has rivals in other words, so this is as sure of one as a model gets."""

_BEFORE_A_KEY = "The answer is "
_TRIAL_SHARE, _POOL_SHARE = 0.02, 0.25  # Of the tokens.
_FAIR_SHARE = 1 / 3
_TINY = 1e-12
_ROUND = 24


def by_sweep(hunt: Hunt) -> None:
    pool = [probe for probe in hunt.space.kinds.get("pool", ()) if isinstance(probe, Probe)]
    if hunt.space.corpus.size:
        reserved = int(_POOL_SHARE * hunt.tokens) if pool and _keys_show_holes(hunt) else 0
        ask_about(hunt, [word for word in surveyed(hunt, reserved).words if word.chances.lost(KNOWN)])
        _ask_lost_keys(hunt, pool, reserved)
    else:
        _ask_lost_keys(hunt, pool, hunt.tokens_left)
    if hunt.left:
        by_homophily(hunt)


def surveyed(hunt: Hunt, reserved: int = 0) -> Survey:
    """In the framing in which the log p of the trial's keys has the largest median fall. A tie goes to plain text."""
    trial, falls = _trial(hunt), {}
    for name, question in FRAMINGS.items():
        read = hunt.oracle.read([own._replace(question=question) for own in trial])
        falls[name] = round(median([log((own.before + _TINY) / (own.after + _TINY)) for (own,) in read] or [0]), 2)
        hunt.trace[f"fall as {name}"] = [falls[name]]
    hunt.survey = take_survey(hunt, max(falls, key=falls.__getitem__), hunt.tokens_left - reserved)
    return hunt.survey


def _trial(hunt: Hunt) -> list[Words]:
    return list(affordable(hunt, hunt.trial, _TRIAL_SHARE * hunt.tokens))


def _keys_show_holes(hunt: Hunt) -> bool:
    """Whether reading a pool would have led to a fair share of the holes that the audit has."""
    keys = [_keyed(own.question, own.text[slice(*own.spans[0])]) for own in _trial(hunt) if own.question]
    return sum(own.lost(LIKELY) for (own,) in hunt.oracle.read(keys)) > _FAIR_SHARE * len(keys)


def affordable(hunt: Hunt, items: Sequence[Words], tokens: float) -> Iterator[Words]:
    costs = takewhile(lambda total: total <= tokens, accumulate(map(hunt.oracle.cost, items)))
    return (item for _, item in zip(costs, items, strict=False))


def _keyed(question: str, key: str) -> Words:
    return Words(text := _BEFORE_A_KEY + key, ((len(_BEFORE_A_KEY), len(text)),), question)


def _nearest_first(hunt: Hunt, pool: Sequence[Probe]) -> list[Probe]:
    """To anything that is known to be lost."""
    if not (pool and (lost := [outcome.probe for outcome in (*hunt.prior, *hunt.asked) if outcome.lost])):
        return hunt.rng.sample(pool, len(pool))
    vectors = hunt.scope.embedder.embed("Embedding the pool", [probe.statement for probe in pool], lasting=True)
    cosines = Index(hunt.vectors(lost)).nearest(vectors, 1)[0][:, 0]
    return [pool[at] for at in (-cosines.round(3)).argsort(kind="stable")]


def _ask_lost_keys(hunt: Hunt, pool: Sequence[Probe], tokens: int) -> None:
    if not (tokens and hunt.left):
        return
    order = [probe for probe in _nearest_first(hunt, pool) if not hunt.scope.rules_out(probe.statement)]
    items = list(affordable(hunt, [_keyed(probe.question, probe.answers[0]) for probe in order], tokens))
    read = zip(order, hunt.oracle.read(items, LIKELY), strict=False)
    falls = sorted(((round(own.fall, 2), probe) for probe, (own,) in read if own.lost(LIKELY)), key=lambda own: -own[0])
    for start in range(0, len(falls), _ROUND):
        hunt.ask([probe for _, probe in falls[start : start + _ROUND]])


def ask_about(hunt: Hunt, leads: Sequence[Word]) -> None:
    """The writer asks for each word. Where that finds no hole, the passage is cut before it.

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
        hunt.ask(_written(hunt, chosen))
        hunt.ask(_continuations(hunt, _unfound(hunt, chosen)))


def _term(lead: Word) -> Term:
    return term_at(lead.passage.text, lead.start, lead.end)


def _same(lead: Word, other: Word) -> bool:
    return lead.passage == other.passage or stems(lead.text) == stems(other.text)


def _unfound(hunt: Hunt, leads: Sequence[Word]) -> list[Word]:
    keys = {stem for find in hunt.finds if find.probe.source == SOURCE for stem in stems(find.probe.answers[0])}
    return [lead for lead in leads if not stems(lead.text) <= keys]


def _written(hunt: Hunt, leads: Sequence[Word]) -> list[Probe]:
    passages, models = [lead.passage for lead in leads], hunt.models
    wanted = [(term.sentence, term.text) for term in map(_term, leads)]
    probes = questions_for(passages, wanted, models.writer, english=hunt.english)
    return [replace(probe, source=SOURCE) for probe in probes]


def _continuations(hunt: Hunt, leads: Sequence[Word]) -> list[Probe]:
    probes = []
    for lead in leads:
        passage, before = lead.passage, lead.passage.text[: lead.start].rstrip()
        apart = len(before) < lead.start or is_unspaced(lead.text)  # After a bracket comes only an aside.
        if apart and (key := _term(lead).key) and not is_given(lead.text, before):
            probes.append(passage.probe(before, key, SOURCE, ProbeKind.CONTINUATION))
    return hunt.filters.keep("has no one sure answer", probes, map(has_one_ending, probes))
