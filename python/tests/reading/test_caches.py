"""Tile caches and preloading. Pixels must never depend on them."""

import os
import signal
import time

import numpy as np
import pytest

from cucim import CuImage
from cucim.clara.cache import CacheType, preferred_memory_capacity
from support.reading import assert_reads_as, counting, pixels
from synthetic_slides import jpeg_page, tissue, write_pyramid, write_tiff

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture(autouse=True)
def no_cache_afterwards():
    yield
    CuImage.cache("nocache")


def cache_on(device):
    return CuImage.device_cache() if device == "cuda" else CuImage.cache()


@pytest.fixture(params=["fine", "coarse", "progressive", "deflate"])
def slide(request, tmp_path):
    """Six tiles, of JPEG that is kept with its index and without, and of what the CPU decodes."""
    picture = tissue(100, 150)
    if request.param == "deflate":
        expected = write_pyramid(tmp_path / "a", picture, (1,), compression="zlib")[0]
    else:
        options = {"fine": {"quality": 98, "restart_marker_blocks": 3}, "coarse": {"quality": 10}}
        page, expected = jpeg_page(
            picture, (64, 64), **options.get(request.param, {"progressive": True})
        )
        write_tiff(tmp_path / "a", page)
    opened = CuImage(tmp_path / "a")
    opened.expected = expected
    return opened


def test_settings():
    assert (CuImage.cache().type, CuImage.cache().memory_capacity) == (CacheType.NoCache, 0)
    cache = CuImage.cache("per_process")
    assert (
        cache.config
        == CuImage.device_cache().config
        == {
            "type": "per_process",
            "memory_capacity": 1024,
            "capacity": 5461,
            "mutex_pool_capacity": 100003,
            "list_padding": 10000,
            "extra_shared_memory_size": 100,
            "record_stat": False,
        }
    )
    assert (cache.memory_capacity, cache.free_memory, cache.size) == (2**30, 2**30, 0)
    assert (cache.record(), cache.record(True), cache.record()) == (False, True, True)
    assert CuImage.cache("no_cache").type == CacheType.NoCache


@pytest.mark.parametrize(
    "action",
    [
        lambda: CuImage.cache(1),
        lambda: CuImage.cache("disk"),
        lambda: CuImage.cache("per_process", memory_capacity=-1),
        lambda: CuImage.cache("per_process", size=1),
        lambda: CuImage.cache().record(1),
        preferred_memory_capacity,
    ],
)
def test_bad_settings(action):
    with pytest.raises(ValueError, match=r"must be|no option|either"):
        action()


def test_preferred_memory_capacity(svs):
    assert preferred_memory_capacity(image_size=(25600, 9000), patch_size=(300, 300)) == 57
    assert preferred_memory_capacity(CuImage(svs.path), patch_size=(9000, 9000)) == 1


@pytest.mark.sanitize
@pytest.mark.parametrize("kind", ["per_process", "shared_memory"])
def test_a_second_read_needs_no_file(slide, device, kind):
    CuImage.cache(kind, memory_capacity=16, record_stat=True)
    slide.read_region((60, 60), (70, 8), device=device)
    cache = cache_on(device)
    assert (cache.size, cache.hit_count, cache.miss_count) == (6, 0, 6)
    assert 0 < cache.memory_size == cache.memory_capacity - cache.free_memory
    cache.reserve(32)
    cache.reserve(1)
    assert (cache.memory_capacity, cache.size) == (32 << 20, 6)
    os.truncate(slide.path, 0)
    assert_reads_as(slide, slide.expected, device)
    assert (cache.hit_count >= 6, cache.miss_count) == (True, 6)


