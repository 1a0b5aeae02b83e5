"""``cucim qc``, the map of focus, and leaving out blurred tissue."""

import csv
import functools
import json
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import numpy as np
import pytest
import shapely
from click.testing import CliRunner
from scipy import ndimage

from cucim import CuImage
from cucim._gpu.arrays import cp
from cucim._jobs.records import Record
from cucim._slides.reader import SlideReader
from cucim.clara.cli import main
from cucim.pathology import extract, patch_grid, quality, read_annotations, tissue_mask
from cucim.pathology._regions.focus import differences, measure_focus
from cucim.pathology._tasks.quality.measures import Measures
from cucim.pathology._tasks.quality.outlines import _outline
from cucim.pathology._tasks.quality.report import page_and_table
from support.extraction import read_hdf5
from support.pathology import write_slide
from synthetic_slides import jpeg_page, tissue, write_tiff

SOUND = Measures(0.5, 100.0, 2, 0.0, "#c890b8", 0.2, 0.3, 0.0, 0, False)


def blurred(pixels, sigma):
    noise = np.random.default_rng(0).normal(0, 1.5, pixels.shape)
    return (
        (ndimage.gaussian_filter(pixels / 1, (sigma, sigma, 0)) + noise).clip(0, 255).astype("u1")
    )


def half_blurred():
    """At 1 micrometre: 0.768 by 0.512 mm of tissue, whose right half is blurred by 3."""
    pixels = np.full((768, 1280, 3), 243, np.uint8)
    pixels[128:640, 256:1024] = np.tile(tissue(1024, 768)[::2, ::2], (1, 2, 1))
    pixels[128:640, 640:1024] = blurred(pixels[128:640, 640:1024], 3)
    return pixels


def table(folder):
    with (folder / "qc.csv").open(encoding="utf-8") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def median_blur(path):
    thumbnail, everything = np.asarray(CuImage(path).thumbnail(64)), np.ones((1, 1), bool)
    return np.nanmedian(measure_focus(SlideReader.open(path), thumbnail, everything, None).blur)


@pytest.mark.sanitize
@pytest.mark.parametrize(("dtype", "bin", "channels"), [("u1", 2, 3), ("u2", 1, 1), ("f4", 3, 5)])
def test_differences_on_both_devices(dtype, bin, channels):
    side = 2 * differences.SQUARE * bin
    blocks = np.random.default_rng(0).uniform(0, 255, (2, side, side, channels)).astype(dtype)
    squares = blocks[..., -1].reshape(2, 2, 32, bin, 2, 32, bin).mean((3, 6)).swapaxes(2, 3)
    both = np.stack([squares, squares.swapaxes(3, 4)])
    expected = [((both[..., n:] - both[..., :-n]) ** 2).mean((0, 4, 5)) for n in differences.LAGS]
    on_host = [differences.differences_on_host(it, channels - 1, bin) for it in blocks]
    for found in on_host, differences.differences_on_gpu(cp.asarray(blocks), channels - 1, bin):
        np.testing.assert_allclose(found, np.stack(expected, -1), rtol=1e-4)


def test_blur_does_not_depend_on_the_strength_of_the_stain(tmp_path):
    """The picture's own pixel size is not known, so the next test checks the amounts."""

    def blurs(strength):
        sharp = 243 * (tissue(512, 512) / 255) ** strength
        pictures = (blurred(sharp, sigma) for sigma in (0, 2, 4, 6, 24))
        return [
            median_blur(write_slide(tmp_path / f"{n}.tif", it)) for n, it in enumerate(pictures)
        ]

    strong, pale = blurs(1), blurs(0.25)
    assert strong == sorted(strong)
    assert strong[1] < 1.5 < strong[2]
    np.testing.assert_allclose(pale, strong, rtol=0.15, atol=0.1)


@pytest.mark.parametrize("name", ["CMU-1-Small-Region.svs", "qupath-OS-1-detail.ome.tif"])
def test_known_blurs_of_scanned_tissue(tmp_path, name):
    if not (folder := os.environ.get("CUCIM_TEST_SLIDES")):
        pytest.skip("needs CUCIM_TEST_SLIDES")
    slide = CuImage(Path(folder, name))
    corner = (900, 2100) if name.endswith("svs") else (0, 0)
    sharp = np.asarray(slide.read_region(corner, (512, 512), mpp=0.5))[:500, :500]
    paths = (write_slide(tmp_path / f"{n}.tif", blurred(sharp, 2 * n)) for n in range(4))
    np.testing.assert_allclose([*map(median_blur, paths)], range(4), rtol=0.2, atol=0.2)


@pytest.mark.parametrize("seed", range(5))
def test_outlines_hold_exactly_their_pixels(seed):
    mask = np.random.default_rng(seed).random((23, 31)) < 0.3 + seed / 10
    rows, columns = np.indices(mask.shape)
    assert (outline := _outline(mask)).is_valid
    assert (shapely.contains_xy(outline, columns + 0.5, rows + 0.5) == mask).all()
    assert outline.area == mask.sum()


