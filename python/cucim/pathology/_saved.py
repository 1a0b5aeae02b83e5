"""The patches that `extract` or `embed` saved: where they lie, and of which slide."""

import functools
import json
import os
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from cucim._jobs import Outcome
from cucim._jobs.inputs import Entry
from cucim._jobs.migration import is_untouched
from cucim._jobs.records import Record
from cucim._jobs.sources import Source
from cucim._jobs.state import State, read_record, read_state
from cucim._slides.reader import SlideReader
from cucim._slides.stores.urls import is_url, without_secrets
from cucim._warnings import warn

from ._regions.frames import Sampling
from ._regions.patches import Patching, PatchSpec
from ._regions.slides import Locations

_STATE_FILES = "extraction.json", "embedding.json"
_SUFFIXES = ".h5", ".tar"


@dataclass(frozen=True)
class SavedPatches:
    entry: Entry
    source: Source | None  # None where nothing was noted of the slide
    files: list[Path]
    parameters: dict[str, Any]
    stored_spec: dict[str, Any] | None  # the first files had only the parameters

    @classmethod
    def of(cls, given: Outcome | str | os.PathLike[str]) -> "SavedPatches":
        if not isinstance(given, Outcome):
            return _of_file(Path(given).absolute(), None)
        if not (files := [it for it in given.files if it.suffix in _SUFFIXES]):
            cause = given.error or "they are saved by extract and embed"
            raise ValueError(f"there are no patches of {without_secrets(given.slide)}: {cause}")
        # The outcome has the URL with its signature, which no file has.
        return replace(_of_file(files[0], given.slide), files=files)

    def open(self) -> SlideReader:
        """Raises ValueError unless it is still the slide that the patches were taken from."""
        slide, was, path = self.entry.open(), self.source, self.entry.path
        if was and not (
            (not is_url(path) and is_untouched(was, path, self.files[0].stat().st_mtime_ns))
            or was.has_content_of(Source.of_slide(path, slide))
            or (is_url(path) and not self.stored_spec)
        ):
            raise ValueError(
                f"{slide.described.path} has changed since {self.files[0]} was made from it; "
                "run the job again"
            )
        return slide

    def check_options(self, **given: Any) -> None:
        """Raises ValueError if the patches were made with others. None stands for any."""
        for name, value in given.items():
            if value is not None and value != (was := self.parameters.get(name)):
                raise ValueError(
                    f"the extraction has a {name} of {was}, not {value}; leave {name} out"
                )

    @functools.cached_property
    def spec(self) -> PatchSpec:
        if self.stored_spec:
            return PatchSpec.from_json(self.stored_spec)
        names = (it.name for it in fields(Sampling))
        sampling = Sampling(**{it: self.parameters[it] for it in names if it in self.parameters})
        size, overlap = (int(self.parameters[it]) for it in ("size", "overlap"))
        return Patching(size, sampling, overlap).on(self.open())

    @functools.cached_property
    def locations(self) -> Locations:
        if self.files[0].suffix == ".tar":
            return np.array([it for file in self.files for it in _in_shard(file)], np.int64)
        with _hdf5(self.files[0]) as file:
            coords, is_in_micrometres = file["coords"][:], file.attrs.get("unit") == "um"
        if is_in_micrometres:
            coords = np.rint(coords / self.spec.frame.pixel_size)
        locations: Locations = coords.astype(np.int64)
        return locations


def is_saved(given: Any) -> bool:
    """Whether it is an outcome or a file of results, as opposed to a slide."""
    is_path = isinstance(given, str | os.PathLike)
    return isinstance(given, Outcome) or (is_path and os.fspath(given).lower().endswith(_SUFFIXES))


def saved_in(folder: Any) -> list[SavedPatches] | None:
    """Of each slide of a job's folder. None if it is no such folder."""
    if not (isinstance(folder, str | os.PathLike) and (state := _state_in(Path(folder)))):
        return None
    found = []
    for path, name in state.names.items():
        record = read_record(Path(folder), name)
        is_done = record and not record.error and record.written.is_whole(Path(folder))
        files = [Path(folder, it) for it in record.files] if record and is_done else []
        if record and (files := [it for it in files if it.suffix in _SUFFIXES]):
            found.append(_of_record(path, record, state, files))
        else:
            warn(f"{folder} has no patches of {without_secrets(path)}, which is left out")
    return found


def _state_in(folder: Path) -> State | None:
    path = next(filter(Path.is_file, (folder / it for it in _STATE_FILES)), None)
    return read_state(path) if path else None


def _of_record(path: str, record: Record, state: State, files: list[Path]) -> SavedPatches:
    assert record.sources
    options = state.parameters
    entry = Entry(path, "", options.get("series"), record.sources.mpp, options.get("kind"))
    spec = record.details.get("patch_spec")
    return SavedPatches(entry, record.sources.slide, files, options, spec)


def _of_file(path: Path, slide: str | None) -> SavedPatches:
    """Its folder knows where the slide has moved to. A file on its own knows where it was."""
    folder, name = path.parents[1], path.stem[:-7] if path.suffix == ".tar" else path.stem
    record = read_record(folder, name)
    stamp = record and record.files.get(f"{path.parent.name}/{path.name}")
    if record and stamp and stamp.size == path.stat().st_size:
        state = _cached_state(folder, _state_time(folder))
        if state and (slide := slide or state[1].get(name)):
            return _of_record(slide, record, state[0], [path])
    if path.suffix == ".tar":
        raise ValueError(f"{path} is not in the folder that extract wrote, which describes it")
    with _hdf5(path) as file:
        attributes = dict(file.attrs)
    if not {"slide", "size", "overlap"} <= attributes.keys():
        raise ValueError(f"{path} was not written by extract or embed; give its slide and size")
    noted = json.loads(attributes.get("source", "{}"))
    series, mpp = noted.pop("series", attributes.get("series")), noted.pop("mpp", None)
    mpp = mpp or attributes.get("override_mpp")
    entry = Entry(slide or attributes["slide"], "", series, mpp, attributes.get("kind"))
    spec = json.loads(attributes.get("patch_spec", "null"))
    return SavedPatches(entry, Source(**noted) if noted else None, [path], attributes, spec)


def _state_time(folder: Path) -> tuple[tuple[int, int], ...]:
    found = (it.stat() for it in (folder / name for name in _STATE_FILES) if it.is_file())
    return tuple((it.st_ino, it.st_mtime_ns) for it in found)


@functools.lru_cache(1)
def _cached_state(folder: Path, time: object) -> tuple[State, dict[str, str]] | None:
    """With the slide of each name. A cohort's files would each read all of it again."""
    state = _state_in(folder)
    return state and (state, {name: slide for slide, name in state.names.items()})


def _hdf5(path: Path) -> Any:
    import h5py

    try:
        return h5py.File(path, "r")
    except OSError as error:
        raise ValueError(f"{path} cannot be read as HDF5: {error}") from None


def _in_shard(path: Path) -> Iterable[list[int]]:
    with tarfile.open(path) as shard:
        names = [Path(it) for it in shard.getnames() if it.endswith(".json")]
    return ([*map(int, it.stem.split("_"))] for it in names)
