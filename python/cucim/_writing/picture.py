"""What is to be written, as bands of rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.description import Size, Spacing
from cucim._slides.exchange import to_numpy
from cucim._slides.kinds import Colour, Kind, default_channel_names, infer_kind
from cucim._slides.slide import Frame

Rows = NDArray[Any]  # of shape (height, width, channels)

USUAL_BAND_ROWS = 256


class Page(NamedTuple):
    """One focal plane at one time: all its channels, or one."""

    t: int = 0
    z: int = 0
    channel: int | None = None


class Band(NamedTuple):
    page: Page
    level: int
    top: int
    rows: int


@dataclass(frozen=True)
class Picture:
    size: Size
    dtype: np.dtype[Any]
    kind: Kind
    channel_names: tuple[str, ...]
    read: Callable[[Band, int | None], _native.Pixels]  # onto that GPU, or the host
    band_rows: int = USUAL_BAND_ROWS
    pixel_size: tuple[float, float] | None = None
    icc_profile: bytes | None = None
    is_kind_certain: bool = True
    # In patches of one value, as labels are, though nothing says so. None if only reading can tell.
    is_flat: bool | None = False
    are_channels_together: bool = False  # so that reading one costs as much as reading all
    orientation: int = 1
    frame: Frame = field(default_factory=Frame)
    palette: Sequence[Colour] = ()
    label_notes: Mapping[str, Any] = field(default_factory=dict)
    label_images: Mapping[str, Callable[[], "Picture"]] = field(default_factory=dict)
    depth: int = 1
    duration: int = 1
    spacings: Mapping[str, Spacing] = field(default_factory=dict)  # of Z and T
    magnification: float | None = None
    channel_colours: Sequence[Colour | None] = ()
    associated: Mapping[str, Callable[[], "Picture"]] = field(default_factory=dict)
    # A slide's levels for a page, each with its downsample.
    stored_levels: Callable[[Page], list[tuple[_native.Level, float]]] | None = None

    @property
    def is_rgb(self) -> bool:
        return self.kind is Kind.RGB and self.dtype in (np.uint8, np.uint16)

    @property
    def fits_jpeg(self) -> bool:
        count = len(self.channel_names)
        return self.dtype == np.uint8 and (count == 1 or (count == 3 and self.is_rgb))

    @property
    def is_photograph(self) -> bool:
        """Only such a picture is compressed with loss, unless the user asks."""
        return self.is_rgb and self.is_kind_certain and self.fits_jpeg and not self.is_flat

    @property
    def may_hold_labels(self) -> bool:
        return self.kind is Kind.LABELS or bool(self.is_flat)

    def of_kind(self, kind: Kind) -> "Picture":
        count, names = len(self.channel_names), self.channel_names
        kind.check_fits(count, "the image")
        if names == default_channel_names(count, self.kind):
            names = default_channel_names(count, kind)
        return replace(self, kind=kind, is_kind_certain=True, is_flat=False, channel_names=names)

    def with_channel_names(self, names: Sequence[str]) -> "Picture":
        if len(names) != (count := len(self.channel_names)):
            raise ValueError(f"there are {count} channel(s), but {len(names)} channel_names")
        named = replace(self, channel_names=tuple(names))
        if self.kind is Kind.LABELS:
            return named
        kind = infer_kind(names, self.channel_colours, self.dtype.str).kind
        return named if kind is self.kind else replace(named, kind=kind, is_kind_certain=True)

    def whole(self) -> Rows:
        return to_numpy(self.read(Band(Page(), 0, 0, self.size[1]), None))[0]


def _on_host(array: Any) -> NDArray[Any]:
    if hasattr(array, "__cuda_array_interface__"):
        import cupy

        return cupy.asnumpy(cupy.asarray(array))
    return np.asarray(array)


def _bytes_on_gpu(array: Any, gpu: int) -> _native.Pixels:
    import cupy

    rows = cupy.ascontiguousarray(cupy.asarray(array), np.uint8)
    height, width, channels = (*rows.shape, 1)[:3]
    pixels = _native.borrow_from_gpu(rows, rows.data.ptr, (1, height, width, channels))
    return pixels if pixels.device == gpu else pixels.copy_to(gpu)


def of_array(array: Any) -> Picture:
    shape = tuple(getattr(array, "shape", ()))
    if len(shape) not in (2, 3) or 0 in shape:
        raise ValueError(
            f"an image must be an array of (height, width) or (height, width, channels), "
            f"not {type(array).__name__} of shape {shape}"
        )
    given = _on_host(array[:1, :1]).dtype
    if given.kind not in "biuf" or given.itemsize > 8:
        raise ValueError(f"samples of type {given} cannot be written")
    dtype = np.dtype(np.uint8) if given.kind == "b" else given.newbyteorder("=")

    def read(band: Band, gpu: int | None) -> _native.Pixels:
        rows = array[band.top : band.top + band.rows]
        if band.page.channel is not None and len(shape) == 3:
            rows = rows[..., band.page.channel]
        if gpu is not None and hasattr(rows, "__cuda_array_interface__"):
            return _bytes_on_gpu(rows, gpu)
        pixels = _native.Pixels(np.require(np.atleast_3d(_on_host(rows))[None], dtype, ["C", "W"]))
        return pixels if gpu is None else pixels.copy_to(gpu)

    count = shape[2] if len(shape) == 3 else 1
    is_colour = (count, dtype.name) in ((3, "uint8"), (4, "uint8"), (3, "uint16"))
    kind = Kind.LABELS if given.kind == "b" else Kind.RGB if is_colour else Kind.NUMBERS
    chunk = getattr(array, "chunksize", None) or getattr(array, "chunks", None) or (1,)
    return Picture(
        (shape[1], shape[0]),
        dtype,
        kind,
        default_channel_names(count, kind),
        read,
        is_flat=None if count == 1 and given.kind in "iu" else False,
        are_channels_together=len(shape) == 3 and chunk[-1] == count,
    )
