"""Optical flow: for each pixel of a reference image, the step to its place in a moving one."""

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike
from scipy import ndimage

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch
from cucim._gpu.exact_filter import correlate_exactly, differentiate, exact_gaussian_taps
from cucim._gpu.geometry import coordinates
from cucim._gpu.pointwise import Channels, Operation, Operations, contiguous, to_real, total
from cucim.skimage._shared.checks import require_one_shape
from cucim.skimage._shared.total_variation import Variation
from cucim.skimage.filters._median import median
from cucim.skimage.transform._pyramids import pyramid_reduce

_OPERATIONS = Operations(__file__, "optical_flow.cu")
_MOST_LEVELS, _LEAST_SIDE_TO_HALVE = 10, 33

Refinement = Callable[[Array, Array, Array], Array]
"""Improves a flow, given the reference image, the moving one and the flow."""


@dispatch("reference_image", "moving_image", keeps_double=True)
def optical_flow_tvl1(
    reference_image: Array,
    moving_image: Array,
    *,
    attachment: float = 15,
    tightness: float = 0.3,
    num_warp: int = 5,
    num_iter: int = 10,
    tol: float = 1e-4,
    prefilter: bool = False,
    dtype: DTypeLike = np.float32,
) -> Array:
    """The flow of least total variation and absolute error, with a plane for each axis.

    A lesser `attachment` gives a smoother flow. `prefilter` takes its median before each warp.
    """

    def refine(reference: Array, moving: Array, flow: Array) -> Array:
        pull = _OPERATIONS(
            "PullToData", flow.dtype, fields=(flow.dtype.type(attachment * tightness),)
        )
        fields: list[Array | None] = [None] * len(flow)
        for _ in range(num_warp):
            before, flow = flow, _median(flow) if prefilter else flow
            slope, residual = _linearize(reference, moving, flow)
            for step in range(num_iter):
                pulled = _to_planes(pull, len(flow), Channels(flow, 0), slope, residual)
                if step == 0 and not prefilter:
                    before = pulled  # scikit-image measures the change from here
                flow = cp.empty_like(pulled)
                for axis, plane in enumerate(pulled):
                    variation = Variation(plane, tightness)
                    field = variation.step(fields[axis], None)
                    fields[axis] = variation.step(field, field)
                    variation.estimate(fields[axis], out=flow[axis])
            if float(total((flow - before) ** 2)) < tol * reference.size:
                break
        return flow

    return _coarse_to_fine(reference_image, moving_image, refine, np.dtype(dtype))


@dispatch("reference_image", "moving_image", keeps_double=True)
def optical_flow_ilk(
    reference_image: Array,
    moving_image: Array,
    *,
    radius: int = 7,
    num_warp: int = 10,
    gaussian: bool = False,
    prefilter: bool = False,
    dtype: DTypeLike = np.float32,
) -> Array:
    """The flow by Lucas and Kanade's method, iterated, with a plane for each axis.

    The flow is taken as constant within `radius`. `prefilter` takes its median before each warp.
    """
    size, ndim = 2 * radius + 1, reference_image.ndim
    taps = [None] + [exact_gaussian_taps(size / 4) if gaussian else np.full(size, 1 / size)] * ndim

    def refine(reference: Array, moving: Array, flow: Array) -> Array:
        for _ in range(num_warp):
            linear = _linearize(reference, moving, _median(flow) if prefilter else flow)
            terms = _to_planes(_OPERATIONS("NormalEquations"), ndim * (ndim + 3) // 2, *linear)
            sums = correlate_exactly(terms, taps, "mirror", 0, terms.dtype)
            flow = _to_planes(_OPERATIONS("SolveEquations", ndim), ndim, Channels(sums, 0))
        return flow

    return _coarse_to_fine(reference_image, moving_image, refine, np.dtype(dtype))


def _coarse_to_fine(reference: Array, moving: Array, refine: Refinement, real: np.dtype) -> Array:
    require_one_shape(reference, moving)
    if real not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {real}")
    levels = [[to_real(real, True).map(image, dtype=real) for image in (reference, moving)]]
    while len(levels) < _MOST_LEVELS and min(levels[-1][0].shape) >= _LEAST_SIDE_TO_HALVE:
        levels.append([contiguous(pyramid_reduce(image)) for image in levels[-1]])
    flow = cp.zeros((reference.ndim, *levels[-1][0].shape), real)
    for reference, moving in reversed(levels):
        flow = refine(reference, moving, _enlarged(flow, reference.shape))
    return flow


def _enlarged(flow: Array, shape: tuple[int, ...]) -> Array:
    """Each pixel takes the nearest step, scaled."""
    scales = np.divide(shape, flow.shape[1:])
    for axis, scale in enumerate(scales, 1):
        nearest = ndimage.zoom(np.arange(flow.shape[axis]), scale, order=0, mode="nearest")
        flow = flow.take(cp.asarray(nearest), axis)
    return flow * cp.asarray(scales.reshape(-1, *itertools.repeat(1, len(shape))), flow.dtype)


def _median(flow: Array) -> Array:
    box = np.ones((3,) * len(flow), bool)
    return cp.stack([median(plane, box, mode="reflect") for plane in flow])


def _linearize(reference: Array, moving: Array, flow: Array) -> tuple[Channels, Array]:
    """The gradient of the image moved by the flow, and the difference that no flow would leave."""
    moved, slope, flow = cp.empty_like(moving), cp.empty(flow.shape, flow.dtype), contiguous(flow)
    follow = _OPERATIONS.source.kernel("follow_flow", flow.dtype, len(flow))
    follow.over(moved.size, moving, flow, moved, moved.size, coordinates(moved.shape))
    for axis, plane in enumerate(slope):
        differentiate(moved, axis, out=plane)
    inputs = Channels(flow, 0), Channels(slope, 0), moved, reference
    return Channels(slope, 0), _OPERATIONS("Residual").map(*inputs, dtype=flow.dtype)


def _to_planes(operation: Operation, count: int, first: Channels, *more: Array) -> Array:
    return operation.map(first, *more, dtype=first.array.dtype, channels=count, axis=0)
