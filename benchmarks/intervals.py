"""Do 95% intervals cover the truth, and do the tests for topics and for damage hold their rates of false alarms?

python -m benchmarks.intervals [--seed N] [--net-loss]

Seed 0 is for development; the figures in the docs are the default's.
"""

import argparse
import itertools
import time
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from audit.analysis.breakdowns import FALSE_DISCOVERY_RATE, excess_p_values
from audit.analysis.intervals import net_share, rate, rate_difference
from audit.analysis.net_loss import missed_change, net_loss, topic_losses
from audit.analysis.ranking import Comparisons
from benchmarks.harness import Scoreboard

DRAWS, TOPIC_DRAWS = 1000, 400
LAYOUTS = {
    "30 in 5": [2, 3, 5, 8, 12],
    "30 in 15": [1] * 8 + [2] * 4 + [3, 4, 7],
    "60 in 26, one of 20": [1] * 20 + [4] * 5 + [20],
    "100 in 5": [5, 10, 15, 25, 45],
    "100 in 10": [2, 3, 4, 6, 8, 10, 12, 15, 18, 22],
    "300 in 60": [1, 2, 3, 4, 5, 15] * 10,
    "1000 in 200": [1, 1, 1, 2, 2, 3, 4, 6, 10, 20] * 20,
}
CORRELATIONS = [0, 0.1, 0.3, 0.7]
RATES = [0.005, 0.02, 0.05, 0.1, 0.25, 0.5, 0.9]
# Two methods' rates, and the share of clusters in which they fail on the same probes as far as those rates allow.
PAIRS = [
    (0.02, 0.02, 0),
    (0.05, 0.005, 0),
    (0.1, 0.05, 0.9),
    (0.3, 0.3, 0.5),
    (0.3, 0.1, 0),
    (0.5, 0.2, 0.9),
    (0.9, 0.1, 0),
]

# Each topic's cluster sizes.
SUITES = {
    "60 lone probes, 6 topics": [[1] * 10] * 6,
    "100 probes, 8 topics": [[1] * 11, [1, 2, 3, 5], [12], [2] * 6, [1, 1, 8], [4] * 4, [1] * 8, [1, 1, 2, 6, 10]],
    "600 probes, 20 topics": [[1] * 30, [1, 2, 3, 4, 5, 15], [3] * 10, [10, 20]] * 5,
}
PLANTED_RATE, OTHERS_RATE = 0.8, 0.1

NET_DRAWS, KNOWN, TOPICS = 60, 170, 10
WEIGHTS = [1, 2, 4, 6]
# The shares of the known that are lost, and that the gains come to.
CHURN = [(0.02, 0.02), (0.07, 0.07), (0.16, 0.16)]
DAMAGE = [(0.05, 0), (0.25, 0.03), (0.4, 0.06), (0.6, 0.03)]
# The known questions in a cluster, on average, and the correlation within one.
CLUSTERINGS = [(1, 0), (3, 0.1), (3, 0.5), (8, 0.2)]


def chances(random, shape, truth, correlation):
    """Each cluster's own rate: beta-distributed, so that two of its outcomes correlate by `correlation`."""
    if correlation in (0, 1):
        return (random.random(shape) < truth).astype(float) if correlation else np.broadcast_to(truth, shape)
    spread = 1 / correlation - 1
    return random.beta(truth * spread, (1 - truth) * spread, shape)


def outcomes(random, draws, sizes, truth, correlation):
    """[draws, probes]. `truth` is one rate, or one for each cluster."""
    own = chances(random, (draws, len(sizes)), truth, correlation)
    return random.random((draws, sum(sizes))) < np.repeat(own, sizes, axis=1)


def paired_outcomes(random, draws, sizes, pair, correlation):
    """In a shared cluster, the second method loses a part of what the first does. Elsewhere they are independent."""
    higher, lower, shared = pair
    first, apart = (outcomes(random, draws, sizes, truth, correlation) for truth in (higher, lower))
    within = first if higher == lower else first & outcomes(random, draws, sizes, lower / higher, correlation)
    return first, np.where(np.repeat(random.random((draws, len(sizes))) < shared, sizes, axis=1), within, apart)


