"""Registering slides under known warps, and what is done with the result."""

import pickle
import re
import shutil

import h5py
import numpy as np
import pytest
import shapely
import tifffile
from click.testing import CliRunner
from PIL import Image
from scipy import ndimage

from cucim import CuImage
from cucim.clara import write_pyramid
from cucim.clara.cli import main
from cucim.pathology import (
    RegistrationError,
    extract,
    load_registration,
    read_annotations,
    register,
)
from support.emulator import ROOT
from support.extraction import manifest
from support.pathology import STAINS, write_slide

SIDE = 480
POINTS = np.random.default_rng(0).uniform(120, 360, (200, 2))


def amounts(seed):
    """Of haematoxylin and eosin, with structure at every scale, in an uneven piece of tissue."""
    rng = np.random.default_rng(seed)

    def field(*sigmas):
        layers = (ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), it) * it for it in sigmas)
        return 3.5 * sum(layers) / len(sigmas) ** 0.5

    inside = np.hypot(*np.indices((SIDE, SIDE)) - SIDE / 2) + 12 * field(25) < 200
    return inside[..., None] * np.dstack([field(1.5, 4, 12).clip(0), 0.4 + field(3) / 8])


def he(stains):
    return np.rint(240 * np.exp(-stains.clip(0) @ STAINS)).astype(np.uint8)


class Truth:
    """From moving to fixed, which is how the moving picture is drawn."""

    def __init__(self, degrees, mirrored=False, ratio=1.0, bend=5.0):
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        self.linear = np.array([[cos, -sin], [sin, cos]]) * (-1 if mirrored else 1, 1) / ratio
        self.side, self.bend = round(SIDE * ratio), bend

    def __call__(self, points):
        straight = (points - self.side / 2) @ self.linear.T + SIDE / 2
        return straight + self.bend * np.sin(straight[..., ::-1] / 70)

    def drawn(self, planes):
        x, y = np.moveaxis(self(np.indices((self.side,) * 2).T + 0.5) - 0.5, -1, 0)
        return np.dstack(
            [ndimage.map_coordinates(it, [y, x], order=1) for it in planes.transpose(2, 0, 1)]
        )

    def error_of(self, registration, points=POINTS):
        return np.median(np.hypot(*(self(registration.to_moving(points)) - points).T))


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    return write_slide(tmp_path_factory.mktemp("pair") / "he.tif", he(amounts(0)))


@pytest.fixture(scope="module")
def pair(fixed):
    """The moving slide is mirrored and turned, and has finer pixels."""
    truth = Truth(130, True, 1.5)
    moving = write_slide(
        fixed.with_name("ihc.tif"), he(truth.drawn(amounts(0)) * (0.7, 0.2)), 1 / 3
    )
    return moving, truth, register(fixed, moving, device="cpu")


def test_a_known_warp_is_found_and_can_be_undone(pair):
    _, truth, registration = pair
    assert truth.error_of(registration) < 0.3
    everywhere = np.random.default_rng(1).uniform(-200, 700, (2000, 2))
    np.testing.assert_allclose(
        registration.to_fixed(registration.to_moving(everywhere)), everywhere, atol=0.01
    )
    assert np.nanmedian(registration.agreement) > 0.9
    assert np.isnan(registration.agreement[0, 0])
    assert registration.score > 0.4


def test_fluorescence_of_a_part_with_no_pixel_size(fixed, tmp_path, device):
    truth = Truth(250, ratio=2)
    nuclei = (truth.drawn(amounts(0))[:640, :700, 0] * 900 + 100).astype(np.uint16)
    names = {"axes": "CYX", "Channel": {"Name": ["CD3", "DAPI"]}}
    tifffile.imwrite(
        path := tmp_path / "a.ome.tif", np.stack([nuclei[::-1], nuclei]), metadata=names
    )
    registration = register(fixed, path, device=device)
    inside = truth(np.random.default_rng(0).uniform(250, 600, (100, 2)))
    assert truth.error_of(registration, inside) < 0.4
    assert registration.warped.channel_names == ["CD3", "DAPI"]


@pytest.mark.parametrize("model", ["rigid", "affine"])
def test_stopping_early(fixed, tmp_path, model):
    truth = Truth(20, bend=0)
    truth.linear = truth.linear * (1.03, 1)
    found = register(
        fixed,
        write_slide(tmp_path / "a.tif", he(truth.drawn(amounts(0)))),
        model=model,
        device="cpu",
    )
    np.testing.assert_allclose(
        found.to_moving(POINTS), POINTS @ found.affine[:, :2].T + found.affine[:, 2]
    )
    stretches = np.linalg.svd(found.affine[:, :2], compute_uv=False)
    np.testing.assert_allclose(stretches, [1, 1 if model == "rigid" else 1 / 1.03], atol=1e-3)
    assert truth.error_of(found) < (4 if model == "rigid" else 0.2)


