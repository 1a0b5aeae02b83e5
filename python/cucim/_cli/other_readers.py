"""A slide's pixels and pixel size beside those of the other readers that are installed."""

import contextlib
import math
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim._slides.formats.openslide_bridge import on_background
from cucim._warnings import warn
from cucim.clara import CuImage

_PATCH, _PATCHES, _MOST_TRIES = 256, 16, 400
_ALLOWED_DIFFERENCE = 3  # JPEG decoders round differently, and so does blending
Pair = tuple[int, int]


class _Peer(NamedTuple):
    sizes: list[Pair]
    mpp: float | None
    read: Callable[[Pair, Pair, int], NDArray[Any]]  # takes a location, a size and a level


@contextlib.contextmanager
def _openslide(path: str) -> Iterator[_Peer]:
    import openslide

    with openslide.OpenSlide(path) as slide:
        colour = "#" + slide.properties.get("openslide.background-color", "FFFFFF")
        mpp = slide.properties.get("openslide.mpp-x")
        yield _Peer(
            list(slide.level_dimensions),
            float(mpp) if mpp else None,
            lambda at, size, level: on_background(slide.read_region(at, level, size), colour),
        )


@contextlib.contextmanager
def _zeiss(path: str) -> Iterator[_Peer]:
    from pylibCZIrw import czi

    with czi.open_czi(path) as file:
        boxes = file.scenes_bounding_rectangle_no_pyramid
        scene = max(boxes, key=lambda it: boxes[it].w * boxes[it].h, default=None)
        left, top, *size = boxes.get(scene, file.total_bounding_rectangle_no_pyramid)
        blank = (int(file.pixel_types[min(file.pixel_types)].startswith("Bgr")),) * 3
        distances: Any = file.metadata["ImageDocument"]["Metadata"]
        for name in ("Scaling", "Items", "Distance"):
            distances = (distances or {}).get(name)
        metres = {it["@Id"]: float(it.get("Value") or 0) for it in distances or ()}

        def read(at: Pair, size: Pair, level: int) -> NDArray[Any]:
            box = (left + at[0], top + at[1], *size)
            return file.read(box, scene=scene, background_pixel=blank)[..., ::-1]

        yield _Peer([(size[0], size[1])], 1e6 * metres.get("X", 0) or None, read)


@contextlib.contextmanager
def _slideio(path: str) -> Iterator[_Peer]:
    import slideio

    slide = slideio.open_slide(path, "VSI")
    scenes = map(slide.get_scene, range(slide.num_scenes))
    scene = max(scenes, key=lambda it: math.prod(it.size))
    yield _Peer(
        [scene.size],
        1e6 * scene.resolution[0] or None,
        lambda at, size, level: np.atleast_3d(scene.read_block((*at, *size))),
    )


_PEERS = {"zeiss": ("pylibCZIrw", _zeiss), "olympus": ("slideio", _slideio)}


def _compare_level(slide: CuImage, peer: _Peer, level: int, devices: list[str]) -> dict[str, Any]:
    """At random places, until enough of them have shown more than one colour."""
    whole = np.array(peer.sizes[level])
    scale = round(slide.resolutions["level_downsamples"][level])
    size, random = np.minimum(whole, _PATCH), np.random.default_rng(level)
    patches = difference = 0
    corners = random.integers(whole - size + 1, size=(_MOST_TRIES, 2)) * scale
    for at in dict.fromkeys(map(tuple, corners.tolist())):
        theirs = peer.read(at, tuple(size.tolist()), level).astype(float)
        for device in devices:
            region = slide.read_region(at, size.tolist(), level, device=device)
            ours = np.from_dlpack(region, device="cpu").reshape(*theirs.shape[:2], -1)[
                ..., : theirs.shape[2]
            ]
            difference = max(difference, np.nanmax(np.abs(ours - theirs), initial=0).item())
        if (patches := patches + bool(np.ptp(theirs, axis=(0, 1)).any())) == _PATCHES:
            break
    return {"level": level, "patches": patches, "largest_difference": difference}


def compare(path: str, devices: list[str]) -> dict[str, Any]:
    """Raises ValueError if no other reader can say anything."""
    slide = CuImage(path)
    package, open_peer = _PEERS.get(slide.metadata["cucim"]["format"], ("openslide", _openslide))
    if "level[0].width" in slide.metadata.get("openslide", {}):
        raise ValueError(f"{slide.path}: it is read through OpenSlide, so we cannot differ from it")
    if not find_spec(package):
        name = "openslide-python and openslide-bin" if package == "openslide" else package
        raise ValueError(f"{slide.path}: to compare it with another reader, install {name}")
    with contextlib.ExitStack() as stack:
        try:
            peer = stack.enter_context(open_peer(path))
        except Exception as error:  # each has errors of its own
            raise ValueError(f"{slide.path}: {package} cannot open it: {error}") from error
        sizes, scales = (slide.resolutions[f"level_{it}"] for it in ("dimensions", "downsamples"))
        # Readers round a location differently where the downsample is no whole number.
        levels = [
            _compare_level(slide, peer, level, devices)
            for level, (ours, theirs) in enumerate(zip(sizes, peer.sizes, strict=False))
            if tuple(ours) == tuple(theirs) and float(scales[level]).is_integer()
        ]
    if tuple(sizes[0]) == tuple(peer.sizes[0]) and not any(it["patches"] for it in levels):
        warn(f"{slide.path}: all that was compared is blank, which says little of its pixels")
    mpp = slide.mpp[0] if isinstance(slide.mpp, tuple) else slide.mpp
    agrees = {
        "size": tuple(sizes[0]) == tuple(peer.sizes[0]),
        "pixel size": not peer.mpp or math.isclose(mpp or 0, peer.mpp, rel_tol=1e-3),
        "pixels": all(it["largest_difference"] <= _ALLOWED_DIFFERENCE for it in levels),
    }
    return {
        "slide": slide.path,
        "reader": package,
        "devices": devices,
        "size": {"ours": sizes[0], "theirs": peer.sizes[0]},
        "mpp": {"ours": mpp, "theirs": peer.mpp},
        "levels": levels,
        "differences": [name for name, it in agrees.items() if not it],
    }
