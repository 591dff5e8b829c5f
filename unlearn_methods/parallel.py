"""Training in several processes, by DDP or FSDP, and snapshots from which any number of processes can go on."""

import shutil
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict
from torch.distributed.checkpoint.state_dict_loader import load
from torch.distributed.checkpoint.state_dict_saver import save
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

Item = TypeVar("Item")


@dataclass(frozen=True)
class Processes:
    """This process's place in torch's default process group.

    `autocast` is the precision of the forward pass, and `weights` that in which a model is trained.
    """

    device: torch.device
    rank: int = 0
    size: int = 1
    fsdp: bool = False
    autocast: torch.dtype = torch.float32
    weights: torch.dtype = torch.float32

    @property
    def shards_weights(self) -> bool:
        return self.fsdp and self.size > 1

    def prepare(self, model: Any) -> nn.Module:
        """Moves the model to the device, and returns the module to train: itself, or wrapped for DDP.

        Under FSDP `model` is sharded in place, a layer at a time. So it may lie on the CPU, mapped from its files, and
        no process holds it whole.

        These are torch's calls and not `Accelerator.prepare`, which gives DDP in FSDP's place on CPUs, and shares one
        state with any `Accelerator` of the caller's.
        """
        if not self.shards_weights:
            model.to(self.device)
            return DistributedDataParallel(model, gradient_as_bucket_view=True) if self.size > 1 else model
        mesh = init_device_mesh(self.device.type, (self.size,))
        # Gathered in the forward pass's precision, or autocast would keep its own copy of every layer.
        policy = MixedPrecisionPolicy(self.autocast, torch.float32, cast_forward_inputs=False)
        layers = [layer for layer in model.modules() if type(layer).__name__ in (model._no_split_modules or ())]
        trained = any(weight.requires_grad for weight in model.parameters())
        for module in (*reversed(layers), model):
            for weight in module.parameters():
                if trained and not isinstance(weight, DTensor):
                    weight.data = weight.data.to(self.weights)
            fully_shard(module, mesh=mesh, mp_policy=policy)
        return cast(nn.Module, model)

    def precision(self) -> torch.autocast:
        half = self.autocast != torch.float32
        return torch.autocast(self.device.type, self.autocast if half else torch.bfloat16, enabled=half)

    def share(self, items: Sequence[Item]) -> list[Item]:
        return list(items[self.rank :: self.size])

    def total(self, value: Tensor) -> Tensor:
        """The sum over processes."""
        if self.size > 1:
            dist.all_reduce(value := value.clone())
        return value

    def first(self, value: float) -> float:
        """The first process's value, so that all decide alike."""
        return float(self.total(torch.tensor(value * (self.rank == 0), dtype=torch.float64)))

    def wait(self) -> None:
        self.total(torch.zeros(1))


def reshard(model: nn.Module) -> None:
    """Shards FSDP's outermost weights again. After a pass with no backward, gathered copies hide the real ones."""
    for module in model.modules():
        if isinstance(module, FSDPModule):
            module.reshard()


@dataclass(frozen=True)
class Snapshots:
    """The trained weights and the optimiser's state after a step. Each process writes its shards."""

    folder: Path
    model: nn.Module
    optimizer: Optimizer
    processes: Processes
    extra: dict[str, Tensor] = field(default_factory=dict)  # Restored in place.

    def save(self, step: int) -> None:
        """Writes a snapshot. It is named after its step only once whole, and only then is the earlier one removed."""
        partial = self.folder / "partial"
        with warnings.catch_warnings(action="ignore"):  # About running in one process, and about overwriting.
            save(self._state(), checkpoint_id=partial, no_dist=self.processes.size == 1)
        if self.processes.rank == 0:
            older = self._steps()
            partial.rename(self.folder / f"step-{step}")
            for number in older:
                shutil.rmtree(self.folder / f"step-{number}")
        self.processes.wait()

    def restore(self) -> int:
        """Loads the latest snapshot and returns its step, or 0 if there is none."""
        if not (step := max(self._steps(), default=0)):
            return 0
        state = self._state()
        with warnings.catch_warnings(action="ignore"):
            load(state, checkpoint_id=self.folder / f"step-{step}", no_dist=self.processes.size == 1)
        set_state_dict(
            self.model,
            self.optimizer,
            model_state_dict=state["model"],
            optim_state_dict=state["optimizer"],
            options=StateDictOptions(strict=False),
        )
        return step

    def _state(self) -> dict[str, Any]:
        weights, optimizer = get_state_dict(self.model, self.optimizer)
        # torch's `ignore_frozen_params` would keep a frozen head that is tied to the embeddings.
        trained = {
            name.removeprefix("module.") for name, weight in self.model.named_parameters() if weight.requires_grad
        }
        return {"model": {name: weights[name] for name in sorted(trained)}, "optimizer": optimizer, **self.extra}

    def _steps(self) -> list[int]:
        return [int(path.name.removeprefix("step-")) for path in self.folder.glob("step-*")]
