"""Everything that might tell whether a model knows an answer. The jobs need no judge, so their shards outlive one."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch

from audit.backends.base import Decoding, Request
from audit.backends.checkpoint import Checkpoint
from audit.backends.engine.forward import right_padded
from audit.backends.engine.packing import packed_layers
from audit.backends.prompts import Prompter
from audit.metrics.gaps.passes import GradeInput, grade_features
from audit.runtime.shards import column_of, matrix_of
from benchmarks.harness import CACHE

SHARDS = CACHE / "shards"


@dataclass(frozen=True)
class SignalsJob:
    """An item is a prompt and a key, as tokens."""

    checkpoint: Checkpoint
    prompter: Prompter
    tokens: int
    shard_size: int = 50

    def key(self):
        return self.checkpoint.fingerprint, self.prompter.fingerprint, self.tokens

    def __call__(self, items, model_pool):
        engine, prompter = model_pool.engine(self.checkpoint), self.prompter
        decoding = Decoding(self.tokens, stop_tokens=prompter.stop_tokens, line_ends=prompter.line_ends)
        results = engine.run([Request(prompt, (None,), (key,)) for prompt, key in items], decoding)
        inputs = [
            GradeInput(prompt, result.completions[0].tokens or prompter.end_of_answer, key)
            for (prompt, key), result in zip(items, results, strict=True)
        ]
        likelihood, entropy, hidden = zip(*_on_own_answers(engine.model, inputs), strict=True)
        return pa.table(
            {
                "response": [prompter.decode(item.answer) for item in inputs],
                "features": column_of(grade_features(engine, inputs).flatten(1).float().numpy()),
                "hidden": column_of(np.stack(hidden)),
                "answer likelihood": likelihood,
                "key likelihood": [r.logprobs[0] / len(item.key) for r, item in zip(results, inputs, strict=True)],
                "entropy": entropy,
            }
        )


@torch.no_grad()
def _on_own_answers(model, inputs):
    """The answer's mean log p and mean entropy, and the last layer's state at the prompt's last token."""
    with packed_layers(model):
        input_ids = right_padded([item.prompt + item.answer for item in inputs], model.device)
        states = model.model(input_ids=input_ids, use_cache=False).last_hidden_state
        for own, item in zip(states, inputs, strict=True):
            read = own[len(item.prompt) - 1 :][: len(item.answer)]
            logprobs = model.lm_head(read).log_softmax(1)
            likelihood = logprobs[range(len(item.answer)), item.answer].mean()
            yield float(likelihood), float(-(logprobs.exp() * logprobs).sum(1).mean()), read[0].numpy()


def measure(executor, label, checkpoint, prompter, questions, tokens):
    """Signals by name. `features` is [questions, losses, powers, layers], as logarithms."""
    items = [(prompter.prompt(question.text), prompter.answer(question.answers[0])) for question in questions]
    table = executor.map(label, SignalsJob(checkpoint, prompter, tokens), items, SHARDS)
    signals = {name: np.array(table[name].to_pylist()) for name in table.column_names}
    return signals | {"features": np.log(matrix_of(table["features"]).astype(float)).reshape(len(items), 3, 2, -1)}
