"""Batches from many slides."""

import os
import pickle
import shutil
from collections import Counter
from types import SimpleNamespace

import cupy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cucim import CuImage, pathology
from cucim.pathology._training.cohort import share_of
from support.pathology import stained, write_jpeg, write_slide

torch = pytest.importorskip("torch")


def dataset(slides, size=16, **options):
    defaults = {"mask": None, "batch_size": 12, "dtype": "uint8"}
    return pathology.PatchDataset(slides, size, **{**defaults, **options})


def places(batches):
    return [
        (slide, x, y)
        for _, slides, locations in batches
        for slide, (x, y) in zip(slides.tolist(), locations.tolist(), strict=True)
    ]


def every_place(cohort):
    grids = (pathology.patch_grid(path, 16).tolist() for path in cohort)
    return [(n, x, y) for n, grid in enumerate(grids) for x, y in grid]


def cut(cohort, batch):
    pictures = list(cohort.values())
    return np.array([pictures[n][y : y + 16, x : x + 16] for n, x, y in places([batch])])


@pytest.mark.parametrize("shuffle", [False, True])
def test_pixels_match_their_slides_and_locations(cohort, shuffle):
    patches = dataset(cohort, shuffle=shuffle, open_slides=3, mask=pathology.tissue_mask)
    batches = list(patches)
    assert len(batches) == len(patches)
    assert {len(batch.pixels) for batch in batches[:-1]} == {12}
    assert sum(patches.patch_counts) == len(places(batches))
    assert sorted(places(batches)) == sorted(every_place(cohort))
    assert (places(batches) == every_place(cohort)) != shuffle
    for batch in batches:
        np.testing.assert_array_equal(batch.pixels, cut(cohort, batch), strict=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_floats(cohort, dtype, monkeypatch):
    monkeypatch.setattr("cucim.pathology._batches.tensors._HOST_PIXELS_AT_ONCE", 5 * 16 * 16)
    batch = next(iter(dataset(cohort, dtype=dtype, mean=(0.5, 0.4, 0.3), std=0.25)))
    expected = torch.from_numpy((cut(cohort, batch) / 255 - (0.5, 0.4, 0.3)) / 0.25)
    torch.testing.assert_close(batch.pixels, expected.permute(0, 3, 1, 2).to(dtype))
    assert batch.pixels.is_contiguous()


def test_resampling(cohort):
    path = next(iter(cohort))
    batch = next(iter(dataset(path, mpp=0.8)))
    (expected,) = CuImage(path).read_region(batch.locations, (16, 16), batch_size=12, mpp=0.8)
    np.testing.assert_array_equal(batch.pixels, np.asarray(expected))


def test_shuffling_mixes_slides_and_follows_seed_and_epoch(cohort):
    patches = dataset(cohort, shuffle=True)
    first = places(patches)
    assert len({slide for slide, _, _ in first[:12]}) == 5
    assert places(pickle.loads(pickle.dumps(patches))) == first
    assert places(dataset(cohort, shuffle=True, seed=1)) != first
    patches.set_epoch(1)
    assert places(patches) != first


@given(st.integers(0, 200), st.integers(1, 9), st.integers(1, 5), st.integers(1, 4))
def test_shares_hold_each_patch_once_in_equal_steps(total, batch_size, ranks, workers):
    end, steps = 0, Counter()
    for rank, worker in np.ndindex(ranks, workers):
        share = share_of(total, batch_size, rank, ranks, worker, workers)
        assert share.start == end
        assert all(0 < size <= batch_size for size in share.sizes)
        end += sum(share.sizes)
        steps[rank] += len(share.sizes)
    assert end == total
    assert len(set(steps.values())) == 1 or batch_size == 1 or total < ranks


def test_ranks_and_persistent_workers(cohort):
    epochs = [[], []]
    for rank in range(2):
        patches = dataset(cohort, shuffle=True, rank=rank, world_size=2, open_slides=2)
        loader = torch.utils.data.DataLoader(patches, None, num_workers=2, persistent_workers=True)
        for epoch, seen in enumerate(epochs):
            patches.set_epoch(epoch)
            seen += places(loader)
    assert epochs[0] != epochs[1]
    assert sorted(epochs[0]) == sorted(epochs[1]) == sorted(every_place(cohort))


def test_ranks_come_from_torch_distributed(cohort, monkeypatch):
    expected = places(dataset(cohort, rank=1, world_size=3))
    for name, answer in {"is_initialized": True, "get_rank": 1, "get_world_size": 3}.items():
        monkeypatch.setattr(torch.distributed, name, lambda answer=answer: answer)
    patches = dataset(cohort)
    as_spawned = pickle.dumps(patches)
    assert places(patches) == expected
    monkeypatch.undo()
    assert places(pickle.loads(as_spawned)) == expected


def test_open_files_are_bounded(cohort, tmp_path):
    paths = [shutil.copy(next(iter(cohort)), tmp_path / f"{n}.tif") for n in range(12)]

    def open_slides():
        targets = (os.path.realpath(entry) for entry in os.scandir("/proc/self/fd"))
        return len({target for target in targets if target.startswith(str(tmp_path))})

    assert max(open_slides() for _ in dataset(paths, shuffle=True, open_slides=3)) in (2, 3)
    assert open_slides() == 0


@pytest.mark.parametrize("mask", [None, pathology.tissue_mask])
def test_damage(tmp_path, mask):
    path = tmp_path / "a.tif"
    expected = write_jpeg(path, lost_tile=2)
    with pytest.raises(RuntimeError, match="tile 2"):
        list(dataset(path, 64, mask=mask))
    with pytest.raises(ValueError, match="missing"):
        dataset([path, tmp_path / "missing.tif"])
    with pytest.warns(RuntimeWarning, match="skipped"):
        patches = dataset([tmp_path / "missing.tif", path], 64, mask=mask, on_error="skip")
        (batch,) = patches
    assert [entry.location for entry in patches.skipped] == [None, (128, 0)]
    assert len(batch.pixels) == 5
    for patch, (x, y) in zip(batch.pixels, batch.locations, strict=True):
        np.testing.assert_array_equal(patch, expected[y : y + 64, x : x + 64])


@pytest.mark.parametrize("stain", ["macenko", "reinhard"])
def test_each_slide_has_its_own_stains(cohort, stain):
    (plain,), (batch,) = (dataset(cohort, batch_size=999, stain=it) for it in (None, stain))
    for number, pixels in enumerate(cohort.values()):
        own = batch.slides == number
        expected = pathology.StainNormalizer(pixels, stain)(plain.pixels[own])
        np.testing.assert_allclose(batch.pixels[own], expected, atol=1)


@pytest.fixture
def torch_on_gpu(monkeypatch):
    """The emulator's GPU memory is the host's, so a tensor on the host can take a kernel's work."""
    if getattr(cupy, "is_stand_in", False):
        empty = torch.empty
        monkeypatch.setattr(torch, "empty", lambda *args, device=None, **rest: empty(*args, **rest))
        monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=0))
        monkeypatch.setattr(cupy.cuda.Stream, "null", cupy.cuda.Stream(), raising=False)


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": "uint8"},
        {"dtype": "float16"},
        {"dtype": "bfloat16", "mpp": 0.7},
        {"dtype": "float32", "stain": "reinhard"},
        {"dtype": "uint8", "stain": "macenko", "open_slides": 2},
    ],
)
def test_the_gpu_gives_the_same_batches(cohort, torch_on_gpu, options):
    options = {"shuffle": True, "batch_size": 100, "mean": 0, "std": 1 / 255, **options}
    on_host, on_gpu = (dataset(cohort, device=it, **options) for it in ("cpu", "cuda"))
    for expected, got in zip(on_host, on_gpu, strict=True):
        assert got.pixels.is_cuda != getattr(cupy, "is_stand_in", False)
        assert places([got]) == places([expected])
        tolerance = 1 if "stain" in options else 0
        torch.testing.assert_close(got.pixels.cpu(), expected.pixels, rtol=0, atol=tolerance)


