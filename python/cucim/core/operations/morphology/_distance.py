from collections.abc import Sequence
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp, deliver, is_on_gpu, to_gpu, to_host
from cucim._gpu.distance import Spacing, distance_transform


def distance_transform_edt(
    image: Array,
    sampling: Spacing = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Array | None = None,
    indices: Array | None = None,
    *,
    block_params: Sequence[int] | None = None,
    float64_distances: bool = False,
) -> Any:
    """The exact Euclidean distance from each pixel to the nearest zero, as in SciPy.

    Parameters
    ----------
    image
        A NumPy or GPU array, of which only the zeros matter.
    sampling
        The size of a pixel: one number, or one for each axis.
    return_distances, return_indices
        Whether to give the distances, and the index of each pixel's nearest zero.
    distances, indices
        Arrays to fill. What is filled is not returned.
    block_params
        Has no effect.
    float64_distances
        Whether the distances are float64, as SciPy's are, instead of float32.

    Examples
    --------
    >>> distance_transform_edt(np.array([[0, 1, 1, 1, 0]]))
    array([[0., 1., 2., 1., 0.]], dtype=float32)
    """
    if not (return_distances or return_indices):
        raise RuntimeError("at least one of return_distances and return_indices must be true")
    on_gpu = is_on_gpu(image)
    image = to_gpu(image) if on_gpu else np.asarray(image)
    real = np.float64 if float64_distances else np.float32
    index_shape = image.ndim, *image.shape
    distances = _checked("distances", distances, return_distances, image.shape, on_gpu)
    indices = _checked("indices", indices, return_indices, index_shape, on_gpu)
    if distances is not None and distances.dtype != real:
        raise RuntimeError(f"distances must be {np.dtype(real)}, as float64_distances says")
    if indices is not None and not _holds_coordinates(indices.dtype, image.shape):
        raise RuntimeError("indices must have an integer type that holds every coordinate")
    if on_gpu:
        with image.device:
            lengths = _target(distances, image.shape, real) if return_distances else None
            features = _target(indices, index_shape, np.int32) if return_indices else None
            distance_transform(image, to_host(sampling), lengths, features)
    else:
        from scipy import ndimage

        found = ndimage.distance_transform_edt(image, to_host(sampling), True, return_indices)
        exact, features = found if return_indices else (found, None)
        lengths = exact.astype(real, copy=False) if return_distances else None
    returned = []
    for result, given in (lengths, distances), (features, indices):
        if result is not None and deliver(result, given) is not given:
            returned.append(result)
    return tuple(returned) if len(returned) == 2 else next(iter(returned), None)


distance_transform_edt.runs_on_gpu = True  # type: ignore[attr-defined]


def _checked(
    name: str, array: Array | None, wanted: bool, shape: tuple[int, ...], on_gpu: bool
) -> Array | None:
    if array is None:
        return None
    if not wanted:
        raise RuntimeError(f"return_{name} must be true if {name} is given")
    if is_on_gpu(array) != on_gpu:
        raise TypeError(f"{name} must be on the {'GPU' if on_gpu else 'host'}, as the image is")
    if array.shape != shape:
        raise RuntimeError(f"{name} must have shape {shape}, not {array.shape}")
    return to_gpu(array) if on_gpu else array


def _holds_coordinates(dtype: np.dtype, shape: tuple[int, ...]) -> bool:
    return dtype.kind in "iu" and np.iinfo(dtype).max >= max(shape) - 1


def _target(given: Array | None, shape: tuple[int, ...], dtype: type) -> Array:
    is_usable = given is not None and given.dtype == dtype and given.flags.c_contiguous
    return given if is_usable else cp.empty(shape, dtype)
