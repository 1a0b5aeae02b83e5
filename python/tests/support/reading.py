"""What the tests of reading share."""

import contextlib

import numpy as np

from cucim.clara import decoder_counts


def pixels(region):
    """A region's pixels on the host, from either device."""
    return np.from_dlpack(region, device="cpu")


def window(picture, location, size, fill=0):
    """The part of `picture` at `location`, filled where it overhangs."""
    (x, y), (width, height) = location, size
    out = np.full((height, width, *picture.shape[2:]), fill, picture.dtype)
    left, top = max(x, 0), max(y, 0)
    part = picture[top : max(y + height, 0), left : max(x + width, 0)]
    out[top - y : top - y + part.shape[0], left - x : left - x + part.shape[1]] = part
    return out


@contextlib.contextmanager
def counting():
    """Gives a dictionary that, after the block, holds the tiles of each decoder that was used."""
    used, before = {}, decoder_counts()
    yield used
    after = decoder_counts()
    used.update({name: after[name] - before[name] for name in after if after[name] > before[name]})


def assert_reads_as(slide, expected, device, level=0, fill=0, windows=6):
    """The whole level, and seeded windows in and around it, must equal `expected`."""
    whole = slide.read_region(level=level, device=device)
    assert str(whole.device).startswith(device)
    np.testing.assert_array_equal(pixels(whole), expected, strict=True)
    if level > 0:
        return
    rng = np.random.default_rng(expected.size)
    size = np.array(expected.shape[1::-1])
    for _ in range(windows):
        location, extent = rng.integers(-3, size), rng.integers(1, size // 2 + 2)
        got = pixels(slide.read_region(location, extent, device=device))
        np.testing.assert_array_equal(got, window(expected, location, extent, fill), strict=True)
