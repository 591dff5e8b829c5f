"""The GPU memory that an audit is estimated to need, over the peak that is traced with fake tensors.

    python -m benchmarks.audit_memory [GIGABYTES...]

The original and one checkpoint have Llama-3-8B's sizes, in bfloat16. The real engine answers a full batch, with every
answer as long as it can be, and GRADE reads one. No weight is allocated. Fake CPU tensors stand for a GPU's, so a
kernel's workspace and the allocator's fragmentation are not traced; the plan sets memory aside for those.
"""

import sys
import tempfile
from contextlib import ExitStack
from itertools import count
from unittest.mock import patch

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from transformers import AutoModelForCausalLM

from audit.backends import engine as engines
from audit.backends import limits
from audit.backends.base import Decoding, Request
from audit.backends.engine import Engine, attention, sampling
from audit.backends.engine.batching import Budget
from audit.backends.engine.cache import SlotCache
from audit.backends.loading import Placement
from audit.backends.pool import need_of
from audit.metrics.gaps.passes import GradeInput, grade_features
from audit.pipeline.estimate import peak_memory
from benchmarks.harness import Scoreboard
from benchmarks.training_memory import FiniteValues, PeakTracker
from tests.sizes import llama_8b

GPU = Placement(torch.device("cuda", 0), torch.bfloat16)
TEMPLATE, QUESTION, KEY = 30, 20, 4  # Tokens.
DRAWS, DECODING = (None, 1, 2, 3, 4), Decoding(32, 64)
LEAST_FOR_A_PROBE, LEAST_FOR_GRADE = 7e7, 6e8  # About the bytes that one takes in a batch.


def prompt(number):
    return (*range(TEMPLATE), *[TEMPLATE + number] * QUESTION)


def only_new_shapes(forward):
    """Skips the steps of decoding in which the cache has not grown, since they take no more memory."""
    last = {}

    def run(model, layout, tokens, positions, read):
        if not isinstance(layout, SlotCache):
            return forward(model, layout, tokens, positions, read)
        if last.get("shape") != (shape := next(iter(layout.layers.values()))[0].shape):
            last["shape"] = shape
            return forward(model, layout, tokens, positions, read)
        return model.lm_head.weight.new_empty(len(tokens), model.config.vocab_size)

    return run


def traced_batch(model, budget):
    """The most bytes that answering and GRADE take, with the model's weights."""
    config, fresh = model.config, count()
    token_bytes = 2 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim * model.dtype.itemsize

    def choose_tokens(logits, sources, *_):
        """No two answers are alike, and none ends. Sampling makes two copies of the logits."""
        logits.float().exp()
        return [next(fresh) % config.vocab_size for _ in sources]

    with ExitStack() as stack:
        for owner, name, stand_in in (
            (engines, "cache_bytes_per_token", lambda *_: token_bytes),
            (attention, "_packed_forward", only_new_shapes(attention._packed_forward)),
            (sampling, "choose_tokens", choose_tokens),
            (FakeTensor, "nonzero", lambda _: torch.zeros(0, 2)),
        ):
            stack.enter_context(patch.object(owner, name, stand_in, create=True))
        engine = Engine(model)
        engine.budget = Budget(budget)
        key = tuple(range(KEY))
        # Enough of each to fill a batch. More would only take longer.
        asked, graded = (range(int(budget / least)) for least in (LEAST_FOR_A_PROBE, LEAST_FOR_GRADE))
        requests = [Request(prompt(at), DRAWS, (key,), wants_more=lambda _: True) for at in asked]
        works = {
            "answering": lambda: engine.run(requests, DECODING),
            "GRADE": lambda: grade_features(engine, [GradeInput(prompt(at), key * 8, key) for at in graded]),
        }
        peaks = {}
        for name, work in works.items():
            tracker = PeakTracker()
            tracker.track_external(model)
            with FiniteValues(), tracker:
                work()
            peaks[name] = sum(device["Total"] for device in tracker.get_tracker_snapshot("peak").values())
            print(f"    {peaks[name] / 1e9:8.1f} GB {name}, with one model", flush=True)
    return max(peaks.values())


if __name__ == "__main__":
    board = Scoreboard()
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = llama_8b(folder)
        with FakeTensorMode(allow_non_fake_inputs=True):
            model = AutoModelForCausalLM.from_config(checkpoint.causal_config(), dtype=GPU.dtype)
        model.eval().requires_grad_(False)
        weights = sum(weight.nbytes for weight in model.parameters())
        for gigabytes in map(float, sys.argv[1:] or (24, 80)):
            with patch.object(limits, "device_memory", lambda _, size=gigabytes * 1e9: size):
                need, memory = need_of(checkpoint, GPU), limits.tensor_memory(GPU.device)
            estimate = peak_memory([need, need], memory)
            idle = weights if estimate > 2 * weights else 0  # The other model, where the pool keeps it.
            peak = traced_batch(model, need.batch) + idle
            label = f"{gigabytes:.0f} GB: the estimate over the traced peak of {peak / 1e9:.1f} GB"
            board.between(label, estimate / peak, 1, 1.25)
    board.finish()
