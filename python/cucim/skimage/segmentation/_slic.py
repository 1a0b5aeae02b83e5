import math
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type
from cucim._gpu.lattice import as_bool
from cucim._gpu.pointwise import cast, contiguous, extremes
from cucim.skimage import color, filters
from cucim.skimage._shared.sample_types import as_float

from . import _pieces, _superpixels
from ._superpixels import OPERATIONS, Centres, grid_of

_MOST_PIXELS = 2**31 - 1
_SEED_OF_SAMPLES = 123  # scikit-image's, so that a mask gets the same centres


@dispatch("image", "mask")
def slic(
    image: Array,
    n_segments: int = 100,
    compactness: float = 10.0,
    max_num_iter: int = 10,
    sigma: Any = 0,
    spacing: Any = None,
    convert2lab: bool | None = None,
    enforce_connectivity: bool = True,
    min_size_factor: float = 0.5,
    max_size_factor: float = 3,
    slic_zero: bool = False,
    start_label: int = 1,
    mask: Array | None = None,
    *,
    channel_axis: int | None = -1,
) -> Array:
    """About `n_segments` superpixels, by k-means in space and colour.

    A higher `compactness` makes them squarer. With `enforce_connectivity`, pieces are cut down to
    `max_size_factor` times the mean size, and those below `min_size_factor` join a neighbour.
    """
    pixels = image[..., None] if channel_axis is None else cp.moveaxis(image, channel_axis, -1)
    shape = pixels.shape[:-1]
    if len(shape) not in (2, 3):
        raise ValueError(
            f"slic needs 2 or 3 spatial axes, and shape {image.shape} with "
            f"channel_axis={channel_axis} has {len(shape)}; a grey image needs channel_axis=None"
        )
    if not 0 < math.prod(shape) <= _MOST_PIXELS:
        raise ValueError(f"slic takes 1 to {_MOST_PIXELS} pixels, not {math.prod(shape)}")
    if start_label not in (0, 1):
        raise ValueError(f"start_label must be 0 or 1, not {start_label}")
    if mask is not None and mask.shape != shape:
        raise ValueError(f"the mask has shape {mask.shape}, and the image {shape}")
    if n_segments < 1 or max_num_iter < 1 or not compactness > 0:
        raise ValueError("n_segments, max_num_iter and compactness must be positive")
    if channel_axis is not None and convert2lab and pixels.shape[-1] != 3:
        raise ValueError(f"convert2lab needs 3 channels, not {pixels.shape[-1]}")
    if spacing is not None and not isinstance(spacing, Iterable):
        raise TypeError("the spacing needs a number for each axis")
    spacing = _per_axis("spacing", 1 if spacing is None else spacing, len(shape), 1)
    sigma = _per_axis("sigma", sigma, len(shape), 0) / (spacing if np.isscalar(sigma) else 1)

    real, volume = float_type(image.dtype), (1, *shape)[-3:]
    _superpixels.start_compiling(real)
    if enforce_connectivity:
        _pieces.start_compiling()
    mask = None if mask is None else as_bool(mask).reshape(volume)
    pixels = _on_unit_range(contiguous(pixels).reshape(*volume, -1), mask)
    if pixels.shape[-1] == 3 and (convert2lab or convert2lab is None):
        pixels = color.rgb2lab(pixels)
    if sigma.any():
        pixels = filters.gaussian(pixels, sigma=[*sigma, 0], mode="reflect", channel_axis=None)
    OPERATIONS("Times", real, fields=(real.type(1 / compactness),)).update(pixels)

    if mask is None:
        area, (positions, steps) = math.prod(shape), grid_of(volume, n_segments)
    else:
        area, positions, steps = _spread_in(mask, n_segments, 3 - (channel_axis is not None))
    centres = Centres(pixels, mask, positions, max(steps), spacing)
    if mask is not None:
        centres.settle(max_num_iter, with_colour=False, adapts=False)
    labels = centres.settle(max_num_iter, with_colour=True, adapts=slic_zero)
    if enforce_connectivity:
        mean_size = area / len(positions)
        least, most = int(min_size_factor * mean_size), int(max_size_factor * mean_size)
        labels = _pieces.connected_labels(labels, least, most, has_gaps=mask is not None)
    labels = cast(labels, np.int64).reshape(shape)
    return labels if start_label else labels - 1


def _per_axis(name: str, value: Any, ndim: int, filler: float) -> np.ndarray:
    """For three axes; a flat image gets `filler` for the first."""
    values = np.asarray(to_host(value), float)
    if (ndim, values.shape) == (2, (3,)):
        message = f"a flat image needs 2 values for the {name}; the first of these 3 is ignored"
        warnings.warn(message, FutureWarning, stacklevel=4)
        values = values[1:]
    if values.shape not in ((), (ndim,)):
        raise ValueError(f"the {name} needs {ndim} values, not {values.size}")
    return np.append([filler] * (3 - ndim), np.broadcast_to(values, ndim))


def _on_unit_range(pixels: Array, mask: Array | None) -> Array:
    """A new float array, whose values within the mask span 0 to 1."""
    pixels = as_float(pixels, False)
    low, high = extremes(pixels if mask is None else pixels[mask]).get()
    if not np.isfinite([low, high]).all():
        raise ValueError("the image has NaN or infinite values that are not masked")
    fields = low, high - low if high > low else pixels.dtype.type(1)
    return OPERATIONS("OntoUnit", pixels.dtype, fields=fields).map(pixels, dtype=pixels.dtype)


def _spread_in(mask: Array, count: int, density: int) -> tuple[int, np.ndarray, list]:
    """The mask's area, centres spread evenly over it, and their mean gaps along each axis.

    They come from k-means on a random sample of 10 ** `density` pixels for each.
    """
    from scipy.cluster.vq import kmeans2
    from scipy.spatial.distance import cdist

    members, random = cp.flatnonzero(mask), np.random.RandomState(_SEED_OF_SAMPLES)

    def sample(size: int) -> np.ndarray:
        ranks = np.sort(random.permutation(members.size)[:size])
        return np.transpose(np.unravel_index(members[cp.asarray(ranks)].get(), mask.shape)) * 1.0

    seeds = sample(count)
    positions, _ = kmeans2(sample(10**density * count), seeds, iter=5)
    gaps = cdist(positions, positions) + np.diag(np.full(len(positions), np.inf))
    steps = abs(positions - positions[gaps.argmin(axis=1)]).mean(axis=0)
    return members.size, positions, steps.tolist()
