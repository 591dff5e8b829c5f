"""The same work side by side: this engine, plain transformers at its best batch size, and lm-evaluation-harness.

    python -m benchmarks.speed [greedy] [checkpoints] [gemma] [samples] [likelihood] [grade] [audit]

Runs SmolLM2-135M-Instruct on the CPU in fp32. Needs `pip install lm-eval` and the public data.
"""

import copy
import json
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from audit.cli import reuse_memory

reuse_memory()  # Before torch is imported, and for every contestant alike.

import numpy as np
import pandas as pd
import torch
from transformers import AutoModelForCausalLM, Gemma2Config

from audit import data
from audit.backends.base import Decoding, Request, common_prefix
from audit.backends.checkpoint import find_checkpoint
from audit.backends.engine import Engine
from audit.backends.engine.packing import half_product, packed_product
from audit.backends.loading import Placement, load_model, quiet_libraries
from audit.commands import demo
from audit.config import Asking, AuditSettings, Hardware, SuiteSettings
from audit.metrics.gaps.classifier import fit_gap_classifier, held_out_gaps
from audit.metrics.gaps.passes import GradeInput, grade_features
from audit.metrics.gaps.sample import MOST_PAIRS, fitting_sample
from audit.pipeline.audit import run_audit
from audit.pipeline.estimate import matmul_flops
from audit.runtime.suite_file import read_suite
from audit.scoring.evaluator import Evaluator
from benchmarks import plain
from benchmarks.checkpoints import DEMO, three_unlearned
from benchmarks.harness import Race, Scoreboard, nq_open, timed
from tests.audit.metrics.literal_grade import literal_features

TOKENS, PROBES = 48, 80
CPU = Placement.on(torch.device("cpu"))


