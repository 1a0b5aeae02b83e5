"""The cells of one slide."""

import os
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cucim._files import atomic_path
from cucim._gpu.arrays import gpu_is_usable, to_host
from cucim._jobs.task import Assignment, Result, changed_options
from cucim.pathology._objects.finding import find_objects
from cucim.pathology._regions.slides import Sampling
from cucim.pathology._regions.tiler import Picture
from cucim.pathology._regions.tissue import tissue_mask
from cucim.skimage.segmentation import find_boundaries

from .nuclei import NucleusDetector

_PROPERTIES = "axis_major_length", "axis_minor_length", "eccentricity", "intensity_mean"
_PICTURE_SIDE, _GREEN = 1024, (0, 255, 80)

Segment = Callable[[Any], Any]


@dataclass(frozen=True)
class Cells:
    """The options that the results depend on. Sizes are in micrometres, but for the tiles'."""

    format: str
    mask: str
    model: str | None
    channel: str | None
    min_area: float
    threshold: float | None
    ring: float
    mpp: float | None
    mpp_tolerance: float
    slide_mpp: float | None
    override_mpp: float | None
    series: int | str | None
    tile_size: int
    margin: int

    state_file = "cells.json"
    result_folders = ("cells", "pictures")

    def stored_parameters(self) -> dict[str, Any]:
        return asdict(self)

    def differences(self, earlier: dict[str, Any]) -> list[str]:
        return changed_options(self, earlier)

    def do(self, assignment: Assignment) -> Result:
        slide, folder, name = assignment.slide, assignment.folder, assignment.name
        has_gpu = assignment.gpu is not None and gpu_is_usable()
        device = f"cuda:{assignment.gpu}" if has_gpu else "cpu"
        picture = Picture(slide, device, self.mpp, self.slide_mpp, mpp_tolerance=self.mpp_tolerance)
        mask: Any = None if assignment.entry.mask == "none" else assignment.entry.mask
        mask = tissue_mask(slide, device=device) if mask == "tissue" else mask
        mask = picture.mask_from(mask, self.tile_size)
        segment = load_model(self.model) if self.model else self._detector(picture, mask)
        files = [folder / "cells" / f"{name}.{self.format}", folder / "pictures" / f"{name}.jpg"]
        try:
            _draw_outlines(files[1], picture, mask, segment)
            cells = find_objects(
                slide,
                segment,
                tile_size=self.tile_size,
                margin=self.margin,
                mask=mask,
                mpp=self.mpp,
                mpp_tolerance=self.mpp_tolerance,
                slide_mpp=self.slide_mpp,
                properties=_PROPERTIES,
                ring=self.ring and self.ring / self._pixel_size(picture),
                output=files[0],
                device=device,
                num_workers=assignment.threads,
                progress=assignment.show,
            )
        except Exception as error:
            files[1].unlink(missing_ok=True)
            if not hasattr(error, "__notes__"):
                raise
            raise RuntimeError(" ".join([f"{error!r}.", *error.__notes__])) from error
        return Result(files, len(cells))

    def _pixel_size(self, picture: Picture) -> float:
        assert picture.slide is not None
        in_micrometre = Sampling(1, 1.0, self.slide_mpp).scale(picture.slide)
        return float(np.sqrt(np.prod(picture.scale) / np.prod(in_micrometre)))

    def _detector(self, picture: Picture, mask: np.ndarray | None) -> NucleusDetector:
        names, channel = [name.lower() for name in picture.channel_names], None
        listed = f"{picture.name} has the channels {', '.join(picture.channel_names)}"
        if self.channel is None:
            if names != ["r", "g", "b"]:
                raise ValueError(f"{listed}; name that of the nuclei with --channel")
        elif self.channel.lower() in names:
            channel = names.index(self.channel.lower())
        elif not self.channel.isdecimal() or (channel := int(self.channel)) >= len(names):
            raise ValueError(f"{listed}, and no {self.channel}")
        arguments = self._pixel_size(picture), channel, self.min_area
        if self.threshold is not None:
            return NucleusDetector(*arguments, self.threshold)
        return NucleusDetector(*arguments).fitted(picture, mask)


def load_model(name: str) -> Segment:
    """The function `package.module:function`, which may lie in the current folder."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        function = pkgutil.resolve_name(name)
    except (AttributeError, ImportError, ValueError) as error:
        raise ValueError(f"--model {name} cannot be loaded: {error}") from error
    if not callable(function):
        raise ValueError(f"--model must be package.module:function, and {name} is no function")
    return function


def _draw_outlines(path: Path, picture: Picture, mask: np.ndarray | None, segment: Segment) -> None:
    """What `segment` makes of one region: the middle one of those that hold the most tissue."""
    tiles = picture.tiles(_PICTURE_SIDE, 0)
    cover = np.array(
        [picture.share_of(tile.core, mask) * np.prod(tile.core.shape) for tile in tiles]
    )
    fullest = np.flatnonzero(cover == cover.max())
    tile = tiles[fullest[len(fullest) // 2]]
    with picture.on_its_device():
        (pixels,) = picture.read([tile.core])
        shown = np.array(to_host(pixels))
        with picture.naming(tile):
            labels = to_host(picture.labels_from(segment, pixels))
    if shown.dtype != np.uint8 or shown.shape[-1] != 3:
        grey = np.nan_to_num(shown[..., getattr(segment, "channel", None) or 0].astype(float))
        grey = np.interp(grey, np.percentile(grey, [1, 99.8]), (0, 255))
        shown = np.repeat(grey[..., None].astype(np.uint8), 3, axis=-1)
    shown[find_boundaries(labels, mode="inner")] = _GREEN
    with atomic_path(path) as draft:
        Image.fromarray(shown).save(draft, "JPEG", quality=90, subsampling=0)
