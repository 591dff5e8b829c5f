"""How much of the machine's memory a process may use."""

import resource
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def host_memory(processes: int) -> int:
    """The bytes that each of `processes` on this machine may use, under its size, its cgroups and its rlimits.

    What happens to be free is not counted, so that the same command makes the same choices every time.
    """
    limits = [min([psutil.virtual_memory().total, *_cgroup_limits()]) // processes]
    if (data := resource.getrlimit(resource.RLIMIT_DATA)[0]) != resource.RLIM_INFINITY:
        limits.append(data)
    if psutil.LINUX and (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        used = psutil.Process().memory_info()
        limits.append(addresses - (used.vms - used.data))  # The libraries' code takes addresses too.
    return min(limits)


def _cgroup_limits() -> Iterator[int]:
    """The memory limits of this process's cgroup and of those above it, in both versions of the interface."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.is_file() else ():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            file = _CGROUPS / controllers / folder / ("memory.limit_in_bytes" if controllers else "memory.max")
            if file.is_file() and (limit := file.read_text().strip()).isdecimal():
                yield int(limit)
