"""One look at one receiver or amplifier port, wherever it came from."""

import math
from dataclasses import dataclass, fields
from typing import Any, Self

import pydantic

NO_LIGHT_DBM = -40.0
BLOCKS_HOLD_S = 2.0
"""How long an uncorrectable block stays in a port's readings."""
NO_SIGNAL_BER = 0.5
"""Every second bit is wrong, as with noise alone."""


@dataclass(slots=True, kw_only=True)
class _Fields:
    """In slots, which take a ninth of the memory of a model: a national network makes 20,000 readings a second."""

    subject: str
    """What was measured: `device/port` on a live network, the lightpath column in a file."""
    time_s: float
    osnr_db: float | None = None
    pre_fec_ber: float | None = None
    q_db: float | None = None
    esnr_db: float | None = None
    """Electrical, at the receiver's decision. It is no OSNR, and no margin is taken from it."""
    rx_power_dbm: float | None = None
    tx_power_dbm: float | None = None
    laser_current_ma: float | None = None
    sop_rate_krad_s: float | None = None
    uncorrectable_blocks: int | None = None
    """The counter's rise over the last few seconds, so one block may show twice. At first, the whole count."""
    blocks_in_doubt: bool = False
    """The device has that counter, but marks it suspect."""
    is_one_way: bool = False
    """It is of one amplifier, whose `tx_power_dbm` goes on into the next span and not back into the same one."""
    loss_of_signal: bool = False
    """The source saw that there is no light, or no lock. The other values then mean nothing."""
    lock_seen_s: float | None = None
    """When the receiver last corrected an error, if that was before `time_s`. Without lock, an OSNR proves nothing."""


@pydantic.dataclasses.dataclass(slots=True, kw_only=True)
class Reading(_Fields):
    @classmethod
    def unchecked(cls, subject: str, time_s: float, values: dict[str, Any]) -> Self:
        """For values that are known to have the fields' types. Checking them again would take three times as long."""
        reading = object.__new__(cls)
        _Fields.__init__(reading, subject=subject, time_s=time_s, **values)
        return reading

    @property
    def measured_s(self) -> float:
        """When it last showed whether the signal is good. Power alone does not, nor does a BER of exactly 0."""
        if self.loss_of_signal or self.uncorrectable_blocks:
            return self.time_s
        if self.lock_seen_s is not None:
            return self.lock_seen_s
        is_measured = self.pre_fec_ber or self.q_db or (self.pre_fec_ber is None and self.osnr_db is not None)
        return self.time_s if is_measured else -math.inf


_NOT_MEASURED = ("subject", "time_s", "loss_of_signal", "blocks_in_doubt", "is_one_way", "lock_seen_s")
READING_FIELDS = tuple(field.name for field in fields(Reading) if field.name not in _NOT_MEASURED)
