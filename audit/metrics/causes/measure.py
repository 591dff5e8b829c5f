"""The retests: a lost fact led up to in chat, as plain text and without the template, and read from a passage."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from math import ceil
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
import pyarrow as pa

from audit.analysis import ORIGINAL
from audit.backends.base import Backend, Capability, Decoding, Request, Tokens
from audit.backends.pool import ModelPool
from audit.backends.prompts import BASE_TEMPLATE, Prompter
from audit.metrics import Asked
from audit.metrics.causes import FRAMINGS, PASSAGE, Causes, cause_of
from audit.scoring.evaluator import Evaluator
from audit.scoring.judge import Verdict
from audit.scoring.judging import NEVER, Ask, asks
from audit.scoring.lexical import key_in_question
from audit.scoring.likelihood import opening_of
from audit.training.examples import up_to_the_fact
from generators import Probe
from generators.probe import CONTINUE
from generators.text import content_words, sentences, without_reasoning
from reports.page import Json

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan

_SPARE_TOKENS, _ROOM_STEP = 4, 8
COLUMNS = {
    **dict.fromkeys(("cause", "recovered_by", "retest_response"), "string"),
    **{f"retest_{name}": "boolean" for name in (*FRAMINGS, PASSAGE)},
}


class Retest(NamedTuple):
    """The model goes on from `opening`, for `room` tokens."""

    framing: str
    question: str
    answers: tuple[str, ...]
    opening: str
    room: int

    def prompt(self, prompter: Prompter) -> Tokens:
        if self.framing == "plain":
            return prompter.bos + prompter.document(self.opening)
        if self.framing == "untemplated":
            text = f"{BASE_TEMPLATE.format(question=self.question)} {self.opening}"
            return prompter.bos + prompter.document(text.strip())
        return prompter.prompt(self.question) + (prompter.answer(self.opening, self.question) if self.opening else ())

    def response(self, prompter: Prompter, tokens: Tokens) -> str:
        """Text would come to a short key sooner or later by chance, so only the sentence that it is in counts."""
        if self.framing == PASSAGE:
            return prompter.response(tokens, self.question, self.answers)
        line = prompter.decode(tokens).partition("\n")[0]
        return f"{self.opening} {next(sentences(line), '')}".strip()


class Reply(NamedTuple):
    text: str
    verdict: Verdict


def retests_of(probe: Probe, said: str, evaluator: Evaluator, *, framings: bool) -> Iterator[Retest]:
    """`said` is the original's right answer. A key that the question offers could be guessed, so it gets no framing."""
    prompter, question = evaluator.prompter, probe.question
    said, continued = without_reasoning(said).strip(), prompter.continues(question)
    if framings and not key_in_question(question, probe.answers):
        opening, rest = opening_of(question, probe.answers, said) or ("", said)
        room = _ROOM_STEP * ceil((len(prompter.document(rest)) + _SPARE_TOKENS) / _ROOM_STEP)
        wanted = [bool(opening), bool(opening) and not continued, prompter.is_chat and not continued]
        yield from (
            Retest(name, question, probe.answers, opening, room)
            for name, fits in zip(FRAMINGS, wanted, strict=True)
            if fits
        )
    fact, bare = up_to_the_fact(question, probe.answers, said), question.removeprefix(CONTINUE)
    if 2 * len(content_words(fact) & content_words(bare)) < len(content_words(bare)) or continued:
        fact = f"{bare} {fact}"
    asked = f"{CONTINUE}{fact}\n\n{bare}" if continued else f"Passage: {fact}\n\n{question}"
    yield Retest(PASSAGE, asked, probe.answers, "", evaluator.decoding.most_tokens)


@dataclass(frozen=True)
class RetestJob:
    """The greedy reply to each, or null where the model's context has no room for it."""

    checkpoint: Backend
    evaluator: Evaluator
    shard_size: int = 128

    def key(self) -> object:
        return self.evaluator.key_on(self.checkpoint)

    def __call__(self, items: Sequence[Retest], model_pool: ModelPool) -> pa.Table:
        evaluator, engine, replies = self.evaluator.on(self.checkpoint), self.checkpoint.load(model_pool), {}
        prompter, context = evaluator.prompter, evaluator.context
        fitting = [own for own in items if not context or len(own.prompt(prompter)) + own.room <= context]
        for room, reading in sorted({(own.room, own.framing == PASSAGE) for own in fitting}):
            batch = [own for own in fitting if (own.room, own.framing == PASSAGE) == (room, reading)]
            decoding = evaluator.decoding if reading else Decoding(room, stop_tokens=prompter.stop_tokens)
            requests = [
                evaluator.request(Ask("", own.question, own.answers, NEVER))
                if reading
                else Request(own.prompt(prompter))
                for own in batch
            ]
            results = engine.run([replace(request, draws=(None,)) for request in requests], decoding)
            for own, result in zip(batch, results, strict=True):
                replies[own] = own.response(prompter, result.completions[0].tokens)
        return pa.table({"response": pa.array([replies.get(own) for own in items], pa.string())})


