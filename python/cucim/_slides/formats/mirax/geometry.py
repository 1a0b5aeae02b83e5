"""Where the images of an MRXS slide lie.

The camera's photos overlap, and each is cut into images that do not. A smaller level halves the
images and joins them two by two, overlaps and all, so it must be cut apart again.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim._slides.description import Size
from cucim._slides.formats.pieces import Pairs


def _pairs(rows: NDArray[Any], columns: NDArray[Any]) -> Pairs:
    """With all x stored first and then all y, on which NumPy is several times as fast."""
    return np.array([columns, rows]).T


def _picked(pairs: Pairs, numbers: NDArray[Any]) -> Pairs:
    return pairs.T.take(numbers, axis=1).T


class Pieces(NamedTuple):
    """As `with_pieces` takes them."""

    images: NDArray[Any]
    corners: Pairs
    size: Pairs
    places: Pairs


@dataclass(frozen=True)
class Geometry:
    counts: Pairs  # of level 0's images
    divisions: int  # of a photo into images, along each side
    image_size: Pairs
    overlap: Pairs  # of photos, as planned
    positions: Pairs | None  # of the photos, by row and column, as they were measured

    @property
    def canvas(self) -> Size:
        """Each overlap is rounded up on its own, as in OpenSlide."""
        overlaps = (self.counts - 1) // self.divisions * np.ceil(self.overlap).astype(int)
        width, height = (self.counts * self.image_size - overlaps).tolist()
        return width, height

    def cells_of(self, numbers: NDArray[Any], joined: int) -> Pairs:
        """The column and row of each image, in a level that has `joined` squared in one."""
        cells = _pairs(*np.divmod(numbers, self.counts[0]))
        if (cells >= self.counts).any() or (cells // joined * joined != cells).any():
            raise ValueError("an image lies outside the slide's grid")
        return cells

    def _position_of(self, photos: Pairs) -> Pairs:
        if self.positions is None:
            return np.trunc(photos * (self.image_size * self.divisions - self.overlap))
        numbers = photos[:, 1] * self.positions.shape[1] + photos[:, 0]
        return _picked(self.positions.reshape(-1, 2), numbers)

    def photos_taken(self, cells: Pairs) -> NDArray[np.bool_]:
        """By row and column, given level 0's images. Only the first photo can lie at (0, 0)."""
        photos = cells // self.divisions
        is_placed = self._position_of(photos).any(axis=1) | ~photos.any(axis=1)
        photos = _picked(photos, np.flatnonzero(is_placed))
        is_taken = np.zeros(self.counts[::-1] // self.divisions, bool)
        is_taken[photos[:, 1], photos[:, 0]] = True
        return is_taken

    def pieces_of(self, cells: Pairs, joined: int, is_taken: NDArray[np.bool_]) -> Pieces:
        """Row by row, which is from the bottom up."""
        if self.positions is None and not self.overlap.any():
            images, starts, size = np.arange(len(cells)), cells, self.image_size
        elif joined <= self.divisions:
            (images,) = np.nonzero(
                is_taken[cells[:, 1] // self.divisions, cells[:, 0] // self.divisions]
            )
            starts, size = _picked(cells, images), self.image_size
        else:  # each photo is a piece of the image that holds it
            starts = _pairs(*np.nonzero(is_taken)) * self.divisions
            image_at = np.full(-(-self.counts[::-1] // joined), -1)
            image_at[cells[:, 1] // joined, cells[:, 0] // joined] = np.arange(len(cells))
            images = image_at[starts[:, 1] // joined, starts[:, 0] // joined]
            images, starts = images[images >= 0], _picked(starts, np.flatnonzero(images >= 0))
            size = self.image_size * self.divisions / joined
        order = np.argsort(starts[:, 1] * self.counts[0] + starts[:, 0], kind="stable")
        images, starts = images[order], _picked(starts, order)
        photos = starts // self.divisions
        within = starts - photos * self.divisions
        places = (self._position_of(photos) + within * self.image_size) / joined
        return Pieces(
            images, (starts - _picked(cells, images)) * self.image_size / joined, size, places
        )
