"""Threads, forks, interrupts, the end of the process, and leaks."""

import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cucim import CuImage
from support.doubles import run_python
from support.reading import pixels
from synthetic_slides import image_tags, tissue, write_pyramid, write_tiff


@pytest.fixture
def lzw(tmp_path):
    """A slide whose reading threads need the GIL."""
    write_pyramid(tmp_path / "a.tif", tissue(512, 512), (1,), compression="lzw")
    return tmp_path / "a.tif"


def test_sixteen_threads_and_a_close(svs, device):
    slide, started = CuImage(svs.path), threading.Barrier(17)

    def read_until_closed(number):
        while True:
            try:
                got = pixels(slide.read_region((number * 20, 100), (30, 20), device=device))
            except RuntimeError as error:
                return str(error)
            np.testing.assert_array_equal(
                got, svs.pixels[0][100:120, number * 20 : number * 20 + 30]
            )
            if number not in waited:
                waited.add(number)
                started.wait(60)

    waited = set()
    with ThreadPoolExecutor(16) as pool:
        endings = pool.map(read_until_closed, range(16))
        started.wait(60)
        slide.close()
    assert all(ending.endswith("is closed") for ending in endings)


def test_threads_share_an_iterator(svs):
    regions = CuImage(svs.path).read_region([(n, n) for n in range(300)], (2, 2))
    with ThreadPoolExecutor(8) as pool:
        taken = [region for share in pool.map(list, [regions] * 8) for region in share]
    assert sorted(region.locations[0, 0] for region in taken) == list(range(300))
    for region in taken:
        x, y = region.locations[0]
        np.testing.assert_array_equal(region, svs.pixels[0][y : y + 2, x : x + 2])


def test_a_fork_while_reads_are_under_way(lzw):
    program = """
        import os, sys, warnings
        import numpy as np
        from cucim import CuImage
        warnings.simplefilter("ignore")
        slide = CuImage(sys.argv[1])
        expected = np.asarray(slide.read_region())
        for _ in range(10):
            running = slide.read_region([(0, 0)] * 500, (512, 512), num_workers=4)
            if os.fork() == 0:
                assert np.array_equal(slide.read_region(num_workers=4), expected)
                try:
                    next(running)
                except RuntimeError as error:
                    del running
                    sys.exit("before the process was forked" not in str(error))
                sys.exit(1)
            assert os.wait()[1] == 0
        print("done")
    """
    assert run_python(program, lzw) == "done\n"


def test_the_process_ends_while_reads_are_under_way(lzw):
    program = """
        import sys, threading
        from cucim import CuImage
        slide = CuImage(sys.argv[1])
        kept = [slide.read_region([(0, 0)] * 500, (512, 512)) for _ in range(3)]
        reading = threading.Event()
        def read():
            while True:
                slide.read_region()
                reading.set()
        threading.Thread(target=read, daemon=True).start()
        print(reading.wait(60))
    """
    for _ in range(3):
        assert run_python(program, lzw) == "True\n"


def test_ctrl_c_stops_a_long_read(tmp_path):
    tags = {**image_tags((2**17, 2**17), (512, 512), 1, 2), 324: [8] * 2**16, 325: [786432] * 2**16}
    path = write_tiff(tmp_path / "a.tif", ([bytes(786432)], tags))
    program = """
        import os, signal, sys, threading, time
        from cucim import CuImage
        from cucim.clara import decoder_counts
        slide = CuImage(sys.argv[1])
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        def interrupt_once_reading():
            while not decoder_counts()["cpu"]:
                time.sleep(0.05)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt_once_reading, daemon=True).start()
        try:
            slide.thumbnail(512)
        except KeyboardInterrupt:
            print(0 < decoder_counts()["cpu"] < 2**16, slide.read_region(size=(2, 2)).shape)
    """
    assert run_python(program, path) == "True [2, 2, 3]\n"


def test_opens_patches_and_dropped_iterators_leave_nothing_behind(svs):
    program = """
        import os, sys
        import numpy as np
        from cucim import CuImage
        def work(opens, patches):
            for _ in range(opens):
                slide = CuImage(sys.argv[1])
            for _ in range(opens // 25):
                next(slide.read_region(np.zeros((50, 2), int), (64, 64), num_workers=2))
            for _ in range(patches // 10_000):
                corners = np.zeros((10_000, 2), int)
                list(slide.read_region(corners, (2, 2), batch_size=500, num_workers=2))
            pages = int(open("/proc/self/statm").read().split()[1])
            return pages * os.sysconf("SC_PAGESIZE"), len(os.listdir("/proc/self/fd"))
        before, after = work(500, 100_000), work(5000, 1_000_000)
        print(after[0] - before[0], after[1] - before[1])
    """
    grown_bytes, grown_descriptors = map(int, run_python(program, svs.path).split())
    assert grown_descriptors == 0
    assert grown_bytes < 8 << 20


def test_opening_a_huge_slide_does_not_read_its_list_of_tiles(tmp_path):
    tiles = 782**2
    tags = {**image_tags((200_000, 200_000), (256, 256), 1, 2), 324: [0] * tiles, 325: [0] * tiles}
    path = write_tiff(tmp_path / "a.tif", ([], tags))

    def bytes_read():
        with open("/proc/thread-self/io") as counters:
            return int(counters.readline().split()[1])

    if not os.path.exists("/proc/thread-self/io"):
        pytest.skip("the system does not count reads")
    CuImage(path)
    gc.collect()
    before = bytes_read()
    slide = CuImage(path)
    assert bytes_read() - before < 10_000
    assert not np.asarray(slide.read_region((199_990, 199_990), (20, 20))).any()
