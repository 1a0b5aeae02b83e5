"""scikit-image's transforms, taught to take GPU arrays. Their parameters stay on the host."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from skimage import transform as host

from cucim._gpu.arrays import Array, cp, is_on_gpu, to_gpu, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.pointwise import Channels, Operations

_OPERATIONS = Operations(__file__, "point_maps.cu")


def homography_of(mapping: Any) -> np.ndarray | None:
    """The 3 x 3 matrix of a projective transform of the plane; None for any other mapping."""
    is_flat = isinstance(mapping, host.ProjectiveTransform) and mapping.params.shape == (3, 3)
    return mapping.params if is_flat else None


def taking_gpu_arrays(mapping: Callable[..., Array]) -> Callable[..., Array]:
    """`mapping`, also if it is one of scikit-image's own transforms."""
    for kind, apply in _ON_GPU.items():
        if isinstance(mapping, kind):
            return functools.partial(apply, mapping)
    return mapping


def _times_matrix(transform: Any, points: Array, divides: bool) -> Array:
    points, matrix = cp.atleast_2d(points), np.ascontiguousarray(transform.params, float)
    axes = len(matrix) - 1
    if points.ndim != 2 or points.shape[1] != axes:
        raise ValueError(f"points must have shape (N, {axes}), not {points.shape}")
    operation = _OPERATIONS("MapByMatrix", axes, divides, fields=(matrix,))
    return operation.map(Channels(points), dtype=np.float64, channels=axes + 1 - divides)


def _evaluate_polynomial(transform: Any, points: Array) -> Array:
    x, y = points.astype(np.float64).T[:, :, None]
    terms = transform.params.shape[1]
    powers = [(degree - i, i) for degree in range(terms) for i in range(degree + 1)]
    coefficients = to_gpu(transform.params.T.astype(float))
    return sum(coefficients[term] * x**i * y**j for term, (i, j) in enumerate(powers[:terms]))


def _map_by_triangles(transform: Any, points: Array) -> Array:
    if points.ndim != 2 or points.shape[1] != 2:
        raise NotImplementedError("on the GPU, a piecewise transform takes points of the plane")
    affines = [affine.params[:2].ravel() for affine in transform.affines]
    table = to_gpu(np.hstack([transform._tesselation.transform.reshape(-1, 6), affines]))
    operation = _OPERATIONS("MapByTriangles", fields=(table, len(table)))
    return operation.map(Channels(points), dtype=np.float64, channels=2)


def _map_by_spline(transform: Any, points: Array) -> Array:
    if (weights := transform._spline_mappings) is None:
        raise ValueError("the transform is undefined: make it with from_estimate")
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError(f"points must have shape (N, 2), not {points.shape}")
    anchors = np.vstack([transform.src, np.zeros((3, 2))])  # the affine terms have none
    table = to_gpu(np.hstack([anchors, weights]))
    operation = _OPERATIONS("MapBySpline", fields=(table, len(transform.src)))
    return operation.map(Channels(points), dtype=np.float64, channels=2)


_ON_GPU: dict[type, Callable[..., Array]] = {
    host.ProjectiveTransform: functools.partial(_times_matrix, divides=True),
    host.FundamentalMatrixTransform: functools.partial(_times_matrix, divides=False),
    host.PolynomialTransform: _evaluate_polynomial,
    host.PiecewiseAffineTransform: _map_by_triangles,
    host.ThinPlateSplineTransform: _map_by_spline,
}


