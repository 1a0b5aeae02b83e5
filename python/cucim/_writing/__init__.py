"""Writing tiled pyramids: from a picture, through tilers and encoders, into a container."""

import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cucim._writing.containers import Container
from cucim._writing.picture import Picture
from cucim._writing.pyramid import Pyramid
from cucim._writing.settings import Settings


def write(
    path: Path,
    picture: Picture,
    container: Container,
    settings: Settings,
    progress: Callable[[float], object] | None,
) -> int:
    """Returns the number of tiles. Nothing is at `path` before all of it is."""
    pyramid, count = Pyramid(picture, container.rules_for(picture), settings), 0
    with (
        ThreadPoolExecutor(settings.threads) as pool,
        container.open(path, pyramid) as add,
        contextlib.closing(pyramid.tiles(pool)) as runs,
    ):
        for run in runs:
            add(run.level, run.page, tiles := list(run.tiles))
            count += len(tiles)
            if progress:
                progress(run.done)
    return count
