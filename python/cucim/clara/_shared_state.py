"""The class-level attributes of ``CuImage``, which belong to the process and to no image."""

from typing import Any

from cucim._slides.caches import DEVICE_CACHE, HOST_CACHE, ImageCache, replace_caches
from cucim._slides.settings import apply_settings
from cucim._slides.tracing import PROFILER, Profiler


class _IsTraceEnabled:
    def __get__(self, image: object, owner: type | None = None) -> bool:
        return SharedState.profiler().trace()


class SharedState:
    __slots__ = ()

    is_trace_enabled = _IsTraceEnabled()

    @staticmethod
    def device_cache() -> ImageCache:
        """The cache of tiles on the GPU. It has the settings of `cache`, and its own counts."""
        apply_settings()
        return DEVICE_CACHE

    @staticmethod
    def cache(type: str | None = None, **kwargs: Any) -> ImageCache:
        """The process's tile cache on the host, replaced first if `type` is given.

        `type` is ``"nocache"``, ``"per_process"``, or ``"shared_memory"`` to share it with
        processes that are forked later. The options are `memory_capacity` in MiB (1024),
        `capacity` in tiles, and `record_stat`. Each GPU gets a cache of the same size.
        """
        apply_settings()
        if type is not None or kwargs:
            replace_caches(type, kwargs)
        return HOST_CACHE

    @staticmethod
    def profiler(**kwargs: bool) -> Profiler:
        """The switch for NVTX or ROCTX ranges around the steps of a read; ``trace=`` sets it."""
        apply_settings()
        if unknown := kwargs.keys() - {"trace"}:
            raise ValueError(f"the profiler has no option {', '.join(sorted(unknown))}")
        PROFILER.trace(kwargs.get("trace"))
        return PROFILER
