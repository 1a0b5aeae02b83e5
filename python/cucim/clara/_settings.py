"""The settings file: JSON with comments, with the sections ``cache`` and ``profiler``."""

import functools
import os
import warnings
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
    if unknown := settings.keys() - {*_SECTIONS, "version"}:
        warnings.warn(f"{path}: there is no section {', '.join(sorted(unknown))}", stacklevel=2)
    return settings


@functools.cache
def apply_settings() -> None:
    """Set up the caches and the profiler, the first time that either may be needed."""
    from cucim.clara import _profiler, cache

    if path := settings_path():
        try:
            settings = _parse(path)
            options = dict(settings.get("cache", {}))
            cache._replace(options.pop("type", "nocache"), options)
            _profiler.PROFILER.trace(settings.get("profiler", {}).get("trace"))
        except (OSError, RecursionError, ValueError) as error:
            raise ValueError(f"the settings file {path} cannot be used: {error}") from None
    if (variable := os.environ.get("CUCIM_TRACE")) in ("0", "1"):
        _profiler.PROFILER.trace(variable == "1")
