"""The losses of a repair. Each keeps the forget set under a limit and no deeper, since that would make new holes."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from unlearn_methods.method import Method, Scored, kl

CEILING, _SOFTNESS, _PULL = -10.0, 2.0, 3.0


def _hold(forget: Scored) -> Tensor:
    """max(0, D) / n, which keeps an answer as unlikely as it was."""
    return forget.log_ratio.relu() / forget.length


def _cap(forget: Scored) -> Tensor:
    """Huber(max(0, log p - ceiling)) / n.

    Unlearning leaves some keys far below any useful depth, and holding those there would keep the damage too.
    """
    above = (forget.logprob - CEILING).relu()
    return smooth_l1_loss(above, torch.zeros_like(above), reduction="none", beta=_SOFTNESS) / forget.length


def _restore(retain: Scored) -> Tensor:
    """3 KL(original || model). Unlike the NLL of the original's answers, it is least at the original itself."""
    width = min(retain.logits.shape[-1], retain.reference_logits.shape[-1])  # Either may have padded its vocabulary.
    logits = {name: getattr(retain, name)[:, :width] for name in ("logits", "reference_logits")}
    return _PULL * kl(replace(retain, **logits))


HOLD = Method(_hold, retain="required", needs_reference=True)


def restoring(*, documents: bool) -> Method:
    """The repair that leads back to the original, which `train` must be given as its `teacher`.

    Keys are kept under a ceiling. No one ceiling suits texts of every length, so `documents` are held where they are.
    """
    forgetting = HOLD if documents else Method(_cap, retain="required")
    return replace(forgetting, retain_loss=_restore, runs_reference="retain")
