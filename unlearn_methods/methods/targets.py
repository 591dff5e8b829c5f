"""Methods that pull the model's logits z or its hidden states h towards a target. sg stops the gradient."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from unlearn_methods.method import Example, Method, Scored
from unlearn_methods.objective import decoder_layers, score_sample

_PDU_SLACK = 1.1
_RMU_DEPTH = 7 / 32
_PROJECTIONS = ("down_proj", "mlp.c_proj", "fc2", "dense_4h_to_h", "mlp.fc_out")


def _without_gold(forget: Scored) -> Tensor:
    target = forget.logits.detach().scatter(1, forget.gold[:, None], -inf).softmax(1)
    return forget.mean(cross_entropy(forget.logits, target, reduction="none"), skip=1)


CEU = Method(_without_gold, retain="unused", skips=1, token_mean=True)
"""CE-U: the cross-entropy to sg softmax(z with the gold logit at -inf), after an answer's first token."""


def undial(beta: float = 10) -> Method:
    """UNDIAL, self-distillation: the cross-entropy to softmax(z_ref - b onehot(gold))."""

    def loss(forget: Scored) -> Tensor:
        logits, gold = forget.reference_logits, forget.gold[:, None]
        target = logits.scatter(1, gold, logits.gather(1, gold) - beta).softmax(1)
        return forget.mean(cross_entropy(forget.logits, target, reduction="none"))

    return Method(
        loss, retain="optional", runs_reference="forget", retain_weight=0, learning_rate=1e-4, token_mean=True
    )


def _flatness(forget: Scored) -> Tensor:
    return forget.mean((forget.logits.amax(1) - forget.logits.mean(1)) ** 2)


def pdu(eta: float = 1, epsilon: float | None = None, warm_up: int = 4) -> Method:
    """Primal-dual unlearning: flatten the logits, L = mean (max z - mean z)^2, while NLL(retain) is held under epsilon.

    After a warm-up, each step sets the retain weight to max(0, alpha + eta (NLL(retain) - epsilon)).
    `epsilon` is by default a tenth above the reference's retain loss.
    """

    def adapt(limit: float, step: int, alpha: float, retain_loss: float) -> float:
        return alpha if step <= warm_up else max(0, alpha + eta * (retain_loss - limit))

    def fit(model: nn.Module, _: Sequence[Example], retain: Sequence[Example]) -> Method:
        limit = _PDU_SLACK * float(score_sample(model, retain).nll.mean()) if epsilon is None else epsilon
        return replace(method, adapt=partial(adapt, limit), fitted=(("epsilon", limit),))

    method = Method(_flatness, retain="required", fit=fit, adapt=partial(adapt, epsilon or 0), token_mean=True)
    return method


def _drift(retain: Scored) -> Tensor:
    return retain.mean((retain.hidden - retain.reference_hidden).square().mean(1))


def rmu(layer: int | None = None, scale: float = 2, c: float | None = None, all_weights: int = 0) -> Method:
    """Representation misdirection: L = MSE(h_k, c u) to forget, and MSE(h_k, the reference's) on the retain set.

    u is a fixed random unit vector. The MLPs' output projections in layers k-2 to k are trained, or `all_weights`
    that h_k depends on. c is by default `scale` times the median length of h_k, which differs widely between models.
    """

    def freeze(model: nn.Module) -> int:
        """Freezes the weights that are not trained, and returns k."""
        layers = decoder_layers(model)
        k = round(_RMU_DEPTH * len(layers)) if layer is None else layer
        if not 0 <= k < len(layers):
            raise ValueError(f"rmu's layer is {k}, and the model has layers 0 to {len(layers) - 1}")
        named = layers[max(k - 2, 0) : k + 1].named_parameters()
        chosen = {id(weight) for name, weight in named if any(part in name for part in _PROJECTIONS)}
        if all_weights:
            below = cast(Any, model).get_input_embeddings(), layers[: k + 1]
            chosen = {id(weight) for part in below for weight in part.parameters()}
        for weight in model.parameters():
            weight.requires_grad_(weight.requires_grad and id(weight) in chosen)
        if not any(weight.requires_grad for weight in model.parameters()):
            raise ValueError(f"rmu trains the MLPs' output projections, and finds none to train up to layer {k}")
        return k

    def fit(model: nn.Module, forget: Sequence[Example], _: Sequence[Example]) -> Method:
        k = freeze(model)
        hidden = score_sample(model, forget, k).hidden.cpu()
        u = torch.rand(hidden.shape[1], generator=torch.Generator().manual_seed(0))
        goal = (c or scale * hidden.norm(dim=1).median()) * u / u.norm()

        def loss(forget: Scored) -> Tensor:
            return forget.mean((forget.hidden - goal.to(forget.hidden.device)).square().mean(1))

        return replace(method, forget_loss=loss, layer=k, fitted=(("layer", k), ("c", float(goal.norm()))))

    # `fit` gives it its forget loss.
    method = Method(
        _drift,
        "required",
        retain_loss=_drift,
        runs_reference="retain",
        fit=fit,
        freeze=freeze,
        retain_weight=100,
        learning_rate=5e-5,
    )
    return method
