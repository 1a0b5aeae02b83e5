import numpy as np

from cucim._gpu import label as family
from cucim._gpu.arrays import Array
from cucim._gpu.dispatch import dispatch
from cucim._gpu.pointwise import cast
from cucim._gpu.precision import is_single


@dispatch("label_image")
def label(
    label_image: Array,
    background: int | None = None,
    return_num: bool = False,
    connectivity: int | None = None,
) -> Array | tuple[Array, int]:
    """Number the connected areas of equal value from 1, in raster order. The background gets 0.

    Neighbours differ along at most `connectivity` axes, by default any number. Labels are int32,
    as in cuCIM. With scikit-image's types (see `float_precision`), they are int64 unless the image
    is boolean.
    """
    ndim = label_image.ndim
    connectivity = ndim if connectivity is None else connectivity
    if not 1 <= connectivity <= ndim:
        raise ValueError(f"connectivity must be from 1 to {ndim}, not {connectivity}")
    if label_image.dtype == bool:
        labels, count = family.label(label_image, connectivity, background == 1)
    else:
        background = int(background or 0)
        if label_image.dtype.kind not in "iu" or not _fits(background, label_image.dtype):
            label_image = cast(label_image, np.int64)
        dtype = np.int32 if is_single() else np.int64
        labels, count = family.label(label_image, connectivity, background, dtype)
    return (labels, int(count)) if return_num else labels


def _fits(value: int, dtype: np.dtype) -> bool:
    return np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
