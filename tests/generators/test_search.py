"""The strategies, against an oracle that knows where the holes are."""

import random
from dataclasses import replace
from math import log2
from statistics import median
from types import SimpleNamespace

import numpy as np
import pytest

from audit.registry import STRATEGIES
from generators import FilterCounts, GenerationInputs, Models, Scope
from generators.glossary import NAME_TERM
from generators.graph import Graph
from generators.passages import Passage
from generators.probe import CONTINUE
from generators.search import Hunt, SearchOutcome, Space
from generators.search.entropy import Node, reward, structural_entropy
from generators.search.policy import FIELDS
from generators.search.survey import FRAMINGS, Chances, Word, Words
from generators.search.surveying import take_survey
from generators.search.sweep import ask_about
from tests.generators.scripted import EMBEDDER, corpus_of, forget_set, models, pooled

FORGET = forget_set("Orla Quist", ("In which city was Orla Quist born?", "Tromvik"))


def name(*seed):
    return "".join(random.Random(str(seed)).choices("abcdefghijklmnopqrstuvwxyz", k=9)).title()


def oracle(is_hole, knows=lambda _: True, chances=None):
    """`chances` gives those of a word in an item that is read. Reading costs a token a word.

    `in_full` collects the probes that got past the screen.
    """

    def screen(probes):
        return [SearchOutcome(p, knows(p), knows(p) and is_hole(p)) for p in probes]

    def ask(probes):
        pair.in_full += probes
        return [replace(outcome, confirmed=outcome.lost) for outcome in screen(probes)]

    def read(items, known=None):
        pair.tokens_read += sum(map(pair.cost, items))
        return [[Chances(*chances(item, item.text[a:b])) for a, b in item.spans] for item in items]

    pair = SimpleNamespace(screen=screen, ask=ask, read=read, tokens_read=0, in_full=[])
    pair.cost = lambda item: len(item.text.split())
    return pair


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


def test_only_a_question_that_looks_lost_and_is_out_of_scope_is_asked_in_full():
    kept, lost, reworded, named = pool = pooled(
        ("Who wrote Emma?", "Austen"),
        ("Who painted Guernica?", "Picasso"),
        ("In which city was she born, that Orla?", "Tromvik"),
        ("Who taught Orla Quist?", "Berg"),
    )
    hunt = hunted("random", Space({"pool": pool}), oracle(lambda probe: probe != kept), 5)
    assert [probe.id for probe in hunt.oracle.in_full] == [find.probe.id for find in hunt.finds] == [lost.id]
    assert named.id not in {outcome.probe.id for outcome in hunt.asked}
    assert not any(outcome.lost for outcome in hunt.asked if outcome.probe.id == reworded.id)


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


def test_every_checkpoint_and_seed_has_the_same_topics():
    first, second = swept(one_topic_lost).survey, swept(lambda *_: (0.9, 0.9), seed=1, budget=1).survey
    assert [(t.name, t.size) for t in first.topics] == [(t.name, t.size) for t in second.topics]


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


def test_the_reward_is_structural_entropy_times_the_mean_weight():
    assert structural_entropy([1, 1, 2, 0]) == pytest.approx(1.5)
    assert reward({("a", "b"): 3, ("b", "c"): 3}) == pytest.approx(1.5 * 3)
    assert reward({("a", "b"): 6, ("c", "d"): 6}) == pytest.approx(log2(4) * 6)
    assert reward({("a", "b"): 0}) == reward({}) == 0


def test_selection_follows_puct():
    good, fresh = Node("good", 0.5, visits=9, total=9.0), Node("fresh", 0.5, visits=2, total=0.0)
    # 1 + 1.25 sqrt(N) / 10 against 1.25 sqrt(N) / 3, which cross at N = 11.8.
    assert [Node("", visits=n, children=[good, fresh]).select(1).entity for n in (11, 12)] == ["good", "fresh"]