def test_a_rigid_fit_finds_an_unknown_pixel_size(fixed, tmp_path):
    truth = Truth(200, True, 1.07, bend=0)
    moving = write_slide(tmp_path / "a.tif", he(truth.drawn(amounts(0))), None)
    found = register(fixed, moving, model="rigid", device="cpu")
    np.testing.assert_allclose(np.linalg.svd(found.affine[:, :2])[1], 1.07, atol=1e-3)


def test_what_does_not_match_is_an_error_unless_there_are_landmarks(fixed, tmp_path):
    other = write_slide(tmp_path / "other.tif", he(amounts(1)))
    with pytest.raises(RegistrationError, match="does not seem to show"):
        register(fixed, other, device="cpu")
    blank = write_slide(tmp_path / "blank.tif", np.full((300, 300, 3), 240, np.uint8))
    with pytest.raises(RegistrationError, match="no tissue"):
        register(fixed, blank, device="cpu")
    with pytest.warns(UserWarning, match="only the landmarks"):
        found = register(fixed, other, landmarks=(POINTS[:3], POINTS[:3] + 7), device="cpu")
    np.testing.assert_allclose(found.to_moving(POINTS), POINTS + 7)
    with pytest.raises(ValueError, match="along one line"):
        register(fixed, other, landmarks=([[0, 0], [1, 1], [2, 2]],) * 2)


def test_rough_landmarks_are_refined(fixed, pair):
    spots = np.array([[200.0, 200], [520, 240], [330, 540]])
    found = register(fixed, pair[0], landmarks=(pair[1](spots) + 3, spots), device="cpu")
    assert pair[1].error_of(found) < 0.3


def test_the_warped_slide_is_on_the_fixed_grid_and_travels(pair, tmp_path):
    _, _, registration = pair
    warped = registration.warped
    assert (warped.size("XY"), warped.spacing("X")) == ([SIDE, SIDE], [0.5])
    pixels = np.asarray(warped.read_region())
    assert np.abs(pixels / 1 - he(amounts(0) * (0.7, 0.2)))[100:380, 100:380].mean() < 3
    registration.save(tmp_path / "a.npz")
    write_pyramid(tmp_path / "a.tif", warped, compression="deflate")
    loaded = load_registration(tmp_path / "a.npz")
    travelled = (pickle.loads(pickle.dumps(it)) for it in (registration, loaded))
    for again in (
        pickle.loads(pickle.dumps(warped)),
        pickle.loads(pickle.dumps(CuImage(tmp_path / "a.npz"))),
        CuImage(tmp_path / "a.tif"),
        *(it.warped for it in travelled),
    ):
        np.testing.assert_array_equal(again.read_region(), pixels)
    with pytest.raises(ValueError, match="cannot be copied"):
        write_pyramid(tmp_path / "b.tif", warped, compression="copy")
    with pytest.raises(ValueError, match="slide itself"):
        write_pyramid(pair[0], CuImage(tmp_path / "a.npz"))

    (outcome,) = extract(warped, tmp_path / "out", 160, mask=None, device="cpu")
    with h5py.File(outcome.files[0]) as file:
        for patch, (x, y) in zip(file["imgs"], file["coords"], strict=True):
            np.testing.assert_array_equal(patch, pixels[y : y + 160, x : x + 160])
    assert (outcome.name, outcome.patches) == ("ihc", 9)


def test_a_warped_slide_is_embedded(pair, tmp_path):
    pytest.importorskip("torch")
    from cucim.pathology import embed

    def brightness(patches):
        return patches.mean((2, 3))

    write_pyramid(tmp_path / "written.tif", warped := pair[2].warped, compression="deflate")
    slides = [warped, tmp_path / "written.tif"]
    outcomes = embed(slides, tmp_path / "out", brightness, 160, mask=None, device="cpu")
    with h5py.File(outcomes[0].files[0]) as lazy, h5py.File(outcomes[1].files[0]) as written:
        assert lazy["features"].shape == (9, 3)
        np.testing.assert_array_equal(lazy["features"], written["features"])


def test_a_saved_registration_knows_its_slide(fixed, pair, tmp_path):
    (folder := tmp_path / "first").mkdir()
    (folder / "ihc.tif").write_bytes(pair[0].read_bytes())
    pair[2].save(folder / "a.npz")
    load_registration(folder / "a.npz", moving=folder / "ihc.tif").save(folder / "a.npz")
    folder = folder.rename(tmp_path / "moved")
    assert CuImage(folder / "a.npz").size("XY") == [SIDE, SIDE]
    write_slide(folder / "ihc.tif", he(pair[1].drawn(amounts(1))), 1 / 3)
    with pytest.raises(ValueError, match="gone or has changed"):
        CuImage(folder / "a.npz")
    assert pair[1].error_of(load_registration(folder / "a.npz")) < 0.3
    with pytest.raises(ValueError, match="is for a slide of"):
        load_registration(folder / "a.npz", moving=fixed)
    np.savez(folder / "mine.npz", x=1)
    with pytest.raises(FileExistsError):
        pair[2].save(folder / "mine.npz")
    with pytest.raises(ValueError, match="cannot be read as a registration"):
        CuImage(folder / "mine.npz")


