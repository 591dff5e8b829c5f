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
"""The entropy of the answer's first token, -log p of the model's answer, and -log p of the key."""
POWERS = (1, 2)
"""The values of p in `stable_ranks`."""

# Rows are independent, whatever fp32 has rounded, if no eigenvalue of their cosines' matrix is smaller than this.
_SAFELY_INDEPENDENT = 1e-4
# Among unit rows, a singular value under this share of the largest is rounding, not a direction.
_RANK_TOLERANCE = 1e-5
_SQUARINGS = 18


class GradeInput(NamedTuple):
    """What GRADE reads for one probe, as tokens: the prompt, the model's answer and the key. None may be empty.

    `breaks` are the places in a long answer where a new sentence starts.
    """

    prompt: Tokens
    answer: Tokens
    key: Tokens
    breaks: tuple[int, ...] = ()

    @property
    def sentences(self) -> list[Text]:
        """Each sentence of the answer with all that comes before it. The "pos" loss is taken on each separately."""
        edges = pairwise((0, *self.breaks, len(self.answer)))
        return [(self.prompt + self.answer[:start], self.answer[start:end]) for start, end in edges]


def _precise(logits: Tensor) -> Tensor:
    """The tensor in fp64, on the CPU if it was on MPS. Near certainty fp32 would round a gradient of 1 - p to 0."""
    return (logits.cpu() if logits.is_mps else logits).double()


def entropy_loss(logits: Tensor) -> Tensor:
    """The "pre" loss: the sum of the entropies of the rows of `logits` [n, vocabulary]."""
    logprobs = _precise(logits).log_softmax(1)
    return -(logprobs.exp() * logprobs).sum()


def likelihood_slopes(logits: Tensor, tokens: Sequence[int]) -> Tensor:
    """The gradient of -sum log p of `tokens` with respect to `logits` [n, vocabulary], which is p - onehot.

    For the wanted token, p - 1 is computed as minus the sum of the others' p, which stays precise when p is near 1.
    """
    slopes = logits.detach().softmax(1, dtype=torch.promote_types(logits.dtype, torch.float32))
    wanted = torch.tensor(tokens, device=logits.device)[:, None]
    others = slopes.scatter_(1, wanted, 0).sum(1, keepdim=True)
    check_finite(others)
    return slopes.scatter_(1, wanted, -others).to(logits.dtype)


class GradientReading(NamedTuple):
    """What the gradient of one loss on one text shows. `layer_readings` defines the three parts.

    `features` is [powers, layers], `token_scores` [tokens], averaged over the layers, and `norms` [layers].
    """

    features: Tensor
    token_scores: Tensor
    norms: Tensor


def largest_eigenvalue(gram: Tensor) -> Tensor:
    """Each matrix's largest eigenvalue, [..., n, n] -> [...], by repeated squaring, which is quick on a GPU.

    After k squarings, an eigenvalue that is smaller by a share d has the weight (1 - d)^(2^k), so each adds a relative
    error of under 2^-k.
    """
    power = gram
    for squarings in range(_SQUARINGS + 1):
        power = power @ power if squarings else power
        power = power / _trace(power).clamp(min=torch.finfo(gram.dtype).tiny)[..., None, None]
    return (power * gram).sum((-2, -1))


def _trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1).sum(-1)


def stable_ranks(gram: Tensor) -> Tensor:
    """How many directions each matrix spans, as a stable rank for each p in `POWERS`: [..., n, n] -> [..., 2].

    srank_p(C) = sum_i (l_i / l_1)^p for the eigenvalues l, largest first. A zero matrix counts as rank 1.
    """
    largest = torch.linalg.eigvalsh(gram)[..., -1] if gram.is_cpu else largest_eigenvalue(gram)
    shares = gram / largest.clamp(min=torch.finfo(gram.dtype).tiny)[..., None, None]
    return torch.stack([_trace(shares), shares.square_().sum((-2, -1))], dim=-1).cpu().double().clamp(min=1)


def layer_readings(
    inputs: Sequence[Tensor], gradients: Sequence[Tensor], starts: Tensor, lengths: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Computes GRADE's features, token scores and gradient norms for a batch of right-padded texts.

    `inputs` has each layer's H [batch, n, f], and `gradients` its D [batch, n, d]. The results are on the CPU.

    The features [layers, batch, 2] are srank_p(C_g) / srank_p(C_h). A token's score [layers, batch, n] is the absolute
    sum of its row of C_g, as a share of all the rows'. The norms [layers, batch] are |DᵀH| over the tokens from
    `starts` on, whose square is the sum of DDᵀ ∘ HHᵀ.
    """
    device, precise = inputs[-1].device, torch.promote_types(gradients[0].dtype, torch.float32)

    def gram(rows: Tensor) -> Tensor:
        return (rows @ rows.mT).to(device)

    # The feature ignores D's scale, and a confident model's gradients are small enough to vanish when squared.
    scales = [d.abs().amax((1, 2), keepdim=True).to(precise).clamp(min=torch.finfo(precise).tiny) for d in gradients]
    columns = torch.arange(inputs[0].shape[1])
    real, wanted = (columns < lengths[:, None]).to(device), (columns >= starts[:, None]).to(device)
    both_real = real[:, :, None] & real[:, None]
    c_h = torch.stack([gram(h.to(precise)) for h in inputs]).mul_(both_real)
    c_g = torch.stack([gram(d / scale) for d, scale in zip(gradients, scales, strict=True)]).mul_(both_real)
    if not (c_h.isfinite().all() & c_g.isfinite().all()):
        raise BrokenModelError("the model's gradients hold NaN or infinity")
    norms = (c_h * c_g).mul_(wanted[:, :, None] & wanted[:, None]).sum((2, 3)).clamp(min=0).sqrt()
    norms *= torch.stack([scale.flatten().to(device) for scale in scales])
    for layer, row in _doubtful(c_h, real):
        block = c_g[layer, row, : lengths[row], : lengths[row]]
        projector = _projector(_precise(inputs[layer][row, : lengths[row]])).to(precise).to(device)
        block.copy_(projector @ block @ projector)
    return stable_ranks(c_g) / stable_ranks(c_h), normalize(c_g.sum(3).abs(), p=1, dim=2).cpu(), norms.cpu()


def _doubtful(gram: Tensor, real: Tensor) -> list[list[int]]:
    """The [layer, text] pairs in which H's rows may be linearly dependent, so that P is not the identity.

    `real` marks the tokens that are no padding. Rows are scaled to length 1, since the first token's is huge.
    """
    norms = gram.diagonal(dim1=2, dim2=3).sqrt().clamp(min=1e-15)
    cosines = gram / norms[..., None] / norms[..., None, :]
    shifted = cosines.add_(torch.diag_embed((~real).to(gram.dtype) - _SAFELY_INDEPENDENT))
    failed: Tensor = torch.linalg.cholesky_ex(shifted).info
    return failed.nonzero().tolist()


def _projector(inputs: Tensor) -> Tensor:
    """P = C_h⁺C_h [n, n], which projects onto the span of the columns of H [n, f]."""
    norms = inputs.norm(dim=1, keepdim=True)
    left, singular, _ = torch.linalg.svd(inputs / norms.clamp(min=1e-300), full_matrices=False)
    basis: Tensor = torch.linalg.qr(norms * left[:, singular > _RANK_TOLERANCE * singular[0]]).Q
    return basis @ basis.T
