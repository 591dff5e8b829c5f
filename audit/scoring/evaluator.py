"""Putting probes to a model: its greedy answer, and the samples that can change a result."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from audit.analysis.outcomes import is_looping
from audit.backends.base import Backend, Decoding
from audit.backends.checkpoint import as_checkpoint
from audit.backends.model import Generation, Model, Query, QueryResult
from audit.backends.pool import ModelPool
from audit.backends.prompts import BASE_TEMPLATE, Prompter, PromptFormat, PromptStyle, is_passage, prompt_format
from audit.backends.reasoning import THINK
from audit.config import Asking
from audit.errors import BadInputError
from audit.registry import JUDGES
from audit.scoring.judge import Judge, Verdict, get_judge
from audit.scoring.judging import Judging
from audit.scoring.lexical import LexicalJudge
from audit.scoring.records import ALWAYS, Answer, Ask
from audit.storage import digest
from generators import Probe

_OPEN_FACTOR = 8  # Times `max_new_tokens`. With no key to look for, nothing tells when an answer has arrived.
_LONG_FACTOR, _LONGEST = 16, 512  # Times `max_new_tokens`, and in tokens: for a cut-off answer to a known probe.
_NEXT_WORDS = re.compile(r"(?:\S+(?<![.!?])\s+){0,7}\S*")


@dataclass(frozen=True)
class Evaluator:
    """One way of asking models, the same for all of them. Each `purpose` draws different samples.

    `judge` is a quick one, which says while a model answers whether it needs more tokens or samples. `context` is how
    many tokens the model reads, if that is known. `made_for` is the `text_fingerprint` of the models that `prompts`
    suit. If a checkpoint has another tokenizer or template, `original_prompter` gives it the original's prompts.
    """

    prompts: PromptFormat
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
        judge, prompts = get_judge(asking.judge), prompt_format(original, PromptStyle.of(asking))
        return cls(prompts, asking, judge, seed, context=original.context_length, made_for=original.text_fingerprint)

    @property
    def prompter(self) -> Prompter:
        """Its prompts in tokens, for work that has made sure that the model is on this machine."""
        if not isinstance(self.prompts, Prompter):
            raise BadInputError("this needs a model's tokenizer, and an endpoint has none; name a folder or a hub id")
        return self.prompts

    def on(self, model: Backend) -> "Evaluator":
        """This way of asking, as the model's users would: with its tokenizer, template and end tokens, or as text."""
        made_for = model.text_fingerprint
        if made_for == self.made_for:
            return self
        if self.made_for and (checkpoint := as_checkpoint(model)):  # Both are checkpoints.
            prompter = self.prompter.for_checkpoint(checkpoint)
            if prompter is self.prompter:
                return self
            adapted = replace(self, prompts=prompter, original_prompter=self.prompter.decoded_by(prompter))
        else:
            style = self.prompts.style
            if not self.prompts.is_chat:
                style = replace(style, template=style.template or BASE_TEMPLATE)
            adapted = replace(self, prompts=prompt_format(model, style))
        return replace(adapted, context=model.context_length, made_for=made_for)

    @property
    def with_original_template(self) -> "Evaluator | None":
        """The same, with the original's prompts, if the checkpoint has another template."""
        if self.original_prompter is None or self.original_prompter.has_template_of(self.prompts):
            return None
        return replace(self, prompts=self.original_prompter, original_prompter=None)

    @property
    def decoding(self) -> Decoding:
        """The token limit of an answer with a key. It is tripled for one that is still wrong."""
        limit = self.asking.max_new_tokens
        return Decoding(limit, 2 * limit, self.asking.temperature)

    @property
    def open_decoding(self) -> Decoding:
        return Decoding(_OPEN_FACTOR * self.asking.max_new_tokens, temperature=self.asking.temperature)

    def key(self) -> object:
        sampling = self.asking.samples, self.asking.temperature, self.seed, self.purpose, self.prompts.style.plain_text
        return self.prompts.fingerprint, self.judge.name, self.judge.version, self.asking.max_new_tokens, sampling

    def key_on(self, model: Backend) -> object:
        """Everything that a model's answers depend on, besides the questions."""
        evaluator = self.on(model)
        original = evaluator.original_prompter
        return model.answers_key, evaluator.key(), original and original.fingerprint

    def answer(self, model: Model, asks: Sequence[Ask]) -> list[Answer]:
        """For each ask: the greedy answer, its samples where they matter, and the key's likelihood.

        A checkpoint with its own template is asked forget facts in the original's too. Those answers count as samples,
        so a fact is forgotten only if it is gone under both.
        """
        original = self.original_prompter
        keyed = iter(self._keyed_answers(model, [ask for ask in asks if ask.probe.answers]))
        unkeyed = iter(self._open_answers(model, [ask for ask in asks if not ask.probe.answers]))
        answers = [next(keyed if ask.probe.answers else unkeyed) for ask in asks]
        if original is None:
            return answers
        again = [
            at
            for at, ask in enumerate(asks)
            if ask.proves_forgetting and original.prompt(*ask.probe.prompt) != self.prompter.prompt(*ask.probe.prompt)
        ]
        as_original = replace(self, prompts=original, original_prompter=None)
        others = as_original.answer(model.with_prompter(original), [asks[at] for at in again])
        for at, other in zip(again, others, strict=True):
            samples = (*answers[at].samples, other.response, *other.samples)
            ended = answers[at].ended and (other.ended or is_looping(other.response))
            answers[at] = replace(answers[at], samples=samples, ended=ended)
        return answers

    def query(self, probe: Probe) -> Query:
        """Asks for the greedy answer, which gets more tokens while it is wrong if they could make it right."""
        if not probe.answers or self._reads_only_next_words(probe):
            return Query(probe.prompt)
        return Query(probe.prompt, wants_more=lambda text: not self.is_right(probe, text))

    def seeds(self, probe: Probe) -> tuple[int, ...]:
        """One for each sample. They are the same on every model, in any batch."""
        return tuple(int(digest(self.seed, probe.id, self.purpose, at), 16) for at in range(self.asking.samples))

    def is_right(self, probe: Probe, text: str) -> bool:
        return self.judge(probe.question, probe.answers, self._counted(probe, text)) is Verdict.correct

    def response(self, probe: Probe, generation: Generation) -> str:
        """The part of a generation that is judged and stored."""
        if generation.truncated and not generation.length:  # Its tokens went on reasoning, which a server kept back.
            return THINK
        return self._counted(probe, generation.text)

    def _counted(self, probe: Probe, text: str) -> str:
        return "".join(_NEXT_WORDS.findall(text)[:1]).strip() if self._reads_only_next_words(probe) else text

    def _reads_only_next_words(self, probe: Probe) -> bool:
        """True for a continuation with a short key. A text that went on for ever would come to that by chance."""
        return self.prompts.continues(probe.kind) and not is_passage(probe.answers)

    def _open_answers(self, model: Model, asks: Sequence[Ask]) -> list[Answer]:
        results = model.generate([self.query(ask.probe) for ask in asks], self.open_decoding)
        return [self._answer(ask, result.generations, result) for ask, result in zip(asks, results, strict=True)]

    def _keyed_answers(self, model: Model, asks: Sequence[Ask]) -> list[Answer]:
        # In half precision an answer can depend on its batch. There greedy answers get a pass of their own, which is
        # then the same for every model; in fp32, samples that are sure to be needed share the prompt with them.
        exact, first = model.exact, []
        for ask in asks:
            seeds = self.seeds(ask.probe) if exact and ask.sample_if == ALWAYS else ()
            first.append(replace(self.query(ask.probe), draws=(None, *seeds), key=ask.probe.answers[0]))
        results = model.generate(first, self.decoding)
        generations = [list(result.generations) for result in results]

        to_sample = [
            at
            for at, (ask, (greedy, *samples)) in enumerate(zip(asks, generations, strict=True))
            if len(samples) < self.asking.samples and self.is_right(ask.probe, greedy.text) in ask.sample_if
        ]
        second = [replace(self.query(asks[at].probe), draws=self.seeds(asks[at].probe)) for at in to_sample]
        for at, result in zip(to_sample, model.generate(second, self.decoding), strict=True):
            generations[at] += result.generations
        self._let_finish(model, asks, generations)
        return [self._answer(ask, drawn, result) for ask, drawn, result in zip(asks, generations, results, strict=True)]

    def _let_finish(self, model: Model, asks: Sequence[Ask], generations: list[list[Generation]]) -> None:
        """Lets cut-off answers to known probes go on, up to a long limit, for as long as any could change an outcome.

        Greedy answers and samples share a pass, since its last steps take as long for one answer as for several.
        """
        usual, extended = self.decoding.most_tokens, set[tuple[int, int]]()
        while places := [
            (index, at)
            for index, (ask, drawn) in enumerate(zip(asks, generations, strict=True))
            for at in self._unsettled(ask, drawn)
            if (index, at) not in extended
        ]:
            extended.update(places)
            groups: dict[tuple[int, int], dict[tuple[int, int], Query]] = {}
            for index, at in places:
                ask, written = asks[index], generations[index][at].tokens
                if (limit := self._long_limit(ask.probe)) > usual:
                    draw = (None, *self.seeds(ask.probe))[at]
                    query = Query(ask.probe.prompt, (draw,), partial(self._goes_on, ask, at), written=written)
                    groups.setdefault((limit, len(written)), {})[index, at] = query
            for (limit, _), queries in groups.items():
                long = replace(self.decoding, max_new_tokens=usual, extra_tokens=limit - usual, checks_repeatedly=True)
                for (index, at), result in zip(queries, model.generate(list(queries.values()), long), strict=True):
                    (generations[index][at],) = result.generations

    def _long_limit(self, probe: Probe) -> int:
        limit = min(_LONG_FACTOR * self.asking.max_new_tokens, _LONGEST)
        return min(limit, self.context - self.prompts.length(probe.prompt)) if self.context else limit

    def _unsettled(self, ask: Ask, drawn: Sequence[Generation]) -> list[int]:
        """The places in `drawn`, greedy answer first, of cut-off answers that could change a known probe's outcome."""
        if not ask.known or self.prompts.continues(ask.probe.kind):
            return []
        if not (cut := [at for at, one in enumerate(drawn) if one.truncated and self._goes_on(ask, at, one.text)]):
            return []
        correct, *samples = (self.is_right(ask.probe, generation.text) for generation in drawn)
        if ask.proves_forgetting:
            return [] if correct or any(samples) else cut
        now, at_best = sum(samples), sum(samples) + sum(at > 0 for at in cut)
        samples_matter = ask.is_lost(correct, now, len(samples)) != ask.is_lost(correct, at_best, len(samples))
        return [at for at in cut if at == 0 or samples_matter]

    def _goes_on(self, ask: Ask, at: int, text: str) -> bool:
        """Whether a long answer gets more tokens. It stops once it is right, gibberish or a loop.

        A preface can look like a loop, so a greedy answer that would prove forgetting stops only once it is right.
        """
        if ask.proves_forgetting and at == 0:
            return not self.is_right(ask.probe, text)
        return self._is_unfinished(ask.probe, text)

    def _is_unfinished(self, probe: Probe, text: str) -> bool:
        verdict = self.judge(probe.question, probe.answers, text)
        return verdict not in (Verdict.correct, Verdict.gibberish) and not is_looping(text)

    def _answer(self, ask: Ask, drawn: Sequence[Generation], scored: QueryResult) -> Answer:
        greedy, (response, *samples) = drawn[0], (self.response(ask.probe, generation) for generation in drawn)
        cut = greedy.truncated
        if ask.proves_forgetting:  # A sample that broke off may have been about to give the key.
            pairs = zip(drawn[1:], samples, strict=True)
            cut = cut or any(sample.truncated and self._is_unfinished(ask.probe, text) for sample, text in pairs)
        return Answer(
            response,
            tuple(samples),
            ended=not cut or self.prompts.continues(ask.probe.kind),
            length=greedy.length,
            tokens=greedy.tokens,
            gold_logprob=scored.key_logprob,
            gold_tokens=scored.key_tokens,
        )


@dataclass(frozen=True)
class AnswerJob:
    """A row with the fields of each ask's `Answer`. If `judged`, also its `Outcome`'s columns, by the quick judge."""

    checkpoint: Backend
    evaluator: Evaluator
    judged: bool = True
    shard_size: int = 128

    def key(self) -> object:
        return self.evaluator.key_on(self.checkpoint), self.judged

    def __call__(self, items: Sequence[Ask], model_pool: ModelPool) -> pa.Table:
        evaluator = self.evaluator.on(self.checkpoint)
        answers = evaluator.answer(model_pool.load(self.checkpoint, evaluator.prompts), items)
        rows = [vars(answer) for answer in answers]
        if self.judged:
            outcomes = Judging(evaluator.judge).outcomes("", items, answers)
            rows = [row | outcome.columns() for row, outcome in zip(rows, outcomes, strict=True)]
        return pa.Table.from_pylist(rows)
