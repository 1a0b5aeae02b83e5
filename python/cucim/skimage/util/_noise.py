"""Random noise."""

from typing import Any

import numpy as np
import skimage.util

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch
from cucim._gpu.pointwise import extremes
from cucim.skimage._shared.generators import host_generator

from ._dtype import img_as_float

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
    least, greatest = extremes(image).tolist()
    black = -1.0 if least < 0 else 0.0
    draw = cp.random.default_rng(int(host_generator(rng).integers(2**63)))
    if mode in ("gaussian", "speckle"):
        noise = draw.standard_normal(image.shape) * options["var"] ** 0.5 + options["mean"]
        noisy = image + (noise if mode == "gaussian" else image * noise)
    elif mode == "localvar":
        variances = cp.asarray(options["local_vars"])
        if (variances <= 0).any():
            raise ValueError("every value of local_vars must be above 0")
        noisy = image + draw.standard_normal(image.shape) * variances**0.5
    elif mode == "poisson":
        levels = 1 << (cp.unique(image).size - 1).bit_length()
        step = (greatest + 1 if black else 1) / levels  # the intensity of one count
        noisy = draw.poisson((image.astype(np.float64) - black) / step) * step + black
    else:
        salty = {"salt": 1, "pepper": 0}.get(mode, options["salt_vs_pepper"])
        grains = cp.where(draw.random(image.shape) < salty, 1.0, black).astype(image.dtype)
        noisy = cp.where(draw.random(image.shape) < options["amount"], grains, image)
    return cp.clip(noisy, black, 1.0) if clip else noisy
