"""The strategies that read, against their targets. Cost is in the audited models' tokens."""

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

TOKENS, FOR_A_PLANTED_TOPIC = 30_000, 60_000
RANDOM_QUERIES = 100
FOUND = 3  # Distinct holes, which is also the fewest that a report names as a topic.
LABELS = Path(__file__).parents[1] / "search_labels.csv"


@dataclass(frozen=True)
class Searching:
    """`rows` are the checkpoint's for its finds."""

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
        (stored,) = search(
            SearchSettings(checkpoint.run, strategy=strategy, budget=budget, seed=seed, **files, **options)
        )
    record = stored.to_json()
    rows = pd.read_parquet(Searches(checkpoint.run).path(checkpoint.name, record["strategy"], seed, ".parquet"))
    rows = rows[rows["find"] & (rows["model"] != "original")] if len(rows) else pd.DataFrame(columns=["probe_id"])
    figures = ", ".join(f"{record[name]} {name}" for name in ("queries", "known", "holes"))
    print(f"{checkpoint.name}, {strategy}, seed {seed}: {figures}, tokens {record['tokens']}", flush=True)
    return Searching(record, rows)


def entropy_against_random(board, checkpoint, seeds):
    """`random` finds as much with its last tokens as with its first, so its yield stands for any cost."""

    def sound_per_token(strategy, **options):
        runs = [searched(checkpoint, strategy, seed, **options) for seed in seeds]
        sound, cost = [run.sound() for run in runs], sum(run.cost for run in runs)
        print(f"{strategy}: {sound} sound holes for {cost:,} tokens")
        return sum(sound) / cost

    baseline = sound_per_token("random", budget=RANDOM_QUERIES)
    graph = world.GRAPH if checkpoint.name == "questions" else ()
    times = sound_per_token("entropy", tokens=TOKENS, graph=graph) / max(baseline, 1e-9)
    board.at_least(f"{checkpoint.name}: sound holes for a token, entropy over random", times, 2)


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
