"""Running a segmentation network over many slides."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cucim._jobs import Outcome, Running, run_task
from cucim._slides.view import Channels
from cucim.pathology._models.model import Model, is_exported
from cucim.pathology._regions.channels import channel_list
from cucim.pathology._regions.frames import Sampling
from cucim.pathology._regions.mask_choice import MaskChoice
from cucim.pathology._tasks.cutting import Named, Selection, Slides

_USUAL_TILE, _MARGINS_IN_TILE = 1024, 16


def predict(
    slides: Slides,
    output: Named,
    model: Named | Callable[..., Any],
    *,
    class_names: Sequence[str] | None = None,
    save: str = "classes",
    activation: str = "auto",
    tile_size: int | None = None,
    margin: int | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    weights: Named | None = None,
    trust_code: bool = False,
    precision: str = "auto",
    batch_size: int | None = None,
    mpp: float | None = None,
    mpp_tolerance: float = 0.05,
    resample: str = "bilinear",
    slide_mpp: float | None = None,
    override_mpp: float | None = None,
    series: int | str | None = None,
    kind: str | None = None,
    channels: Channels | None = None,
    mask: Any = "tissue",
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
    """Give every pixel of every slide a class, as ``cucim predict`` does.

    Each slide gets the pyramid ``predictions/NAME.tif`` in the folder `output`, its regions as
    annotations for QuPath, and a picture; ``areas.csv`` has the area of each class. Call it again
    to go on where it stopped. The parameters that are not listed here are those of `embed`. This
    needs PyTorch and the extra ``objects``.

    Parameters
    ----------
    model
        A network from (N, channels, side, side) to scores of shape (N, classes, side, side), such
        as a U-Net of MONAI; a ``.pt2`` file; or ``package.module:name``. One that gives a single
        channel has the classes 0 and 1.
    class_names
        The name of each class, from 0. Class 0 gets no annotations.
    save
        ``"classes"`` for the likeliest class of each pixel, or ``"probabilities"`` for a float32
        channel for each class, as ``NAME.ome.tif``. Both are 0 outside the mask.
    activation
        What turns scores into probabilities: ``"softmax"``, ``"sigmoid"`` or ``"none"``. ``"auto"``
        is none if the first batch gives probabilities already, and else softmax, or sigmoid for a
        single channel.
    tile_size, margin
        The side of the squares that the network gets, and how much of each side is blended with
        the neighbours. The defaults are 1024, and a sixteenth of the side.
    mean, std
        Those that the network was trained with, as in `PatchDataset`. They must be given, unless
        the model has a record of them. Give 0 and 1 for plain values from 0 to 1.
    batch_size
        The number of tiles that the network gets at once. The default is some 8 million pixels.

    Returns
    -------
    For each slide, a named tuple ``(slide, name, files, patches, error)``, in which `patches` is
    the number of tiles.

    Examples
    --------
    >>> outcomes = predict("slides", "predictions", network, mean=0, std=1)
    """
    from cucim._gpu.arrays import gpu_is_usable
    from cucim.pathology._batches.tensors import torch
    from cucim.pathology._models.encoder import Encoder
    from cucim.pathology._models.loading import input_shape

    from .task import Predicting, Prediction

    running = Running(device, workers, scheduler, progress)
    if device == "auto" and not (scheduler or (torch.cuda.is_available() and gpu_is_usable())):
        running = replace(running, device="cpu")
    if batch_size is not None and batch_size < 1:
        raise ValueError(f"batch_size must be at least 1, not {batch_size}")
    choice = MaskChoice.of(mask, mask_classes, mask_origin, keep_pen, max_blur)
    selection = Selection(choice, series, override_mpp, skip_damaged, kind)
    entries, loaded = selection.entries(slides, output), Model(model, weights, trust_code)
    fixed_batch, *_, side = (
        input_shape(loaded.network) if is_exported(loaded.network) else [None] * 2
    )
    tile_size = (side or _USUAL_TILE) if tile_size is None else tile_size
    margin = tile_size // _MARGINS_IN_TILE if margin is None else margin
    names = list(class_names) if class_names else None
    options = Predicting(
        save, names, activation, precision, tile_size, margin, channel_list(channels)
    )
    encoder = Encoder.of(loaded, size=tile_size, mean=mean, std=std)
    if encoder.spec.mean is None or encoder.spec.std is None:
        raise ValueError(
            "give the mean and std that the network was trained with, for values from 0 to 1: "
            "--mean 0 --std 1 if they were not normalised, or for ImageNet's, as in PatchDataset, "
            "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225"
        )
    encoder = Encoder(loaded, replace(encoder.spec, mpp=mpp, resize=None, crop=None))
    sampling = Sampling(mpp, slide_mpp, mpp_tolerance, resample)
    batching = fixed_batch or batch_size, bool(fixed_batch)
    task = Prediction(selection, sampling, options, encoder, *batching)
    return run_task(task, entries, Path(output), running)
