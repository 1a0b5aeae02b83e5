"""From slides to the features that a model gives their patches."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from cucim._jobs import Outcome, Running, run_task
from cucim._slides.view import Channels
from cucim.pathology._models.model import Model
from cucim.pathology._regions.channels import channel_list
from cucim.pathology._regions.frames import Sampling
from cucim.pathology._regions.mask_choice import MaskChoice
from cucim.pathology._regions.patches import Patching
from cucim.pathology._tasks.cutting import Named, Selection


def embed(
    slides: Iterable[Named] | Named,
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
    min_tissue: float = 0.25,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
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
        A PyTorch module is moved to the device and put in evaluation mode. It may also be a timm
        name, ``hf-hub:OWNER/NAME``, a folder in timm's format, a ``.pt2`` file from
        ``torch.export``, or ``package.module:function`` for a function that returns a model.
    size, mean, std
        The side of a patch, and the numbers that normalise pixels from 0 to 1. They come from the
        model's ``pretrained_cfg`` if it has one, and are otherwise 224 and ImageNet's. Patches are
        resized for a model that takes only one size.
    precision
        ``"float32"``, or ``"float16"`` or ``"bfloat16"`` for mixed precision. ``"auto"`` is
        float16 on a GPU and float32 on the CPU.
    batch_size
        The number of patches that the model gets at once.
    layout
        ``"trident"`` writes ``features`` and ``coords``, as TRIDENT and CLAM read them.
        ``"stamp"`` writes ``feats`` in float16, and ``coords`` in micrometres.

    Returns
    -------
    For each slide, a named tuple ``(slide, name, files, patches, error)``.

    Examples
    --------
    >>> outcomes = embed("slides", "embeddings", "resnet18.a1_in1k", mpp=0.5)
    """
    from cucim.pathology._batches.tensors import torch
    from cucim.pathology._models.encoder import Encoder

    from .task import Embedding, Encoding

    choice = MaskChoice.of(mask, mask_classes, mask_origin, keep_pen)
    selection = Selection(choice, series, override_mpp, skip_damaged, kind)
    entries, encoder = selection.entries(slides), Encoder(Model(model))
    sampling = Sampling(mpp, slide_mpp, mpp_tolerance, resample)
    size = encoder.size if size is None else size
    patching = Patching(size, sampling, overlap, min_tissue, pad, channel_list(channels))
    encoding = Encoding(
        encoder.mean if mean is None else [*map(float, mean)],
        encoder.std if std is None else [*map(float, std)],
        precision,
        layout,
    )
    if device == "auto" and not (scheduler or torch.cuda.is_available()):
        device = "cpu"
    task = Embedding(selection, patching, encoding, encoder, batch_size)
    return run_task(task, entries, Path(output), Running(device, workers, scheduler, progress))
