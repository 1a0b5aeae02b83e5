"""Every property of scikit-image's regions, for all regions at once."""

import inspect
import itertools
import math
import warnings
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp, to_gpu, to_host
from cucim._gpu.launch import cached_template
from cucim._gpu.pointwise import contiguous
from cucim._gpu.regions import Regions, shape_rows

from ._crops import Crops
from ._moments import centre_of_mass, hu_invariants, scale_free

Column = Any
"""A GPU array whose last axis runs over the regions or, where their shapes differ, a list."""


def current_name(name: str) -> str:
    """What a property is called now; scikit-image keeps the list of former names."""
    if name in NAMES:
        return name
    from skimage.measure._regionprops import PROPS

    return PROPS.get(name, name)


def needs_intensity(name: str) -> bool:
    return "intensity" in name or "weighted" in name


class Properties:
    """Each public attribute is a `Column`, computed at first use."""

    def __init__(
        self,
        labels: Array,
        intensity: Array | None,
        spacing: Any,
        offset: Any = None,
        extras: Iterable[Callable[..., Any]] | None = None,
    ) -> None:
        n = self._ndim = labels.ndim
        if n not in (2, 3):
            raise TypeError(f"the label image must have 2 or 3 axes, not {n}")
        if labels.dtype.kind not in "iu":
            raise TypeError(f"labels must be integers, not {labels.dtype}: see measure.label")
        if intensity is not None and (
            intensity.shape[:n] != labels.shape or intensity.ndim > n + 1
        ):
            raise ValueError(
                f"the intensity image has shape {intensity.shape}, and the labels {labels.shape}"
            )
        self._spacing = (1.0,) * n if spacing is None else _checked_spacing(spacing, n)
        self._offset = np.zeros(n, int) if offset is None else np.asarray(to_host(offset))
        if self._offset.shape != (n,):
            raise ValueError(f"the offset needs {n} values, not {offset}")
        self._intensity: Array = None if intensity is None else contiguous(intensity)
        self._extras = {function.__name__: function for function in extras or ()}
        for name in self._extras.keys() & NAMES:
            warnings.warn(f"the extra property {name} is hidden by a built-in one", stacklevel=4)
        likely = [cached_template("Shape", n)]
        if intensity is not None:
            likely.append(cached_template("Mean", intensity.dtype))
        self._regions = Regions(labels, tuple(likely))

    def __len__(self) -> int:
        return self._regions.count

    def __getitem__(self, name: str) -> Column:
        if name not in NAMES:
            if name in self._extras:
                return [self.extra(name, index) for index in range(len(self))]
            name = current_name(name)
        if name not in NAMES:
            raise AttributeError(f"regions have no property {name!r}")
        if self._intensity is None and needs_intensity(name):
            raise AttributeError(f"{name} needs an intensity image")
        if self._ndim == 3 and name in _FLAT_ONLY:
            raise NotImplementedError(f"{name} is defined for images of 2 axes only")
        if name not in (rows := shape_rows(self._ndim)):
            return getattr(self, name)
        first, shape = rows[name]
        if not shape:
            return self._shape[first]
        column = self._shape[first : first + math.prod(shape)]
        if name == "centroid" and self._offset.any():
            return column + to_gpu(self._offset[:, None])
        return column.reshape(*shape, len(self)) if len(shape) > 1 else column

    def __iter__(self) -> Any:
        """The names of the built-in properties that apply to the images."""
        has_intensity = self._intensity is not None
        return (name for name in sorted(NAMES) if has_intensity or not needs_intensity(name))

    def is_extra(self, name: str) -> bool:
        return name in self._extras and name not in NAMES

    def extra(self, name: str, index: int) -> Any:
        """What one of the caller's functions makes of one region."""
        function, mask = self._extras[name], self.image[index]
        spec = inspect.getfullargspec(function)
        wanted = len(spec.args) - len(spec.defaults or ())
        if wanted == 1:
            return function(mask)
        if wanted != 2:
            raise AttributeError(f"{name} must take 1 or 2 arguments, not {wanted}")
        values = self["image_intensity"][index]
        if values.ndim == mask.ndim:
            return function(mask, values)
        channels = range(values.shape[-1])
        return cp.stack([to_gpu(function(mask, values[..., c])) for c in channels], axis=-1)

    @cached_property
    def _shape(self) -> Array:
        return self._regions.shape(self._spacing)

    @cached_property
    def _crops(self) -> Crops:
        return Crops(self._regions)

    @property
    def label(self) -> Column:
        return self._regions.labels

    @property
    def num_pixels(self) -> Column:
        return self._regions.pixels

    @property
    def bbox(self) -> Column:
        return self._regions.boxes

    @cached_property
    def slice(self) -> Column:
        n = self._ndim
        return [tuple(map(slice, box[:n], box[n:])) for box in self.bbox.get().T.tolist()]

    # Intensities

    @cached_property
    def intensity_mean(self) -> Column:
        return self._regions.of_values("Mean", self._intensity)

    @cached_property
    def intensity_std(self) -> Column:
        return self._regions.of_values("Deviation", self._intensity, self.intensity_mean)

    @cached_property
    def _range(self) -> Array:
        return self._regions.of_values("Range", self._intensity, terms=(2,))

    @property
    def intensity_min(self) -> Column:
        return self._range[0]

    @property
    def intensity_max(self) -> Column:
        return self._range[1]

    @cached_property
    def intensity_median(self) -> Column:
        medians = cp.empty_like(self.intensity_max)
        if len(self) == 0:
            return medians
        owners = self._regions.image.ravel()[self._members]
        starts = cp.cumsum(self.num_pixels) - self.num_pixels
        for channel, row in enumerate(medians.reshape(-1, len(self))):
            values = self._samples[self._members, channel].astype(np.float64)
            values = values[cp.lexsort(cp.stack([values, owners.astype(np.float64)]))]
            row[...] = sum(values[starts + (self.num_pixels - k) // 2] for k in (0, 1)) / 2
        return cp.where(cp.isnan(self.intensity_max), np.nan, medians)

    @property
    def _samples(self) -> Array:
        channels = math.prod(self._intensity.shape[self._ndim :])
        return self._intensity.reshape(self._regions.image.size, channels)

    # Moments

    @cached_property
    def moments(self) -> Column:
        return self._regions.moments(None, None, self._spacing)

    @cached_property
    def moments_central(self) -> Column:
        return self._regions.moments(None, self["centroid_local"], self._spacing)

    @cached_property
    def moments_normalized(self) -> Column:
        return scale_free(self.moments_central, self._ndim, min(self._spacing))

    @cached_property
    def moments_hu(self) -> Column:
        return self._hu(self.moments_normalized)

    @cached_property
    def moments_weighted(self) -> Column:
        return self._regions.moments(self._intensity, None, self._spacing)

    @cached_property
    def centroid_weighted_local(self) -> Column:
        return centre_of_mass(self.moments_weighted, self._ndim)

    @cached_property
    def centroid_weighted(self) -> Column:
        corners = self.bbox[: self._ndim] * to_gpu(self._spacing)[:, None]
        local = self.centroid_weighted_local
        return local + (corners if local.ndim == 2 else corners[:, None])

    @cached_property
    def moments_weighted_central(self) -> Column:
        centres = contiguous(self.centroid_weighted_local)
        return self._regions.moments(self._intensity, centres, self._spacing)

    @cached_property
    def moments_weighted_normalized(self) -> Column:
        return scale_free(self.moments_weighted_central, self._ndim, min(self._spacing))

    @cached_property
    def moments_weighted_hu(self) -> Column:
        return self._hu(self.moments_weighted_normalized)

    def _hu(self, normalized: Array) -> Array:
        if self._spacing != (1, 1):
            raise NotImplementedError("Hu's moments need a spacing of 1")
        return hu_invariants(normalized)

    # Outlines

    @cached_property
    def euler_number(self) -> Column:
        return self._regions.sum_of_patterns("Euler", True).astype(np.int64)

    @cached_property
    def perimeter(self) -> Column:
        return self._side() * self._regions.sum_of_patterns("Perimeter", False)

    @cached_property
    def perimeter_crofton(self) -> Column:
        return self._side() * self._regions.sum_of_patterns("Crofton", True)

    def _side(self) -> float:
        if len(set(self._spacing)) > 1:
            raise NotImplementedError("a perimeter needs the same spacing on both axes")
        return self._spacing[0]

    @cached_property
    def _filled(self) -> Array:
        return self._crops.filled()

    @cached_property
    def _hulls(self) -> Array:
        if self._ndim == 2:
            return self._crops.flat_hulls()
        from cucim.skimage.morphology import convex_hull_image

        hulls = cp.empty_like(self._crops.masks)
        for hull, mask in zip(self._crops.split(hulls), self.image, strict=True):
            hull[...] = convex_hull_image(mask)
        return hulls

    @cached_property
    def area_filled(self) -> Column:
        return self._crops.count(self._filled) * math.prod(self._spacing)

    @cached_property
    def area_convex(self) -> Column:
        return self._crops.count(self._hulls) * math.prod(self._spacing)

    @cached_property
    def solidity(self) -> Column:
        return self["area"] / self.area_convex

    @cached_property
    def feret_diameter_max(self) -> Column:
        return self._crops.diameters(self._hulls | self._crops.masks, self._spacing)

    # An array for each region

    @cached_property
    def image(self) -> Column:
        return self._crops.split(self._crops.masks)

    @cached_property
    def image_filled(self) -> Column:
        return self._crops.split(self._filled)

    @cached_property
    def image_convex(self) -> Column:
        return self._crops.split(self._hulls)

    @cached_property
    def image_intensity(self) -> Column:
        values = self._samples[self._crops.origins()] * self._crops.masks[:, None]
        return self._crops.split(values if self._intensity.ndim > self._ndim else values[:, 0])

    @cached_property
    def coords(self) -> Column:
        return self._points(1)

    @cached_property
    def coords_scaled(self) -> Column:
        return self._points(to_gpu(self._spacing))

    @cached_property
    def _members(self) -> Array:
        """The flat indices of the regions' pixels, region by region."""
        labels = self._regions.image.ravel()
        members = cp.flatnonzero(labels > 0)
        return members[cp.argsort(labels[members], kind="stable")]

    def _points(self, scale: Any) -> list[Array]:
        if len(self) == 0:
            return []
        points = cp.stack(cp.unravel_index(self._members, self._regions.image.shape), axis=-1)
        points = points * scale + to_gpu(self._offset)
        ends = [0, *self.num_pixels.get().cumsum().tolist()]
        return [points[start:stop] for start, stop in itertools.pairwise(ends)]


def _checked_spacing(spacing: Any, ndim: int) -> tuple[float, ...]:
    values = np.asarray(to_host(spacing))
    if values.shape not in ((), (ndim,)) or not np.isfinite(values).all():
        raise ValueError(f"the spacing needs one finite number, or {ndim}, not {spacing}")
    return tuple(np.broadcast_to(values, ndim).astype(float).tolist())


NAMES = frozenset(shape_rows(2)) | {
    name
    for name, member in vars(Properties).items()
    if isinstance(member, property | cached_property) and not name.startswith("_")
}
_FLAT_ONLY = frozenset(
    [
        "eccentricity",
        "moments_hu",
        "moments_weighted_hu",
        "orientation",
        "perimeter",
        "perimeter_crofton",
    ]
)
