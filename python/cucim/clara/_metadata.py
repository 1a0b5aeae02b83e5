"""A description, in cuCIM's dictionaries."""

import copy
from typing import Any

import numpy as np

from cucim._slides.description import Description
from cucim.clara._dtype import dl_data_type


def resolutions(described: Description) -> dict[str, Any]:
    return {
        "level_count": len(described.level_sizes),
        "level_dimensions": described.level_sizes,
        "level_downsamples": described.downsamples,
        "level_tile_sizes": described.tile_sizes,
    }


def metadata(described: Description) -> dict[str, dict[str, Any]]:
    """A fresh dictionary, fit for JSON."""
    spacings = [described.spacing(axis) for axis in described.dims]
    own = {
        "path": described.path,
        "format": described.format,
        "ndim": len(described.dims),
        "dims": described.dims,
        "shape": list(described.shape),
        "dtype": dict(vars(dl_data_type(described.typestr))),
        "typestr": described.typestr,
        "kind": described.kind.value,
        "channel_names": list(described.channel_names),
        # MONAI takes these for microns whatever the unit, and refuses only zero.
        "spacing": [step if unit else 0.0 for step, unit in spacings],
        "spacing_units": [unit for _, unit in spacings],
        "origin": list(described.placement.origin),
        "direction": [list(row) for row in described.placement.direction],
        "coord_sys": described.placement.system,
        "associated_images": sorted(described.associated_images),
        "resolutions": {
            name: np.array(value).tolist() for name, value in resolutions(described).items()
        },
    }
    others = {name: copy.deepcopy(dict(section)) for name, section in described.sections.items()}
    if len(described.series) > 1:
        own["series"] = list(described.series)
    if sides := described.pixel_size:
        own["mpp"] = sum(sides) / 2
        _state_pixel_size(others, sides, described.is_pixel_size_given)
    return {"cucim": own, **others}


def _state_pixel_size(
    sections: dict[str, dict[str, Any]], sides: tuple[float, float], is_given: bool
) -> None:
    """Under the keys at which other tools look. TRIDENT takes those of `tiff` for micrometres."""
    is_stated = "MPP" in sections.get("aperio", ()) or "mpp-x" in sections.get("openslide", ())
    if "tiff" in sections and not is_stated:
        sections["tiff"] |= {"resolution-x": sides[0], "resolution-y": sides[1]}
    if is_given and "aperio" in sections:
        sections["aperio"]["MPP"] = str(sum(sides) / 2)
    if is_given and "openslide" in sections:
        sections["openslide"] |= {"mpp-x": str(sides[0]), "mpp-y": str(sides[1])}
