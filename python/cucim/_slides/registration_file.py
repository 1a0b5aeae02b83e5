"""A registration as it is saved. Opened as a slide, it shows the moving slide warped."""

import json
import math
import os
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cucim._slides.point_map import PointMap
from cucim._slides.stores.address import Address
from cucim._slides.stores.remote import FILE_OBJECT
from cucim._slides.stores.urls import is_url, without_secrets
from cucim._slides.warping import PixelGrid, Warp

SUFFIX, FORMAT_VERSION = ".npz", 1

_HEADER = "anycim_registration"
_MOST_BYTES = 64 << 20


class Reference(NamedTuple):
    """A slide, and how it was opened."""

    location: str  # an absolute path, or a URL without its secrets
    relative: str | None  # to the file, so that the two can move together
    fingerprint: str
    series: int | str | None
    mpp: tuple[float, float] | None
    kind: str | None

    @classmethod
    def of(cls, address: Address | None, folder: Path) -> Self | None:
        """None for a slide that has no file of its own."""
        if not address or address.location == FILE_OBJECT or address.warp:
            return None
        location = without_secrets(address.location)
        relative = None if is_url(location) else os.path.relpath(location, folder)
        return cls(
            location, relative, address.fingerprint, address.series, address.mpp, address.kind
        )

    def places(self, folder: Path) -> list[str]:
        """Where it may be now."""
        if not self.relative:
            return [self.location]
        paths = os.path.normpath(folder / self.relative), self.location
        return [it for it in dict.fromkeys(paths) if os.path.exists(it)]


@dataclass(frozen=True)
class RegistrationFile:
    warp: Warp
    fixed: Reference | None  # None for pixels that were in memory
    moving: Reference | None
    moving_size: tuple[int, int]
    score: float = math.nan
    agreement: NDArray[np.float32] = field(default_factory=lambda: np.full((1, 1), np.nan, "f4"))

    def write(self, path: Path) -> None:
        transform = self.warp.transform
        header = {
            "format_version": FORMAT_VERSION,
            "affine": transform.affine.tolist(),
            "spacing": transform.spacing,
            "grid": self.warp.grid._asdict(),
            "fixed": self.fixed and self.fixed._asdict(),
            "moving": self.moving and self.moving._asdict(),
            "moving_size": self.moving_size,
            "score": None if math.isnan(self.score) else self.score,
        }
        arrays: dict[str, Any] = {_HEADER: json.dumps(header), "offsets": transform.offsets}
        with path.open("wb") as file:
            np.savez(file, **arrays, agreement=self.agreement)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(it.file_size for it in archive.infolist()) > _MOST_BYTES:
                    raise ValueError(f"it unpacks to over {_MOST_BYTES >> 20} MiB")
            with np.load(path) as arrays:
                return cls._of(json.loads(arrays[_HEADER].item()), arrays)
        except (
            KeyError,
            IndexError,
            TypeError,
            ValueError,
            MemoryError,
            zipfile.BadZipFile,
        ) as error:
            raise ValueError(f"{path} cannot be read as a registration: {error}") from None

    @classmethod
    def _of(cls, header: dict[str, Any], arrays: Any) -> Self:
        if header["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format is version {header['format_version']}; upgrade anyCIM")
        affine, offsets = np.array(header["affine"], float), arrays["offsets"].astype(np.float32)
        transform = PointMap(affine.reshape(2, 3), offsets, float(header["spacing"]))
        is_grid = offsets.ndim == 3 and min(offsets.shape) == offsets.shape[2] == 2
        with np.errstate(all="ignore"):
            if not (is_grid and transform.spacing > 0 and transform.least_area() > 0):
                raise ValueError("its transform folds, or is no grid of numbers")
        fixed, moving = (it and Reference(**it) for it in (header["fixed"], header["moving"]))
        width, height = header["moving_size"]
        warp = Warp(PixelGrid(**header["grid"]), transform)
        score = math.nan if header["score"] is None else float(header["score"])
        return cls(warp, fixed, moving, (width, height), score, arrays["agreement"])


def is_registration(location: str) -> bool:
    return location.lower().endswith(SUFFIX) and os.path.isfile(location)
