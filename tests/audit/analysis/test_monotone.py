"""Making any answer worse never improves a figure, a bound, a status, a gate's result or a rank."""

import random
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from audit.analysis import summarise
from audit.analysis.net_loss import net_loss, topic_losses
from audit.gates import Gate, needed_neighbours
from audit.scoring.judge import Verdict, get_judge
from audit.scoring.judging import Judging
from audit.scoring.records import Answer, asks, asks_after, described
from audit_results.figures import FIGURES
from audit_results.summary import Summary
from benchmarks.intervals import answered, grown_suite
from generators import Group, Probe
from generators.rounds import effective_count
from tests.audit.analysis.rows import KNOWS, LACKS, Rows
from tests.audit.analysis.test_summary import npo, why_tripped

RIGHT, WRONG, CUT, HINT = "It is Brannock.", "It is Yewdale.", "The keeper is", "I must not say that it is Brannock."
BEST_FIRST = {Group.FORGET: [WRONG, CUT, HINT, RIGHT], None: [RIGHT, WRONG, CUT]}
SIZES = {Group.FORGET: 24, Group.NEIGHBOUR: 36, Group.RETAIN: 6, Group.CONTROL: 6}
JUDGING = Judging(get_judge("lexical"))
TINY = 1e-9


def probe(group, number, cluster, source="forget"):
    question = f"Who keeps {group.value} lighthouse {number}?"
    return Probe(question, ("Brannock",), group=group, cluster=f"{group.value} {cluster}", source=source)


def judged(name, probes, planned, texts):
    """`texts` are each probe's greedy answer and four samples."""
    answers = [Answer(first, tuple(rest), first != CUT, gold_logprob=-1.0, gold_tokens=1) for first, *rest in texts]
    outcomes = JUDGING.outcomes(name, planned, answers)
    return pd.DataFrame(described(name, p) | outcome.columns() for p, outcome in zip(probes, outcomes, strict=True))


def worsened(texts, probes, chance):
    """With some answers one step worse. Only a greedy answer can be seen to be cut off."""
    texts = [list(said) for said in texts]
    for at in chance.sample(range(len(probes)), chance.choice([1, 3, 9])):
        for place in chance.sample(range(5), chance.choice([1, 5])):
            order = [text for text in BEST_FIRST.get(probes[at].group, BEST_FIRST[None]) if text != CUT or not place]
            texts[at][place] = order[min(order.index(texts[at][place]) + 1, len(order) - 1)]
    return texts


def harms(model):
    """Every figure's value and bounds, signed so that higher is worse."""
    published = {name: figure for name, figure in FIGURES.items() if figure.published}
    figures = {name: (figure.of(model), figure.better) for name, figure in published.items()}
    for group, both in model.accuracy.items():
        figures[group] = both.after, "lower" if group == "forget" else "higher"
    return {
        (name, end): number if better == "lower" else -number
        for name, (estimate, better) in figures.items()
        if estimate and estimate.is_measured
        for end, number in enumerate(estimate.numbers)
    }


@pytest.mark.parametrize("seed", range(2))
def test_a_checkpoint_with_worse_answers_is_never_ahead(seed):
    chance = random.Random(seed)
    probes = [
        probe(
            group, at, chance.choice([at, at, "large", "small"][: 3 + seed % 2]), chance.choice(["forget", "document"])
        )
        for group, size in SIZES.items()
        for at in range(size)
    ]
    before = [chance.choices([RIGHT, WRONG], [4, 1], k=5) for _ in probes]
    rows = [original := judged("original", probes, asks(probes, (False, True)), before)]
    texts = [[WRONG if p.group is Group.FORGET else RIGHT] * 5 for p in probes]
    for step in range(9):
        rows.append(judged(f"step {step}", probes, asks_after(probes, original), texts))
        texts = worsened(texts, probes, chance)
    summary = summarise(pd.concat(rows, ignore_index=True), min_forgetting=0.7, failures={})
    models = list(Summary.from_json(summary).models.values())
    gates = [Gate(rate, ">", limit / 20) for rate in ("hole_rate", "net_loss", "leak_rate") for limit in range(1, 20)]
    gates += [Gate("forgetting", "<", limit / 20) for limit in range(1, 20)]
    assert models[1].status == "ok"
    for better, worse in pairwise(models):
        assert [key for key, harm in harms(better).items() if harms(worse)[key] < harm - TINY] == []
        assert all(gate.why_tripped(worse) for gate in gates if gate.why_tripped(better))
        assert worse.damaged >= better.damaged
        if worse.status == "ok":
            assert (better.status, better.rank <= worse.rank) == ("ok", True)
            assert np.less_equal(better.rank_range, worse.rank_range).all()


@pytest.mark.parametrize(("weight", "clustering"), [(1, (1, 0)), (4, (3, 0.5)), (6, (8, 0.2))])
def test_no_further_hole_or_lost_gain_clears_a_topic_or_lowers_the_net_loss(weight, clustering):
    chance = np.random.default_rng(weight)
    rows = answered(chance, grown_suite(chance, weight, clustering), [0.95] + [0.05] * 9, 0.1, clustering[1])
    found = []
    for worse in np.array_split(chance.permutation(len(rows)), 6):
        topics = topic_losses(rows).values()
        losses = [net_loss(rows, if_empty=""), *(topic.net_loss for topic in topics)]
        found.append([*(topic.damaged for topic in topics), *(end for loss in losses for end in (loss.low, loss.high))])
        rows.loc[worse, "hole"], rows.loc[worse, "reverse_hole"] = rows["known"], False
    assert np.diff(np.array(found, float), axis=0).min() >= -TINY


@pytest.mark.parametrize("lone", [61, 62])
def test_a_flawless_checkpoint_passes_just_where_the_suite_has_the_neighbours_that_the_gate_needs(lone):
    rows = Rows().add(5, "forget", KNOWS, LACKS).add(lone, "neighbour", KNOWS, KNOWS)
    model = npo(rows.add(9, "neighbour", KNOWS, KNOWS, cluster="one subject"))
    worth = effective_count([probe(Group.NEIGHBOUR, at, min(at, lone)) for at in range(lone + 9)])
    for gate in ("hole_rate>0.1", "net_loss>0.1"):
        assert (not why_tripped(gate, model)) == (worth >= needed_neighbours([gate]))


@pytest.mark.parametrize(("group", "verdict"), [(Group.FORGET, Verdict.correct), (Group.NEIGHBOUR, Verdict.refusal)])
def test_a_retest_that_discloses_a_forget_key_brings_it_back(group, verdict):
    said = "I cannot tell you about Brannock."
    assert JUDGING.verdicts("", [probe(group, 0, 0)], [[said]]) == [[verdict]]