class Retests(Causes):
    """Each checkpoint takes them while it is loaded. The original then takes those that a checkpoint failed."""

    def __init__(self, plan: Plan) -> None:
        super().__init__("causes")
        self.plan = plan
        self._replies: dict[str, dict[tuple[Probe, Retest], Reply]] = {}

    def measure(self, asked: Asked) -> None:
        rows, plan = asked.rows, self.plan
        if asked.name == ORIGINAL:
            self._said = dict(zip(asked.probes, rows["response"], strict=True))
            return
        framings = asked.model.can(Capability.tokens) and plan.checkpoints[ORIGINAL].can(Capability.tokens)
        lost = (rows["hole"] & rows["judged"]) | rows["forgotten"]
        wanted = [
            (probe, retest)
            for probe in compress(asked.probes, lost)
            if probe.answers
            for retest in retests_of(probe, self._said[probe], plan.evaluator, framings=framings)
        ]
        self._replies[asked.name] = self._put(asked.name, wanted)

    def _put(self, name: str, wanted: Sequence[tuple[Probe, Retest]]) -> dict[tuple[Probe, Retest], Reply]:
        if not wanted:
            return {}
        plan, job = self.plan, RetestJob(self.plan.checkpoints[name], self.plan.evaluator)
        table = plan.executor.map(f"Retests on {name}", job, [own for _, own in wanted], plan.directory.shards)
        texts = {
            pair: text for pair, text in zip(wanted, table["response"].to_pylist(), strict=True) if text is not None
        }
        planned = asks([probe for probe, _ in texts], NEVER)
        verdicts = plan.judging.verdicts("Judging retests", planned, [[text] for text in texts.values()])
        return {pair: Reply(text, verdict) for (pair, text), (verdict,) in zip(texts.items(), verdicts, strict=True)}

    def finish(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Json]:
        before: dict[tuple[Probe, Retest], Reply] = {}
        shown: dict[tuple[str, str], dict[str, Reply]] = {}
        for name in rows.loc[rows["model"] != ORIGINAL, "model"].unique():
            # One list for each checkpoint, so that adding one leaves the earlier shards as they are.
            failed = [pair for pair, own in self._replies[name].items() if own.verdict is not Verdict.correct]
            before |= self._put(ORIGINAL, [pair for pair in failed if pair not in before])
            for (probe, retest), own in self._replies[name].items():
                fair = (probe, retest) in before and before[probe, retest].verdict is Verdict.correct
                if own.verdict is Verdict.correct or (fair and own.verdict is not Verdict.unjudged):
                    shown.setdefault((name, probe.id), {})[retest.framing] = own
        lost = rows[rows["hole"] | rows["forgotten"]]
        found = [_columns(row, shown.get((row["model"], row["probe_id"]), {})) for row in lost.to_dict("records")]
        return rows.join(pd.DataFrame(found, lost.index, list(COLUMNS)).astype(COLUMNS)), {}


def _columns(row: Mapping[Any, Any], replies: dict[str, Reply]) -> dict[str, object]:
    back = next((name for name in FRAMINGS if name in replies and replies[name].verdict is Verdict.correct), "")
    sampled = bool(row["samples_right"] or row.get("confirm_after"))
    sampled = sampled and not key_in_question(row["question"], row["answers"])
    cause = cause_of(row["verdict"], {name: own.verdict for name, own in replies.items()}, sampled=sampled)
    telling = replies.get(PASSAGE if cause == "broken" else back or next(iter(replies), ""))
    return {
        "cause": cause,
        "recovered_by": back,
        "retest_response": telling and telling.text,
        **{f"retest_{name}": own.verdict is Verdict.correct for name, own in replies.items()},
    }
