import numpy as np

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch
from cucim._gpu.geometry import coordinates
from cucim._gpu.iterate import until_stable
from cucim._gpu.lattice import share
from cucim._gpu.launch import struct
from cucim._gpu.pointwise import Operations

from ._thinning import ZHANG_SUEN, peeled

_OPERATIONS = Operations(__file__, "skeleton.cu")
_BORDERS = [(0, -1, 0), (0, 1, 0), (0, 0, 1), (0, 0, -1), (1, 0, 0), (-1, 0, 0)]


@dispatch("image")
def skeletonize(image: Array, *, method: str | None = None) -> Array:
    """Thin a binary image to lines one pixel wide that connect as its objects did.

    The `method` is "zhang", the default for 2 axes, or "lee", which also takes 3.
    """
    if method not in ("zhang", "lee", None):
        raise ValueError(f"method must be 'zhang' or 'lee', not {method!r}")
    if image.ndim == 2 and method != "lee":
        return peeled(image, ZHANG_SUEN)
    if image.ndim not in (2, 3) or method == "zhang":
        raise ValueError(f"method {method!r} cannot thin an image of {image.ndim} axes")
    volume = (1, *image.shape)[-3:]
    planes = [image.astype(bool, order="C"), cp.empty(image.shape, np.uint8)]
    lattice = coordinates(volume)
    find, reconsider = _OPERATIONS.source.kernels(("find_candidates",), ("reconsider",))

    def peel_each_border(changed: Array) -> None:
        for outwards in _BORDERS[: 4 if volume[0] == 1 else 6]:
            share(
                find,
                image.size,
                planes[0],
                lattice,
                struct(np.array(outwards, np.int32)),
                planes[1],
                changed,
            )
            planes.reverse()
            until_stable(lambda flag: share(reconsider, image.size, planes[0], lattice, flag))

    until_stable(peel_each_border)
    return _OPERATIONS("IsLeft").map(planes[0].view(np.uint8), dtype=bool)