def test_preloaded_slides_need_their_files_no_more(tmp_path, torch_on_gpu):
    path = tmp_path / "a.tif"
    expected = write_jpeg(path)
    patches = dataset(path, 64, device="cuda", preload=True)
    for _ in range(2):
        (batch,) = patches
        for patch, (x, y) in zip(batch.pixels.cpu(), batch.locations, strict=True):
            np.testing.assert_array_equal(patch, expected[y : y + 64, x : x + 64])
        path.write_bytes(b"")


def test_a_slide_that_does_not_fit_says_so(tmp_path):
    path = write_slide(tmp_path / "a.tif", stained(640, 640))
    CuImage.cache("per_process", memory_capacity=1)
    try:
        with pytest.raises(MemoryError, match="cannot be preloaded"):
            list(dataset(path, device="cuda", preload=True))
    finally:
        CuImage.cache("nocache")


@pytest.mark.real_gpu
@pytest.mark.parametrize("has_own_stream", [False, True])
def test_batches_are_made_in_the_order_of_a_busy_stream(cohort, has_own_stream):
    on_host, on_gpu = (dataset(cohort, batch_size=4, device=it) for it in ("cpu", "cuda"))
    with torch.cuda.stream(torch.cuda.Stream() if has_own_stream else None):
        copies = []
        for batch in on_gpu:
            torch.cuda._sleep(1_000_000)
            copies.append(batch.pixels.clone())
        got = torch.cat(copies).cpu()
    assert torch.equal(got, torch.cat([batch.pixels for batch in on_host]))


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": "int32"},
        {"batch_size": 0},
        {"open_slides": 0},
        {"on_error": "ignore"},
        {"preload": True},
        {"rank": 1},
        {"rank": 2, "world_size": 2},
        {"std": 0},
        {"mask": [None]},
        {"stain_target": "a.svs"},
    ],
)
def test_bad_arguments(cohort, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        dataset(cohort, **options)
