"""What ``OpenSlide`` and ``ImageSlide`` share."""

import abc
import io
import os
from collections.abc import Mapping
from typing import Self

from PIL import Image, ImageCms

from cucim.openslide._cache import OpenSlideCache
from cucim.openslide._pictures import flat_thumbnail

Filename = str | bytes | os.PathLike[str]
Pair = tuple[int, int]


class AbstractSlide(abc.ABC):
    """What `OpenSlide` and `ImageSlide` have in common."""

    _icc_profile: bytes | None = None

    @property
    @abc.abstractmethod
    def level_dimensions(self) -> tuple[Pair, ...]:
        """The (width, height) of each level, from the largest to the smallest."""

    @property
    @abc.abstractmethod
    def level_downsamples(self) -> tuple[float, ...]:
        """How many level-0 pixels one pixel of each level spans."""

    @property
    @abc.abstractmethod
    def properties(self) -> Mapping[str, str]:
        """The metadata, as text: the standard keys ``openslide.*``, and the vendor's."""

    @property
    @abc.abstractmethod
    def associated_images(self) -> Mapping[str, Image.Image]:
        """The label, macro and thumbnail by name, each read as RGBA when it is asked for."""

    @abc.abstractmethod
    def read_region(self, location: Pair, level: int, size: Pair) -> Image.Image:
        """An RGBA picture of `size` pixels of `level`, whose corner is at level 0's `location`.

        It is transparent outside the slide, and where the scanner stored nothing.
        """

    @abc.abstractmethod
    def close(self) -> None:
        """Let go of the file."""

    @property
    def level_count(self) -> int:
        """The number of levels."""
        return len(self.level_dimensions)

    @property
    def dimensions(self) -> Pair:
        """The (width, height) of level 0."""
        return self.level_dimensions[0]

    @property
    def color_profile(self) -> ImageCms.ImageCmsProfile | None:
        """The slide's colour profile, if it has one."""
        return ImageCms.getOpenProfile(io.BytesIO(self._icc_profile)) if self._icc_profile else None

    def get_best_level_for_downsample(self, downsample: float) -> int:
        """The smallest level that has enough detail for `downsample`."""
        return max(
            (n for n, it in enumerate(self.level_downsamples) if it <= downsample), default=0
        )

    def get_thumbnail(self, size: Pair) -> Image.Image:
        """The whole slide as an RGB picture that fits in `size`."""
        downsample = max(self.dimensions[0] / size[0], self.dimensions[1] / size[1])
        picture = self._whole(self.get_best_level_for_downsample(downsample), size)
        return flat_thumbnail(picture, size, self.properties)

    def set_cache(self, cache: OpenSlideCache) -> None:  # noqa: B027  a picture needs none
        """Keep decoded tiles in `cache`, in place of the slide's own 32 MiB."""

    def _whole(self, level: int, size: Pair) -> Image.Image:
        return self.read_region((0, 0), level, self.level_dimensions[level])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
