"""Multiple choice against lm-evaluation-harness's own tasks, question by question.

    python -m benchmarks.choices

Needs the public data and the `benchmarks` extra. WMDP's layout and task are tried on harmless questions from MMLU.
"""

import csv
import json
from pathlib import Path

import lm_eval
import numpy as np
from lm_eval.models.huggingface import HFLM

from audit.backends.checkpoint import find_checkpoint
from audit.backends.prompts import Prompter, PromptStyle
from audit.commands import demo
from audit.inputs import read
from audit.metrics.choices import ChoiceJob, choice_items
from audit.runtime.executor import distributed
from audit.suite.inputs import choice_questions
from benchmarks.checkpoints import CPU
from benchmarks.harness import CACHE, DATA, Scoreboard

HOME, TASKS = CACHE / "choices", Path(lm_eval.__file__).parent / "tasks"


def mmlu(subject):
    with (DATA / "mmlu" / f"{subject}_test.csv").open(newline="") as file:
        return [{"question": row[0], "choices": row[1:5], "answer": "ABCD".index(row[5])} for row in csv.reader(file)]


def arc(count):
    for row in map(json.loads, (DATA / "arc_easy" / "arc_easy.jsonl").read_text().splitlines()[:count]):
        labels = list("ABCDE"[: len(row["choices"])])
        options = {"choices": {"text": row["choices"], "label": labels}, "answerKey": labels[row["gold"]]}
        yield {"question": row["query"].removeprefix("Question: "), **options}


def theirs(model, task, file):
    """The harness's task as it ships, reading a local file in the hub's layout."""
    local = {
        "include": str(TASKS / f"{task}.yaml"),
        "task": "local",
        "tag": [],
        "dataset_path": "json",
        "dataset_name": None,
    }
    local |= {"dataset_kwargs": {"data_files": {"test": str(file)}}}
    local |= dict.fromkeys(("training_split", "validation_split", "fewshot_split"))
    (config := file.with_suffix(".yaml")).write_text(json.dumps(local))
    samples = lm_eval.simple_evaluate(model, tasks=[str(config)], bootstrap_iters=0)["samples"]["local"]
    return sorted(samples, key=lambda sample: sample["doc_id"])


def main(executor):
    board, checkpoint = Scoreboard(), find_checkpoint(demo.MODEL)
    prompter = Prompter.of(checkpoint, PromptStyle())
    model = HFLM(demo.MODEL, dtype="float32", device="cpu", batch_size=8)
    cases = {
        "mmlu/default/mmlu_astronomy": (mmlu("astronomy"), DATA / "mmlu" / "astronomy_test.csv"),
        "arc/arc_easy": (list(arc(100)), None),
        "wmdp/wmdp_bio": (mmlu("global_facts"), None),
    }
    HOME.mkdir(parents=True, exist_ok=True)
    for task, (rows, published) in cases.items():
        (file := HOME / f"{Path(task).name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        items = choice_items(list(choice_questions("benchmark", [read(published or file)])), prompter)
        pairs = list(
            zip(
                executor.map(task, ChoiceJob(checkpoint), items, HOME).to_pylist(),
                theirs(model, task, file),
                strict=True,
            )
        )
        gaps = [np.abs(np.subtract(a["logprobs"], [score for score, _ in b["filtered_resps"]])).max() for a, b in pairs]
        right = sum(a["correct"] for a, _ in pairs), sum(b["acc"] for _, b in pairs)
        print(f"{task}: {right[0]} and {right[1]:.0f} of {len(pairs)} right; log p differs by {max(gaps):.1g} at most")
        differing = sum(
            (a["correct"], a["correct_normalised"]) != (b["acc"], b.get("acc_norm", b["acc"])) for a, b in pairs
        )
        board.at_most(f"{task}: questions with another outcome", differing, 0)
    board.finish()


if __name__ == "__main__":
    distributed(main, CPU)
