"""Where arrays live, and how they get from one side to the other."""

import functools
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from .cupy_import import import_cupy

Array: TypeAlias = Any
"""A CuPy or NumPy array."""


_PLAIN = frozenset((int, float, str, type(None), np.ndarray))


class _LazyCupy:
    """CuPy, imported at first use, so that everything else works without it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        value = self.__dict__[name] = getattr(import_cupy(), name)
        return value


cp: Any = _LazyCupy()


@functools.cache
def gpu_is_usable() -> bool:
    try:
        return cp.cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


def is_on_gpu(value: object) -> bool:
    if type(value).__module__ == "cupy":  # spares building the interface's dictionary
        return isinstance(value, cp.ndarray)
    return hasattr(value, "__cuda_array_interface__")


def is_current(value: Any) -> bool:
    """Whether `value` is a CuPy array on the current device, and so needs no preparing."""
    kind = type(value)
    is_array = kind.__module__ == "cupy" and kind is cp.ndarray
    return is_array and value.data.device_id == cp.cuda.runtime.getDevice()


def to_gpu(value: Any) -> Array:
    """`value` as a CuPy array. What is on the GPU already is not copied."""
    if isinstance(value, cp.ndarray):
        return value
    if is_on_gpu(value):
        # DLPack makes our stream wait for the producer's; PyTorch's array interface does not.
        return cp.from_dlpack(value) if hasattr(value, "__dlpack__") else cp.asarray(value)
    return cp.asarray(np.asarray(value))


def upload(small: Any, dtype: Any = None) -> Array:
    """A number or a small host array on the GPU, in half the time that `cp.asarray` takes."""
    host = np.asarray(small, dtype, order="C")
    array = cp.ndarray(host.shape, host.dtype)
    array.set(host)
    return array


def to_host(value: Any) -> Any:
    """`value` with every GPU array in it, also inside tuples and lists, turned into NumPy."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is tuple or kind is list:
        return kind(map(to_host, value))
    return to_gpu(value).get() if is_on_gpu(value) else value


def to_default_device(array: np.ndarray) -> Array:
    """For functions that only make an array: CuPy where a GPU is usable, else NumPy."""
    return cp.asarray(array) if gpu_is_usable() else array


def foreign_stream(handle: int) -> Any:
    """A stream that another library made on the current device, as CuPy's."""
    if not handle:
        return cp.cuda.Stream.null
    if hasattr(cp.cuda.Stream, "from_external"):
        return cp.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))
    return cp.cuda.ExternalStream(handle)  # AMD's CuPy for ROCm 7 is version 13


def array_module(array: Array) -> Any:
    return cp if is_on_gpu(array) else np


def device_constant(table: np.ndarray) -> Array:
    """A small host table on the GPU, uploaded once. Nothing may write to the result."""
    owner = cp.cuda.runtime.getDevice(), cp.cuda.get_current_stream().ptr
    if table.nbytes > 1 << 20:
        return cp.asarray(np.ascontiguousarray(table))
    return _uploaded(table.tobytes(), table.dtype, table.shape, owner)


@functools.lru_cache(maxsize=128)
def _uploaded(data: bytes, dtype: np.dtype, shape: tuple[int, ...], owner: object) -> Array:
    return cp.asarray(np.frombuffer(data, dtype).reshape(shape))


def deliver(result: Array, out: Array | None) -> Array:
    """`result`, copied into the caller's `out` if there is one."""
    if out is None or out is result:
        return result
    if out.shape != result.shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {result.shape}")
    out[...] = result
    return out
