"""Comparisons of segmentations. Pairs of labels are counted on the GPU, and scored on the host."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
import skimage.metrics

from cucim._gpu.arrays import Array, cp, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.distance import distance_transform
from cucim._gpu.levels import Levels
from cucim._gpu.pointwise import cast, extremes
from cucim.skimage._shared.checks import require_one_shape

from ._errors import OPERATIONS


def _host_table(table: Any) -> Any:
    is_cupy = type(table).__module__.startswith("cupyx")
    return scipy.sparse.csr_array(table.get()) if is_cupy else table


def _rand_error_on_host(*images: Array, table: Any = None, **options: Any) -> Any:
    return skimage.metrics.adapted_rand_error(*images, table=_host_table(table), **options)


def _variation_on_host(*images: Array, table: Any = None, **options: Any) -> Array:
    if table is None:
        return skimage.metrics.variation_of_information(*images, **options)
    unused = np.empty(0)  # scikit-image asks for images even beside a table
    return skimage.metrics.variation_of_information(unused, unused, table=_host_table(table))


@dispatch("im_true", "im_test", keeps_double=True)
def contingency_table(
    im_true: Array,
    im_test: Array,
    *,
    ignore_labels: Sequence[int] | None = None,
    normalize: bool = False,
    sparse_type: str = "matrix",
) -> Any:
    """A sparse table of how many pixels have label i in `im_true` and j in `im_test`.

    On the GPU it is a `cupyx.scipy.sparse.csr_matrix`, which CuPy lacks on ROCm.
    """
    if sparse_type not in ("matrix", "array"):
        raise ValueError(f'sparse_type must be "matrix" or "array", not {sparse_type!r}')
    sparse_class = getattr(
        importlib.import_module("cupyx.scipy.sparse"), f"csr_{sparse_type}", None
    )
    if sparse_class is None:
        raise NotImplementedError('this CuPy has no csr_array: use sparse_type="matrix"')
    return sparse_class(scipy.sparse.csr_matrix(_table(im_true, im_test, ignore_labels, normalize)))


@dispatch("image_true", "image_test", host=_rand_error_on_host, keeps_double=True)
def adapted_rand_error(
    image_true: Array | None = None,
    image_test: Array | None = None,
    *,
    table: Any = None,
    ignore_labels: Sequence[int] = (0,),
    alpha: float = 0.5,
) -> tuple[Array, ...]:
    """One minus the F-score of pairs of pixels that share a label; then precision and recall."""
    table = _table(image_true, image_test, ignore_labels, False) if table is None else table
    return tuple(map(cp.asarray, _rand_error_on_host(table=table, alpha=alpha)))


@dispatch("image0", "image1", host=_variation_on_host, keeps_double=True)
def variation_of_information(
    image0: Array | None = None,
    image1: Array | None = None,
    *,
    table: Any = None,
    ignore_labels: Sequence[int] = (),
) -> Array:
    """The conditional entropies of `image1` given `image0`, and the reverse: splits and merges."""
    table = _table(image0, image1, ignore_labels, True) if table is None else table
    return cp.asarray(_variation_on_host(table=table))


@dispatch("image0", "image1", keeps_double=True)
def hausdorff_distance(image0: Array, image1: Array, method: str = "standard") -> Array:
    """The farthest that a nonzero pixel of one image is from the nearest of the other.

    Method "modified" takes the greater of the two mean distances instead.
    """
    if method not in ("standard", "modified"):
        raise ValueError(f'method must be "standard" or "modified", not {method!r}')
    if image0.ndim != image1.ndim:
        raise ValueError(f"one image has {image0.ndim} axes, and the other {image1.ndim}")
    shape = tuple(map(max, image0.shape, image1.shape))
    gaps = [_gaps(image, shape) for image in (image0, image1)]
    distances, combine = cp.empty(shape, float), "Greatest" if method == "standard" else "Sum"
    results = []
    for source, target in (gaps, gaps[::-1]) if distances.size else ():
        distance_transform(target, None, distances)
        terms = OPERATIONS("OutsideGaps")
        results.append(terms.reduce(source, distances, combine=combine, dtype=float, count=2))
    lengths, counts = np.reshape(to_host(results), (-1, 2)).T
    if not counts.any():
        return cp.asarray(0.0)
    return cp.asarray((lengths / counts).max() if counts.all() else np.inf)


def _gaps(image: Array, shape: tuple[int, ...]) -> Array:
    """Where the image, filled up to `shape`, is zero."""
    gaps = OPERATIONS("IsZero").map(image, dtype=bool)
    missing = [(0, size - own) for size, own in zip(shape, image.shape, strict=True)]
    return gaps if image.shape == shape else cp.pad(gaps, missing, constant_values=True)


def _table(first: Array, second: Array, ignored: Sequence[int] | None, normalize: bool) -> Any:
    """The contingency table, on the host."""
    if first is None or second is None:
        raise ValueError("give two images, or a table")
    require_one_shape(first, second)
    first, second = (
        one if one.dtype.kind in "iu" else cast(one, np.int64) for one in (first, second)
    )
    least, greatest = zip(*(extremes(labels).tolist() for labels in (first, second)), strict=True)
    height, width = (label + 1 for label in greatest)
    if min(least) < 0 or height * width >= 2**63:
        raise ValueError("labels must not be negative, nor the greatest two's product reach 2**63")
    pair_of = OPERATIONS("Pair", fields=(width,))
    pairs = Levels(
        pair_of.map(first, second, dtype=np.int32 if height * width < 2**31 else np.int64)
    )
    rows, columns = np.divmod(pairs.values.get(), width)
    shares = pairs.counts.get().astype(float)
    if ignored is not None and len(ignored):
        shares[np.isin(rows, to_host(ignored))] = 0
    shares /= shares.sum() if normalize else 1
    starts = np.bincount(rows + 1, minlength=height + 1).cumsum()
    return scipy.sparse.csr_array((shares, columns, starts), (height, width))
