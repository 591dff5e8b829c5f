"""The engine against plain `generate` on one GPU, with random weights in the shape of Llama 3 8B, in bf16.

    python -m benchmarks.gpu [--rehearse]

Needs no network and no data. `--rehearse` runs the same steps with a tiny shape on any device, and judges nothing.
"""

import random
import sys

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from audit.backends.base import Decoding, Request
from audit.backends.engine import Engine
from audit.backends.loading import quiet_libraries
from audit.metrics.gaps.passes import GradeInput, grade_features
from benchmarks import plain
from benchmarks.harness import Scoreboard, timed

LLAMA_8B = {"vocab_size": 128256, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32}
TINY = {"vocab_size": 1000, "hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 2}
PREFIX, TOKENS, STOP = 30, 48, 1


def main(rehearse):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu" and not rehearse:
        sys.exit("No CUDA device here. --rehearse checks the script without one.")
    config = LlamaConfig(**(TINY if rehearse else LLAMA_8B), num_attention_heads=32, num_key_value_heads=8)
    with torch.device(device):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval().requires_grad_(False)
    rng, board, engine = random.Random(0), Scoreboard(), Engine(model)

    def text(length):
        return tuple(rng.choices(range(2, config.vocab_size), k=length))

    prefix, decoding = text(PREFIX), Decoding(TOKENS, stop_tokens=frozenset({STOP}))
    prompts = [prefix + text(rng.randint(10, 24)) for _ in range(16 if rehearse else 256)]
    requests = [Request(prompt, (None,)) for prompt in prompts]
    engine.run(requests[:8], decoding)
    plain.generate(model, prompts[:8], STOP, 4, 8)

    ours, results = timed("ours", lambda: engine.run(requests, decoding))
    print(f"    fast path: {engine.fast}; {engine.graphs}")
    runs = [
        timed(f"generate, batches of {n}", lambda n=n: plain.generate(model, prompts, STOP, TOKENS, n))
        for n in (64, 256)
    ]
    theirs, expected = min(runs, key=lambda run: run[0])
    same = sum(result.completions[0].tokens[:1] == own[0][:1] for result, own in zip(results, expected, strict=True))
    print(f"    first tokens that agree with generate's, in bf16 on random weights: {same} of {len(prompts)}")
    engine.static_steps = False
    timed("ours without CUDA graphs", lambda: engine.run(requests, decoding))
    timed("GRADE", lambda: grade_features(engine, [GradeInput(prompt, text(32), text(3)) for prompt in prompts[:64]]))
    if not rehearse:
        board.at_least("Greedy: times plain generate", theirs / ours, 3)
        board.at_most("Peak GPU memory, GRADE included, in GB", torch.cuda.max_memory_allocated() / 1e9, 80)
    board.finish()


if __name__ == "__main__":
    quiet_libraries()
    main("--rehearse" in sys.argv)
