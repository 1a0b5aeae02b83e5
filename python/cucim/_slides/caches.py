"""The settings and counts of the process's tile caches."""

import enum
import numbers
from typing import Any

from cucim import _native

MIB = 1 << 20
USUAL_SIDE = 256
_USUAL_TILE_BYTES = USUAL_SIDE * USUAL_SIDE * 3
_MOST_COUNT = 1 << 30
# The last three tune cuCIM's own tables. They are kept, and have no effect.
_USUAL_OPTIONS = {
    "memory_capacity": 1024,
    "record_stat": False,
    "mutex_pool_capacity": 100003,
    "list_padding": 10000,
    "extra_shared_memory_size": 100,
}


class CacheType(enum.IntEnum):
    """Where the host's cache lives."""

    NoCache = 0
    PerProcess = 1
    SharedMemory = 2


_TYPES = {
    "nocache": CacheType.NoCache,
    "per_process": CacheType.PerProcess,
    "shared_memory": CacheType.SharedMemory,
}


class ImageCache:
    """The tiles that the process keeps: decoded on the host, or on each GPU.

    When it is full, the tiles that came first go first. Pixels never depend on it.
    """

    def __init__(self) -> None:
        self._on_gpu = False
        self._config = _complete("nocache", {})

    @property
    def type(self) -> CacheType:
        """The kind of cache."""
        return _TYPES[self._config["type"]]

    @property
    def config(self) -> dict[str, Any]:
        """Its settings, as the settings file has them."""
        return dict(self._config)

    @property
    def size(self) -> int:
        """The tiles that it holds."""
        return _native.cache_statistics(self._on_gpu).tiles

    @property
    def capacity(self) -> int:
        """The most tiles that it holds."""
        return int(self._config["capacity"]) if self.type else 0

    @property
    def memory_size(self) -> int:
        """The bytes of the tiles that it holds."""
        return _native.cache_statistics(self._on_gpu).bytes

    @property
    def memory_capacity(self) -> int:
        """The most bytes that it holds."""
        return int(self._config["memory_capacity"]) * MIB if self.type else 0

    @property
    def free_memory(self) -> int:
        """The bytes that are left."""
        return max(0, self.memory_capacity - self.memory_size)

    @property
    def hit_count(self) -> int:
        """The tiles that were found in it since counting began."""
        return _native.cache_statistics(self._on_gpu).hits

    @property
    def miss_count(self) -> int:
        """The tiles that were not found in it since counting began."""
        return _native.cache_statistics(self._on_gpu).misses

    def record(self, value: bool | None = None) -> bool:
        """Whether hits and misses are counted. A `value` sets that, and counts from zero."""
        if value is not None:
            self._config["record_stat"] = _flag("record", value)
            _native.count_cache_use(self._on_gpu, value)
        return bool(self._config["record_stat"])

    def reserve(self, memory_capacity: int, **kwargs: int) -> None:
        """Grow to `memory_capacity` MiB, and to `capacity` tiles if given. It never shrinks."""
        wanted = _complete(self._config["type"], {"memory_capacity": memory_capacity, **kwargs})
        mebibytes, tiles = (
            max(self._config[it], wanted[it]) for it in ("memory_capacity", "capacity")
        )
        _native.grow_cache(self._on_gpu, mebibytes * MIB, tiles)
        self._config |= {"memory_capacity": mebibytes, "capacity": tiles}


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be true or false, not {value!r}")
    return value


def _count(name: str, value: Any) -> int:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and 0 <= value <= _MOST_COUNT and value == int(value)):
        raise ValueError(f"{name} must be a whole number from 0 to {_MOST_COUNT}, not {value!r}")
    return int(value)


def _complete(kind: object, options: dict[str, Any]) -> dict[str, Any]:
    name = kind.strip().lower().replace("no_cache", "nocache") if isinstance(kind, str) else None
    if name not in _TYPES:
        raise ValueError(f"the cache type must be one of {', '.join(_TYPES)}, not {kind!r}")
    if unknown := options.keys() - {*_USUAL_OPTIONS, "capacity"}:
        raise ValueError(f"a cache has no option {', '.join(sorted(unknown))}")
    config = {
        key: (_flag if key == "record_stat" else _count)(key, value)
        for key, value in {**_USUAL_OPTIONS, **options}.items()
    }
    return {
        "type": name,
        "capacity": config["memory_capacity"] * MIB // _USUAL_TILE_BYTES,
        **config,
    }


HOST_CACHE, DEVICE_CACHE = ImageCache(), ImageCache()
DEVICE_CACHE._on_gpu = True


def replace_caches(kind: object, options: dict[str, Any]) -> None:
    config = _complete(kind, options)
    _native.replace_caches(
        _TYPES[config["type"]], config["memory_capacity"] * MIB, config["capacity"]
    )
    for cache in (HOST_CACHE, DEVICE_CACHE):
        cache._config = dict(config)
        cache.record(config["record_stat"])
