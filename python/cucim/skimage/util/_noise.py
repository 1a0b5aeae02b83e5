"""Random noise."""

from typing import Any

import numpy as np
import skimage.util

from cucim._gpu.arrays import Array, cp, device_constant, is_on_gpu, to_gpu
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import FLOAT64
from cucim._gpu.levels import Levels
from cucim._gpu.pointwise import Operations, Places, extremes
from cucim.skimage._shared.generators import host_generator

from ._dtype import img_as_float

_OPERATIONS = Operations(__file__, "noise.cu")
_MODES = ("gaussian", "localvar", "poisson", "salt", "pepper", "s&p", "speckle")
_DEFAULTS: dict[str, Any] = {
    "mean": 0.0,
    "var": 0.01,
    "local_vars": 0.01,
    "amount": 0.05,
    "salt_vs_pepper": 0.5,
}


def _on_host(image: Array, rng: Any = None, **options: Any) -> Array:
    return skimage.util.random_noise(img_as_float(image), rng=host_generator(rng), **options)


@dispatch("image", "local_vars", host=_on_host, keeps_double=True)
def random_noise(
    image: Array, mode: str = "gaussian", rng: Any = None, clip: bool = True, **kwargs: Any
) -> Array:
    """The image as floats, with noise.

    The modes, with their keywords, are "gaussian" and "speckle" (`mean`, `var`), "localvar"
    (`local_vars`), "poisson", "salt" and "pepper" (`amount`), and "s&p" (`amount`,
    `salt_vs_pepper`). A seed gives other noise on the GPU than on the host.
    """
    mode, options = mode.lower(), _DEFAULTS | kwargs
    if mode not in _MODES:
        raise KeyError(f"mode must be one of {_MODES}, not {mode!r}")
    image = img_as_float(image)
    limits, dtype, more = extremes(image), FLOAT64, []
    if mode == "poisson":
        least, greatest = limits.tolist()
        levels = 1 << (len(Levels(image)) - 1).bit_length()
        kind = _OPERATIONS("Poisson", fields=((greatest + 1 if least < 0 else 1) / levels,))
    elif mode in ("salt", "pepper", "s&p"):
        salty = {"salt": 1, "pepper": 0}.get(mode, options["salt_vs_pepper"])
        fields = float(options["amount"]), float(salty)
        kind, dtype = _OPERATIONS("Grains", fields=fields), image.dtype
    else:
        mean, variance = (
            (0, options["local_vars"]) if mode == "localvar" else (options["mean"], options["var"])
        )
        if mode == "localvar" and (to_gpu(variance) <= 0).any():
            raise ValueError("every value of local_vars must be above 0")
        kind = _OPERATIONS("Normal", fields=(mode == "speckle",))
        more = [_operand(mean, image), _operand(variance, image)]
    settings = kind.parameters, host_generator(rng).integers(2**63), limits, bool(clip)
    noisy = _OPERATIONS("Noisy", kind.name, image.dtype, fields=settings)
    return noisy.map(Places(image.shape), image, *more, dtype=dtype)


def _operand(value: Any, image: Array) -> Array:
    value = to_gpu(value) if is_on_gpu(value) else device_constant(np.asarray(value, float))
    return cp.broadcast_to(value, image.shape) if value.ndim else value
