"""cucim.clara.filesystem."""

import os

import cupy
import numpy as np
import pytest

from cucim import CuImage
from cucim.clara import filesystem
from support import doubles

CONTENT = bytes(range(200))


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a").write_bytes(CONTENT)
    return tmp_path / "a"


@pytest.mark.parametrize("flags", ["r", "rp", "rn", "rm", "r+", "a"])
def test_reading(path, device, flags, monkeypatch):
    monkeypatch.setattr(filesystem, "_PIECE_BYTES", 16)
    buf = (cupy if device == "cuda" else np).zeros(100, "u1")
    with filesystem.open(path, flags) as file:
        assert file.pread(buf, 40, 10, buf_offset=5) == 40
        assert filesystem.pread(file, buf, 50, 180, 50) == 20
    assert cupy.asnumpy(buf).tobytes() == bytes(5) + CONTENT[10:50] + bytes(5) + CONTENT[
        180:
    ] + bytes(30)
    assert file.pread(buf, 1, 0) == -1
    assert filesystem.close(file) is True


@pytest.mark.parametrize(
    ("flags", "rest"), [("w", b""), ("a", CONTENT[43:]), ("r+", CONTENT[43:])], ids=str
)
def test_writing(path, device, flags, rest, monkeypatch):
    monkeypatch.setattr(filesystem, "_PIECE_BYTES", 16)
    buf = (cupy if device == "cuda" else np).asarray(np.arange(50, dtype="u1")[::-1].copy())
    with filesystem.open(path, flags) as file:
        assert filesystem.pwrite(file, buf, 40, 3, 10) == 40
    assert path.read_bytes()[3:] == bytes(range(39, -1, -1)) + rest


def test_addresses(path, svs, device):
    region = CuImage(svs.path).read_region(size=(2, 2), device=device)
    interface = region.__cuda_array_interface__ if device == "cuda" else region.__array_interface__
    assert filesystem.open(path, "r").pread(interface["data"][0], 12, 7) == 12
    assert np.from_dlpack(region, device="cpu").tobytes() == CONTENT[7:19]


def test_a_descriptor_stays_open(path):
    fd = os.open(path, os.O_RDWR | os.O_APPEND)
    driver = filesystem.CuFileDriver(fd)
    assert (driver.pwrite(b"xy", 2, 1), driver.close()) == (2, True)
    assert os.pread(fd, 4, 0) == b"\0xy\3"
    os.close(fd)


def test_misuse(path):
    file = filesystem.open(path, "r")
    assert file.pwrite(b"x", 1, 0) == -1
    with pytest.raises(RuntimeError, match="exceed"):
        file.pread(bytearray(4), 3, 0, 2)
    with pytest.raises(ValueError, match="writable"):
        file.pread(bytes(4), 3, 0)
    with pytest.raises(ValueError, match="cannot open"):
        filesystem.open(path.with_name("missing"), "r")
    with pytest.raises(ValueError, match="flags"):
        filesystem.open(path, "wm")
    assert path.read_bytes() == CONTENT


def test_discarding_the_page_cache(path):
    assert filesystem.discard_page_cache(path) is True
    assert filesystem.discard_page_cache(path.with_name("missing")) is False


def test_direct_storage_is_used_where_it_is_there(path, svs):
    program = """
        import ctypes, os, pathlib, sys
        import numpy as np
        from cucim import CuImage
        from cucim.clara import _direct_storage, filesystem
        _direct_storage._KERNEL_DRIVER = pathlib.Path("/proc")
        os.O_DIRECT = 0  # the double cannot align its transfers
        region = CuImage(sys.argv[2]).read_region(size=(1, 1), device="cuda")
        transfers = ctypes.c_int.in_dll(_direct_storage.library(), "transfers")
        for flags, offset in (("r", 1), ("rp", 9)):
            filesystem.open(sys.argv[1], flags).pread(region, 3, offset)
            got = np.from_dlpack(region, device="cpu")
            print(filesystem.is_gds_available(), transfers.value, got)
    """
    variables = {
        **doubles.environment("hip"),
        "LD_LIBRARY_PATH": str(doubles.folder() / "cufile/lib"),
    }
    printed = doubles.run_python(program, path, svs.path, **variables)
    assert printed == "True 1 [[[1 2 3]]]\nTrue 1 [[[ 9 10 11]]]\n"
