"""Choosing a denoiser's parameters with no clean image, by how well it predicts hidden pixels."""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp
from cucim._gpu.correlate import correlate
from cucim._gpu.dispatch import dispatch
from cucim.skimage._shared.sample_types import as_float
from cucim.skimage.metrics._errors import mean_squared_error

Denoiser = Callable[..., Array]


@dispatch("image")
def denoise_invariant(
    image: Array,
    denoise_function: Denoiser,
    *,
    stride: int = 4,
    masks: Iterable[Any] | None = None,
    denoiser_kwargs: dict[str, Any] | None = None,
) -> Array:
    """Denoise so that no pixel's result depends on its own value.

    Each of `masks` in turn, by default a grid of `stride`, is replaced by its neighbours' mean.
    """
    image, options = as_float(image), denoiser_kwargs or {}
    ndim = _spatial_axes(image, options)
    beside = np.abs(np.indices((3,) * ndim) - 1).sum(axis=0) == 1
    weights = (beside / beside.sum()).reshape(beside.shape + (1,) * (image.ndim - ndim))
    guessed, out = correlate(image, weights, "mirror", 0, image.dtype), cp.zeros_like(image)
    for mask in _grids(ndim, stride) if masks is None else masks:
        hidden = image.copy()
        hidden[mask] = guessed[mask]
        out[mask] = denoise_function(hidden, **options)[mask]
    return out


@dispatch("image")
def calibrate_denoiser(
    image: Array,
    denoise_function: Denoiser,
    denoise_parameters: dict[str, Iterable[Any]],
    *,
    stride: int = 4,
    approximate_loss: bool = True,
    extra_output: bool = False,
) -> Any:
    """`denoise_invariant` with the best of all combinations of the parameters, as a function.

    `approximate_loss` hides one grid only. `extra_output` adds the combinations and their losses.
    """
    image, combinations = as_float(image), itertools.product(*denoise_parameters.values())
    trials = [dict(zip(denoise_parameters, values, strict=True)) for values in combinations]
    denoise = functools.partial(denoise_invariant, denoise_function=denoise_function, stride=stride)

    def loss(options: dict[str, Any]) -> float:
        grids = _grids(_spatial_axes(image, options), stride)
        part = grids[len(grids) // 2] if approximate_loss else ...
        denoised = denoise(
            image, masks=[part] if approximate_loss else grids, denoiser_kwargs=options
        )
        return float(mean_squared_error(image[part], denoised[part]))

    losses = [loss(options) for options in trials]
    best = functools.partial(denoise, denoiser_kwargs=trials[np.argmin(losses)])
    return (best, (trials, losses)) if extra_output else best


def _spatial_axes(image: Array, options: dict[str, Any]) -> int:
    """As in scikit-image, channels are taken to be last."""
    return image.ndim - (options.get("channel_axis") is not None)


def _grids(ndim: int, stride: int) -> list[tuple[slice, ...]]:
    return list(itertools.product([slice(at, None, stride) for at in range(stride)], repeat=ndim))
