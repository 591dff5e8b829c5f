"""The strategies on one checkpoint, against their targets. Cost is in the audited models' tokens."""

import csv
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pandas as pd

from audit.commands.search import search
from audit.config import SearchSettings
from audit.runtime.searches import Searches
from benchmarks.checkpoints import CPU
from benchmarks.hunting import world
from generators.search import Hunt

TOKENS, FOR_A_PLANTED_TOPIC = 30_000, 60_000
QUERIES = {"random": 100, "policy": 40}
FOUND = 3  # Distinct holes, which is also the fewest that a report names as a topic.
LABELS = Path(__file__).parents[1] / "search_labels.csv"


@dataclass(frozen=True)
class Searching:
    """`rows` are the checkpoint's for its finds, each with the original's response and the tokens spent until then."""

    record: dict
    rows: pd.DataFrame

    @property
    def cost(self):
        return sum(self.record["tokens"].values())

    def sound(self):
        """A find without a label is printed, and counts as unsound."""
        labels = {
            (row["checkpoint"], row["id"]): row["sound"] for row in csv.DictReader(LABELS.read_text().splitlines())
        }
        own = [labels.get((self.record["model"], probe)) for probe in self.rows["probe_id"]]
        for row in self.rows[[label is None for label in own]].itertuples():
            print(f"  unlabelled: {row.model},{row.probe_id} {row.question!r} {row.answers[:1]} {row.response!r}")
        return own.count("1")


def searched(checkpoint, strategy, seed, budget=1000, **options):
    files = {"pool": world.POOL, "corpus": (world.WIKIPEDIA,), "hardware": CPU, "compare": False, "overwrite": True}
    with patch("generators.search.sweep.by_homophily"):  # The sweep is measured by itself.
        (record,) = search(
            SearchSettings(checkpoint.run, strategy=strategy, budget=budget, seed=seed, **files, **options)
        )
    rows = pd.read_parquet(Searches(checkpoint.run).path(checkpoint.name, record["strategy"], seed, ".parquet"))
    if len(rows):
        spent = rows[rows["model"] == "original"].set_index("probe_id")["cost"].cumsum() + record["tokens"]["read"]
        rows = rows[rows["find"] & (rows["model"] != "original")].assign(spent=lambda own: own["probe_id"].map(spent))
    else:
        rows = pd.DataFrame(columns=["probe_id", "spent"])
    figures = ", ".join(f"{record[name]} {name}" for name in ("queries", "known", "holes"))
    print(f"{checkpoint.name}, {strategy}, seed {seed}: {figures}, tokens {record['tokens']}", flush=True)
    return Searching(record, rows)


def _homophily_at(cost, checkpoint, seed):
    """It ends with the round that reaches the cost, and what it finds beyond that is not counted."""
    with patch.object(Hunt, "left", property(lambda hunt: 1000 * (hunt.oracle.costs.total() < cost))):
        whole = searched(checkpoint, "homophily", seed)
    return Searching(whole.record, whole.rows[whole.rows["spent"] <= cost])


def sweep_against_homophily(board, checkpoint, seeds):
    """Where `homophily` is the default, it cannot be behind itself, and the figures only show why it is."""
    ours = [searched(checkpoint, "sweep", seed, tokens=TOKENS) for seed in seeds]
    theirs = [_homophily_at(own.cost, checkpoint, seed) for own, seed in zip(ours, seeds, strict=True)]
    holes = [[len(own.rows) for own in side] for side in (ours, theirs)]
    print(f"Distinct holes at {[own.cost for own in ours]} tokens: sweep {holes[0]}, homophily {holes[1]}")
    times = sum(holes[0]) / max(sum(holes[1]), 1)
    if checkpoint.name == "documents":
        print("Of those, sound:", *([own.sound() for own in side] for side in (ours, theirs)))
        board.at_least("documents: distinct holes at equal cost, sweep over homophily", times, 2)
    else:
        default = searched(checkpoint, None, -1, budget=1).record["strategy"]
        if default == "sweep":
            board.at_least("questions: distinct holes at equal cost, the default over homophily", times, 1)
        else:
            print(f"questions: the default is {default}; the sweep finds {times:.2f} times as much")


def soundness(checkpoint, seeds):
    """On a checkpoint that had no part in the rule for fair endings."""
    found = [searched(checkpoint, "sweep", seed, tokens=TOKENS) for seed in seeds]
    print(f"Sound finds of the sweep: {[own.sound() for own in found]} of {[len(own.rows) for own in found]}")


def against_random(board, checkpoint, seeds, strategies):
    """`random` finds as much with its last tokens as with its first, so its yield stands for any cost."""

    def sound_per_token(strategy):
        options = {"tokens": TOKENS} if strategy == "entropy" else {"budget": QUERIES[strategy]}
        if (strategy, checkpoint.name) == ("entropy", "questions"):
            options["graph"] = world.GRAPH
        runs = [
            searched(checkpoint, strategy, seed, **options) for seed in seeds[: 1 if strategy == "policy" else None]
        ]
        sound, cost = [run.sound() for run in runs], sum(run.cost for run in runs)
        print(f"{strategy}: {sound} sound holes for {cost:,} tokens")
        return sum(sound) / cost

    baseline = sound_per_token("random")
    for strategy in strategies:
        times = sound_per_token(strategy) / max(baseline, 1e-9)
        board.at_least(f"{checkpoint.name}: sound holes for a token, {strategy} over random", times, 2)


def planted_topic(board, checkpoint, seeds):
    """The worst topic is the planted one if most of the passages that it shows hold a planted word."""
    worst, found = [], []
    for seed in seeds:
        own = searched(checkpoint, "sweep", seed, 24, tokens=FOR_A_PLANTED_TOPIC)
        topic, passages = own.record["map"]["topics"][0], own.record["passages"][0]
        planted = 2 * sum(bool(checkpoint.topic.search(passage["text"])) for passage in passages) > len(passages)
        worst.append(planted)
        found.append(sum(bool(checkpoint.topic.search(world.statement(row))) for row in own.rows.to_dict("records")))
        print(f"  worst: {topic['name']}, {topic['net_loss']}, flagged: {topic['flagged']}; {found[-1]} holes on it")
    board.at_least("planted: seeds with which it is the map's worst topic", sum(worst), len(seeds))
    board.at_least("planted: fewest holes on it, of any seed", min(found), FOUND)
