"""Tissue among glass of other colours, unscanned fill, coverslip edges and pen."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage.data import immunohistochemistry
from skimage.segmentation import find_boundaries
from skimage.transform import downscale_local_mean

from cucim.clara import write_pyramid
from cucim.pathology import tissue_mask
from cucim.pathology._regions.tissue import network
from support.pathology import write_slide
from synthetic_slides import tissue

TISSUE = np.s_[200:328, 200:328]
STAINS = {
    "eosin": (0.15, 0.8, 0.35),
    "pale": (0.16, 0.14, 0.05),
    "dark DAB": (1.6, 2.3, 3.0),
    "aniline blue": (1.4, 0.8, 0.25),
    "light green": (1.0, 0.25, 0.5),
}
INKS = {"green": (40, 150, 130), "blue": (40, 80, 190), "black": (28, 28, 32)}


def scan(glass=(243, 241, 244), stain="eosin"):
    texture = np.log(255 / downscale_local_mean(immunohistochemistry()[:256, :256, 2], 2))
    light = np.ones((512, 512, 3))
    light[TISSUE] = np.exp(-(0.4 + 0.6 * texture / texture.mean())[..., None] * STAINS[stain])
    noise = np.random.default_rng(0).normal(0, 1, light.shape)
    return (light * glass + noise).clip(0, 255).astype(np.uint8)


def assert_only_tissue(tmp_path, pixels):
    mask = tissue_mask(write_slide(tmp_path / "a.tif", np.asarray(pixels)))
    assert mask[TISSUE].mean() > 0.95
    mask[197:331, 197:331] = False
    assert mask.mean() < 0.002


@pytest.mark.parametrize("has_fill", [False, True])
@pytest.mark.parametrize(
    "glass", [(223, 215, 213), (185, 185, 188), (238, 230, 198), (215, 228, 240), (240, 220, 232)]
)
def test_glass_of_any_usual_colour(tmp_path, glass, has_fill):
    pixels = scan(glass)
    if has_fill:
        pixels[:120] = pixels[420:] = pixels[:, :90] = pixels[:, 400:] = 255
    assert_only_tissue(tmp_path, pixels)


@pytest.mark.parametrize("stain", STAINS)
def test_pen_and_coverslip_go_and_stains_stay(tmp_path, stain):
    picture = Image.fromarray(scan(stain=stain))
    pen = ImageDraw.Draw(picture)
    pen.rectangle((20, 20, 490, 490), outline=(150, 152, 158), width=3)
    for number, ink in enumerate(INKS.values()):
        pen.arc((50 + 35 * number,) * 2 + (470 - 35 * number,) * 2, 100, 380, ink, 14)
    assert_only_tissue(tmp_path, picture)


@pytest.mark.parametrize("ink", INKS)
def test_pen_may_be_kept(tmp_path, ink):
    """It is curved and soft, since a sharp black bar is taken for the edge of a coverslip."""
    picture = Image.fromarray(scan())
    ImageDraw.Draw(picture).arc((60, 60, 450, 450), 200, 340, INKS[ink], 16)
    is_ink = (np.asarray(picture) == INKS[ink]).all(-1)
    path = write_slide(tmp_path / "a.tif", ndimage.gaussian_filter(np.asarray(picture), (1, 1, 0)))
    assert tissue_mask(path, keep_pen=True)[is_ink].all()
    assert not tissue_mask(path)[:190].any()


def test_a_blue_stain_full_of_gaps_is_no_pen(tmp_path):
    pixels = scan(stain="aniline blue")
    pixels[204:328:12, 204:328:12] = 243
    assert_only_tissue(tmp_path, pixels)


def test_fat_beside_tissue_stays(tmp_path):
    """Its cells are 80 micrometres wide, and its walls are 2."""
    pixels = np.full((1200, 1600, 3), 243, np.uint8)
    pixels[200:1000, 200:700] = tissue(800, 500)
    is_centre = np.random.default_rng(0).random((800, 600)) < 1 / 40**2
    cells = ndimage.distance_transform_edt(~is_centre, return_indices=True)[1]
    pixels[200:1000, 700:1300][find_boundaries(cells[0] * 600 + cells[1], mode="inner")] = (
        215,
        160,
        200,
    )
    mask = tissue_mask(write_slide(tmp_path / "a.tif", pixels, mpp=2), 1600)
    assert mask[220:980, 220:1280].mean() > 0.98
    assert not mask[:, 1400:].any()


@pytest.mark.parametrize("ink", INKS)
def test_a_closer_look_tells_a_core_from_a_stroke_of_its_colour(tmp_path, ink):
    """The two have the same mean over every 20 micrometres, so the overview cannot tell."""
    fine = tissue(200, 2000)[..., :1].astype(float)
    fine = (fine - ndimage.gaussian_filter(fine, 1.5)).reshape(20, 10, 200, 10, 1)
    fine = (fine - fine.mean((1, 3), keepdims=True)).reshape(200, 2000, 1)
    pixels = np.full((1200, 2400, 3), 243, np.uint8)
    pixels[200:400, 200:2200] = INKS[ink]
    pixels[800:1000, 200:2200] = (INKS[ink] + fine).clip(0, 255)
    mask = tissue_mask(write_slide(tmp_path / "a.tif", pixels, mpp=2), 2400)
    assert not mask[:600].any()
    assert mask[820:980, 220:2180].mean() > 0.95


def test_a_crop_is_judged_as_its_part_of_the_slide_is(tmp_path, device):
    pixels = np.kron(scan(stain="pale"), np.ones((4, 4, 1), np.uint8))
    whole = tissue_mask(write_slide(tmp_path / "a.tif", pixels, mpp=5), 2048, device=device)
    assert (whole == tissue_mask(tmp_path / "a.tif", 2048)).all()
    crop = np.s_[1000:1600, 600:1100]
    part = tissue_mask(write_slide(tmp_path / "b.tif", pixels[crop], mpp=5), 2048)
    assert 0.2 < part.mean() < 0.5
    assert (part == whole[crop]).mean() > 0.98


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_fluorescence_in_any_channel_over_any_background(tmp_path, seed, dtype):
    rng = np.random.default_rng(seed)
    level, brightness = rng.uniform(0, 20), rng.uniform(60, 200, 2)
    pixels = rng.normal(level, 1, (2, 400, 400)).clip(0)
    pieces = np.s_[40:200, 100:300], np.s_[260:360, 200:380]
    truth = np.zeros((400, 400), bool)
    for plane, piece, gain in zip(pixels, pieces, brightness, strict=True):
        plane[piece] += gain * rng.random(plane[piece].shape) ** 4
        truth[piece] = True
    pixels[:, :, : 60 * (seed % 2)] = 0  # not scanned
    pixels *= {np.uint8: 1, np.uint16: 200, np.float32: 1e-3}[dtype]
    metadata = {"axes": "CYX", "PhysicalSizeX": 20, "PhysicalSizeY": 20}
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels.astype(dtype), metadata=metadata)
    mask = tissue_mask(tmp_path / "a.ome.tif")
    assert mask[truth].mean() > 0.995
    assert mask[~truth].mean() < 0.03


@pytest.mark.parametrize("names", [None, ["DAPI"]])
def test_one_bright_channel_of_8_bits_is_no_bright_field(tmp_path, names):
    pixels = np.full((300, 300), 4, np.uint8)
    pixels[50:200, 50:250] = np.random.default_rng(0).uniform(120, 255, (150, 200))
    write_pyramid(tmp_path / "a.ome.tif", pixels, channel_names=names)
    mask = tissue_mask(tmp_path / "a.ome.tif")
    assert mask[50:200, 50:250].all()
    assert mask.mean() < 0.36


@pytest.mark.parametrize("form", ["grey", "16 bits"])
def test_bright_field_that_is_not_8_bit_rgb(tmp_path, form):
    pixels = scan()[..., 1] if form == "grey" else scan().astype(np.uint16) * 16
    mask = tissue_mask(write_slide(tmp_path / "a.tif", pixels))
    assert mask[TISSUE].mean() > 0.95
    assert mask.mean() < 0.08


def test_the_network_computes_what_pytorch_does():
    torch = pytest.importorskip("torch")

    def layer(name, x, side, made):
        matrix = torch.from_numpy(weights[name])
        kernel = matrix[:-1].reshape(side, side, -1, made).permute(3, 2, 0, 1)
        x = torch.conv2d(x.permute(0, 3, 1, 2), kernel, matrix[-1], padding=side // 2)
        return (x if name == "odds" else x.relu()).permute(0, 2, 3, 1)

    picture, expected = scan()[100:292, 100:420], []
    for weights in network._networks():  # noqa: B007
        features = network.features(torch.tensor(picture[None]).float(), torch)
        expected.append(network.log_odds(features, layer)[0].numpy())
    np.testing.assert_allclose(network.tissue_and_ink(picture), np.mean(expected, 0), atol=2e-3)
    assert sum(it.stat().st_size for it in network.WEIGHTS.iterdir()) < 1e6
