"""The patches of many slides, for PyTorch."""

import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from cucim._gpu.arrays import cp
from cucim._slides.arguments import as_count
from cucim._slides.devices import gpu_ordinal
from cucim.clara import CuImage

from ._assembly import C_TYPES, MOST_PATCHES, assemble_on_gpu, standardise_on_host, standardising
from ._cohort import Cohort, Share, Skipped, share_of
from ._grid import Layout
from ._runs import Run, regroup
from ._slides import RGB, Sampling, SlideLike
from ._stains import StainTarget
from ._tissue import tissue_mask

try:
    import torch
except ImportError as error:
    raise ImportError("PatchDataset needs PyTorch: install torch") from error

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_DTYPES = (*C_TYPES, "stored")
_HOST_PIXELS_AT_ONCE = 1 << 20  # so that no second copy of a batch is needed


class PatchBatch(NamedTuple):
    pixels: torch.Tensor
    slides: torch.Tensor
    locations: torch.Tensor


class PatchDataset(torch.utils.data.IterableDataset):
    """Batches of patches from many slides, as tensors ``(pixels, slides, locations)``.

    `slides` holds each patch's index into `paths`, and `locations` its level-0 ``(x, y)``; both
    are on the host. An epoch gives every patch once over all ranks and workers, and each rank
    the same number of batches. Threads read ahead, so a ``DataLoader`` is not needed; if you use
    one, give it ``batch_size=None``.

    Parameters
    ----------
    slides
        Slides, their paths, or regions. Masks are made, and stains fitted, at once, and a file
        that changes after that is an error. Slides that are not 8-bit RGB need a `mask` other than
        the default, and must all have the same channels.
    size, mpp, overlap, mask, min_tissue, slide_mpp
        As in `patch_grid`. `mask` may also be a list, with one mask for each slide.
    device
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``. A GPU needs CuPy.
    dtype, mean, std
        ``uint8`` gives pixels of shape (N, size, size, 3). ``float16``, ``bfloat16`` and
        ``float32`` give ``(pixels / 255 - mean) / std`` of shape (N, 3, size, size).
        The default `mean` and `std` are ImageNet's. Other slides keep all their channels:
        ``"stored"`` gives their own type with the channels last, and a floating type divides
        integers by their largest value, and then applies `mean` and `std` only if they are given.
    stain, stain_target
        The `method` and `target` of a `StainNormalizer`, which is fitted to each slide.
    shuffle, seed
        Whether to mix the patches of `open_slides` slides at a time, in an order that `seed`
        and `set_epoch` fix.
    rank, world_size
        This process's place among those that share the patches; by default as in
        ``torch.distributed``.
    open_slides, threads
        The most slides that are open at once, and the threads that read them, at least one for
        each. With 0, as many threads as are useful.
    preload
        Whether to keep the tiles of the open slides on the GPU; see `CuImage.preload`.
    on_error
        ``"raise"``; or ``"skip"``, to leave out damaged patches and slides with a warning, and
        list them in `skipped`. A batch is then short, or missing if it has no sound patch.
    """

    def __init__(
        self,
        slides: Iterable[SlideLike] | SlideLike,
        size: int = 224,
        *,
        mpp: float | None = None,
        overlap: int = 0,
        mask: Any = tissue_mask,
        min_tissue: float = 0.25,
        slide_mpp: float | None = None,
        batch_size: int = 256,
        device: str | torch.device = "cpu",
        dtype: str | torch.dtype = "float32",
        mean: float | Sequence[float] = _IMAGENET_MEAN,
        std: float | Sequence[float] = _IMAGENET_STD,
        stain: str | None = None,
        stain_target: Any = None,
        shuffle: bool = False,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        open_slides: int = 8,
        threads: int = 0,
        preload: bool = False,
        on_error: str = "raise",
    ) -> None:
        listed = [slides] if isinstance(slides, CuImage | str | os.PathLike) else list(slides)
        self.paths = tuple(it.path if isinstance(it, CuImage) else os.fspath(it) for it in listed)
        masks = mask if isinstance(mask, list | tuple) else [mask] * len(self.paths)
        self._dtype, gpu = str(dtype).removeprefix("torch."), gpu_ordinal(str(device))
        problems = {
            "there are no slides": not self.paths,
            f"there are {len(masks)} masks for {len(self.paths)} slides": (
                len(masks) != len(self.paths)
            ),
            f"dtype must be one of {', '.join(_DTYPES)}, not {dtype}": self._dtype not in _DTYPES,
            f"batch_size must be from 1 to {MOST_PATCHES}, not {batch_size}": (
                not 0 < operator.index(batch_size) <= MOST_PATCHES
            ),
            f"open_slides must be at least 1, not {open_slides}": operator.index(open_slides) < 1,
            f"on_error must be 'raise' or 'skip', not {on_error!r}": (
                on_error not in ("raise", "skip")
            ),
            "preload needs a GPU as the device": preload and gpu is None,
            "stain_target needs a method as stain": stain is None and stain_target is not None,
            "give both rank and world_size, or neither": (rank is None) != (world_size is None),
        }
        for message, applies in problems.items():
            if applies:
                raise ValueError(message)
        self._given_place = None if rank is None or world_size is None else (rank, world_size)
        if self._given_place and not 0 <= self._given_place[0] < self._given_place[1]:
            raise ValueError(f"there is no rank {rank} in a world_size of {world_size}")
        self._last_place = (0, 1)
        self._batch_size = batch_size
        self._seed = operator.index(seed) % 2**64 if shuffle else None
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # persistent workers too
        self._cohort = Cohort(
            self.paths,
            Layout(Sampling(size, mpp, slide_mpp), overlap, min_tissue),
            None if stain is None else StainTarget(stain, stain_target),
            gpu,
            open_slides,
            as_count("threads", threads),
            preload,
            on_error == "skip",
        )
        self._cohort.plan(listed, masks)
        self._choose_scaling(mean, std)

    def _choose_scaling(self, mean: Any, std: Any) -> None:
        stored, channels = kind = self._cohort.kind
        if self._dtype == "uint8" and stored != np.uint8:
            raise ValueError(f"the slides have {kind}; give dtype='stored', or a floating type")
        if self._dtype == "stored" and stored == np.uint8:
            self._dtype = "uint8"
        if kind != RGB:
            mean, std = 0 if mean is _IMAGENET_MEAN else mean, 1 if std is _IMAGENET_STD else std
        white = 1 if stored.kind == "f" else np.iinfo(stored).max
        self._scaling = standardising(mean, std, channels, white)

    @property
    def patch_counts(self) -> list[int]:
        """The number of patches in each slide."""
        return list(self._cohort.counts)

    @property
    def skipped(self) -> list[Skipped]:
        """What this process left out of its latest epoch, as ``(path, location, reason)``.

        The location is None for a whole slide. A ``DataLoader``'s workers only warn.
        """
        return list(self._cohort.skipped)

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next shuffled pass. Every rank must give the same number."""
        self._epoch.fill_(as_count("epoch", epoch))

    def __len__(self) -> int:
        """The number of batches for this rank."""
        return len(self._share().sizes)

    def __iter__(self) -> Iterator[PatchBatch]:
        worker = torch.utils.data.get_worker_info()
        share = self._share(worker.id, worker.num_workers) if worker else self._share()
        seed = None if self._seed is None else (self._seed, int(self._epoch))
        batches = self._cohort.batches(share, seed)
        # Taking a batch may wait for the whole GPU, which the model's thread should never do.
        with ThreadPoolExecutor(1) as ahead:
            coming = ahead.submit(next, batches, None)
            while runs := coming.result():
                coming = ahead.submit(next, batches, None)
                slides = np.repeat([run.slide for run in runs], [len(run) for run in runs])
                locations = np.concatenate([run.locations for run in runs])
                pixels = self._pixels_of(runs)
                yield PatchBatch(pixels, torch.from_numpy(slides), torch.from_numpy(locations))

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker is in no process group, so it must be told.
        return {**vars(self), "_last_place": self._place()}

    def _place(self) -> tuple[int, int]:
        group = torch.distributed
        if not self._given_place and group.is_available() and group.is_initialized():
            return group.get_rank(), group.get_world_size()
        return self._given_place or self._last_place

    def _share(self, worker: int = 0, workers: int = 1) -> Share:
        return share_of(sum(self._cohort.counts), self._batch_size, *self._place(), worker, workers)

    def _channels_of(self, runs: list[Run]) -> torch.Tensor:
        """For any pixels, by PyTorch's own operations."""
        pixels = torch.cat(
            [torch.from_dlpack(run.capsule())[run.start :][: len(run)] for run in runs]
        )
        if self._dtype in ("stored", "uint8"):
            return pixels
        gain, bias = torch.from_numpy(self._scaling).to(pixels.device)[..., None, None]
        planes = pixels.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
        return torch.addcmul(bias, planes, gain).to(getattr(torch, self._dtype)).contiguous()

    def _pixels_of(self, runs: list[Run]) -> torch.Tensor:
        if self._cohort.kind != RGB:
            return self._channels_of(runs)
        gpu, size, count = self._cohort.gpu, self._cohort.layout.sampling.size, sum(map(len, runs))
        shape = (count, size, size, 3) if self._dtype == "uint8" else (count, 3, size, size)
        device = "cpu" if gpu is None else f"cuda:{gpu}"
        batch = torch.empty(shape, dtype=getattr(torch, self._dtype), device=device)
        if gpu is None:
            pieces = batch.split(max(1, _HOST_PIXELS_AT_ONCE // size**2))
            for piece, own in zip(pieces, regroup(iter(runs), [*map(len, pieces)]), strict=True):
                pixels = np.concatenate([run.on_host() for run in own])
                if self._dtype != "uint8":
                    pixels = standardise_on_host(pixels, self._scaling)
                piece.copy_(torch.from_numpy(pixels))
        else:
            with cp.cuda.Device(gpu), _cupy_stream(torch.cuda.current_stream(gpu).cuda_stream):
                sources = [run.on_gpu() for run in runs]
                assemble_on_gpu(sources, size**2, self._dtype, self._scaling, batch.data_ptr())
        return batch


def _cupy_stream(handle: int) -> Any:
    if not handle:
        return cp.cuda.Stream.null
    return cp.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))
