"""The writer as a search's Learner, in the first process. A search that is run again finds its rounds on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from audit.backends.checkpoint import Checkpoint
from audit.backends.engine import Decoding, Tokens, common_prefix
from audit.backends.loading import load_model
from audit.backends.policy import LEARNING_RATE, RANK, Policy
from audit.backends.pool import ModelPool
from audit.backends.prompts import Prompter
from audit.runtime.shards import Shard
from audit.storage import digest, write_whole

_TEMPERATURE = 0.6


@dataclass
class _Round:
    """`state` names the policy that drew the replies, by everything that it had learnt from."""

    state: str
    prompts: list[Tokens]
    replies: list[Tokens]
    advantages: Sequence[float] = ()


class StoredLearner:
    """The model is loaded, and steps are taken, only when replies are needed that `folder` lacks."""

    def __init__(
        self, writer: Checkpoint, prompter: Prompter, max_tokens: int, model_pool: ModelPool, folder: Path, seed: int
    ) -> None:
        self.writer, self.prompter, self.model_pool, self.folder, self.seed = writer, prompter, model_pool, folder, seed
        self.decoding = Decoding(max_tokens, temperature=_TEMPERATURE, stop_tokens=prompter.stop_tokens)
        # The last shared token may merge with the start of an input.
        self.prefix = common_prefix([prompter.prompt("A"), prompter.prompt("?")])[:-1]
        recipe = LEARNING_RATE, RANK, _TEMPERATURE, max_tokens, seed, model_pool.precision_key
        self._state = digest(writer.fingerprint, prompter.fingerprint, recipe)
        self._untrained: list[_Round] = []
        self._policy: Policy | None = None

    def sample(self, inputs: Sequence[str]) -> list[str]:
        prompts = [self.prompter.prompt(text)[len(self.prefix) :] for text in inputs]
        stored = Shard(self.folder / f"{digest(self._state, prompts)}.parquet", prompts)
        if not stored.is_done():
            streams = [int(digest(self._state, at), 16) for at in range(len(prompts))]
            stored.write(pa.table({"reply": [list(own) for own in self._trained().sample(prompts, streams)]}))
        replies = [tuple(reply) for reply in stored.read()["reply"].to_pylist()]
        self._last = _Round(self._state, prompts, replies)
        # A cut-off last line could pass for a short answer.
        texts = ((self.prompter.decode(own), own[-1] in self.decoding.stop_tokens) for own in replies)
        return [text if ended else text.rpartition("\n")[0] for text, ended in texts]

    def reinforce(self, advantages: Sequence[float]) -> None:
        last = self._last
        self._untrained.append(_Round(last.state, last.prompts, last.replies, advantages))
        self._state = digest(last.state, last.prompts, last.replies, list(advantages))

    def _trained(self) -> Policy:
        states = [*(taken.state for taken in self._untrained), self._state]
        if self._policy is None:
            self._policy = Policy(
                load_model(self.writer, self.model_pool.placement), self.prefix, self.decoding, self.seed
            )
            if saved := [at for at, state in enumerate(states) if self._snapshot(state).is_file()]:
                self._policy.restore(self._snapshot(states[saved[-1]]).read_bytes())
                del self._untrained[: saved[-1]]
        if self._untrained:
            for taken in self._untrained:
                self._policy.step(taken.prompts, taken.replies, taken.advantages)
            self._untrained.clear()
            write_whole(self._snapshot(self._state), self._policy.snapshot())
            for state in states[:-1]:
                self._snapshot(state).unlink(missing_ok=True)
        return self._policy

    def _snapshot(self, state: str) -> Path:
        return self.folder / f"{state}.pt"
