"""Cutting slides into patch files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cucim._jobs import Outcome, Running, run_task
from cucim._slides.view import Channels
from cucim.pathology._regions.channels import channel_list
from cucim.pathology._regions.frames import Sampling
from cucim.pathology._regions.mask_choice import MaskChoice
from cucim.pathology._regions.patches import Patching
from cucim.pathology._tasks.cutting import Named, Selection, Slides

from .task import Extraction
from .writers import Packing


def extract(
    slides: Slides,
    output: Named,
    size: int = 256,
    *,
    mpp: float | None = None,
    mpp_tolerance: float = 0,
    resample: str = "bilinear",
    slide_mpp: float | None = None,
    override_mpp: float | None = None,
    series: int | str | None = None,
    kind: str | None = None,
    overlap: int = 0,
    pad: bool = False,
    channels: Channels | None = None,
    mask: Any = "tissue",
    mask_classes: Iterable[str] | str | None = None,
    mask_origin: str | None = None,
    keep_pen: bool = False,
    max_blur: float | None = None,
    min_tissue: float = 0.25,
    format: str = "hdf5",
    shard_size: int = 4096,
    jpeg_quality: int | None = None,
    skip_damaged: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> list[Outcome]:
    """Cut slides into patches and save them in the folder `output`, as ``cucim extract`` does.

    Call it again to go on where it stopped. A slide that fails does not stop the others: look at
    the `error` of each outcome.

    Parameters
    ----------
    slides
        Paths of slides, of folders that hold slides, or of CSV lists.
    size, mpp, mpp_tolerance, slide_mpp, overlap, pad, min_tissue
        As in `patch_grid`.
    resample
        How pixels are resized to `mpp`, as in ``CuImage.read_region``.
    override_mpp, series, kind
        The true size of a level-0 pixel, the scene to read, and what its values mean, as in
        ``CuImage``.
    channels
        The channels to use, by name or by number. By default all are used, matched by their names
        and in the order of the first slide that has them.
    mask
        As in `patch_grid`.
    mask_classes, mask_origin
        The `classes` and the `origin` of the annotations, as in `read_annotations`.
    keep_pen, max_blur
        As in `tissue_mask`. Blurred tissue is left out of any `mask`.
    format, shard_size, jpeg_quality
        ``"hdf5"`` writes one file for each slide. ``"webdataset"`` writes shards of `shard_size`
        patches, which are PNG pictures unless a `jpeg_quality` is given. ``"coords"`` writes
        HDF5 files with the coordinates alone.
    skip_damaged
        Whether to leave out damaged patches, instead of failing their slide.
    device
        ``"cpu"``, ``"cuda"``, ``"cuda:N"``, or ``"auto"`` for a GPU if there is one.
    workers, scheduler
        The number of local Dask workers to start, or the address of a Dask cluster to use.
    progress
        Whether to print a line for each slide, and a progress bar in a terminal.

    Returns
    -------
    For each slide, a named tuple ``(slide, name, files, patches, error)``.

    Examples
    --------
    >>> outcomes = extract("slides", "patches", 256, mpp=0.5)
    """
    running = Running(device, workers, scheduler, progress)
    sampling = Sampling(mpp, slide_mpp, mpp_tolerance, resample)
    choice = MaskChoice.of(mask, mask_classes, mask_origin, keep_pen, max_blur)
    task = Extraction(
        Selection(choice, series, override_mpp, skip_damaged, kind),
        Patching(size, sampling, overlap, min_tissue, pad, channel_list(channels)),
        Packing(format, shard_size if format == "webdataset" else None, jpeg_quality),
    )
    return run_task(task, task.selection.entries(slides, output), Path(output), running)
