"""``cucim.openslide``, against OpenSlide."""

import ctypes
import math
import pickle
import subprocess
import sys
import warnings
from xml.etree.ElementTree import canonicalize

import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import example, given
from hypothesis import strategies as st
from openslide.deepzoom import DeepZoomGenerator
from PIL import Image, ImageCms
from pydicom import uid

import cucim.openslide as ours
from cucim import CuImage, clara
from support.doubles import run_python
from synthetic_scanners import write_bif, write_mrxs
from synthetic_slides import tissue, write_pyramid, write_svs
from synthetic_vendors import (
    pixel_spacing,
    raw_frames,
    write_dicom_level,
    write_leica,
    write_philips,
    write_ventana,
)

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def write_dicom(path):
    for name, step in ((path.name, 2), ("other", 1)):
        level = tissue(100, 150)[::step, ::step]
        arguments = level.shape[1::-1], raw_frames(level), uid.ExplicitVRLittleEndian
        write_dicom_level(path.with_name(name), *arguments, HighBit=7, **pixel_spacing(step / 2))


WRITERS = {
    "aperio": write_svs,
    "generic": lambda it: write_pyramid(
        it, tissue(203, 301), iccprofile=PROFILE, compression="zlib"
    ),
    "grey": lambda it: write_pyramid(it, tissue(128, 192)[..., 0], subfiletype=0),
    "philips": write_philips,
    "leica": write_leica,
    "ventana": write_ventana,
    "dicom": write_dicom,
}


@pytest.fixture(params=WRITERS)
def path(request, tmp_path):
    WRITERS[request.param](tmp_path / "slide")
    return tmp_path / "slide"


def is_same_value(one, other):
    try:
        return math.isclose(float(one), float(other), rel_tol=1e-6)
    except ValueError:
        return one == other


def assert_described_alike(slide, reference):
    assert (slide.level_count, slide.level_dimensions) == (
        reference.level_count,
        reference.level_dimensions,
    )
    assert slide.level_downsamples == pytest.approx(reference.level_downsamples, rel=1e-9)
    for downsample in (0.5, 1, 2, 3.9, 4.1, 999):
        assert slide.get_best_level_for_downsample(
            downsample
        ) == reference.get_best_level_for_downsample(downsample)
    # Our tiles of NDPI are narrower, and OpenSlide takes a comment there for a key.
    passed_over = ("quickhash", "].tile-", "hamamatsu.;")
    wanted = {
        key: it
        for key, it in reference.properties.items()
        if not any(word in key for word in passed_over)
    }
    assert {
        key: it
        for key, it in wanted.items()
        if not is_same_value(slide.properties.get(key, "none"), it)
    } == {}
    assert (slide.color_profile is None) == (reference.color_profile is None)


