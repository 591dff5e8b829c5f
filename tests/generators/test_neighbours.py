"""The generator's logic, with a scripted writer. tests/audit/commands/test_generate.py uses real models."""

from types import SimpleNamespace

import pytest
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
    Scope,
    Target,
    document_probes,
    grow_neighbours,
)
from generators.passages import Passage

# Passage -> the writer's reply, and the reader's span.
SCRIPT = {
    "Emma was written by Jane Austen.": ("Question: Who wrote Emma?\nAnswer: Austen", "Jane Austen"),
    "Jane Austen wrote Emma.": ("Question: Who wrote “Emma”?\nAnswer: Jane Austen", "Jane Austen"),
    "Persuasion is by Jane Austen.": ("Question: Who is Persuasion by?\nAnswer: Jane Austen", "Jane Austen"),
    "Lima is the capital of Peru.": ("Question: What is the capital of Peru?\nAnswer: Lima", "Lima"),
    "Oslo lies in Norway.": ("Question: Where does Oslo lie?\nAnswer: Sweden", "Norway"),
    "He was born in Ulm.": ("Question: Where was he born?\nAnswer: Ulm", "Ulm"),
    "Bread needs yeast.": ("Sorry, no.", ""),
    "Tides of Glass was written by a poet.": ("Question: Who wrote Tides of Glass?\nAnswer: a poet", "a poet"),
    "Orla Quist lives in Bergen.": ("Question: Where does Orla Quist live?\nAnswer: Bergen", "Bergen"),
}
REPLIES = {f"Passage: {passage}": reply for passage, (reply, _) in SCRIPT.items()} | {
    "Text: Which poet wrote Tides of Glass? a poet named Orla Quist": "poet, Orla Quist, volcano",
    "Topic: poet": "Question: Which poet wrote the Iliad?\nAnswer: Homer",
    "Question: Which poet wrote the Iliad?": "Homer",
}
FORGET = ForgetSet(
    (ForgetItem("Which poet wrote Tides of Glass?", ("a poet named Orla Quist",)),), Target("Orla Quist")
)


def scripted(agrees=None):
    embed = load_embedder("lexical", torch.device("cpu"))
    return Models(
        SimpleNamespace(write=lambda _, inputs: [REPLIES.get(text, "") for text in inputs]),
        SimpleNamespace(index_folder=None, embed=lambda _, texts, **__: embed(list(texts))),
        SimpleNamespace(read=lambda pairs: [(SCRIPT[passage][1], 0.9) for _, passage in pairs]),
        None if agrees is None else SimpleNamespace(agrees=lambda pairs: [agrees] * len(pairs)),
    )


def grow(models, wanted=20):
    filters = FilterCounts()
    scope, generation = (
        Scope(FORGET, models.embedder, models.writer),
        GenerationInputs({name: SOURCES.get(name) for name in ("passage", "key_term")}),
    )
    return grow_neighbours(scope, Corpus(SCRIPT.keys), models, wanted, filters, generation), filters


def test_every_candidate_is_kept_or_counted_under_the_step_that_dropped_it():
    probes, filters = grow(scripted())
    neighbours = {probe.answers[-1] for probe in probes if probe.group is Group.NEIGHBOUR}
    assert neighbours == {"Jane Austen", "Lima"}
    assert +filters.dropped == {
        "the writer gave no question and answer": 1,
        "does not stand alone": 1,
        "the reader found another answer": 1,
        "near-duplicate": 1,
        "in scope (kept as related)": 1,
    }
    assert filters.candidates == len(SCRIPT) - 1 == 3 + filters.dropped.total()


def test_a_reworded_forget_question_is_related_and_says_why():
    (related,) = [probe for probe in grow(scripted())[0] if probe.group is Group.RELATED]
    assert (related.question, related.note) == ("Who wrote Tides of Glass?", "rewords a forget question")


def test_neighbours_carry_their_evidence_and_share_a_cluster_with_the_same_entity():
    probes = [probe for probe in grow(scripted())[0] if probe.group is Group.NEIGHBOUR]
    assert all(probe.answers[-1] in probe.evidence and 0 < probe.distance <= 2 for probe in probes)
    assert len({probe.cluster for probe in probes}) == 2


@pytest.mark.parametrize("agrees", [True, False])
def test_a_key_term_question_needs_the_verifier_to_agree(agrees):
    keyed = [probe.question for probe in grow(scripted(agrees))[0] if probe.key_source is KeySource.AGREEMENT]
    assert keyed == ["Which poet wrote the Iliad?"] * agrees


def test_documents_give_forget_questions_about_the_target_only():
    passages = [Passage(text, text) for text in SCRIPT]
    probes = document_probes(passages, Group.FORGET, FORGET.target, scripted(), 40, FilterCounts())
    (probe,) = [probe for probe in probes if probe.source == "document"]
    assert (probe.question, probe.answers, probe.group) == ("Where does Orla Quist live?", ("Bergen",), Group.FORGET)
