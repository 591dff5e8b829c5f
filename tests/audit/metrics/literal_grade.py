"""GRADE's feature as the paper writes it, one question at a time: the weight's gradient and a pseudo-inverse."""

import torch
from transformers.pytorch_utils import Conv1D

from audit.metrics.gaps.passes import output_projections


def literal_features(model, item):
    """[losses, powers, layers], in the model's own precision. Only fp64 is accurate."""
    return torch.stack([literal_reading(model, item.prompt, text)[0] for text in ((), item.answer, item.key)])


def literal_reading(model, prompt, text):
    """One loss's features [powers, layers], and each layer's row sums of C_g [layers, tokens]."""
    layers, inputs = output_projections(model), []
    hooks = [layer.register_forward_pre_hook(lambda _, given: inputs.append(given[0].detach())) for layer in layers]
    weights = [layer.weight.requires_grad_() for layer in layers]
    logprobs = model(torch.tensor([prompt + text], device=model.device)).logits[0, len(prompt) - 1 :].log_softmax(1)
    for hook in hooks:
        hook.remove()
    loss = -logprobs[range(len(text)), text].sum() if text else -(logprobs[0].exp() * logprobs[0]).sum()
    features, row_sums = [], []
    for layer, h, g in zip(layers, inputs, torch.autograd.grad(loss, weights), strict=True):
        h, g = h.reshape(len(prompt + text), -1), g.T if isinstance(layer, Conv1D) else g
        precise = torch.promote_types(h.dtype, torch.float32)
        h, g = h.to(precise), g.to(precise)
        c_h = h @ h.T
        z = torch.linalg.pinv(c_h, hermitian=True) @ h @ g.T
        features.append([_srank(z @ z.T, power) / _srank(c_h, power) for power in (1, 2)])
        row_sums.append(z @ z.sum(0))
    return torch.tensor(features, dtype=torch.float64).T, torch.stack(row_sums)


def _srank(matrix, power):
    eigenvalues = torch.linalg.eigvalsh(matrix).clamp(min=0)
    return float(((eigenvalues / eigenvalues.max()) ** power).sum())
