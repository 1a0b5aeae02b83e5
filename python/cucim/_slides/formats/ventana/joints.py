"""How a Ventana scan's tiles join, and so where each lies.

An area of the scan is a block of the stored tiles. Its XML numbers them from the bottom left, and
turns round at the end of each row.
"""

from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from cucim._slides.description import Size
from cucim._slides.formats.pieces import Pairs

_MOST_TILES = 1 << 22


class Joint(NamedTuple):
    axis: int  # 0 for two tiles side by side
    cell: tuple[int, int]  # the column and row in its area of the later one: to the right, or below
    overlap: float
    confidence: int
    is_usual: bool  # RIGHT or UP, between tiles in that order


class Area:
    def __init__(self, info: Element, origin: Element, tile: Size) -> None:
        def pair(element: Element, *names: str) -> Pairs:
            values = np.array([float(element.attrib[it]) for it in names])
            if not (np.abs(values) < 2**31).all():
                raise ValueError(f"its {names[0]} is out of range")
            return values.astype(int)

        self.counts, self.position = pair(info, "NumCols", "NumRows"), pair(info, "Pos-X", "Pos-Y")
        self.first_cell, rest = np.divmod(pair(origin, "OriginX", "OriginY"), tile)
        if tuple(pair(info, "Width", "Height")) != tile:
            raise ValueError("its joints are for tiles of another size than those that it stores")
        if rest.any() or self.first_cell.min() < 0:
            raise ValueError("a scanned area does not begin at the corner of a tile")
        if self.counts.min() < 1 or self.counts.prod() > _MOST_TILES:
            raise ValueError(f"a scanned area must have 1 to {_MOST_TILES} tiles")
        self.joints = [self._joint(it) for it in info.iter("TileJointInfo")]
        self.is_joined = all(it.get("FlagJoined") != "0" for it in info.iter("TileJointInfo"))

    def _cell(self, number: str) -> tuple[int, int]:
        across, down = self.counts.tolist()
        row, column = divmod(int(number) - 1, across)
        if not 0 <= row < down:
            raise ValueError(f"a joint names tile {number}, which its area lacks")
        return across - 1 - column if row % 2 else column, down - 1 - row

    def _joint(self, element: Element) -> Joint:
        one, other = (self._cell(element.attrib[it]) for it in ("Tile1", "Tile2"))
        step, direction = (other[0] - one[0], other[1] - one[1]), element.attrib["Direction"]
        axis = {"RIGHT": 0, "LEFT": 0, "UP": 1, "DOWN": 1}[direction]
        overlap = float(element.attrib["Overlap" + "XY"[axis]])
        if abs(step[axis]) != 1 or step[1 - axis] or not abs(overlap) < 2**31:
            raise ValueError("a joint is between tiles that are no neighbours")
        is_usual = (direction, step) in (("RIGHT", (1, 0)), ("UP", (0, -1)))
        return Joint(axis, max(one, other), overlap, int(element.get("Confidence", 0)), is_usual)

    def cells(self) -> Pairs:
        """Row by row, counted within the area."""
        return np.indices(self.counts[::-1].tolist()).reshape(2, -1)[::-1].T

    def overlaps(self) -> Pairs:
        """Of each tile with the one to its left and the one above, by row and column."""
        found = np.zeros((*self.counts[::-1], 2))
        for joint in self.joints:
            found[joint.cell[1], joint.cell[0], joint.axis] = joint.overlap
        return found


def areas_in(stitching: Element, tile: Size) -> list[Area]:
    infos, origins = (
        stitching.findall(".//SlideStitchInfo/ImageInfo"),
        stitching.findall(".//AoiOrigin/*"),
    )
    if len(infos) != len(origins):
        raise ValueError("not every scanned area has an origin")
    pairs = zip(infos, origins, strict=True)
    if areas := [
        Area(info, origin, tile) for info, origin in pairs if info.get("AOIScanned") != "0"
    ]:
        return areas
    raise ValueError("it lists no scanned area")


def places_at_mean_overlap(areas: list[Area], tile: Size) -> Pairs:
    """As OpenSlide has them: all tiles are equally far apart, and areas count y from the bottom."""
    advance = np.array(tile, float)
    for axis in (0, 1):
        joints = [it for area in areas for it in area.joints if it.axis == axis]
        if not (total := sum(it.confidence for it in joints)):
            raise ValueError("it has no joints along one axis")
        advance[axis] -= sum(it.overlap * it.confidence for it in joints) / total
    if not (advance >= np.divide(tile, 2)).all():
        raise ValueError("its tiles overlap by more than half")
    tops = [it.position[1] + int((it.counts[1] - 1) * advance[1] + tile[1]) for it in areas]
    corners = [(it.position[0], max(tops) - top) for it, top in zip(areas, tops, strict=True)]
    return np.concatenate(
        [at + it.cells() * advance for it, at in zip(areas, corners, strict=True)]
    )


def places_by_each_joint(area: Area, tile: Size) -> Pairs:
    """By row and column. Each tile moves towards the start of its row, and of its column."""
    overlaps = np.rint(area.overlaps())
    moved = np.dstack([overlaps[..., 0].cumsum(axis=1), overlaps[..., 1].cumsum(axis=0)])
    return (area.first_cell + area.cells().reshape(moved.shape)) * tile - moved
