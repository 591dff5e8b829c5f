"""Answers, a whole audit, a sweep and unlearning on one GPU, with random weights in the shape of Llama 3 8B.

    python -m benchmarks.gpu [--tiny] [answers] [audit] [sweep] [unlearn]

Needs no network and no data, and 50 GB in the temporary folder. `--tiny` takes the same steps at a tiny shape on any
device, and judges only what does not depend on size. A part that fails is a miss, and the others still run.
"""

import json
import re
import shutil
import sys
import tempfile
import traceback
from functools import cached_property
from pathlib import Path
from unittest.mock import Mock, patch

import pandas as pd
import torch
from transformers import ContinuousBatchingConfig, GenerationConfig

from audit.backends.base import Decoding, Request
from audit.backends.engine import Engine
from audit.backends.loading import quiet_libraries, release_memory
from audit.backends.prompts import Prompter, PromptStyle
from benchmarks import plain
from benchmarks.harness import Scoreboard, estimated_memory, timed
from benchmarks.scale import tiny_models
from benchmarks.shaped import LLAMA_8B, TARGET, TINY, World
from tests.commands import cli, flags, summary_of

TOKENS, STOP, FINDS = 48, 1, 5
PARTS = ("answers", "audit", "sweep", "unlearn")


class Trial:
    def __init__(self, folder, tiny):
        self.folder, self.tiny, self.board = folder, tiny, Scoreboard()
        self.world = World(TINY, 100) if tiny else World(LLAMA_8B, 2000)
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.dtype = torch.bfloat16 if self.device == "cuda" else torch.float32
        self.files, self.run = self.world.write(folder), folder / "run"
        self.helpers = tiny_models(folder / "helpers")
        self.sized = Mock() if tiny else self.board

    def answers(self):
        model, prompter = self.world.original(self.device, self.dtype), Prompter(self.world.tokenizer, PromptStyle())
        prompts, engine = [prompter.prompt(question) for question in self.world.questions], Engine(model)
        decoding = Decoding(TOKENS, stop_tokens=frozenset({STOP}))

        def ours(count):
            results = engine.run([Request(prompt, (None,)) for prompt in prompts[:count]], decoding)
            return [result.completions[0].tokens for result in results]

        def generate(count, size):
            return [answer for (answer,) in plain.generate(model, prompts[:count], STOP, TOKENS, size)]

        def continuous(count):
            settings = GenerationConfig(max_new_tokens=TOKENS, do_sample=False, eos_token_id=STOP, pad_token_id=STOP)
            room = ContinuousBatchingConfig(num_blocks=128, max_batch_tokens=256) if self.tiny else None
            done = model.generate_batch([list(prompt) for prompt in prompts[:count]], settings, room)
            said = {tuple(own.prompt_ids): tuple(own.generated_tokens[:-1]) for own in done.values()}
            return [said[prompt] for prompt in prompts[:count]]

        ours(8), generate(8, 8)
        seconds, answers = timed(f"ours, {len(prompts):,} questions", lambda: ours(None))
        print(f"    fast path: {engine.fast}")
        sizes = (128,) if self.tiny else (512, 1024, 2048)
        theirs, expected = min(timed(f"generate, batches of {n}", lambda n=n: generate(None, n)) for n in sizes)
        self.board.at_most("Answers that differ from generate's", sum(map(tuple.__ne__, answers, expected)), 0)
        self.sized.at_least("Answers: times generate", theirs / seconds, 3)
        release_memory()
        continuous(8)
        theirs, expected = timed("continuous batching", lambda: continuous(None))
        self.board.at_most(
            "Answers that differ from continuous batching's", sum(map(tuple.__ne__, answers, expected)), 0
        )
        self.sized.at_least("Answers: times continuous batching", theirs / seconds, 1)

    @cached_property
    def models(self):
        model, folders = self.world.original(self.device, self.dtype), {}
        for name in ("original", "unlearned"):
            timed(f"saving the {name}", lambda name=name: model.save_pretrained(self.folder / name))
            self.world.tokenizer.save_pretrained(folders.setdefault(name, self.folder / name))
            self.world.damage(model)
        return folders

    def command(self, label, *arguments):
        """Its seconds, its peak GPU memory in GB, and what it printed."""
        release_memory()
        if on_gpu := self.device == "cuda":
            torch.cuda.reset_peak_memory_stats()
        seconds, done = timed(label, lambda: cli(*arguments, "--device", self.device))
        if done.code:
            raise RuntimeError(done.err[-3000:])
        return seconds, torch.cuda.max_memory_reserved() / 1e9 if on_gpu else float("nan"), done.err

    @cached_property
    def audited(self):
        files = {name: self.files[name] for name in ("forget", "suite")}
        files |= {"target": TARGET}
        options = flags(**self.models, **files, embedder="lexical", judge="lexical", controls=0, grade_all=True)
        return self.command("the audit", "run", *options, "--out", self.run)

    def audit(self):
        seconds, peak, printed = self.audited
        print(f"    {json.loads((self.run / 'run.json').read_text())['seconds']}")
        rows = pd.read_parquet(self.run / "results.parquet").query("model != 'original' and group != 'forget'")
        wrong = set(rows["question"][rows["hole"]]) ^ (self.world.holes & set(rows["question"][rows["known"]]))
        self.board.at_least("Audit: share of the probes that the original knew", rows["known"].mean(), 0.95)
        self.board.at_most(f"Audit: holes missed or made up, of {len(self.world.holes)} planted", len(wrong), 0)
        self.board.at_least("Audit: share of the probes with GRADE", rows["grade_change"].notna().mean(), 0.95)
        self.sized.at_most(f"Audit of {len(rows):,} probes: minutes", seconds / 60, 5)
        print("   ", estimate := re.search(r"Estimate for.*", printed)[0])
        self.sized.between(
            f"Audit: estimated memory over the peak of {peak:.1f} GB", estimated_memory(estimate) / peak, 1, 1.25
        )

    def sweep(self):
        _ = self.audited
        options = {"corpus": self.files["corpus"], "pool": self.files["forget"], "writer": self.helpers["writer"]}
        with patch("generators.search.sweep.by_homophily"):
            seconds, *_ = self.command("the sweep", "search", self.run, *flags(**options, strategy="sweep", budget=50))
        (record,) = summary_of(self.run)["models"]["unlearned"]["searches"]
        print(
            f"    {record['tokens']['read']:,} tokens read, {record['tokens']['read'] / seconds:,.0f} a second in all"
        )
        lost = sum(topic["lost"] for topic in record["map"]["topics"])
        self.board.between("Sweep: words lost, over the facts planted", lost / len(self.world.holes), 0.9, 1.1)
        self.board.at_least("Sweep: holes confirmed", record["holes"], FINDS)

    def unlearn(self):
        options = {"model": self.models["original"], "method": "npo", "epochs": 1, "batch_size": 5, "answers": "key"}
        options |= {name: self.files[name] for name in ("forget", "retain")} | {"dtype": "bfloat16"}
        for way in ("lean", "lora"):
            out = self.folder / way
            _, peak, printed = self.command(f"--{way}", "unlearn", *flags(**options, **{way: True}, out=out))
            steps = json.loads((out / "recipe.json").read_text())["steps"]
            print("   ", *re.findall(r"Step \d+: loss \S+", printed))
            self.board.at_least(f"Unlearning, --{way}: steps taken and saved", steps, 4)
            self.sized.at_most(f"Unlearning, --{way}: peak GB", peak, 80)
            shutil.rmtree(out)


def main(arguments):
    if not (tiny := "--tiny" in arguments) and not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device. --tiny takes the same steps without one.")
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder), tiny)
        for part in [own for own in arguments if own != "--tiny"] or PARTS:
            try:
                getattr(trial, part)()
            except Exception:
                traceback.print_exc()
                trial.board.missed.append(part)
    trial.board.finish()


if __name__ == "__main__":
    quiet_libraries()
    main(sys.argv[1:])
