from collections.abc import Sequence
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch
from cucim._gpu.distance import distance_transform
from cucim._gpu.geometry import coordinates
from cucim._gpu.iterate import until_stable
from cucim._gpu.lattice import Table, as_bool, share
from cucim._gpu.launch import Source, struct
from cucim._gpu.pointwise import packed_copy
from cucim._gpu.scan import Scan
from cucim.skimage._shared.generators import drawing_on_host, host_generator

_SOURCE = Source(__file__, "thinning.cu")

# For all 256 patterns, the eight neighbours anticlockwise from the east.
_RING = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)
_SIDES, _CORNERS = _RING[:, 0::2], _RING[:, 1::2]
_NEXT_SIDES = np.roll(_SIDES, -1, axis=1)
_GROUPS = (~_SIDES & (_CORNERS | _NEXT_SIDES)).sum(axis=1)  # 0 if all four sides are set


def _guo_hall(side: int) -> Table:
    """The patterns that Guo and Hall (1989) remove in the half-step that works from `side`."""
    thickness = np.minimum((_SIDES | _CORNERS).sum(axis=1), (_CORNERS | _NEXT_SIDES).sum(axis=1))
    ring = np.roll(_RING, -side, axis=1).T
    is_sheltered = ring[0] & (ring[1] | ring[2] | ~ring[7])
    return Table((_GROUPS == 1) & np.isin(thickness, (2, 3)) & ~is_sheltered, bool)


def _zhang_suen(side: int, exceptions: list[int]) -> Table:
    """The patterns that Zhang and Suen (1984) remove in the half-step that works from `side`."""
    east, north, west, south = np.roll(_RING, -side, axis=1).T[::2]
    arcs = (~_RING & np.roll(_RING, -1, axis=1)).sum(axis=1)
    is_sheltered = east & south & (north | west)
    removable = (arcs == 1) & np.isin(_RING.sum(axis=1), range(2, 7)) & ~is_sheltered
    return Table(removable ^ np.isin(range(256), exceptions), bool)


# scikit-image's results depart from the paper at the tips and steps of diagonal lines.
ZHANG_SUEN = (
    _zhang_suen(0, [5, 13, 20, 22, 24, 48, 52, 54, 65, 80, 88, 96, 112, 129, 192, 193]),
    _zhang_suen(4, [3, 6, 7, 12, 20, 24, 28, 65, 80, 97, 99, 133, 192, 208]),
)
_GUO_HALL = _guo_hall(0), _guo_hall(4)
_NEITHER_LINK_NOR_TIP = Table(((_GROUPS == 1) | _SIDES.all(axis=1)) & (_RING.sum(axis=1) > 1), bool)


def _flat_shape(image: Array) -> Array:
    """A new boolean array."""
    if image.ndim != 2:
        raise ValueError(f"the image must have 2 axes, not {image.ndim}")
    return packed_copy(image, bool)


@dispatch("image")
def thin(image: Array, max_num_iter: int | None = None) -> Array:
    """Peel a flat binary image down to lines one pixel wide, in at most `max_num_iter` rounds."""
    if image.size == 0:
        raise ValueError("the image is empty")
    return peeled(image, _GUO_HALL, max_num_iter or None)


def peeled(image: Array, half_steps: Sequence[Table], rounds: int | None = None) -> Array:
    shape = _flat_shape(image)
    spare, plane, peel = cp.empty_like(shape), coordinates(image.shape), _SOURCE.kernel("peel")

    def step(changed: Array) -> None:
        share(peel, image.size, shape, spare, plane, half_steps[0].gpu, changed)
        share(peel, image.size, spare, shape, plane, half_steps[1].gpu, changed)

    until_stable(step, rounds)
    return shape


@dispatch("image", "mask", host=drawing_on_host("morphology", "medial_axis"), keeps_double=True)
def medial_axis(
    image: Array, mask: Array | None = None, return_distance: bool = False, *, rng: Any = None
) -> Any:
    """The ridges of a flat binary image's distance transform, and that too if asked for.

    Pixels outside `mask` keep their values. `rng`, a seed or a generator, breaks ties.
    """
    shape = _flat_shape(image)
    if mask is not None:
        shape &= as_bool(mask)
    distance = cp.empty(image.shape, np.float64)
    distance_transform(shape, None, distance)
    tiebreak = cp.empty(image.shape, np.int64)
    if image.size:
        scan = Scan(_SOURCE, "Dealt", struct(shape, None, tiebreak), image.size)
        numbers = cp.asarray(host_generator(rng).permutation(scan.total))
        scan.place(struct(shape, numbers, tiebreak))
    state = shape.view(np.uint8).copy()
    tables = coordinates(image.shape), struct(distance, shape, tiebreak), _NEITHER_LINK_NOR_TIP.gpu
    peel = _SOURCE.kernel("peel_in_turn")
    until_stable(lambda changed: share(peel, image.size, state, *tables, changed))
    axis = (
        as_bool(state) if mask is None else cp.where(as_bool(mask), as_bool(state), as_bool(image))
    )
    return (axis, distance) if return_distance else axis
