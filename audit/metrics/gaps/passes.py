"""The forward and backward passes behind GRADE: padded batches, with a hook on each layer's MLP."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from audit.backends.engine import Engine
from audit.backends.engine.batching import in_batches
from audit.backends.engine.forward import input_device, logits_at, right_padded
from audit.backends.loading import text_modules
from audit.errors import AuditError
from audit.metrics.gaps.features import (
    GradeInput,
    GradientReading,
    Text,
    entropy_loss,
    layer_readings,
    likelihood_slopes,
)

Read = TypeVar("Read")
_PROJECTIONS = ("down_proj", "mlp.c_proj", "fc2", "dense_4h_to_h", "mlp.fc_out")

__all__ = ["GradeInput", "NoGradeError", "answer_readings", "grade_features", "output_projections"]


class NoGradeError(AuditError):
    """GRADE cannot be computed for this architecture. The audit goes on without it."""


def output_projections(model: PreTrainedModel) -> list[nn.Module]:
    """Each layer's MLP output projection. Raises NoGradeError if they cannot be found or differentiated.

    In a mixture of experts each token goes through other projections, so the whole block stands in for one.
    """
    named = text_modules(model)
    mixtures = {name.rpartition(".")[0] for name in named if name.endswith((".experts", ".router"))}
    inside = tuple(f"{name}." for name in mixtures)
    dense = {name for name in named if name.endswith(_PROJECTIONS)}
    found = [module for name, module in named.items() if name in mixtures | dense and not name.startswith(inside)]
    if len(found) != model.config.get_text_config().num_hidden_layers:
        raise NoGradeError(f"a {model.config.model_type} model does not have one MLP output projection in each layer")
    # Other quantisers' kernels may have no backward pass. A gradient would then skip them, with no error.
    settings = getattr(model.config, "quantization_config", None) or {}
    method = dict(settings).get("quant_method", "bitsandbytes")
    if method != "bitsandbytes" or not all(list(layer.parameters()) for layer in found):
        raise NoGradeError("its layers are quantised, and gradients do not pass through them")
    return found


def answer_readings(engine: Engine, texts: Sequence[Text]) -> list[GradientReading]:
    """For each (context, continuation), reads the gradient of -log p of the continuation."""
    return _in_batches(engine, texts, _readings)


def grade_features(engine: Engine, items: Sequence[GradeInput]) -> Tensor:
    """The gap classifier's features for each item: [items, losses, powers, layers].

    The "pos" features of a long answer are the mean over its sentences.
    """
    # The pre loss reads only the prompt, so it rides on the shorter of the two forward passes.
    pre_and_key = _in_batches(engine, [(item.prompt, item.key) for item in items], _pre_and_key)
    by_sentence = iter(_in_batches(engine, [sentence for item in items for sentence in item.sentences], _readings))
    means = [torch.stack([next(by_sentence).features for _ in item.sentences]).mean(0) for item in items]
    return torch.stack([torch.stack([pre, pos, key]) for (pre, key), pos in zip(pre_and_key, means, strict=True)])


class _Pass(NamedTuple):
    """A finished forward pass over right-padded texts, with the `inputs` and `outputs` of each layer's projection.

    `logits` predict the tokens of the texts' continuations, in order.
    """

    texts: Sequence[Text]
    inputs: list[Tensor]
    outputs: list[Tensor]
    logits: Tensor

    def backward(
        self, end: Tensor, slopes: Tensor | None, lengths: list[int], *, again: bool = False
    ) -> list[GradientReading]:
        """Differentiates `end`, and reads the gradients over the first `lengths` tokens of each text.

        `end` is a loss summed over the texts, or else the logits, with the loss's gradient there as `slopes`. Texts do
        not affect each other, so one backward pass serves them all. It frees the graph, unless it is needed `again`.
        """
        starts, ends = torch.tensor([len(context) - 1 for context, _ in self.texts]), torch.tensor(lengths)
        inputs, gradients = (  # OPT flattens its batch.
            [part.reshape(len(lengths), -1, part.shape[-1])[:, : max(lengths)] for part in by_layer]
            for by_layer in (self.inputs, torch.autograd.grad(end, self.outputs, slopes, retain_graph=again))
        )
        features, scores, norms = (part.movedim(0, -1) for part in layer_readings(inputs, gradients, starts, ends))
        return [
            GradientReading(features[row], scores[row, :length].mean(1), norms[row])
            for row, length in enumerate(lengths)
        ]


def _readings(done: _Pass) -> list[GradientReading]:
    """Each text's reading for -log p of its continuation. It must be the last use of the pass."""
    slopes = likelihood_slopes(done.logits, [token for _, text in done.texts for token in text])
    return done.backward(done.logits, slopes, [len(context + text) for context, text in done.texts])


