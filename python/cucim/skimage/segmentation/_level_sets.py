import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp, gpu_is_usable, to_gpu, to_host
from cucim._gpu.dispatch import dispatch, scikit_image_twin
from cucim._gpu.dtypes import float_type, reference_float_type
from cucim._gpu.geometry import coordinates
from cucim._gpu.lattice import Table, share
from cucim._gpu.launch import cached_template, struct
from cucim._gpu.pointwise import Channels, Operations, Places, cast, contiguous, extremes, total
from cucim._gpu.separable import correlate_separable, gaussian_taps

_OPERATIONS = Operations(__file__, "level_sets.cu", exact=True)
Callback = Callable[[Array], object]


def checkerboard_level_set(image_shape: Sequence[int], square_size: int = 5) -> Array:
    """Squares of 0 and 1, as int8."""
    if not gpu_is_usable():
        return scikit_image_twin(checkerboard_level_set)(image_shape, square_size)
    if square_size < 1:
        raise ValueError(f"square_size must be at least 1, not {square_size}")
    return _drawn("Checkerboard", image_shape, int(square_size))


def disk_level_set(
    image_shape: Sequence[int], *, center: Any = None, radius: float | None = None
) -> Array:
    """A disk of 1, as int8. By default it is in the middle, and 3/4 of the shortest side across."""
    if not gpu_is_usable():
        return scikit_image_twin(disk_level_set)(image_shape, center=center, radius=radius)
    middle = [size // 2 for size in image_shape] if center is None else to_host(center)
    radius = min(image_shape) * 3 / 8 if radius is None else radius
    return _drawn("Disk", image_shape, np.full(len(image_shape), middle, float), float(radius))


def _drawn(figure: str, sizes: Sequence[int], *fields: Any) -> Array:
    shape = tuple(map(int, sizes))
    draw = _OPERATIONS(figure, len(shape), fields=(coordinates(shape), *fields))
    return draw.map(Places(shape), dtype=np.int8)


@dispatch("image", keeps_double=True)
def inverse_gaussian_gradient(image: Array, alpha: float = 100.0, sigma: float = 5.0) -> Array:
    """Near 1 where the image is flat and near 0 at edges, for the geodesic active contour."""
    sigmas, real = np.broadcast_to(sigma, image.ndim).tolist(), reference_float_type(image.dtype)
    image, slopes = contiguous(image), cp.empty((image.ndim, *image.shape), real)
    for axis, slope in enumerate(slopes):
        taps = [gaussian_taps(s, order=int(other == axis)) for other, s in enumerate(sigmas)]
        correlate_separable(image, taps, "nearest", dtype=real, out=slope)
    flatness = _OPERATIONS("Flatness", real, fields=(real.type(alpha),))
    return flatness.map(Channels(slopes, 0), dtype=real)


def _split_sums(image: Array, levels: Array, soft: bool = False) -> Array:
    return _OPERATIONS("SplitSums", soft).reduce(image, levels, combine="Sum", dtype=float, count=4)


def _smooth_start(start: Any, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    if not isinstance(start, str):
        return to_gpu(start).astype(dtype, order="C")
    y, x = (cp.arange(size, dtype=dtype) for size in shape)
    if start == "checkerboard":
        return cp.sin(y * (math.pi / 5))[:, None] * cp.sin(x * (math.pi / 5))
    if start not in ("disk", "small disk"):
        raise ValueError(
            f"the level set may be 'checkerboard', 'disk' or 'small disk', not {start!r}"
        )
    middle = [(size - 1) // 2 for size in shape]
    radius, depth = (min(middle), 1) if start == "disk" else (min(middle) / 2, 3)
    return (radius - cp.hypot(y[:, None] - middle[0], x - middle[1])) / (radius * depth)


@dispatch("image")
def chan_vese(
    image: Array,
    mu: float = 0.25,
    lambda1: float = 1.0,
    lambda2: float = 1.0,
    tol: float = 1e-3,
    max_num_iter: int = 500,
    dt: float = 0.5,
    init_level_set: Any = "checkerboard",
    extended_output: bool = False,
) -> Any:
    """Split a flat image into two even parts with a short border, by evolving a level set.

    `mu` weighs the border's length, `lambda1` and `lambda2` the variance inside and outside.
    `extended_output` adds the last level set, and the list of energies before each step.
    """
    if image.ndim != 2:
        raise ValueError(f"the image must have 2 axes, not {image.ndim}")
    dtype = float_type(image.dtype)
    levels = _smooth_start(init_level_set, image.shape, dtype)
    if levels.shape != image.shape:
        raise ValueError(f"the level set has shape {levels.shape}, and the image {image.shape}")
    image = contiguous(cast(image, dtype))
    low, high = extremes(image).get()
    image = (image - low) / (high - low or 1)
    weights, spare, energies = np.array([mu, lambda1, lambda2], dtype), cp.empty_like(levels), []

    def run(kernel: str, soft: bool, *arguments: Any) -> None:
        sums = _split_sums(image, levels, soft)
        model = struct(image, levels, sums, *image.shape, weights)
        share(_OPERATIONS.source.kernel(kernel, dtype), image.size, model, *arguments, spare)

    for _ in range(max_num_iter):
        if extended_output:
            run("find_energies", True)
            energies.append(total(spare).get().astype(dtype)[()])
        run("evolve_levels", False, dtype.type(dt))
        levels, spare = spare, levels
        change = _OPERATIONS("SquaredGap").reduce(levels, spare, combine="Sum", dtype=float)
        if not math.sqrt(change.item() / image.size) > tol:
            break
    return (levels > 0, levels, energies) if extended_output else levels > 0


def _flats(ndim: int) -> Table:
    """The lines (in 3-D, planes) through a pixel, along the axes and diagonals, as bit patterns."""
    steps = np.array(list(itertools.product((-1, 0, 1), repeat=ndim)))
    normals = [step for step in steps[: len(steps) // 2] if np.count_nonzero(step) <= 2]
    return Table([(steps @ normal == 0) @ 2 ** np.arange(len(steps)) for normal in normals])


_FLATS = {ndim: _flats(ndim) for ndim in (2, 3)}
_CUBES = {ndim: Table([2**3**ndim - 1]) for ndim in (2, 3)}


class _Snake:
    """A binary level set, moved by the operators of Márquez-Neila and others (2014)."""

    def __init__(self, start: Any, shape: tuple[int, ...]) -> None:
        if len(shape) not in (2, 3) or min(shape) < 2:
            raise ValueError(f"the image needs 2 or 3 axes of at least 2 pixels, not shape {shape}")
        if isinstance(start, str):
            if start not in ("checkerboard", "disk"):
                raise ValueError(f"the level set may be 'checkerboard' or 'disk', not {start!r}")
            start = disk_level_set(shape) if start == "disk" else checkerboard_level_set(shape)
        self.levels = (to_gpu(start) > 0).astype(np.int8, order="C")
        if self.levels.shape != shape:
            raise ValueError(f"the level set has shape {self.levels.shape}, and the image {shape}")
        self._erodes_first = False

    def move(self, rule: str, types: tuple, *fields: Any) -> None:
        before, n = self.levels, self.levels.ndim
        self.levels = cp.empty_like(before)
        kernel = _OPERATIONS.source.kernel("move_front", cached_template(rule, *types, n), n)
        share(kernel, before.size, struct(*fields), before, coordinates(before.shape), self.levels)

    def fit(self, shapes: dict[int, Table], eroding: bool, allowed: Array | None = None) -> None:
        patterns = shapes[self.levels.ndim]
        self.move("Shapes", (), patterns.gpu, len(patterns), eroding, allowed)

    def smooth(self, times: int) -> None:
        for _ in range(times):
            self.fit(_FLATS, self._erodes_first)
            self._erodes_first = not self._erodes_first
            self.fit(_FLATS, self._erodes_first)


@dispatch("image")
def morphological_chan_vese(
    image: Array,
    num_iter: int,
    init_level_set: Any = "checkerboard",
    smoothing: int = 1,
    lambda1: float = 1,
    lambda2: float = 1,
    iter_callback: Callback = lambda x: None,
) -> Array:
    """Split an image into two even parts, of 0 and 1, in `num_iter` steps of one pixel.

    `iter_callback` gets the level set at the start and after each step.
    """
    snake = _Snake(init_level_set, image.shape)
    image = contiguous(cast(image, float_type(image.dtype)))
    iter_callback(snake.levels)
    for _ in range(num_iter):
        sums = _split_sums(image, snake.levels)
        snake.move("Competition", (image.dtype,), image, sums, float(lambda1), float(lambda2))
        snake.smooth(smoothing)
        iter_callback(snake.levels)
    return snake.levels


@dispatch("gimage")
def morphological_geodesic_active_contour(
    gimage: Array,
    num_iter: int,
    init_level_set: Any = "disk",
    smoothing: int = 1,
    threshold: float | str = "auto",
    balloon: float = 0,
    iter_callback: Callback = lambda x: None,
) -> Array:
    """Let a contour settle in the valleys of `gimage`, such as `inverse_gaussian_gradient` gives.

    Where `gimage` is above `threshold` / |`balloon`|, a positive `balloon` inflates it and a
    negative one deflates it. `iter_callback` gets the level set at the start and after each step.
    """
    snake = _Snake(init_level_set, gimage.shape)
    image = contiguous(cast(gimage, float_type(gimage.dtype)))
    if balloon:
        threshold = cp.percentile(image, 40) if isinstance(threshold, str) else threshold
        is_open = image > threshold / abs(balloon)
    iter_callback(snake.levels)
    for _ in range(num_iter):
        if balloon:
            snake.fit(_CUBES, bool(balloon < 0), is_open)
        snake.move("Attraction", (image.dtype,), image)
        snake.smooth(smoothing)
        iter_callback(snake.levels)
    return snake.levels
