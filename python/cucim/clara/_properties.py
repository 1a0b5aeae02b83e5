"""The read-only attributes of a ``CuImage``."""

import math
from typing import Any

from cucim._slides.description import Description
from cucim.clara import _metadata
from cucim.clara._dtype import DLDataType, dl_data_type


class Properties:
    __slots__ = ("_description",)

    _description: Description

    @property
    def path(self) -> str:
        """The path of the slide, as it was given, but without a URL's password or signature."""
        return self._description.path

    @property
    def is_loaded(self) -> bool:
        """False only for the empty image."""
        return bool(self._description.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.dims)

    @property
    def dims(self) -> str:
        """A letter for each axis: ``"YXC"``, after ``N`` for a batch, or ``T`` and ``Z``."""
        return self._description.dims

    @property
    def shape(self) -> list[int]:
        """The length of each axis, such as ``[height, width, 3]``."""
        return list(self._description.shape)

    @property
    def dtype(self) -> DLDataType:
        """The sample type, as DLPack describes it."""
        return dl_data_type(self.typestr)

    @property
    def typestr(self) -> str:
        """The sample type, as NumPy names it."""
        return self._description.typestr

    @property
    def channel_names(self) -> list[str]:
        """A name for each channel."""
        return list(self._description.channel_names)

    @property
    def kind(self) -> str:
        """What the values mean, going by what the file says.

        It is ``"rgb"`` for bright-field colour, ``"channels"`` for markers, ``"labels"`` for the
        numbers of classes or objects, and ``"numbers"`` if the file says no more.
        """
        return self._description.kind.value

    @property
    def origin(self) -> list[float]:
        """The position of the first sample in `coord_sys`."""
        return list(self._description.placement.origin)

    @property
    def direction(self) -> list[list[float]]:
        """The directions of the image's axes in `coord_sys`, as the columns of a matrix."""
        return [list(row) for row in self._description.placement.direction]

    @property
    def coord_sys(self) -> str:
        """The anatomical coordinate system."""
        return self._description.placement.system

    @property
    def resolutions(self) -> dict[str, Any]:
        """``level_count``, ``level_dimensions``, ``level_downsamples`` and ``level_tile_sizes``.

        Levels run from largest to smallest. Sizes are (width, height), and (0, 0) for strips.
        """
        return _metadata.resolutions(self._description)

    @property
    def mpp(self) -> float | tuple[float, float] | None:
        """The side of a pixel in micrometres, or None if the file does not say.

        Where the two sides differ by more than 1%, it is the pair (x, y).
        """
        sides = self._description.pixel_size
        return sum(sides) / 2 if sides and math.isclose(*sides, rel_tol=0.01) else sides

    @property
    def magnification(self) -> float | None:
        """The power of the objective, such as 40, or None if the file does not say."""
        return self._description.magnification

    @property
    def series(self) -> list[str]:
        """The names of the file's scenes. ``CuImage(path, series=n)`` opens one of them."""
        return list(self._description.series)

    @property
    def associated_images(self) -> set[str]:
        """Which of ``"label"``, ``"macro"`` and ``"thumbnail"`` the file holds."""
        return set(self._description.associated_images)

    @property
    def raw_metadata(self) -> str:
        """The file's own description of level 0."""
        return self._description.raw_metadata

    @property
    def metadata(self) -> dict[str, dict[str, Any]]:
        """A fresh dictionary, fit for JSON: the section ``"cucim"``, and those of the format."""
        return _metadata.metadata(self._description)

    def size(self, dim_order: str = "") -> list[int]:
        """The lengths of the axes named, in that order. Axes that the image lacks are left out."""
        lengths = dict(zip(self.dims, self._description.shape, strict=True))
        return [lengths[axis] for axis in dim_order.upper() or self.dims if axis in lengths]

    def spacing(self, dim_order: str = "") -> list[float]:
        """The distance between samples along the axes named; 1.0 where it is not known."""
        return [self._description.spacing(axis).step for axis in dim_order.upper() or self.dims]

    def spacing_units(self, dim_order: str = "") -> list[str]:
        """The unit of each `spacing`; empty where it is not known."""
        return [self._description.spacing(axis).unit for axis in dim_order.upper() or self.dims]
