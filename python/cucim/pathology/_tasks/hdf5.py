"""HDF5 files of one slide's patches, described as CLAM and TRIDENT expect."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cucim._files import atomic_path
from cucim._jobs.task import FORMAT_VERSION, Assignment
from cucim._text import printable
from cucim.clara._image import description_of

from .cutting import Cutting

_MPP_AT_1X = 10  # by the convention that 20x is 0.5 micrometres


@contextlib.contextmanager
def patch_file(path: Path, cutting: Cutting, assignment: Assignment) -> Iterator[Any]:
    """It gets its name when it is whole, and has the parameters as its attributes."""
    import h5py

    with (
        atomic_path(path) as draft,
        draft.open("w+b") as stream,
        # With a chunk cache, HDF5 crashes when the disk is full.
        h5py.File(stream, "w", rdcc_nbytes=0) as file,
    ):
        own = {"mask": assignment.entry.mask, "slide": assignment.slide.path}
        describe(file, {**asdict(cutting), **own, "format_version": FORMAT_VERSION})
        yield file


def describe(node: Any, attributes: Mapping[str, Any]) -> None:
    for name, value in attributes.items():
        if value is not None:
            node.attrs[name] = printable(value) if isinstance(value, str) else value


def coords_attributes(cutting: Cutting, assignment: Assignment) -> dict[str, Any]:
    """A patch as a square of one level, for tools that read the slide themselves."""
    slide, sampling = assignment.slide, cutting.patch_layout().sampling
    level, side = sampling.level(slide), sampling.footprint(slide)[0]
    downsample = slide.resolutions["level_downsamples"][level]
    level_size = slide.resolutions["level_dimensions"][level]
    width, height = slide.size("XY")
    mpp = (description_of(slide).pixel_size or [cutting.slide_mpp])[0]
    magnification = slide.magnification or (mpp and round(_MPP_AT_1X / mpp, 1))
    # A level's size is rounded, which leaves its factor a little off the whole number.
    level_magnification = magnification and magnification / round(downsample, 2)
    return {
        "name": assignment.name,
        "patch_level": level,
        "patch_size": round(side / downsample),
        "patch_size_level0": round(side),
        "overlap": round(cutting.overlap / cutting.size * side / downsample),
        "downsample": (downsample, downsample),
        "level_dim": level_size,
        "downsampled_level_dim": level_size,
        "level0_width": width,
        "level0_height": height,
        "level0_magnification": magnification,
        "target_magnification": level_magnification,
        "save_path": str(assignment.folder),
        "savetodir": str(assignment.folder),
    }
