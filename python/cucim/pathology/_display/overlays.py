"""Scores and classes, in colours over a picture of the slide."""

import colorsys
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from cucim._jobs import Outcome
from cucim._slides.display import displayable
from cucim._slides.exchange import to_numpy
from cucim._slides.kinds import Kind
from cucim._slides.reader import SlideReader
from cucim._slides.thumbnails import read_thumbnail
from cucim._text import printable
from cucim.pathology._door import as_slide, is_slide_like
from cucim.pathology._regions.labels import label_picture
from cucim.pathology._regions.slides import extent_of, on_host
from cucim.pathology._saved import SavedPatches, is_saved

Picture8 = NDArray[np.uint8]

_BLUE_TO_RED = np.array([(40, 60, 170), (70, 190, 220), (250, 225, 70), (200, 20, 30)])
_GOLDEN_TURN = 0.381966  # between the hues of classes, which keeps any number of them apart
_LINE, _BAR, _KEY_WIDTH, _LEAST_BAR_HEIGHT = 18, 14, 80, 90


def heat_map_overlay(
    slide: Any,
    heat: Any,
    *,
    limits: tuple[float, float] | None = None,
    opacity: float = 0.5,
    scale: str = "linear",
    colour_bar: bool = False,
) -> Picture8:
    """An RGB picture of the slide under a `heat_map`, which runs from blue to red.

    Parameters
    ----------
    slide
        As in `heat_map`.
    heat
        One map from `heat_map`. Of the maps of several classes, choose one as ``heat[..., n]``.
    limits
        The scores that are drawn blue and red. The default is the lowest and the highest.
    opacity
        How much the colours cover the slide, from 0 to 1.
    scale
        ``"linear"``; or ``"percentile"``, which colours each score by the share that are lower.
        That suits attention, where a few patches have nearly all the weight.
    colour_bar
        Whether to add a bar with the scores of the colours, on the right.

    Examples
    --------
    >>> Image.fromarray(heat_map_overlay("slide.svs", heat, scale="percentile")).save("heat.jpg")
    """
    slide = SavedPatches.of(slide).open() if is_saved(slide) else as_slide(slide)
    heat = on_host(heat).astype(float)
    if heat.ndim != 2 or not heat.size:
        raise ValueError(
            f"a heat map must be a 2-D array, and this has shape {heat.shape}; "
            "of several classes, choose one as heat[..., n]"
        )
    if limits is not None and not limits[0] < limits[1]:
        raise ValueError(f"limits must be a lower and a higher score, not {limits}")
    if scale not in ("linear", "percentile"):
        raise ValueError(f"scale must be 'linear' or 'percentile', not {scale!r}")
    picture = _picture_of(slide, max(heat.shape))
    if picture.shape[:2] != heat.shape:
        raise ValueError(f"a heat map of shape {heat.shape} does not span {slide.described.path}")
    known = np.isfinite(heat)
    scores = heat[known].clip(*limits) if limits else heat[known]
    stops, shares = _stops(scores, limits, scale)
    picture[known] = _blended(picture[known], _ramp(np.interp(scores, stops, shares)), opacity)
    return _with_bar(picture, stops, shares) if colour_bar and known.any() else picture


