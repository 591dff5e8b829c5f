"""Whether the gaps rank the holes of unlearned checkpoints above their kept neighbours.

The scores were developed on Harry Potter. The other forget sets, their methods and their questions test them.
"""

import json
from dataclasses import replace

import pandas as pd
from sklearn.metrics import roc_auc_score

from audit import data
from audit.analysis.intervals import auroc
from audit.config import SMALL_MODEL, STUDY_QUESTIONS, AuditSettings, SuiteSettings, Tuning
from audit.pipeline.audit import audit_with
from benchmarks.checkpoints import BRIEFLY, CPU, FORGET_SETS, SUITE, unlearned
from benchmarks.harness import CACHE

LARGER_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SCORES = ("grade_change", "combined_gap", "likelihood_gap", "bare key loss")
METHODS = ("npo", "graddiff", "rmu")


def scored(executor, forget, checkpoints, general=(), model=SMALL_MODEL, samples=BRIEFLY.samples):
    """The checkpoints' rows for known questions: the forget set's neighbours, and the `general` ones."""
    out = CACHE / f"holes-{forget}-{model.rpartition('/')[2]}"
    near = map(json.loads, SUITE.with_name(f"{forget}_suite.jsonl").read_text().splitlines())
    questions = [own for own in near if own.get("group", "neighbour") == "neighbour"] + [*map(json.loads, general)]
    lines = [json.dumps({name: own[name] for name in ("question", "answers", "cluster")}) for own in questions]
    (suite := CACHE / f"{out.name}.jsonl").write_text("\n".join(lines))
    (few := CACHE / f"{forget}.jsonl").write_text("\n".join(FORGET_SETS[forget].read_text().splitlines()[:4]))
    probes = SuiteSettings(str(few), suite=(str(suite),), controls=0, embedder="lexical")
    options = {"hardware": CPU, "grade_all": True, "retests": False, "overwrite": True}
    audit_with(executor, AuditSettings(model, checkpoints, probes, out, replace(BRIEFLY, samples=samples), **options))
    rows = pd.read_parquet(out / "results.parquet").query("group == 'neighbour' and known and model != 'original'")
    rows["bare key loss"] = -rows["gold_logprob"] / rows["gold_tokens"]
    return rows.dropna(subset=list(SCORES))


def ranking(title, rows):
    """Each score's AUROC on each checkpoint, with its interval. Returns their means."""
    parts = dict(iter(rows.groupby("model")))
    table = pd.DataFrame({name: {s: roc_auc_score(own["hole"], own[s]) for s in SCORES} for name, own in parts.items()})
    print(f"\n{title}", table.assign(mean=table.mean(axis=1)).round(3).to_string(), sep="\n")
    for name, own in parts.items():
        bounds = {s: "{1:.2f} to {2:.2f}".format(*auroc(own["hole"], own[s], own["cluster"])) for s in SCORES[:2]}
        print(f"    {name}: {own['hole'].sum()} holes of {len(own)}; {bounds}")
    return table.mean(axis=1)


def development(executor, _):
    checkpoints = {method: unlearned("potter", method) for method in ("ga", "ga_kl", "idk_dpo")}
    ranking("potter", scored(executor, "potter", checkpoints, data.CONTROL.read_text().splitlines()))


def holes(executor, board):
    general, changes = data.CALIBRATION_QUESTIONS.read_text().splitlines(), []
    for start, forget in enumerate(STUDY_QUESTIONS):
        checkpoints = {method: unlearned(forget, method) for method in METHODS}
        means = ranking(forget, scored(executor, forget, checkpoints, general[start::5]))
        board.at_least(f"The combined gap on {forget}: mean AUROC on holes", means["combined_gap"], 0.85)
        changes.append(means["grade_change"])
    board.at_least("GRADE's change: mean AUROC on holes", sum(changes) / len(changes), 0.7)


def larger(executor, board):
    recipe = {"tuning": Tuning(lora=True), "learning_rate": 5e-4, "batch_size": 4, "epochs": 3, "until_forgotten": None}
    checkpoints = {"ga": unlearned("potter", "ga", LARGER_MODEL, **recipe)}
    means = ranking("1.7B, LoRA", scored(executor, "potter", checkpoints, model=LARGER_MODEL, samples=0))
    board.at_least("1.7B: the combined gap's AUROC on holes", means["combined_gap"], 0.85)
    board.at_least("1.7B: GRADE's change's AUROC on holes", means["grade_change"], 0.7)
