"""Cutting slides into patch files."""

import os
from collections.abc import Iterable
from pathlib import Path

from cucim.pathology._runner import Outcome, run_task
from cucim.pathology._runner.inputs import find_slides

from .parameters import Parameters
from .task import Extraction

Named = str | os.PathLike[str]


def extract(
    slides: Iterable[Named] | Named,
    output: Named,
    size: int = 256,
    *,
    mpp: float | None = None,
    slide_mpp: float | None = None,
    override_mpp: float | None = None,
    series: int | str | None = None,
    overlap: int = 0,
    mask: Named = "tissue",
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
    size, mpp, slide_mpp, overlap, min_tissue
        As in `patch_grid`.
    override_mpp, series
        The true size of a level-0 pixel, and the scene to read, as in ``CuImage``.
    mask
        ``"tissue"``, ``"none"``, a GeoJSON file, or a folder with ``NAME.geojson`` for each slide.
    format, shard_size, jpeg_quality
        ``"hdf5"`` writes one file for each slide. ``"webdataset"`` writes shards of `shard_size`
        patches, which are PNG pictures unless a `jpeg_quality` is given.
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
    """
    parameters = Parameters.from_options(
        size=size,
        mpp=mpp,
        slide_mpp=slide_mpp,
        override_mpp=override_mpp,
        series=series,
        overlap=overlap,
        mask=os.fspath(mask),
        min_tissue=min_tissue,
        format=format,
        shard_size=shard_size,
        jpeg_quality=jpeg_quality,
    )
    listed = [slides] if isinstance(slides, str | os.PathLike) else slides
    entries = find_slides((os.fspath(it) for it in listed), parameters.mask, series, override_mpp)
    task = Extraction(parameters, skip_damaged)
    return run_task(task, entries, Path(output), device, workers, scheduler, progress)
