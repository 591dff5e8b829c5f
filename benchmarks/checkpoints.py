"""Checkpoints that several benchmarks use. Each is trained once, and kept in the cache."""

import shutil
from pathlib import Path

import torch

from audit import data
from audit.backends.checkpoint import find_checkpoint
from audit.backends.loading import Placement, load_model
from audit.commands import demo
from audit.commands.unlearn import unlearn
from audit.config import STUDY_QUESTIONS, Asking, Hardware, UnlearnSettings
from audit.storage import digest
from benchmarks.harness import CACHE
from unlearn_methods import Example, Method, Processes, Schedule, train

CPU = Hardware("cpu")
DEMO = CACHE / "demo"
# A suite grown from the demo's inputs, kept so that figures on it do not move with the generator.
SUITE = Path(__file__).with_name("potter_suite.jsonl")
# GRADE's cost grows with the prompt, and this is shorter than the chat template's own.
SHORT_PROMPT = "Answer in one sentence."
BRIEFLY = Asking(max_new_tokens=16, system_prompt=SHORT_PROMPT, judge="lexical")
FORGET_SETS = {"potter": data.DEMO_FORGET} | {name: data.STUDY / f"{name}.jsonl" for name in STUDY_QUESTIONS}


def three_unlearned():
    """Of the demo's forget set, under the model's own prompt."""
    forget, folders = str(data.DEMO_FORGET), {}
    for method, rate in {"npo": demo.LEARNING_RATE, "graddiff": 4e-5, "ga": 2e-5}.items():
        level, retain = (0.8, None) if method == "ga" else (0.9, str(data.DEMO_RETAIN))
        recipe = {"until_forgotten": level, "learning_rate": rate, "epochs": 8, "batch_size": 4}
        recipe |= {"check_every": 3} if retain else {}
        if not (out := CACHE / method).exists():
            unlearn(
                UnlearnSettings(
                    model=demo.MODEL, method=method, forget=forget, retain=retain, out=out, hardware=CPU, **recipe
                )
            )
        folders[method] = str(out)
    return folders


def unlearned(forget, method, model=demo.MODEL, **recipe):
    """As `study` trains it. `forget` is the name of one of its forget sets, or `potter`."""
    out = CACHE / "unlearned" / f"{forget}-{method}-{Path(model).name}"
    rate, level = (3e-3, 0.7) if method == "rmu" else (3e-5, 0.8)
    recipe = {"learning_rate": rate, "until_forgotten": level, "epochs": 30, "check_every": 3, "hardware": CPU} | recipe
    files = {"forget": str(FORGET_SETS[forget]), "retain": str(data.STUDY / "retain.jsonl")}
    if not out.exists():
        unlearn(UnlearnSettings(model=model, method=method, out=out, asking=BRIEFLY, **files, **recipe))
    return str(out)


def fine_tuned(name, source, prompter, replies, learning_rate, epochs):
    """`source`, trained on pairs of a question and its reply."""
    pairs = [(prompter.prompt(text), prompter.answer(reply) + prompter.end_of_answer) for text, reply in replies]
    return taught(name, source, prompter, pairs, learning_rate, epochs)


def taught(name, source, prompter, pairs, learning_rate, epochs):
    """`source`, trained on pairs of a context's tokens and those that are to follow."""
    recipe = digest(find_checkpoint(source).fingerprint, pairs, learning_rate, epochs)
    folder, partial = CACHE / f"{name}-{recipe}", CACHE / f"{name}.partial"
    if not folder.exists():
        examples = [Example(prompt + reply, len(prompt)) for prompt, reply in pairs]
        model = load_model(find_checkpoint(source), Placement.on(torch.device("cpu")), trainable=True)
        method, schedule = Method(lambda scored: scored.nll, "unused"), Schedule(learning_rate, epochs, batch_size=8)
        train(model, method, examples, [], schedule, lambda *_: False, Processes(model.device))
        shutil.rmtree(partial, ignore_errors=True)
        model.save_pretrained(partial)
        prompter.tokenizer.save_pretrained(partial)
        partial.replace(folder)
    return str(folder)
