import itertools
import math
from collections.abc import Callable, Iterator

from cucim._gpu.arrays import Array
from cucim._gpu.dispatch import dispatch
from cucim._gpu.pointwise import difference
from cucim.skimage._shared.sample_types import as_float
from cucim.skimage.filters import gaussian

from ._resize import resize


class _Steps:
    """The smoothing and the change of size between two layers."""

    def __init__(
        self,
        factor: float,
        sigma: float | None,
        order: int,
        mode: str,
        cval: float,
        axis: int | None,
    ) -> None:
        if factor <= 1:
            raise ValueError(f"the factor between layers must exceed 1, not {factor}")
        self._factor, self._sigma = factor, factor / 3 if sigma is None else sigma
        self._order, self._mode, self._cval, self._axis = order, mode, cval, axis

    def spatial_axes(self, image: Array) -> list[int]:
        channels = None if self._axis is None else self._axis % image.ndim
        return [axis for axis in range(image.ndim) if axis != channels]

    def smooth(self, image: Array) -> Array:
        return gaussian(
            image, self._sigma, mode=self._mode, cval=self._cval, channel_axis=self._axis
        )

    def shrink(self, image: Array) -> Array:
        return self._resize(image, lambda size: size / self._factor)

    def grow(self, image: Array) -> Array:
        return self._resize(image, lambda size: size * self._factor)

    def _resize(self, image: Array, scaled: Callable[[int], float]) -> Array:
        shape = list(image.shape)
        for axis in self.spatial_axes(image):
            shape[axis] = math.ceil(scaled(shape[axis]))
        return resize(image, shape, self._order, self._mode, self._cval, anti_aliasing=False)


@dispatch("image")
def pyramid_reduce(
    image: Array,
    downscale: float = 2,
    sigma: float | None = None,
    order: int = 1,
    mode: str = "reflect",
    cval: float = 0,
    preserve_range: bool = False,
    *,
    channel_axis: int | None = None,
) -> Array:
    """Smooth and then shrink. `sigma` is by default a third of the factor."""
    steps = _Steps(downscale, sigma, order, mode, cval, channel_axis)
    return steps.shrink(steps.smooth(as_float(image, preserve_range)))


@dispatch("image")
def pyramid_expand(
    image: Array,
    upscale: float = 2,
    sigma: float | None = None,
    order: int = 1,
    mode: str = "reflect",
    cval: float = 0,
    preserve_range: bool = False,
    *,
    channel_axis: int | None = None,
) -> Array:
    """Enlarge and then smooth. `sigma` is by default a third of the factor."""
    steps = _Steps(upscale, sigma, order, mode, cval, channel_axis)
    return steps.smooth(steps.grow(as_float(image, preserve_range)))


@dispatch("image")
def pyramid_gaussian(
    image: Array,
    max_layer: int = -1,
    downscale: float = 2,
    sigma: float | None = None,
    order: int = 1,
    mode: str = "reflect",
    cval: float = 0,
    preserve_range: bool = False,
    *,
    channel_axis: int | None = None,
) -> Iterator[Array]:
    """The image and then `max_layer` reductions of it, by default until it shrinks no more."""
    steps = _Steps(downscale, sigma, order, mode, cval, channel_axis)
    layer = as_float(image, preserve_range)
    yield layer
    for _ in range(max_layer) if max_layer >= 0 else itertools.count():
        with layer.device:
            larger, layer = layer, steps.shrink(steps.smooth(layer))
        if layer.shape == larger.shape:
            return
        yield layer


@dispatch("image")
def pyramid_laplacian(
    image: Array,
    max_layer: int = -1,
    downscale: float = 2,
    sigma: float | None = None,
    order: int = 1,
    mode: str = "reflect",
    cval: float = 0,
    preserve_range: bool = False,
    *,
    channel_axis: int | None = None,
) -> Iterator[Array]:
    """What smoothing takes from the image, and from each of `max_layer` reductions of it."""
    steps = _Steps(downscale, sigma, order, mode, cval, channel_axis)
    if max_layer == -1:
        longest = max(image.shape[axis] for axis in steps.spatial_axes(image))
        max_layer = math.ceil(math.log(longest, downscale))
    smooth = as_float(image, preserve_range)
    for number in range(max(max_layer, 0) + 1):
        with image.device:
            layer = steps.shrink(smooth) if number else smooth
            smooth = steps.smooth(layer)
            detail = difference(layer, smooth)
        yield detail
