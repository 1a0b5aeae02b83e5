import io
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import zipfile

import numpy as np
import pytest
from click.testing import CliRunner

from cucim import CuImage
from cucim.clara.cli import main
from support.extraction import extract, manifest
from support.reading import assert_reads_as, pixels
from support.web import serving
from synthetic_slides import decode_jpeg, tissue, write_pyramid
from synthetic_vendors import write_ndpi

fsspec = pytest.importorskip("fsspec")
pytest.importorskip("aiohttp")

PICTURE = tissue(1024, 2048)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("remote") / "a.tif"
    write_pyramid(path, PICTURE)
    return path


@pytest.fixture
def server(path):
    with serving(path.parent) as server:
        server.content, server.url = path.read_bytes(), f"{server.root}/a.tif"
        yield server


def test_a_region_fetches_a_small_part_in_few_requests(server, device):
    slide = CuImage(server.url)
    assert slide.resolutions["level_count"] == 3
    opening = len(server.served)
    region = slide.read_region((0, 512), (2048, 64), device=device)  # 32 tiles
    np.testing.assert_array_equal(pixels(region), PICTURE[512:576])
    assert 1 <= len(server.served) - opening <= 3
    assert sum(server.served) < len(server.content) / 4


def test_many_threads_fetch_no_byte_twice(server):
    locations = [(x, y) for y in range(0, 1024, 128) for x in range(0, 2048, 128)]
    batches = CuImage(server.url).read_region(locations, (128, 128), num_workers=8)
    for (x, y), region in zip(locations, batches, strict=True):
        np.testing.assert_array_equal(region, PICTURE[y : y + 128, x : x + 128])
    assert sum(server.served) <= len(server.content)


@pytest.mark.parametrize("fault", ["short", "cut", "failed", "empty"])
def test_a_passing_fault_is_overcome(server, fault):
    seen = set()
    server.fault = lambda start: None if start in seen else seen.add(start) or fault
    region = CuImage(server.url).read_region((0, 512), (2048, 64))
    np.testing.assert_array_equal(region, PICTURE[512:576])


@pytest.mark.parametrize(
    "fault", ["cut", "failed", "empty", "no ranges", "sign-in", "untyped sign-in", "another range"]
)
def test_a_lasting_fault_is_an_error_and_is_not_remembered(server, fault, device):
    slide = CuImage(server.url)
    server.fault = lambda start: fault
    with pytest.raises(RuntimeError, match=f"cannot read {server.url}"):
        slide.read_region((0, 512), (64, 64), device=device)
    server.fault = lambda start: None
    region = slide.read_region((0, 512), (64, 64), device=device)
    np.testing.assert_array_equal(pixels(region), PICTURE[512:576, :64])


def test_a_slide_does_not_open_with_levels_missing(server):
    server.fault = lambda start: "failed" if start > len(server.content) / 2 else None
    with pytest.raises(ValueError, match="503"):
        CuImage(server.url)
    with pytest.raises(ValueError, match=r"cannot open.*404"):
        CuImage(server.url + "f")


SCATTERED = [(x, y) for y in range(64, 1024, 128) for x in range(0, 2048, 256)]


def test_scattered_patches_fetch_only_their_tiles_and_many_at_once(server, device):
    slide = CuImage(server.url)
    opening, crowd = len(server.served), threading.Barrier(16)

    def wait_for_others(start):
        """After the first few, sixteen requests are answered only once all have come."""
        if next(arrivals) in range(4, 20):
            crowd.wait(30)

    arrivals, server.fault = iter(range(10**6)), wait_for_others
    regions = slide.read_region(SCATTERED, (64, 64), num_workers=1, device=device)
    for (x, y), region in zip(SCATTERED, regions, strict=True):
        np.testing.assert_array_equal(pixels(region), PICTURE[y : y + 64, x : x + 64])
    assert not crowd.broken
    assert server.served[opening:] == [64 * 64 * 3] * len(SCATTERED)


def test_preloaded_and_cached_tiles_are_not_fetched(server, monkeypatch):
    monkeypatch.setattr("cucim._slides.stores.fetcher._MOST_RECENT_BYTES", 0)
    slide = CuImage(server.url)
    slide.preload(level=2)
    before = len(server.served)
    np.testing.assert_array_equal(
        pixels(slide.read_region(level=2, device="cuda")), PICTURE[::4, ::4]
    )
    assert len(server.served) == before


def test_a_read_larger_than_what_is_held_ahead(server, monkeypatch, device):
    monkeypatch.setattr("cucim._slides.stores.fetcher._MOST_BYTES_AHEAD", 1)
    monkeypatch.setattr("cucim._slides.stores.fetcher._MOST_RECENT_BYTES", 1)
    np.testing.assert_array_equal(pixels(CuImage(server.url).read_region(device=device)), PICTURE)


