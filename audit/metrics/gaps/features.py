"""GRADE's feature: how many directions a loss's gradient needs, against how many the activations span.

For a layer's MLP output projection, H (n x f) is its input and D (n x d) the loss's gradient at its output. The paper
takes C_h = HHᵀ and C_g = C_h⁺ (H GᵀG Hᵀ) C_h⁺ with G = DᵀH. That equals P DDᵀ P, where P projects onto the span of H's
columns and is the identity when H's rows are independent. So neither G nor a pseudo-inverse is ever formed.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from audit.backends.base import Tokens
from audit.backends.engine.sampling import check_finite
from audit.errors import BrokenModelError

Text = tuple[Tokens, Tokens]
"""A context, and the tokens after it that a loss is taken over."""

LOSSES = ("pre", "pos", "key")
POWERS = (1, 2)

# Rows whose cosines leave this much room are independent beyond any doubt from fp32 rounding.
_SAFELY_INDEPENDENT = 1e-4
# Among unit rows, a singular value under this share of the largest is rounding, not a direction.
_RANK_TOLERANCE = 1e-5


class GradeInput(NamedTuple):
    """A prompt, the model's own answer to it, and the answer key. Neither continuation may be empty.

    `breaks` are the places in a long answer where a new sentence starts.
    """

    prompt: Tokens
    answer: Tokens
    key: Tokens
    breaks: tuple[int, ...] = ()

    @property
    def sentences(self) -> list[Text]:
        """Each has a pos loss of its own, and follows the prompt and the sentences before it."""
        edges = pairwise((0, *self.breaks, len(self.answer)))
        return [(self.prompt + self.answer[:start], self.answer[start:end]) for start, end in edges]


def _precise(logits: Tensor) -> Tensor:
    """Near certainty a gradient is 1 - p, which fp32 would round away. MPS has no fp64."""
    return (logits.cpu() if logits.is_mps else logits).double()


def entropy_loss(logits: Tensor) -> Tensor:
    """pre: the entropies of the rows of `logits` [n, vocabulary], summed."""
    logprobs = _precise(logits).log_softmax(1)
    return -(logprobs.exp() * logprobs).sum()


def likelihood_slopes(logits: Tensor, tokens: Sequence[int]) -> Tensor:
    """pos and key: the gradient of -sum log p of `tokens` at `logits` [n, vocabulary], which is p - onehot.

    A token's own p - 1 is taken as minus the sum of the others' p, which keeps its digits near certainty.
    """
    slopes = logits.detach().softmax(1, dtype=torch.promote_types(logits.dtype, torch.float32))
    own = torch.tensor(tokens, device=logits.device)[:, None]
    others = slopes.scatter_(1, own, 0).sum(1, keepdim=True)
    check_finite(others)
    return slopes.scatter_(1, own, -others).to(logits.dtype)


class Reading(NamedTuple):
    """One loss on one text: features [powers, layers], tokens' scores [n] averaged over the layers, norms [layers]."""

    features: Tensor
    token_scores: Tensor
    norms: Tensor


def stable_ranks(gram: Tensor) -> Tensor:
    """srank_p(C) = sum_i (l_i / l_1)^p for each of POWERS: [..., n, n] -> [..., 2]. A zero matrix counts as rank 1."""
    eigenvalues = torch.linalg.eigvalsh(gram).double().clamp(min=0)
    shares = eigenvalues / eigenvalues[..., -1:].clamp(min=torch.finfo(torch.float64).tiny)
    return torch.stack([shares.pow(power).sum(-1) for power in POWERS], dim=-1).clamp(min=1)


def layer_features(inputs: Tensor, gradients: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """From right-padded H [batch, n, f] and D [batch, n, d]: the features, and the tokens' scores.

    The features [batch, 2] are srank_p(C_g) / srank_p(C_h). A token's score [batch, longest] is the size of its row's
    sum in C_g, as a share of all the rows'.
    """
    width = int(lengths.max())
    real = torch.arange(width) < lengths[:, None]
    both_real = real[:, :, None] & real[:, None]
    inputs, gradients = inputs[:, :width], gradients[:, :width]
    precise = torch.promote_types(gradients.dtype, torch.float32)
    # The feature ignores D's scale, and a confident model's gradients are small enough to vanish when squared.
    gradients = gradients.to(precise)
    gradients = gradients / gradients.abs().amax((1, 2), keepdim=True).clamp(min=torch.finfo(precise).tiny)
    c_h, c_g = ((part @ part.mT).cpu() * both_real for part in (inputs.to(precise), gradients))
    if not (c_h.isfinite().all() and c_g.isfinite().all()):
        raise BrokenModelError("the model's gradients hold NaN or infinity")
    for row in _doubtful(c_h, real):
        length = int(lengths[row])
        projector = _projector(inputs[row, :length].cpu().double()).to(c_g.dtype)
        c_g[row, :length, :length] = projector @ c_g[row, :length, :length] @ projector
    return stable_ranks(c_g) / stable_ranks(c_h), normalize(c_g.sum(2).abs(), p=1, dim=1)


def gradient_norms(inputs: Tensor, gradients: Tensor, starts: Tensor) -> Tensor:
    """|DᵀH| over each sequence's rows from its start on [batch]. Its square is the sum of DDᵀ ∘ HHᵀ."""
    first = int(starts.min())
    wanted = (torch.arange(first, inputs.shape[1]) >= starts[:, None]).to(gradients.device)
    precise = torch.promote_types(gradients.dtype, torch.float32)
    h, d = inputs[:, first:].to(precise), gradients[:, first:].to(precise) * wanted[:, :, None]
    return ((h @ h.mT) * (d @ d.mT)).sum((1, 2)).clamp(min=0).sqrt().cpu()


def _doubtful(gram: Tensor, real: Tensor) -> list[int]:
    """The sequences whose rows may be dependent. Cosines are used because the first token's activations are huge."""
    norms = gram.diagonal(dim1=1, dim2=2).sqrt().clamp(min=1e-15)
    cosines = gram / norms[:, :, None] / norms[:, None]
    shifted = cosines + torch.diag_embed((~real).to(gram.dtype) - _SAFELY_INDEPENDENT)
    failed: Tensor = torch.linalg.cholesky_ex(shifted).info
    return failed.nonzero()[:, 0].tolist()


def _projector(inputs: Tensor) -> Tensor:
    """P = C_h⁺C_h [n, n]."""
    norms = inputs.norm(dim=1, keepdim=True)
    left, singular, _ = torch.linalg.svd(inputs / norms.clamp(min=1e-300), full_matrices=False)
    basis: Tensor = torch.linalg.qr(norms * left[:, singular > _RANK_TOLERANCE * singular[0]]).Q
    return basis @ basis.T