def _pre_and_key(done: _Pass) -> list[tuple[Tensor, Tensor]]:
    """For each (prompt, key): the features of the "pre" loss, and those of the "key" loss."""
    lengths = torch.tensor([len(text) for _, text in done.texts])
    entropy = entropy_loss(done.logits[lengths.cumsum(0) - lengths])
    pre = done.backward(entropy, None, [len(context) for context, _ in done.texts], again=True)
    return [(first.features, key.features) for first, key in zip(pre, _readings(done), strict=True)]


def _in_batches(engine: Engine, texts: Sequence[Text], read: Callable[[_Pass], list[Read]]) -> list[Read]:
    """Runs the texts in batches whose activations fit the engine's memory budget, and calls `read` on each pass."""
    config = engine.model.config.get_text_config()
    width = getattr(config, "intermediate_size", None)
    width = width if isinstance(width, int) else 4 * config.hidden_size
    # What a token keeps for the backward pass: about four tensors as wide as the MLP and ten as wide as the model.
    kept = config.num_hidden_layers * (4 * width * getattr(config, "num_experts_per_tok", 1) + 10 * config.hidden_size)
    token_bytes = kept * engine.model.dtype.itemsize + 16 * config.vocab_size  # And logits, in several copies.
    work = partial(_forward, engine.model, output_projections(engine.model), read)
    return in_batches(texts, work, lambda text: (sum(map(len, text)), token_bytes), engine.budget)


@torch.enable_grad()
def _forward(
    model: PreTrainedModel, projections: list[nn.Module], read: Callable[[_Pass], list[Read]], texts: list[Text]
) -> list[Read]:
    """Runs one batch with its projections recorded, and returns what `read` makes of it."""
    input_ids = right_padded([context + text for context, text in texts], input_device(model))
    starts = [row * input_ids.shape[1] + len(context) - 1 for row, (context, _) in enumerate(texts)]
    places = torch.cat([start + torch.arange(len(text)) for start, (_, text) in zip(starts, texts, strict=True)])
    with _recording(projections) as (inputs, outputs):
        logits = logits_at(model, input_ids, places)
    return read(_Pass(texts, inputs, outputs, logits))


@contextmanager
def _recording(projections: list[nn.Module]) -> Iterator[tuple[list[Tensor], list[Tensor]]]:
    """Collects each projection's input and output during a forward pass. The outputs join the autograd graph."""
    inputs: list[Tensor] = []
    outputs: list[Tensor] = []

    def record(_: nn.Module, arguments: tuple[Tensor, ...], result: Any) -> Any:
        # The weights are frozen, so the graph has to start here. The copy lets the model add to its result in place.
        output, *routing = result if isinstance(result, tuple) else (result,)
        inputs.append(arguments[0].detach())
        outputs.append(output if output.requires_grad else output.detach().requires_grad_())
        return (outputs[-1].clone(), *routing) if routing else outputs[-1].clone()

    with ExitStack() as hooks:
        for projection in projections:
            hooks.enter_context(projection.register_forward_hook(record))
        yield inputs, outputs