def test_in_an_outage_a_read_gives_up_after_a_few_requests(server, device):
    slide = CuImage(server.url)
    slide.read_region((0, 0), (9, 9))
    before, server.fault = len(server.served), lambda start: "failed"
    with pytest.raises(RuntimeError, match="503"):
        next(slide.read_region(SCATTERED, (64, 64), batch_size=64, device=device))
    assert len(server.served) - before <= 16


def test_a_file_that_changes_on_the_server(path, tmp_path):
    shutil.copy(path, tmp_path)
    with serving(tmp_path) as server:
        slide = CuImage(f"{server.root}/a.tif")
        stored = pickle.dumps(slide)
        os.utime(tmp_path / "a.tif", (0, 0))
        with pytest.raises(RuntimeError, match="changed on the server"):
            slide.read_region((0, 512), (9, 9))
        with pytest.raises(ValueError, match="has changed"):
            pickle.loads(stored)


def test_ctrl_c_stops_a_stalled_read(server):
    program = """if True:
        import signal, sys, cucim
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a test runner may ignore it
        slide = cucim.CuImage(sys.argv[1])
        print(flush=True)
        input()
        slide.read_region((0, 512), (9, 9))
    """
    is_stalled, is_over = threading.Event(), threading.Event()
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program, server.url], **pipes) as child:
        try:
            child.stdout.readline()
            server.fault = lambda start: is_stalled.set() or is_over.wait(60)
            child.stdin.write(b"\n")
            child.stdin.flush()
            assert is_stalled.wait(30)
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=30)[1]
        finally:
            is_over.set()
            child.kill()


def test_a_signed_query_is_sent_as_it_was_given(server):
    query = "?Signature=a%2Fb%2Bc%3D&Key=%7Ex:y~&list=a,b;c&to=http%3A%2F%2Fx::y"
    CuImage(server.url + query).read_region((0, 512), (9, 9))
    assert set(server.paths) == {f"/a.tif{query}"}


def test_chained_urls(server, path, tmp_path):
    for kind in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(path.with_name(f"{kind}.zip"), "w", kind, compresslevel=1) as archive:
            archive.write(path, "in/a.tif")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(fsspec.config.conf, "simplecache", {"cache_storage": str(tmp_path)})
        for url in (
            f"simplecache::{server.url}",
            f"zip://in/a.tif::{server.root}/0.zip",
            f"zip://in/a.tif::{path.with_name('8.zip')}",
        ):
            np.testing.assert_array_equal(
                CuImage(url).read_region((0, 512), (99, 9)), PICTURE[512:521, :99]
            )


def test_restart_intervals_are_fetched_like_tiles(tmp_path, device):
    streams = write_ndpi(tmp_path / "a", {0: tissue(45, 128)})
    with serving(tmp_path) as server:
        assert_reads_as(
            CuImage(f"{server.root}/a"), decode_jpeg(streams[0]), device, fill=255, windows=1
        )


def test_the_commands_take_urls(server, tmp_path):
    for command in (
        "info",
        f"thumbnail -o {tmp_path}/a.jpg",
        f"read --level=2 -o {tmp_path}/a.npy",
    ):
        assert CliRunner().invoke(main, f"{command} {server.url}").exit_code == 0
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), PICTURE[::4, ::4])
    for token in "12":  # a new signature is the same slide
        result = extract(
            f"{server.url}?{token}", "--size=512", "--mask=none", "-o", tmp_path / "out"
        )
    assert "1 of 1 slides were done before" in result.stderr
    assert manifest(tmp_path / "out", "name", "patches") == [("a", "8")]


def in_a_fork(action):
    child = multiprocessing.get_context("fork").Process(target=action)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode


def test_a_url_goes_to_other_processes(server):
    slide = CuImage(server.url)

    def check(slide=slide):
        np.testing.assert_array_equal(slide.read_region((0, 512), (9, 9)), PICTURE[512:521, :9])

    check(pickle.loads(pickle.dumps(slide)))
    assert in_a_fork(check) == 0


def test_file_objects_and_other_file_systems(svs, device):
    fsspec.filesystem("memory").pipe("/slide.svs", svs.path.read_bytes())
    with svs.path.open("rb") as file:
        for where in (file, f"file://{svs.path}", "memory://slide.svs"):
            slide = CuImage(where)
            assert slide.mpp == pytest.approx(0.499)
            assert_reads_as(slide, svs.pixels[0], device, fill=255, windows=1)


def test_file_objects_that_cannot_serve_say_why(path):
    with path.open() as text, pytest.raises(ValueError, match="binary mode"):
        CuImage(text)
    with pytest.raises(ValueError, match="empty"):
        CuImage(io.BytesIO())
    with path.open("rb") as file:
        slide = CuImage(file)

        def check():
            with pytest.raises(RuntimeError, match="forked process"):
                slide.read_region((0, 512), (9, 9))

        assert in_a_fork(check) == 0
    with pytest.raises(RuntimeError, match="closed file"):
        slide.read_region((0, 512), (9, 9))
    with pytest.raises(TypeError, match="file object"):
        pickle.dumps(slide)
