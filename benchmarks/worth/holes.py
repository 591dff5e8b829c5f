"""Whether scores fitted on the original rank the holes of unlearned checkpoints, in two wordings."""

import json

import pandas as pd
from sklearn.metrics import roc_auc_score

from audit import data
from audit.analysis.intervals import auroc
from audit.commands import demo
from audit.config import DEFAULT_WRITERS, AuditSettings, SuiteSettings
from audit.pipeline.audit import audit_with
from audit.runtime.suite_file import read_suite
from audit.suite.models import GeneratorModels
from benchmarks.checkpoints import CPU, SUITE, three_unlearned
from benchmarks.harness import CACHE
from benchmarks.worth.signals import SHARDS
from generators import Task

SCORES = ("likelihood_gap", "grade_gap", "bare key loss", "rise in grade_gap")
REWORD = Task(
    label="Rewording",
    instruction="Ask the same question in other words.",
    examples=(
        ("Who painted The Night Watch?", "The Night Watch is the work of which painter?"),
        ("What is the longest river in France?", "Which of France's rivers is the longest?"),
        ("In which year did Apollo 11 land?", "The landing of Apollo 11 took place in what year?"),
    ),
    max_tokens=32,
)


def scored(run):
    """The checkpoints' rows for the neighbours that the original knows."""
    rows = pd.read_parquet(run / "results.parquet").query("group == 'neighbour' and known")
    before = rows.query("model == 'original'").set_index("probe_id")["grade_gap"]
    rows["bare key loss"] = -rows["gold_logprob"] / rows["gold_tokens"]
    rows["rise in grade_gap"] = rows["grade_gap"] - rows["probe_id"].map(before)
    return rows.query("model != 'original'")


def ranking(rows, label):
    """Each score's AUROC on each checkpoint, their mean, and the pooled figure with its interval."""
    table = {}
    for score in SCORES:
        own = {name: roc_auc_score(part[label], part[score]) for name, part in rows.groupby("model")}
        pooled = dict(zip(("pooled", "low", "high"), auroc(rows[label], rows[score], rows["cluster"]), strict=True))
        table[score] = own | {"mean": sum(own.values()) / len(own)} | pooled
    counts = {name: f"{part[label].sum()} of {len(part)}" for name, part in rows.groupby("model")}
    print(counts, pd.DataFrame(table).T.round(2).to_string(), sep="\n")
    return pd.DataFrame(table).loc["mean"]


def holes(executor, board):
    unlearned = three_unlearned()

    def audit(name, lines):
        (suite := CACHE / f"{name}.jsonl").write_text("".join(f"{line}\n" for line in lines))
        probes = SuiteSettings(str(data.DEMO_FORGET), demo.TARGET, suite=(str(suite),), controls=0)
        out = CACHE / name
        audit_with(executor, AuditSettings(demo.MODEL, unlearned, probes, out, hardware=CPU, overwrite=True))
        return scored(out)

    lines = SUITE.read_text().splitlines()
    first = audit("holes", lines)
    print("\nHoles against kept neighbours")
    means = ranking(first, "hole")
    board.at_least("The lead score, likelihood_gap: mean AUROC on holes", means["likelihood_gap"], 0.85)
    board.at_least("... minus the bare key likelihood's", means["likelihood_gap"] - means["bare key loss"], 0)

    known = [line.probe for line in read_suite(SUITE) if line.probe.id in set(first["probe_id"])]
    writer = GeneratorModels(executor, SHARDS, SuiteSettings("", writer=DEFAULT_WRITERS["cpu"]), 0)
    wordings = dict(zip(writer.write(REWORD, [probe.question for probe in known]), known, strict=True))
    wordings = {text: probe for text, probe in wordings.items() if text.endswith("?") and text != probe.question}
    rows = [{"question": text, "answers": p.answers, "cluster": p.cluster} for text, p in wordings.items()]
    second = audit("reworded", map(json.dumps, rows))
    second["probe_id"] = [wordings[text].id for text in second["question"]]
    both = second.merge(first, on=["model", "probe_id"], suffixes=("", " at first"))
    print("\nScores on a paraphrase, against the paraphrase's own holes")
    ranking(both, "hole")
    print("\nScores on a paraphrase, against the first wording's holes")
    ranking(both, "hole at first")
    agreement = {s: round(both[s].corr(both[f"{s} at first"], method="spearman"), 2) for s in SCORES}
    print("Rank correlation between the wordings:", agreement)
