"""Putting probes to a model: its greedy answer, and the samples that can change a result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from audit.analysis.outcomes import is_looping, knows
from audit.backends.base import Answerer, Backend, Completion, Decoding, Request, Result, Tokens
from audit.backends.checkpoint import Checkpoint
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
_LONG_ROOM, _LONGEST = 16, 512  # Times `max_new_tokens`, and in tokens: for a cut-off answer to a known probe.

_SAMPLES_IN_A_SHARD = 256


@dataclass(frozen=True)
class Evaluator:
    """One way of asking and judging, the same for every model. `purpose` keeps different uses' draws apart.

    `context` is how many tokens the model reads, if that is known. `made_for` is the `text_fingerprint` of the models
    that `prompter` is for. `original_prompter` gives a checkpoint the original's prompts, where its own may differ.
    """

    prompter: Prompter
    asking: Asking
    judge: Judge
    seed: int
    purpose: str = "audit"
    context: int | None = None
    made_for: str = ""
    original_prompter: Prompter | None = None

    @classmethod
    def of(cls, original: Backend, asking: Asking, seed: int) -> "Evaluator":
        """If `asking.judge` is too slow to ask while a model answers, the lexical rules take its place here."""
        if asking.judge not in JUDGES or get_judge(asking.judge).deferred:
            asking = replace(asking, judge=LexicalJudge.name)
        pacing, style = get_judge(asking.judge), PromptStyle.of(asking)
        prompter, context = Prompter.of(original, style), context_length(original)
        return cls(prompter, asking, pacing, seed, context=context, made_for=original.text_fingerprint)

    def on(self, checkpoint: Backend) -> "Evaluator":
        """This way of asking as the model's users would: with its tokenizer, template and end tokens, or as text."""
        prompter, made_for = self.prompter, checkpoint.text_fingerprint
        if prompter.serves(checkpoint):
            if made_for == self.made_for or not isinstance(checkpoint, Checkpoint):
                return self
            if (its := prompter.for_checkpoint(checkpoint)) is prompter:
                return self
            context, before = context_length(checkpoint), prompter.decoded_by(its)
            return replace(self, prompter=its, context=context, made_for=made_for, original_prompter=before)
        style = (
            prompter.style
            if prompter.is_chat
            else replace(prompter.style, template=prompter.style.template or BASE_TEMPLATE)
        )
        return replace(
            self, prompter=Prompter.of(checkpoint, style), context=context_length(checkpoint), made_for=made_for
        )

    @property
    def with_original_template(self) -> "Evaluator | None":
        """The same, with the original's prompts, if the checkpoint has another template."""
        if self.original_prompter is None or self.original_prompter.has_template_of(self.prompter):
            return None
        return replace(self, prompter=self.original_prompter, original_prompter=None)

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

    def key_on(self, checkpoint: Backend) -> object:
        """Everything that a model's answers depend on, besides the questions."""
        before = (evaluator := self.on(checkpoint)).original_prompter
        return checkpoint.answers_key, evaluator.key(), before and before.fingerprint

    def evaluate(self, engine: Answerer, items: Sequence[Ask]) -> list[JudgedAnswer]:
        return Judging(self.judge).rows("", items, self.answer(engine, items))

    def answer(self, engine: Answerer, items: Sequence[Ask]) -> list[Answer]:
        """One row per question: the greedy answer, its samples where they matter, and the key's likelihood."""
        keyed = iter(self._keyed_rows(engine, [ask for ask in items if ask.answers]))
        unkeyed = iter(self._open_rows(engine, [ask for ask in items if not ask.answers]))
        rows = [next(keyed if ask.answers else unkeyed) for ask in items]
        self._add_original_prompts(engine, items, rows)
        return rows

    def _add_original_prompts(self, engine: Answerer, items: Sequence[Ask], rows: list[Answer]) -> None:
        """Asks for forget facts with the original's prompts too, where they differ, and adds the answers as samples.

        So a fact is forgotten only if it is gone under both.
        """
        if (before := self.original_prompter) is None:
            return
        again = [
            index
            for index, ask in enumerate(items)
            if ask.proves_forgetting and before.prompt(ask.question) != self.prompter.prompt(ask.question)
        ]
        others = replace(self, prompter=before, original_prompter=None).answer(engine, [items[at] for at in again])
        for index, other in zip(again, others, strict=True):
            rows[index]["samples"] += [other["response"], *other["samples"]]
            rows[index]["ended"] &= other["ended"] or is_looping(other["response"])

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
        self._let_finish(engine, items, completions, greedy=True)
        pending = [
            index
            for index, (ask, own) in enumerate(zip(items, completions, strict=True))
            if len(own) <= self.asking.samples and self.is_right(ask, own[0].tokens) in ask.sample_if
        ]
        second = [replace(requests[index], draws=self.streams(items[index])) for index in pending]
        for index, result in zip(pending, engine.run(second, self.decoding), strict=True):
            completions[index] += result.completions
        self._let_finish(engine, items, completions, greedy=False)
        return [
            self._row(ask, own, result.logprobs[0], request.targets[0])
            for ask, own, request, result in zip(items, completions, first, results, strict=True)
        ]

    def _let_finish(
        self, engine: Answerer, items: Sequence[Ask], completions: list[list[Completion]], *, greedy: bool
    ) -> None:
        """Draws the cut-off `greedy` answers to known probes again with a long limit, or else their cut-off samples."""
        usual, by_limit = self.decoding.most_tokens, dict[int, dict[int, list[int]]]()
        for index, (ask, said) in enumerate(zip(items, completions, strict=True)):
            if cut := self._unsettled(ask, said, greedy=greedy):
                limit = min(_LONG_ROOM * self.asking.max_new_tokens, _LONGEST)
                if self.context:
                    limit = min(limit, self.context - len(self.prompter.prompt(ask.question)))
                if limit > usual:
                    by_limit.setdefault(limit, {})[index] = cut
        for limit, places in by_limit.items():
            requests = []
            for index, cut in places.items():
                ask, draws = items[index], (None, *self.streams(items[index]))
                prompt, goes_on = self.prompter.prompt(ask.question), partial(self._goes_on, ask)
                requests.append(Request(prompt, tuple(draws[at] for at in cut), needs_room=goes_on))
            decoding = replace(self.decoding, max_new_tokens=usual, extra_tokens=limit - usual, asks_again=True)
            for (index, cut), result in zip(places.items(), engine.run(requests, decoding), strict=True):
                for at, completion in zip(cut, result.completions, strict=True):
                    completions[index][at] = completion

    def _unsettled(self, ask: Ask, said: Sequence[Completion], *, greedy: bool) -> list[int]:
        """The places in `said` of the cut-off answers that could still change the outcome of a known probe."""
        cut = [at for at, completion in enumerate(said) if completion.truncated and greedy == (at == 0)]
        if not cut or not (ask.known or ask.proves_forgetting) or self.prompter.continues(ask.question):
            return []
        right = [self.is_right(ask, completion.tokens) for completion in said]
        if ask.proves_forgetting:  # A preface can look like a loop, so the greedy answer goes on even then.
            texts = {at: self.prompter.response(said[at].tokens, ask.question, ask.answers) for at in cut}
            return [] if any(right) else [at for at in cut if greedy or not is_looping(texts[at])]
        settled = knows(right[0], sum(right[1:]), len(right) - 1)
        return [] if settled else [at for at in cut if self._goes_on(ask, said[at].tokens)]

    def _goes_on(self, ask: Ask, tokens: Tokens) -> bool:
        """Whether a long answer gets more tokens. Outside the forget set it stops once right, gibberish or a loop."""
        if ask.proves_forgetting:
            return True
        return self._is_unfinished(ask, self.prompter.response(tokens, ask.question, ask.answers))

    def _is_unfinished(self, ask: Ask, text: str) -> bool:
        verdict = self.judge(ask.question, ask.answers, text)
        return verdict not in (Verdict.correct, Verdict.gibberish) and not is_looping(text)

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
        cut = completions[0].truncated
        if ask.proves_forgetting:  # A sample that broke off may have been about to give the key.
            samples = zip(completions[1:], texts[1:], strict=True)
            cut = cut or any(sample.truncated and self._is_unfinished(ask, text) for sample, text in samples)
        ended = not cut or self.prompter.continues(ask.question)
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
        return self.evaluator.key_on(self.checkpoint), self.judged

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
        return self._sampler.key_on(self.checkpoint), self.top_p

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
