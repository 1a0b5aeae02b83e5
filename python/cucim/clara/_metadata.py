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
    return {"cucim": own, **others}
