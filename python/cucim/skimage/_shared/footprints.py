"""cuCIM's shorthand for a footprint that is a full box: a tuple that gives its shape."""

import functools
import inspect
import math
from collections.abc import Callable
from numbers import Integral
from typing import Any, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")

_MOST_POINTS = 2**28


def takes_footprint_shapes(function: Callable[P, R]) -> Callable[P, R]:
    """Let a public function, whose first argument is an image, see only arrays as footprints."""
    names = list(inspect.signature(function).parameters)
    position = names.index("footprint")

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> R:
        is_positional = position < len(args)
        footprint = args[position] if is_positional else kwargs.get("footprint")
        if isinstance(footprint, tuple | list):
            arrays = with_arrays(footprint, args[0] if args else kwargs.get(names[0]))
            if is_positional:
                args = *args[:position], arrays, *args[position + 1 :]
            else:
                kwargs["footprint"] = arrays
        return function(*args, **kwargs)

    return wrapper


def with_arrays(footprint: Any, image: Any) -> Any:
    """`footprint`, with a box for each shape: itself, or the first of a (shape, repeats) pair."""
    if _is_shape(footprint):
        return _box(footprint, image)
    if not isinstance(footprint, tuple | list):
        return footprint
    return type(footprint)(
        (_box(item[0], image), item[1]) if _is_pair_with_shape(item) else item for item in footprint
    )


def _is_shape(value: Any) -> bool:
    is_tuple = isinstance(value, tuple) and len(value) > 0
    return is_tuple and all(isinstance(size, Integral) for size in value)


def _is_pair_with_shape(item: Any) -> bool:
    is_pair = isinstance(item, tuple | list) and len(item) == 2
    return is_pair and _is_shape(item[0]) and isinstance(item[1], Integral)


def _box(shape: tuple[int, ...], image: Any) -> np.ndarray:
    ndim = len(image.shape) if hasattr(image, "shape") else np.ndim(image)
    if ndim == 1 < len(shape) and set(shape) <= {0, 1}:
        return np.array(shape, bool)  # the footprint itself, for a line
    if len(shape) != ndim or min(shape) < 1 or math.prod(map(int, shape)) > _MOST_POINTS:
        raise ValueError(
            f"a footprint's shape needs {ndim} positive sizes, "
            f"and at most {_MOST_POINTS} points, not {shape}"
        )
    return np.ones(shape, bool)
