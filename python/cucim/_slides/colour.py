"""From a slide's colour profile to sRGB."""

import functools
import io

import numpy as np

from cucim._native import Pixels


@functools.lru_cache(maxsize=4)
def srgb_table(profile: bytes, gpu: int | None) -> Pixels:
    """What Little CMS makes of each of the 2^24 colours.

    A smaller table would have to be interpolated, which is several levels off where colours clip.
    Slides from one scanner have one profile, so they share a table.
    """
    if gpu is not None:
        return srgb_table(profile, None).copy_to(gpu)
    from PIL import Image, ImageCms

    colours = Image.frombytes("RGBA", (4096, 4096), np.arange(1 << 24, dtype="<u4").tobytes())
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), "RGBA", "RGBA"
        )
    except ImageCms.PyCMSError as error:
        raise ValueError(f"the slide's colour profile cannot be applied: {error}") from None
    ImageCms.applyTransform(colours, transform, inPlace=True)
    return Pixels(np.array(colours)[np.newaxis])
