"""Random generators, of NumPy or CuPy."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np


def host_generator(rng: Any) -> np.random.Generator:
    """A NumPy generator from a seed, or from a generator of NumPy or CuPy."""
    is_cupys = type(rng).__module__.startswith("cupy") and hasattr(rng, "integers")
    return np.random.default_rng(rng.integers(2**31, size=4).tolist() if is_cupys else rng)


def drawing_on_host(module: str, name: str) -> Callable[..., Any]:
    """scikit-image's function, for a dispatch's `host`, with an `rng` that may be CuPy's."""

    def on_host(*images: Any, rng: Any = None, **given: Any) -> Any:
        function = getattr(importlib.import_module(f"skimage.{module}"), name)
        return function(*images, rng=host_generator(rng), **given)

    return on_host
