"""Writing a picture as a pyramid while its bands are computed."""

import contextlib
import math
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cucim._gpu.arrays import Array
from cucim._pipeline import CallingThread
from cucim._writing.containers import choose_container
from cucim._writing.picture import of_array
from cucim.pathology._door import write_pyramid

from .bands import ComputedRows, SpooledRows

_STORED_TILE = 512  # with fewer tiles, the encoders take the GIL from the function less often


class Bands(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    rows: int  # in each
    compute: Callable[[int, int], Array]  # given the top and the bottom; on the calling thread


def write_bands(output: Path, bands: Bands, writing: dict[str, Any]) -> None:
    """`writing` is for `write_pyramid`."""
    container, thread = choose_container(output, writing.get("format")), CallingThread()
    rows: Any = ComputedRows(bands.shape, bands.rows, bands.compute, thread)
    rules = container.rules_for(of_array(np.zeros((1, 1, *bands.shape[2:]), bands.dtype)))
    with contextlib.ExitStack() as files:
        # Channels that are named are no colours, which would share a page.
        has_pages = rules.has_page_for_each_channel or writing.get("kind") == "channels"
        if has_pages and math.prod(bands.shape[2:]) > 1:
            spool = files.enter_context(tempfile.TemporaryFile(dir=output.parent))
            rows = SpooledRows(rows, bands.dtype, spool)
        encoders = len(os.sched_getaffinity(0)) // 2 + 1  # the function and the reader need cores
        usual: dict[str, Any] = {
            "compression": "deflate",
            "num_workers": encoders,
            "tile_size": _STORED_TILE,
        }
        thread.serve(lambda: write_pyramid(output, rows, **usual | writing))
