"""Enough of CuPy to test GPU code with no GPU: NumPy computes, and the emulator runs kernels.

Like CuPy's, these arrays refuse to mix with NumPy's or to turn into them unasked, and reductions
give 0-d arrays. `empty` returns garbage. Only names that CuPy has on CUDA and ROCm belong here.
"""

import contextlib
import contextvars
import functools
import hashlib
import importlib.machinery
import json
import os
import sys
import types
from pathlib import Path

import numpy as np

from . import emulator

WAVE_SIZE = int(os.environ.get("CUCIM_EMULATOR_WAVE_SIZE", "32"))

_FUNCTIONS = """
    abs absolute add all allclose amax amin angle any arange arccos arcsin arctan arctan2 argmax
    argmin argsort argwhere around array_equal ascontiguousarray asfortranarray atleast_1d
    atleast_2d atleast_3d bincount bitwise_and bitwise_or bitwise_xor broadcast_arrays
    broadcast_to cbrt ceil
    clip column_stack concatenate conj copy copyto cos count_nonzero cumprod cumsum deg2rad diag
    diff divide dot dstack einsum equal exp expand_dims eye flatnonzero flip floor floor_divide
    fmax fmin full full_like greater greater_equal hstack hypot imag indices interp invert isclose
    isfinite isin isinf isnan less less_equal lexsort linspace log log10 log1p log2 logical_and
    logical_not logical_or logical_xor matmul max maximum may_share_memory median meshgrid
    min minimum moveaxis multiply nan_to_num nanmax nanmin negative nonzero not_equal ones
    ones_like outer pad percentile power prod ptp quantile ravel ravel_multi_index real repeat
    reshape rint roll rot90 round searchsorted shares_memory sign sin sort split sqrt square
    squeeze stack std subtract sum swapaxes take take_along_axis tan tanh tensordot tile transpose
    trunc unique unravel_index var vstack where zeros zeros_like
"""
_CONSTANTS = """
    bool_ complex64 complex128 dtype finfo float16 float32 float64 iinfo inf int8 int16 int32 int64
    intp nan newaxis pi uint8 uint16 uint32 uint64
"""
_METHODS = """
    all any argmax argmin argsort astype clip conj copy cumsum dot fill flatten max min
    nonzero prod ravel repeat reshape round sort squeeze std sum swapaxes take transpose var view
"""
_OPERATORS = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
_OTHER_SPECIALS = "eq ne lt le gt ge neg pos abs invert matmul"


_refusal = contextvars.ContextVar("why the host may not read device arrays", default=None)


@contextlib.contextmanager
def downloads_refused(reason):
    token = _refusal.set(reason)
    try:
        yield
    finally:
        _refusal.reset(token)


def _downloaded(array):
    if reason := _refusal.get():
        raise AssertionError(reason)
    return array._host


def _unwrap(value, host_allowed=False):
    if isinstance(value, ndarray):
        return value._host
    if isinstance(value, np.ndarray) and not host_allowed:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if type(value) in (tuple, list):
        return type(value)(_unwrap(item, host_allowed) for item in value)
    return value


def _wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return ndarray._around(np.asarray(value))
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(_wrap(item) for item in value)
    return value


def _on_device(function):
    """A NumPy function, taking and giving device arrays."""

    def call(*args, **kwargs):
        with np.errstate(all="ignore"):
            result = function(*_unwrap(args), **{k: _unwrap(v) for k, v in kwargs.items()})
        for given in (*args, *kwargs.values()):
            if isinstance(given, ndarray) and given._host is result:
                return given
        return _wrap(result)

    return call


class Device(contextlib.nullcontext):
    id = 0
    attributes = types.MappingProxyType({"WarpSize": WAVE_SIZE, "MultiProcessorCount": 4})

    def __init__(self, device=0):
        super().__init__(self)

    def synchronize(self):
        """Emulated kernels have finished when their launch returns."""


class Stream(contextlib.nullcontext):
    ptr = 0

    def __init__(self, non_blocking=False):
        super().__init__(self)

    synchronize = Device.synchronize

    def record(self):
        return types.SimpleNamespace(synchronize=self.synchronize)


