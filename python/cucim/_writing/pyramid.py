"""The levels and pages of an output, and where each one's tiles come from."""

import contextlib
import heapq
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor
from typing import NamedTuple

from cucim import _native
from cucim._pipeline import ahead
from cucim._slides.description import Size
from cucim._slides.exchange import to_numpy
from cucim._writing.copying import copied_levels
from cucim._writing.encoders import Coding, JpegEncoder, choose_encoder
from cucim._writing.halving import Flatness, halve_by_averaging, halve_by_picking
from cucim._writing.picture import USUAL_BAND_ROWS, Band, Page, Picture, Rows
from cucim._writing.settings import Rules, Settings
from cucim._writing.tilers import GpuTiler, HostMethod, HostTiler

_BYTES_IN_GPU_BAND = 160 << 20  # enough tiles to fill the GPU
_RUNS_AHEAD = 3
_ROWS_TO_A_SAMPLE = 8


class LevelPlan(NamedTuple):
    """One level."""

    size: Size
    tile: Size
    coding: Coding
    downsample: float

    @property
    def grid(self) -> Size:
        """The tiles across and down."""
        return -(-self.size[0] // self.tile[0]), -(-self.size[1] // self.tile[1])


class TileRows(NamedTuple):
    """The next whole rows of tiles of a page in a level."""

    done: float  # the share of the work
    level: int
    page: int
    tiles: Iterable[bytes]  # iterating waits for the threads that encode them


# This much of the copied tiles is written while the GPU starts, and makes its first tiles.
_HEAD_START = TileRows(0.3, 0, 0, ())


def _halvings(size: Size, least_side: int, count: int | None) -> list[Size]:
    """Each is half the one before, until there are `count`, or else one would be too small."""
    sizes = [size]
    while True:
        half = max(1, round(sizes[-1][0] / 2)), max(1, round(sizes[-1][1] / 2))
        if len(sizes) == count or (not count and max(half) < least_side):
            return sizes
        sizes.append(half)


def _tile_after(copied: Size, rules: Rules, settings: Settings) -> Size:
    """For the levels that are made from a copied one."""
    if rules.has_one_tile_size and copied[0] % 2 == copied[1] % 2 == 0:
        return copied
    side = copied[0] if copied[0] % 16 == 0 else settings.tile_size
    return side, side


class Pyramid:
    def __init__(
        self, picture: Picture, rules: Rules, settings: Settings, level_count: int | None = None
    ) -> None:
        self.picture, self.settings = picture, settings
        self.on_band: Callable[[Band, _native.Pixels], None] | None = None  # as each is read
        count = len(picture.channel_names)
        channels = range(count) if rules.has_page_for_each_channel else [None]
        planes = itertools.product(range(picture.duration), range(picture.depth), channels)
        self.pages = [Page(*it) for it in planes]
        # Channels that are stored together are read together, and then parted.
        are_together = picture.is_rgb or picture.are_channels_together
        self._parts = count if rules.has_page_for_each_channel and are_together else 1

        is_copy = str(settings.compression).lower() == "copy"
        if is_copy and "jpeg" not in rules.codecs:
            raise ValueError(
                f"{rules.name} cannot hold JPEG or JPEG 2000 tiles, so none are copied"
            )
        self._copied = copied_levels(picture, self.pages, rules) if is_copy else []
        self.levels = [LevelPlan(it.size, it.tile, it.coding, it.downsample) for it in self._copied]

        # The other levels are made from the smallest that is there.
        base, side = self.levels[-1] if is_copy else None, settings.tile_size
        self._tile = _tile_after(base.tile, rules, settings) if base else (side, side)
        self._encoder = choose_encoder(picture, rules, settings, self._tile)
        least_side = self._tile[0] if self._tile[0] == self._tile[1] else side
        self._sizes = _halvings(base.size if base else picture.size, least_side, level_count)
        self._base = max(0, len(self.levels) - 1)
        downsample = base.downsample if base else 1
        self.levels += [
            LevelPlan(size, self._tile, self._encoder.coding, downsample * 2**n)
            for n, size in enumerate(self._sizes)
        ][is_copy:]

    def tiles(self, pool: Executor) -> Generator[TileRows, None, None]:
        """Copying, reading and encoding go on while the caller writes."""
        with (
            contextlib.closing(ahead(self._copied_tiles(), _RUNS_AHEAD)) as copied,
            contextlib.closing(ahead(self._made_tiles(pool), _RUNS_AHEAD)) as made,
        ):
            runs = heapq.merge(copied, made, key=lambda run: run.done)
            yield from (run for run in runs if run is not _HEAD_START)

    def _copied_tiles(self) -> Iterator[TileRows]:
        layouts = self.levels[: len(self._copied)]
        done, total = 0, len(self.pages) * sum(it.grid[0] * it.grid[1] for it in layouts)
        for (number, level), page in itertools.product(
            enumerate(self._copied), range(len(self.pages))
        ):
            for tiles in level.rows(page, self.settings.gpu, self.settings.workers):
                done += len(tiles)
                yield TileRows(done / total, number, page, tiles)

    def _made_tiles(self, pool: Executor) -> Iterator[TileRows]:
        if len(self.levels) == len(self._copied):
            return
        parts, start = self._parts, 0.0
        if self._copied:
            start = _HEAD_START.done
            yield _HEAD_START
        for first in range(0, len(self.pages), parts):
            page = self.pages[first]._replace(channel=None) if parts > 1 else self.pages[first]
            for share, level, tiles in self._tiles_of_page(page, pool):
                done = 1 - (1 - start) * (1 - (first + parts * share) / len(self.pages))
                for part, all_parts in enumerate(itertools.tee(tiles, parts)):
                    own = itertools.islice(all_parts, part, None, parts)
                    yield TileRows(done, level, first + part, own)

    def _tiles_of_page(
        self, page: Page, pool: Executor
    ) -> Iterator[tuple[float, int, Iterable[bytes]]]:
        is_unknown = self.picture.is_flat is None and not isinstance(self._encoder, JpegEncoder)
        flatness = Flatness() if is_unknown else None
        (tiler, gpu, rows), height = self._tiler(pool, flatness), self._sizes[0][1]
        tops = range(0, height, rows)
        bands = (Band(page, self._base, top, min(rows, height - top)) for top in tops)
        with contextlib.closing(ahead(self._read(it, gpu) for it in bands)) as read:
            for top, pixels in zip(tops, read, strict=True):
                if flatness is not None:
                    flatness.count(to_numpy(pixels)[0, ::_ROWS_TO_A_SAMPLE, :, 0])
                for level, tiles in tiler.add(pixels):
                    yield min(1, (top + rows) / height), level, tiles

    def _read(self, band: Band, gpu: int | None) -> _native.Pixels:
        pixels = self.picture.read(band, gpu)
        if self.on_band:
            self.on_band(band, pixels)
        return pixels

    def _tiler(
        self, pool: Executor, flatness: Flatness | None
    ) -> tuple[GpuTiler | HostTiler, int | None, int]:
        """With the device and the height of the bands that it takes."""
        encoder, gpu, is_copied = self._encoder, self.settings.gpu, bool(self._copied)
        is_usual = self._tile[0] == self._tile[1] and self._tile[0] % 16 == 0
        if gpu is not None and is_usual and isinstance(encoder, JpegEncoder) and encoder.suits_gpu:
            row_bytes = self._sizes[0][0] * len(self.picture.channel_names)
            rows = self._tile[1] * max(1, _BYTES_IN_GPU_BAND // (self._tile[1] * row_bytes))
            return (
                GpuTiler(self._sizes, encoder.encode_on_gpu, self._base, rows, is_copied),
                gpu,
                rows,
            )

        def encode(tile: Rows) -> list[bytes]:
            parts = [tile[..., n] for n in range(self._parts)] if self._parts > 1 else [tile]
            return [encoder.encode(it) for it in parts]

        def halve(block: Rows) -> Rows:
            picks = self.picture.may_hold_labels or (flatness is not None and flatness.is_flat)
            return halve_by_picking(block) if picks else halve_by_averaging(block)

        method = HostMethod(self._tile, encode, halve, pool)
        rows = self._copied[-1].tile[1] if is_copied else self.picture.band_rows
        rows *= max(1, USUAL_BAND_ROWS // rows)
        return HostTiler(self._sizes, method, self._base, is_copied), None, rows
