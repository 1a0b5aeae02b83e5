"""The rank filters come in four signatures; each filter is a statistic of `rank.cu` in one."""

import functools
from collections.abc import Callable, Sequence

from cucim._gpu.arrays import Array
from cucim._gpu.dispatch import dispatch
from cucim._gpu.rank import Statistic

from ._apply import apply, on_host

_Filter = Callable[..., Array]

_SHARED_DOC = """

    Only pixels in `mask` count. `shift_x`, `shift_y`, or `shifts` for any number of axes, move the
    footprint's centre. Types other than uint8 and uint16 become uint8 if `cast_to_uint8`.
    `backend` may force a sliding "histogram" or "elementwise" gathering; the result is the same.
    """


def _publish(function: _Filter, name: str, summary: str) -> _Filter:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary + _SHARED_DOC
    host = functools.partial(on_host, name)
    return dispatch("image", "mask", host=host, gpu_only=("backend",))(function)


def _fractions(statistic: str, p0: float, p1: float) -> Statistic:
    if not (0 <= p0 <= 1 and 0 <= p1 <= 1):
        raise ValueError(f"percentiles are fractions from 0 to 1, not {p0} and {p1}")
    return Statistic(statistic, "Percentiles", p0, p1)


def _of_all(name: str, statistic: str, summary: str) -> _Filter:
    def function(
        image: Array,
        footprint: Array,
        out: Array | None = None,
        mask: Array | None = None,
        shift_x: int = 0,
        shift_y: int = 0,
        shift_z: int = 0,
        *,
        shifts: Sequence[int] | None = None,
        backend: str = "auto",
        cast_to_uint8: bool = True,
    ) -> Array:
        options = (shift_x, shift_y, shift_z), shifts, backend, cast_to_uint8
        return apply(Statistic(statistic), image, footprint, out, mask, *options)

    return _publish(function, name, summary)


def _of_band(name: str, statistic: str, summary: str) -> _Filter:
    def function(
        image: Array,
        footprint: Array,
        out: Array | None = None,
        mask: Array | None = None,
        shift_x: int = 0,
        shift_y: int = 0,
        p0: float = 0,
        p1: float = 1,
        *,
        shifts: Sequence[int] | None = None,
        backend: str = "auto",
        cast_to_uint8: bool = True,
    ) -> Array:
        options = (shift_x, shift_y), shifts, backend, cast_to_uint8
        return apply(_fractions(statistic, p0, p1), image, footprint, out, mask, *options)

    return _publish(function, name, summary)


def _of_percentile(name: str, statistic: str, summary: str) -> _Filter:
    def function(
        image: Array,
        footprint: Array,
        out: Array | None = None,
        mask: Array | None = None,
        shift_x: int = 0,
        shift_y: int = 0,
        p0: float = 0,
        *,
        shifts: Sequence[int] | None = None,
        backend: str = "auto",
        cast_to_uint8: bool = True,
    ) -> Array:
        options = (shift_x, shift_y), shifts, backend, cast_to_uint8
        return apply(_fractions(statistic, p0, 1), image, footprint, out, mask, *options)

    return _publish(function, name, summary)


def _of_similar(name: str, statistic: str, summary: str) -> _Filter:
    def function(
        image: Array,
        footprint: Array,
        out: Array | None = None,
        mask: Array | None = None,
        shift_x: int = 0,
        shift_y: int = 0,
        s0: float = 10,
        s1: float = 10,
        *,
        shifts: Sequence[int] | None = None,
        backend: str = "auto",
        cast_to_uint8: bool = True,
    ) -> Array:
        options = (shift_x, shift_y), shifts, backend, cast_to_uint8
        return apply(Statistic(statistic, "Similar", s0, s1), image, footprint, out, mask, *options)

    return _publish(function, name, summary)


def _median(
    image: Array,
    footprint: Array | None = None,
    out: Array | None = None,
    mask: Array | None = None,
    shift_x: int = 0,
    shift_y: int = 0,
    shift_z: int = 0,
    *,
    shifts: Sequence[int] | None = None,
    backend: str = "auto",
    cast_to_uint8: bool = True,
) -> Array:
    options = (shift_x, shift_y, shift_z), shifts, backend, cast_to_uint8
    return apply(Statistic("Median"), image, footprint, out, mask, *options)


median = _publish(_median, "median", "The median; the default footprint is a box of side 3.")
autolevel = _of_all(
    "autolevel", "Autolevel", "The pixel, with the local range stretched to all levels."
)
enhance_contrast = _of_all(
    "enhance_contrast", "EnhanceContrast", "The nearer of the local minimum and maximum."
)
entropy = _of_all("entropy", "Entropy", "The entropy of the local values, in bits.")
equalize = _of_all("equalize", "Equalize", "The pixel, after local histogram equalisation.")
geometric_mean = _of_all("geometric_mean", "GeometricMean", "The local geometric mean.")
gradient = _of_all("gradient", "Gradient", "The local maximum less the local minimum.")
majority = _of_all("majority", "Modal", "The most frequent local value; of several, the least.")
maximum = _of_all("maximum", "Maximum", "The greatest local value.")
mean = _of_all("mean", "Mean", "The local mean.")
minimum = _of_all("minimum", "Minimum", "The least local value.")
modal = _of_all("modal", "Modal", "The most frequent local value; of several, the least.")
noise_filter = _of_all(
    "noise_filter", "Noise", "How far the pixel is from the nearest other value."
)
pop = _of_all("pop", "Population", "How many pixels lie under the footprint.")
subtract_mean = _of_all(
    "subtract_mean", "SubtractMean", "Mid-grey plus half the lead over the mean."
)
sum = _of_all("sum", "Total", "The local sum, which wraps round unless `out` is wide enough.")
threshold = _of_all("threshold", "Threshold", "1 where the pixel exceeds the local mean.")
autolevel_percentile = _of_band(
    "autolevel_percentile", "Autolevel", "`autolevel` between the percentiles `p0` and `p1`."
)
enhance_contrast_percentile = _of_band(
    "enhance_contrast_percentile", "EnhanceContrast", "The nearer of the percentiles `p0` and `p1`."
)
gradient_percentile = _of_band("gradient_percentile", "Gradient", "The percentile `p1` less `p0`.")
mean_percentile = _of_band(
    "mean_percentile", "Mean", "The mean between the percentiles `p0` and `p1`."
)
pop_percentile = _of_band(
    "pop_percentile", "Population", "The count between percentiles `p0` and `p1`."
)
subtract_mean_percentile = _of_band(
    "subtract_mean_percentile",
    "SubtractMean",
    "`subtract_mean` between the percentiles `p0` and `p1`.",
)
sum_percentile = _of_band(
    "sum_percentile", "Total", "The sum between the percentiles `p0` and `p1`."
)
otsu = _of_all(
    "otsu", "Otsu", "The threshold of Otsu: the value up to which the darker class goes."
)
percentile = _of_percentile("percentile", "Percentile", "The local percentile `p0`, from 0 to 1.")
threshold_percentile = _of_percentile(
    "threshold_percentile", "Threshold", "White where the pixel reaches the percentile `p0`."
)
mean_bilateral = _of_similar(
    "mean_bilateral", "Mean", "The mean of values within `s0` above and `s1` below the pixel."
)
pop_bilateral = _of_similar(
    "pop_bilateral", "Population", "How many values lie within `s0` above and `s1` below the pixel."
)
sum_bilateral = _of_similar(
    "sum_bilateral", "Total", "The sum of values within `s0` above and `s1` below the pixel."
)
