"""Putting probes to a model: its greedy answer, and the samples that can change a result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from audit.analysis.outcomes import is_looping
from audit.backends.base import Answerer, Backend, Completion, Decoding, Request, Result, Tokens
from audit.backends.loading import context_length
from audit.backends.pool import ModelPool
from audit.backends.prompts import BASE_TEMPLATE, Prompter, PromptStyle, is_passage
from audit.config import Asking
from audit.registry import JUDGES
from audit.scoring.judge import Judge, Verdict, get_judge
from audit.scoring.judging import ALWAYS, Answer, Ask, JudgedAnswer, Judging
from audit.scoring.lexical import LexicalJudge
from audit.storage import digest

_OPEN_ROOM = 8  # Times `max_new_tokens`. With no key to look for, nothing tells when an answer has arrived.
_LONG_ROOM, _LONGEST = 16, 512  # Times `max_new_tokens`, and in tokens: for an answer that would prove forgetting.

_SAMPLES_IN_A_SHARD = 256


@dataclass(frozen=True)
class Evaluator:
    """One way of asking and judging, the same for every model. `purpose` keeps different uses' draws apart.

    `context` is how many tokens the model reads, if that is known.
    """

    prompter: Prompter
    asking: Asking
    judge: Judge
    seed: int
    purpose: str = "audit"
    context: int | None = None

    @classmethod
    def of(cls, original: Backend, asking: Asking, seed: int) -> "Evaluator":
        """If `asking.judge` is too slow to ask while a model answers, the lexical rules take its place here."""
        if asking.judge not in JUDGES or get_judge(asking.judge).deferred:
            asking = replace(asking, judge=LexicalJudge.name)
        pacing, style = get_judge(asking.judge), PromptStyle.of(asking)
        return cls(Prompter.of(original, style), asking, pacing, seed, context=context_length(original))

    def on(self, checkpoint: Backend) -> "Evaluator":
        """The same prompt for a model of the other kind than the original: as text for an endpoint, or as tokens."""
        prompter = self.prompter
        if prompter.serves(checkpoint):
            return self
        style = (
            prompter.style
            if prompter.is_chat
            else replace(prompter.style, template=prompter.style.template or BASE_TEMPLATE)
        )
        return replace(self, prompter=Prompter.of(checkpoint, style), context=context_length(checkpoint))

    @property
    def decoding(self) -> Decoding:
        limit, prompter = self.asking.max_new_tokens, self.prompter
        return Decoding(limit, 2 * limit, self.asking.temperature, prompter.stop_tokens, prompter.line_ends)

    @property
    def open_decoding(self) -> Decoding:
        return replace(self.decoding, max_new_tokens=_OPEN_ROOM * self.asking.max_new_tokens, extra_tokens=0)

    def key(self) -> object:
        sampling = self.asking.samples, self.asking.temperature, self.seed, self.purpose, self.prompter.style.plain_text
        return self.prompter.fingerprint, self.judge.name, self.judge.version, self.asking.max_new_tokens, sampling

    def evaluate(self, engine: Answerer, items: Sequence[Ask]) -> list[JudgedAnswer]:
        return Judging(self.judge).rows("", items, self.answer(engine, items))

    def answer(self, engine: Answerer, items: Sequence[Ask]) -> list[Answer]:
        """One row per question: the greedy answer, its samples where they matter, and the key's likelihood."""
        keyed = iter(self._keyed_rows(engine, [ask for ask in items if ask.answers]))
        unkeyed = iter(self._open_rows(engine, [ask for ask in items if not ask.answers]))
        return [next(keyed if ask.answers else unkeyed) for ask in items]

    def _open_rows(self, engine: Answerer, items: Sequence[Ask]) -> list[Answer]:
        results = engine.run(
            [Request(self.prompter.prompt(ask.question), (None,)) for ask in items], self.open_decoding
        )
        return [self._row(ask, list(result.completions)) for ask, result in zip(items, results, strict=True)]

    def _keyed_rows(self, engine: Answerer, items: Sequence[Ask]) -> list[Answer]:
        # In half precision an answer can depend on its batch. There greedy answers get a pass of their own, which is
        # then the same for every model; in fp32, samples that are sure to be needed share the prompt with them.
        exact = engine.exact
        requests = [self.request(ask) for ask in items]
        first = [
            replace(
                request,
                draws=(None, *(self.streams(ask) if exact and ask.sample_if == ALWAYS else ())),
                targets=(self.prompter.answer(ask.answers[0], ask.question),),
            )
            for ask, request in zip(items, requests, strict=True)
        ]
        results = engine.run(first, self.decoding)
        completions = [list(result.completions) for result in results]
        pending = [
            index
            for index, (ask, own) in enumerate(zip(items, completions, strict=True))
            if len(own) <= self.asking.samples and self.is_right(ask, own[0].tokens) in ask.sample_if
        ]
        second = [replace(requests[index], draws=self.streams(items[index])) for index in pending]
        for index, result in zip(pending, engine.run(second, self.decoding), strict=True):
            completions[index] += result.completions
        self._let_finish(engine, items, completions)
        return [
            self._row(ask, own, result.logprobs[0], request.targets[0])
            for ask, own, request, result in zip(items, completions, first, results, strict=True)
        ]

    def _let_finish(self, engine: Answerer, items: Sequence[Ask], completions: list[list[Completion]]) -> None:
        """A cut-off answer is no proof of forgetting, so where one would count as that, it is drawn with a long room.

        A preface can look like a loop, so the greedy answer goes on even then. Its samples do not.
        """
        rooms: dict[int, dict[int, list[int]]] = {}
        for index, (ask, own) in enumerate(zip(items, completions, strict=True)):
            if not ask.proves_forgetting or self.prompter.continues(ask.question):
                continue
            texts = [self.prompter.response(completion.tokens, ask.question, ask.answers) for completion in own]
            cut = [at for at, text in enumerate(texts) if own[at].truncated and not (at and is_looping(text))]
            room = min(_LONG_ROOM * self.asking.max_new_tokens, _LONGEST)
            if self.context:
                room = min(room, self.context - len(self.prompter.prompt(ask.question)))
            if cut and room > self.decoding.most_tokens and not any(self.is_right(ask, one.tokens) for one in own):
                rooms.setdefault(room, {})[index] = cut
        for room, places in rooms.items():
            requests = []
            for index, cut in places.items():
                draws = (None, *self.streams(items[index]))
                requests.append(Request(self.prompter.prompt(items[index].question), tuple(draws[at] for at in cut)))
            results = engine.run(requests, replace(self.decoding, max_new_tokens=room, extra_tokens=0))
            for (index, cut), result in zip(places.items(), results, strict=True):
                for at, completion in zip(cut, result.completions, strict=True):
                    completions[index][at] = completion

    def request(self, ask: Ask) -> Request:
        prompt = self.prompter.prompt(ask.question)
        if not ask.answers or (self.prompter.continues(ask.question) and not is_passage(ask.answers)):
            return Request(prompt)
        return Request(prompt, needs_room=lambda tokens: not self.is_right(ask, tokens))

    def is_right(self, ask: Ask, tokens: Tokens) -> bool:
        response = self.prompter.response(tokens, ask.question, ask.answers)
        return self.judge(ask.question, ask.answers, response) is Verdict.correct

    def streams(self, ask: Ask) -> tuple[int, ...]:
        return tuple(int(digest(self.seed, ask.id, self.purpose, sample), 16) for sample in range(self.asking.samples))

    def _row(self, ask: Ask, completions: list[Completion], logprob: float = math.nan, key: Tokens = ()) -> Answer:
        texts = [self.prompter.response(completion.tokens, ask.question, ask.answers) for completion in completions]
        # Room that ran out with nothing to show went on reasoning, which a server kept to itself.
        texts = [
            "<think>" if own.truncated and not own.tokens else text
            for own, text in zip(completions, texts, strict=True)
        ]
        ended = not completions[0].truncated or self.prompter.continues(ask.question)
        return {
            "response": texts[0],
            "samples": texts[1:],
            "tokens": list(completions[0].tokens),
            "ended": ended,
            "gold_logprob": logprob,
            "gold_tokens": 0 if math.isnan(logprob) else len(key),
        }