def _from_gpu(method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    def fetch(value: Any) -> Any:
        return to_host(value)[()] if is_on_gpu(value) else to_host(value)  # 0-d arrays as scalars

    return method(*map(fetch, args), **{name: fetch(value) for name, value in kwargs.items()})


def _unless_implied(dimensionality: int | None, matrix: Array | None) -> int | None:
    """A matrix overrules the default of two dimensions."""
    return None if matrix is not None and dimensionality == 2 else dimensionality


class _MapsGpuPoints:
    """Points are mapped where they live. Estimates, from a few points, are made on the host."""

    def __call__(self, coords: Array) -> Array:
        if is_on_gpu(coords):
            return taking_gpu_arrays(self)(to_gpu(coords))
        return super().__call__(coords)  # type: ignore[misc]

    @classmethod
    def from_estimate(cls, *args: Any, **kwargs: Any) -> Any:
        found = _from_gpu(super().from_estimate, *args, **kwargs)  # type: ignore[misc]
        # Some of scikit-image's classes answer with their own type, whichever class is asked.
        return cls(found.params) if found and not isinstance(found, cls) else found  # type: ignore[call-arg]

    def estimate(self, *args: Any, **kwargs: Any) -> bool:
        return _from_gpu(super().estimate, *args, **kwargs)  # type: ignore[misc]


class _TakesGpuArrays(_MapsGpuPoints):
    def residuals(self, src: Array, dst: Array) -> Array:
        found = _from_gpu(super().residuals, src, dst)  # type: ignore[misc]
        return to_gpu(found) if is_on_gpu(src) else found


class _Projective(_TakesGpuArrays):
    def __add__(self, other: Any) -> Any:
        total = super().__add__(other)  # type: ignore[misc]
        return total if isinstance(total, _Projective) else ProjectiveTransform(total.params)


class ProjectiveTransform(_Projective, host.ProjectiveTransform):
    """A homography. Here and in the other transforms `params` is NumPy's, whatever `xp` is."""

    def __init__(
        self, matrix: Array | None = None, *, dimensionality: int | None = 2, xp: Any = None
    ) -> None:
        super().__init__(to_host(matrix), dimensionality=_unless_implied(dimensionality, matrix))


@ProjectiveTransform.register
class AffineTransform(_Projective, host.AffineTransform):
    """Scaling, shear, rotation and translation, in that order."""

    def __init__(
        self,
        matrix: Array | None = None,
        *,
        scale: Any = None,
        rotation: Any = None,
        shear: Any = None,
        translation: Any = None,
        dimensionality: int | None = None,
        xp: Any = None,
    ) -> None:
        parts = {"scale": scale, "rotation": rotation, "shear": shear, "translation": translation}
        _from_gpu(super().__init__, matrix, dimensionality=dimensionality, **parts)


@ProjectiveTransform.register
class EuclideanTransform(_Projective, host.EuclideanTransform):
    """Rotation and translation."""

    def __init__(
        self,
        matrix: Array | None = None,
        *,
        rotation: Any = None,
        translation: Any = None,
        dimensionality: int | None = None,
        xp: Any = None,
    ) -> None:
        parts = {"rotation": rotation, "translation": translation}
        _from_gpu(super().__init__, matrix, dimensionality=dimensionality, **parts)


@EuclideanTransform.register
class SimilarityTransform(_Projective, host.SimilarityTransform):
    """Uniform scaling, rotation and translation."""

    def __init__(
        self,
        matrix: Array | None = None,
        *,
        scale: Any = None,
        rotation: Any = None,
        translation: Any = None,
        dimensionality: int | None = None,
        xp: Any = None,
    ) -> None:
        parts = {"scale": scale, "rotation": rotation, "translation": translation}
        _from_gpu(super().__init__, matrix, dimensionality=dimensionality, **parts)


class FundamentalMatrixTransform(_TakesGpuArrays, host.FundamentalMatrixTransform):
    """Maps a point in one uncalibrated view to its epipolar line in another."""

    def __init__(
        self, matrix: Array | None = None, *, dimensionality: int | None = 2, xp: Any = None
    ) -> None:
        super().__init__(to_host(matrix), dimensionality=_unless_implied(dimensionality, matrix))


@FundamentalMatrixTransform.register
class EssentialMatrixTransform(_TakesGpuArrays, host.EssentialMatrixTransform):
    """Maps a point in one calibrated view to its epipolar line in another."""

    def __init__(
        self,
        *,
        rotation: Array | None = None,
        translation: Array | None = None,
        matrix: Array | None = None,
        dimensionality: int | None = 2,
        xp: Any = None,
    ) -> None:
        parts = {"rotation": rotation, "translation": translation, "matrix": matrix}
        _from_gpu(super().__init__, dimensionality=_unless_implied(dimensionality, matrix), **parts)


class PolynomialTransform(_TakesGpuArrays, host.PolynomialTransform):
    """A polynomial in x and y for each coordinate."""

    def __init__(
        self, params: Array | None = None, *, dimensionality: int | None = None, xp: Any = None
    ) -> None:
        super().__init__(to_host(params), dimensionality=dimensionality)


class PiecewiseAffineTransform(_TakesGpuArrays, host.PiecewiseAffineTransform):
    """An affine transform for each triangle between control points; -1 outside them."""


class ThinPlateSplineTransform(_MapsGpuPoints, host.ThinPlateSplineTransform):
    """The smoothest map that takes each control point to its target."""


_BY_NAME: dict[str, Any] = {
    "affine": AffineTransform,
    "essential": EssentialMatrixTransform,
    "euclidean": EuclideanTransform,
    "fundamental": FundamentalMatrixTransform,
    "piecewise-affine": PiecewiseAffineTransform,
    "polynomial": PolynomialTransform,
    "projective": ProjectiveTransform,
    "similarity": SimilarityTransform,
}


def estimate_transform(ttype: str, src: Array, dst: Array, *args: Any, **kwargs: Any) -> Any:
    """The transform of the kind `ttype`, such as "affine", that best takes `src` to `dst`."""
    if ttype.lower() not in _BY_NAME:
        raise ValueError(f"ttype must be one of {', '.join(_BY_NAME)}, not {ttype!r}")
    return _BY_NAME[ttype.lower()].from_estimate(src, dst, *args, **kwargs)


@dispatch("coords", keeps_double=True)
def matrix_transform(coords: Array, matrix: Array) -> Array:
    """Rows of points, after a homogeneous matrix."""
    return ProjectiveTransform(matrix)(coords)
