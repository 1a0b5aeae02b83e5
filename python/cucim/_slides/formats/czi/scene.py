"""The sub-blocks of one scene, sorted into planes, channels and levels."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._native import Level
from cucim._slides.formats.czi.container import Container
from cucim._slides.formats.czi.tiles import Tiles, pixel_type_of
from cucim._slides.formats.pieces import unplaced_images, with_pieces
from cucim._slides.formats.tiff_tags import BLACK, WHITE
from cucim._slides.slide import MOST_CHANNELS, Stack

Blocks = NDArray[Any]

_SCENE_AXES = ["S", "B", "H", "I", "R", "V"]  # each value of these is a series
_MOST_SERIES = 1 << 14


def _groups(blocks: Blocks, keys: NDArray[Any]) -> dict[tuple[int, ...], Blocks]:
    """By the distinct rows of `keys`, in their order."""
    distinct, which = np.unique(keys.reshape(len(blocks), -1), axis=0, return_inverse=True)
    order = np.argsort(which.ravel(), kind="stable")
    parts = np.split(blocks[order], np.bincount(which.ravel()).cumsum()[:-1])
    return dict(zip(map(tuple, distinct.tolist()), parts, strict=True))


def _by(blocks: Blocks, *fields: str) -> dict[tuple[int, ...], Blocks]:
    return _groups(blocks, np.column_stack([blocks[it] for it in fields]))


def _is_full_size(blocks: Blocks) -> NDArray[np.bool_]:
    return (blocks["size"] == blocks["stored"]).all(axis=1)


def _layout_of(blocks: Blocks) -> bytes:
    return np.column_stack([blocks[it] for it in ("place", "size", "stored")]).tobytes()


def _downsamples(blocks: Blocks) -> NDArray[np.int64]:
    """A pyramid shrinks by 2 or by 3. The sides of its small images tell that only roughly."""
    ratios = blocks["size"].max(axis=1) / blocks["stored"].max(axis=1)
    candidates = [
        np.array(base ** np.rint(np.log(ratios) / np.log(base)).clip(0)) for base in (2, 3)
    ]
    best = min(candidates, key=lambda it: np.abs(np.log(it / ratios)).sum())
    is_true = (np.abs(blocks["size"] / best[:, None] - blocks["stored"]) <= 2).all(axis=1) & (
        best > 1
    )
    return np.where(_is_full_size(blocks), 1, np.where(is_true, best, 0)).astype(np.int64)


class Scene:
    """Channels whose images lie at the same places, and have one pixel type."""

    def __init__(self, container: Container, name: str, blocks: Blocks) -> None:
        self._container, self._name, self._blocks = container, name, blocks
        full = blocks[_is_full_size(blocks)]
        self.key = {it: int(full[it][0]) for it in _SCENE_AXES}
        self.channels, self._depths, self._times = (np.unique(full[it]).tolist() for it in "CZT")
        self._corner = full["place"].min(axis=0)
        self.size = tuple(((full["place"] + full["size"]).max(axis=0) - self._corner).tolist())
        self.samples = pixel_type_of(full[0])[1]
        self.downsamples = [1]  # of the levels of its first plane, once they have been described

    @functools.cached_property
    def _planes(self) -> dict[tuple[int, ...], Blocks]:
        return _by(self._blocks, "Z", "T")

    def stack(self) -> Stack:
        first = self._pyramid(0, 0)
        self.downsamples = list(first)

        @functools.lru_cache(64)
        def levels_at(z: int, t: int) -> list[Level]:
            pyramid = self._pyramid(z, t) if z or t else first
            found = itertools.takewhile(pyramid.__contains__, self.downsamples)
            return [self._level(number, it, pyramid[it]) for number, it in enumerate(found)]

        return Stack(len(self._depths), len(self._times), levels_at)

    def _pyramid(self, z: int, t: int) -> dict[int, list[Blocks]]:
        """Each channel's sub-blocks, by downsample. A level that is not whole is left out."""
        plane = self._planes.get((self._depths[z], self._times[t]))
        levels = {} if plane is None else _groups(plane, _downsamples(plane))
        pyramid: dict[int, list[Blocks]] = {}
        for (downsample,), blocks in levels.items():
            channels = list(_by(blocks, "C").values())
            is_alike = (
                len(channels) == len(self.channels) and len(set(map(_layout_of, channels))) == 1
            )
            if is_alike and (
                downsample == 1
                or (1 in pyramid and _covers(channels[0], pyramid[1][0], downsample))
            ):
                pyramid[downsample] = channels
        if 1 not in pyramid:
            raise ValueError(
                f"{self._name}: at Z={z} and T={t}, a channel is missing or lies apart"
            )
        return pyramid

    def _level(self, number: int, downsample: int, channels: list[Blocks]) -> Level:
        blocks, planes = channels[0], [Tiles(self._container, it).plane() for it in channels]
        is_bright_field = (
            self.samples > 1 and len(channels) == 1 and pixel_type_of(blocks[0])[0].kind == "u"
        )
        level = unplaced_images(
            f"{self._name}, level {number}",
            blocks["stored"],
            WHITE if is_bright_field else BLACK,
            planes,
        )
        width, height = (max(1, it // downsample) for it in self.size)
        places = np.floor((blocks["place"] - self._corner) / downsample + 0.5)
        return with_pieces(
            level, (width, height), np.arange(len(blocks)), 0, blocks["stored"], places
        )


def _covers(level: Blocks, base: Blocks, downsample: int) -> bool:
    """Whether it has about the same bounds as level 0, or wider ones."""
    (low, high), (least, most) = (
        (it["place"].min(axis=0), (it["place"] + it["size"]).max(axis=0)) for it in (level, base)
    )
    return bool((low <= least + 2 * downsample).all() and (high >= most - 2 * downsample).all())


def scenes_in(container: Container, name: str) -> list[Scene]:
    # A higher M lies on top.
    blocks = container.sub_blocks[np.argsort(container.sub_blocks["M"], kind="stable")]
    scenes = list(itertools.islice(_scenes_of(container, name, blocks), _MOST_SERIES + 1))
    if not 0 < len(scenes) <= _MOST_SERIES:
        raise ValueError(f"it must have 1 to {_MOST_SERIES} scenes at full size")
    return scenes


def _scenes_of(container: Container, name: str, blocks: Blocks) -> Iterator[Scene]:
    for scene in _by(blocks, *_SCENE_AXES).values():
        alike: dict[tuple[int, bytes], list[Blocks]] = {}
        if len(channels := _by(scene, "C", "pixel_type")) > MOST_CHANNELS:
            raise ValueError(f"it has {len(channels)} channels; the limit is {MOST_CHANNELS}")
        for (_, pixel_type), channel in channels.items():
            if len(full := channel[_is_full_size(channel)]):
                first_plane = next(iter(_by(full, "T", "Z").values()))
                alike.setdefault((pixel_type, _layout_of(first_plane)), []).append(channel)
        yield from (Scene(container, name, np.concatenate(it)) for it in alike.values())
