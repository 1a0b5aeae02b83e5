"""Tissue among glass of other colours, unscanned fill, coverslip edges and pen."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage.data import immunohistochemistry
from skimage.transform import downscale_local_mean

from cucim.pathology import tissue_mask
from support.pathology import write_slide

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
    pixels = scan()
    pixels[100:116, 100:400] = INKS[ink]
    path = write_slide(tmp_path / "a.tif", pixels)
    assert tissue_mask(path, keep_pen=True)[100:116, 100:400].all()
    assert not tissue_mask(path)[90:126].any()


def test_a_blue_stain_full_of_gaps_is_no_pen(tmp_path):
    pixels = scan(stain="aniline blue")
    pixels[204:328:12, 204:328:12] = 243
    assert_only_tissue(tmp_path, pixels)


def test_fat_beside_tissue_stays(tmp_path):
    pixels = scan()
    rows, columns = np.indices((128, 80))
    is_wall = (rows % 4 == 0) | (columns % 4 == 0)
    pixels[200:328, 328:408] -= is_wall[..., None] * np.uint8([4, 14, 5])
    assert tissue_mask(write_slide(tmp_path / "a.tif", pixels))[204:324, 328:404].all()