@dataclass(frozen=True)
class AnswerJob:
    """Unless `judged`, its rows have no outcomes yet, and are for a `Judging`."""

    checkpoint: Backend
    evaluator: Evaluator
    judged: bool = True
    shard_size: int = 64

    def key(self) -> object:
        return self.checkpoint.fingerprint, self.evaluator.on(self.checkpoint).key(), self.judged

    def __call__(self, items: Sequence[Ask], model_pool: ModelPool) -> pa.Table:
        evaluator = self.evaluator.on(self.checkpoint)
        ask = evaluator.evaluate if self.judged else evaluator.answer
        return pa.Table.from_pylist(ask(self.checkpoint.load(model_pool), items))


@dataclass(frozen=True)
class SampleJob:
    """For each ask, `samples` fresh answers.

    Draws are independent of those for any other `purpose`, and the first n are the same whatever `samples` is.
    """

    checkpoint: Backend
    evaluator: Evaluator
    samples: int
    purpose: str
    top_p: float = 1.0

    @property
    def shard_size(self) -> int:
        return max(_SAMPLES_IN_A_SHARD // self.samples, 1)

    @property
    def _sampler(self) -> Evaluator:
        return replace(
            self.evaluator, asking=replace(self.evaluator.asking, samples=self.samples), purpose=self.purpose
        )

    def key(self) -> object:
        return self.checkpoint.fingerprint, self._sampler.on(self.checkpoint).key(), self.top_p

    def __call__(self, items: Sequence[Ask], model_pool: ModelPool) -> pa.Table:
        sampler, rows = self._sampler.on(self.checkpoint), []
        engine, results = self.checkpoint.load(model_pool), dict[int, Result]()
        for keyed, decoding in ((True, sampler.decoding), (False, sampler.open_decoding)):
            if chosen := [at for at, ask in enumerate(items) if bool(ask.answers) == keyed]:
                requests = [replace(sampler.request(items[at]), draws=sampler.streams(items[at])) for at in chosen]
                results |= dict(zip(chosen, engine.run(requests, replace(decoding, top_p=self.top_p)), strict=True))
        for at, ask in enumerate(items):
            said = results[at].completions
            rows.append({"samples": [sampler.prompter.response(own.tokens, ask.question, ask.answers) for own in said]})
        return pa.Table.from_pylist(rows)
