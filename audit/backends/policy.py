"""A writer with a LoRA adapter that learns by policy gradient.

Every batch is used for one step, straight after it is drawn. PPO's ratio is then 1, and its loss is REINFORCE's.
"""

import copy
import io
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from audit.backends.base import Decoding, Tokens
from audit.backends.engine.forward import input_device, logits_at, right_padded, token_logprobs
from audit.backends.engine.sampling import choose_tokens
from audit.backends.loading import text_modules
from audit.errors import AuditError

LEARNING_RATE, RANK = 2e-3, 16
KL_WEIGHT = ENTROPY_WEIGHT = 0.001
_MINIBATCH = 6


class Policy:
    """A writer that samples replies and learns from their rewards.

    Every prompt follows `prefix`, which is read once and without the adapter, so that it needs no gradient.
    """

    def __init__(self, model: PreTrainedModel, prefix: Tokens, decoding: Decoding, seed: int) -> None:
        from peft import LoraConfig, get_peft_model

        self.decoding, self.device, self.shared = decoding, input_device(model), len(prefix)
        with torch.no_grad():
            output = model(input_ids=right_padded([prefix], self.device), use_cache=True)
        # transformers renamed it during version 5.
        self._cache_name = "cache" if "cache" in output else "past_key_values"
        self._prefix = output[self._cache_name]
        head = model.get_output_embeddings()
        linear = {n: m for n, m in text_modules(model).items() if isinstance(m, nn.Linear | Conv1D) and m is not head}
        upper = list(linear)[len(linear) // 2 :]  # The backward pass then stops halfway down.
        transposed = isinstance(linear[upper[0]], Conv1D)
        config = LoraConfig(r=RANK, lora_alpha=RANK, target_modules=upper, fan_in_fan_out=transposed)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._adapted = get_peft_model(model, config).eval()
        self.model, self._weights = model, [weight for weight in model.parameters() if weight.requires_grad]
        self._optimizer = torch.optim.Adam(self._weights, LEARNING_RATE)

    @torch.no_grad()
    def sample(self, prompts: Sequence[Tokens], streams: Sequence[int]) -> list[Tokens]:
        """Each prompt's reply, with its stop token if it reached one."""
        width, replies = max(map(len, prompts)), [list[int]() for _ in prompts]
        tokens = torch.tensor([[0] * (width - len(prompt)) + list(prompt) for prompt in prompts], device=self.device)
        real = [[1] * self.shared + [0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
        mask, cache, live = torch.tensor(real, device=self.device), self._cache(len(prompts)), list(range(len(prompts)))
        for position in range(self.decoding.max_new_tokens):
            places = (mask.cumsum(1) - 1)[:, -tokens.shape[1] :]
            last = (torch.arange(len(live)) + 1) * tokens.shape[1] - 1
            logits = logits_at(
                self.model, tokens, last, attention_mask=mask, position_ids=places, **{self._cache_name: cache}
            )
            seeds: list[int | None] = [streams[row] for row in live]
            chosen = choose_tokens(logits, list(range(len(live))), seeds, position, self.decoding.temperature)
            for row, token in zip(live, chosen, strict=True):
                replies[row].append(token)
            if not (going := [at for at, token in enumerate(chosen) if token not in self.decoding.stop_tokens]):
                break
            if len(going) < len(live):
                cache.reorder_cache(torch.tensor(going, device=self.device))
            live, mask = [live[at] for at in going], nn.functional.pad(mask[going], (0, 1), value=1)
            tokens = torch.tensor([[chosen[at]] for at in going], device=self.device)
        return [tuple(reply) for reply in replies]

    def terms(self, prompts: Sequence[Tokens], replies: Sequence[Tokens]) -> Tensor:
        """[3, batch]: log pi(reply | prompt), and the sums over the reply's tokens of KL(pi || writer) and H(pi)."""
        with torch.no_grad(), self._adapted.disable_adapter():
            untrained = self._distributions(prompts, replies)
        trained = self._distributions(prompts, replies)
        chosen = token_logprobs(trained, [token for reply in replies for token in reply])
        each = torch.stack([chosen, (trained.exp() * (trained - untrained)).sum(1), -(trained.exp() * trained).sum(1)])
        return torch.stack([part.sum(1) for part in each.split([len(reply) for reply in replies], dim=1)], dim=1)

    def _distributions(self, prompts: Sequence[Tokens], replies: Sequence[Tokens]) -> Tensor:
        """log p [the replies' tokens, vocabulary], at the sampling temperature."""
        tokens = right_padded([p + r[:-1] for p, r in zip(prompts, replies, strict=True)], self.device)
        read = [
            row * tokens.shape[1] + len(prompt) - 1 + at
            for row, (prompt, reply) in enumerate(zip(prompts, replies, strict=True))
            for at in range(len(reply))
        ]
        logits = logits_at(self.model, tokens, torch.tensor(read), **{self._cache_name: self._cache(len(prompts))})
        return (logits.float() / self.decoding.temperature).log_softmax(1)

    def step(self, prompts: Sequence[Tokens], replies: Sequence[Tokens], advantages: Sequence[float]) -> None:
        """Raises the mean of A log pi - 0.001 KL + 0.001 H. Replies with an advantage A of 0 are left out."""
        order = [at for at, advantage in enumerate(advantages) if advantage]
        order.sort(key=lambda at: len(prompts[at]) + len(replies[at]))
        for start in range(0, len(order), _MINIBATCH):
            rows = order[start : start + _MINIBATCH]
            logprobs, divergence, entropy = self.terms([prompts[at] for at in rows], [replies[at] for at in rows])
            gains = logprobs.new_tensor([advantages[at] for at in rows]) * logprobs
            (-(gains - KL_WEIGHT * divergence + ENTROPY_WEIGHT * entropy).sum() / len(prompts)).backward()
        if not nn.utils.clip_grad_norm_(self._weights, 1.0).isfinite():
            raise AuditError("the writer's training diverged; try --dtype bfloat16 or float32")
        self._optimizer.step()
        self._optimizer.zero_grad()

    def snapshot(self) -> bytes:
        torch.save(([weight.detach() for weight in self._weights], self._optimizer.state_dict()), file := io.BytesIO())
        return file.getvalue()

    @torch.no_grad()
    def restore(self, snapshot: bytes) -> None:
        weights, optimizer = torch.load(io.BytesIO(snapshot), map_location="cpu", weights_only=True)
        for weight, saved in zip(self._weights, weights, strict=True):
            weight.copy_(saved)
        self._optimizer.load_state_dict(optimizer)

    def _cache(self, rows: int) -> Any:
        cache = copy.deepcopy(self._prefix)
        cache.reorder_cache(torch.zeros(rows, dtype=torch.long, device=self.device))
        return cache