@pytest.mark.parametrize("options", [{"memory_capacity": 1, "capacity": 999}, {"capacity": 3}])
def test_a_cache_that_overflows(tmp_path, device, options):
    CuImage.cache("per_process", **options)
    picture = write_pyramid(tmp_path / "a", tissue(700, 900), (1,), tile=(112, 112))[0]
    assert_reads_as(CuImage(tmp_path / "a"), picture, device, windows=12)
    cache = cache_on(device)
    assert cache.size <= cache.capacity
    assert cache.memory_size <= cache.memory_capacity


def test_two_files_or_two_versions_of_one_never_mix(tmp_path, device):
    CuImage.cache("per_process")
    for name, value in (("a", 1), ("b", 2), ("a", 3)):
        write_pyramid(tmp_path / name, np.full((64, 64, 3), value, np.uint8), (1,))
        os.utime(tmp_path / name, (0, 0))
        assert (pixels(CuImage(tmp_path / name).read_region(device=device)) == value).all()
        time.sleep(0.02)  # file times tick more slowly than this loop


@pytest.mark.parametrize(("kind", "decoded"), [("shared_memory", {}), ("per_process", {"cpu": 20})])
def test_a_forked_worker_fills_only_a_shared_cache(svs, kind, decoded):
    CuImage.cache(kind, memory_capacity=16)
    if os.fork() == 0:
        CuImage(svs.path).read_region()
        os._exit(0)
    assert os.wait()[1] == 0
    with counting() as used:
        np.testing.assert_array_equal(CuImage(svs.path).read_region(), svs.pixels[0])
    assert used == decoded


def test_killed_workers_do_not_block_the_shared_cache(svs):
    CuImage.cache("shared_memory", memory_capacity=16)
    slide = CuImage(svs.path)
    for _ in range(10):
        if (worker := os.fork()) == 0:
            for _ in range(10_000):
                slide.read_region()
            os._exit(1)
        time.sleep(0.02)
        os.kill(worker, signal.SIGKILL)
        os.waitpid(worker, 0)
        np.testing.assert_array_equal(slide.read_region(), svs.pixels[0])


@pytest.mark.sanitize
def test_a_preloaded_slide_needs_no_file(slide):
    slide.preload()
    assert CuImage.device_cache().size == 6
    os.truncate(slide.path, 0)
    assert_reads_as(slide, slide.expected, "cuda")
    slide.close()
    assert CuImage.device_cache().size == 0


@pytest.mark.parametrize("quality", [10, 75, 98])
def test_preloaded_jpeg_takes_at_most_twice_its_bytes(tmp_path, quality):
    page, _ = jpeg_page(tissue(256, 256), (128, 128), "rgb", shared_tables=True, quality=quality)
    slide = CuImage(write_tiff(tmp_path / "a", page))
    slide.preload("cuda:0", level=0)
    assert 0.9 < CuImage.device_cache().memory_size / sum(map(len, page[0])) <= 2


def test_what_does_not_fit_is_not_preloaded(tmp_path):
    CuImage.cache("per_process", memory_capacity=1)
    pictures = write_pyramid(tmp_path / "a", tissue(512, 512), (1,))
    first, second = CuImage(tmp_path / "a"), CuImage(tmp_path / "a")
    first.preload()
    held = CuImage.device_cache().memory_size
    with pytest.raises(MemoryError, match="cannot be preloaded"):
        second.preload()
    assert CuImage.device_cache().memory_size == held
    assert_reads_as(second, pictures[0], "cuda")
    assert CuImage.device_cache().memory_size <= 1 << 20


def test_preloading_leaves_a_damaged_tile_to_raise_when_read(tmp_path):
    (tiles, tags), expected = jpeg_page(tissue(64, 128), (64, 64))
    slide = CuImage(write_tiff(tmp_path / "a", ([tiles[0], tiles[1][:-99]], tags)))
    slide.preload()
    np.testing.assert_array_equal(
        pixels(slide.read_region(size=(64, 64), device="cuda")), expected[:, :64]
    )
    with pytest.raises(RuntimeError, match="tile 1"):
        slide.read_region(device="cuda")
