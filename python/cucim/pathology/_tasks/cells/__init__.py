"""Finding the cells of many slides."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from cucim._gpu.arrays import cp
from cucim._jobs import Outcome, Running, run_task
from cucim._slides.view import Channels
from cucim.pathology._models.model import Model
from cucim.pathology._regions.channels import channel_list
from cucim.pathology._regions.frames import Sampling
from cucim.pathology._regions.mask_choice import MaskChoice
from cucim.pathology._tasks.cutting import Named, Selection, Slides


def cells(
    slides: Slides,
    output: Named,
    model: Named | Callable[..., Any] | None = None,
    *,
    format: str = "parquet",
    channel: str | int | None = None,
    min_area: float = 8.0,
    threshold: float | None = None,
    ring: float = 0.0,
    properties: Iterable[str] = (),
    class_names: Sequence[str] | None = None,
    tile_size: int | None = None,
    margin: int = 64,
    mpp: float | None = None,
    mpp_tolerance: float = 0.05,
    resample: str = "bilinear",
    slide_mpp: float | None = None,
    override_mpp: float | None = None,
    series: int | str | None = None,
    kind: str | None = None,
    channels: Channels | None = None,
    mask: Any = "auto",
    mask_classes: Iterable[str] | str | None = None,
    mask_origin: str | None = None,
    keep_pen: bool = False,
    max_blur: float | None = None,
    skip_damaged: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> list[Outcome]:
    """Find, outline and measure the cells of every slide, as ``cucim cells`` does.

    Each slide gets the file ``cells/NAME.parquet`` in the folder `output`. Call it again to go on
    where it stopped. The parameters that are not listed here are those of `extract`. This needs the
    extra ``objects``.

    Parameters
    ----------
    model
        A function from a tile to its labels, as `find_objects` takes it; or its name, as
        ``package.module:name``. The default is the built-in detector of nuclei.
    format
        ``"parquet"``, ``"geojson"`` for QuPath, or without outlines ``"csv"`` or ``"h5ad"``.
    channel, min_area, threshold
        For the built-in detector: the channel in which nuclei are bright, unless the slide is H&E;
        the least area in square micrometres; and a threshold in place of the fitted one.
    ring
        Also measure each channel in a ring of so many micrometres around each cell.
    properties, class_names
        As in `find_objects`. The area, the axes, the eccentricity and the means are always there.
    tile_size, margin
        As in `find_objects`. Tiles are 4096 pixels wide for the detector, and 2048 for a model.
    mask
        A cell counts if its centre lies in it. ``"auto"`` is the tissue, or with `channel` the
        whole slide.
    skip_damaged
        Whether to leave out the tiles that cannot be read, instead of failing their slide.

    Returns
    -------
    For each slide, a named tuple ``(slide, name, files, patches, error)``, in which `patches` is
    the number of cells.

    Examples
    --------
    >>> outcomes = cells("slides", "cells", format="geojson")
    """
    from .task import Cells, Detecting

    running = Running(device, workers, scheduler, progress)
    if str(device).lower().startswith("cuda"):
        cp.cuda  # noqa: B018 (reading needs no CuPy, but segmenting does)
    if model is not None and (channel is not None or threshold is not None):
        raise ValueError("channel and threshold are for the built-in detector")
    if isinstance(mask, str) and mask == "auto":
        mask = "tissue" if channel is None else "none"
    choice = MaskChoice.of(mask, mask_classes, mask_origin, keep_pen, max_blur)
    selection = Selection(choice, series, override_mpp, skip_damaged, kind)
    detecting = Detecting(
        format,
        None if channel is None else str(channel),
        min_area,
        threshold,
        ring,
        (4096 if model is None else 2048) if tile_size is None else tile_size,
        margin,
        channel_list(channels),
        ([properties] if isinstance(properties, str) else list(properties)) or None,
        list(class_names) if class_names else None,
    )
    entries, sampling = (
        selection.entries(slides, output),
        Sampling(mpp, slide_mpp, mpp_tolerance, resample),
    )
    task = Cells(selection, sampling, detecting, None if model is None else Model(model))
    return run_task(task, entries, Path(output), running)
