"""From slides to the features that a model gives their patches."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cucim._jobs import Outcome, Running, run_task
from cucim._slides.view import Channels
from cucim.pathology._models.model import Model
from cucim.pathology._regions.channels import channel_list
from cucim.pathology._regions.frames import Sampling
from cucim.pathology._regions.mask_choice import MaskChoice
from cucim.pathology._regions.patches import Patching
from cucim.pathology._tasks.cutting import Named, Selection, Slides
from cucim.pathology._tasks.surveys import EarlySurveys


def embed(
    slides: Slides,
    output: Named,
    model: Named | Callable[..., Any],
    size: int | None = None,
    *,
    mpp: float | None = None,
    mpp_tolerance: float = 0.05,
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
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    pool: str | None = None,
    weights: Named | None = None,
    trust_code: bool = False,
    precision: str = "auto",
    batch_size: int = 256,
    layout: str = "trident",
    skip_damaged: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> list[Outcome]:
    """Save an embedding for every patch of every slide, as ``cucim embed`` does.

    Each slide gets the file ``features/NAME.h5`` in the folder `output`. Call it again to go on
    where it stopped. The parameters that are not listed here are those of `extract`.

    Parameters
    ----------
    model
        A callable that turns a tensor of shape (N, channels, size, size) into one of shape (N, D).
        A PyTorch module is moved to the device and put in evaluation mode. It may also be a name
        that ``cucim models`` lists, such as ``"uni"``; a timm name; ``hf-hub:OWNER/NAME`` or a
        folder, in timm's or transformers' format; a ``.pt2`` file from ``torch.export``; or
        ``package.module:name`` for a model, or a function that returns one.
    weights
        A file or a folder with the model's weights, in place of downloading them.
    trust_code
        Whether a model in transformers' format may run code of its own.
    size, mpp, mean, std
        The side of a patch, the size of its pixels, and the numbers that normalise pixels from 0
        to 1. They come from the model's recipe or record, as do any resizing and cropping. A
        callable that has neither gets 224, full resolution and ImageNet's numbers. For a library's
        architecture with weights of your own, you must give `mean` and `std`.
    pool
        Which features to keep: the model's ``"output"``, its ``"class"`` token, the ``"mean"`` of
        its patch tokens, or ``"class+mean"``. The default is what its authors use.
    precision
        ``"float32"``, or ``"float16"`` or ``"bfloat16"`` for mixed precision. ``"auto"`` is
        float32 on the CPU, and on a GPU the fastest way that agrees with float32.
    batch_size
        The number of patches that the model gets at once.
    layout
        ``"trident"`` writes ``features`` and ``coords``. ``"clam"`` writes the same into
        ``h5_files``, and the features alone into ``pt_files``.
        ``"stamp"`` writes ``feats`` in float16, and ``coords`` in micrometres.

    Returns
    -------
    For each slide, a named tuple ``(slide, name, files, patches, error)``.

    Examples
    --------
    >>> outcomes = embed("slides", "embeddings", "uni")
    """
    running, surveys = Running(device, workers, scheduler, progress), EarlySurveys()
    choice = MaskChoice.of(mask, mask_classes, mask_origin, keep_pen, max_blur)
    selection = Selection(choice, series, override_mpp, skip_damaged, kind)
    entries = selection.entries(slides, output)
    with surveys.being_made(selection, entries, Path(output), running):
        from cucim.pathology._batches.tensors import torch
        from cucim.pathology._models.encoder import Encoder

        from .task import Embedding

        loaded = Model(model, weights, trust_code)
        if layout == "stamp" and (recipe := loaded.described().recipe):
            pool = pool or next(iter(recipe.stamp_names), None)
        encoder = Encoder.of(loaded, size=size, mpp=mpp, mean=mean, std=std, pool=pool)
    if device == "auto" and not (scheduler or torch.cuda.is_available()):
        running = replace(running, device="cpu")
    sampling = Sampling(encoder.spec.mpp, slide_mpp, mpp_tolerance, resample)
    grid = overlap, min_tissue, pad
    patching = Patching(encoder.spec.size, sampling, *grid, channel_list(channels))
    writing = precision, layout, batch_size
    task = Embedding(selection, patching, encoder, *writing, len(entries), mpp is not None, surveys)
    return run_task(task, entries, Path(output), running)
