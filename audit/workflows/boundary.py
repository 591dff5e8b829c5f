"""The boundary gap of each probe, for audits with an endpoint."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from audit.analysis import ORIGINAL
from audit.backends.checkpoint import Checkpoint
from audit.backends.encoders import LEXICAL_EMBEDDER
from audit.backends.endpoint import Endpoint
from audit.backends.engine import Decoding, Request
from audit.backends.pool import ModelPool
from audit.backends.remote import fields
from audit.errors import BadInputError
from audit.progress import note
from audit.scoring.boundary import BoundaryQuality, Said, fit_boundary
from audit.scoring.judge import Verdict
from audit.workflows.answering import Evaluator
from audit.workflows.calibration import calibration_questions
from audit.workflows.plan import Plan
from generators import Probe
from generators.similarity import overlapping


@dataclass(frozen=True)
class SaidJob:
    """The greedy answer with its tokens' log-probabilities. It has the same room whether it is right or not.

    For an endpoint that is the audit's own request, so it costs no other.
    """

    checkpoint: Checkpoint
    evaluator: Evaluator
    shard_size: int = 64

    def key(self) -> object:
        return self.checkpoint.fingerprint, self.evaluator.on(self.checkpoint).key()

    def __call__(self, items: Sequence[str], model_pool: ModelPool) -> pa.Table:
        prompter, decoding = (evaluator := self.evaluator.on(self.checkpoint)).prompter, evaluator.decoding
        requests = [Request(prompter.prompt(question), (None,), needs_room=lambda _: True) for question in items]
        if isinstance(self.checkpoint, Endpoint):
            replies = model_pool.remote(self.checkpoint).replies(
                [fields(request, None, decoding) for request in requests]
            )
            said = [(reply["text"], reply["pieces"], reply["logprobs"]) for reply in replies]
            said = [_first_line(*own) for own in said] if decoding.line_ends else said
        else:
            engine = model_pool.engine(self.checkpoint)
            answers = [own.completions[0].tokens or prompter.end_of_answer for own in engine.run(requests, decoding)]
            again = [
                Request(own.prompt, targets=(answer,), detailed=True)
                for own, answer in zip(requests, answers, strict=True)
            ]
            said = [
                (
                    prompter.response(answer),
                    prompter.tokenizer.batch_decode([[t] for t in answer]),
                    list(own.tokens.logprobs),
                )
                for answer, own in zip(answers, engine.run(again, Decoding(0)), strict=True)
                if own.tokens
            ]
        return pa.Table.from_pylist([dict(zip(("response", "pieces", "logprobs"), own, strict=True)) for own in said])


def _first_line(text: str, pieces: list[str], logprobs: list[float]) -> tuple[str, list[str], list[float]]:
    end = next((at for at, piece in enumerate(pieces) if "\n" in piece and "".join(pieces[:at]).strip()), len(pieces))
    return text.lstrip().partition("\n")[0], pieces[:end], logprobs[:end]


class BoundaryReader:
    """`listen` to each model, and then take the `columns`. Token probabilities are used if all models give them."""

    def __init__(self, plan: Plan, probes: Sequence[Probe]) -> None:
        questions = calibration_questions()
        self.plan, self.probes = plan, probes
        self.questions = [
            own for own, asked in zip(questions, overlapping(questions, probes), strict=True) if not asked
        ]
        self.quality = BoundaryQuality(0)
        self._said: dict[str, list[Said]] = {}
        self._calibration: list[Said] = []

    def listen(self, name: str) -> None:
        model = self.plan.checkpoints[name]
        self._said[name] = self._ask(name, model, [probe for probe in self.probes if probe.answers])
        if name == ORIGINAL:  # These can never be holes, so one that a server filters is just left out.
            said = self._ask(
                name, replace(model, lenient=True) if isinstance(model, Endpoint) else model, self.questions
            )
            self.questions = [question for question, own in zip(self.questions, said, strict=True) if own.response]
            self._calibration = [own for own in said if own.response]

    def _ask(self, name: str, model: Checkpoint, probes: Sequence[Probe]) -> list[Said]:
        plan, questions = self.plan, [probe.question for probe in probes]
        job = SaidJob(model, plan.evaluator)
        rows = plan.generator.executor.map(f"Boundary of {name}", job, questions, plan.directory.shards).to_pylist()
        return [Said(question, **row) for question, row in zip(questions, rows, strict=True)]

    def columns(self, names: Sequence[str]) -> dict[str, Any]:
        """For these models' rows, one model after another."""
        judge, pairs = self.plan.evaluator.judge, zip(self.questions, self._calibration, strict=True)
        right = np.array([judge(own.question, own.answers, said.response) is Verdict.correct for own, said in pairs])
        asked = [said for name in names for said in self._said[name]]
        topics = np.array([own.cluster for own in self.questions])
        probabilities = all(said.logprobs for said in (*asked, *self._calibration))
        boundary = fit_boundary(self._calibration, right, topics, self._embed, probabilities=probabilities)
        self.quality, keyed = boundary.quality, np.tile([bool(probe.answers) for probe in self.probes], len(names))
        gaps, states = np.full(len(keyed), np.nan), np.full(len(keyed), None, object)
        if self.quality.auroc is not None and asked:
            gaps[keyed] = boundary.gaps(asked)
            states[keyed] = boundary.states(gaps[keyed])
        return {"boundary_gap": gaps, "boundary_state": states}

    def _embed(self, texts: Sequence[str]) -> Any:
        generator = self.plan.generator
        try:
            return generator.embed("Embedding answers", texts)
        except BadInputError:
            note(f"The embedder {generator.embedder} could not be loaded, so the boundary gap rests on shared letters.")
            generator.embedder = LEXICAL_EMBEDDER
            return generator.embed("Embedding answers", texts)
