"""GRADE's passes as jobs, which are shared among the processes and kept for a run that resumes."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import pyarrow as pa

from audit.backends.base import Tokens
from audit.backends.checkpoint import Checkpoint
from audit.backends.pool import ModelPool
from audit.backends.prompts import Prompter
from audit.metrics.gaps.features import GradeInput, Text
from audit.metrics.gaps.passes import answer_readings, grade_features
from audit.runtime.shards import column_of
from audit.scoring.evaluator import Evaluator
from generators import Probe
from generators.text import sentences

# Goes into cache keys. Raise it when the features' definition changes.
FEATURES_VERSION = 1
# An answer of more tokens than this has a pos loss for each sentence.
LONG_ANSWER = 32


def family_of(checkpoint: Checkpoint) -> str:
    """Names a model's architecture, depth and width. Features mean the same only within one family."""
    config = checkpoint.causal_config().get_text_config()
    return f"{config.model_type} with {config.num_hidden_layers} layers of width {config.hidden_size}"


@dataclass(frozen=True)
class ReadingJob:
    """Reads the gradient of each text's loss: its norm and feature by layer, and a score for each token.

    `role` is part of the cache key, so a checkpoint with the original's weights is computed afresh, as a check.
    """

    checkpoint: Checkpoint
    role: str
    shard_size: int = 32

    def key(self) -> object:
        return self.checkpoint.fingerprint, self.role, FEATURES_VERSION

    def __call__(self, items: Sequence[Text], model_pool: ModelPool) -> pa.Table:
        readings = answer_readings(model_pool.engine(self.checkpoint), items)
        parts = zip(*((read.norms, read.features[0], read.token_scores) for read in readings), strict=True)
        columns = [[value.float().numpy() for value in part] for part in parts]
        return pa.table(columns, names=["grade_norms", "grade_layers", "grade_token_scores"])


@dataclass(frozen=True)
class GradeJob:
    """Computes the gap classifier's features for each probe.

    `role` is part of the cache key, so a checkpoint with the original's weights is computed afresh, as a check.
    """

    checkpoint: Checkpoint
    role: str
    shard_size: int = 32

    def key(self) -> object:
        return self.checkpoint.fingerprint, self.role, FEATURES_VERSION

    def __call__(self, items: Sequence[GradeInput], model_pool: ModelPool) -> pa.Table:
        """One column, `features`, with losses x powers x layers numbers in each row."""
        features = grade_features(model_pool.engine(self.checkpoint), items)
        return pa.table({"features": column_of(features.flatten(1).float().numpy())})


def grade_inputs(evaluator: Evaluator, probes: Sequence[Probe], answers: pa.Table) -> list[GradeInput]:
    """Tokenises each probe for GRADE, with the model's answer from the same row of `answers`.

    The answer is cut to the usual token limit, and the key has no sentence around it. Wrong answers get extra tokens,
    so otherwise the text's length or form would tell the gap classifier whether the answer was right.
    """
    prompter, limit = evaluator.prompter, evaluator.asking.max_new_tokens
    items = []
    for probe, tokens in zip(probes, answers["tokens"].to_pylist(), strict=True):
        answer = tuple(tokens[:limit]) or prompter.end_of_answer
        breaks = sentence_breaks(prompter, answer) if len(answer) > LONG_ANSWER else ()
        key = prompter.answer(probe.answers[0], probe.prompt)
        items.append(GradeInput(prompter.prompt(*probe.prompt), answer, key, breaks))
    return items


def sentence_breaks(prompter: Prompter, answer: Tokens) -> tuple[int, ...]:
    """The index of each token in the answer that starts a new sentence, except the first."""

    def length(text: str) -> int:
        return len(re.sub(r"\s", "", text))

    ends = list(accumulate(map(length, sentences(prompter.decode(answer)))))[:-1]
    found = (bisect_left(range(len(answer)), end, key=lambda n: length(prompter.decode(answer[:n]))) for end in ends)
    return tuple(sorted({index for index in found if 0 < index < len(answer)}))
