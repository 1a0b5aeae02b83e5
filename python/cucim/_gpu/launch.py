"""Compiles kernels at first use, and launches them."""

import functools
import struct as binary
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from . import kernel_files
from .arrays import cp
from .rehearsal import this_thread

_C_TYPES = {
    np.dtype(name): c_type
    for name, c_type in {
        "bool": "bool",
        "int8": "i8",
        "int16": "i16",
        "int32": "i32",
        "int64": "i64",
        "uint8": "u8",
        "uint16": "u16",
        "uint32": "u32",
        "uint64": "u64",
        "float16": "f16",
        "float32": "float",
        "float64": "double",
    }.items()
}


def template(name: str, *arguments: Any) -> str:
    """The C++ spelling of `name<arguments...>`, from dtypes, integers, booleans and names."""
    return f"{name}<{', '.join(map(_spell, arguments))}>" if arguments else name


def _spell(argument: Any) -> str:
    if isinstance(argument, str):
        return argument
    if isinstance(argument, bool | np.bool_):
        return "true" if argument else "false"
    if isinstance(argument, int | np.integer):
        return str(argument)
    dtype = np.dtype(argument)
    if dtype not in _C_TYPES:
        raise TypeError(f"this function does not support {dtype} on the GPU")
    return _C_TYPES[dtype]


class _Struct(np.ndarray):
    """It keeps the description that CuPy asks for at each launch, which takes microseconds."""

    __array_interface__: Any = None
    packed: bytes
    alignment: int


def struct(*fields: Any) -> np.ndarray:
    """A C struct, to pass to a kernel by value.

    A GPU array becomes a pointer and None a null one, an `int` an i64, a `float` a double. NumPy
    scalars keep their type, and NumPy arrays and other structs are laid in as they are.
    """
    data, widest = b"", 1
    for field in fields:
        kind = type(field)
        if kind is int or kind is float:
            packed, alignment = binary.pack("q" if kind is int else "d", field), 8
        elif kind is _Struct:
            packed, alignment = field.packed, field.alignment
        elif kind is np.ndarray or isinstance(field, np.generic):
            packed, alignment = field.tobytes(), field.dtype.alignment
        elif kind is bool:
            packed, alignment = bytes([field]), 1
        else:
            packed, alignment = binary.pack("Q", 0 if field is None else field.data.ptr), 8
        data += bytes(-len(data) % alignment) + packed
        if alignment > widest:
            widest = alignment
    data = data + bytes(-len(data) % widest) or bytes(widest)  # C++ has no empty struct
    return _struct_of_bytes(data, widest)


@functools.lru_cache(maxsize=1024)
def struct_of_words(*words: int) -> np.ndarray:
    """`struct` of integers alone, in a fraction of the time."""
    return _struct_of_bytes(binary.pack(f"{len(words)}q", *words), 8)


@functools.lru_cache(maxsize=1024)
def _struct_of_bytes(packed: bytes, alignment: int) -> _Struct:
    """Most structs come again and again, since CuPy's pool hands out the same addresses."""
    plain = np.frombuffer(packed, f"V{len(packed)}")
    kept = plain.view(_Struct)
    kept.__array_interface__, kept.packed, kept.alignment = (
        plain.__array_interface__,
        packed,
        alignment,
    )
    return kept


NO_FIELDS = struct()


