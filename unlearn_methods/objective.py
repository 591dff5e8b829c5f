"""A method's two losses on this process's share of a step, and the forward pass that they read."""

import copy
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from math import ceil
from random import Random
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from unlearn_methods.method import Example, Loss, Method, Scored
from unlearn_methods.parallel import Processes, reshard

_ONE_NUMBER = (
    "a loss gave one number for its batch, which is taken as the sum over the examples. If it is their mean, the "
    "result depends on the size of a pass; return one number for each example"
)
_SAMPLE = 16
_WORTH_A_PASS = 64  # Tokens of padding.


class Objective:
    """Computes a method's losses on a model.

    Make it before the model is trained: it takes what the method needs of the reference, and prepares the model for DDP
    or FSDP.
    """

    def __init__(
        self,
        model: nn.Module,
        method: Method,
        forget: Sequence[Example],
        processes: Processes,
        pass_size: int,
        teacher: nn.Module | None = None,
    ) -> None:
        self.model, self.method, self.forget, self.processes = model, method, forget, processes
        self.others = len(forget[0].alternatives)
        if any(len(example.alternatives) != self.others for example in forget) or (
            method.alternatives and not self.others
        ):
            raise ValueError("every forget example needs the same number of alternatives, and this method needs some")
        self.others *= method.draw is None
        self.frozen = None
        if teacher:
            self.frozen = processes.prepare(teacher) if processes.shards_weights else teacher.to(processes.device)
        elif method.runs_reference:
            self.frozen = _frozen_copy(model, processes)
        self.trained = processes.prepare(model)
        self.reference = torch.full((len(forget), 1 + self.others), torch.nan, device=processes.device)
        if method.needs_reference:
            self.reference = self._reference_logprobs(model, pass_size * processes.size).view_as(self.reference)

    def losses(self, indices: list[int], retain: list[Example], seed: str = "") -> tuple[Tensor, Tensor]:
        """The forget loss of each of these forget examples, and the retain loss of each of `retain`.

        `seed` fixes what a method draws.
        """
        forgetting, retaining = self._scored(indices, retain, seed)
        return _each(self.method.forget_loss, forgetting), _each(self.method.retain_loss, retaining)

    def logit_gradients(self, indices: list[int], retain: list[Example], seed: str) -> Tensor:
        """[2]: the squared norm of each loss's gradient at the logits, summed over the examples of `losses`."""
        with torch.no_grad():
            batches = self._scored(indices, retain, seed)
        reshard(self.model)
        squares = []
        for loss, batch in zip((self.method.forget_loss, self.method.retain_loss), batches, strict=True):
            logits = batch.logits.detach().requires_grad_()
            (gradient,) = torch.autograd.grad(_each(loss, replace(batch, logits=logits)).sum(), logits)
            squares.append(gradient.square().sum())
        return torch.stack(squares)

    def _scored(self, indices: list[int], retain: list[Example], seed: str) -> tuple[Scored, Scored]:
        forget = [self.forget[index] for index in indices]
        if draw := self.method.draw:
            forget = [draw(example, Random(f"{seed} {at}")) for at, example in zip(indices, forget, strict=True)]
        others = [other for example in forget for other in example.alternatives]
        first, second, shape = len(forget), len(forget) + len(others), (len(forget), self.others)
        if self._better_apart([*forget, *others], retain):
            scored, retained = self._score(self.trained, [*forget, *others]), self._score(self.trained, retain)
        else:
            scored = self._score(self.trained, [*forget, *others, *retain])
            retained = scored.part(second, second + len(retain))
        alternatives, reference = scored.part(first, second), self.reference[indices]
        batches = {
            "forget": replace(
                scored.part(0, first),
                reference=reference[:, 0],
                alternative_nll=alternatives.nll.view(shape),
                alternative_log_ratio=alternatives.logprob.view(shape) - reference[:, 1:],
            ),
            "retain": retained,
        }
        if self.frozen and (side := self.method.runs_reference):
            with torch.no_grad():
                before = self._score(self.frozen, forget if side == "forget" else retain)
            batches[side] = replace(batches[side], reference_logits=before.logits, reference_hidden=before.hidden)
        return batches["forget"], batches["retain"]

    def _better_apart(self, forget: list[Example], retain: list[Example]) -> bool:
        """Whether two passes are quicker than one, in which the shorter set would be padded to the longer.

        That is so on a CPU, where every token takes time. Several processes must all take the same passes, and
        autocast would copy the weights for each.
        """
        processes = self.processes
        if processes.device.type != "cpu" or processes.size > 1 or processes.autocast != torch.float32:
            return False
        padding = _padded_size([*forget, *retain]) - _padded_size(forget) - _padded_size(retain)
        return padding >= _WORTH_A_PASS

    @torch.no_grad()
    def is_finite(self) -> bool:
        """Whether the model still gives numbers, for the step that no later loss checks."""
        logprob = self._score(self.model, [self.forget[0]]).logprob
        reshard(self.model)
        return bool(self.processes.total(logprob).isfinite())

    def _score(self, model: nn.Module, examples: list[Example]) -> Scored:
        """Scores examples. A process with none still runs one, because the others wait for it in every layer."""
        with self.processes.precision():
            scored = score(model, examples or [self.forget[0]], self.processes.device, self.method.layer)
        return scored if examples else scored.part(0, 0)

    @torch.no_grad()
    def _reference_logprobs(self, model: nn.Module, at_once: int) -> Tensor:
        examples = [each for example in self.forget for each in (example, *example.alternatives)]
        reference = torch.zeros(len(examples), device=self.processes.device)
        for start in range(0, len(examples), at_once):
            share = self.processes.share(range(start, min(start + at_once, len(examples))))
            reference[share] = self._score(model, [examples[index] for index in share]).logprob
        reshard(model)
        return self.processes.total(reference)


