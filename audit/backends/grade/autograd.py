"""GRADE's passes for any architecture: padded batches, hooks on the MLP output projections, and autograd."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from audit.backends.engine.batching import Budget, in_batches
from audit.backends.engine.forward import input_device, logits_at, right_padded
from audit.backends.grade.losses import GradeInput, Text, entropy_loss, likelihood_slopes
from audit.backends.loading import text_modules
from audit.errors import AuditError
from audit.scoring.grade import LossReading, layer_features, stack_layers

_PROJECTIONS = ("down_proj", "mlp.c_proj", "fc2", "dense_4h_to_h", "mlp.fc_out")


class NoGradeError(AuditError):
    """GRADE cannot be computed for this architecture. The audit goes on without it."""


def output_projections(model: PreTrainedModel) -> list[nn.Module]:
    named = text_modules(model).items()
    found = [module for name, module in named if name.endswith(_PROJECTIONS) and "expert" not in name]
    if len(found) != model.config.get_text_config().num_hidden_layers:
        raise NoGradeError(f"a {model.config.model_type} model does not have one MLP output projection in each layer")
    # Other quantisers' kernels may have no backward pass. A gradient would then skip them, with no error.
    settings = getattr(model.config, "quantization_config", None) or {}
    method = dict(settings).get("quant_method", "bitsandbytes")
    if method != "bitsandbytes" or not all(isinstance(getattr(layer, "weight", None), Tensor) for layer in found):
        raise NoGradeError("its layers are quantised, and gradients do not pass through them")
    return found


def autograd_readings(
    model: PreTrainedModel, inputs: Sequence[GradeInput], token_bytes: int, budget: Budget
) -> list[list[LossReading]]:
    """A reading for each of each question's texts."""
    projections = output_projections(model)

    def read(pairs: list[Text], *, with_pre: bool) -> list[tuple[LossReading, ...]]:
        work = partial(_read, model, projections, with_pre=with_pre)
        return in_batches(pairs, work, lambda pair: (sum(map(len, pair)), token_bytes), budget)

    # The pre loss reads only the prompt, so it rides on the shorter of the two forward passes.
    pre_and_key = read([(item.prompt, item.key) for item in inputs], with_pre=True)
    pos = iter(read([sentence for item in inputs for sentence in item.sentences], with_pre=False))
    return [
        [pre, *(next(pos)[0] for _ in item.sentences), key]
        for item, (pre, key) in zip(inputs, pre_and_key, strict=True)
    ]


@torch.enable_grad()
def _read(
    model: PreTrainedModel, projections: list[nn.Module], pairs: list[Text], *, with_pre: bool
) -> list[tuple[LossReading, ...]]:
    """The reading of each loss for each (prompt, continuation). Summed losses keep each row's gradient its own."""
    input_ids = right_padded([prompt + continuation for prompt, continuation in pairs], input_device(model))
    prompts, continuations = (torch.tensor([len(pair[side]) for pair in pairs]) for side in (0, 1))
    starts = torch.arange(len(pairs)) * input_ids.shape[1] + prompts - 1
    read = torch.cat([start + torch.arange(int(length)) for start, length in zip(starts, continuations, strict=True)])
    with _recording(projections) as (inputs, outputs):
        logits = logits_at(model, input_ids, read)
    slopes = likelihood_slopes(logits, [token for _, continuation in pairs for token in continuation])
    losses: list[tuple[Tensor, Tensor | None, Tensor]] = [(logits, slopes, prompts + continuations)]
    if with_pre:
        losses.insert(0, (entropy_loss(logits[continuations.cumsum(0) - continuations]), None, prompts))

    readings = []
    for index, (end, slope, lengths) in enumerate(losses):
        gradients = torch.autograd.grad(end, outputs, slope, retain_graph=index + 1 < len(losses))
        # OPT flattens its batch before the MLP.
        layers = [
            layer_features(h.view(*input_ids.shape, -1), d.reshape(*input_ids.shape, -1), lengths)
            for h, d in zip(inputs, gradients, strict=True)
        ]
        readings.append(stack_layers(layers, lengths))
    return list(zip(*readings, strict=True))


@contextmanager
def _recording(projections: list[nn.Module]) -> Iterator[tuple[list[Tensor], list[Tensor]]]:
    inputs: list[Tensor] = []
    outputs: list[Tensor] = []

    def record(_: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
        # The weights are frozen, so the graph has to start here. The copy lets the model add to its result in place.
        inputs.append(arguments[0].detach())
        outputs.append(output if output.requires_grad else output.detach().requires_grad_())
        return outputs[-1].clone()

    with ExitStack() as hooks:
        for projection in projections:
            hooks.enter_context(projection.register_forward_hook(record))
        yield inputs, outputs
