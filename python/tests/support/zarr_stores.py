"""OME-Zarr stores, as zarr itself writes them."""

import numpy as np
import pytest

_TYPES = {"t": "time", "c": "channel"}


def write_ome_zarr(path, data, axes, version=3, factors=(1, 2), attributes=(), name="", **options):
    """Each level picks every so many pixels of 0.5 micrometres. Chunks are 16 x 32 unless given."""
    zarr = pytest.importorskip("zarr")
    group = zarr.open_group(path, mode="a", zarr_format=version)
    usual = {"chunks": tuple({"y": 16, "x": 32}.get(axis, 1) for axis in axes)}
    if version == 3:
        usual["compressors"] = zarr.codecs.ZstdCodec(checksum=True)
    datasets = []
    for number, factor in enumerate(factors):
        steps = [factor if axis in "yx" else 1 for axis in axes]
        level = data[tuple(slice(None, None, step) for step in steps)]
        array = group.create_array(
            str(number), shape=level.shape, dtype=level.dtype, **usual | options
        )
        array[...] = level
        scale = np.multiply(steps, [0.5 if axis in "yx" else 2 for axis in axes]).tolist()
        transforms = [{"type": "scale", "scale": scale}]
        datasets.append({"path": str(number), "coordinateTransformations": transforms})
    described = [
        {"name": it, "type": _TYPES[it]}
        if it in _TYPES
        else {"name": it, "type": "space", "unit": "micrometer"}
        for it in axes
    ]
    multiscale = {"name": name, "axes": described, "datasets": datasets}
    set_attributes(path, version, {"multiscales": [multiscale], **dict(attributes)})
    return path


def set_attributes(path, version, attributes):
    group = pytest.importorskip("zarr").open_group(path, mode="a", zarr_format=version)
    group.attrs.update({"ome": {"version": "0.5", **attributes}} if version == 3 else attributes)