def ceil_div(count: int, step: int) -> int:
    return -(-count // step)


_WIDEST_LAUNCH = 2**32 - 1  # in threads along x, which HIP counts in 32 bits
_SHORT_HEADERS_SINCE = 12, 4  # of NVRTC
_first_compilation = threading.Lock()


@functools.cache
def _options(is_exact: bool, device: int) -> tuple[str, ...]:
    """NVRTC parses one text at a time, so what it need not parse shortens every first call."""
    options = ["-std=c++17"]
    if cp.cuda.runtime.is_hip:
        return *options, *["-ffp-contract=off"] * is_exact
    options += ["--fmad=false"] * is_exact
    options += ["--minimal"] * (cp.cuda.nvrtc.getVersion() >= _SHORT_HEADERS_SINCE)
    # CuPy tries new options on an empty text, and does so in every thread until one has finished.
    cp.RawModule(code="__global__ void nothing() {}", options=tuple(options)).compile()
    return tuple(options)


class Kernel:
    """One instantiation of a kernel. It compiles in the background, and its first launch waits."""

    def __init__(self, code: str, name: str, is_exact: bool) -> None:
        device = cp.cuda.runtime.getDevice()

        def compile_it() -> Callable[..., None]:
            with cp.cuda.Device(device):
                with _first_compilation:
                    options = _options(is_exact, device)
                module = cp.RawModule(code=code, options=options, name_expressions=[name])
                return module.get_function(name)

        worker = ThreadPoolExecutor(1)
        self._compilation = worker.submit(compile_it)
        worker.shutdown(wait=False)
        self._function: Callable[..., None] | None = None
        self._starting_at = functools.cache(
            lambda first: Kernel(f"#define CUCIM_FIRST_BLOCK {first}u\n{code}", name, is_exact)
        )

    def __call__(
        self, grid: int | tuple[int, ...], block: int | tuple[int, ...], *args: Any, shared: int = 0
    ) -> None:
        """Enqueue it on the current stream. An empty grid does nothing, and nor does a rehearsal.

        Arguments follow the rules of `struct`. Only the grid's first size may exceed 65,535.
        """
        grid = grid if isinstance(grid, tuple) else (grid,)
        if 0 in grid or this_thread.is_rehearsing:
            return
        if self._function is None:
            if this_thread.may_rehearse:
                this_thread.is_rehearsing = True
                return
            self._function = self._compilation.result()
        block = block if isinstance(block, tuple) else (block,)
        if grid[0] * block[0] <= _WIDEST_LAUNCH:
            self._function(grid, block, args, shared_mem=shared)
            return
        step = _WIDEST_LAUNCH // block[0]
        parts = {first: self._starting_at(first) for first in range(step, grid[0], step)}
        for first, part in {0: self, **parts}.items():
            part((min(step, grid[0] - first), *grid[1:]), block, *args, shared=shared)

    def over(self, count: int, *args: Any, threads: int = 256) -> None:
        """Enqueue at least `count` threads; each finds its number with `global_thread()`."""
        self(ceil_div(count, threads), threads, *args)


class Source:
    """A kernel file, found as if the Python module `beside` had included it.

    With `exact`, a*b+c is rounded twice as on the host, and not fused.
    """

    def __init__(self, beside: str, name: str, *, exact: bool = False) -> None:
        self._path = kernel_files.find(name, Path(beside))
        self._exact = exact
        self._kernels: dict[str, Kernel] = {}
        self._groups: dict[tuple[tuple, ...], tuple[Kernel, ...]] = {}

    def constant(self, name: str) -> int:
        """The value of a `constexpr int` or an `Enum::member` of the file or its headers."""
        return kernel_files.constant(self._path, name)

    def kernel(self, name: str, *template_arguments: Any) -> Kernel:
        name = cached_template(name, *template_arguments)
        if name not in self._kernels:
            # If two threads compile it, both launch the one that is kept: the other is unloaded.
            code = kernel_files.text(self._path)
            self._kernels.setdefault(name, Kernel(code, name, self._exact))
        return self._kernels[name]

    def kernels(self, *wanted: tuple) -> tuple[Kernel, ...]:
        """A kernel for each (name, *template_arguments). They compile side by side."""
        if wanted not in self._groups:
            self._groups[wanted] = tuple(self.kernel(*instantiation) for instantiation in wanted)
        return self._groups[wanted]


cached_template = functools.lru_cache(maxsize=None, typed=True)(template)