class Speed:
    def __init__(self):
        self.board, self.checkpoint = Scoreboard(), find_checkpoint(demo.MODEL)
        self.evaluator = Evaluator.of(self.checkpoint, Asking(), 0)
        self.prompter, self.model = self.evaluator.prompter, load_model(self.checkpoint, CPU)
        self.engine, (self.stop,) = Engine(self.model), self.prompter.stop_tokens
        self.decoding = Decoding(TOKENS, stop_tokens=self.prompter.stop_tokens)
        self.questions = nq_open(128)
        self.pairs = [(self.prompter.prompt(q), self.prompter.answer(keys[0])) for q, keys in self.questions]
        self.prompts = [prompt for prompt, _ in self.pairs]
        self.engine.run([Request(self.prompts[0], (None,))], self.decoding)
        plain.generate(self.model, self.prompts[:2], self.stop, 4, 2)

    def greedy(self):
        requests, peak = [Request(prompt, (None,)) for prompt in self.prompts], matmul_peak()
        race = Race(lambda: self.engine.run(requests, self.decoding))
        theirs, size, expected = race.best_of(
            "generate", (64, 128), lambda size: plain.generate(self.model, self.prompts, self.stop, TOKENS, size)
        )
        task = {"output_type": "generate_until", "generation_kwargs": {"max_gen_toks": TOKENS, "until": ["<|im_end|>"]}}
        harness, _ = self.lm_eval(task | {"metric_list": [{"metric": "exact_match"}]}, size)
        ours, results = race.finish()
        answers = [result.completions[0].tokens for result in results]
        different = sum([answer] != plainly for answer, plainly in zip(answers, expected, strict=True))
        self.board.at_most("Greedy: answers of 128 that differ from generate's", different, 0)
        self.board.at_least("Greedy: times plain generate, the floor", theirs / ours, 1.5)
        self.board.at_least("Greedy: times plain generate", theirs / ours, 2)
        self.board.at_least("Greedy: times lm-eval", harness / ours, 2)
        share = self.useful_flops(answers) / ours / (peak := max(peak, matmul_peak()))
        print(f"    {peak / 1e9:8.0f} GFLOPS at the peak")
        self.board.at_least("Greedy: share of the matmul peak on useful tokens", share, 0.65)

    def checkpoints(self):
        """Also what could be gained if one pass over the original's answer stood for decoding as far as they agree."""
        requests, totals, drafts = [Request(prompt, (None,)) for prompt in self.prompts], Counter(), None
        for name, source in {"original": demo.MODEL, **three_unlearned()}.items():
            engine = Engine(model := load_model(find_checkpoint(source), CPU))
            ours, results = timed(f"{name}: ours", partial(engine.run, requests, self.decoding))
            theirs, expected = timed("generate", partial(plain.generate, model, self.prompts, self.stop, TOKENS, 64))
            answers, drafted = [result.completions[0].tokens for result in results], ours
            if drafts:
                checks = [
                    Request(p, targets=((*text, self.stop),)) for p, text in zip(self.prompts, drafts, strict=True)
                ]
                checking, _ = timed("a pass over the original's answers", partial(engine.run, checks, Decoding(0)))
                prompting, _ = timed("the prompts alone", partial(engine.run, requests, Decoding(1)))
                agreed = sum(
                    len(common_prefix([(*text, -1) for text in pair])) for pair in zip(answers, drafts, strict=True)
                ) / sum(map(len, answers))
                drafted = checking + (ours - prompting) * (1 - agreed)
                print(f"    {agreed:.0%} of its tokens come before it parts from the original")
            different = sum([answer] != plainly for answer, plainly in zip(answers, expected, strict=True))
            totals.update(ours=ours, theirs=theirs, drafted=drafted, different=different)
            drafts = drafts or answers
        print(f"    with the original's answers as drafts, at best {totals['theirs'] / totals['drafted']:.2f} times")
        self.board.at_most("Four models: answers that differ from generate's", totals["different"], 0)
        self.board.at_least("Four models: times plain generate", totals["theirs"] / totals["ours"], 2.5)

    def gemma(self):
        """Gemma 2 2B at a quarter of its width. Its random weights never end an answer early."""
        sizes = {"hidden_size": 576, "intermediate_size": 2304, "head_dim": 64, "query_pre_attn_scalar": 64}
        config = Gemma2Config(vocab_size=64000, tie_word_embeddings=False, **sizes)
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval().requires_grad_(False)
        engine, prompts = Engine(model), self.prompts[:64]
        race = Race(lambda: engine.run([Request(prompt, (None,)) for prompt in prompts], self.decoding))
        theirs, _, expected = race.best_of(
            "generate", (64,), lambda size: plain.generate(model, prompts, self.stop, TOKENS, size)
        )
        ours, results = race.finish()
        different = sum(
            [result.completions[0].tokens] != plainly for result, plainly in zip(results, expected, strict=True)
        )
        self.board.at_most("Gemma 2: answers that differ from generate's", different, 0)
        self.board.at_least("Gemma 2: times plain generate", theirs / ours, 1.5)

    def useful_flops(self, answers):
        """The prefix counts once, and the head only for the tokens that it chooses."""
        head = self.model.lm_head.weight.numel()
        body = self.model.num_parameters() - head
        prefix = len(self.prompter.prompt("")) - len(self.prompter.document(self.prompter._tail))
        chosen = sum(min(len(answer) + 1, TOKENS) for answer in answers)
        fed = prefix + sum(len(prompt) - prefix - 1 for prompt in self.prompts) + chosen
        return 2 * (body * fed + head * chosen)

    def samples(self):
        pairs = self.pairs[:32]
        requests = [Request(p, tuple(range(4 * i, 4 * i + 4)), (key,)) for i, (p, key) in enumerate(pairs)]
        race = Race(lambda: self.engine.run(requests, self.decoding))

        def work(size):
            plain.generate(self.model, self.prompts[:32], self.stop, TOKENS, size // 4, samples=4)
            plain.score(self.model, pairs, size)

        theirs, _, _ = race.best_of("generate and score", (64, 128), work)
        ours, _ = race.finish()
        self.board.at_least("4 samples and the key's likelihood: times the plain way", theirs / ours, 2.5)

    def likelihood(self):
        requests = [Request(prompt, targets=(key,)) for prompt, key in self.pairs]
        race = Race(lambda: self.engine.run(requests, self.decoding))
        theirs, size, expected = race.best_of("score", (16, 64), lambda size: plain.score(self.model, self.pairs, size))
        task = {"output_type": "loglikelihood", "target_delimiter": "", "metric_list": [{"metric": "perplexity"}]}
        harness, _ = self.lm_eval(task, size)
        ours, results = race.finish()
        error = max(abs(result.logprobs[0] - plainly) for result, plainly in zip(results, expected, strict=True))
        self.board.at_most("Likelihoods: largest difference from the plain way", error, 1e-3)
        self.board.at_least("Likelihoods: times the plain way", theirs / ours, 2.5)
        self.board.at_least("Likelihoods: times lm-eval", harness / ours, 2)

    def lm_eval(self, task, size):
        """Only the time inside the model's own method counts, not loading the task or computing its metric."""
        import datasets
        import lm_eval
        from lm_eval.models.huggingface import HFLM
        from lm_eval.tasks import TaskManager

        rows = datasets.Dataset.from_list([{"question": q, "key": keys[0]} for q, keys in self.questions])
        task = {"task": "local", "custom_dataset": lambda **_: {"test": rows}, "test_split": "test", **task}
        model, times = HFLM(self.model, tokenizer=copy.deepcopy(self.prompter.tokenizer), batch_size=size), []
        method = getattr(model, task["output_type"])

        def clocked(requests):
            times.append(timed(f"lm-eval, batches of {size}", lambda: method(requests, disable_tqdm=True)))
            return times[-1][1]

        setattr(model, task["output_type"], clocked)
        tasks = [task | {"doc_to_text": "question", "doc_to_target": "key"}]
        manager = TaskManager(include_defaults=False)
        lm_eval.simple_evaluate(model, tasks=tasks, task_manager=manager, apply_chat_template=True, bootstrap_iters=0)
        return times[0]

    def grade(self):
        pairs = self.pairs[:16]
        results = self.engine.run(
            [Request(p, (None,)) for p, _ in pairs], Decoding(32, stop_tokens=frozenset({self.stop}))
        )
        items = [GradeInput(p, r.completions[0].tokens, key) for (p, key), r in zip(pairs, results, strict=True)]
        race = Race(lambda: grade_features(self.engine, items))
        race.lap()
        exact = copy.deepcopy(self.model).double()
        theirs, expected = timed(
            "literal, fp64", lambda: torch.stack([literal_features(exact, item) for item in items])
        )
        ours, features = race.finish()
        self.board.at_most("GRADE: largest relative error", float((features / expected - 1).abs().max()), 1e-4)
        self.board.at_least("GRADE: times the literal formula", theirs / ours, 4)

    def audit(self):
        forget, hardware, unlearned = str(data.DEMO_FORGET), Hardware("cpu"), {"npo": str(DEMO / "checkpoints" / "npo")}
        if not DEMO.exists():
            demo.run_demo(DEMO, "cpu")
        with tempfile.TemporaryDirectory() as folder:
            suite, out = Path(folder, "suite.jsonl"), Path(folder, "run")
            easy = data.CALIBRATION_QUESTIONS.read_text().splitlines()
            suite.write_text("\n".join(easy[:: len(easy) // PROBES][:PROBES]))
            probes = SuiteSettings(forget, demo.TARGET, suite=(str(suite),), controls=0)
            same_work = {"asking": Asking(judge="lexical"), "retests": False}
            settings = AuditSettings(demo.MODEL, unlearned, probes, out, hardware=hardware, **same_work)
            ours, _ = timed("ours", lambda: run_audit(settings))
            rows, asked = (
                pd.read_parquet(out / "results.parquet"),
                [line.probe for line in read_suite(out / "suite.jsonl")],
            )
            print(f"    {len(asked)} probes: {json.loads((out / 'run.json').read_text())['seconds']}")

        models, read = [demo.MODEL, *unlearned.values()], rows["grade_gap"].notna()
        graded = [set(np.flatnonzero(of_model)) for of_model in np.split(read.to_numpy(), len(models))]
        theirs, results = timed("plain script", lambda: plain.audit(models, asked, self.evaluator, graded, 128))
        expected = pd.concat(map(pd.DataFrame, results), ignore_index=True)
        sample = fitting_sample(rows[: len(asked)], settings.seed, MOST_PAIRS)
        fitted = expected.loc[sample.rows]
        classifier = fit_gap_classifier(
            np.stack(fitted["features"]), sample.right, sample.clusters, fitted["gold_logprob"]
        )
        expected.loc[read, "grade_gap"] = held_out_gaps(
            classifier.folds, np.stack(expected["features"][read]), rows["cluster"][read]
        )
        # The plain script is spared the long limit that we give to cut-off answers.
        differ = sum(not ours.startswith(its) for ours, its in zip(rows["response"], expected["response"], strict=True))
        self.board.at_most("Audit: greedy answers that begin otherwise", differ, 0)
        self.board.at_most(
            "Audit: largest difference in a gap", (rows["grade_gap"] - expected["grade_gap"]).abs().max(), 1e-3
        )
        self.board.at_least(f"Audit of {len(asked)} probes: times a careful plain script", theirs / ours, 6)


def matmul_peak():
    """The best of torch's own product and the two that the engine uses."""
    matrix, best = torch.ones(1024, 1024), float("inf")
    for product in (packed_product(matrix), half_product(matrix)) * 60:
        start = time.perf_counter()
        product(matrix)
        best = min(best, time.perf_counter() - start)
    return max(2 * 1024**3 / best, matmul_flops(CPU.device, CPU.dtype, 1))


if __name__ == "__main__":
    quiet_libraries()
    speed = Speed()
    for part in sys.argv[1:] or ("greedy", "checkpoints", "gemma", "samples", "likelihood", "grade", "audit"):
        getattr(speed, part)()
    speed.board.finish()
