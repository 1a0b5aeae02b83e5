"""The patches of many slides, for PyTorch."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cucim._pipeline import ahead
from cucim._slides.arguments import as_count
from cucim._slides.devices import gpu_ordinal
from cucim._slides.view import Channels
from cucim.pathology._batches.assembly import C_TYPES, MOST_PATCHES
from cucim.pathology._batches.runs import Run
from cucim.pathology._batches.tensors import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    scaling_for,
    tensor_of,
    torch,
)
from cucim.pathology._regions.channels import channel_list
from cucim.pathology._regions.frames import Sampling
from cucim.pathology._regions.patches import Patching
from cucim.pathology._regions.tissue import tissue_mask

from .cohort import Cohort, Share, Skipped, share_of
from .listing import list_slides
from .matching import as_labels, for_each_slide
from .members import Planner
from .plan import LabelledBatch, Training
from .requests import check_against_saved, requests_for
from .side_stream import made_beside_the_model
from .stains import StainTarget

_DTYPES = (*C_TYPES, "stored")
_USUAL_SIZE, _MOST_DRAWS = 224, 10**9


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

    With `labels` or `annotations`, a batch is ``(pixels, slides, locations, labels, masks)``. The
    last two are on `device`, and one that was not asked for is None.

    Parameters
    ----------
    slides
        Slides, their paths, regions, folders of slides or CSV lists. Or what `extract` or `embed`
        saved, as outcomes, files or a folder: those patches are then read from their slides. Masks
        are made, and stains fitted, at once, and a file that changes after that is an error.
    size, mpp, mpp_tolerance, overlap, pad, mask, min_tissue, slide_mpp
        As in `patch_grid`; the usual `size` is 224. `mask` may also be a list, with one mask for
        each slide. Saved patches need none of these.
    channels
        The channels to use, by name or by number. By default all slides must have the same ones,
        which are matched by name and come in the order of the first slide.
    resample
        How pixels are resized to `mpp`, as in ``CuImage.read_region``.
    locations, labels, annotations
        For each slide: the level-0 ``(x, y)`` of its patches, in place of a grid; its label, as a
        number or a name; and its annotations or label image. Each is a list in the order of
        `paths`, a mapping or a pandas series by path, name or id, or a function of the path.
        `annotations` may also be a folder with files named after the slides, and a slide may have
        none.
    classes
        The annotations' classes that become 1, 2 and so on, or a mapping from each to its number.
        The default is all of them, in alphabetical order. A label image keeps its own numbers.
    unannotated
        The number of whatever has no class, such as the ``ignore_index`` of your loss. Unless it
        is 0, it has no share when classes are balanced.
    target
        What `annotations` give: ``"mask"`` for int64 masks of shape (N, size, size), or ``"class"``
        for the class that covers most of each patch, as `labels`.
    patches_per_epoch, balance
        Draw so many patches at random in each epoch; equally many from each ``"slide"`` or of each
        ``"class"``, if `balance` says so.
    jitter, flips
        Move each patch at random by up to `jitter` of its own pixels, and flip and turn it
        together with its mask.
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

    Examples
    --------
    >>> patches = PatchDataset("slides", 256, mpp=0.5, annotations="outlines", flips=True)
    >>> pixels, _, _, _, masks = next(iter(patches))
    """

    def __init__(
        self,
        slides: Any,
        size: int | None = None,
        *,
        mpp: float | None = None,
        overlap: int = 0,
        mask: Any = tissue_mask,
        min_tissue: float = 0.25,
        slide_mpp: float | None = None,
        batch_size: int = 256,
        device: str | torch.device = "cpu",
        dtype: str | torch.dtype = "float32",
        mean: float | Sequence[float] = IMAGENET_MEAN,
        std: float | Sequence[float] = IMAGENET_STD,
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
        mpp_tolerance: float = 0,
        resample: str = "bilinear",
        pad: bool = False,
        locations: Any = None,
        labels: Any = None,
        annotations: Any = None,
        classes: Iterable[str] | Mapping[str, int] | None = None,
        target: str = "mask",
        patches_per_epoch: int | None = None,
        balance: str | None = None,
        jitter: int = 0,
        flips: bool = False,
        unannotated: int = 0,
        channels: Channels | None = None,
    ) -> None:
        listed = list_slides(slides)
        self.paths = paths = tuple(it.path for it in listed)
        self._dtype, gpu = str(dtype).removeprefix("torch."), gpu_ordinal(str(device))
        problems = {
            "there are no slides": not self.paths,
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
            f"target must be 'mask' or 'class', not {target!r}": target not in ("mask", "class"),
            "target='class' needs annotations, and takes the place of labels": (
                target == "class" and (annotations is None or labels is not None)
            ),
            "classes and unannotated need annotations": (
                annotations is None and (classes is not None or unannotated)
            ),
            f"balance must be 'slide', 'class' or None, not {balance!r}": (
                balance not in (None, "slide", "class")
            ),
            f"patches_per_epoch must be from 1 to {_MOST_DRAWS:,}, not {patches_per_epoch}": (
                patches_per_epoch is not None
                and not 0 < operator.index(patches_per_epoch) <= _MOST_DRAWS
            ),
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

        sampling = Sampling(mpp, slide_mpp, mpp_tolerance, resample)
        check_against_saved(listed, size, sampling)
        size = _USUAL_SIZE if size is None else size
        patching = Patching(size, sampling, overlap, min_tissue, pad, channel_list(channels))
        look = None if stain is None else StainTarget(stain, stain_target)
        skips, threads = on_error == "skip", as_count("threads", threads)
        if locations is not None:
            locations = for_each_slide("locations", locations, paths, slides)
        self._cohort = Cohort(paths, gpu, open_slides, threads, preload, skips)
        self._cohort.plan(Planner(patching, look, skips), requests_for(listed, mask, locations))
        self._choose_scaling(mean, std)
        self._training = Training(
            operator.index(seed) % 2**64,
            as_count("jitter", jitter),
            flips,
            axis_of_rows=1 if self._dtype in ("stored", "uint8") else 2,
            makes_masks=target == "mask",
        )
        if labels is not None:
            labels = for_each_slide("labels", labels, paths, slides)
            self._training.labels, self._training.label_names = as_labels(labels)
        if annotations is not None:
            annotations = for_each_slide("annotations", annotations, paths, slides, may_lack=True)
            self._training.plan_truths(self._cohort, annotations, classes, unannotated)
        if patches_per_epoch or balance:
            self._training.plan_draws(self._cohort, patches_per_epoch, balance)

    def _choose_scaling(self, mean: Any, std: Any) -> None:
        kind = self._cohort.kind
        if self._dtype == "uint8" and kind.dtype != np.uint8:
            raise ValueError(f"the slides have {kind}; give dtype='stored', or a floating type")
        if self._dtype == "stored" and kind.dtype == np.uint8:
            self._dtype = "uint8"
        self._scaling = scaling_for(kind, mean, std)

    @property
    def label_names(self) -> list[str]:
        """The name of each number in `labels`, if the slides' labels were given as names."""
        return list(self._training.label_names)

    @property
    def class_names(self) -> list[str]:
        """The name of each number in the masks that annotations give."""
        return self._training.classes.names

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
        """Choose the order and the random draws of the next pass. All ranks must agree."""
        self._epoch.fill_(as_count("epoch", epoch))

    def __len__(self) -> int:
        """The number of batches for this rank."""
        return len(self._share().sizes)

    def __iter__(self) -> Iterator[PatchBatch | LabelledBatch]:
        worker = torch.utils.data.get_worker_info()
        share = self._share(worker.id, worker.num_workers) if worker else self._share()
        cohort, epoch = self._cohort, int(self._epoch)
        seed = None if self._seed is None else (self._seed, epoch)
        batches = cohort.batches(share, seed, self._training.epoch(cohort, epoch))
        finish = self._training.finisher(cohort, epoch, share.start)

        def finished(runs: list[Run]) -> Any:
            slides = np.repeat([run.slide for run in runs], [len(run) for run in runs])
            locations = np.concatenate([run.locations for run in runs])
            pixels = tensor_of(runs, cohort.kind, self._dtype, self._scaling)
            return finish(PatchBatch(pixels, *map(torch.from_numpy, (slides, locations))))

        if cohort.gpu is not None and (self._training.truths or self._training.flips):
            yield from made_beside_the_model(map(finished, batches), cohort.gpu)
        else:
            yield from map(finished, ahead(batches, 2))

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker is in no process group, so it must be told.
        return {**vars(self), "_last_place": self._place()}

    def _place(self) -> tuple[int, int]:
        group = torch.distributed
        if not self._given_place and group.is_available() and group.is_initialized():
            return group.get_rank(), group.get_world_size()
        return self._given_place or self._last_place

    def _share(self, worker: int = 0, workers: int = 1) -> Share:
        draw = self._training.draw
        total = draw.total if draw else sum(self._cohort.counts)
        return share_of(total, self._batch_size, *self._place(), worker, workers)
