"""What belongs to each slide of a dataset. Whatever has names or ids is matched by those."""

import numbers
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._slides.stores.urls import without_secrets
from cucim._warnings import warn
from cucim.pathology._door import CuImage
from cucim.pathology._regions.named_files import (
    files_named_after,
    is_folder_of_files,
    names_of,
    some_of,
)
from cucim.pathology._regions.slides import Locations, on_host


def for_each_slide(
    name: str, given: Any, paths: Sequence[str], slides: Any = None, may_lack: bool = False
) -> list[Any]:
    """From a list in the slides' order, a mapping or a series, a function, or a folder.

    `slides` is as the user gave them. A slide that `may_lack` its value gets None.
    """
    if is_folder_of_files(given):
        return list(files_named_after(paths, os.fspath(given)))
    if _is_series(given) and _is_by_slide(name, given, paths, slides):
        return _looked_up(name, given.items(), paths, may_lack)
    if _is_series(given) and _is_series(slides) and set(slides.index) == set(given.index):
        given = given if given.index.equals(slides.index) else given.loc[slides.index]
    if isinstance(given, Mapping) and not isinstance(given.get("type"), str):
        return _looked_up(name, given.items(), paths, may_lack)
    if callable(given):
        return [given(path) for path in paths]
    # A 2-D array is one slide's picture or locations.
    is_array = getattr(given, "ndim", 2) != 2 and not isinstance(given, CuImage)
    values = list(given) if is_array or isinstance(given, list | tuple) else [given]
    if len(values) != len(paths):
        raise ValueError(f"there are {len(values)} {name} for {len(paths)} slides")
    return values


def _is_series(given: Any) -> bool:
    return hasattr(given, "iloc") and given.ndim == 1


def _is_by_slide(name: str, series: Any, paths: Sequence[str], slides: Any) -> bool:
    """As opposed to having only the row numbers of a table."""
    index = series.index
    if _is_series(slides) and set(slides.index) == set(index):
        return False  # two columns of one table
    if index.dtype.kind not in "iu" or index.name is not None:
        return True
    known = {str(it) for it in index}
    ids = [_key_of(path, known) for path in paths]
    if list(index) != list(range(len(index))):
        # Rows that were chosen from a table keep their numbers, and go with a list made of them.
        return any(ids) or isinstance(slides, str | os.PathLike)
    if all(ids) and ids != [str(it) for it in index]:
        raise ValueError(
            f"the index of {name} could be the slides' names or only row numbers; "
            f"give {name} as a dictionary or as a list"
        )
    return False


def _looked_up(
    name: str, pairs: Iterable[tuple[Any, Any]], paths: Sequence[str], may_lack: bool
) -> list[Any]:
    by_text: dict[str, list[Any]] = {}
    for key, value in pairs:
        is_whole = isinstance(key, numbers.Real) and float(key).is_integer()
        text = without_secrets(str(int(key)) if is_whole else str(key))
        for form in {text, os.path.abspath(text) if os.sep in text else text}:
            by_text.setdefault(form, []).append(value)
    keys = [_key_of(path, by_text) for path in paths]
    lacking = [without_secrets(path) for path, key in zip(paths, keys, strict=True) if not key]
    if lacking and not (may_lack and any(keys)):
        raise ValueError(f"{name} has nothing for {some_of(lacking)}")
    if lacking:
        warn(f"{name} has nothing for {some_of(lacking)}, so nothing counts as drawn there")
    uses = Counter(key for key, _ in set(zip(keys, paths, strict=True)) if key)
    for key, count in uses.items():
        if count > 1:
            raise ValueError(f"several slides are called {key}; give {name} as a list")
        first, *others = by_text[key]
        if not all(it is first or np.array_equal(it, first) for it in others):
            raise ValueError(f"{name} has {key} more than once, with different values")
    return [by_text[key][0] if key else None for key in keys]


def _key_of(path: str, known: Mapping[str, Any] | set[str]) -> str | None:
    """A table that holds ids as numbers has lost their leading zeros."""
    names = names_of(path)
    numeric = [str(int(it)) for it in names if it.isdecimal()]
    forms = without_secrets(path), os.path.abspath(path), *names, *numeric
    return next((it for it in forms if it in known), None)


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
        names, places = np.unique(values, return_inverse=True)
        return places.astype(np.int64), names.tolist()
    labels = np.array([on_host(it) for it in values])
    if labels.dtype.kind not in "biuf":
        raise ValueError("labels must be all numbers or all names, with none missing")
    return labels.astype(np.float32 if labels.dtype.kind == "f" else np.int64), []
