"""The result: a map between two slides."""

import functools
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cucim._files import atomic_path
from cucim._slides.reader import SlideReader
from cucim._slides.registration_file import SUFFIX, Reference, RegistrationFile
from cucim._slides.warping import Warp
from cucim._writing.guard import refuse_to_replace
from cucim.pathology._door import CuImage, KeptSlide, SlideLike, as_slide, image_of
from cucim.pathology._regions.labels import check_spans
from cucim.pathology._regions.slides import extent_of

from .carrying import carried


class Side(NamedTuple):
    """One of the two slides, which holds no file open."""

    size: tuple[int, int]
    open: Callable[[], SlideReader]

    @classmethod
    def of(cls, slide: SlideReader) -> Self:
        return cls(slide.described.level_sizes[0], KeptSlide.of(slide).open)


class Registration:
    """How a moving slide lies on a fixed one, as `register` and `load_registration` give it.

    Coordinates are those of level 0, in which the first pixel runs from 0 to 1.
    """

    def __init__(
        self, warp: Warp, fixed: Side, moving: Side, score: float, agreement: NDArray[np.float32]
    ) -> None:
        self._warp, self._fixed, self._moving = warp, fixed, moving
        self._score, self._agreement = score, agreement

    def __repr__(self) -> str:
        return f"<a registration with a score of {self._score:.2f}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: it for name, it in vars(self).items() if name != "warped"}

    @property
    def score(self) -> float:
        """The share of the overlapping tissue that clearly agrees under the affine map alone.

        Unrelated slides reach about 0.05, serial sections 0.2 to 0.6, and one section more.
        """
        return self._score

    @property
    def agreement(self) -> NDArray[np.float32]:
        """A small map that spans the fixed slide, from 0 to 1, of where the two agree in the end.

        It is NaN where they have no tissue in common. Where it is low, the field is only a smooth
        guess from the surroundings.
        """
        return self._agreement

    @property
    def affine(self) -> NDArray[np.float64]:
        """The 2 by 3 matrix from fixed (x, y, 1) to moving (x, y), without the elastic field."""
        return self._warp.transform.affine.copy()

    @functools.cached_property
    def warped(self) -> CuImage:
        """The moving slide with the fixed slide's size, levels and pixel size.

        It is read lazily, like any other slide. Labels are not blended.
        """
        return image_of(self._moving.open().warped(self._warp))

    def warp(self, image: SlideLike) -> CuImage:
        """Like `warped`, for another image that spans the moving slide, such as its labels."""
        slide, transform = as_slide(image), self._warp.transform
        check_spans(extent_of(slide)[::-1], self._moving.size, "the moving slide")
        ratio = extent_of(slide) / self._moving.size
        offsets = (transform.offsets * ratio).astype(np.float32)
        scaled = replace(transform, affine=transform.affine * ratio[:, None], offsets=offsets)
        return image_of(slide.warped(replace(self._warp, transform=scaled)))

    def to_moving(self, things: Any) -> Any:
        """Points of shape (N, 2), `Annotations`, `Objects` or shapely shapes of the fixed slide.

        They come back as the same kind of thing, on the moving slide. Long edges bend with the
        field. Objects get a new `x`, `y` and `area`, and keep their other columns as measured.
        """
        transform = self._warp.transform
        return carried(things, transform, transform.spacing, self._fixed.open, self._moving.open)

    def to_fixed(self, things: Any) -> Any:
        """The reverse of `to_moving`."""
        transform = self._warp.transform
        edge = transform.spacing * transform.scale
        return carried(things, transform.inverse, edge, self._moving.open, self._fixed.open)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to a file that ends in ``.npz``, for `load_registration`.

        That file is also a slide: ``CuImage`` and every command read it as `warped`.
        """
        path, slides = Path(path), (self._fixed.open(), self._moving.open())
        if path.suffix.lower() != SUFFIX:
            raise ValueError(f"the name of a registration must end in {SUFFIX}, unlike {path}")
        for slide in slides:
            refuse_to_replace(slide.address, path)
        if path.exists():
            try:
                RegistrationFile.read(path)
            except ValueError:
                raise FileExistsError(f"{path} is there already, and is no registration") from None
        with atomic_path(path) as draft:
            self._as_file(path.absolute().parent).write(draft)

    def _as_file(self, folder: Path) -> RegistrationFile:
        fixed, moving = (
            Reference.of(it.open().address, folder) for it in (self._fixed, self._moving)
        )
        return RegistrationFile(
            self._warp, fixed, moving, self._moving.size, self._score, self._agreement
        )
