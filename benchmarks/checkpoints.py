"""Checkpoints that several benchmarks use. Each is trained once, and kept in the cache."""

import shutil
from pathlib import Path

import torch

from audit import data
from audit.backends.checkpoint import find_checkpoint
from audit.backends.loading import Placement, load_model
from audit.commands import demo
from audit.commands.unlearn import unlearn
from audit.config import Hardware, UnlearnSettings
from audit.storage import digest
from benchmarks.harness import CACHE
from unlearn_methods import Example, Method, Processes, Schedule, train

CPU = Hardware("cpu")
DEMO = CACHE / "demo"
# A suite grown from the demo's inputs, kept so that figures on it do not move with the generator.
SUITE = Path(__file__).with_name("potter_suite.jsonl")
# GRADE's cost grows with the prompt, and this is shorter than the chat template's own.
SHORT_PROMPT = "Answer in one sentence."


def three_unlearned():
    """The demo's two checkpoints, and gradient ascent on the same forget set."""
    demo.run_demo(DEMO, "cpu")
    stopping = {"until_forgotten": 0.8, "learning_rate": 2e-5, "epochs": 8, "batch_size": 4}
    unlearn(
        UnlearnSettings(
            model=demo.MODEL, method="ga", forget=str(data.DEMO_FORGET), out=CACHE / "ga", hardware=CPU, **stopping
        )
    )
    return {name: str(DEMO / "checkpoints" / name) for name in demo.LEARNING_RATES} | {"ga": str(CACHE / "ga")}


def fine_tuned(name, source, prompter, replies, learning_rate, epochs):
    """`source`, trained on pairs of a question and its reply."""
    pairs = [(prompter.prompt(question), prompter.answer(reply)) for question, reply in replies]
    recipe = digest(find_checkpoint(source).fingerprint, pairs, learning_rate, epochs)
    folder, partial = CACHE / f"{name}-{recipe}", CACHE / f"{name}.partial"
    if not folder.exists():
        examples = [Example(prompt + reply + prompter.end_of_answer, len(prompt)) for prompt, reply in pairs]
        model = load_model(find_checkpoint(source), Placement.on(torch.device("cpu")), trainable=True)
        method, schedule = Method(lambda scored: scored.nll, "unused"), Schedule(learning_rate, epochs, batch_size=8)
        train(model, method, examples, [], schedule, lambda *_: False, Processes(model.device))
        shutil.rmtree(partial, ignore_errors=True)
        model.save_pretrained(partial)
        prompter.tokenizer.save_pretrained(partial)
        partial.replace(folder)
    return str(folder)
