"""A slide's features, in the files that TRIDENT, CLAM or STAMP read."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim.pathology._batches.tensors import torch
from cucim.pathology._regions.slides import Locations
from cucim.pathology._tasks.cutting import Plan
from cucim.pathology._tasks.hdf5 import coords_attributes, describe, patch_file

FOLDERS = {"trident": ("features",), "clam": ("h5_files", "pt_files"), "stamp": ("features",)}

_ROWS_IN_CHUNK = 256

Batch = tuple[Locations, NDArray[np.float32]]


def write_features(
    plan: Plan, batches: Iterator[Batch], facts: dict[str, Any], encoder: str
) -> None:
    """`facts` become the attributes of the file."""
    work, layout = plan.assignment, facts["layout"]
    key, dtype = ("feats", np.float16) if layout == "stamp" else ("features", np.float32)
    with patch_file(f"{FOLDERS[layout][0]}/{work.name}.h5", plan, facts) as file:
        unit = _describe_for_stamp(file, plan, encoder) if layout == "stamp" else 1
        locations = [np.empty((0, 2), np.int64)]
        for own_locations, features in batches:
            _append(file, key, _checked(features, dtype))
            locations.append(own_locations)
        if key not in file:
            file.create_dataset(key, (0, 0), dtype)
        coords = file.create_dataset("coords", data=np.concatenate(locations) * unit)
        if layout != "stamp":
            describe(coords, coords_attributes(plan))
            place = {"name": work.name, "savetodir": str(work.folder / FOLDERS[layout][0])}
            describe(file[key], {**place, "encoder": encoder})
        if layout == "clam":
            with work.output(f"pt_files/{work.name}.pt").open("wb") as stream:
                torch.save(torch.from_numpy(file[key][:]), stream)


def _describe_for_stamp(file: Any, plan: Plan, encoder: str) -> NDArray[np.float64]:
    """Returns the micrometres in a level-0 pixel."""
    if not (mpp := plan.spec.frame.pixel_size):
        name = plan.assignment.slide.described.path
        raise ValueError(f"STAMP's layout needs the pixel size of {name}: --slide-mpp")
    attributes = {
        "extractor": encoder,
        "unit": "um",
        "tile_size_um": plan.spec.footprint[0] * mpp[0],
        "tile_size_px": plan.spec.size,
        "feat_type": "tile",
    }
    describe(file, attributes)
    return np.array(mpp)


def _checked(features: NDArray[np.float32], dtype: type[np.floating[Any]]) -> NDArray[Any]:
    if not (np.abs(features) <= np.finfo(dtype).max).all():
        raise ValueError(
            f"the model gave features that are not finite in {dtype.__name__}; "
            "if half precision overflowed, --precision bfloat16 or float32 helps"
        )
    return features.astype(dtype, copy=False)


def _append(file: Any, key: str, rows: NDArray[Any]) -> None:
    if key not in file:
        width = rows.shape[1]
        chunks = _ROWS_IN_CHUNK, width
        file.create_dataset(key, (0, width), rows.dtype, chunks=chunks, maxshape=(None, width))
    dataset = file[key]
    dataset.resize((first := len(dataset)) + len(rows), axis=0)
    dataset[first:] = rows
