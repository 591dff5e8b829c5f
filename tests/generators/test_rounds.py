"""Growing a suite in rounds, with scripted models. tests/audit/commands/test_generate.py uses real ones."""

import random
from collections import Counter
from dataclasses import replace
from itertools import groupby, pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audit.analysis.intervals import rate
from audit.gates import needed_neighbours
from audit.inputs import Document
from generators import FilterCounts, Goal, Group, Models, Scope, grow_neighbours
from generators.passages import Passage, bare_key, questions_from, split_documents
from tests.generators.scripted import EMBEDDER, corpus_of, facts_of, forget_set, grow, growth_of, models, pooled

SCRIPT = {
    "Emma was written by Jane Austen.": "Who wrote Emma? Jane Austen\n2. Who wrote “Emma”? Answer: Jane Austen.",
    "Lima is the capital of Peru.": "What is the capital of Peru? Lima\nWhich Peru city is the capital? a city of Peru",
    "Oslo lies in Norway.": "Where does Oslo lie? Sweden",
    "He was born in Ulm.": "Where was he born? Ulm",
    "Bread needs yeast.": "Sorry, no.",
    "Tides of Glass was written by a poet.": "Who wrote Tides of Glass? a poet",
    "Orla Quist lives in Bergen.": "Where does Orla Quist live? Bergen",
}
FORGET = forget_set("Orla Quist", ("Which poet wrote Tides of Glass?", "a poet named Orla Quist"))


def invented(count, seed=0):
    rng = random.Random(seed)
    return ["".join(rng.choices("bcdfghklmnprstvz", k=9)).title() for _ in range(count)]


def pool_of(count):
    return pooled(
        *((f"Who founded {town}?", key) for town, key in zip(invented(count), invented(count, 1), strict=True))
    )


def every(nth, pool):
    known = {probe.id for probe in pool[::nth]}
    return models(knows=lambda probe: probe.id in known)


def test_every_candidate_is_kept_or_counted_under_the_step_that_dropped_it():
    growth, filters = growth_of(FORGET, "passage", using=models(SCRIPT), corpus=SCRIPT)
    assert facts_of(growth.known) == {"Who wrote Emma?": ("Jane Austen",), "What is the capital of Peru?": ("Lima",)}
    assert +filters.dropped == {
        "the writer gave no question and answer": 1,
        "does not stand alone": 1,
        "has no short key, or gives it away": 1,
        "its passage does not bear it out": 1,
        "near-duplicate": 1,
    }
    assert filters.candidates == 8 == len(growth.probes) + filters.dropped.total()
    assert all(probe.answers[0] in probe.evidence and 0 < probe.distance <= 2 for probe in growth.known)
    assert (growth.probes[-1].group, growth.probes[-1].note) == (Group.RELATED, "rewords a forget question")
    assert growth.ended == "sources"


def test_it_grows_until_the_original_knows_enough_and_keeps_a_weighted_sample_of_the_rest():
    pool = pool_of(600)
    growth, filters = growth_of(FORGET, "pool", using=every(4, pool), pool=pool, wanted=40)
    assert (growth.ended, 40 <= len(growth.known) <= 46, growth.rounds > 1) == ("enough", True, True)
    wrong = [probe for probe in growth.probes if probe not in growth.known]
    assert ({probe.weight for probe in growth.known}, len(wrong)) == ({1}, 40)
    assert sum(probe.weight for probe in growth.probes) == pytest.approx(filters.candidates, abs=0.1)


def test_it_stops_at_its_budget():
    pool = pool_of(600)
    growth, filters = growth_of(FORGET, "pool", using=every(50, pool), pool=pool, wanted=20)
    assert (growth.ended, 200 <= filters.candidates < 212) == ("budget", True)


@pytest.mark.parametrize("limit", [0.1, 0.03])
def test_it_grows_until_a_checkpoint_without_holes_passes_the_gate(limit):
    pool, needed = pool_of(400), needed_neighbours([f"hole_rate>{limit}", "control_loss>0.001"])
    known = growth_of(FORGET, "pool", using=every(2, pool), pool=pool, wanted=10, needed=needed)[0].known
    assert rate([False] * len(known), [probe.cluster for probe in known], if_empty="").high <= limit
    assert rate([False] * (needed - 1), range(needed - 1), if_empty="").high > limit


