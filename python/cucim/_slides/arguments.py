"""From the arguments of ``read_region``, in all their forms, to plain values."""

import array
import contextlib
import itertools
import math
import numbers
import operator
import struct
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.description import Size
from cucim._slides.memory import memory_of

_LARGEST_SIDE = 2**31 - 1
_PAIR = struct.Struct("qq")


def as_locations(location: Iterable[Any]) -> NDArray[np.int64]:
    """A new array of shape (N, 2), from pairs or from a flat run of coordinates."""
    try:
        flat = _from_array(location) if hasattr(location, "__array__") else _from_items(location)
    except (TypeError, OverflowError) as error:
        raise RuntimeError(f"location must be (x, y) in integers, or many such: {error}") from None
    if flat.size % 2:
        raise RuntimeError(f"location has {flat.size} coordinates, which do not make (x, y) pairs")
    return flat.reshape(-1, 2)


def _from_array(location: Any) -> NDArray[np.int64]:
    values = np.asarray(location)
    if values.size and values.dtype.kind not in "iu":
        raise TypeError(f"its type is {values.dtype}")
    if values.ndim > 1 and values.shape[-1] != 2:
        raise TypeError(f"its shape is {values.shape}")
    if values.dtype == np.uint64 and (values >> 63).any():
        raise OverflowError("a coordinate is too large")
    return values.astype(np.int64, order="C").ravel()


def _from_items(location: Iterable[Any]) -> NDArray[np.int64]:
    items = list(location)
    # Unlike NumPy, `array` and `struct` refuse floats instead of cutting them.
    if items and not isinstance(items[0], int) and np.ndim(items[0]):
        with contextlib.suppress(struct.error):  # the slower way then says what is wrong
            return np.frombuffer(bytearray().join(itertools.starmap(_PAIR.pack, items)), np.int64)
        if set(map(len, items)) != {2}:
            raise TypeError("one of them is not a pair")
        items = list(itertools.chain.from_iterable(items))
    return np.frombuffer(array.array("q", items), np.int64)


def choose_locations(
    location: Iterable[Any], batch_size: int, drop_last: bool, shuffle: bool, seed: int
) -> NDArray[np.int64]:
    """The locations to read, in the order of reading. They cannot be changed."""
    locations = as_locations(location)
    # No location means the corner, but an empty list of patches is no request for the first one.
    means_corner = isinstance(location, tuple) or (isinstance(location, list) and batch_size == 1)
    if means_corner and not len(locations):
        locations = np.zeros((1, 2), np.int64)
    if shuffle:
        locations = np.random.default_rng(seed).permutation(locations)
    locations.flags.writeable = False
    return locations[: len(locations) - len(locations) % batch_size] if drop_last else locations


def as_size(size: Iterable[int], whole: Size) -> Size:
    """(width, height); `whole` if none is given."""
    sides = tuple(map(operator.index, size)) or whole
    if len(sides) != 2:
        raise RuntimeError(f"size must be (width, height), not {sides}")
    if not (0 < sides[0] <= _LARGEST_SIDE and 0 < sides[1] <= _LARGEST_SIDE):
        raise ValueError(f"size must be from 1 to {_LARGEST_SIDE} on each side, not {sides}")
    return sides[0], sides[1]


def refuse_openslide_order(size: object, level: object) -> None:
    if isinstance(size, numbers.Integral) and isinstance(level, Iterable):
        raise TypeError(
            "CuImage.read_region takes (location, size, level), and this is OpenSlide's order. "
            "Swap the two, or use `import cucim.openslide as openslide`"
        )


def as_count(name: str, value: int) -> int:
    count = operator.index(value)
    if count < 0:
        raise ValueError(f"{name} cannot be negative, and is {count}")
    return min(count, _LARGEST_SIDE)


def as_buffer(
    buf: Any, gpu: int | None, typestr: str, region_shape: tuple[int, ...], counts: set[int]
) -> tuple[object, int, int]:
    """The owner, address and bytes of `buf`, which must hold one of `counts` regions."""
    memory = memory_of(buf)
    if memory.is_on_gpu != (gpu is not None):
        where, wanted = ("GPU", "cuda") if memory.is_on_gpu else ("host", "cpu")
        raise ValueError(f"buf is in {where} memory, so device must be {wanted!r}")
    if memory.dtype != np.dtype(typestr):
        raise ValueError(f"buf must be of type {np.dtype(typestr)}, not {memory.dtype}")
    shape = memory.shape
    fits = math.prod(shape) in {count * math.prod(region_shape) for count in counts}
    if not fits or (len(shape) > 2 and shape[-3:] != region_shape):
        amounts = " or ".join(map(str, sorted(counts)))
        raise ValueError(f"buf must hold {amounts} region(s) of shape {region_shape}, not {shape}")
    if gpu is not None and (actual := _native.device_of(memory.address)) != gpu:
        raise ValueError(f"buf is on cuda:{actual}, not on cuda:{gpu}")
    return memory.owner, memory.address, memory.bytes
