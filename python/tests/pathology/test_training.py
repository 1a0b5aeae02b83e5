"""Datasets with labels, masks and random epochs."""

import pickle
from collections import Counter
from pathlib import Path

import cupy
import numpy as np
import pytest
import shapely
import tifffile

from cucim import pathology
from support.pathology import write_slide

torch = pytest.importorskip("torch")

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.real_gpu)]
BOXES = {"stroma": (0, 0, 100, 70), "tumour": (21, 9, 58, 44)}


def dataset(slides, size=16, **options):
    defaults = {"mask": None, "batch_size": 20, "dtype": "uint8"}
    return pathology.PatchDataset(slides, size, **{**defaults, **options})


def joined(patches, field):
    return torch.cat([getattr(batch, field) for batch in patches]).cpu().numpy()


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    """A slide whose red is 100 times the class, and the classes in each form."""
    folder, labels = tmp_path_factory.mktemp("painted"), np.zeros((96, 128), np.uint8)
    for number, (left, top, right, bottom) in enumerate(BOXES.values(), 1):
        labels[top:bottom, left:right] = number
    rows, columns = np.indices(labels.shape, np.uint8)
    tifffile.imwrite(folder / "labels.tif", labels, tile=(32, 32), compression="zlib")
    features = [
        {"type": "Feature", "geometry": shapely.box(*box), "properties": {"class": name}}
        for name, box in reversed(BOXES.items())
    ]
    forms = {
        "outlines": pathology.read_annotations(features),
        "array": labels,
        "file": folder / "labels.tif",
    }
    return write_slide(folder / "a.tif", np.dstack([labels * 100, rows, columns])), forms


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("form", ["outlines", "array", "file"])
@pytest.mark.parametrize("options", [{}, {"mpp": 0.7, "resample": "nearest", "pad": True}])
def test_masks_stay_aligned(painted, form, options, device):
    path, forms = painted
    moves = {"jitter": 5, "flips": True, "shuffle": True, "device": device}
    patches = dataset(path, annotations=forms[form], **moves, **options)
    batches = list(pickle.loads(pickle.dumps(patches)))
    assert {(it.masks.device.type, it.masks.dtype, it.labels) for it in batches} == {
        (device, torch.int64, None)
    }
    masks, red = joined(batches, "masks"), joined(batches, "pixels")[..., 0]
    assert set(np.unique(masks)) == {0, 1, 2}
    np.testing.assert_array_equal(masks, np.where(red <= 200, red // 100, 0))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_all_eight_flips_and_turns_come(painted, dtype, device):
    options = {"dtype": dtype, "device": device}
    still, moved = (dataset(painted[0], flips=it, **options) for it in (False, True))
    ways = set()
    for before, after in zip(joined(still, "pixels"), joined(moved, "pixels"), strict=True):
        axes = (0, 1) if dtype == "uint8" else (1, 2)
        forms = [np.rot90(it, n, axes) for it in (before, np.flip(before, 1)) for n in range(4)]
        ways.add([np.array_equal(it, after) for it in forms].index(True))
    assert len(ways) == 8


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("shape", "dtype", "rows"),
    [((9, 37, 37, 3), np.uint8, 1), ((9, 2, 37, 37), np.float16, 2), ((9, 5, 5), np.int64, 1)],
)
def test_the_gpu_turns_as_the_host_does(shape, dtype, rows):
    from cucim.pathology._training.epochs import turn_on_gpu, turned

    batch, ways = (
        np.random.default_rng(0).integers(256, size=shape).astype(dtype),
        [3, 7, 1, 4, 0, 6, 2, 5],
    )
    source, target = cupy.asarray(batch), cupy.empty(shape, dtype)
    turn_on_gpu(source.data.ptr, target.data.ptr, shape, batch.itemsize, ways, rows)
    np.testing.assert_array_equal(target.get(), turned(torch.from_numpy(batch), ways, rows))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("form", ["outlines", "array", "file"])
def test_classes_are_balanced(painted, form, device):
    options = {"target": "class", "balance": "class", "patches_per_epoch": 90, "device": device}
    batches = list(dataset(painted[0], annotations=painted[1][form], **options))
    labels, red = joined(batches, "labels"), joined(batches, "pixels")[..., 0]
    assert labels.tolist() == [np.bincount(it.ravel() // 100).argmax() for it in red]
    assert Counter(labels.tolist()) == {0: 30, 1: 30, 2: 30}


def test_chosen_classes(painted):
    with pytest.warns(UserWarning, match=r"\['stroma'\] are left out"):
        patches = dataset(painted[0], annotations=painted[1]["outlines"], classes=["Tumour"])
    assert patches.class_names == ["background", "Tumour"]
    assert joined(patches, "masks").sum() == 37 * 35


def test_epochs_differ_and_ranks_share_them(cohort):
    def drawn(epoch, **place):
        patches = dataset(cohort, patches_per_epoch=50, balance="slide", jitter=3, **place)
        patches.set_epoch(epoch)
        assert len(list(patches)) == len(patches)
        return np.column_stack([joined(patches, "slides"), joined(patches, "locations")]).tolist()

    assert Counter(slide for slide, _, _ in drawn(0)) == dict.fromkeys(range(5), 10)
    assert drawn(0) != drawn(1)
    assert drawn(1) == drawn(1, rank=0, world_size=2) + drawn(1, rank=1, world_size=2)


def test_a_folder_with_labels_by_name(cohort):
    labels = {str(n): "tumour" if n else "normal" for n in range(5)}
    patches = dataset(Path(next(iter(cohort))).parent, labels=labels, balance="class")
    assert (patches.paths, patches.label_names) == (tuple(cohort), ["normal", "tumour"])
    np.testing.assert_array_equal(joined(patches, "labels"), joined(patches, "slides") > 0)
    assert joined(patches, "labels").mean() == pytest.approx(0.5, abs=0.01)


def test_lists_extractions_and_locations(cohort, tmp_path):
    (tmp_path / "list.csv").write_text("\n".join(["slide", *cohort]))
    options = {"mpp": 0.8, "overlap": 4}
    expected = joined(dataset(cohort, **options), "pixels")
    pathology.extract(cohort, tmp_path / "out", 16, mask="none", format="coords", **options)
    grids = [pathology.patch_grid(it, 16, **options) for it in cohort]
    for patches in (
        dataset(tmp_path / "list.csv", **options),
        pathology.PatchDataset(tmp_path / "out", dtype="uint8"),
        dataset(cohort, mpp=0.8, locations=grids),
    ):
        np.testing.assert_array_equal(joined(patches, "pixels"), expected)
    with pytest.raises(ValueError, match="the extraction has a size of 16"):
        dataset(tmp_path / "out", 32)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": [1, 2]}, "2 labels for 5 slides"),
        ({"labels": {"0": 1}}, "has nothing for"),
        ({"labels": [1, 2, 3, 4, "five"]}, "all numbers or all names"),
        ({"balance": "class"}, "needs annotations"),
        ({"target": "class"}, "needs annotations"),
        ({"patches_per_epoch": 0}, "patches_per_epoch must"),
        ({"locations": lambda path: [(0.5, 1)]}, "must be integers"),
        ({"annotations": lambda path: np.ones((90, 10), int)}, "does not span"),
    ],
)
def test_bad_options(cohort, options, message):
    with pytest.raises(ValueError, match=message):
        dataset(cohort, **options)


def test_a_series_of_labels_goes_by_its_names(cohort):
    pandas = pytest.importorskip("pandas")
    patches = dataset(cohort, labels=pandas.Series({str(n): 10 * n for n in (3, 1, 4, 0, 2)}))
    np.testing.assert_array_equal(joined(patches, "labels"), 10 * joined(patches, "slides"))


def test_a_slide_is_never_its_own_label_image(tmp_path):
    path = write_slide(tmp_path / "a.tif", np.ones((64, 64), np.uint16))
    with pytest.raises(FileNotFoundError, match=r"a\.geojson"):
        dataset(path, dtype="stored", annotations=tmp_path)
