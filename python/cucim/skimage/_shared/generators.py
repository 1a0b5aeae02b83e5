"""Random generators, of NumPy or CuPy."""

from typing import Any

import numpy as np


def host_generator(rng: Any) -> np.random.Generator:
    """A NumPy generator from a seed, or from a generator of NumPy or CuPy."""
    is_cupys = type(rng).__module__.startswith("cupy") and hasattr(rng, "integers")
    return np.random.default_rng(rng.integers(2**31, size=4).tolist() if is_cupys else rng)
