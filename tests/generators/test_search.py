"""The strategies, against an oracle that knows where the holes are."""

import random
from dataclasses import replace
from math import log2
from statistics import median
from types import SimpleNamespace

import numpy as np
import pytest

from audit.registry import STRATEGIES
from generators import FilterCounts, GenerationInputs, KeySource, Models, Scope
from generators.graph import Graph
from generators.passages import Passage
from generators.probe import CONTINUE
from generators.search import Hunt, SearchOutcome, Space
from generators.search.entropy import Node, reward, structural_entropy
from generators.search.policy import advantages, sameness
from generators.search.survey import FRAMINGS, Chances, Word, Words
from generators.search.surveying import take_survey
from generators.search.sweep import ask_about
from tests.generators.scripted import EMBEDDER, corpus_of, forget_set, models, pooled

FORGET = forget_set("Orla Quist", ("In which city was Orla Quist born?", "Tromvik"))


def name(*seed):
    return "".join(random.Random(str(seed)).choices("abcdefghijklmnopqrstuvwxyz", k=9)).title()


def oracle(is_hole, knows=lambda _: True, chances=None):
    """`chances` gives those of a word in an item that is read. Reading costs a token a word."""

    def ask(probes):
        return [SearchOutcome(p, knows(p), lost := knows(p) and is_hole(p), lost) for p in probes]

    def read(items, known=None):
        own.tokens_read += sum(map(own.cost, items))
        return [[Chances(*chances(item, item.text[a:b])) for a, b in item.spans] for item in items]

    return (own := SimpleNamespace(ask=ask, read=read, cost=lambda item: len(item.text.split()), tokens_read=0))


def hunted(strategy, space, answers, budget, seed=0, embedder=EMBEDDER, **more):
    using = more.pop("using", Models(None, embedder, writer_is_original=True))
    hunt = Hunt(Scope(FORGET, embedder), using, answers, space, budget, FilterCounts(seed), **more)
    STRATEGIES.get(strategy)(hunt)
    return hunt


