"""Transceiver modes: the limit that a signal must stay above, and the curve between its BER and OSNR."""

import math
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from statistics import NormalDist
from typing import TYPE_CHECKING, Self

from pydantic import Field, PositiveFloat, model_validator

from forelight.errors import InputError
from forelight.schema import Name, Strict

# numpy is imported where it is used: every command loads the config, and most never look up a curve.
if TYPE_CHECKING:
    from numpy import float64
    from numpy.typing import ArrayLike, NDArray

DEFAULT_LIMIT_DB = 15.0
_NORMAL = NormalDist()
LOWEST_BER = 1e-15


def q_db_from_ber(ber: float) -> float:
    """20 log10 Q, with Q = sqrt(2) erfcinv(2 BER)."""
    return 20 * math.log10(-_NORMAL.inv_cdf(min(max(ber, LOWEST_BER), 0.49)))


def ber_from_q_db(q_db: float) -> float:
    return 0.5 * math.erfc(10 ** (min(q_db, 40) / 20) / math.sqrt(2))


class Mode(Strict):
    name: Name = Field(description="a unique name")
    osnr_limit_db: float = Field(description="the OSNR in 12.5 GHz at which the FEC fails")
    fec_limit_ber: float = Field(2e-2, gt=0, lt=0.5, description="the pre-FEC BER at that limit")
    curve: tuple[tuple[float, float], ...] = Field(
        (), description="measured pairs of OSNR and pre-FEC BER; otherwise Q follows OSNR dB for dB"
    )
    rate_gbps: int = Field(100, gt=0, description="the client rate")
    line_rate_gbps: PositiveFloat = Field(111.8, description="the line rate, including FEC")
    modulation: str = Field("dp-qpsk", description="OpenROADM's modulation format")
    slots: int = Field(8, gt=0, description="how many slots a channel takes")
    width_ghz: PositiveFloat = Field(40.0, description="the signal's width")
    limit_only: bool = Field(False, description="whether to ignore the BER wherever OSNR is measured")

    @model_validator(mode="after")
    def _curve_falls(self) -> Self:
        points = sorted(self.curve)
        falls = all(left[1] > right[1] for left, right in pairwise(points))
        if len(points) == 1 or not falls or any(not 0 < ber < 0.5 for _, ber in points):
            raise ValueError("a curve needs two or more points whose BER, between 0 and 0.5, falls as OSNR rises")
        return self

    @cached_property
    def _table(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """OSNR against -log10 BER. Beyond the known points, Q follows OSNR dB for dB."""
        points = sorted(self.curve) or [(self.osnr_limit_db, self.fec_limit_ber)]
        (low_db, low_ber), (high_db, high_ber) = points[0], points[-1]
        steps_db = [step / 4 for step in range(1, 120)]
        below = [(low_db - step, ber_from_q_db(q_db_from_ber(low_ber) - step)) for step in reversed(steps_db)]
        above = [(high_db + step, ber_from_q_db(q_db_from_ber(high_ber) + step)) for step in steps_db]
        table = [(osnr_db, ber) for osnr_db, ber in [*below, *points, *above] if ber > 1e-30]
        return tuple(osnr_db for osnr_db, _ in table), tuple(-math.log10(ber) for _, ber in table)

    def osnr_db_from_ber(self, ber: "ArrayLike") -> "NDArray[float64]":
        """The effective OSNR, which includes nonlinear noise."""
        import numpy as np

        osnr_db, decades = self._table
        return np.asarray(np.interp(-np.log10(np.maximum(ber, LOWEST_BER)), decades, osnr_db))

    def ber_from_osnr_db(self, osnr_db: "ArrayLike") -> "NDArray[float64]":
        import numpy as np

        return np.asarray(10 ** -np.interp(np.asarray(osnr_db, dtype=float), *self._table))


def _zr(name: str, limit_db: float, gbps: int, line_gbps: float, modulation: str, ber: float = 2e-2) -> Mode:
    """At about 60 GBd, in as wide a channel as OpenROADM gives that."""
    rates = {"rate_gbps": gbps, "line_rate_gbps": line_gbps, "modulation": modulation, "slots": 14, "width_ghz": 75}
    return Mode.model_validate({"name": name, "osnr_limit_db": limit_db, "fec_limit_ber": ber, **rates})


# Limits and rates are those of the OpenROADM operational-mode catalogue, specification 6.0; of OIF-400ZR-01.0 for
# amplified links; and of the OpenZR+ MSA 3.0, table 11-8.
BUILT_IN_MODES = {
    mode.name: mode
    for mode in (
        Mode(name="100G-SC", osnr_limit_db=17.0, fec_limit_ber=4.5e-3),
        Mode(name="100G-oFEC", osnr_limit_db=12.0, line_rate_gbps=126.3),
        Mode(name="200G-oFEC", osnr_limit_db=16.0, rate_gbps=200, line_rate_gbps=252.6, slots=14, width_ghz=75),
        Mode(
            name="400G-oFEC",
            osnr_limit_db=24.0,
            rate_gbps=400,
            line_rate_gbps=505.1,
            modulation="dp-qam16",
            slots=14,
            width_ghz=75,
        ),
        _zr("400ZR", 26.0, 400, 478.75, "dp-qam16", ber=1.25e-2),
        _zr("400ZR+", 24.0, 400, 481.11, "dp-qam16"),
        _zr("300ZR+", 21.0, 300, 360.83, "dp-qam8"),
        _zr("200ZR+", 16.0, 200, 240.55, "dp-qpsk"),
        Mode(name="100ZR+", osnr_limit_db=12.5, line_rate_gbps=120.28),
    )
}


def plain_limit(limit_db: float = DEFAULT_LIMIT_DB) -> Mode:
    """The stand-in for a signal of which only an OSNR limit is known."""
    return Mode(name=f"{limit_db:g} dB OSNR", osnr_limit_db=limit_db, limit_only=True)


def find_mode(name: str, modes: Mapping[str, Mode] = BUILT_IN_MODES) -> Mode:
    if name not in modes:
        raise InputError(f"unknown mode {name!r}; known modes: {', '.join(modes)}")
    return modes[name]
