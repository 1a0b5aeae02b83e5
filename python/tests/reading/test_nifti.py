"""NIfTI volumes."""

import nibabel
import numpy as np
import pytest

from cucim import CuImage
from support.reading import pixels

SAMPLES = np.random.default_rng(0).integers(-500, 500, (12, 10, 4, 3), np.int16)  # X, Y, Z, T
AFFINE = np.array([[-2, 0, 0, 5], [0, 3, 0, 6], [0, 0, 4, 7], [0, 0, 0, 1]], float)


def write(path, samples, kind=nibabel.Nifti1Image, **options):
    nibabel.save(kind(samples, AFFINE, **options), path)
    return path.rename(path.with_name("no suffix"))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_a_volume(tmp_path, device, name, kind):
    image = CuImage(write(tmp_path / name, SAMPLES[..., 0], kind))
    assert (image.dims, image.shape, image.typestr) == ("ZYXC", [4, 10, 12, 1], "<i2")
    assert (image.coord_sys, image.origin) == ("RAS", [5, 6, 7])
    assert image.direction == np.diag([-1, 1, 1]).tolist()
    assert (image.spacing(), image.spacing_units("Z")) == ([4, 3, 2, 1], ["millimeter"])
    whole = image.read_region(device=device)
    assert (whole.dims, whole.spacing()) == ("ZYXC", [4, 3, 2, 1])
    np.testing.assert_array_equal(pixels(whole), SAMPLES[..., 0].T[..., None], strict=True)


def test_time_points_and_slices(tmp_path, device):
    image = CuImage(write(tmp_path / "a.nii", SAMPLES))
    expected = SAMPLES.T[..., None]
    assert (image.dims, image.shape) == ("TZYXC", list(expected.shape))
    for axes, index in (
        ({}, ...),
        ({"T": 2}, 2),
        ({"Z": 1}, np.s_[:, 1]),
        ({"T": 1, "Z": 3}, (1, 3)),
    ):
        region = image.read_region((2, 1), (5, 6), device=device, **axes)
        np.testing.assert_array_equal(
            pixels(region), expected[index][..., 1:7, 2:7, :], strict=True
        )
    with pytest.raises(ValueError, match="name T and Z"):
        image.read_region([(0, 0), (1, 1)], (2, 2))


def test_scaled_big_endian_samples_in_metres(tmp_path):
    stored = nibabel.Nifti1Image(SAMPLES[..., 0], AFFINE, nibabel.Nifti1Header(endianness=">"))
    stored.header.set_slope_inter(0.5, 10)
    stored.header.set_xyzt_units("meter")
    nibabel.save(stored, tmp_path / "a.nii")
    image = CuImage(tmp_path / "a.nii")
    assert image.spacing("X") == [2000]
    np.testing.assert_array_equal(image.read_region(), SAMPLES[..., 0].T[..., None] * 0.5 + 10)


def test_rgb(tmp_path):
    colours = SAMPLES.astype(np.uint8)
    image = CuImage(write(tmp_path / "a.nii", colours.view([(it, "u1") for it in "RGB"])[..., 0]))
    np.testing.assert_array_equal(image.read_region(), colours.transpose(2, 1, 0, 3))


@pytest.mark.parametrize(
    ("name", "damage"), [("a.nii", lambda it: it[:-9]), ("a.nii.gz", lambda it: it[:-8] + bytes(8))]
)
def test_damage(tmp_path, name, damage):
    path = write(tmp_path / name, np.tile(SAMPLES, (9, 9, 1, 1)))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(RuntimeError, match="slice 0"):
        CuImage(path).read_region()


def test_a_volume_beyond_the_limit_is_refused_before_it_is_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("CUCIM_MAX_RASTER_BYTES", "1000")
    with pytest.raises(ValueError, match="CUCIM_MAX_RASTER_BYTES"):
        CuImage(write(tmp_path / "a.nii.gz", SAMPLES))
