"""MRXS and BIF against OpenSlide, CZI against pylibCZIrw, and VSI against what was written."""

import json
import pickle
import shutil

import imagecodecs
import numpy as np
import openslide
import pytest
from click.testing import CliRunner
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import cucim.openslide
from cucim import CuImage
from cucim._cli import main
from cucim._slides.formats import openslide_bridge
from cucim.clara import decoder_counts, write_pyramid
from support.reading import assert_reads_as, pixels
from synthetic_scanners import czi_bytes, halved, write_bif, write_mrxs, write_vsi
from synthetic_slides import tissue


def is_ours(path):
    """As opposed to being read through OpenSlide."""
    return "level[0].width" not in CuImage(path).metadata.get("openslide", {})


def assert_reads_as_openslide(path, tolerances):
    slide, theirs = CuImage(path), openslide.OpenSlide(path)
    assert is_ours(path)
    assert slide.resolutions["level_dimensions"] == theirs.level_dimensions
    assert slide.resolutions["level_downsamples"] == theirs.level_downsamples
    assert slide.associated_images == set(theirs.associated_images)
    for key, value in slide.metadata["openslide"].items():
        assert theirs.properties[f"openslide.{key}"] == value
    assert ("bounds-x" in slide.metadata["openslide"]) == (
        "openslide.bounds-x" in theirs.properties
    )
    background = "#" + theirs.properties.get("openslide.background-color", "FFFFFF")
    for level, size in enumerate(theirs.level_dimensions):
        seen = Image.alpha_composite(
            Image.new("RGBA", size, background), theirs.read_region((0, 0), level, size)
        )
        ours = np.asarray(slide.read_region(level=level))
        np.testing.assert_allclose(
            ours, np.array(seen, int)[..., :3], atol=tolerances[min(level, 1)], rtol=0
        )
    return slide


@given(
    size=st.tuples(st.integers(17, 50), st.integers(17, 50)),
    photos=st.tuples(st.integers(2, 5), st.integers(2, 4)),
    divisions=st.sampled_from([1, 2, 4]),
    overlap=st.sampled_from([0, 6, 7, 6.5]),
    levels=st.integers(1, 5),
    positions=st.sampled_from(["plain", "deflated", None]),
    format=st.sampled_from(["JPEG", "PNG", "BMP24"]),
    fill=st.sampled_from([0xFFFFFF, 0x808080]),
    blank=st.sets(st.integers(1, 3), max_size=2),
)
@example((347, 260), (2, 2), 4, 96, 10, "plain", "JPEG", 0x808080, set())  # as a scanner has them
def test_mrxs_equals_openslide(
    tmp_path_factory, size, photos, divisions, overlap, levels, positions, format, fill, blank
):
    path = tmp_path_factory.mktemp("mrxs") / "a.mrxs"
    write_mrxs(path, size, photos, divisions, overlap, levels, positions, format, fill, blank)
    assert_reads_as_openslide(path, (0, 1))


@pytest.mark.sanitize
@pytest.mark.parametrize("level", range(4))
def test_any_region_of_an_mrxs_on_both_devices(tmp_path, device, level):
    slide = CuImage(write_mrxs(tmp_path / "a.mrxs", (35, 27), levels=4, blank=[4]))
    whole = np.array(slide.read_region(level=level))
    assert_reads_as(slide, whole, device, level=level, fill=255)
    np.testing.assert_array_equal(
        pixels(slide.read_region(level=level, channels=[2, 0] * 3, device=device)),
        whole[..., [2, 0] * 3],
    )
    assert slide.thumbnail(20, device).shape[1] == 20


def test_a_large_region_of_many_small_pieces(tmp_path):
    path = write_mrxs(tmp_path / "a.mrxs", (20, 18), (70, 3), 1, levels=2, format="PNG")
    slide = assert_reads_as_openslide(path, (0, 2))
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(slide)).read_region(), slide.read_region()
    )


def test_an_mrxs_that_is_not_understood_goes_through_openslide(tmp_path, monkeypatch):
    path = write_mrxs(tmp_path / "a.mrxs", fill=0x0000FF, blank=[1])
    assert not is_ours(path)
    assert np.asarray(CuImage(path).read_region((100, 20), (1, 1))).tolist() == [[[255, 0, 0]]]
    monkeypatch.setattr(openslide_bridge, "real_openslide", lambda: None)
    with pytest.raises(ValueError, match=r"neither white nor grey.*\[openslide\]"):
        CuImage(path)


def test_the_face_of_openslide_needs_no_openslide(tmp_path, monkeypatch):
    path = write_mrxs(tmp_path / "a.mrxs", blank=[1])
    monkeypatch.setattr("cucim.openslide._slide.real_openslide", lambda: None)
    ours, theirs = cucim.openslide.OpenSlide(path), openslide.OpenSlide(path)
    region = (0, 0), 0, theirs.dimensions
    np.testing.assert_array_equal(ours.read_region(*region), theirs.read_region(*region))
    for key in ("openslide.bounds-x", "openslide.mpp-x", "mirax.GENERAL.SLIDE_ID"):
        assert ours.properties[key] == theirs.properties[key]


