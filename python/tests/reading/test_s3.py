"""``s3://`` against SeaweedFS on loopback. CUCIM_TEST_WEED names its program `weed`."""

import contextlib
import json
import os
import socket
import subprocess
import time

import numpy as np
import pytest

from cucim import CuImage
from support.extraction import extract, manifest
from support.reading import assert_reads_as
from support.zarr_stores import write_ome_zarr
from synthetic_slides import tissue, write_pyramid

fsspec = pytest.importorskip("fsspec")
pytest.importorskip("s3fs")

PICTURE = tissue(512, 1024)
KEYS = {"accessKey": "test", "secretKey": "test-secret"}


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [it.getsockname()[1] for it in sockets]


@contextlib.contextmanager
def seaweedfs(folder):
    services = [
        f"{it}.port{kind}" for it in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
    ]
    ports = dict(zip(services, free_ports(len(services)), strict=True))
    identity = {
        "name": "test",
        "credentials": [KEYS],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [
        os.environ["CUCIM_TEST_WEED"],
        "server",
        "-s3",
        f"-dir={folder}",
        "-s3.config=s3.json",
    ]
    command += [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-master.peers=none",
    ]
    command += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.minFreeSpace=0"]
    command += [f"-{service}={port}" for service, port in ports.items()]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            for _ in range(600):
                assert server.poll() is None, (folder / "log").read_text()
                with (
                    contextlib.suppress(OSError),
                    socket.create_connection(("127.0.0.1", ports["s3.port"])),
                ):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{ports['s3.port']}"
        finally:
            server.kill()


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    if not os.environ.get("CUCIM_TEST_WEED"):
        pytest.skip("CUCIM_TEST_WEED is not set")
    (tmp_path / "server").mkdir()
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")  # nothing but the server is asked
    with seaweedfs(tmp_path / "server") as endpoint:
        settings = {"endpoint_url": endpoint, "key": KEYS["accessKey"], "secret": KEYS["secretKey"]}
        settings |= {
            "client_kwargs": {"region_name": "us-east-1"},
            "config_kwargs": {"signature_version": "s3v4", "proxies": {}},
        }
        monkeypatch.setitem(fsspec.config.conf, "s3", settings)
        system = fsspec.filesystem("s3")
        system.mkdir("slides")
        yield system


def test_slides_in_a_bucket(bucket, tmp_path):
    """One test, since the server is slow to start."""
    write_pyramid(tmp_path / "a.tif", PICTURE)
    planes = PICTURE.transpose(2, 0, 1)
    write_ome_zarr(tmp_path / "b.zarr", planes, "cyx", 2, chunks=(1, 256, 512))
    write_ome_zarr(tmp_path / "c.zarr", planes, "cyx", chunks=(1, 128, 128), shards=(3, 256, 512))
    names = ["a.tif", "b.zarr", "c.zarr"]
    for name in names:
        bucket.put(str(tmp_path / name), f"slides/{name}", recursive=True)

    for name in names:
        for device in ("cpu", "cuda"):
            slide = CuImage(f"s3://slides/{name}")
            assert_reads_as(slide, PICTURE[::2, ::2], device, level=1)
    assert_reads_as(CuImage(bucket.sign("slides/a.tif")), PICTURE, "cpu")
    with pytest.raises(ValueError, match="cannot open s3://slides/none"):
        CuImage("s3://slides/none.tif")

    extract("s3://slides/", "--size=256", "--mask=none", "--device=cpu", "-o", tmp_path / "out")
    assert manifest(tmp_path / "out", "name", "patches") == [("a", "8"), ("b", "8"), ("c", "8")]

    slide = CuImage("s3://slides/a.tif")
    write_pyramid(tmp_path / "a.tif", 255 - PICTURE)
    bucket.put(str(tmp_path / "a.tif"), "slides/a.tif")
    with pytest.raises(RuntimeError, match=r"(?i)expired|changed"):
        slide.read_region((0, 256), (9, 9))
    np.testing.assert_array_equal(CuImage("s3://slides/a.tif").read_region(), 255 - PICTURE)
