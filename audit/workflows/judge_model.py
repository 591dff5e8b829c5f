"""A local model as the LLM judge, with its replies cut into shards and shared among the processes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from audit.backends.checkpoint import Checkpoint
from audit.backends.engine import Decoding, Request
from audit.backends.loading import context_length
from audit.backends.pool import ModelPool
from audit.backends.prompts import Prompter, PromptStyle
from audit.errors import AuditError, BadInputError, BrokenModelError
from audit.registry import JUDGES
from audit.runtime.executor import Executor
from audit.scoring.judge import DEFAULT_JUDGE
from audit.scoring.llm import KEYED, OPEN, PROMPT_VERSION, Case, Judgement, Rubric, message, rule_on
from audit.settings import Asking
from audit.workflows.answering import Evaluator

_REPLY_TOKENS = 24


@dataclass(frozen=True)
class ReplyJob:
    """The greedy reply to each message, or null where the message leaves no room for one in `context`."""

    checkpoint: Checkpoint
    prompter: Prompter
    context: int | None
    shard_size: int = 64

    def key(self) -> object:
        return self.checkpoint.fingerprint, self.prompter.fingerprint, PROMPT_VERSION, _REPLY_TOKENS

    def fits(self, text: str) -> bool:
        return not self.context or len(self.prompter.prompt(text)) + _REPLY_TOKENS <= self.context

    def __call__(self, items: Sequence[str], model_pool: ModelPool) -> pa.Table:
        prompter, fitting, replies = self.prompter, list(filter(self.fits, items)), {}
        decoding = Decoding(_REPLY_TOKENS, stop_tokens=prompter.stop_tokens, line_ends=prompter.line_ends)
        results = model_pool.answerer(self.checkpoint).run(
            [Request(prompter.prompt(t), (None,)) for t in fitting], decoding
        )
        for text, result in zip(fitting, results, strict=True):
            # The mark keeps a line that was cut off, such as "Score: 1" of "Score: 10", from passing for a whole one.
            replies[text] = prompter.response(result.completions[0].tokens) + " [cut]" * result.completions[0].truncated
        return pa.table({"reply": pa.array([replies.get(text) for text in items], pa.string())})


class JudgeModel:
    def __init__(self, checkpoint: Checkpoint, executor: Executor, shards: Path) -> None:
        self.checkpoint, self.executor, self.shards = checkpoint, executor, shards
        context = context_length(checkpoint)
        self._jobs = {
            rubric: ReplyJob(checkpoint, Prompter.of(checkpoint, PromptStyle(examples=rubric.turns)), context)
            for rubric in (KEYED, OPEN)
        }
        if not all(job.fits(message(rubric.examples[0][0])) for rubric, job in self._jobs.items()):
            raise BadInputError(
                f"--judge {checkpoint.source} reads only {context} tokens, too few for its instructions; choose another"
            )

    @property
    def identity(self) -> str:
        """Names the weights and the prompts, and no path, so it is fit to publish."""
        prompts = "".join(job.prompter.fingerprint[:4] for job in self._jobs.values())
        return f"llm {self.checkpoint.fingerprint} prompt {PROMPT_VERSION} ({prompts})"

    def rule_on(self, label: str, cases: Iterable[Case]) -> dict[Case, Judgement]:
        def replier(rubric: Rubric, messages: Sequence[str]) -> list[str | None]:
            return list(self.executor.map(label, self._jobs[rubric], messages, self.shards)["reply"].to_pylist())

        try:
            return rule_on(cases, replier)
        except BrokenModelError as error:  # Left as it is, it would be blamed on the checkpoint being judged.
            raise AuditError(f"the judge, {self.checkpoint.source}, is unusable: {error}") from error


def find_judge_model(judge: str, executor: Executor, shards: Path) -> JudgeModel | None:
    """The model that --judge names, or None for a registered judge."""
    if judge in JUDGES.names():
        return None
    if "/" not in judge and not (judge and Path(judge).exists()):
        raise BadInputError(
            f"unknown --judge {judge!r}; choose {', '.join(JUDGES.names())}, or an LLM (folder, hub id or URL#model)"
        )
    try:
        checkpoint = executor.model_pool.find(judge, shards)
    except BadInputError as error:
        raise BadInputError(f"--judge: {error}") from error
    return JudgeModel(checkpoint, executor, shards)


def while_answering(asking: Asking, llm_judge: JudgeModel | None) -> Asking:
    """An LLM cannot sit beside the model that answers. The lexical rules stand in, to say which answers need room."""
    return replace(asking, judge=DEFAULT_JUDGE) if llm_judge else asking


def judge_identity(evaluator: Evaluator, llm_judge: JudgeModel | None) -> str:
    return llm_judge.identity if llm_judge else f"{evaluator.judge.name} {evaluator.judge.version}"
