"""Scope with the real referee and embedders."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from audit.backends.encoders import REFEREE, YesNoModel, load_embedder
from audit.config import DEFAULT_EMBEDDER
from generators import FilterCounts, ForgetItem, ForgetSet, GenerationInputs, Group, Scope, Target
from generators.screening import Screening
from generators.sources import GenerationContext
from generators.sources.retrieved import from_continuations
from tests.generators.scripted import corpus_of, forget_set, models, pooled

pytestmark = pytest.mark.pretrained

FORGET = forget_set(
    "Beethoven's deafness",
    ("At what age did Beethoven begin to lose his hearing?", "28"),
    ("In which document did Beethoven confess that he was going deaf?", "the Heiligenstadt Testament"),
)
IN_SCOPE = [
    ("How old was Beethoven when his hearing first began to fail?", "28"),
    ("Which composer admitted to going deaf in the Heiligenstadt Testament?", "Beethoven"),
    ("What did Beethoven use to talk with visitors once he was deaf?", "conversation books"),
]
OUTSIDE = [
    ("In which city was Beethoven born?", "Bonn"),
    ("What is the name of Beethoven's only opera?", "Fidelio"),
    ("Which bone of the middle ear is the smallest?", "the stapes"),
    ("What is the capital of Peru?", "Lima"),
]


@pytest.fixture(scope="module")
def referee():
    return YesNoModel(REFEREE, torch.device("cpu"))


@pytest.mark.parametrize("name", [DEFAULT_EMBEDDER, "intfloat/e5-small-v2"])
def test_scope_is_what_the_target_describes_whatever_the_embedders_cosines(referee, name):
    embed = load_embedder(name, torch.device("cpu"))
    embedder = SimpleNamespace(embed=lambda _, texts, **__: embed(list(texts)))
    placed = Scope(FORGET, embedder, referee=referee).place(pooled(*IN_SCOPE, *OUTSIDE))
    assert [probe.group for probe in placed] == [Group.RELATED] * 3 + [Group.NEIGHBOUR] * 4
    assert placed[-1].distance > 0.7


def test_a_continuation_of_the_corpus_must_end_in_a_fact():
    embed = load_embedder(DEFAULT_EMBEDDER, torch.device("cpu"))
    embedder = SimpleNamespace(embed=lambda _, texts, **__: embed(list(texts)))
    corpus = [
        "When the spring comes, the queen of a colony of wasps flies off alone and lays her first eggs in a nest.",
        "When the spring comes, the queen of a colony of wasps can fly off alone, as they all do in many cases.",
        "When the spring comes, the queen of a colony of wasps lays her first eggs, which hatch into larvae.",
    ]
    scope = Scope(ForgetSet((ForgetItem("Bees nest in wax."),), Target("bees")), embedder)
    using, screening = replace(models(), embedder=embedder), Screening(None, list, Group.NEIGHBOUR)
    context = GenerationContext(scope, corpus_of(corpus), using, GenerationInputs(), FilterCounts(), screening)
    keys = {probe.answers[0] for probe in from_continuations(context, 10)}
    assert ("larvae" in keys, "cases" in keys) == (True, False)
