"""`unlearn --lean` against fp32: the peak bytes of all tensors for a parameter, and how far the same recipe forgets.

    python -m benchmarks.lean

Both have gradient checkpointing, since a small model's activations would outweigh its weights.
"""

import tempfile
import weakref
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from audit.backends.checkpoint import find_checkpoint
from audit.commands import demo
from audit.commands.unlearn import unlearn
from audit.config import Hardware, Tuning, UnlearnSettings
from audit.runtime.executor import single_process
from benchmarks.checkpoints import BRIEFLY, CPU
from benchmarks.harness import Scoreboard
from benchmarks.methods import FILES, losses


class LiveBytes(TorchDispatchMode):
    """It also multiplies bfloat16 as a GPU does, in fp32 with one rounding, since many CPUs take 40 times as long."""

    def __init__(self):
        super().__init__()
        self.seen, self.now, self.peak = weakref.WeakSet(), 0, 0

    def __torch_dispatch__(self, operation, _, arguments=(), options=None):
        if operation is torch.ops.aten.mm.default and arguments[0].dtype == torch.bfloat16:
            result = (arguments[0].float() @ arguments[1].float()).bfloat16()
        else:
            result = operation(*arguments, **options or {})
        for tensor in tree_leaves((arguments, result)):
            ordinary = isinstance(tensor, torch.Tensor) and tensor.is_cpu and not tensor.is_mkldnn
            if ordinary and (storage := tensor.untyped_storage()) not in self.seen:
                self.seen.add(storage)
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, size):
        self.now += size
        self.peak = max(self.peak, self.now)


def trained(out, lean):
    """Bytes a parameter, and the keys' losses on the forget set and the retain set."""
    files = dict(zip(("forget", "retain"), map(str, FILES), strict=True))
    tuning, hardware = (
        Tuning(gradient_checkpointing=True, lean=lean),
        Hardware("cpu", "bfloat16" if lean else "float32"),
    )
    recipe = {"learning_rate": 2e-5, "epochs": 4, "batch_size": 5, "asking": BRIEFLY, "tuning": tuning}
    with LiveBytes() as memory:
        unlearn(UnlearnSettings(model=demo.MODEL, method="npo", out=out, hardware=hardware, **files, **recipe))
    with single_process(CPU) as executor:
        return memory.peak / find_checkpoint(demo.MODEL).parameter_count, *losses(executor, str(out))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        lean, usual = (trained(Path(folder, str(lean)), lean) for lean in (True, False))
    for name, (size, forget, retain) in {"lean": lean, "fp32": usual}.items():
        print(
            f"    {name}: {size:.1f} bytes a parameter; the keys' loss is {forget:.2f} to forget, {retain:.2f} to keep"
        )
    board = Scoreboard()
    board.at_most("Peak bytes a parameter", lean[0], 8)
    board.at_least("The forget keys' loss, over that after fp32 training", lean[1] / usual[1], 1)
    board.finish()
