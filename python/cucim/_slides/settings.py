"""What the settings file says about reading."""

import functools
import os

from cucim._settings import using_settings
from cucim._slides.caches import replace_caches
from cucim._slides.tracing import PROFILER


@functools.cache
def apply_settings() -> None:
    """Set up the caches and the profiler, the first time that either may be needed."""
    with using_settings() as settings:
        if options := dict(settings.get("cache", {})):
            replace_caches(options.pop("type", "nocache"), options)
        PROFILER.trace(settings.get("profiler", {}).get("trace"))
    if (variable := os.environ.get("CUCIM_TRACE")) in ("0", "1"):
        PROFILER.trace(variable == "1")
