"""Functions that replace each value of an image."""

from cucim._gpu.arrays import Array, cp, deliver, to_gpu
from cucim._gpu.dispatch import dispatch
from cucim._gpu.pointwise import Operations

_OPERATIONS = Operations(__file__, "values.cu")


@dispatch("image")
def invert(image: Array, signed_float: bool = False) -> Array:
    """Swap black and white. Floats mirror about 0.5, or about 0 with `signed_float`."""
    return _OPERATIONS("Invert", bool(signed_float)).map(image, dtype=image.dtype)


@dispatch("input_arr", keeps_double=True)
def map_array(
    input_arr: Array, input_vals: Array, output_vals: Array, out: Array | None = None
) -> Array:
    """Replace each of `input_vals` by its partner in `output_vals`, and other values by 0."""
    if input_arr.dtype.kind not in "iu":
        raise TypeError(f"only integers can be mapped, not {input_arr.dtype}")
    keys, values = to_gpu(input_vals).astype(input_arr.dtype), to_gpu(output_vals)
    if keys.ndim != 1 or keys.shape != values.shape:
        raise ValueError("input_vals and output_vals must be 1-D and equally long")
    if keys.size == 0:
        return deliver(cp.zeros(input_arr.shape, values.dtype), out)
    order = cp.argsort(keys)  # stable on the GPU, so the last of equal keys wins
    keys, values = keys[order], values[order]
    partner = _OPERATIONS("Partner", keys.dtype, values.dtype, fields=(keys, values, keys.size))
    return deliver(partner.map(input_arr, dtype=values.dtype), out)
