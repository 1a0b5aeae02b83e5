import functools
import io
import pickle

import cupy
import numpy as np
import pytest
import tifffile

from cucim import CuImage
from cucim.skimage import filters
from synthetic_slides import tissue, write_pyramid

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

blur = functools.partial(filters.gaussian, sigma=2, channel_axis=-1)


def blurred_in_chunks(lazy):
    return lazy.map_overlap(blur, depth=(8, 8, 0), boundary="none", dtype=float)


@pytest.mark.parametrize("level", [0, 1])
def test_chunks_are_whole_tiles_of_the_level(svs, level):
    with CuImage(svs.path) as slide:
        lazy = slide.to_dask(level, chunk_size=100)
    assert {*lazy.chunks[0][:-1], *lazy.chunks[1][:-1]} == {112}
    np.testing.assert_array_equal(lazy.compute(), svs.pixels[level], strict=True)


def test_chunks_on_the_gpu_are_cupy_arrays(svs):
    lazy = CuImage(svs.path).to_dask(device="cuda", chunk_size=224)
    chunk = lazy.to_delayed()[1, 2, 0].compute()
    assert isinstance(chunk, cupy.ndarray)
    np.testing.assert_array_equal(cupy.asnumpy(chunk), svs.pixels[0][224:, 448:])


def test_strips_and_planes(tmp_path):
    stack = np.arange(5 * 90 * 70, dtype="u2").reshape(5, 90, 70)
    tifffile.imwrite(tmp_path / "a.tif", stack, rowsperstrip=8)
    lazy = CuImage(tmp_path / "a.tif").to_dask(chunk_size=32, Z=2)
    assert lazy.numblocks[0] > 1
    np.testing.assert_array_equal(lazy[..., 0], stack[2], strict=True)


def test_channels_can_be_chosen(svs):
    lazy = CuImage(svs.path).to_dask(channels=["B", 0])
    np.testing.assert_array_equal(lazy, svs.pixels[0][..., [2, 0]], strict=True)


def test_map_overlap_equals_the_whole_image(svs, device):
    slide = CuImage(svs.path)
    whole = (np if device == "cpu" else cupy).asarray(slide.read_region(level=1, device=device))
    in_chunks = blurred_in_chunks(slide.to_dask(1, device, chunk_size=112)).compute()
    assert type(in_chunks) is type(whole)
    np.testing.assert_array_equal(cupy.asnumpy(in_chunks), cupy.asnumpy(blur(whole)), strict=True)


def test_what_cannot_be_lazy_says_why(svs):
    slide = CuImage(svs.path)
    with pytest.raises(ValueError, match="level must be"):
        slide.to_dask(2)
    with pytest.raises(ValueError, match="in memory already"):
        slide.read_region().to_dask()
    lazy = CuImage(io.BytesIO(svs.path.read_bytes())).to_dask()
    np.testing.assert_array_equal(lazy, svs.pixels[0])
    with pytest.raises(TypeError, match="file object"):
        pickle.dumps(lazy)


def test_a_cluster_gives_the_same_even_if_a_worker_is_killed(tmp_path):
    write_pyramid(tmp_path / "a.tif", picture := tissue(300, 400))
    lazy = blurred_in_chunks(CuImage(tmp_path / "a.tif").to_dask(chunk_size=64))
    with (
        dask.config.set({"temporary-directory": str(tmp_path)}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        begun = lazy.persist()
        client.futures_of(begun)[0].result(timeout=120)
        cluster.workers[0].process.process._process.kill()
        np.testing.assert_array_equal(begun.compute(), blur(picture), strict=True)
