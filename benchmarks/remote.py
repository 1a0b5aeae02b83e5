"""Times random patches of the rgb workload from a loopback server that delays every request.

The pixels are compared with those of the local file. SOURCE is as for `reading.py`.
"""

import asyncio
import multiprocessing
import os
import socket
import time
from pathlib import Path
from typing import Any

import click
import numpy as np
import tifffile
from aiohttp import web

import workloads
from cucim import CuImage

SIDE = 256


def serve(path: Path, listener: socket.socket, delay: float, sent: Any) -> None:
    file, size = os.open(path, os.O_RDONLY), path.stat().st_size

    async def reply(request: web.Request) -> web.Response:
        await asyncio.sleep(delay)
        if request.method == "HEAD":
            return web.Response(headers={"Content-Length": str(size), "Accept-Ranges": "bytes"})
        start, end, _ = request.http_range.indices(size)
        sent.value += end - start
        headers = {"Content-Range": f"bytes {start}-{end - 1}/{size}"}
        return web.Response(status=206, body=os.pread(file, end - start, start), headers=headers)

    application = web.Application()
    application.router.add_get("/slide.svs", reply)
    web.run_app(application, sock=listener, print=None)


def bytes_of_tiles(path: Path, locations: Any) -> int:
    page = tifffile.TiffFile(path).pages.first
    counts = np.reshape(page.databytecounts, page.chunked[:2])
    needed = np.zeros(counts.shape, bool)
    for (left, top), (right, bottom) in zip(
        locations // page.tilewidth, (locations + SIDE - 1) // page.tilewidth, strict=True
    ):
        needed[top : bottom + 1, left : right + 1] = True
    return int(counts[needed].sum())


def read(slide: CuImage, locations: Any) -> list[Any]:
    return [np.asarray(it) for it in slide.read_region(locations, (SIDE, SIDE), batch_size=64)]


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--data", type=Path, default=Path(__file__).with_name("data"), help="For 1 GB.")
@click.option("--count", default=1024, help="Patches of 256 pixels.")
@click.option("--delay", default=0.05, help="The seconds that each request waits.")
def main(source: Path, data: Path, count: int, delay: float) -> None:
    path, sent = workloads.build("rgb", source, data), multiprocessing.Value("q")
    listener = socket.create_server(("127.0.0.1", 0), backlog=256)
    multiprocessing.Process(target=serve, args=(path, listener, delay, sent), daemon=True).start()
    slide = CuImage(f"http://127.0.0.1:{listener.getsockname()[1]}/slide.svs")
    locations = np.random.default_rng(0).integers(slide.shape[0] - SIDE, size=(count, 2))
    start, opening = time.perf_counter(), sent.value
    batches = read(slide, locations)
    rate = count / (time.perf_counter() - start)
    assert all(map(np.array_equal, batches, read(CuImage(path), locations))), "the pixels differ"
    ratio = (sent.value - opening) / bytes_of_tiles(path, locations)
    print(f"{rate:,.0f} patches a second, fetching {ratio:.2f} times the bytes of their tiles")


if __name__ == "__main__":
    main()
