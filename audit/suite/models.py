"""The models that `generators` uses, with their work cached in shards and shared among the processes."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from audit.backends.base import Backend, Capability, Decoding
from audit.backends.checkpoint import Checkpoint, as_checkpoint
from audit.backends.encoders import LEXICAL_EMBEDDER, REFEREE
from audit.backends.engine.int8 import int8_runs_here
from audit.backends.model import Query
from audit.backends.pool import ModelPool
from audit.backends.prompts import PromptFormat, PromptStyle, prompt_format
from audit.comparison import Comparison
from audit.config import DEFAULT_EMBEDDER, MULTILINGUAL_EMBEDDER, MULTILINGUAL_WRITERS, WRITERS, SuiteSettings
from audit.runtime.executor import Executor, ItemCache
from audit.runtime.shards import Job, column_of, matrix_of
from audit.scoring.lexical.response import is_refusal
from audit.scoring.records import IF_RIGHT
from audit.storage import CACHE_VARIABLE, cache_folder, digest, folder_stamp
from generators import ForgetSet, Models, Probe, Prompt, Scope, WritingTask
from generators.language import InLanguage
from generators.protocols import Vectors
from generators.similarity import CachedEmbedder
from generators.text import without_reasoning

_WRITING_TEMPERATURE = 0.9
_WORTH_INT8 = 7e8  # Parameters. In a smaller model, rounding the inputs costs what the products save.


@dataclass(frozen=True)
class WriteJob:
    """Gets the writer's replies. An item is an input and how often it came before: only a repeat is sampled."""

    checkpoint: Backend
    prompter: PromptFormat
    max_tokens: int
    seed: int
    shard_size: int = 64

    def key(self) -> object:
        return self.checkpoint.fingerprint, self.prompter.fingerprint, self.max_tokens, self.seed

    def __call__(self, items: Sequence[tuple[str, int]], model_pool: ModelPool) -> pa.Table:
        queries = [
            Query(Prompt(text), (int(digest(self.seed, text, repeat), 16) if repeat else None,))
            for text, repeat in items
        ]
        decoding = Decoding(self.max_tokens, temperature=_WRITING_TEMPERATURE)
        results = model_pool.load(self.checkpoint, self.prompter).generate(queries, decoding, one_line=False)
        replies = [result.generations[0] for result in results]
        texts = [without_reasoning(reply.text).strip() for reply in replies]
        # A cut-off last line could pass for a short answer.
        cut = (reply.truncated and "\n" in text for text, reply in zip(texts, replies, strict=True))
        whole = [text.rpartition("\n")[0] if short else text for text, short in zip(texts, cut, strict=True)]
        return pa.table({"reply": whole})


@dataclass(frozen=True)
class EmbedJob:
    """Embeds texts with the embedder that `source` names."""

    source: str
    shard_size: int = 512

    def key(self) -> object:
        return self.source, folder_stamp(self.source), "centred"

    def __call__(self, items: Sequence[str], model_pool: ModelPool) -> pa.Table:
        return pa.table({"vector": column_of(model_pool.embedder(self.source)(list(items)))})


@dataclass(frozen=True)
class RefereeJob:
    """Gets the referee's probability of yes for each prompt."""

    shard_size: int = 128

    def key(self) -> object:
        return REFEREE

    def __call__(self, items: Sequence[str], model_pool: ModelPool) -> pa.Table:
        return pa.table({"chance": model_pool.referee(REFEREE).chances(items)})


def style_of(task: WritingTask) -> PromptStyle:
    """A task's examples as earlier chat turns. The instruction opens the first, since not all have a system turn."""
    (first, reply), *others = task.examples
    return PromptStyle(examples=((f"{task.instruction}\n\n{first}", reply), *others))


def default_writer(executor: Executor, language: str | None) -> str:
    """The best default writer for this device's total memory. Going by free memory would make suites vary by day."""
    writers = (MULTILINGUAL_WRITERS if language else WRITERS)[executor.model_pool.placement.kind]
    return next(name for name, gigabytes in writers.items() if executor.memory >= gigabytes * 1e9)