def scene_of(height, width):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(height, width, 1)), 1.5)
    return (150 + 200 * noise + (0, 9, 20)).clip(0, 255).astype("u1")


def overlaps_of(across, down, least, most):
    overlaps = np.random.default_rng(across).integers(least, most + 1, (down, across, 2))
    overlaps[:, 0, 0] = overlaps[0, :, 1] = 0
    return overlaps


@given(st.integers(2, 6), st.integers(2, 4), st.integers(0, 9), st.integers(0, 3))
def test_ventana_equals_openslide(tmp_path_factory, across, down, least, spread):
    path, overlaps = (
        tmp_path_factory.mktemp("bif") / "a",
        overlaps_of(across, down, least, least + spread),
    )
    write_bif(path, scene_of(64 * down, 64 * across), overlaps)
    assert_reads_as_openslide(path, (2 * bool(spread), 2))


@pytest.mark.parametrize("are_levels_joined", [False, True])
def test_left_joints_open_if_their_pixels_confirm_them(tmp_path, device, are_levels_joined):
    scene, overlaps = scene_of(192, 320), overlaps_of(5, 3, 8, 14) * (1, 0)
    write_bif(
        tmp_path / "a", scene, overlaps, direction="LEFT", are_levels_joined=are_levels_joined
    )
    slide, width = CuImage(tmp_path / "a"), 320 - overlaps[..., 0].sum(axis=1).max()
    for level, expected in enumerate([scene, halved(scene)]):
        size = (width >> level) - 1, len(expected)
        region = pixels(slide.read_region(size=size, level=level, device=device))
        assert np.abs(region - expected[:, : size[0]].astype(int)).mean() < 5
    write_bif(tmp_path / "a", scene, overlaps, direction="LEFT", stated=overlaps + overlaps // 2)
    with pytest.raises(ValueError, match="overlapping pixels do not match"):
        CuImage(tmp_path / "a")
    write_bif(tmp_path / "a", 0 * scene, overlaps, direction="LEFT")
    with pytest.raises(ValueError, match="show too little"):
        CuImage(tmp_path / "a")


def test_joints_for_tiles_that_are_not_there(tmp_path):
    write_bif(path := tmp_path / "a", scene_of(128, 128), overlaps_of(2, 2, 8, 9))
    path.write_bytes(
        path.read_bytes()
        .replace(b'OriginX="0" OriginY="0"/', b'OriginX="64" OriginY="0"/')
        .replace(b"<AoiOrigin><AOI0", b"<AoiOrigin><AOI")
    )
    with pytest.raises(ValueError, match="tiles that it does not have"):
        CuImage(path)


def by_zeiss(path, scene=None, **plane):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.open_czi(str(path)) as file:
        is_rgb = file.pixel_types[0].startswith("Bgr")
        box = file.scenes_bounding_rectangle_no_pyramid.get(scene)
        return file.read(box, plane, scene, background_pixel=(int(is_rgb),) * 3)[..., ::-1]


@pytest.mark.sanitize
@pytest.mark.parametrize(("dtype", "samples"), [("u1", 3), ("u2", 1), ("u2", 3)])
@pytest.mark.parametrize("compressions", [[0], [4], [5], [6], [0, 4, 5, 6]])
def test_a_czi_mosaic_of_unequal_images(
    tmp_path, device, monkeypatch, dtype, samples, compressions
):
    monkeypatch.setenv("CUCIM_LOSSLESS_DECODER", "kernels")
    random = np.random.default_rng(0)
    images = [
        {
            "pixels": random.integers(
                np.iinfo(dtype).max, size=(*random.integers(9, 30, 2), samples), dtype=dtype
            ),
            "compression": compressions[m % len(compressions)],
            "X": random.integers(-20, 20),
            "Y": random.integers(-9, 30),
            "M": m,
        }
        for m in random.permutation(7)
    ]
    # pylibCZIrw 6.1 cannot read back even its own zstd1 of 48-bit colour.
    is_beyond_zeiss = 6 in compressions and (dtype, samples) == ("u2", 3)
    (path := tmp_path / "a").write_bytes(
        czi_bytes([it | {"compression": 0} for it in images] if is_beyond_zeiss else images)
    )
    expected, before = by_zeiss(path), decoder_counts()["kernels"]
    path.write_bytes(czi_bytes(images))
    assert_reads_as(
        CuImage(path), expected, device, fill=np.iinfo(dtype).max * (samples == 3), windows=2
    )
    assert (decoder_counts()["kernels"] > before) == (
        device == "cuda" and compressions in ([5], [6])
    )


def test_scenes_channels_and_planes_as_zeiss_writes_them(tmp_path):
    czi = pytest.importorskip("pylibCZIrw.czi")
    planes = np.random.default_rng(0).integers(60000, size=(2, 2, 3, 2, 20, 30, 1), dtype="u2")
    with czi.create_czi(
        str(tmp_path / "a.czi"), compression_options="zstd1:PreProcess=HiLoByteUnpack"
    ) as file:
        for s, t, z, c in np.ndindex(planes.shape[:4]):
            file.write(planes[s, t, z, c], (100 * s, 7), {"T": t, "Z": z, "C": c}, scene=s)
        file.write_metadata(channel_names={0: "DAPI", 1: "CD8"}, scale_x=2.5e-7, scale_y=2.5e-7)
    slide = CuImage(tmp_path / "a.czi", series=1)
    assert (slide.shape, slide.kind, slide.channel_names, slide.mpp) == (
        [2, 3, 20, 30, 2],
        "channels",
        ["DAPI", "CD8"],
        0.25,
    )
    np.testing.assert_array_equal(slide.read_region(T=1, Z=2), np.dstack(planes[1, 1, 2]))


@pytest.mark.parametrize("scale", [2, 3])
def test_a_czi_slide_with_its_pyramid_and_label(tmp_path, device, scale):
    picture = tissue(36, 72)
    images = [
        {"pixels": picture[:, x : x + 36], "X": x - 5, "M": x, "compression": 1} for x in (0, 36)
    ]
    images += [
        {"pixels": picture[:: scale**n, :: scale**n], "X": -5, "scale": scale**n} for n in (1, 2)
    ]
    (path := tmp_path / "a").write_bytes(czi_bytes(images, label=picture[:9]))
    slide = CuImage(path)
    assert (slide.kind, slide.resolutions["level_downsamples"]) == ("rgb", (1, scale, scale**2))
    halves = [
        imagecodecs.jpeg_decode(imagecodecs.jpeg8_encode(it["pixels"].copy(), 90))
        for it in images[:2]
    ]
    assert_reads_as(slide, np.hstack(halves), device, fill=255)
    assert_reads_as(slide, picture[::scale, ::scale], device, level=1, fill=255)
    np.testing.assert_array_equal(slide.associated_image("label"), picture[:9])
    write_pyramid(tmp_path / "a.tif", slide, compression="zstd")
    np.testing.assert_array_equal(CuImage(tmp_path / "a.tif").read_region(), np.hstack(halves))


@pytest.mark.parametrize("compression", [0, 3])
@pytest.mark.parametrize("origin", [(0, 0), (-6, -4)])
def test_vsi(tmp_path, device, compression, origin):
    picture, markers = (
        tissue(50, 90),
        np.random.default_rng(0).integers(60000, size=(3, 2, 20, 24, 1), dtype="u2"),
    )
    stacks = {"Label": picture[None, None, :20, :24], "20x": picture[None, None], "Dyes": markers}
    path = write_vsi(tmp_path / "a.vsi", stacks, compression=compression, origin=origin)
    slide, expected = CuImage(path, series="20x"), picture.copy()
    assert (slide.series, slide.kind, slide.mpp) == (["20x", "Dyes"], "rgb", 0.3)
    expected[: 32 + origin[1], 32 + origin[0] : 64 + origin[0]] = 255
    assert_reads_as(slide, expected, device, fill=255, windows=2)
    assert_reads_as(slide, halved(picture), device, level=1, fill=255, windows=1)
    np.testing.assert_array_equal(slide.associated_image("label"), picture[:20, :24])
    slide = CuImage(path, series="Dyes")
    assert (slide.shape, slide.channel_names) == ([3, 20, 24, 2], ["Dye 0", "Dye 1"])
    np.testing.assert_array_equal(slide.read_region(Z=2), np.dstack(markers[2]))


def test_a_slide_without_its_folder(tmp_path):
    for path in (
        write_mrxs(tmp_path / "a.mrxs"),
        write_vsi(tmp_path / "b.vsi", {"": tissue(9, 9)[None, None]}),
    ):
        shutil.rmtree(next(it for it in tmp_path.iterdir() if it.is_dir() and path.stem in it.name))
        with pytest.raises(ValueError, match="copied whole"):
            CuImage(path)


def test_the_doctor_compares_a_slide_with_another_reader(tmp_path, monkeypatch):
    def report(path, exit_code):
        result = CliRunner().invoke(main, ["doctor", str(path), "--json"])
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout)

    agreed = report(path := write_mrxs(tmp_path / "a.mrxs"), 0)
    assert (agreed["reader"], agreed["mpp"]) == ("openslide", {"ours": 0.25, "theirs": 0.25})
    assert [(it["level"], it["patches"]) for it in agreed["levels"]] == [(0, 1), (1, 1), (2, 1)]
    read = openslide.OpenSlide.read_region
    monkeypatch.setattr(
        openslide.OpenSlide,
        "read_region",
        lambda self, at, *rest: read(self, (at[0] + 4, 0), *rest),
    )
    assert report(path, 1)["differences"] == ["pixels"]
    pytest.importorskip("pylibCZIrw")
    (path := tmp_path / "a.czi").write_bytes(czi_bytes([{"pixels": tissue(300, 280), "X": -9}]))
    assert report(path, 0)["levels"] == [{"level": 0, "patches": 16, "largest_difference": 0}]