class ndarray:
    __module__ = "cupy"
    __array_ufunc__ = None
    __hash__ = None
    device = Device()
    largest_download = 0  # in elements; lets a test see an image go to the host

    def __new__(cls, shape, dtype=float):
        return empty(shape, dtype)

    @classmethod
    def _around(cls, host):
        if host.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {host.dtype}")
        array = object.__new__(cls)
        array._host = host
        return array

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    @property
    def data(self):
        return types.SimpleNamespace(ptr=self._host.ctypes.data, device_id=0)

    @property
    def __cuda_array_interface__(self):
        return {**self._host.__array_interface__, "stream": 1}

    def get(self, out=None):
        ndarray.largest_download = max(ndarray.largest_download, self.size)
        if out is None:
            return _downloaded(self).copy()
        np.copyto(out, _downloaded(self), casting="no")
        return out

    def set(self, host):
        if not isinstance(host, np.ndarray) or host.shape != self.shape:
            raise ValueError("set takes a NumPy array of the same shape")
        np.copyto(self._host, host, casting="no")

    def tolist(self):
        return self.get().tolist()

    def __getitem__(self, key):
        key = _unwrap(key, host_allowed=True)
        picked = self._host[key]
        if isinstance(picked, np.generic):  # CuPy gives a 0-d view
            picked = self._host[(*key, ...) if isinstance(key, tuple) else (key, ...)]
        return _wrap(picked)

    def __setitem__(self, key, value):
        if isinstance(value, list | tuple):
            raise TypeError("a sequence cannot be assigned to a device array")
        with np.errstate(all="ignore"):
            self._host[_unwrap(key, host_allowed=True)] = _unwrap(value)

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))


def _give_members():
    def on_host(name):
        return lambda self, *args: getattr(_downloaded(self), name)(*args)

    for name in ("shape", "dtype", "ndim", "size", "strides", "itemsize", "nbytes", "flags"):
        setattr(ndarray, name, property(lambda self, name=name: getattr(self._host, name)))
    for name in ("T", "real", "imag"):
        setattr(ndarray, name, property(lambda self, name=name: _wrap(getattr(self._host, name))))
    for name in ("bool", "int", "float", "complex", "repr", "format"):
        setattr(ndarray, f"__{name}__", on_host(f"__{name}__"))
    ndarray.item, ndarray.mean = on_host("item"), mean
    specials = [side + name for name in _OPERATORS.split() for side in ("", "r", "i")]
    for name in _METHODS.split() + [f"__{n}__" for n in specials + _OTHER_SPECIALS.split()]:
        setattr(ndarray, name, _on_device(getattr(np.ndarray, name)))


def asarray(value, dtype=None, order=None):
    if isinstance(value, ndarray):
        host = np.asarray(value._host, dtype, order)
        return value if host is value._host else _wrap(host)
    if hasattr(value, "__cuda_array_interface__"):  # emulated device memory is host memory
        interface = {**value.__cuda_array_interface__, "version": 3}
        exporter = types.SimpleNamespace(__array_interface__=interface, owner=value)
        return _wrap(np.asarray(exporter, dtype, order))
    return array(value, dtype, order=order)


def array(value, dtype=None, copy=True, order=None):
    if hasattr(value, "__cuda_array_interface__"):
        value = asarray(value)
    return _wrap(np.array(_unwrap(value, host_allowed=True), dtype, order=order or "K"))


def asnumpy(value):
    return asarray(value).get() if hasattr(value, "__cuda_array_interface__") else np.asarray(value)


def empty(shape, dtype=float, order="C"):
    host = np.empty(shape, dtype, order)
    host.ravel("K").view(np.uint8)[:] = 1 if host.dtype == bool else 0xEB
    return _wrap(host)


def empty_like(like, dtype=None, order="K", shape=None):
    is_fortran = order == "F" or (order == "K" and np.isfortran(like._host))
    shape = like.shape if shape is None else shape
    return empty(shape, like.dtype if dtype is None else dtype, "F" if is_fortran else "C")


