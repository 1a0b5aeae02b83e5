"""Quality control for a cohort."""

from pathlib import Path

from cucim._jobs import Outcome, Running, run_task
from cucim.pathology._regions.mask_choice import MaskChoice
from cucim.pathology._tasks.cutting import Named, Selection, Slides

from .task import Quality


def quality(
    slides: Slides,
    output: Named,
    *,
    max_blur: float = 1.5,
    slide_mpp: float | None = None,
    override_mpp: float | None = None,
    series: int | str | None = None,
    kind: str | None = None,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> list[Outcome]:
    """Measure each slide's tissue, pen, stain, focus and damage, as ``cucim qc`` does.

    The folder `output` gets ``qc.csv`` with a row for each slide, ``index.html`` with the cohort's
    outliers first, and each slide's masks as GeoJSON. A poor slide is reported and is no error.

    Parameters
    ----------
    slides
        Paths of slides, of folders that hold slides, or of CSV lists.
    max_blur
        Tissue counts as blurred above this, which is the width (sigma) in micrometres of the
        Gaussian that would blur a sharp scan as much.
    slide_mpp, override_mpp, series, kind, device, workers, scheduler, progress
        As in `extract`.

    Returns
    -------
    For each slide, a named tuple ``(slide, name, files, patches, error)``, in which `patches`
    counts the pieces of tissue.

    Examples
    --------
    >>> outcomes = quality("slides", "quality")
    """
    running = Running(device, workers, scheduler, progress)
    selection = Selection(
        MaskChoice.of("tissue", max_blur=max_blur), series, override_mpp, True, kind
    )
    task = Quality(selection, slide_mpp)
    return run_task(task, selection.entries(slides, output), Path(output), running)
