"""Cutting slides into patch files."""

from collections.abc import Iterable
from pathlib import Path

from cucim._jobs import Outcome, run_task
from cucim.pathology._tasks.cutting import Named, class_choice, mask_choice

from .parameters import Parameters
from .task import Extraction


def extract(
    slides: Iterable[Named] | Named,
    output: Named,
    size: int = 256,
    *,
    mpp: float | None = None,
    mpp_tolerance: float = 0,
    resample: str = "bilinear",
    slide_mpp: float | None = None,
    override_mpp: float | None = None,
    series: int | str | None = None,
    overlap: int = 0,
    pad: bool = False,
    mask: Named = "tissue",
    mask_classes: Iterable[str] | str | None = None,
    mask_origin: str | None = None,
    keep_pen: bool = False,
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
    override_mpp, series
        The true size of a level-0 pixel, and the scene to read, as in ``CuImage``.
    mask
        ``"tissue"``, ``"none"``, a file of annotations or a label image, or a folder with such a
        file named after each slide.
    mask_classes, mask_origin
        The `classes` and the `origin` of the annotations, as in `read_annotations`.
    keep_pen
        Whether pen marks count as tissue.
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
    parameters = Parameters(
        size=size,
        mpp=mpp,
        mpp_tolerance=mpp_tolerance,
        resample=resample,
        slide_mpp=slide_mpp,
        override_mpp=override_mpp,
        series=series,
        overlap=overlap,
        pad=pad,
        mask=mask_choice(mask),
        mask_classes=class_choice(mask_classes),
        mask_origin=mask_origin,
        keep_pen=keep_pen,
        min_tissue=min_tissue,
        format=format,
        shard_size=shard_size if format == "webdataset" else None,
        jpeg_quality=jpeg_quality,
    )
    task, entries = Extraction(parameters, skip_damaged), parameters.entries(slides)
    return run_task(task, entries, Path(output), device, workers, scheduler, progress)
