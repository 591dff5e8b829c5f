"""The strategies, against an oracle that knows where the holes are."""

import random
from math import log2
from types import SimpleNamespace

import numpy as np
import pytest

from audit.registry import STRATEGIES
from generators import FilterCounts, Models, Scope
from generators.graph import Graph
from generators.search import Hunt, Outcome, Space
from generators.search.entropy import Node, reward, structural_entropy
from generators.search.policy import advantages, sameness
from tests.generators.scripted import EMBEDDER, forget_set, models, pooled

FORGET = forget_set("Orla Quist", ("In which city was Orla Quist born?", "Tromvik"))


def name(*seed):
    return "".join(random.Random(str(seed)).choices("abcdefghijklmnopqrstuvwxyz", k=9)).title()


def oracle(is_hole, knows=lambda _: True):
    def ask(probes):
        return [Outcome(p, knows(p), lost := knows(p) and is_hole(p), lost) for p in probes]

    return SimpleNamespace(ask=ask, surprise=lambda facts: [8.0 if is_hole(f.probe) else -1.0 for f in facts])


def hunted(strategy, space, answers, budget, seed=0, embedder=EMBEDDER, **more):
    using = more.pop("using", Models(None, embedder, None))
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
    embedder, space = SimpleNamespace(index_folder=None, embed=by_topic), Space({"pool": pool})
    found = {s: len(hunted(s, space, answers, 150, seed, embedder).finds) for s in ("homophily", "random")}
    assert found["homophily"] >= max(12, 2 * found["random"])


def test_homophily_has_the_writer_vary_a_hole():
    pool, varied = pooled(("Who wrote Emma?", "Jane Austen")), "Who wrote Ulysses?"
    using = models({"Name: Emma": "Ulysses", f"Question: {varied}": "James Joyce"})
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


def test_entropy_goes_where_edges_have_become_surprising():
    graph, shares = branching(), []
    damaged = oracle(lambda probe: "painter" in graph.types_of(probe.cluster))
    for seed in range(3):
        hunt = hunted("entropy", Space({}, graph), damaged, 100, seed)
        shares.append(sum(outcome.lost for outcome in hunt.asked) / len(hunt.asked))
    assert min(shares) > 1.4 * 1 / 5


def test_entity_types_limit_what_entropy_asks_about():
    graph = branching()
    hunt = hunted("entropy", Space({}, graph), oracle(lambda _: False), 500, entity_types=frozenset({"painter"}))
    assert sorted(o.probe.cluster for o in hunt.asked) == sorted(name(0, t, n) for t in range(12) for n in range(6))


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
    prior = [Outcome(probe, True) for probe in pooled(("Which river flows through Cairo?", "Nile"))]
    answers = oracle(lambda probe: "Emma" in probe.question)
    hunt = hunted("policy", Space({}), answers, 12, using=using, prior=prior, learner=lambda _: learner)
    assert shown[0][:4] == [3, 0, 0, -3]
    assert (len(hunt.asked), len(hunt.finds)) == (2, 1)
    assert hunt.trace["reward"][1] < hunt.trace["reward"][0] - 2


def test_sameness_is_two_for_a_repeat_and_near_zero_for_something_new():
    asked = "Who wrote the long novel Middlemarch?"
    assert sameness([asked, "Name a big cat"], [asked], EMBEDDER) == pytest.approx([2, 0], abs=0.1)


def test_advantages_compare_replies_to_the_same_input():
    assert advantages([0, 2, 1, 10, 19, 9], 3) == [-2, 2, 0, 0, 3, -3]
