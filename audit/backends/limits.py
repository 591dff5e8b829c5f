"""How much memory a process may use, on the host and on its accelerator, and how much of it a batch gets.

Nothing here looks at what happens to be free, so the same command makes the same choices every time.
"""

import os
import resource
from collections.abc import Collection, Iterator
from math import ceil, inf
from pathlib import Path

import psutil
import torch

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_DEVICE_SHARE, _DEVICE_RESERVE = 0.95, 1e9  # The rest goes to fragmentation and the driver.
_HOST_RESERVE = 1.5e9  # Python and the libraries.
_UNTOUCHED = 0.7e9  # What the libraries reserve and never use. It counts against an rlimit.
_HOST_BATCH_SHARE = 0.25  # Of a model's weights.
LEAST_BATCH = 2**29


def local_size() -> int:
    """How many of the launch's processes are on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def device_memory(device: torch.device) -> int:
    """This process's share of a device's memory, in bytes."""
    if device.type == "cpu":
        return host_memory(local_size())
    module = torch.get_device_module(device)
    if device.type == "mps":  # A Mac's GPU gets a part of the host's memory.
        return int(module.recommended_max_memory()) // local_size()
    sharing: int = ceil(local_size() / module.device_count())
    return int(module.get_device_properties(device).total_memory) // sharing


def tensor_memory(device: torch.device) -> float:
    """The part of `device_memory` that tensors can fill."""
    memory = device_memory(device)
    if device.type != "cpu":
        return max(memory * _DEVICE_SHARE - _DEVICE_RESERVE, 0)
    return max(min([memory, *(limit - _UNTOUCHED for limit in _rlimits())]) - _HOST_RESERVE, 0)


def loading_memory() -> float:
    """The bytes for a model's weights together with the files that they are read from.

    Only an rlimit counts those files, which are mapped into memory while the model loads.
    """
    return min(_rlimits(), default=inf) - _UNTOUCHED - _HOST_RESERVE


def batch_memory(devices: Collection[torch.device], weights: float) -> float:
    """The bytes for one batch of a model whose weights take `weights` bytes on `devices`.

    It is at most half of what the weights leave. A GPU gives up to a quarter of its memory, so that other models can
    stay loaded, and a CPU gains little from large batches. Other loaded models play no part, and the result is
    rounded, so that two checkpoints of one model get the same batches even if one has an adapter.
    """
    accelerators = [device for device in devices if device.type not in ("cpu", "meta")]
    if accelerators:
        available, wanted = sum(map(tensor_memory, accelerators)), sum(map(device_memory, accelerators)) / 4
    else:
        available, wanted = tensor_memory(torch.device("cpu")), weights * _HOST_BATCH_SHARE
    return max(min(wanted, (available - weights) / 2) // LEAST_BATCH, 1) * LEAST_BATCH


def host_memory(processes: int) -> int:
    """The bytes that each of `processes` on this machine may use, under its size, its cgroups and its rlimits."""
    return min([min([psutil.virtual_memory().total, *_cgroup_limits()]) // processes, *_rlimits()])


def _rlimits() -> Iterator[int]:
    if (data := resource.getrlimit(resource.RLIMIT_DATA)[0]) != resource.RLIM_INFINITY:
        yield data
    if psutil.LINUX and (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        used = psutil.Process().memory_info()
        yield addresses - (used.vms - used.data)  # The libraries' code takes addresses too.


def _cgroup_limits() -> Iterator[int]:
    """The memory limits of this process's cgroup and of those above it, in both versions of the interface."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.is_file() else ():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            file = _CGROUPS / controllers / folder / ("memory.limit_in_bytes" if controllers else "memory.max")
            if file.is_file() and (limit := file.read_text().strip()).isdecimal():
                yield int(limit)
