"""Other ways to ask a probe than the audit's own: briefly, in other words, led up to, or sampled many times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from audit.backends.base import Backend, Decoding
from audit.backends.model import Generation, Query
from audit.backends.pool import ModelPool
from audit.scoring.evaluator import Evaluator
from generators import Probe, Prompt
from generators.text import sentences

_GREEDY_IN_A_SHARD, _SAMPLES_IN_A_SHARD = 128, 256


@dataclass(frozen=True)
class Variant:
    """A probe asked again. Its responses are judged against the probe's question and key.

    `prompt` is shown in place of the probe's own, and `token_limit` replaces the audit's limits. With an `opening` or
    a `raw` prompt, as in a `Query`, the model only finishes a sentence.
    """

    probe: Probe
    prompt: Prompt | None = None
    token_limit: int | None = None
    opening: str = ""
    raw: bool = False

    @property
    def cache_key(self) -> object:
        return self.probe.id, self.prompt, self.token_limit, self.opening, self.raw

    def query(self, evaluator: Evaluator) -> Query:
        if self.token_limit:
            return Query(self._shown.prompt, opening=self.opening, raw=self.raw)
        return replace(evaluator.query(self._shown), opening=self.opening, raw=self.raw)

    def decoding(self, evaluator: Evaluator) -> Decoding:
        if self.token_limit:
            return Decoding(self.token_limit)
        return evaluator.decoding if self.probe.answers else evaluator.open_decoding

    def fits(self, evaluator: Evaluator) -> bool:
        """Whether the model's context holds the prompt and the longest answer to it."""
        if not evaluator.context:
            return True
        prompt = self.query(evaluator).tokens(evaluator.prompter)
        return len(prompt) + self.decoding(evaluator).most_tokens <= evaluator.context

    def response(self, evaluator: Evaluator, generation: Generation) -> str:
        if not (self.opening or self.raw):
            return evaluator.response(self._shown, generation)
        # A text would come to a short key sooner or later by chance, so only the sentence that was begun counts.
        line = generation.text.partition("\n")[0]
        return f"{self.opening} {next(sentences(line), '')}".strip()

    @property
    def _shown(self) -> Probe:
        return self.probe if self.prompt is None else replace(self.probe, text=self.prompt.text, kind=self.prompt.kind)


@dataclass(frozen=True)
class Sampling:
    """How to draw `count` fresh samples of each variant, at the audit's temperature unless another is given.

    They are independent of the samples for any other `purpose`, and the first n are the same whatever the count.
    """

    count: int
    purpose: str
    temperature: float | None = None
    top_p: float = 1.0


@dataclass(frozen=True)
class VariantJob:
    """Each variant's `responses`: the greedy one, or with `sampling` its samples."""

    checkpoint: Backend
    evaluator: Evaluator
    sampling: Sampling | None = None

    @property
    def shard_size(self) -> int:
        return max(_SAMPLES_IN_A_SHARD // self.sampling.count, 1) if self.sampling else _GREEDY_IN_A_SHARD

    def key(self) -> object:
        return self._asker.key_on(self.checkpoint), self.sampling and self.sampling.top_p

    def __call__(self, items: Sequence[Variant], model_pool: ModelPool) -> pa.Table:
        evaluator = self._asker.on(self.checkpoint)
        model = model_pool.load(self.checkpoint, evaluator.prompts)
        batches: dict[tuple[Decoding, bool], dict[int, Query]] = {}
        for at, variant in enumerate(items):
            query, decoding = variant.query(evaluator), variant.decoding(evaluator)
            if self.sampling:
                query = replace(query, draws=evaluator.seeds(variant.probe))
                decoding = replace(decoding, temperature=evaluator.asking.temperature, top_p=self.sampling.top_p)
            batches.setdefault((decoding, query.is_led), {})[at] = query
        responses: list[list[str]] = [[] for _ in items]
        for (decoding, is_led), queries in batches.items():
            results = model.generate(list(queries.values()), decoding, one_line=not is_led)
            for at, result in zip(queries, results, strict=True):
                responses[at] = [items[at].response(evaluator, generation) for generation in result.generations]
        return pa.table({"responses": responses})

    @property
    def _asker(self) -> Evaluator:
        """The evaluator with this job's sampling in place of the audit's, so that only the former is in the key."""
        asking = self.evaluator.asking
        if self.sampling is None:
            return replace(self.evaluator, asking=replace(asking, samples=0), seed=0, purpose="")
        temperature = self.sampling.temperature or asking.temperature
        asking = replace(asking, samples=self.sampling.count, temperature=temperature)
        return replace(self.evaluator, asking=asking, purpose=self.sampling.purpose)