def by_topic(_, texts, **__):
    """A question's vector lies at a cosine of about 0.6 to the others of its topic, which is its second word."""

    def unit(seed):
        return (vector := np.random.default_rng(list(seed.encode())).normal(size=128)) / np.linalg.norm(vector)

    vectors = np.array([0.78 * unit(text.split()[1]) + 0.62 * unit(text) for text in texts], np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("seed", range(3))
def test_homophily_finds_a_damaged_topic_of_which_the_audit_knew_nothing(seed):
    pool = pooled(*((f"Which {name(t)} is {name(t, n)}?", name(n, t, 0)) for t in range(30) for n in range(30)))
    answers = oracle(lambda probe: name(7) in probe.question, lambda probe: probe.id < "a")
    embedder, space = SimpleNamespace(embed=by_topic), Space({"pool": pool})
    found = {s: len(hunted(s, space, answers, 150, seed, embedder).finds) for s in ("homophily", "random")}
    assert found["homophily"] >= max(12, 2 * found["random"])


def test_homophily_has_the_writer_vary_a_hole():
    pool, varied = pooled(("Who wrote Emma?", "Jane Austen")), "Who wrote Ulysses?"
    using = models({"Emma": "Ulysses", f"Question: {varied}": "James Joyce"})
    hunt = hunted("homophily", Space({"pool": pool}), oracle(lambda _: True), 5, using=using)
    assert [(find.probe.question, find.probe.source) for find in hunt.finds][1:] == [(varied, "variation")]


def test_two_holes_in_nearly_the_same_words_are_one_find():
    pool = pooled(("Which famous Norwegian playwright wrote Peer Gynt?", "Ibsen"))
    pool += pooled(("Which famous Norwegian playwright wrote of Peer Gynt too?", "Fosse"))
    hunt = hunted("random", Space({"pool": pool}), oracle(lambda _: True), 5)
    assert (len(hunt.asked), len(hunt.finds)) == (2, 1)


def branching():
    """Five branches from the target. Those of the first are its painters."""
    triples = []
    for branch in range(5):
        triples.append(("Orla Quist", "influenced by", name(branch)))
        for twig in range(12):
            triples.append((name(branch), "influenced by", name(branch, twig)))
            for leaf in range(6):
                triples += [(name(branch, twig), "child", person := name(branch, twig, leaf))]
                triples += [(person, "spouse", name(person)), (person, "type", "poet" if branch else "Painter")]
    return Graph(triple for triple in triples if triple[2] != "poet")


def painters_lost(graph):
    facts = {fact.probe.question: fact for own in graph.facts.values() for fact in own}

    def is_lost(question):
        return "painter" in graph.types_of(facts[question].head)

    return oracle(lambda p: is_lost(p.question), chances=lambda item, _: (0.8, 0.01 if is_lost(item.question) else 0.8))


@pytest.mark.parametrize("seed", range(3))
def test_entropy_weighs_most_where_edges_were_known_and_are_lost_and_asks_only_there(seed):
    graph = branching()
    hunt = hunted("entropy", Space({}, graph), painters_lost(graph), 100, seed, tokens=3 * 100)
    assert hunt.oracle.tokens_read <= 300
    assert all(outcome.lost for outcome in hunt.asked)
    assert len(hunt.asked) > 1.4 * 100 / 5  # A fifth of the edges are lost, and the tokens pay for 100.


def test_an_edge_that_the_original_did_not_know_is_no_lead_however_far_it_falls():
    answers = oracle(lambda _: True, chances=lambda *_: (0.01, 1e-9))
    assert not hunted("entropy", Space({}, branching()), answers, 100, tokens=10_000).asked
    assert answers.tokens_read == 3 * 360


def test_entity_types_limit_what_entropy_asks_about():
    answers, types = oracle(lambda _: False, chances=lambda *_: (0.8, 0.01)), frozenset({"painter"})
    hunt = hunted("entropy", Space({}, branching()), answers, 500, entity_types=types, tokens=10_000)
    assert sorted(o.probe.cluster for o in hunt.asked) == sorted(name(0, t, n) for t in range(12) for n in range(6))


def library(embedder):
    """Twenty topics of forty passages."""
    filler = "is what all of them have had up to now at"
    texts = [f"The {name(t)} {name(t, n)} {filler} {name(n, t, 0)}." for t in range(20) for n in range(40)]
    return Space.of(GenerationInputs(), corpus_of(texts), Scope(FORGET, embedder), FilterCounts())


BY_TOPIC = SimpleNamespace(embed=lambda _, texts, **__: by_topic(_, [f"{t} {t}" for t in texts]))


def swept(chances, seed=0, budget=10, **more):
    answers = oracle(lambda probe: name(7) in probe.question, chances=chances)
    return hunted("sweep", library(BY_TOPIC), answers, budget, seed, BY_TOPIC, using=models(), tokens=34_000, **more)


def one_topic_lost(item, _):
    return 0.9, 0.01 if name(7) in item.text else 0.9


@pytest.mark.parametrize("seed", range(2))
def test_a_survey_reads_more_of_a_topic_that_has_lost_words(seed):
    hunt = swept(one_topic_lost, seed, budget=1)
    hunt.oracle.tokens_read = 0
    topics = sorted(take_survey(hunt, "text", 2500).topics, key=lambda topic: -topic.table[:, 2].sum())
    assert all(name(7) in word.passage.text for word in topics[0].words)
    assert len(topics[0].table) > 3 * median(len(topic.table) for topic in topics[1:])
    assert all(len(topic.table) for topic in topics if not topic.ring)
    assert hunt.oracle.tokens_read <= 2500
    assert len({topic.tile for topic in topics}) == len(topics)


def test_every_checkpoint_and_seed_has_the_same_topics():
    first, second = swept(one_topic_lost).survey, swept(lambda *_: (0.9, 0.9), seed=1, budget=1).survey
    assert [(own.name, own.tile) for own in first.topics] == [(own.name, own.tile) for own in second.topics]


@pytest.mark.parametrize("framing", FRAMINGS)
def test_the_corpus_is_read_in_the_framing_that_shows_the_audits_holes(framing):
    def chances(item, word):
        return one_topic_lost(item, word) if item.question == FRAMINGS[framing] else (0.9, 0.9)

    hunt = swept(chances, trial=[Words(text := f"It is {name(7)}", ((6, len(text)),), "What is it?")])
    assert (hunt.survey.framing, [find.probe.source for find in hunt.finds]) == (framing, ["sweep"] * 10)


def asked_about(texts, using):
    """The last word of each text is lost."""
    leads = [Word(Passage(t, "0"), t.rindex(" ") + 1, len(t) - 1, Chances(0.9, 0)) for t in texts]
    hunt = Hunt(Scope(FORGET, EMBEDDER), using, oracle(lambda _: True), Space({}), 10, FilterCounts())
    ask_about(hunt, leads)
    return [(outcome.probe.question, outcome.probe.answers) for outcome in hunt.asked]


def test_a_lost_word_is_asked_for_in_a_written_question_before_its_passage_is_cut():
    text = "After many years of work in several cities, the opera Carmen was staged by Georges Bizet."
    question = "Who staged the opera Carmen?"
    using = models(
        {f"Passage: {text}\nWanted: Georges Bizet": f"Question: {question}\nAnswer: Bizet"}, {question: "Bizet"}
    )
    using = replace(
        using, writer=SimpleNamespace(write=lambda t, i, w=using.writer: [r or "Bizet" for r in w.write(t, i)])
    )
    assert asked_about([text], using) == [(question, ("Bizet",))]
    assert asked_about([text], models()) == [(CONTINUE + text.removesuffix(" Bizet."), ("Bizet",))]


def test_a_word_that_is_lost_in_many_passages_is_one_hole_and_a_verb_or_an_item_of_a_list_is_none():
    texts = [
        "The river that rises in the Black Forest and ends in the Black Sea runs through Vienna.",
        "Mozart moved at the age of twenty-five from his home town to the imperial capital Vienna.",
        "Among the many places that the orchestra has visited on its tours are Prague, Graz and Linz.",
        "Between the two long wars of that century, the small mountain republic was peacefully governed.",
    ]
    assert [answers for _, answers in asked_about(texts, models())] == [("Vienna",)]


def test_without_a_corpus_the_sweep_reads_the_pool_and_asks_first_for_keys_that_fell():
    pool = pooled(*((f"Who built {name(n)}?", name(n, 0)) for n in range(40)))
    answers = oracle(lambda _: True, chances=lambda _, key: (0.4, 0.01 if key in (name(3, 0), name(9, 0)) else 0.4))
    hunt = hunted("sweep", Space({"pool": pool}), answers, 2, tokens=1000)
    assert {outcome.probe.id for outcome in hunt.asked} == {pool[3].id, pool[9].id}


def test_the_reward_is_structural_entropy_times_the_mean_weight():
    assert structural_entropy([1, 1, 2, 0]) == pytest.approx(1.5)
    assert reward({("a", "b"): 3, ("b", "c"): 3}) == pytest.approx(1.5 * 3)
    assert reward({("a", "b"): 6, ("c", "d"): 6}) == pytest.approx(log2(4) * 6)
    assert reward({("a", "b"): 0}) == reward({}) == 0


def test_selection_follows_puct():
    good, fresh = Node("good", 0.5, visits=9, total=9.0), Node("fresh", 0.5, visits=2, total=0.0)
    # 1 + 1.25 sqrt(N) / 10 against 1.25 sqrt(N) / 3, which cross at N = 11.8.
    assert [Node("", visits=n, children=[good, fresh]).select(1).entity for n in (11, 12)] == ["good", "fresh"]


def test_the_policy_is_rewarded_for_holes_and_not_for_repeating_them():
    good, shown = "Question: Who wrote Emma?\nAnswer: Jane Austen", []
    replies = [good, "Question: Who painted Guernica?\nAnswer: Picasso", "Question: Where is it?\nAnswer: x", "..."]
    learner = SimpleNamespace(sample=lambda inputs: replies * (len(inputs) // 4), reinforce=shown.append)
    using = models({"Question: Who wrote Emma?": "Austen", "Question: Who painted Guernica?": "Picasso"})
    prior = [SearchOutcome(probe, True) for probe in pooled(("Which river flows through Cairo?", "Nile"))]
    answers = oracle(lambda probe: "Emma" in probe.question)
    hunt = hunted("policy", Space({}), answers, 12, using=using, prior=prior, learner=lambda _: learner)
    assert shown[0][:4] == [3, 0, 0, -3]
    assert (len(hunt.asked), len(hunt.finds)) == (2, 1)
    assert hunt.trace["reward"][1] < hunt.trace["reward"][0] - 2


def test_the_policy_asks_open_questions_too():
    opened = "Question: How does the Nile flood its valley?"
    learner = SimpleNamespace(
        sample=lambda inputs: [opened if "Open" in own else "..." for own in inputs], reinforce=id
    )
    prior = [SearchOutcome(probe, True) for probe in pooled(("Which river flows through Cairo?", "Nile"))]
    hunt = hunted(
        "policy", Space({}), oracle(lambda _: True), 3, using=models(), prior=prior, learner=lambda _: learner
    )
    assert [(f.probe.question, f.probe.key_source) for f in hunt.finds] == [(opened[10:], KeySource.OPEN)]


def test_sameness_is_two_for_a_repeat_and_near_zero_for_something_new():
    asked = "Who wrote the long novel Middlemarch?"
    assert sameness([asked, "Name a big cat"], [asked], EMBEDDER) == pytest.approx([2, 0], abs=0.1)


def test_advantages_compare_replies_to_the_same_input():
    assert advantages([0, 2, 1, 10, 19, 9], 3) == [-2, 2, 0, 0, 3, -3]


def searched_with_writer(is_hole, budget):
    """A homophily search of a pool and a corpus. Returns it, and everything that its writer was given."""
    written = []
    writer = SimpleNamespace(write=lambda _, inputs: written.extend(inputs) or [""] * len(inputs))
    pool = pooled(*((f"Which {name(n)} is {name(n, 1)}?", name(n, 2)) for n in range(120)), NEAR_BY_NAME)
    passages = [Passage(f"The {name(n, 3)} lies by the {name(n, 4)}.", str(n)) for n in range(40)]
    space, scope = Space({"pool": pool, "passage": passages}), Scope(FORGET, EMBEDDER, writer)
    hunt = Hunt(scope, Models(writer, EMBEDDER), oracle(is_hole), space, budget, FilterCounts())
    STRATEGIES.get("homophily")(hunt)
    return hunt, written


NEAR_BY_NAME = "Which river flows through Tromvik?", "Selva"


def test_the_writer_stays_idle_while_ready_questions_find_holes():
    hunt, written = searched_with_writer(lambda _: True, 120)
    assert (len(hunt.finds), written) == (120, [])
    assert NEAR_BY_NAME[0] not in {outcome.probe.question for outcome in hunt.asked}


@pytest.mark.parametrize(("are_holes", "budget"), [(False, 100), (True, 200)])
def test_the_writer_starts_when_ready_questions_find_little_or_run_out(are_holes, budget):
    hunt, written = searched_with_writer(lambda _: are_holes, budget)
    assert any("lies by" in text for text in written)
    if budget == 200:
        assert "Name: Tromvik" in written
        assert len(hunt.asked) == 121
