"""The slides of a dataset, and what belongs to each, in the forms in which users have them."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim._jobs.inputs import Entry, find_slides
from cucim._jobs.lists import LIST_SUFFIXES
from cucim._jobs.recognition import is_dicom_file, is_url, is_zarr_folder
from cucim._jobs.task import FORMAT_VERSION
from cucim._warnings import warn
from cucim.clara import CuImage
from cucim.pathology._regions.masks import mask_in
from cucim.pathology._regions.slides import Locations, Sampling, SlideLike, on_host
from cucim.pathology._regions.tissue import tissue_mask

_STATE_FILE = "extraction.json"


class Listing(NamedTuple):
    slides: list[SlideLike]
    masks: dict[int, Any]  # those that a list names
    locations: list[Locations] | None = None  # these two come from an extraction
    sampling: Sampling | None = None


def list_slides(given: Iterable[SlideLike] | SlideLike) -> Listing:
    if isinstance(given, str | os.PathLike) and os.path.isfile(os.path.join(given, _STATE_FILE)):
        return _extracted(Path(given))
    listing = Listing([], {})
    for item in [given] if isinstance(given, CuImage | str | os.PathLike) else given:
        if isinstance(item, CuImage) or not _holds_slides(os.fspath(item)):
            listing.slides.append(item)
            continue
        for entry in find_slides([os.fspath(item)], ""):
            if entry.mask:
                built_in = {"tissue": tissue_mask, "none": None}
                listing.masks[len(listing.slides)] = built_in.get(entry.mask, entry.mask)
            listing.slides.append(_slide_of(entry))
    return listing


def _holds_slides(path: str) -> bool:
    if os.path.isdir(path):
        inside = (it.path for it in os.scandir(path) if it.is_file())
        return not (is_zarr_folder(path) or any(map(is_dicom_file, inside)))
    return path.lower().endswith(LIST_SUFFIXES) and not is_url(path)


def _slide_of(entry: Entry) -> SlideLike:
    """Closed, so that a long list holds no files open."""
    if entry.series is None and entry.mpp is None:
        return entry.path
    with entry.open() as slide:
        return slide


def _extracted(folder: Path) -> Listing:
    """Its coordinates are used, and the pixels come from the slides."""
    import h5py

    state = json.loads((folder / _STATE_FILE).read_bytes())
    parameters = state["parameters"]
    if state["format_version"] != FORMAT_VERSION:
        raise ValueError(f"{folder} was made by a later anyCIM")
    if parameters["format"] == "webdataset":
        raise ValueError(f"{folder} holds WebDataset shards; extract with --format coords or hdf5")
    slides, locations = [], []
    for path, name in state["names"].items():
        record_path = folder / "records" / f"{name}.json"
        record = json.loads(record_path.read_bytes()) if record_path.exists() else {}
        if not record.get("files"):
            warn(f"{folder} has no patches of {path}, which is left out")
            continue
        with h5py.File(folder / "patches" / f"{name}.h5") as file:
            locations.append(file["coords"][:])
        details: dict[str, Any] = [*record["sources"], {}][3]
        slides.append(_slide_of(Entry(path, "", parameters.get("series"), details.get("mpp"))))
    choices = ("size", "mpp", "slide_mpp", "mpp_tolerance", "resample")
    sampling = Sampling(**{key: parameters[key] for key in choices if key in parameters})
    return Listing(slides, {}, locations, sampling)


def for_each_slide(name: str, given: Any, paths: tuple[str, ...]) -> list[Any]:
    """From a list in the slides' order, a mapping by path or name, a function, or a folder."""
    stems = [Entry(path, "").stem for path in paths]
    if (
        isinstance(given, str | os.PathLike)
        and os.path.isdir(given)
        and not is_zarr_folder(str(given))
    ):
        _refuse_shared_stems(name, stems)
        return [mask_in(os.fspath(given), *pair) for pair in zip(stems, paths, strict=True)]
    if hasattr(given, "iloc") and given.ndim == 1 and given.index.dtype.kind not in "iu":
        given = given.to_dict()  # a pandas series by name, which may be in another order
    if isinstance(given, Mapping) and not isinstance(given.get("type"), str):
        return _looked_up(name, given, paths, stems)
    if callable(given):
        return [given(path) for path in paths]
    # A 2-D array is one slide's picture or locations.
    is_array = getattr(given, "ndim", 2) != 2 and not isinstance(given, CuImage)
    is_listed = is_array or isinstance(given, list | tuple)
    values = list(given) if is_listed else [given]
    if len(values) != len(paths):
        raise ValueError(f"there are {len(values)} {name} for {len(paths)} slides")
    return values


def _looked_up(
    name: str, given: Mapping[Any, Any], paths: tuple[str, ...], stems: list[str]
) -> list[Any]:
    by_text = {str(key): value for key, value in given.items()}
    by_text |= {os.path.abspath(key): value for key, value in by_text.items() if os.sep in key}
    keys = []
    for path, stem in zip(paths, stems, strict=True):
        forms = path, os.path.abspath(path), os.path.basename(path), stem
        if (key := next((it for it in forms if it in by_text), None)) is None:
            raise ValueError(f"{name} has nothing for {path}")
        keys.append(key)
    _refuse_shared_stems(name, [key for key, _ in set(zip(keys, paths, strict=True))])
    return [by_text[key] for key in keys]


def _refuse_shared_stems(name: str, stems: list[str]) -> None:
    names, counts = np.unique(stems, return_counts=True)
    if counts.max() > 1:
        raise ValueError(
            f"several slides are called {names[counts.argmax()]}; give {name} as a list"
        )


def as_locations(given: Any) -> Locations:
    locations = on_host(given)
    if locations.size and (locations.shape[1:] != (2,) or locations.dtype.kind not in "iu"):
        raise ValueError(
            f"locations must be integers, (N, 2), not {locations.dtype} of {locations.shape}"
        )
    return locations.reshape(-1, 2).astype(np.int64)


def as_labels(values: list[Any]) -> tuple[NDArray[Any], list[str]]:
    """Numbers stay as they are, and names are numbered in alphabetical order."""
    if all(isinstance(it, str) for it in values):
        names, numbers = np.unique(values, return_inverse=True)
        return numbers.astype(np.int64), names.tolist()
    labels = np.array([on_host(it) for it in values])
    if labels.dtype.kind not in "biuf":
        raise ValueError("labels must be all numbers or all names")
    return labels.astype(np.float32 if labels.dtype.kind == "f" else np.int64), []
