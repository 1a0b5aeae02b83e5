"""HDF5 files of one slide's patches, described as CLAM and TRIDENT expect."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from cucim._jobs.records import storable
from cucim._text import printable

from .cutting import Plan

FORMAT_VERSION = 1  # of the files that hold patches, their locations or their features

_MPP_AT_1X = 10  # by the convention that 20x is 0.5 micrometres


@contextlib.contextmanager
def patch_file(name: str, plan: Plan, parameters: Mapping[str, Any]) -> Iterator[Any]:
    """An output that has the parameters, and what they came to, as its attributes."""
    import h5py

    work = plan.assignment
    source = {"series": work.entry.series, "mpp": work.entry.mpp, **asdict(work.sources.slide)}
    own = {
        "mask": work.entry.mask if os.sep in work.entry.mask else parameters["mask"],
        "slide": work.entry.path,
        "patch_spec": json.dumps(plan.spec.to_json()),
        "source": json.dumps(source),
        "format_version": FORMAT_VERSION,
    }
    with (
        work.output(name).open("w+b") as stream,
        # With a chunk cache, HDF5 crashes when the disk is full.
        h5py.File(stream, "w", rdcc_nbytes=0) as file,
    ):
        describe(file, {**parameters, **own})
        yield file


def describe(node: Any, attributes: Mapping[str, Any]) -> None:
    for name, value in storable(attributes).items():
        if isinstance(value, list) and any(isinstance(it, str) for it in value):
            value = [printable(str(it)) for it in value]
        if value is not None:
            node.attrs[name] = printable(value) if isinstance(value, str) else value


def coords_attributes(plan: Plan) -> dict[str, Any]:
    """A patch as a square of one level, for tools that read the slide themselves."""
    spec, frame, described = plan.spec, plan.spec.frame, plan.assignment.slide.described
    side, downsample = spec.footprint[0], described.downsamples[frame.level]
    level_size, mpp = described.level_sizes[frame.level], frame.pixel_size
    magnification = described.magnification or (round(_MPP_AT_1X / mpp[0], 1) if mpp else None)
    # A level's size is rounded, which leaves its factor a little off the whole number.
    level_magnification = magnification and magnification / round(downsample, 2)
    return {
        "name": plan.assignment.name,
        "patch_level": frame.level,
        "patch_size": round(side / downsample),
        "patch_size_level0": round(side),
        "overlap": round(spec.overlap / spec.size * side / downsample),
        "downsample": (downsample, downsample),
        "level_dim": level_size,
        "downsampled_level_dim": level_size,
        "level0_width": frame.extent[0],
        "level0_height": frame.extent[1],
        "level0_magnification": magnification,
        "target_magnification": level_magnification,
        "save_path": str(plan.assignment.folder),
        "savetodir": str(plan.assignment.folder),
    }
