"""Laying one slide over another."""

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np

from cucim._slides.devices import Device, best_gpu
from cucim._slides.point_map import Points
from cucim._slides.reader import SlideReader
from cucim._slides.registration_file import RegistrationFile
from cucim._slides.warping import PixelGrid, Warp
from cucim.pathology._door import SlideLike, as_slide
from cucim.pathology._regions.slides import on_host

from .aligning import align, check_model
from .pictures import Section
from .registration import Registration, Side
from .threads import in_threads

_THINNEST = 0.01  # the breadth of a set of landmarks, as a share of its length


def register(
    fixed: SlideLike,
    moving: SlideLike,
    *,
    model: str = "elastic",
    landmarks: tuple[Any, Any] | None = None,
    fixed_channel: int | str | None = None,
    moving_channel: int | str | None = None,
    device: Device | str = "auto",
) -> Registration:
    """Find how the slide `moving` lies on the slide `fixed`.

    It finds any rotation, a mirrored section, another pixel size, partial overlap and another
    stain. If the two show the same section, it goes on down to full resolution. It raises
    `RegistrationError` if they do not seem to show the same tissue.

    Parameters
    ----------
    model
        ``"rigid"`` only turns, mirrors and shifts, and finds the scale if a pixel size is unknown.
        ``"affine"`` also stretches. ``"elastic"`` adds a smooth field that does not fold.
    landmarks
        Three or more level-0 (x, y) on the fixed slide, and the same spots on the moving one.
        They take the place of the search. If the tissue does not agree, the result is the affine
        or rigid fit to the landmarks alone, with a warning.
    fixed_channel, moving_channel
        The channel that shows nuclei, by name or number. By default it is the one called DAPI,
        Hoechst or the like. Bright-field slides need none.
    device
        Where the slides are decoded and warped: ``"auto"`` takes a GPU if there is one.

    Examples
    --------
    >>> registration = register("he.svs", "ihc.svs")
    >>> patch = registration.warped.read_region((1000, 2000), (256, 256))
    """
    check_model(model)
    points, gpu = None if landmarks is None else _checked(landmarks), best_gpu(device)
    slides = (as_slide(fixed), fixed_channel), (as_slide(moving), moving_channel)
    first, second = in_threads(lambda it: Section.of(it[0], it[1], gpu), slides)
    return registration_of(first, second, model, points)


def registration_of(
    fixed: Section, moving: Section, model: str, landmarks: tuple[Points, Points] | None = None
) -> Registration:
    transform, score, agreement = align(fixed, moving, model, landmarks)
    sides = Side.of(fixed.full.slide), Side.of(moving.full.slide)
    warp = Warp(PixelGrid.of(fixed.full.slide.described), transform)
    return Registration(warp, *sides, score, agreement)


def load_registration(
    path: str | os.PathLike[str], *, fixed: SlideLike | None = None, moving: SlideLike | None = None
) -> Registration:
    """What `Registration.save` or ``cucim register`` wrote.

    Points can be carried across without the slides. Those are opened when they are needed, from
    where they were or from the same place relative to the file. Give them if they are elsewhere.

    Examples
    --------
    >>> points = load_registration("ihc.npz").to_fixed([[1000, 2000]])
    """
    saved, file = RegistrationFile.read(path), os.fspath(Path(path).absolute())

    def side(given: SlideLike | None, reference: Any, size: Any) -> Side:
        if given is None:
            return Side(tuple(size), functools.partial(SlideReader.open_referred, reference, file))
        if (found := Side.of(as_slide(given))).size != tuple(size):
            raise ValueError(f"{path} is for a slide of {tuple(size)} pixels, not of {found.size}")
        return found

    first = side(fixed, saved.fixed, saved.warp.grid.level_sizes[0])
    second = side(moving, saved.moving, saved.moving_size)
    return Registration(saved.warp, first, second, saved.score, saved.agreement)


def _checked(landmarks: tuple[Any, Any]) -> tuple[Points, Points]:
    both = [on_host(it).astype(np.float64) for it in landmarks]
    shapes = [it.shape for it in both]
    if len(both) != 2 or shapes[0] != shapes[1] or shapes[0][1:] != (2,) or len(both[0]) < 3:
        raise ValueError(f"landmarks must be two arrays of (N, 2) with N at least 3, not {shapes}")
    for points in both:
        if not np.isfinite(points).all():
            raise ValueError("landmarks must be finite")
        length, breadth = np.linalg.svd(points - points.mean(0), compute_uv=False)
        if breadth <= _THINNEST * length:
            raise ValueError("the landmarks lie along one line, which leaves the rest unknown")
    return both[0], both[1]