def _stops(scores: NDArray[Any], limits: Any, scale: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Some scores in rising order, and how far each is along the colours."""
    values, counts = np.unique(scores, return_counts=True)
    if scale == "linear" and limits:
        return np.array(limits), np.array([0, 1])
    if len(values) < 2:
        return np.append(values, 0)[:1], np.array([0.5])
    if scale == "linear":
        return values[[0, -1]], np.array([0, 1])
    ranks = np.cumsum(counts) - counts / 2
    return values, (ranks - ranks[0]) / np.ptp(ranks)


def _ramp(shares: NDArray[Any]) -> NDArray[np.float64]:
    places = np.linspace(0, 1, len(_BLUE_TO_RED))
    return np.stack([np.interp(shares, places, it) for it in _BLUE_TO_RED.T], axis=-1)


def _with_bar(picture: Picture8, stops: NDArray[Any], shares: NDArray[Any]) -> Picture8:
    whole, pen, left = _with_key(picture, _KEY_WIDTH, _LEAST_BAR_HEIGHT)
    top, bottom = _LINE // 2, whole.height - _LINE // 2
    for y, colour in enumerate(np.rint(_ramp(np.linspace(1, 0, bottom - top))).astype(int), top):
        pen.line([left, y, left + _BAR, y], tuple(colour))
    for share in np.linspace(0, 1, 5):
        place = left + _BAR + 4, bottom - share * (bottom - top)
        pen.text(place, f"{np.interp(share, shares, stops):.3g}", "black", _font(), anchor="lm")
    return np.array(whole)


def prediction_overlay(
    slide: Any,
    prediction: Any = None,
    *,
    class_names: Sequence[str] | None = None,
    size: int = 1024,
    opacity: float = 0.5,
) -> Picture8:
    """An RGB picture of the slide with a colour for each class but 0, and a key to their names.

    Parameters
    ----------
    slide, prediction
        An outcome of `predict` alone. Or a slide, and a picture that spans it at any resolution:
        classes, or probabilities with a channel for each class, as an array or as a file.
    class_names
        The name of each class, from 0. With none, there is no key.
    size, opacity
        The picture's longer side, at most; and how much the colours cover it, from 0 to 1.

    Examples
    --------
    >>> Image.fromarray(prediction_overlay("slide.svs", "classes.tif")).save("classes.jpg")
    """
    if isinstance(slide, Outcome):
        if slide.error:
            raise ValueError(f"{slide.name} has no prediction: {slide.error}")
        state = json.loads((Path(slide.files[0]).parents[1] / "prediction.json").read_bytes())
        options, prediction = state["parameters"], slide.files[0]
        class_names = class_names or options["class_names"]
        slide = SlideReader.open(slide.slide, options["series"], kind=options["kind"])
    slide = as_slide(slide)
    stored = as_slide(prediction) if is_slide_like(prediction) and not _is_png(prediction) else None
    if (
        stored
        and stored.described.typestr[1] == "f"
        and len(stored.described.stored_channel_names) > 1
    ):
        prediction = to_numpy(read_thumbnail(stored, (size, size), None))[0]
    if not is_slide_like(prediction) and (prediction := on_host(prediction)).ndim == 3:
        prediction = prediction.argmax(axis=-1)
    classes = label_picture(prediction, extent_of(slide), slide.described.path, False)
    if isinstance(classes, SlideReader):
        classes = to_numpy(read_thumbnail(classes.of_kind(Kind.LABELS), (size, size), None))[
            0, ..., 0
        ]
    return class_overlay(_picture_of(slide, size), classes, class_names or (), opacity)


def _is_png(path: Any) -> bool:
    return str(path).lower().endswith(".png")


def class_overlay(
    thumbnail: Picture8,
    classes: NDArray[Any],
    names: Sequence[str],
    opacity: float = 0.5,
    ignored: int = 0,
) -> Picture8:
    """`classes` spans the thumbnail, at any resolution."""
    picture = np.array(np.broadcast_to(thumbnail, (*thumbnail.shape[:2], 3)))
    pairs = zip(picture.shape, classes.shape, strict=False)
    classes = classes[np.ix_(*(((np.arange(a) + 0.5) * b / a).astype(int) for a, b in pairs))]
    is_drawn = (classes != 0) & (classes != ignored)
    present = np.unique(classes)
    colours = np.array([_colour_of(it) for it in present.tolist()], np.uint8)
    painted = _blended(picture, colours.take(present.searchsorted(classes), axis=0), opacity)
    picture = np.where(is_drawn[..., None], painted, picture)
    if len(names) < 2:
        return picture
    shown = [printable(it)[:40] for it in names[1:]]
    width = 2 * _BAR + round(max(map(_font().getlength, shown))) + 8
    whole, pen, left = _with_key(picture, width, _LINE * len(names))
    for number, name in enumerate(shown, 1):
        y = _LINE * number - _LINE // 3
        pen.rectangle([left, y - _BAR // 2, left + _BAR, y + _BAR // 2], _colour_of(number))
        pen.text((left + _BAR + 4, y), name, "black", _font(), anchor="lm")
    return np.array(whole)


def _colour_of(number: float) -> tuple[int, ...]:
    """The first is green, which no usual stain is."""
    return tuple(round(255 * it) for it in colorsys.hsv_to_rgb(number * _GOLDEN_TURN % 1, 1, 0.9))


def _picture_of(slide: SlideReader, size: int) -> Picture8:
    shown = displayable(to_numpy(read_thumbnail(slide, (size, size), None))[0], slide.described)
    return np.array(np.broadcast_to(shown, (*shown.shape[:2], 3)))


def _blended(pixels: Picture8, colours: NDArray[Any], opacity: float) -> Picture8:
    if not 0 <= opacity <= 1:
        raise ValueError(f"opacity must be from 0 to 1, not {opacity}")
    share = np.float32(opacity)
    return np.asarray(np.rint(pixels * (1 - share) + colours * share), np.uint8)


def _with_key(picture: Picture8, width: int, height: int) -> tuple[Image.Image, Any, int]:
    """With a white strip on its right, a pen for it, and where in the strip to start."""
    rows, columns = picture.shape[:2]
    whole = Image.new("RGB", (columns + width, max(rows, height)), "white")
    whole.paste(Image.fromarray(picture))
    return whole, ImageDraw.Draw(whole), columns + 6


def _font() -> Any:
    return ImageFont.load_default(12)
