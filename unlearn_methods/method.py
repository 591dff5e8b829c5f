"""What a method is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from unlearn_methods.batches import Scored


@dataclass(frozen=True)
class Method:
    """`forget_loss` gives one loss per example. The loop averages them, and adds the retain set's mean NLL."""

    forget_loss: Callable[[Scored], Tensor]
    retain: Literal["unused", "optional", "required"]
    needs_reference: bool = False
