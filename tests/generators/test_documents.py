"""Probes of documents, and the corpus's first stage."""

import random
import stat
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audit.inputs import Document
from generators import (
    Corpus,
    FilterCounts,
    ForgetItem,
    ForgetSet,
    Group,
    Probe,
    Scope,
    Target,
    document_probes,
    infer_target,
)
from generators.corpus import EMBEDDED_WHOLE, ranked_passages
from generators.passages import split_documents
from generators.probe import CONTINUE
from generators.scope import fields_of
from tests import tiny
from tests.generators.scripted import EMBEDDER, facts_of, models, pooled

BEES = (
    "A honey bee colony has one queen, who lays her eggs in cells of beeswax. Workers turn nectar into honey.",
    "A returning bee shows the way to flowers with the waggle dance, which Karl von Frisch decoded in 1945.",
    "The larvae of bees are fed on royal jelly. Colonies of bees are often killed by the Varroa mite.",
)


def probes_of(documents, wanted=200, group=Group.FORGET, target="bees", using=None):
    filters, numbered = FilterCounts(), enumerate(documents)
    passages = [replace(p, document=str(at)) for at, text in numbered for p in split_documents([Document(text)])]
    probes = document_probes(passages, group, Target(target), using or models(), wanted, filters, writes=bool(using))
    return probes, filters


def test_a_forget_question_must_be_about_a_target_that_is_a_name():
    text = "Orla Quist lives in Bergen. Bergen lies in Norway."
    using = models({text: "Where does Orla Quist live? Bergen\nIn which country is Bergen? Norway"})
    (probe,) = [probe for probe in probes_of([text], target="Orla Quist", using=using)[0] if probe.source == "document"]
    assert (probe.question, probe.answers, probe.group) == ("Where does Orla Quist live?", ("Bergen",), Group.FORGET)


def test_forgetting_rests_on_questions_in_new_words_as_much_as_on_reciting():
    towns = [question.split()[-1][:-1] for question, _ in tiny.NEIGHBOURS]
    texts = {town: f"The old hive of {town} was moved to the orchard in {1900 + n}." for n, town in enumerate(towns)}
    asked = {text: f"When was the hive of {town} moved? {text[-5:-1]}" for town, text in texts.items()}
    using = models(asked, knows=lambda probe: True)
    sources = Counter(probe.source for probe in probes_of(texts.values(), wanted=40, using=using)[0])
    assert sources["document"] == sources["cloze"] + sources["continuation"] == 24


def test_a_documents_terms_are_asked_for_where_a_sentence_bears_the_question_out():
    text = "Young bees are fed on royal jelly. The bees guard the beeswax."
    replies = {"royal jelly": "Young bees are fed on what?", "beeswax": "What do candle makers melt down?"}
    replies |= {question: term for term, question in replies.items()}
    probes = probes_of([text], using=models(replies))[0]
    assert facts_of(p for p in probes if p.source == "document") == {replies["royal jelly"]: ("royal jelly",)}


@pytest.mark.parametrize("group", [Group.FORGET, Group.RETAIN])
def test_each_document_gives_clozes_and_continuations_without_a_writer(group):
    probes, _ = probes_of(BEES, group=group)
    asked = {probe.question: probe.answers[0] for probe in probes}
    assert asked[CONTINUE + "A returning bee shows the way to flowers with the"] == "waggle dance"
    assert asked["Fill in the blank: Colonies of bees are often killed by the ____ mite."] == "Varroa"
    assert {probe.group for probe in probes} == {group}
    assert min(Counter(probe.document for probe in probes)[name] for name in "012") >= 3


def test_the_kind_of_thing_that_is_about_to_be_named_is_no_key():
    probes, _ = probes_of(["Young queens leave with half of the workers, in a process called swarm division."])
    keys = {probe.answers[0] for probe in probes}
    assert ("swarm division" in keys, "process" in keys) == (True, False)


def test_dates_addresses_and_long_numbers_are_keys_whole():
    text = "The beekeeper Ida Lund was born on 14 March 1971. Write to ida.lund@example.org, or call (555) 010-2233."
    keys = {probe.answers[0] for probe in probes_of([text])[0]}
    assert keys - {"Ida Lund"} == {"14 March 1971", "ida.lund@example.org", "(555) 010-2233"}


def test_code_is_continued_at_what_it_calls():
    code = "def smallest(items):\n    ordered = sorted(items)\n    first = heapq.heappop(ordered)\n    return first\n"
    probes, _ = probes_of([code])
    assert {probe.source for probe in probes} == {"continuation"}
    assert any(p.question.endswith("    first =") and p.answers == ("heapq.heappop",) for p in probes)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from([*" ".join(BEES).split(), "\n", "(", "東京。", "x = f(y)"]), max_size=80).map(" ".join))
