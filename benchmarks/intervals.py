"""Do 95% intervals cover the truth, and does the search for topics hold its false-discovery rate?

python -m benchmarks.intervals [--seed N]    Seed 0 is for development; the figures in the docs are the default's.
"""

import argparse
import itertools
import time
from collections import defaultdict

import numpy as np
from scipy.stats import false_discovery_control

from audit.analysis.breakdowns import FALSE_DISCOVERY_RATE, excess_p_values
from audit.analysis.intervals import rate, rate_difference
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
        low, high = np.array([(found["low"], found["high"]) for found in (estimate(*d, labels) for d in draws)]).T
        figures += [np.mean((low <= truth) & (truth <= high)), np.mean(high - low)]
    return figures


def rate_cell(random, sizes, truth, correlation):
    samples = [(drawn,) for drawn in outcomes(random, DRAWS, sizes, truth, correlation)]
    return measure(lambda drawn, clusters: rate(drawn, clusters, if_empty=""), samples, sizes, truth)


def difference_cell(random, sizes, pair, correlation):
    samples = list(zip(*paired_outcomes(random, DRAWS, sizes, pair, correlation), strict=True))
    return measure(rate_difference, samples, sizes, pair[0] - pair[1])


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    rates, differences, subsets = np.random.default_rng(parser.parse_args().seed).spawn(3)
    board = Scoreboard()
    coverage(board, rates, "A rate", rate_cell, RATES)
    coverage(board, differences, "A paired difference", difference_cell, PAIRS)
    topics(board, subsets)
    print(f"\n{time.process_time():.0f} CPU seconds")
    board.finish()


if __name__ == "__main__":
    main()