def assert_read_alike(slide, reference, tolerance=0):
    """`tolerance` is for codecs that round."""
    for name, picture in reference.associated_images.items():
        np.testing.assert_array_equal(slide.associated_images[name], picture)
    width, height = slide.dimensions
    for location in ((-9, -5), (width // 2, height // 3), (width - 40, height - 30), (width, 0)):
        got, wanted = (it.read_region(location, 0, (90, 70)) for it in (slide, reference))
        assert (got.mode, got.info) == (wanted.mode, wanted.info)
        np.testing.assert_allclose(np.asarray(got, int), wanted, atol=tolerance)
    for level in range(1, slide.level_count):
        size = [min(60, side // 2) for side in slide.level_dimensions[level]]
        got, wanted = (
            it.read_region((width // 4 + 1, height // 4), level, size) for it in (slide, reference)
        )
        # Between pixels both interpolate, but OpenSlide rounds more, and at each edge of a tile.
        assert np.abs(np.asarray(got, int) - wanted).mean() < 1
    got, wanted = (it.get_thumbnail((100, 80)) for it in (slide, reference))
    assert np.abs(np.asarray(got, int) - wanted).mean() < 1


def test_a_slide_equals_openslides(path):
    slide, reference = ours.OpenSlide(path), openslide.OpenSlide(path)
    assert ours.OpenSlide.detect_format(path) == openslide.OpenSlide.detect_format(path)
    assert_described_alike(slide, reference)
    assert_read_alike(slide, reference)


def test_every_outside_slide_that_both_open(outside_slides):
    compared = 0
    for path in sorted(outside_slides.iterdir()):
        try:
            reference = openslide.OpenSlide(path)
        except openslide.OpenSlideError:
            continue
        with warnings.catch_warnings(action="ignore"):
            slide = ours.OpenSlide(path)
        assert_described_alike(slide, reference)
        assert_read_alike(slide, reference, tolerance=b"\xff\x4f\xff\x51" in path.read_bytes())
        compared += 1
    assert compared


@pytest.mark.parametrize("options", [{}, {"tile_size": 50, "overlap": 3, "limit_bounds": True}])
@pytest.mark.parametrize("writer", ["aperio", "leica"])
def test_deep_zoom(tmp_path, writer, options):
    WRITERS[writer](path := tmp_path / "slide")
    tiles = ours.deepzoom.DeepZoomGenerator(ours.OpenSlide(path), **options)
    reference = DeepZoomGenerator(openslide.OpenSlide(path), **options)
    for name in ("level_count", "level_tiles", "level_dimensions", "tile_count"):
        assert getattr(tiles, name) == getattr(reference, name)
    assert canonicalize(tiles.get_dzi("png")) == canonicalize(reference.get_dzi("png"))
    for level, counts in enumerate(tiles.level_tiles):
        for address in np.ndindex(counts):
            assert tiles.get_tile_coordinates(level, address) == reference.get_tile_coordinates(
                level, address
            )
            size = reference.get_tile_dimensions(level, address)
            assert tiles.get_tile_dimensions(level, address) == size
            assert tiles.get_tile(level, address).size == reference.get_tile(level, address).size
    np.testing.assert_array_equal(
        tiles.get_tile(level, address), reference.get_tile(level, address)
    )
    for arguments in ((-1, (0, 0)), (0, (1, 0))):
        with pytest.raises(ValueError, match="level"):
            tiles.get_tile(*arguments)


@given(
    size=st.tuples(st.integers(1, 300), st.integers(1, 300)),
    bounds=st.tuples(st.integers(1, 200), st.integers(1, 200)),
    is_opaque=st.booleans(),
)
@example((300, 299), (101, 101), True)
@example((170, 260), (130, 130), False)
def test_a_thumbnail_has_exactly_the_pixels_of_pillows(size, bounds, is_opaque):
    pixels = np.random.default_rng(size).choice(np.array([0, 255, 90], "u1"), (*size[::-1], 4))
    picture = Image.fromarray(pixels[..., : 4 - is_opaque])
    got, wanted = (it.ImageSlide(picture).get_thumbnail(bounds) for it in (ours, openslide))
    assert (got.mode, got.size, got.tobytes()) == ("RGB", wanted.size, wanted.tobytes())


MOSAICS = {
    "a.mrxs": lambda it: write_mrxs(it, blank=[1]),
    "b.mrxs": lambda it: write_mrxs(it, positions=None, overlap=8, fill=0, blank=[2]),
    "c.bif": lambda it: write_bif(it, tissue(128, 192), np.zeros((2, 3, 2), int), 64, levels=2),
}


@pytest.mark.parametrize("name", MOSAICS)
def test_a_mosaic_has_openslides_pixels_and_we_decode_level_0(tmp_path, name):
    MOSAICS[name](path := tmp_path / name)
    slide, reference = ours.OpenSlide(path), openslide.OpenSlide(path)
    before = sum(clara.decoder_counts().values())
    for x, y, level in np.random.default_rng(0).integers((-20, -20, 0), (220, 120, 2), (200, 3)):
        got, wanted = (it.read_region((x, y), level, (70, 60)) for it in (slide, reference))
        np.testing.assert_array_equal(got, wanted)
    assert sum(clara.decoder_counts().values()) > before


def test_a_replaced_file_is_not_handed_to_openslide(tmp_path):
    slide = ours.OpenSlide(path := write_mrxs(tmp_path / "a.mrxs"))
    path.write_bytes(path.read_bytes() + b"\0")
    with pytest.raises(ours.OpenSlideError, match="has changed"):
        slide.read_region((0, 0), 1, (9, 9))


def test_a_region_can_be_drawn_on(svs):
    slide = ours.OpenSlide(svs.path)
    pictures = [slide.read_region((5, 7), 0, (9, 9)) for _ in range(3)]
    pictures[1].load()[0, 0] = (1, 2, 3, 4)
    assert pictures[1].getpixel((0, 0)) == (1, 2, 3, 4)
    assert pictures[0] == pictures[2] == slide.read_region((5, 7), 0, (9, 9))


def test_names():
    public = [it for it in dir(openslide) if it.startswith(("PROPERTY_NAME_", "OpenSlide"))]
    assert {it for it in public if not hasattr(ours, it)} == set()
    assert all(getattr(ours, it) == getattr(openslide, it) for it in public if it.isupper())


def test_errors_and_odd_regions(svs, tmp_path):
    (tmp_path / "text").write_text("no slide")
    for name in ("text", "missing"):
        assert ours.OpenSlide.detect_format(tmp_path / name) is None
        with pytest.raises(ours.OpenSlideUnsupportedFormatError):
            ours.OpenSlide(tmp_path / name)
    stored = svs.path.read_bytes()
    (tmp_path / "damaged").write_bytes(stored[:8] + bytes(99) + stored[107:])
    with pytest.raises(ours.lowlevel.OpenSlideError, match="tile 0"):
        ours.OpenSlide(tmp_path / "damaged").read_region((0, 0), 0, (9, 9))
    with pickle.loads(pickle.dumps(ours.open_slide(svs.path))) as slide:
        assert slide.read_region((0, 0), 0, (0, 4)).size == (0, 4)
        assert not np.any(slide.read_region((0, 0), 7, (4, 4)))
        with pytest.raises(ours.OpenSlideError, match="-1"):
            slide.read_region((0, 0), 0, (-1, 4))


@pytest.mark.parametrize("library", [ours, openslide])
def test_wrong_arguments_and_closed_slides(svs, library):
    with library.OpenSlide(svs.path) as slide:
        properties, pictures = slide.properties, slide.associated_images
        assert repr(properties).startswith("<_PropertyMap {")
        assert repr(library.deepzoom.DeepZoomGenerator(slide, 9)).endswith(
            f"{svs.path!r}), tile_size=9, overlap=1, limit_bounds=False)"
        )
        with pytest.raises(TypeError):
            slide.set_cache(1 << 20)
    for mistake in (
        lambda: slide.read_region((0, 0), 0, (4, 4)),
        lambda: properties["openslide.vendor"],
        lambda: pictures["label"],
        lambda: library.OpenSlide(None),
        lambda: library.OpenSlideCache(-1),
        slide.close,
    ):
        with pytest.raises(ctypes.ArgumentError):
            mistake()
    assert library.lowlevel.cache_create.available


@given(x=st.integers(-200, 320), y=st.integers(-150, 220), level=st.integers(0, 2))
@example(251, 161, 1)
def test_any_region_has_openslides_edges(smooth, x, y, level):
    got, wanted = (
        np.asarray(it.OpenSlide(smooth).read_region((x, y), level, (70, 60)).convert("RGBa"), int)
        for it in (ours, openslide)
    )
    assert np.abs(got - wanted).max() <= (4 if level else 0)


@pytest.fixture(scope="module")
def smooth(tmp_path_factory):
    path = tmp_path_factory.mktemp("face") / "a.tif"
    write_pyramid(path, tissue(203, 301), compression="zlib")
    return path


@pytest.mark.parametrize(("capacity", "is_kept"), [(None, True), (1 << 20, True), (0, False)])
def test_tiles_that_are_returned_to_are_kept(svs, capacity, is_kept):
    slide, counts, pictures = ours.OpenSlide(svs.path), [], []
    if capacity is not None:
        slide.set_cache(ours.OpenSlideCache(capacity))
    for _ in range(3):
        pictures.append(slide.read_region((5, 7), 0, (90, 70)))
        counts.append(sum(clara.decoder_counts().values()))
    assert (counts[2] == counts[1]) == is_kept
    assert pictures[0] == pictures[1] == pictures[2]


def test_slides_that_share_a_cache_keep_their_own_pixels(tmp_path):
    cache = ours.OpenSlideCache(1 << 20)
    for value in 10, 20:
        write_pyramid(path := tmp_path / f"{value}.tif", np.full((64, 64, 3), value, "u1"))
        (slide := ours.OpenSlide(path)).set_cache(cache)
        assert {slide.read_region((0, 0), 0, (1, 1)).getpixel((0, 0))[0] for _ in "123"} == {value}


def test_a_side_image_of_dicom_has_its_own_profile(svs, tmp_path):
    options = {"format": "dicom", "keep_associated": True}
    clara.write_pyramid(tmp_path / "a", CuImage(svs.path), **options)
    path = tmp_path / "a" / "level-0.dcm"
    got, wanted = (
        {name: it.info for name, it in library.OpenSlide(path).associated_images.items()}
        for library in (ours, openslide)
    )
    assert got == wanted and all(it["icc_profile"] for it in got.values()) and got


PROGRAM = """
import multiprocessing, sys
{prologue}
import openslide
from hypothesis import example, given
from hypothesis import strategies as st
from openslide.deepzoom import DeepZoomGenerator

def look(path):
    slide = openslide.OpenSlide(path)
    return DeepZoomGenerator.__module__, slide.read_region((0, 0), 0, (4, 4)).size

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(look(sys.argv[1]), pool.map(look, sys.argv[1:2]), sys.argv[2:])
    sys.exit(3)
"""
CALLING = """
import openslide as before, cucim.openslide
cucim.openslide.stand_in()
before.OpenSlide(sys.argv[1]).close()
"""


@pytest.mark.parametrize(
    ("words", "prologue"),
    [("-m cucim run program.py", ""), ("-m cucim run -m program", ""), ("program.py", CALLING)],
)
def test_a_program_runs_with_no_edit(tmp_path, words, prologue):
    path = write_mrxs(tmp_path / "a.mrxs", fill=0x0000FF, blank=[1])  # which OpenSlide must read
    (tmp_path / "program.py").write_text(PROGRAM.format(prologue=prologue))
    command = [sys.executable, *words.split(), path, "--help"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    seen = ("cucim.openslide.deepzoom", (4, 4))
    assert (done.stdout, done.stderr, done.returncode) == (f"{seen} [{seen}] ['--help']\n", "", 3)


def test_an_ordinary_picture(tmp_path):
    Image.fromarray(tissue(30, 40)).save(path := tmp_path / "a.png")
    with ours.open_slide(path) as slide, openslide.open_slide(path) as reference:
        assert isinstance(slide, ours.ImageSlide)
        assert_described_alike(slide, reference)
        assert_read_alike(slide, reference)


def test_a_thumbnail_with_no_pyramid_is_made_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr("cucim.openslide._slide._MOST_PIXELS_FOR_THUMBNAIL", 0)
    tifffile.imwrite(path := tmp_path / "a", tissue(400, 600), tile=(64, 64))
    got, wanted = (it.OpenSlide(path).get_thumbnail((60, 60)) for it in (ours, openslide))
    assert np.abs(np.asarray(got, int) - wanted).mean() < 2


def test_it_does_not_need_openslide(svs):
    program = """
        import sys
        sys.modules["openslide"] = None
        import cucim.openslide as openslide
        from cucim.openslide.deepzoom import DeepZoomGenerator
        print(DeepZoomGenerator(openslide.OpenSlide(sys.argv[1])).get_tile(0, (0, 0)).size)
    """
    assert run_python(program, svs.path) == "(1, 1)\n"


def test_openslides_order_of_arguments_points_here(svs):
    with pytest.raises(TypeError, match=r"import cucim\.openslide"):
        CuImage(svs.path).read_region((0, 0), 0, (9, 9))
