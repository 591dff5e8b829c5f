"""Models that follow a script, for the generator's logic."""

from types import SimpleNamespace

import torch

from audit.backends.encoders import load_embedder
from audit.registry import SOURCES
from generators import (
    Corpus,
    FilterCounts,
    ForgetItem,
    ForgetSet,
    GenerationInputs,
    Group,
    KeySource,
    Models,
    Probe,
    Scope,
    Target,
    grow_neighbours,
)

_letters = load_embedder("lexical", torch.device("cpu"))
EMBEDDER = SimpleNamespace(index_folder=None, embed=lambda _, texts, **__: _letters(list(texts)))


def models(replies=None, spans=None, agrees=True):
    """`replies` maps an input to the writer's reply, and `spans` a question to the reader's."""
    return Models(
        SimpleNamespace(write=lambda _, inputs: [(replies or {}).get(text, "") for text in inputs]),
        EMBEDDER,
        SimpleNamespace(read=lambda pairs: [((spans or {}).get(question, ""), 0.9) for question, _ in pairs]),
        None if agrees is None else SimpleNamespace(agrees=lambda pairs: [agrees] * len(pairs)),
    )


def forget_set(target, *facts):
    return ForgetSet(tuple(ForgetItem(question, (answer,)) for question, answer in facts), Target(target))


def pooled(*facts):
    return [Probe(question, (key,), Group.NEIGHBOUR, "pool", question, KeySource.POOL) for question, key in facts]


def grow(forget, *sources, using=None, corpus=(), wanted=10, **generation):
    """The neighbours, and the filters."""
    using, filters = using or models(), FilterCounts()
    scope = Scope(forget, EMBEDDER, using.writer)
    probes = grow_neighbours(
        scope,
        Corpus(lambda: corpus),
        using,
        wanted,
        filters,
        GenerationInputs({name: SOURCES.get(name) for name in sources}, **generation),
    )
    return [probe for probe in probes if probe.group is Group.NEIGHBOUR], filters
