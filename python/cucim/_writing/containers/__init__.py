"""The formats that can be written, and which one a name asks for."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cucim._writing.containers import dicom, ome_zarr, tiff
from cucim._writing.containers.files import AddTiles
from cucim._writing.picture import Picture
from cucim._writing.pyramid import Pyramid
from cucim._writing.settings import Rules


class Container(NamedTuple):
    suffixes: tuple[str, ...]  # the first is given to a converted slide
    axes: str  # which of Z and T it holds
    rules_for: Callable[[Picture], Rules]  # raises ValueError for a picture that it cannot hold
    open: Callable[[Path, Pyramid], AbstractContextManager[AddTiles]]

    @property
    def holds_label_images(self) -> bool:
        return self.suffixes == _ZARR

    def name_for(self, stem: str) -> str:
        """A slide's stem may end in the ".ome" of its own format."""
        return re.sub(r"(?i)(?<=.)\.ome$", "", stem) + "".join(self.suffixes[:1])


_ZARR = (".ome.zarr", ".zarr")
CONTAINERS = {
    "ome-tiff": Container(
        (".ome.tif", ".ome.tiff", ".ome.btf"),
        "ZT",
        tiff.ome_rules,
        partial(tiff.writing, is_ome=True),
    ),
    "tiff": Container(
        (".tif", ".tiff", ".btf"), "", tiff.rules, partial(tiff.writing, is_ome=False)
    ),
    "ome-zarr": Container(_ZARR, "ZT", ome_zarr.rules, partial(ome_zarr.writing, version="0.5")),
    "ome-zarr-0.4": Container(
        _ZARR, "ZT", ome_zarr.rules, partial(ome_zarr.writing, version="0.4")
    ),
    "dicom": Container((), "Z", dicom.rules, dicom.writing),
}
_OTHER_FORMATS = (
    *(".dcm", ".png", ".jpg", ".jpeg", ".jp2", ".jxl", ".webp", ".bmp", ".gif", ".pdf"),
    *(".npy", ".npz", ".h5", ".hdf5", ".n5", ".nii", ".gz", ".zip", ".ozx", ".dzi"),
    *(".ndpi", ".mrxs", ".czi", ".vsi", ".scn", ".bif", ".isyntax"),
)


def choose_container(path: Path, format: str | None) -> Container:
    name = path.name.lower()
    if name.endswith(_OTHER_FORMATS):
        cure = (
            "a DICOM slide is a folder, with format='dicom'"
            if name.endswith(".dcm")
            else "use .tif, .ome.tif or .ome.zarr"
        )
        raise ValueError(f"{path.name} names a format that is not written; {cure}")
    named = next((it for it in CONTAINERS.values() if name.endswith(it.suffixes)), None)
    if format is None:
        return named or CONTAINERS["tiff"]
    if format.lower() not in CONTAINERS:
        raise ValueError(f"format must be one of {', '.join(CONTAINERS)}, not {format!r}")
    chosen = CONTAINERS[format.lower()]
    is_also_tiff = named is CONTAINERS["tiff"] and chosen is CONTAINERS["ome-tiff"]
    if named and named.suffixes != chosen.suffixes and not is_also_tiff:
        raise ValueError(f"{path.name} names another format than {format}")
    return chosen
