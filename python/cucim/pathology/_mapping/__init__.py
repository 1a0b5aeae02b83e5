"""Running a function over a whole slide, into a pyramid."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cucim._slides.devices import Device
from cucim.pathology._regions.frames import Sampling
from cucim.pathology._regions.tiler import Channels, TiledImage, gpu_for_arrays

from .results import TileResults, Windows
from .writing import Bands, write_bands


def map_slide(
    slide: Any,
    function: Callable[[Any], Any],
    output: str | os.PathLike[str],
    *,
    tile_size: int = 1024,
    margin: int = 64,
    blend: bool = False,
    mask: Any = None,
    fill: float = 0,
    mpp: float | None = None,
    slide_mpp: float | None = None,
    mpp_tolerance: float = 0.05,
    channels: Channels = None,
    device: Device | str = "auto",
    **writing: Any,
) -> None:
    """Run a function or a network over a slide tile by tile, and write its results as a pyramid.

    If the margin covers all that the function looks at around a pixel, and nothing is blended, the
    pyramid equals the function of the whole image. Only a few rows of tiles are held in memory.

    Parameters
    ----------
    slide, tile_size, margin, mpp, slide_mpp, mpp_tolerance, channels, device
        As in `find_objects`.
    function
        Takes the pixels of a tile and its margins as (height, width, channels). It returns
        (height, width) or (height, width, channels), of NumPy, CuPy or PyTorch.
    output
        The file to write. It gets its name only once it is complete.
    blend
        Whether neighbouring results fade into each other across their margins, instead of being
        cut at the seam. They must be floats, such as probabilities.
    mask, fill
        Tiles outside the mask, which is as in `patch_grid`, are skipped and get the value `fill`.
    **writing
        For `write_pyramid`, such as ``labels=True``, which tells readers that these are classes.
        The default compression is Deflate, which loses nothing. Tiles are 512 pixels wide.

    Examples
    --------
    >>> import numpy as np, tempfile, tifffile
    >>> from cucim.pathology import map_slide
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     map_slide(np.eye(40), lambda tile: tile[..., 0] * 2, f"{folder}/a.tif", tile_size=16)
    ...     print(tifffile.imread(f"{folder}/a.tif").sum())
    80.0
    """
    image = TiledImage(
        slide, gpu_for_arrays(device), Sampling(mpp, slide_mpp, mpp_tolerance), channels
    )
    image.refuse_as_output(Path(output))
    every_tile = image.tiles(tile_size, margin)
    tiles = image.touching(every_tile, image.mask_from(mask))

    def each(windows: Windows) -> Windows:
        for tile, pixels in windows:
            with image.naming(tile):
                result = function(pixels)
                shape = tuple(getattr(result, "shape", ()))
                if shape[:2] != tile.window.shape or len(shape) > 3:
                    raise ValueError(
                        f"the function must keep the height and width {tile.window.shape}, "
                        f"and gave {type(result).__name__} of shape {shape}"
                    )
            yield tile, image.placed(result)

    with image.on_its_device():
        results = TileResults(image, each, tiles, every_tile[0], blend, fill)
        bands = Bands(results.shape, results.dtype, tile_size, results.band)
        write_bands(Path(output), bands, {"mpp": image.frame.mpp} | writing)