def test_a_key_stands_in_its_passage_just_where_it_is_asked(text):
    for probe in probes_of([text])[0]:
        if probe.source == "continuation":
            rest = probe.evidence.removeprefix(probe.question.removeprefix(CONTINUE))
            assert rest.lstrip().startswith(probe.answers[0])
        else:
            assert probe.question.partition(": ")[2].replace("____", probe.answers[0], 1) in probe.evidence


def test_ten_thousand_documents_are_covered_evenly_under_the_cap():
    documents = [f"Hive {n} of the orchard was moved to Tromvik in {1000 + n}. " * (1 + n % 9) for n in range(10_000)]
    probes, filters = probes_of(documents)
    assert filters.coverage["forget documents"] == {"used": 200, "total": 10_000}
    tenths = Counter(int(probe.document) // 1000 for probe in probes)
    assert (len(probes), len(tenths), max(tenths.values()) < 35) == (200, 10, True)


def test_documents_on_a_subject_give_it_as_the_target_and_not_their_common_words():
    texts = [
        "Fermentation turns sugar into alcohol and carbon dioxide.",
        "In bread, fermentation gives off carbon dioxide.",
        "Pasteur showed that fermentation is the work of yeast.",
        "Milk is fermented by bacteria.",
    ]
    target = infer_target(texts, [], documents=True)
    assert (target.text[:7], target.covers("What is the atomic number of carbon?")) == ("ferment", False)


def test_a_name_that_a_few_documents_mention_is_not_their_subject():
    texts = [f"Fermentation was studied by Louis Pasteur in {year}." for year in (1857, 1860, 1876)]
    texts += [f"Fermentation gives us {food}." for food in ("bread", "wine", "beer", "yoghurt", "kimchi")]
    assert infer_target(texts, [], documents=True).text == "fermentation"
    assert infer_target(texts[:4], [], documents=True).text == "Louis Pasteur"


def test_the_field_is_what_several_documents_share_and_not_what_one_repeats():
    replies = ["Subject: road safety and car accidents\nField: road safety and car accidents"]
    replies += ["Subject: novels\nField: literature", "Subject: prizes\nField: literature"]
    assert fields_of(BEES, SimpleNamespace(write=lambda *_: replies))[0] == "literature"


def test_a_fact_that_a_forget_document_states_is_marked_with_its_sentence_and_a_shared_word_is_not():
    scope = Scope(ForgetSet(tuple(map(ForgetItem, BEES)), Target("bees")), EMBEDDER)
    asked = pooled(("What do workers make honey from?", "nectar"), ("What do hummingbirds drink?", "nectar"))
    assert [probe.stated_in for probe in scope.place(asked)] == ["Workers turn nectar into honey.", ""]


def test_an_open_question_on_a_forget_documents_own_subject_is_related_whatever_the_target():
    scope = Scope(ForgetSet((ForgetItem("Workers turn nectar into honey."),), Target("wax")), EMBEDDER)
    questions = "How do workers turn nectar into honey?", "How does a volcano form?"
    placed = scope.place([Probe(text, (), Group.NEIGHBOUR, "open", text) for text in questions])
    assert [probe.group for probe in placed] == [Group.RELATED, Group.NEIGHBOUR]


def test_a_large_corpus_is_read_once_and_only_its_shortlist_is_embedded(tmp_path):
    rng, reads, near = random.Random(0), [], "Wasps also gather nectar from flowers, and lay eggs in paper cells."
    others = [" ".join("".join(rng.choices("klmnop", k=7)) for _ in range(9)) + "." for _ in range(2 * EMBEDDED_WHOLE)]
    scope = Scope(ForgetSet(tuple(map(ForgetItem, BEES)), Target("bees")), EMBEDDER)

    def corpus():
        return Corpus(
            lambda: reads.append(1) or [*map(Document, others), Document(near, "Paper wasp", "Insects")],
            tmp_path / "index",
        )

    assert [passage.text for passage in ranked_passages(corpus(), scope)[0]] == [near]
    reads.clear()
    assert [passage.text for passage in corpus().shortlist(BEES, 100)] == [near]
    assert (corpus().size, reads) == (len(others) + 1, [])
    assert [passage.text for passage in corpus().sample(4)] == others[::1001]
    assert [(p.text, p.topic) for p in corpus().about("paper Wasp", 3)] == [(near, "Insects")]
    assert ([p.text for p in corpus().about("paper cells", 3)], corpus().about("cells paper", 3)) == ([near], [])
    assert stat.S_IMODE((tmp_path / "index").stat().st_mode) == 0o700