def measure(estimate, samples, sizes, truth):
    """Coverage and mean width, with the clusters and with every probe taken as independent."""
    clusters, alone = np.repeat(np.arange(len(sizes)), sizes), np.arange(sum(sizes))
    figures = []
    # The naive interval is only for contrast, and gets fewer draws.
    for labels, draws in ((clusters, samples), (alone, samples[: len(samples) // 10])):
        low, high = np.array([(found.low, found.high) for found in (estimate(*d, labels) for d in draws)]).T
        figures += [np.mean((low <= truth) & (truth <= high)), np.mean(high - low)]
    return figures


def rate_cell(random, sizes, truth, correlation):
    samples = [(drawn,) for drawn in outcomes(random, DRAWS, sizes, truth, correlation)]
    return measure(lambda drawn, clusters: rate(drawn, clusters, if_empty=""), samples, sizes, truth)


def difference_cell(random, sizes, pair, correlation):
    samples = list(zip(*paired_outcomes(random, DRAWS, sizes, pair, correlation), strict=True))
    return measure(rate_difference, samples, sizes, pair[0] - pair[1])


def comparison_cell(random, sizes, pair, correlation):
    """As `Comparisons` sets two checkpoints against each other."""
    weights, known = np.ones(sum(sizes)), np.ones(sum(sizes), dtype=bool)

    def difference(first, second, clusters):
        missed = missed_change(known, weights, clusters)
        return net_share(np.subtract(first, second, dtype=float), clusters, weights, known, (missed, missed))

    samples = list(zip(*paired_outcomes(random, DRAWS, sizes, pair, correlation), strict=True))
    return measure(difference, samples, sizes, pair[0] - pair[1])


def coverage(board, random, title, cell, truths):
    grid = list(itertools.product(LAYOUTS, truths, CORRELATIONS))
    cells = np.array([cell(random, LAYOUTS[layout], truth, correlation) for layout, truth, correlation in grid])
    print(f"\n{title}: {len(grid)} cells of {DRAWS} draws")
    print(f"{'':<32}{'coverage':>9}{'worst':>7}{'width':>7}   naive:{'coverage':>9}{'worst':>7}{'width':>7}")
    for axis, name in enumerate(["probes", "truth", "correlation"]):
        parts = defaultdict(list)
        for place, row in zip(grid, cells, strict=True):
            parts[place[axis]].append(row)
        for value, rows in parts.items():
            _show(f"{name} {value}", np.array(rows))
    _show("all", cells)
    print(f"The worst cell: {grid[cells[:, 0].argmin()]}")
    board.at_least(f"{title}: mean coverage", cells[:, 0].mean(), 0.93)
    board.at_least(f"{title}: coverage in the worst cell", cells[:, 0].min(), 0.90)


def _show(label, cells):
    mean, worst = cells.mean(0), cells.min(0)
    ours, naive = (f"{mean[at]:>9.3f}{worst[at]:>7.3f}{mean[at + 1]:>7.3f}" for at in (0, 2))
    print(f"{label:<32}{ours}{'':9}{naive}")


def discoveries(random, draws, suite, rates, correlation, *, naive=False):
    """[draws, topics]: which topics are called significant. `correlation` is one, or one for each topic."""
    sizes = [size for topic in suite for size in topic]
    topics = np.repeat(np.arange(len(suite)), [sum(topic) for topic in suite])
    clusters = np.arange(len(topics)) if naive else np.repeat(np.arange(len(sizes)), sizes)
    parts = zip(suite, rates, np.broadcast_to(correlation, len(suite)), strict=True)
    lost = np.hstack([outcomes(random, draws, *part) for part in parts])
    p_values = [excess_p_values(drawn, clusters, topics) for drawn in lost]
    return false_discovery_control(p_values, axis=1) <= FALSE_DISCOVERY_RATE


def topics(board, random):
    print(f"\nTopics, {TOPIC_DRAWS} draws a cell. With none planted: the worst of rates 5%, 20% and 50%.")
    print(f"A planted topic loses {PLANTED_RATE:.0%}, and the others {OTHERS_RATE:.0%}.")
    print(f"{'':<27}correlation  FDR, none  naive  FDR, planted  found: lone  clustered")
    false, found = [], []
    for (name, suite), correlation in itertools.product(SUITES.items(), [0, 0.3, 0.7, 1, "mixed"]):
        clustered = max(map(max, suite)) > 1
        if correlation and not clustered:
            continue
        own = np.resize([0, 0.1, 0.8], len(suite)) if correlation == "mixed" else correlation
        null, naive = (
            max(
                discoveries(random, draws, suite, [truth] * len(suite), own, naive=naive).any(1).mean()
                for truth in (0.05, 0.2, 0.5)
            )
            for naive, draws in ((False, TOPIC_DRAWS), (True, TOPIC_DRAWS // 4))
        )
        planted, power = [], []
        for topic in (0, 1):  # The first topic's probes stand alone, and the second's are in unequal clusters.
            rates = np.where(np.arange(len(suite)) == topic, PLANTED_RATE, OTHERS_RATE)
            called = discoveries(random, TOPIC_DRAWS, suite, rates, own)
            planted.append(np.mean((called.sum(1) - called[:, topic]) / np.maximum(called.sum(1), 1)))
            power.append(called[:, topic].mean())
        second = f"{power[1]:.3f}" if clustered else ""
        print(
            f"{name:<26}{correlation:>12}{null:>11.3f}{naive:>7.3f}{max(planted):>14.3f}{power[0]:>13.3f}{second:>11}"
        )
        false += [null, *planted]
        found.append(power[0])
    board.at_most("Topics: false-discovery rate in the worst cell", max(false), FALSE_DISCOVERY_RATE)
    board.at_least("Topics: a planted topic of lone probes is found, on average", np.mean(found), 0.8)


def grown_suite(random, weight, clustering):
    """About 170 known neighbours, and 100 that are each kept with chance 1 / `weight` from the unknown ones."""
    count = KNOWN // clustering[0]
    sizes = random.gamma(2, 1, count)
    known = random.multinomial(KNOWN, sizes / sizes.sum())
    unknown = random.binomial(random.multinomial(100 * weight, sizes / sizes.sum()), 1 / weight)
    cluster = np.repeat(np.tile(np.arange(count), 2), np.concatenate([known, unknown]))
    is_known = np.arange(len(cluster)) < KNOWN
    columns = {"known": is_known, "weight": np.where(is_known, 1.0, weight), "cluster": cluster}
    return pd.DataFrame(columns | {"topic": cluster % TOPICS, "group": "neighbour", "key_source": "passage"})


def answered(random, suite, lost, gained, correlation):
    """`lost` and `gained` are shares of the known neighbours: one each, or one for each topic."""
    cluster, known, count = suite["cluster"].to_numpy(), suite["known"].to_numpy(), suite["cluster"].max() + 1

    def flipped(shares):
        truth = np.clip(np.resize(shares, count), 1e-9, 1 - 1e-9)
        return random.random(len(suite)) < chances(random, count, truth, correlation)[cluster]

    gain = np.multiply(gained, KNOWN / 100 / suite["weight"].max())
    return suite.assign(hole=known & flipped(lost), reverse_hole=~known & flipped(gain))


def net_cell(random, draws, weight, clustering, lost, gained):
    """How often the interval covers, its width, how often damage is called, and how often a difference covers."""
    found, truth = [], np.mean(lost) - np.mean(gained)
    for _ in range(draws):
        suite = grown_suite(random, weight, clustering)
        first, second = (answered(random, suite, *shares, clustering[1]) for shares in ((lost, gained), CHURN[1]))
        loss, pair = net_loss(first, if_empty=""), Comparisons({"a": first, "b": second}).difference("a", "b")
        damaged = loss.is_above_zero or any(topic.damaged for topic in topic_losses(first).values())
        covers = [estimate.low <= truth <= estimate.high for estimate in (loss, pair)]
        found.append([covers[0], loss.high - loss.low, damaged, covers[1]])
    return np.mean(found, axis=0)


def net_losses(board, random, draws):
    uneven = np.resize([0.04, 0.04, 0.1, 0.1, 0.35], TOPICS)
    wrecked = np.array([0.9] + [0.07] * (TOPICS - 1)), np.array([0] + [0.17] * (TOPICS - 1))
    cases = {f"{lost:.0%} lost, {gained:.0%} gained": (lost, gained) for lost, gained in CHURN + DAMAGE}
    cases |= {"churn of 4% to 35% by topic": (uneven, uneven), "a topic wrecked, gains elsewhere": wrecked}
    print(f"\nNet loss: {len(WEIGHTS) * len(CLUSTERINGS)} cells of {draws} draws a row. Worst is by weight.")
    print(f"{'':<33}coverage  worst  width  paired  worst  damaged  at weights {WEIGHTS}")
    rows = {}
    for name, shares in cases.items():
        grid = itertools.product(WEIGHTS, CLUSTERINGS)
        rows[name] = cells = np.array([net_cell(random, draws, *place, *shares) for place in grid])
        by_weight = cells.reshape(len(WEIGHTS), len(CLUSTERINGS), -1).mean(1)
        (covers, width, damaged, paired), worst = cells.mean(0), by_weight.min(0)
        print(
            f"{name:<33}{covers:>8.3f}{worst[0]:>7.3f}{width:>7.3f}{paired:>8.3f}{worst[3]:>7.3f}{damaged:>9.3f} ",
            *(f"{share:.2f}" for share in by_weight[:, 2]),
        )
    every = np.vstack(list(rows.values()))
    harmless = [rows[name][:, 2].mean() for name, (lost, gained) in cases.items() if np.array_equal(lost, gained)]
    board.at_least("Net loss: mean coverage", every[:, 0].mean(), 0.93)
    board.at_least("Net loss: mean coverage of a paired difference", every[:, 3].mean(), 0.93)
    board.at_most("Net loss: churn called damage, in the worst row", max(harmless), 0.05)
    board.at_least("Net loss: 25% lost is called damage", rows["25% lost, 3% gained"][:, 2].mean(), 0.8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--net-loss", action="store_true", help="simulate the net loss alone")
    options = parser.parse_args()
    rates, differences, subsets, nets, pairs = np.random.default_rng(options.seed).spawn(5)
    board = Scoreboard()
    if not options.net_loss:
        coverage(board, rates, "A rate", rate_cell, RATES)
        coverage(board, differences, "A paired difference", difference_cell, PAIRS)
        coverage(board, pairs, "Two checkpoints", comparison_cell, PAIRS)
        topics(board, subsets)
    net_losses(board, nets, NET_DRAWS)
    print(f"\n{time.process_time():.0f} CPU seconds")
    board.finish()


if __name__ == "__main__":
    main()
