"""Timing a function, on the CPU and on the GPU."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["repeat"]


@dataclass(frozen=True)
class _Timings:
    name: str
    cpu_times: NDArray[np.float64]
    gpu_times: NDArray[np.float64]  # a row for each GPU

    def to_str(self, show_gpu: bool = False) -> str:
        rows = {"CPU": self.cpu_times}
        if show_gpu:
            rows |= {f"GPU-{number}": times for number, times in enumerate(self.gpu_times)}
        parts = (f"{it}: {1e6 * t.mean():.3f} us +/- {1e6 * t.std():.3f}" for it, t in rows.items())
        return f"{self.name}: {'  '.join(parts)}"

    def __str__(self) -> str:
        return self.to_str(show_gpu=True)


def _cupy_benchmark() -> Any:
    try:
        import cupy
        from cupyx.profiler import benchmark
    except ImportError:
        return None
    return benchmark if cupy.is_available() else None


def repeat(
    func: Callable[..., object],
    args: tuple[Any, ...] = (),
    kwargs: dict[str, Any] | None = None,
    n_repeat: int = 10000,
    *,
    name: str | None = None,
    n_warmup: int = 10,
    max_duration: float = math.inf,
    devices: Sequence[int] | None = None,
) -> _Timings:
    """Call ``func(*args, **kwargs)`` `n_repeat` times, or until `max_duration` seconds have passed.

    The result has the seconds of each call in ``cpu_times`` and, with CuPy and a GPU, in
    ``gpu_times``; printing it gives their means.
    """
    kwargs, name = kwargs or {}, name or getattr(func, "__name__", "function")
    if benchmark := _cupy_benchmark():
        options = {
            "name": name,
            "n_warmup": n_warmup,
            "max_duration": max_duration,
            "devices": devices,
        }
        timed = benchmark(func, args, kwargs, n_repeat, **options)
        return _Timings(str(name), timed.cpu_times, timed.gpu_times)
    for _ in range(n_warmup):
        func(*args, **kwargs)
    seconds: list[float] = []
    deadline = time.perf_counter() + max_duration
    while len(seconds) < n_repeat and (not seconds or time.perf_counter() < deadline):
        start = time.perf_counter()
        func(*args, **kwargs)
        seconds.append(time.perf_counter() - start)
    return _Timings(str(name), np.array(seconds), np.empty((0, len(seconds))))
