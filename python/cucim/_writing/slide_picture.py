"""A slide as a picture to write. Nothing of it is left out unless the user has chosen so."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.exchange import to_numpy
from cucim._slides.kinds import Kind
from cucim._slides.reader import SlideReader
from cucim._slides.stores.sampling import spread
from cucim._slides.view import View
from cucim._writing.containers import Container
from cucim._writing.halving import Flatness
from cucim._writing.picture import USUAL_BAND_ROWS, Band, Page, Picture

_MOST_BAND_ROWS, _MOST_DECODES_OF_TILE = 1024, 4
_WINDOWS, _WINDOW_SIDE = 64, 128
_MOST_CLASSES = 256  # in a mask that was saved in colour


def of_slide(
    slide: SlideReader, workers: int, plane: dict[str, int], container: Container
) -> Picture:
    """Raises ValueError if `container` has no place for a part of the slide."""
    path, found = slide.described.path, slide.slide
    choice = "CuImage(path, series=...) or --series"
    if found.other_series:
        raise ValueError(
            f"{path} has other series too, such as {found.other_series[0]!r}, and an output holds "
            f"one; choose each in turn with {choice}"
        )
    is_chosen = slide.address and slide.address.series is not None
    if found.label_images and not (container.holds_label_images or is_chosen):
        raise ValueError(
            f"{path} has label images, which only OME-Zarr can keep; write that, or choose the "
            f"image (0) and each of its label images in turn with {choice}"
        )
    if found.indexed:  # the numbers and their palette together lose nothing
        found = replace(found.indexed(), kind=Kind.LABELS, is_kind_certain=False)
        picture = _picture(slide.showing(found), workers, plane, container.axes)
        return replace(picture, pixel_size=slide.described.pixel_size)
    picture = _picture(slide, workers, plane, container.axes)
    if slide.address and slide.address.kind:
        return picture
    indices = slide.plane_indices(plane)
    if picture.kind is Kind.NUMBERS and len(picture.channel_names) == 1:
        windows = _windows(slide.view(indices, None, channels=0))
        return replace(picture, is_flat=Flatness().count(windows).is_flat)
    return replace(picture, is_flat=picture.is_photograph and is_mask_in_colour(slide, indices))


def is_mask_in_colour(slide: SlideReader, indices: dict[str, int]) -> bool:
    """Of an 8-bit RGB image. The user's word that it is RGB settles it."""
    if (slide.address and slide.address.kind) or slide.slide.levels[0].is_jpeg_of_any_kind:
        return False
    windows = _windows(slide.view(indices, None, channels=range(3)))
    return 1 < len(np.unique(windows)) <= _MOST_CLASSES and Flatness().count(windows).is_flat


def _windows(view: View) -> NDArray[Any]:
    """Samples from all over the image, with one number for each pixel."""
    size = np.minimum(view.level.size, _WINDOW_SIDE)
    across, down = view.level.size // size
    corners = np.array([divmod(it, across)[::-1] for it in spread(range(across * down), _WINDOWS)])
    pixels = view.reader(corners * size, tuple(size), len(corners)).next()
    assert pixels
    windows = to_numpy(pixels)
    return windows[..., 0] if windows.shape[-1] == 1 else windows @ (1 << 16, 1 << 8, 1)


def _kept_axes(slide: SlideReader, named: set[str], holds: str) -> dict[str, int]:
    """The lengths of the axes that are written whole."""
    stack = slide.slide.stack
    unnamed = {it: n for it, n in (stack.lengths() if stack else {}).items() if it not in named}
    for axis, length in unnamed.items():
        if length > 1 and axis not in holds:
            raise ValueError(
                f"{slide.described.path} has {length} planes along {axis}, and this format holds "
                f"one; choose it with {axis}=0 or --plane {axis}=0, or write OME-TIFF or OME-Zarr"
            )
    return unnamed


def _band_rows(level: _native.Level) -> int:
    """Bands end where the slide's tiles do, so that none is decoded twice; or, if tall, seldom."""
    rows = level.decoded_size[1]
    if all(level.tile_size) and rows > _MOST_BAND_ROWS:
        return max(_MOST_BAND_ROWS, -(-rows // _MOST_DECODES_OF_TILE))
    return rows * max(1, USUAL_BAND_ROWS // rows)


def _picture(slide: SlideReader, workers: int, plane: dict[str, int], holds: str) -> Picture:
    """`holds` has the letters of the axes that the output can hold."""
    described, found, named = slide.described, slide.slide, slide.plane_indices(plane)
    kept, names = _kept_axes(slide, set(named), holds), described.stored_channel_names

    def indices(page: Page) -> dict[str, int]:
        return {axis: page.z if axis == "Z" else page.t for axis in kept} | named

    def view(page: Page, level: int, gpu: int | None = None) -> View:
        # A read that names no channels would turn grey into RGBA.
        channels = range(len(names)) if page.channel is None else page.channel
        return slide.view(indices(page), gpu, level, channels=channels)

    def read(band: Band, gpu: int | None) -> _native.Pixels:
        level, corner = view(band.page, band.level).level, np.array([[0, band.top]])
        size = level.size[0], band.rows
        pixels = _native.Reader(level, corner, size, gpu, workers=workers).next()
        assert pixels
        return pixels

    def stored_levels(page: Page) -> list[tuple[_native.Level, float]]:
        numbers = range(len(slide.levels_at(indices(page))))
        return [(view(page, n).level, described.downsamples[n]) for n in numbers]

    def side_picture(name: str) -> Picture:
        return _picture(slide.side_image(name), workers, {}, "")

    def label_picture(name: str) -> Picture:
        labels = slide.showing(found.label_images[name]())
        lengths = labels.slide.stack.lengths() if labels.slide.stack else {}
        return _picture(labels, workers, {it: n for it, n in named.items() if it in lengths}, holds)

    return Picture(
        described.level_sizes[0],
        np.dtype(described.typestr),
        described.kind,
        names,
        read,
        _band_rows(found.levels[0]),
        described.pixel_size,
        found.icc_profile(),
        is_kind_certain=described.is_kind_certain,
        are_channels_together=found.levels[0].plane_count == 1,
        orientation=described.orientation,
        frame=found.frame,
        palette=found.palette,
        label_notes=found.label_notes,
        label_images={name: functools.partial(label_picture, name) for name in found.label_images},
        depth=kept.get("Z", 1),
        duration=kept.get("T", 1),
        spacings={axis: it for axis in kept if (it := described.spacings.get(axis)) and it.unit},
        magnification=described.magnification,
        channel_colours=[colour for _, colour in described.channel_colours],
        associated={
            name: functools.partial(side_picture, name)
            for name in sorted(described.associated_images)
        },
        stored_levels=stored_levels,
    )
