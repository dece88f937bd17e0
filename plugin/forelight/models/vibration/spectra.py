"""The spectrum of each window, summed over the three axes so that no rotation of the sphere changes it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from forelight.models.vibration.windows import WINDOW_S

BINS = 512
FREQUENCIES_HZ = np.arange(BINS, dtype=np.float32) / WINDOW_S
PEAK_CUTOFFS_HZ = (24, 52, 100)
FAINTEST_DEG2 = 1e-8

_MEDIAN_OF_NOISE = 0.84  # as a share of its mean, for power in the two directions across the sphere
_PEAK_POINTS = 192
_WINDOWS_AT_ONCE = 128

Floats = NDArray[Any]


class Spectra(NamedTuple):
    """A row for each window."""

    power_deg2: Floats
    """The mean square in each bin, without the window's straight drift. Bins past half the rate hold plain noise."""
    noise_deg2: Floats
    """The detector's white noise in a bin."""
    velocity_deg_s: Floats
    """The straight drift, as a vector."""
    peaks_deg: Floats
    """The largest angle from the window's centre, under each cutoff."""
    heard_bins: Floats
    """How many bins lie under half the rate."""


def spectra_of(paths: Sequence[Floats]) -> Spectra:
    widths = (BINS, 1, 3, len(PEAK_CUTOFFS_HZ), 1)
    result = Spectra(*(np.empty((len(paths), width), np.float32) for width in widths))
    by_size = defaultdict(list)
    for row, path in enumerate(paths):
        by_size[path.shape[1]].append(row)
    for rows in by_size.values():
        for start in range(0, len(rows), _WINDOWS_AT_ONCE):
            some = rows[start : start + _WINDOWS_AT_ONCE]
            for whole, part in zip(result, _transform(np.array([paths[row] for row in some])), strict=True):
                whole[some] = part
    return result


def _transform(paths: Floats) -> Spectra:
    points = paths.shape[2]
    times_s, taper = _shapes(points)
    paths -= paths.mean(axis=2, keepdims=True)
    paths *= np.float32(180 / np.pi)
    velocity = paths @ (times_s / (times_s @ times_s))
    paths -= velocity[:, :, None] * times_s
    paths *= taper
    spectrum = scipy.fft.rfft(paths, norm="forward")[:, :, : min(BINS, (points + 1) // 2)]
    heard = (spectrum.real**2 + spectrum.imag**2).sum(axis=1) * (2 / np.mean(taper**2))
    middle = heard.shape[1] // 2
    noise = np.partition(heard, middle, axis=1)[:, middle, None] / _MEDIAN_OF_NOISE + FAINTEST_DEG2
    power = noise.repeat(BINS, axis=1)
    power[:, : heard.shape[1]] = heard
    drift = velocity[:, :, None] * np.multiply(*_shapes(_PEAK_POINTS))
    peaks = []
    for cutoff_hz in PEAK_CUTOFFS_HZ:
        slow = scipy.fft.irfft(spectrum[:, :, : int(cutoff_hz * WINDOW_S) + 1], _PEAK_POINTS, norm="forward") + drift
        peaks.append(np.sqrt((slow**2).sum(axis=1).max(axis=1)))
    return Spectra(power, noise, velocity, np.column_stack(peaks), np.full_like(noise, heard.shape[1]))


@lru_cache(maxsize=256)
def _shapes(points: int) -> tuple[Floats, Floats]:
    """Times from the centre, and a taper that is flat for one hop, so that every blow is seen whole once."""
    place = (np.arange(points, dtype=np.float32) + 0.5) / points - 0.5
    return place * WINDOW_S, np.sin(np.pi / 2 * np.minimum(2 - 4 * np.abs(place), 1)) ** 2
