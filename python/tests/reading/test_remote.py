import io
import multiprocessing
import pickle
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from cucim import CuImage
from support.reading import assert_reads_as, pixels
from synthetic_slides import tissue, write_pyramid

fsspec = pytest.importorskip("fsspec")
pytest.importorskip("aiohttp")

PICTURE = tissue(1024, 2048)


class Handler(BaseHTTPRequestHandler):
    """Serves `server.content`. `server.fault(start)` names what goes wrong with a range."""

    def do_HEAD(self):
        self.reply(200 if self.path == "/a.tif" else 404, len(self.server.content))

    def do_GET(self):
        if self.path != "/a.tif":
            return self.reply(404, 0)
        content = self.server.content
        start, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        body, fault = content[start : last + 1], self.server.fault(start)
        self.server.served.append(len(body))
        if fault == "failed":
            return self.reply(503, 0)
        if fault == "no ranges":
            return self.reply(200, len(content), content)
        body = {"short": body[:100_000], "empty": b""}.get(fault, body)
        extent = f"bytes {start}-{start + len(body) - 1}/{len(content)}"
        self.reply(206, len(body), body[:-9] if fault == "cut" else body, extent)

    def reply(self, status, length, body=b"", extent=None):
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        if extent:
            self.send_header("Content-Range", extent)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("remote") / "a.tif"
    write_pyramid(path, PICTURE)
    return path


@pytest.fixture
def server(path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.served, server.fault = path.read_bytes(), [], lambda start: None
        server.url = f"http://127.0.0.1:{server.server_port}/a.tif"
        server.handle_error = lambda *arguments: None  # clients hang up on bad replies
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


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


@pytest.mark.parametrize("fault", ["cut", "failed", "empty", "no ranges"])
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
