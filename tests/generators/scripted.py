"""Models that follow a script, for the generator's logic."""

from types import SimpleNamespace

import torch

from audit.backends.encoders import load_embedder
from audit.inputs import Document
from audit.registry import SOURCES
from generators import (
    Corpus,
    FilterCounts,
    ForgetItem,
    ForgetSet,
    GenerationInputs,
    Goal,
    Group,
    KeySource,
    Models,
    Probe,
    Scope,
    Target,
    grow_neighbours,
)

_letters = load_embedder("lexical", torch.device("cpu"))
EMBEDDER = SimpleNamespace(embed=lambda _, texts, **__: _letters(list(texts)))


def models(replies=None, knows=None, **more):
    """`replies` maps an input, or a task and an input, to the writer's reply. `knows` is the original."""
    replies = replies or {}

    def write(task, inputs):
        return [replies.get((task, text), replies.get(text, "")) for text in inputs]

    def known(probes):
        return list(map(knows, probes))

    original = knows and SimpleNamespace(answers_right=known, knows=known)
    return Models(SimpleNamespace(write=write), EMBEDDER, original, **more)


def corpus_of(texts):
    return Corpus(lambda: [text if isinstance(text, Document) else Document(text) for text in texts])


def forget_set(target, *facts):
    return ForgetSet(tuple(ForgetItem(question, (answer,)) for question, answer in facts), Target(target))


def pooled(*facts):
    return [Probe(question, (key,), Group.NEIGHBOUR, "pool", question, KeySource.POOL) for question, key in facts]


def growth_of(forget, *sources, using=None, corpus=(), wanted=10, needed=0, **generation):
    using, filters = using or models(), FilterCounts()
    inputs = GenerationInputs({name: SOURCES.get(name) for name in sources}, **generation)
    scope = Scope(forget, EMBEDDER, using.writer)
    return grow_neighbours(scope, corpus_of(corpus), using, Goal(wanted, needed), filters, inputs), filters


def grow(*arguments, **options):
    """The neighbours, and the filters."""
    growth, filters = growth_of(*arguments, **options)
    return [probe for probe in growth.probes if probe.group is Group.NEIGHBOUR], filters


def facts_of(probes):
    return {probe.question: probe.answers for probe in probes}