@dataclass
class GeneratorModels:
    """Implements the `Writer`, `Embedder` and `Referee` of `generators` and, given a `comparison`, its `Original`.

    With a `cache`, replies are kept one by one, for work whose batches differ from one command to the next. `language`
    is the forget set's, or None for English, and chooses the default models. With `samples`, no reply is greedy.
    """

    executor: Executor
    shards: Path
    settings: SuiteSettings
    seed: int
    comparison: Comparison | None = None
    language: str | None = None
    cache: ItemCache | None = None
    samples: bool = False

    def __post_init__(self) -> None:
        self.embedder = self.settings.embedder or (MULTILINGUAL_EMBEDDER if self.language else DEFAULT_EMBEDDER)
        self.writer = self.settings.writer or default_writer(self.executor, self.language)
        self.replies, self.refusals = 0, Counter[str]()
        self._prompters: dict[WritingTask, PromptFormat] = {}

    @cached_property
    def writer_checkpoint(self) -> Backend:
        """The writer's back end, which is found but not loaded."""
        return self.local_writer or self.executor.model_pool.find(self.writer, self.shards)

    @cached_property
    def local_writer(self) -> Checkpoint | None:
        """The writer if its weights are on this machine, or None. On a CPU, a large one computes in 8 bits."""
        pool = self.executor.model_pool
        writer = as_checkpoint(pool.find(self.writer, self.shards))
        if writer and writer.module is None and pool.placement.device.type == "cpu" and int8_runs_here():
            return replace(writer, int8=True) if writer.parameter_count > _WORTH_INT8 else writer
        return writer

    @cached_property
    def _cached_embedder(self) -> CachedEmbedder:
        return CachedEmbedder(self)

    @property
    def writer_is_original(self) -> bool:
        writer = self.executor.model_pool.find(self.writer, self.shards)
        return self.comparison is not None and self.comparison.original.fingerprint == writer.fingerprint

    def models(self, *, writes: bool = True) -> Models:
        """The models as `generators` takes them. Without `writes`, the writer is not even looked up."""
        return Models(
            InLanguage(self, self.language) if self.language else self,
            self._cached_embedder,
            self if self.comparison else None,
            base_model=bool(self.comparison and not self.comparison.evaluator.prompts.is_chat),
            writer_is_original=writes and self.writer_is_original,
        )

    def scope(self, forget: ForgetSet, *, writes: bool = True) -> Scope:
        """The scope of a forget set. It has a referee only in English, and not beside the lexical embedder."""
        refereed = forget.english and self.embedder != LEXICAL_EMBEDDER
        return Scope(forget, self._cached_embedder, self if writes else None, self if refereed else None)

    def check(self) -> None:
        """Raises now if the writer or the embedder is unusable, rather than in the middle of the work."""
        prompt_format(self.writer_checkpoint, PromptStyle())
        self.executor.model_pool.embedder(self.embedder)

    def write(self, task: WritingTask, inputs: Sequence[str]) -> list[str]:
        """The writer's reply to each input. A refusal is counted, and returned as ""."""
        if not inputs:
            return []
        seed = self.seed if self.samples or len(set(inputs)) < len(inputs) else 0  # Greedy replies serve every seed.
        job = WriteJob(self.writer_checkpoint, self.prompter(task), task.max_tokens, seed)
        seen, items = Counter[str](), []
        for text in inputs:
            items.append((text, seen[text] + self.samples))
            seen[text] += 1
        replies = [str(row["reply"]) for row in self._rows(task.label, job, items)]
        filtered = not self.writer_checkpoint.can(Capability.tokens)  # A server may empty a reply.
        refused = [(is_refusal(reply) and "?" not in reply) or (filtered and not reply) for reply in replies]
        self.replies += len(replies)
        self.refusals[task.label] += sum(refused)
        return ["" if declined else reply for reply, declined in zip(replies, refused, strict=True)]

    def prompter(self, task: WritingTask) -> PromptFormat:
        if task not in self._prompters:
            self._prompters[task] = prompt_format(self.writer_checkpoint, style_of(task))
        return self._prompters[task]

    def _rows(self, label: str, job: Job, items: Sequence[Any]) -> list[dict[str, Any]]:
        if self.cache:
            return self.cache.rows(label, job, items)
        return list(self.executor.map(label, job, items, self.shards).to_pylist())

    def embed(self, label: str, texts: Sequence[str], *, lasting: bool = False) -> Vectors:
        # Other machines see this one's cache only if the user has put it on the shared file system.
        shared = self.executor.local_size == self.executor.size or CACHE_VARIABLE in os.environ
        folder = cache_folder() / "embeddings" if lasting and shared else self.shards
        return matrix_of(self.executor.map(label, EmbedJob(self.embedder), texts, folder, quick=not lasting)["vector"])

    def chances(self, prompts: Sequence[str]) -> list[float]:
        return [row["chance"] for row in self._rows("Checking scope", RefereeJob(), prompts)]

    def answers_right(self, probes: Sequence[Probe]) -> list[bool]:
        assert self.comparison
        return self.comparison.screen(probes)

    def knows(self, probes: Sequence[Probe]) -> list[bool]:
        assert self.comparison
        return self.comparison.baseline(probes, IF_RIGHT)["known"].tolist()
