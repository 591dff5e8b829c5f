"""An accelerator written in Python, for testing the device path on a machine that has none.

Its tensors hold real values, which the CPU computes. As on a GPU, they do not mix with CPU tensors or NumPy, and
allocating too many of them fails. It has no autocast, and `.data = ` has no effect on them.

`register` makes it the process's accelerator for good, so it is called in a process of its own.
"""

import weakref
from functools import partial
from types import SimpleNamespace

import torch
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

NAME, TITLE, TOTAL_MEMORY = "second", "Second Device", 16 * 10**9

aten = torch.ops.aten
_FACTORIES = (
    *(aten.empty.memory_format, aten.empty_strided.default),
    *(aten.arange.default, aten.arange.start, aten.arange.start_step),
)
_TRANSFERS = {aten.copy_.default, aten._to_copy.default}
_TAKE_CPU_INDICES = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default}
_libraries = []  # torch forgets a library's kernels when it is collected.


class Allocator:
    """Counts the bytes of live storages. `free` can be less than `TOTAL_MEMORY`, as if another program ran."""

    def __init__(self):
        self.free, self.used, self.peak, self.failures = TOTAL_MEMORY, 0, 0, 0
        self._live = set()

    def add(self, storage):
        if (key := id(storage)) in self._live:
            return
        if self.used + (size := storage.nbytes()) > self.free:
            self.failures += 1
            raise torch.OutOfMemoryError(f"{NAME} out of memory. Tried to allocate {size} bytes.")
        self._live.add(key)
        self.used += size
        self.peak = max(self.peak, self.used)
        weakref.finalize(storage, self._remove, key, size)

    def _remove(self, key, size):
        self._live.remove(key)
        self.used -= size


ALLOCATOR = Allocator()


class DeviceTensor(torch.Tensor):
    """A tensor on the device. `on_cpu` is the CPU tensor that holds its numbers."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, on_cpu):
        ALLOCATOR.add(on_cpu.untyped_storage())
        layout = on_cpu.shape, on_cpu.stride(), on_cpu.storage_offset()
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=on_cpu.dtype, device=torch.device(NAME, 0))
        tensor.on_cpu = on_cpu
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, _types, arguments=(), options=None):
        return _compute(operation, *arguments, **options or {})

    def tolist(self):
        return self.on_cpu.tolist()


def _compute(operation, /, *arguments, **options):
    wrappers = {}

    def unwrap(value, may_be_cpu):
        if isinstance(value, DeviceTensor):
            wrappers[id(value.on_cpu)] = value
            return value.on_cpu
        if isinstance(value, list | tuple):
            return [unwrap(item, may_be_cpu or operation in _TAKE_CPU_INDICES) for item in value]
        if isinstance(value, torch.Tensor) and value.dim() and not may_be_cpu:
            raise RuntimeError(f"Expected all tensors to be on the same device, but {operation} got one on the CPU")
        return torch.device("cpu") if isinstance(value, torch.device) and value.type == NAME else value

    def wrap(value):
        if isinstance(value, list | tuple):
            return type(value)(map(wrap, value))
        if not isinstance(value, torch.Tensor):
            return value
        is_in_place = id(value) in wrappers and operation._schema.is_mutable
        return wrappers[id(value)] if is_in_place else DeviceTensor(value)

    transfers = operation in _TRANSFERS
    result = operation(
        *(unwrap(value, transfers) for value in arguments),
        **{name: unwrap(value, transfers) for name, value in options.items()},
    )
    if operation is aten.copy_.default:
        return arguments[0]
    return result if options.get("device") not in (None, torch.device(NAME), torch.device(NAME, 0)) else wrap(result)


class DeviceModule(_DummyBackendModule):
    """`torch.second`, with the functions that `torch.cuda` and `torch.xpu` have in common."""

    def get_device_name(self, _device):
        return TITLE

    def get_device_properties(self, _device):
        return SimpleNamespace(total_memory=TOTAL_MEMORY)

    def is_bf16_supported(self, including_emulation=True):
        return True

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def set_device(self, _device):
        pass

    def empty_cache(self):
        pass


def register():
    _setup_privateuseone_for_python_backend(NAME, DeviceModule())
    kernels, autocast = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    for factory in _FACTORIES:
        kernels.impl(factory, partial(_compute, factory), "PrivateUse1")
    kernels.impl(
        aten._copy_from.default, lambda source, target, *_: _compute(aten.copy_.default, target, source), "PrivateUse1"
    )
    autocast.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    _libraries.extend([kernels, autocast])