def test_annotations_objects_and_labels_are_carried_across(pair, tmp_path):
    pytest.importorskip("pyarrow")
    from cucim.pathology import find_objects, measure_objects

    moving, truth, registration = pair
    square = shapely.box(150, 150, 330, 330)
    (there,) = registration.to_moving(read_annotations(square)).polygons
    assert shapely.transform(there, truth).hausdorff_distance(square) < 1

    labels = np.zeros((truth.side // 2,) * 2, np.uint16)
    labels[100:130, 150:200], labels[130:160, 150:200] = 10, 1000
    tifffile.imwrite(tmp_path / "labels.tif", labels)
    table = measure_objects(
        registration.warp(tmp_path / "labels.tif"), registration.warped, device="cpu"
    )
    assert table["label"].to_pylist() == [10, 1000]
    centres = np.column_stack([table["x"], table["y"]]) + 0.5
    np.testing.assert_allclose(centres, truth(np.array([[350, 230], [350, 290]])), atol=0.7)

    drawn = np.kron(labels, np.ones((2, 2), int))
    objects = registration.to_fixed(find_objects(moving, lambda tile: drawn, device="cpu"))
    np.testing.assert_allclose(objects.table["x"], table["x"], atol=0.5)
    np.testing.assert_allclose(objects.table["area"], table["area"], rtol=0.02)
    objects.save(tmp_path / "objects.geojson")
    saved = read_annotations(tmp_path / "objects.geojson").polygons
    assert shapely.hausdorff_distance(saved, objects.polygons).max() < 0.1


def test_the_command(fixed, pair, tmp_path):
    blank = write_slide(tmp_path / "blank.tif", np.full((300, 300, 3), 240, np.uint8))
    rows = ["My pairs", "", "Moving slide;Fixed", f"{pair[0]};{fixed}", f"blank.tif;{pair[0]}"]
    (tmp_path / "pairs.csv").write_text("\r\n".join(rows))
    options = [
        "-o",
        str(out := tmp_path / "out"),
        "--device=cpu",
        "--write=tiff",
        "--merge=ome-tiff",
    ]
    result = CliRunner().invoke(
        main, ["register", str(tmp_path / "pairs.csv"), *options], catch_exceptions=False
    )
    assert manifest(out, "name", "status") == [("ihc", "done"), (blank.stem, "failed")]
    assert result.exit_code == 1
    assert Image.open(out / "pictures/ihc.jpg").size == (2 * SIDE + 8, SIDE)
    warped = np.asarray(CuImage(out / "registrations/ihc.npz").read_region())
    assert np.abs(tifffile.imread(out / "warped/ihc.tif") / 1 - warped).mean() < 2
    (merged,) = (out / "merged").glob("*.tif")
    assert CuImage(merged).channel_names == ["he R", "he G", "he B", "ihc R", "ihc G", "ihc B"]
    np.testing.assert_array_equal(
        CuImage(merged).read_region(), np.dstack([he(amounts(0)), warped])
    )

    again = CliRunner().invoke(
        main, ["register", str(fixed), str(pair[0]), *options], catch_exceptions=False
    )
    assert "1 of 1 slides were done before" in again.output


def test_the_guide(fixed, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    from cucim.pathology import PatchDataset

    pytest.importorskip("pyarrow")
    monkeypatch.chdir(tmp_path)
    shutil.copy(fixed, "he.tif")
    planes = (Truth(70).drawn(amounts(0)) * 1000).clip(0).astype(np.uint16)
    write_pyramid("markers.ome.tif", planes, channel_names=["DAPI", "CD3"], mpp=0.5)
    (tmp_path / "he.geojson").write_text(shapely.to_geojson(shapely.box(150, 150, 330, 330)))
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/registration.md").read_text(), re.DOTALL
    )
    exec(code, names := {})
    assert len(names["table"]) > 20
    assert np.median(names["table"]["DAPI_mean"]) > 2 * planes[..., 0].mean()
    (batch,) = PatchDataset(
        names["registration"].warped,
        240,
        mask=None,
        dtype="stored",
        device="cpu",
        batch_size=4,
        shuffle=False,
    )
    np.testing.assert_array_equal(
        batch[0][0], names["registration"].warped.read_region((0, 0), (240, 240))
    )
