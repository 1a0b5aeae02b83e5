"""A fetch that fails is waited out, or raised. It never passes for a damaged tile."""

import io
import time

import numpy as np
import pytest
import tifffile

from cucim import CuImage, _native
from cucim._slides.reader import SlideReader
from cucim.clara import write_pyramid
from support.web import serving
from synthetic_slides import tissue

fsspec = pytest.importorskip("fsspec")
pytest.importorskip("aiohttp")

PICTURE = tissue(1024, 512)
FAR = np.array([[0, 700]])


@pytest.fixture
def server(tmp_path):
    for name, format in {"a.tif": None, "a.zarr": None, "old.zarr": "ome-zarr-0.4"}.items():
        write_pyramid(tmp_path / name, PICTURE, format=format, compression=None, tile_size=240)
    with serving(tmp_path) as server:
        yield server


@pytest.mark.parametrize("name", ["a.tif", "a.zarr", "old.zarr"])
@pytest.mark.parametrize(("fault", "gpu"), [("failed", None), ("expired", 0), ("cut", None)])
def test_a_failed_fetch_is_no_damage(server, name, fault, gpu):
    slide = SlideReader.open(f"{server.root}/{name}")
    server.fault = lambda start: fault
    if name == "old.zarr" and fault == "cut":  # whole objects are served with no range
        server.fault = lambda start: "sign-in"
    for view in (slide.view({}, gpu), slide.view_at_scale((1.5, 1.5), gpu)):
        with pytest.raises(_native.FetchError, match="cannot read"):
            view.reader(FAR, (8, 8)).next_with_failures()


@pytest.mark.parametrize("fault", ["failed", "throttled"])
def test_an_outage_of_a_second_is_waited_out(server, fault, monkeypatch):
    monkeypatch.setattr("cucim._slides.stores.fetcher._PATIENCE", 30)
    slide = CuImage(f"{server.root}/a.tif")
    end, refused = time.monotonic() + 0.9, []
    server.fault = lambda start: (
        (refused.append(start) or fault) if time.monotonic() < end else None
    )
    np.testing.assert_array_equal(slide.read_region(FAR, (8, 8)), PICTURE[700:708, :8])
    assert 1 <= len(refused) <= (1 if fault == "throttled" else 5)


@pytest.mark.parametrize("name", ["a.zarr", "old.zarr"])
def test_a_store_in_a_bucket_that_may_not_be_listed(server, name):
    server.status_if_missing = 403
    np.testing.assert_array_equal(CuImage(f"{server.root}/{name}").read_region(), PICTURE)
    next(it for it in (server.folder / name / "0").glob("*/*/**/0") if it.is_file()).unlink()
    with pytest.raises(RuntimeError, match="may not be listed"):
        CuImage(f"{server.root}/{name}").read_region()


def test_an_object_that_is_replaced_in_a_store_that_serves_the_newest():
    """As gcsfs does, whose file keeps the details of its opening."""
    generations = []

    class File(fsspec.spec.AbstractBufferedFile):
        def _fetch_range(self, start, end):
            return generations[-1][start:end]

    class Bucket(fsspec.AbstractFileSystem):
        protocol = "newest"

        def info(self, path, **options):
            return {"type": "file", "size": len(generations[-1]), "generation": len(generations)}

        def _open(self, path, mode="rb", **options):
            return File(self, path, mode)

    def upload(pixels):
        tifffile.imwrite(file := io.BytesIO(), pixels, tile=(256, 256))
        generations.append(file.getvalue())

    fsspec.register_implementation("newest", Bucket, clobber=True)
    upload(PICTURE)
    slide = CuImage("newest://a.tif")
    np.testing.assert_array_equal(slide.read_region((0, 300), (8, 8)), PICTURE[300:308, :8])
    upload(255 - PICTURE)
    with pytest.raises(RuntimeError, match="changed on the server"):
        slide.read_region(FAR, (8, 8))
