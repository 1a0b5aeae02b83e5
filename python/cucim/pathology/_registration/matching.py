"""How far each small window of one picture lies from its like in the other."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from cucim._slides.point_map import PointMap, Points

from .peaks import Peaks, peaks_of
from .pictures import Plane, SignalReader
from .threads import in_threads

WINDOW = 48

_CLOSEST_WINDOWS = 8
_WINDOWS_AT_ONCE, _UNRELATED_PAIRS = 160, 160
_FINEST_DETAIL = 0.14  # in cycles a pixel
_LEAST_COVER = 0.1  # of a window by tissue
_AGREEING_SHIFT = 4.5


class Matches(NamedTuple):
    """For a lattice of windows, in the fixed picture's pixels."""

    centres: Points  # (rows, columns, 2)
    step: float
    scale: float  # of the windows' pixels
    shifts: Points  # to where the moving picture, as it is laid now, shows the same
    weights: NDArray[np.float64]  # how far each is better than chance; 0 if it was not tried
    sharpness: NDArray[np.float64]  # 2 by 2: in which directions the shift is to be believed
    agrees: NDArray[
        np.float32
    ]  # 1 if it has one clear match, and that is near; NaN if it was not tried

    @property
    def score(self) -> float:
        tried = self.agrees[np.isfinite(self.agrees)]
        return float(tried.mean()) if tried.size else 0

    def agreement(self, extent: Any) -> NDArray[np.float32]:
        """The share of the windows around each spot that agree, as a picture of that extent."""
        is_tried = np.isfinite(self.agrees)
        agreed, tried = (ndimage.gaussian_filter(it / 1, 1) for it in (self.agrees == 1, is_tried))
        shares = np.where(is_tried, agreed / (tried + 1e-9), np.nan).astype(np.float32)
        columns, rows = (
            np.rint((np.arange(count) + 0.5) * length / count / self.step).astype(int)
            for length, count in zip(extent, np.ceil(2 * extent / self.step), strict=True)
        )
        return shares[np.ix_(rows, columns)]


class FixedWindows:
    """Of the fixed picture, over its tissue, whose mask spans it."""

    def __init__(
        self, fixed: SignalReader, tissue: NDArray[np.bool_], scale: float, most: int
    ) -> None:
        self._extent, self.scale = fixed.extent, scale
        pixels = self._extent / scale
        stride = int(max(_CLOSEST_WINDOWS, np.sqrt(tissue.mean() * pixels.prod() / most)))
        counts = (pixels // stride).astype(int) + 2
        centres = np.moveaxis(np.indices(counts[::-1])[::-1], 0, -1) * stride
        self._centres, self._step = centres.astype(np.float64) * scale, stride * scale
        in_mask = tissue.shape[1] / pixels[0]
        cover = ndimage.uniform_filter(tissue / 1, max(1, round(WINDOW / 2 * in_mask)))
        x, y = np.moveaxis((centres * in_mask).astype(int), -1, 0)
        is_inside = (centres <= pixels).all(-1)
        self._is_used = is_inside & (
            cover[y.clip(0, len(cover) - 1), x.clip(0, cover.shape[1] - 1)] > _LEAST_COVER
        )
        self._corners = centres[self._is_used] - WINDOW // 2
        same = PointMap.of_affine(np.eye(2, 3), self._extent)
        self._spectra = self._spectra_of(fixed, same, np.ones(len(self._corners), bool))

    def matched(self, moving: SignalReader, transform: PointMap, reach: int) -> Matches:
        """`reach` is the farthest shift, in the windows' pixels."""
        there = transform(self._centres[self._is_used])
        overlaps = np.asarray(((there >= 0) & (there <= moving.extent)).all(-1))
        is_tried, shape = self._is_used.copy(), self._is_used.shape
        is_tried[is_tried] = overlaps
        shifts, weights, agrees = (
            np.zeros((*shape, 2)),
            np.zeros(shape),
            np.full(shape, np.nan, "f4"),
        )
        sharpness = np.zeros((*shape, 2, 2))
        if overlaps.any():
            ours, theirs = self._spectra[overlaps], self._spectra_of(moving, transform, overlaps)
            found, chance = _peaks(ours, theirs, reach), _peaks(*_unrelated(ours, theirs), reach)
            usual, rare = np.quantile(chance.heights, (0.5, 0.95))
            shifts[is_tried], sharpness[is_tried] = found.shifts * self.scale, found.sharpness
            weights[is_tried] = ((found.heights - usual) / (rare - usual + 1e-6)).clip(0, 3) ** 2
            is_distinct = found.leads > np.quantile(chance.leads, 0.9)
            agrees[is_tried] = is_distinct & (np.hypot(*found.shifts.T) < _AGREEING_SHIFT)
        return Matches(self._centres, self._step, self.scale, shifts, weights, sharpness, agrees)

    def _spectra_of(
        self, picture: SignalReader, transform: PointMap, chosen: NDArray[np.bool_]
    ) -> Any:
        if not chosen.any():
            return np.empty((0, WINDOW, WINDOW // 2 + 1), np.complex64)
        seen = picture.seen_through(transform, self._extent, self.scale)
        pixels = seen.pixels(self._corners[chosen], (WINDOW, WINDOW))
        parts = in_threads(lambda it: _spectra(seen.as_signal(pixels[it])), _parts(len(pixels)))
        return np.concatenate(parts)


def _parts(count: int) -> list[slice]:
    return [slice(it, it + _WINDOWS_AT_ONCE) for it in range(0, count, _WINDOWS_AT_ONCE)]


@functools.cache
def _taper_and_band() -> tuple[Plane, Plane]:
    """Coarse structure is damped, since it would drown the detail that places a window."""
    taper = np.hanning(WINDOW + 2)[1:-1]
    frequency = np.hypot(fft.fftfreq(WINDOW)[:, None], fft.rfftfreq(WINDOW))
    band = np.sqrt(frequency) * np.exp(-((frequency / _FINEST_DETAIL) ** 2) / 2)
    return np.outer(taper, taper).astype(np.float32), band.astype(np.float32)


def _spectra(windows: Plane) -> Any:
    """Each of length 1. What lies beyond a picture counts as the window's mean."""
    taper, band = _taper_and_band()
    weights = taper * (windows > 0)
    flat = weights.reshape(len(windows), -1)
    means = np.vecdot(flat, windows.reshape(flat.shape)) / (flat.sum(-1) + np.float32(1e-6))
    spectra = fft.rfft2((windows - means[:, None, None]) * weights)
    spectra *= band
    parts = spectra.view(np.float32).reshape(len(windows), -1)
    spectra *= (WINDOW / np.sqrt(2 * np.vecdot(parts, parts) + np.float32(1e-4)))[:, None, None]
    return spectra


def _unrelated(ours: Any, theirs: Any) -> tuple[Any, Any]:
    """Pairs of windows that show different things. One is turned over, lest they overlap."""
    first, second = np.random.default_rng(0).integers(len(ours), size=(2, _UNRELATED_PAIRS))
    return ours[first], theirs[second].conj()


def _peaks(ours: Any, theirs: Any, reach: int) -> Peaks:
    parts = in_threads(lambda it: peaks_of(ours[it], theirs[it], reach), _parts(len(ours)))
    return Peaks(*map(np.concatenate, zip(*parts, strict=True)))
