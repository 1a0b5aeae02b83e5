"""Patches as they were read, made into one tensor."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._gpu.arrays import cp, foreign_stream
from cucim.pathology._regions.slides import RGB, PixelKind

from .assembly import assemble_on_gpu, standardise_on_host, standardising
from .runs import Run, regroup

try:
    import torch
except ImportError as error:
    raise ImportError(f"datasets and networks need PyTorch: install torch ({error})") from error

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_HOST_PIXELS_AT_ONCE = 1 << 20  # so that no second copy of a batch is needed


def device_of(gpu: int | None) -> torch.device:
    return torch.device("cpu" if gpu is None else f"cuda:{gpu}")


def upload(values: NDArray[Any], gpu: int | None) -> torch.Tensor:
    """Without waiting for the work that is queued on the GPU."""
    tensor = torch.from_numpy(values)
    return tensor if gpu is None else tensor.pin_memory().to(device_of(gpu), non_blocking=True)


@contextmanager
def on_torch_stream(gpu: int) -> Iterator[None]:
    """Our kernels run on PyTorch's current stream."""
    handle = torch.cuda.current_stream(gpu).cuda_stream
    with cp.cuda.Device(gpu), foreign_stream(handle):
        yield


def scaling_for(kind: PixelKind, mean: Any, std: Any) -> NDArray[np.float32]:
    """ImageNet's numbers, which are the defaults, are for RGB alone."""
    if kind != RGB:
        mean, std = 0 if mean is IMAGENET_MEAN else mean, 1 if std is IMAGENET_STD else std
    white = 1 if kind.dtype.kind == "f" else np.iinfo(kind.dtype).max
    return standardising(mean, std, kind.channels, white)


def tensor_of(
    runs: list[Run], kind: PixelKind, dtype: str, scaling: NDArray[np.float32]
) -> torch.Tensor:
    """On the device that they were read to. Floating types have their channels first."""
    if kind != RGB:
        return _any_channels(runs, dtype, scaling)
    assert runs[0].pixels
    gpu, size, count = runs[0].pixels.device, runs[0].pixels.shape[1], sum(map(len, runs))
    shape = (count, size, size, 3) if dtype == "uint8" else (count, 3, size, size)
    batch = torch.empty(shape, dtype=getattr(torch, dtype), device=device_of(gpu))
    if gpu is not None:
        with on_torch_stream(gpu):
            sources = [run.on_gpu() for run in runs]
            assemble_on_gpu(sources, size**2, dtype, scaling, batch.data_ptr())
        return batch
    pieces = batch.split(max(1, _HOST_PIXELS_AT_ONCE // size**2))
    for piece, own in zip(pieces, regroup(iter(runs), [*map(len, pieces)]), strict=True):
        pixels = np.concatenate([run.on_host() for run in own])
        if dtype != "uint8":
            pixels = standardise_on_host(pixels, scaling)
        piece.copy_(torch.from_numpy(pixels))
    return batch


def _any_channels(runs: list[Run], dtype: str, scaling: NDArray[np.float32]) -> torch.Tensor:
    pixels = torch.cat([torch.from_dlpack(run.capsule())[run.start :][: len(run)] for run in runs])
    if dtype in ("stored", "uint8"):
        return pixels
    gain, bias = upload(scaling, pixels.device.index)[..., None, None]
    planes = pixels.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
    return torch.addcmul(bias, planes, gain).to(getattr(torch, dtype)).contiguous()