def _padded_size(examples: Sequence[Example]) -> int:
    return len(examples) * max((len(example.tokens) for example in examples), default=0)


def _each(loss: Loss, batch: Scored) -> Tensor:
    if (values := loss(batch)).ndim == 0:
        warnings.warn(_ONE_NUMBER, stacklevel=1)
        return values.expand(len(batch.length)) / max(len(batch.length), 1)
    return values.flatten(1).sum(1) if values.ndim > 1 else values


def _frozen_copy(model: nn.Module, processes: Processes) -> nn.Module:
    """A frozen copy of the model. Unless sharded, it shares the untrained weights, so under LoRA it costs little."""
    if processes.shards_weights:
        unsharded = {id(weight): nn.Parameter(weight.data, requires_grad=False) for weight in model.parameters()}
        return processes.prepare(copy.deepcopy(model, unsharded))
    shared = {id(weight): weight for weight in model.to(processes.device).parameters() if not weight.requires_grad}
    return copy.deepcopy(model, shared).requires_grad_(False)


def score(model: nn.Module, examples: Sequence[Example], device: torch.device, layer: int | None = None) -> Scored:
    """One forward pass.

    Padding is on the right, where a causal model cannot see it, and the mask comes from lengths, not from a pad token.
    """
    width = max(len(example.tokens) for example in examples)
    input_ids = torch.tensor([[*e.tokens, *[0] * (width - len(e.tokens))] for e in examples], device=device)
    # Listed here, because finding them in a mask would make the host wait for the device.
    places = [(row, at) for row, example in enumerate(examples) for at in range(example.start, len(example.tokens))]
    rows, positions = torch.tensor(places, device=device).T
    lengths = torch.tensor([len(example.tokens) - example.start for example in examples], device=device)
    outputs = list[Tensor]()

    # The head is a quarter of a small model's work, so only the positions that predict an answer go through it.
    def pick(_: nn.Module, arguments: tuple[Tensor, ...]) -> Tensor:
        return arguments[0][rows, positions - 1][None]

    def keep(_: nn.Module, __: object, output: Any) -> None:
        outputs.append(output[0] if isinstance(output, tuple) else output)

    unwrapped: Any = getattr(model, "module", model)
    with ExitStack() as hooks:
        hooks.enter_context(unwrapped.get_output_embeddings().register_forward_pre_hook(pick))
        if layer is not None:
            hooks.enter_context(decoder_layers(unwrapped)[layer].register_forward_hook(keep))
        logits = model(input_ids=input_ids, use_cache=False).logits[0].float()
    hidden = outputs[0][rows, positions - 1].float() if outputs else torch.empty(0)
    gold = torch.tensor([label for e in examples for label in e.labels or e.tokens[e.start :]], device=device)
    logprobs = -cross_entropy(logits, gold, reduction="none")
    sums = logprobs.new_zeros(input_ids.shape).index_put((rows, positions), logprobs).sum(1)
    return Scored(sums, lengths, torch.empty(0), gold, logprobs, logits, hidden)


@torch.no_grad()
def score_sample(model: nn.Module, examples: Sequence[Example], layer: int | None = None) -> Scored:
    """Scores a few evenly spaced examples, for fitting a method's parameters to a model."""
    return score(model, examples[:: ceil(len(examples) / _SAMPLE)], next(model.parameters()).device, layer)


def decoder_layers(model: Any) -> nn.ModuleList:
    depth = model.config.get_text_config().num_hidden_layers
    return next(
        part for part in model.get_decoder().modules() if isinstance(part, nn.ModuleList) and len(part) == depth
    )