def test_a_cohort(tmp_path, device):
    (slides := tmp_path / "slides").mkdir()
    write_slide(slides / "half.tif", half_blurred(), 1)
    write_slide(slides / "empty.tif", np.full((300, 300, 3), 243, np.uint8))
    write_slide(slides / "unmeasured.tif", tissue(200, 200), None)
    (slides / "broken.svs").write_bytes(b"no slide")
    command = ["qc", str(slides), "-o", str(out := tmp_path / "out"), f"--device={device}"]
    assert CliRunner().invoke(main, command, catch_exceptions=False).exit_code == 1
    rows = table(out)
    assert {name: row["flags"] for name, row in rows.items()} == {
        "broken": "failed",
        "empty": "no tissue",
        "half": "blurred",
        "unmeasured": "no pixel size",
    }
    half = rows["half"]
    assert float(half["tissue_mm2"]) == pytest.approx(0.768 * 0.512, rel=0.25)
    assert float(half["blurred_share"]) == pytest.approx(0.5, abs=0.1)
    assert (half["pieces"], half["pen_share"], half["damaged_tiles"]) == ("1", "0.0", "0")
    (found,) = read_annotations(out / "masks/half.geojson", classes=["Blurred"]).polygons
    assert found.bounds == pytest.approx((640, 128, 1024, 640), abs=25)

    (slides / "broken.svs").unlink()
    before = (out / "pictures/half.jpg").stat().st_mtime_ns
    quality(slides, out, slide_mpp=0.5, device=device)
    assert table(out)["unmeasured"]["tissue_mm2"] == "0.01"
    assert (out / "pictures/half.jpg").stat().st_mtime_ns == before

    (out / "qc.csv").write_text("my own notes")
    with pytest.raises(FileExistsError, match=r"qc\.csv"):
        quality(slides, out, slide_mpp=0.5, device=device)


def test_every_damaged_tile_is_found(tmp_path, device):
    (tiles, tags), _ = jpeg_page(tissue(128, 1280), (64, 64))
    for lost in 3, 15, 16, 39:
        tiles[lost] = bytes(len(tiles[lost]))
    write_tiff(tmp_path / "a.tif", (tiles, tags))
    (outcome,) = quality(tmp_path / "a.tif", tmp_path / "out", override_mpp=1, device=device)
    assert (table(tmp_path / "out")["a"]["damaged_tiles"], outcome.error) == ("4", "")
    found = shapely.union_all(read_annotations(outcome.files[0], classes=["Damaged"]).polygons)
    boxes = [(192, 0, 256, 64), (960, 0, 1088, 64), (1216, 64, 1280, 128)]
    assert found.equals(shapely.union_all(shapely.box(*np.transpose(boxes))))


@pytest.mark.parametrize("mask", ["tissue", "none", "array", "outline"])
def test_jobs_leave_out_blurred_tissue_on_request(tmp_path, mask):
    slide, outline = write_slide(tmp_path / "a.tif", half_blurred(), 1), shapely.box(0, 0, 900, 700)
    mask = {"array": np.ones((1, 1)), "outline": outline}.get(mask, mask)

    def corners(name, **options):
        extract(slide, tmp_path / name, 128, mask=mask, format="coords", min_tissue=0.5, **options)
        return {(x, y) for x, y in read_hdf5(tmp_path / name, "a")["coords"][:].tolist()}

    everything = corners("all")
    soft = {(x, y) for x, y in everything if 640 <= x < 1024 and 128 <= y < 640}
    assert soft
    assert corners("sharp", max_blur=1.5) == everything - soft


def test_a_mask_of_sharp_tissue(tmp_path):
    slide = write_slide(tmp_path / "a.tif", half_blurred(), 1)
    sharp = functools.partial(tissue_mask, max_blur=1.5)
    assert set(patch_grid(slide, 128, mask=sharp, min_tissue=0.5)[:, 0]) == {256, 384, 512}
    with pytest.raises(ValueError, match="override-mpp"):
        sharp(write_slide(tmp_path / "b.tif", tissue(64, 64), None))
    with pytest.raises(ValueError, match="max_blur"):
        tissue_mask(slide, max_blur=0)


def test_the_page_in_a_browser(tmp_path):
    """Of 5,000 slides: the outliers come first, the columns sort, and a name stays text."""
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    hostile = '</script><img src=x onerror="document.title=1"><!-- #?%'
    cohort = {f"s{n}": SOUND._replace(tissue_mm2=100 + n / 100) for n in range(4997)}
    cohort["pale"] = SOUND._replace(stain_strength=0.05)
    cohort["green"] = SOUND._replace(stain_colour="#90c8a0", blurred_share=0.5)
    rows = [(name, name, Record(details={"quality": it._asdict()})) for name, it in cohort.items()]
    page, text = page_and_table([*rows, (hostile, "=1+1", Record(error=hostile))], 1.5)
    assert "'=1+1" in text
    script = """<script>
        const cells = (n) => [...document.querySelectorAll(`td:nth-child(${n})`)].slice(0, 3)
            .map((it) => it.textContent);
        const seen = [cells(1), cells(2), document.querySelectorAll("img[onerror]").length];
        document.querySelectorAll("th button")[2].click();
        seen.push(cells(1), document.querySelectorAll("tr").length);
        document.title = JSON.stringify(seen);
    </script>"""
    (tmp_path / "index.html").write_text(page + script, "utf-8")
    flags = "--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"
    command = [
        "chromium",
        *flags,
        f"--user-data-dir={tmp_path}",
        (tmp_path / "index.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert json.loads(unescape(re.search("<title>(.*)</title>", dom)[1])) == [
        [hostile, "green", "pale"],
        ["failed" + hostile, "blurredunusual colour", "pale stain"],
        0,
        ["s4996", "s4995", "s4994"],
        101,
    ]