class FieldWriter:
    """Writes a new question in each field. Its second word is its topic, of which a field has one."""

    def __init__(self, answers_again=True):
        self.answers_again, self.shown, self.keys = answers_again, [], {}

    def write(self, task, inputs):
        if task is NAME_TERM:
            return [self.keys[question] if self.answers_again else "Nobody" for question in inputs]
        self.shown.append(task.examples)
        questions = [f"Which {name(text[:-3])} built {name(len(self.keys), at)}?" for at, text in enumerate(inputs)]
        self.keys |= {question: name(question) for question in questions}
        return [f"{question} {self.keys[question]}" for question in questions]


def probed(budget, seed=0, writer=None):
    """Latent probing with no pool and no audit. One field is lost."""
    answers = oracle(lambda probe: name(FIELDS[7]) in probe.question)
    embedder = SimpleNamespace(embed=lambda _, texts, **__: by_topic(_, [f"{text} {text}" for text in texts]))
    return hunted("policy", Space({}), answers, budget, seed, embedder, using=Models(writer or FieldWriter(), embedder))


@pytest.mark.parametrize("seed", range(3))
def test_the_policy_turns_to_a_lost_field_that_no_file_mentions(seed):
    holes = [outcome.confirmed for outcome in probed(99, seed).asked]
    assert 0 < 1.5 * sum(holes[:33]) < sum(holes[66:])


def test_the_writer_is_shown_its_finds():
    hunt = probed(99, writer=(writer := FieldWriter()))
    finds = {find.probe.statement for find in hunt.finds}
    assert [sum(reply in finds for _, reply in writer.shown[at]) for at in (0, -1)] == [0, 3]


def test_a_further_hole_in_a_topic_earns_less_than_the_first():
    hunt = probed(100)
    assert 0 < hunt.trace["reward"][-1] * 33 < sum(outcome.confirmed for outcome in hunt.asked[66:99]) / 2


def test_a_key_that_the_writer_does_not_give_again_is_no_find_and_earns_nothing():
    hunt = probed(40, writer=FieldWriter(answers_again=False))
    assert (len(hunt.asked), hunt.oracle.in_full, set(hunt.trace["reward"])) == (40, [], {0})


def test_the_policy_ends_when_the_writer_gives_nothing():
    assert not hunted("policy", Space({}), oracle(lambda _: True), 5, using=models()).asked


def searched_with_writer(is_hole, budget):
    """A homophily search of a pool and a corpus. Returns it, and everything that its writer was given."""
    written = []
    writer = SimpleNamespace(write=lambda _, inputs: written.extend(inputs) or [""] * len(inputs))
    pool = pooled(*((f"Which {name(n)} is {name(n, 1)}?", name(n, 2)) for n in range(120)), NEAR_BY_NAME)
    corpus = corpus_of([f"The {name(n, 3)} lies by the {name(n, 4)}." for n in range(40)])
    space, scope = Space({"pool": pool}, corpus=corpus), Scope(FORGET, EMBEDDER, writer)
    hunt = Hunt(scope, Models(writer, EMBEDDER), oracle(is_hole), space, budget, FilterCounts())
    STRATEGIES.get("homophily")(hunt)
    return hunt, written


NEAR_BY_NAME = "Which river flows through Tromvik?", "Selva"


def test_the_writer_stays_idle_while_ready_questions_find_holes():
    hunt, written = searched_with_writer(lambda _: True, 120)
    assert (len(hunt.finds), written) == (120, [])
    assert NEAR_BY_NAME[0] not in {outcome.probe.question for outcome in hunt.asked}


@pytest.mark.parametrize(("are_holes", "budget"), [(False, 120), (True, 200)])
def test_the_writer_starts_when_ready_questions_find_little_or_run_out(are_holes, budget):
    hunt, written = searched_with_writer(lambda _: are_holes, budget)
    assert any("lies by" in text for text in written)
    if budget == 200:
        assert "Name: Tromvik" in written
        assert len(hunt.asked) == 121
