"""A run of samples from one polarimeter."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forelight.errors import InputError

MAX_TIME_S = 1e10


@dataclass(frozen=True, eq=False)
class StokesBlock:
    sensor: str
    times_s: NDArray[np.float64]
    """On the instrument's own clock, in order."""
    samples: NDArray[np.floating[Any]]
    """A row for each time: S1, S2, S3, or S0, S1, S2, S3. Any linear unit will do."""

    def __post_init__(self) -> None:
        if self.times_s.ndim != 1 or self.samples.shape not in ((len(self.times_s), 3), (len(self.times_s), 4)):
            raise InputError("a block needs a row of 3 or 4 Stokes parameters for each time")
        if not (np.abs(self.times_s) < MAX_TIME_S).all() or (self.times_s[1:] < self.times_s[:-1]).any():
            raise InputError(f"the times of a block must be in order, in seconds, and under {MAX_TIME_S:.0e}")

    @classmethod
    def even(cls, sensor: str, start_s: float, period_s: float, samples: ArrayLike) -> Self:
        """From evenly spaced samples."""
        rows = np.asarray(samples, np.float32)
        return cls(sensor, start_s + period_s * np.arange(len(rows), dtype=np.float64), rows)

    def __len__(self) -> int:
        return len(self.times_s)
