"""Rounding weights as a quantiser would, so that it needs no kernel and runs on any device."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from audit.errors import BrokenModelError

GROUP, BFLOAT16 = 32, 16


def rounded(weight: Tensor, bits: int) -> Tensor:
    """Each run of `GROUP` inputs [..., inputs] goes to the nearest of 2^bits even levels from its least to its most."""

    def nearest(group: Tensor) -> Tensor:
        least, most = group.aminmax(dim=-1, keepdim=True)
        step = ((most - least) / (2**bits - 1)).clamp(min=torch.finfo(group.dtype).tiny)
        return torch.round((group - least) / step).mul(step).add(least)

    return torch.cat([nearest(group) for group in weight.float().split(GROUP, -1)], -1).to(weight.dtype)


@torch.no_grad()
def round_weights(model: PreTrainedModel, bits: int) -> None:
    """Every matrix but the embeddings and the head, which quantisers leave too. With 16 bits, all go to bfloat16."""
    if any(weight.is_meta for weight in model.parameters()):
        raise BrokenModelError("weights that wait on disk cannot be rounded")
    if bits == BFLOAT16:
        for weight in model.parameters():
            weight.copy_(weight.bfloat16())
        return
    head = model.get_output_embeddings()
    for module in (m for m in model.modules() if m is not head and not isinstance(m, nn.Embedding)):
        for weight in (weight for weight in module.parameters(recurse=False) if weight.dim() > 1):
            by_output = weight.T if isinstance(module, Conv1D) else weight
            by_output.copy_(rounded(by_output, bits))
