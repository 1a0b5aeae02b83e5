"""Tracing: the steps of a read, as NVTX or ROCTX ranges."""

import warnings

from cucim import _native


class Profiler:
    """The process's switch for tracing. ``CuImage.profiler()`` gives it."""

    _is_on = False

    @property
    def config(self) -> dict[str, bool]:
        """Its settings, as the settings file has them."""
        return {"trace": self._is_on}

    def trace(self, value: bool | None = None) -> bool:
        """Whether tracing is on, after turning it on or off if `value` is given."""
        if value is None:
            return self._is_on
        if not isinstance(value, bool):
            raise ValueError(f"trace must be true or false, not {value!r}")
        if not _native.set_tracing(value):
            message = "no ranges can be marked: install nvidia-nvtx, or ROCm's roctracer"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        self._is_on = value
        return value


PROFILER = Profiler()
