"""A region in every slice of a volume."""

import itertools
import math
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from cucim._native import Pixels
from cucim._slides.description import Size
from cucim._slides.view import View


def read_volume(
    look: Callable[[Mapping[str, int]], View],
    indices: Mapping[str, int],
    spanned: Mapping[str, int],
    location: NDArray[np.int64],
    size: Size,
) -> Pixels:
    """The region at `location` in every slice along the `spanned` axes."""
    first = look(indices)
    shape = (math.prod(spanned.values()), size[1], size[0], first.level.channel_count)
    volume = Pixels.allocate(shape, first.level.typestr, first.gpu)
    slice_bytes = math.prod(shape[1:]) * np.dtype(volume.typestr).itemsize
    for number, along in enumerate(itertools.product(*map(range, spanned.values()))):
        view = look({**indices, **dict(zip(spanned, along, strict=True))})
        into = (volume, volume.address + number * slice_bytes, slice_bytes)
        view.reader(location, size, buffer=into).next()
    return volume
