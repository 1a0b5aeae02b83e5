"""The channels of several slides of one size, as one picture."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cucim import _native
from cucim._slides.exchange import to_numpy
from cucim._slides.kinds import Kind
from cucim._writing.picture import Band, Picture


def merged(pictures: Mapping[str, Picture]) -> Picture:
    """Each channel is named after its picture too. No value changes, so the type is the widest."""
    first, *_ = parts = list(pictures.values())
    if len({(it.size, it.depth, it.duration) for it in parts}) > 1:
        raise ValueError("slides that differ in their focal planes or time points cannot be merged")
    if any(it.kind is Kind.LABELS for it in parts):
        raise ValueError("labels cannot be merged with other channels, whose levels are averaged")
    dtype = np.result_type(*(it.dtype for it in parts))
    owners = [(it, number) for it in parts for number in range(len(it.channel_names))]

    def read(band: Band, gpu: int | None) -> _native.Pixels:
        chosen = (
            [(it, None) for it in parts]
            if band.page.channel is None
            else [owners[band.page.channel]]
        )
        bands = [
            it.read(band._replace(page=band.page._replace(channel=n)), gpu) for it, n in chosen
        ]
        if len(bands) == 1 and bands[0].typestr == dtype.str:
            return bands[0]
        joined = _native.Pixels(np.concatenate([*map(to_numpy, bands)], -1, dtype=dtype))
        return joined if gpu is None else joined.copy_to(gpu)

    names = tuple(
        f"{name} {channel}" for name, it in pictures.items() for channel in it.channel_names
    )
    own = Picture(first.size, dtype, Kind.CHANNELS, names, read, first.band_rows, first.pixel_size)
    return replace(own, depth=first.depth, duration=first.duration, spacings=first.spacings)
