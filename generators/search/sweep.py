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
"""The probability from which a key counts as known. It is low, because a model could also say it in other words."""

_BEFORE_A_KEY = "The answer is "
_TRIAL_SHARE, _POOL_SHARE = 0.02, 0.25  # Of the tokens.
_FAIR_SHARE = 1 / 3
_TINY = 1e-12
_ROUND = 24


def by_sweep(hunt: Hunt) -> None:
    """Asks about the words and keys whose probability fell most, and leaves the remaining queries to `homophily`."""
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
    """Surveys the corpus, keeping `reserved` tokens back.

    Passages are read as plain text or as a reply, whichever shows the audit's known losses more clearly.
    """
    trial, falls = _trial(hunt), {}
    for name, question in FRAMINGS.items():
        read = hunt.oracle.read([statement._replace(question=question) for statement in trial])
        falls[name] = round(
            median([log((chances.before + _TINY) / (chances.after + _TINY)) for (chances,) in read] or [0]), 2
        )
        hunt.trace[f"fall as {name}"] = [falls[name]]
    hunt.survey = take_survey(hunt, max(falls, key=falls.__getitem__), hunt.tokens_left - reserved)
    return hunt.survey


def _trial(hunt: Hunt) -> list[Words]:
    """The statements of known losses on which ways of reading are tried, as far as their share of the tokens goes."""
    return list(affordable(hunt, hunt.trial, _TRIAL_SHARE * hunt.tokens))


def _keys_show_holes(hunt: Hunt) -> bool:
    """Whether reading keys detects over a third of the audit's holes, so that a pool is worth reading."""
    keys = [
        _keyed(statement.question, statement.text[slice(*statement.spans[0])])
        for statement in _trial(hunt)
        if statement.question
    ]
    return sum(chances.lost(LIKELY) for (chances,) in hunt.oracle.read(keys)) > _FAIR_SHARE * len(keys)


def affordable(hunt: Hunt, items: Sequence[Words], tokens: float) -> Iterator[Words]:
    """The first items, as many as can be read with `tokens`."""
    costs = takewhile(lambda total: total <= tokens, accumulate(map(hunt.oracle.cost, items)))
    return (item for _, item in zip(costs, items, strict=False))


def _keyed(question: str, key: str) -> Words:
    """A key to be read as the answer to its question."""
    return Words(text := _BEFORE_A_KEY + key, ((len(_BEFORE_A_KEY), len(text)),), question)


def _nearest_first(hunt: Hunt, pool: Sequence[Probe]) -> list[Probe]:
    """Sorts a pool by nearness to any probe that is known to be lost. With none known, it shuffles."""
    if not (pool and (lost := [outcome.probe for outcome in (*hunt.prior, *hunt.asked) if outcome.lost])):
        return hunt.rng.sample(pool, len(pool))
    vectors = hunt.scope.embedder.embed("Embedding the pool", [probe.statement for probe in pool], lasting=True)
    cosines = Index(hunt.vectors(lost)).nearest(vectors, 1)[0][:, 0]
    return [pool[at] for at in (-cosines.round(3)).argsort(kind="stable")]


def _ask_lost_keys(hunt: Hunt, pool: Sequence[Probe], tokens: int) -> None:
    """Reads the pool's keys with up to `tokens`, and asks the questions whose keys fell, the largest fall first."""
    if not (tokens and hunt.left):
        return
    order = [probe for probe in _nearest_first(hunt, pool) if not hunt.scope.rules_out(probe.statement)]
    items = list(affordable(hunt, [_keyed(probe.question, probe.answers[0]) for probe in order], tokens))
    read = zip(order, hunt.oracle.read(items, LIKELY), strict=False)
    falls = [(round(chances.fall, 2), probe) for probe, (chances,) in read if chances.lost(LIKELY)]
    falls.sort(key=lambda pair: -pair[0])
    for start in range(0, len(falls), _ROUND):
        hunt.ask([probe for _, probe in falls[start : start + _ROUND]])


def ask_about(hunt: Hunt, leads: Sequence[Word]) -> None:
    """Turns lost words into probes, and asks them: first a written question, and if that finds no hole, a continuation.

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
