"""This process's share of its machine: one GPU or several, or its part of the cores."""

import os

import torch

from audit.backends.loading import Placement
from audit.errors import BadInputError
from audit.settings import Hardware


def local_size() -> int:
    """How many of the launch's processes are on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def claim_placement(hardware: Hardware) -> Placement:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    kind = next(name for name, there in present.items() if there) if hardware.device == "auto" else hardware.device
    if not present[kind]:
        raise BadInputError(f"--device {kind}: torch finds no such device here")
    if local_size() > 1:  # Launchers give each process one thread, however many cores there are.
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        torch.set_num_threads(max(cores // local_size(), 1))
    device, gpus = torch.device(kind), range(0)
    if kind == "cuda":
        count = torch.cuda.device_count()
        gpus = range(int(os.environ.get("LOCAL_RANK", 0)) % count, count, local_size())
        torch.cuda.set_device(device := torch.device(kind, gpus[0]))
    placement = Placement.on(device, hardware.dtype)
    return placement.spread(hardware.device_map, gpus) if hardware.device_map else placement