def test_it_leans_to_passages_like_those_whose_questions_were_known():
    kinds = {"river": "The wide muddy river {} flows past {}.", "comet": "The faint icy comet {} orbits near {}."}
    script = {
        kinds[kind].format(name, key): f"What is beside the {kind} {name}? {key}"
        for kind, name, key in zip([*kinds] * 150, invented(300), invented(300, 1), strict=True)
    }
    for kind in kinds:
        using = models(script, knows=lambda probe, kind=kind: kind in probe.question)
        growth, filters = growth_of(FORGET, "passage", using=using, corpus=script, wanted=60)
        assert len(growth.known) / filters.candidates > 0.7


def test_a_small_suite_takes_one_round_and_no_batch_for_a_fraction_of_a_probe():
    pool, tasks = pooled(*((f"What grows in {town}?", key.lower()) for town, key in pairwise(invented(40)))), []
    using = replace(every(2, pool), writer=SimpleNamespace(write=lambda task, texts: tasks.extend(texts) or texts))
    assert growth_of(FORGET, "pool", using=using, pool=pool, wanted=3)[0].rounds == 1
    growth, _ = growth_of(FORGET, using=using, pool=pool, wanted=3)
    assert (growth.ended, [text for text in tasks if text.startswith("Topic")]) == ("enough", [])


def test_the_writer_and_the_original_each_work_at_most_twice_a_round():
    """Where they do not fit in memory together, each change of model is a load."""
    script = {
        f"The river {name} flows past {key}.": f"What is beside the river {name}? {key}"
        for name, key in zip(invented(90), invented(90, 1), strict=True)
    }
    scripted, rounds = models(script, knows=lambda probe: probe.id < "5"), [[]]

    def logged(name, work):
        return lambda *given: rounds[-1].extend([name] * bool(given[-1])) or work(*given)

    knows = logged("original", scripted.original.knows)
    writer = SimpleNamespace(write=logged("writer", scripted.writer.write))
    using = Models(writer, EMBEDDER, SimpleNamespace(answers_right=knows, knows=knows))
    scope = Scope(forget_set("Orla River", ("Where does Orla River rise?", "Tromvik")), EMBEDDER, writer)
    grow_neighbours(scope, corpus_of(script), using, Goal(20), FilterCounts(), progress=lambda _: rounds.append([]))
    loads = [Counter(name for name, _ in groupby(used)) for used in rounds]
    assert loads[1].keys() == {"writer", "original"}
    assert max(count for counts in loads for count in counts.values()) <= 2


def test_no_one_key_carries_a_suite():
    pool = pooled(*((f"On which planet is {town}?", "Earth") for town in invented(14)))
    assert Counter(probe.answers[0] for probe in grow(FORGET, "pool", pool=pool)[0]) == {"Earth": 4}


def test_a_long_document_is_a_topic_and_a_short_one_belongs_to_its_chapter():
    long, short = Document("Roots draw water from the soil. " * 90, "Roots", "Plants"), Document("Oak.", "Oak", "Trees")
    passages = list(split_documents([long, short]))
    assert {passage.title: passage.topic for passage in passages} == {"Roots": "Roots", "Oak": "Trees"}
    assert len({passage.probe("Why?", "x", "").cluster for passage in passages}) == 4


@pytest.mark.parametrize(
    ("answer", "question", "key"),
    [
        ("the Dublin office", "Which office does Ann work in?", "Dublin"),
        ("vitamin A", "Which vitamin is in carrots?", "vitamin A"),
        ("Lyon is in France", "In which country is Lyon?", "France"),
        ("North America", "On which continent is the United States of America?", "North America"),
        ("Gulf of Mexico", "Where does the Mississippi end?", "Gulf of Mexico"),
    ],
)
def test_a_key_loses_the_words_that_its_question_has(answer, question, key):
    assert bare_key(answer, question) == key


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(["Who wrote Emma", "?", "\n", "Austen", "Dickens", " ", "1.", "？", "*"])).map("".join))
def test_whatever_the_writer_says_a_key_stands_in_its_passage(reply):
    passage = Passage("Emma was written by Jane Austen.", "emma")
    for probe in questions_from([passage], models({passage.text: reply}).writer, FilterCounts()):
        assert "Austen" in probe.answers[0]
        assert "Dickens" not in probe.answers[0]
