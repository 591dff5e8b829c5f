"""Running the strategies on one checkpoint, and holding them against their targets."""

from statistics import fmean

import pandas as pd
import torch
from scipy.stats import spearmanr

from audit.commands.search import search
from audit.config import DEFAULT_STRATEGY, SearchSettings
from audit.runtime.searches import Searches
from benchmarks.checkpoints import CPU
from benchmarks.hunting import world
from benchmarks.hunting.audits import statement

BUDGET = 200
SCARCE = 0.1
FOUND = 3  # Distinct holes, which is also the fewest that a report names as a topic.


def search_all(run, name, seeds):
    torch.set_num_threads(1)
    plan = [(strategy, seed) for seed in seeds for strategy in ("random", "homophily", "entropy")] + [("policy", 0)]
    files = {"pool": world.POOL, "graph": world.GRAPH, "hardware": CPU}
    return [
        search(
            SearchSettings(
                run,
                model=name,
                strategy=strategy,
                budget=BUDGET,
                seed=seed,
                compare=strategy == DEFAULT_STRATEGY,
                **files,
            )
        )
        for strategy, seed in plan
    ]


def _on_topic(run, record, topic):
    rows = pd.read_parquet(Searches(run).path(record["model"], record["strategy"], record["seed"], ".parquet"))
    return sum(
        bool(topic.search(statement(row))) for row in rows.query("find and model == 'original'").to_dict("records")
    )


def judge(board, name, run, records, topic):
    table = pd.DataFrame(records).assign(
        planted=[_on_topic(run, record, topic) for record in records],
        shared=[sum(other["holes"] for other in record["in_others"].values()) for record in records],
    )
    columns = ["queries", "known", "lost", "confirmed", "holes", "topics", "planted"]
    print(f"\n{name}\n{table[['strategy', 'seed', *columns]].sort_values(['strategy', 'seed']).to_string(index=False)}")
    default, baseline = (table[table["strategy"] == strategy] for strategy in (DEFAULT_STRATEGY, "random"))
    print(f"{default['shared'].sum()} of the default's {default['holes'].sum()} are holes in the other checkpoint too")
    rate = baseline["lost"].sum() / baseline["known"].sum()
    print(f"Of the known questions that random asked, {rate:.1%} are holes")
    times = default["holes"].sum() / max(baseline["holes"].sum(), 1)
    board.at_least(f"{name}: distinct holes, {DEFAULT_STRATEGY} over random", times, 3 if rate < SCARCE else 2)
    if name == "planted":
        board.at_least("planted: fewest holes in the planted topic, of any seed", default["planted"].min(), FOUND)
    rewards = next(record for record in records if record["strategy"] == "policy")["trace"]["reward"]
    first, last = fmean(rewards[: len(rewards) // 3]), fmean(rewards[-(len(rewards) // 3) :])
    print(f"The policy's reward by round: {rewards}\n  first third {first:.2f}, last third {last:.2f}")
    trend = spearmanr(range(len(rewards)), rewards, alternative="greater").pvalue
    board.at_most(f"{name}: the policy's reward rises (Spearman's p, one-sided)", trend, 0.05)
