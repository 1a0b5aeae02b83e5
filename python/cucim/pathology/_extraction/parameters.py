"""The choices that decide what an extraction holds."""

import os
from dataclasses import dataclass, replace
from typing import Any, Self

from cucim._slides.slide import pixel_sides
from cucim.pathology._grid import Layout
from cucim.pathology._runner.lists import BUILT_IN_MASKS
from cucim.pathology._slides import Sampling


@dataclass(frozen=True)
class Parameters:
    size: int
    mpp: float | None
    slide_mpp: float | None
    overlap: int
    mask: str
    min_tissue: float
    format: str
    shard_size: int | None
    jpeg_quality: int | None
    series: int | str | None
    override_mpp: float | None

    @classmethod
    def from_options(cls, mask: str, **options: Any) -> Self:
        if mask.lower() in BUILT_IN_MASKS:
            mask = mask.lower()
        elif not os.path.exists(mask := os.path.abspath(mask)):
            raise ValueError(f"--mask must be tissue, none, a file or a folder; there is no {mask}")
        parameters = cls(mask=mask, **options)
        if parameters.override_mpp is not None:
            pixel_sides(parameters.override_mpp)
        parameters.layout()  # checks the numbers
        if parameters.format not in ("hdf5", "webdataset"):
            raise ValueError(f"format must be hdf5 or webdataset, not {parameters.format!r}")
        if parameters.format == "webdataset":
            if (parameters.shard_size or 0) < 1:
                raise ValueError(f"shard_size must be at least 1, not {parameters.shard_size}")
            if parameters.jpeg_quality not in (None, *range(1, 101)):
                raise ValueError(
                    f"jpeg_quality must be from 1 to 100, not {parameters.jpeg_quality}"
                )
            return parameters
        if parameters.jpeg_quality:
            raise ValueError("--jpeg-quality needs --format webdataset")
        return replace(parameters, shard_size=None)

    def layout(self) -> Layout:
        return Layout(Sampling(self.size, self.mpp, self.slide_mpp), self.overlap, self.min_tissue)

    def differences(self, earlier: dict[str, Any]) -> list[str]:
        """The earlier options that results would differ by."""
        return [
            f"--{name.replace('_', '-')} {'not given' if was is None else was} (now {now})"
            for name, now in vars(self).items()
            # A slide that needs --slide-mpp has no results from a run without it.
            if (was := earlier.get(name)) != now and (name, was) != ("slide_mpp", None)
        ]