def mean(array, axis=None, dtype=None, **options):
    """Unlike NumPy, CuPy sums in float64 when it is asked for a mean in integers."""
    if dtype is not None and np.dtype(dtype).kind != "f":
        return mean(array, axis, np.float64, **options).astype(dtype)
    return _on_device(np.mean)(array, axis, dtype, **options)


def _argument_bytes(value):
    """One kernel parameter, by CuPy's rules."""
    if value is None or isinstance(value, ndarray):
        value = np.uint64(0 if value is None else value.data.ptr)
    elif type(value) in (bool, int, float):
        value = {bool: np.bool_, int: np.int64, float: np.float64}[type(value)](value)
    if not isinstance(value, np.ndarray | np.generic) or value.size != 1:
        raise TypeError(f"a kernel cannot take {value!r}")
    return value.tobytes()


class RawModule:
    def __init__(self, *, code, options=(), name_expressions=()):
        self._code, self._options = code, options

    def compile(self):
        """The emulator compiles a kernel when it is asked for."""

    def get_function(self, name):
        if folder := os.environ.get("CUCIM_TEST_KERNEL_LOG"):
            entry = json.dumps({"source": self._code, "name": name, "options": self._options})
            Path(folder).mkdir(parents=True, exist_ok=True)
            Path(folder, hashlib.sha1(entry.encode()).hexdigest() + ".json").write_text(entry)
        kernel = emulator.Kernel(self._code, name, WAVE_SIZE)

        def launch(grid, block, args, shared_mem=0):
            is_too_large = max(grid[1:], default=0) > 65535 or grid[0] * block[0] >= 2**32
            if is_too_large or np.prod(block) > 1024 or shared_mem > 48 << 10:
                raise RuntimeError(f"invalid launch of {name}: {grid}, {block}, {shared_mem} bytes")
            kernel.launch(grid, block, [_argument_bytes(value) for value in args], shared_mem)

        return launch


class _Generator:
    """cupy.random.Generator, whose methods take `size` and `dtype` but no `loc` or `scale`."""

    __module__ = "cupy.random"

    def __init__(self, seed=None):
        host = np.random.default_rng(seed)
        for name in ("integers", "poisson", "random", "standard_normal"):
            setattr(self, name, _on_device(getattr(host, name)))


def _module(name, wrapped_from=None, wrapped="", **members):
    module = sys.modules[name] = types.ModuleType(name)
    module.__spec__ = importlib.machinery.ModuleSpec(name, None)
    vars(module).update(members)
    vars(module).update({n: _on_device(getattr(wrapped_from, n)) for n in wrapped.split()})
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


@functools.cache
def install():
    """Make `import cupy` give the stand-in."""
    from scipy import ndimage, sparse

    _give_members()
    own = (ndarray, RawModule, array, asarray, asnumpy, empty, empty_like, mean)
    _module(
        "cupy",
        np,
        _FUNCTIONS,
        **{member.__name__: member for member in own},
        **{name: getattr(np, name) for name in _CONSTANTS.split()},
        from_dlpack=asarray,
        is_stand_in=True,
        __version__="14.0.0",
    )
    _module("cupy.cuda", Device=Device, Stream=Stream, get_current_stream=Stream)
    _module("cupy.cuda.runtime", is_hip=False, getDevice=lambda: 0, getDeviceCount=lambda: 1)
    _module("cupy.cuda.nvrtc", getVersion=lambda: (13, 0))
    _module("cupy.fft", np.fft, "fft fftn fftshift ifft ifftn ifftshift irfftn rfftn")
    _module("cupy.lib")
    _module("cupy.lib.stride_tricks", np.lib.stride_tricks, "as_strided")
    _module("cupy.linalg", np.linalg, "inv norm solve svd")
    _module("cupy.random", Generator=_Generator, default_rng=_Generator)
    _module("cupyx", empty_pinned=np.empty)
    _module("cupyx.scipy")
    _module("cupyx.scipy.ndimage", ndimage, "spline_filter spline_filter1d")

    class csr_matrix:
        __module__ = "cupyx.scipy.sparse"

        def __init__(self, host):
            self.get = sparse.csr_matrix(host).copy

    _module("cupyx.scipy.sparse", csr_matrix=csr_matrix)
