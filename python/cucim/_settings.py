"""The settings file: JSON with comments, with ``float``, ``cache`` and ``profiler``."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from typing import Any

_VERSION = 1
_MOST_BYTES = 1 << 20
_SECTIONS = ("cache", "profiler", "plugin")


def _lower_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in pairs}


def settings_path() -> str | None:
    candidates = (os.environ.get("CUCIM_CONFIG_PATH", ""), ".cucim.json", "~/.cucim.json")
    return next(filter(os.path.isfile, map(os.path.expanduser, candidates)), None)


def _parse(path: str) -> dict[str, Any]:
    import json5

    if os.path.getsize(path) > _MOST_BYTES:
        raise ValueError(f"it is larger than {_MOST_BYTES} bytes")
    with open(path, encoding="utf-8-sig") as file:
        settings = json5.loads(file.read().strip() or "{}", object_pairs_hook=_lower_keys)
    if not isinstance(settings, dict) or not all(
        isinstance(settings.get(it, {}), dict) for it in _SECTIONS
    ):
        raise ValueError(f"it must be an object, with objects under {', '.join(_SECTIONS)}")
    if settings.get("version", _VERSION) != _VERSION:
        raise ValueError(f"its version is not {_VERSION}, so it needs a later anyCIM")
    if unknown := settings.keys() - {*_SECTIONS, "float", "version"}:
        warnings.warn(f"{path}: there is no section {', '.join(sorted(unknown))}", stacklevel=2)
    return settings


@contextlib.contextmanager
def using_settings() -> Iterator[dict[str, Any]]:
    """The settings, which are empty if there is no file. An error in the block blames the file."""
    path = settings_path()
    try:
        yield _parse(path) if path else {}
    except (OSError, RecursionError, ValueError) as error:
        raise ValueError(f"the settings file {path} cannot be used: {error}") from None
