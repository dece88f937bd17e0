"""One port's readings over time: which values are new, and what its counters add to them."""

import marshal
import math
from array import array
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from forelight.netconf.gauges import ALARMED, CORRECTED, UNCORRECTABLE, Gauge, Text
from forelight.network.modes import Mode, ber_from_q_db, q_db_from_ber
from forelight.telemetry.fec_counters import BerMeter, RecentBlocks
from forelight.telemetry.reading import NO_LIGHT_DBM, NO_SIGNAL_BER, Reading

Values = dict[str, Any]

# Devices show "not available" as 99, 327.67 or 655.35. No receiver measures anything near these.
_HIGHEST = (("osnr_db", 60.0), ("q_db", 40.0), ("esnr_db", 60.0), ("rx_power_dbm", 40.0), ("pre_fec_ber", 1.0))


def read_values(fields: Sequence[str], texts: Sequence[Text]) -> Values:
    """The numbers by field, and `loss_of_signal` if they show no signal. What cannot be true is left out."""
    try:
        values: Values = dict(zip(fields, map(float, texts), strict=False))
    except ValueError:
        values = {}
        for field, text in zip(fields, texts, strict=False):
            with suppress(ValueError):
                values[field] = float(text)
    if not math.isfinite(sum(values.values())):
        values = {field: value for field, value in values.items() if math.isfinite(value)}
    for field, highest in _HIGHEST:
        if values.get(field, 0) > highest:
            del values[field]
    if (ber := values.get("pre_fec_ber", 0)) < 0:
        del values["pre_fec_ber"]
    has_no_light = values.get("rx_power_dbm", 0) <= NO_LIGHT_DBM or values.get("osnr_db", 1) <= 0
    if has_no_light or ALARMED in values or ber >= NO_SIGNAL_BER or (ber <= 0 and values.get("q_db", 1) == 0):
        values["loss_of_signal"] = True
    return values


@cache
def _shared(fields: tuple[str, ...]) -> tuple[str, ...]:
    return fields


class Receiver:
    def __init__(self, subject: str, mode: Mode | None, hold_s: float) -> None:
        self.subject = subject
        self.mode = mode
        self.reading: Reading | None = None
        self.has_defect = False
        """The device's alarms say that it has no light or no frame. It stands until a measurement shows a signal."""
        self._hold_s = hold_s
        self._numbers: bytes | None = None
        self._stamps = b""
        self._sources: dict[str, object] = {}
        self._meter: BerMeter | None = None
        self._blocks = RecentBlocks(hold_s)

    def attach(self, gauges: list[Gauge]) -> None:
        """Say where the values are from now on. A counter starts afresh if it is another one."""
        self._counts_blocks = any(gauge.field == UNCORRECTABLE for gauge in gauges)
        self._is_one_way = gauges[0].resource.is_one_way
        gauges = [gauge for gauge in gauges if not gauge.suspect]
        by_field = {gauge.field: gauge for gauge in gauges}
        sources: dict[str, object] = {field: (gauge.resource, gauge.rank) for field, gauge in by_field.items()}
        self._counter = by_field.get(CORRECTED)
        if self._counter is None or self.mode is None:
            self._meter = None
        elif self._meter is None or sources[CORRECTED] != self._sources.get(CORRECTED):
            self._meter = BerMeter(self.mode.line_rate_gbps, self._counter.is_binned)
        if sources.get(UNCORRECTABLE) != self._sources.get(UNCORRECTABLE):
            self._blocks = RecentBlocks(self._hold_s)
        if sources != self._sources:
            self.reading = None
        self._sources = sources
        stamps_at = sorted({gauge.retrieved_at for gauge in gauges if gauge.retrieved_at is not None})
        # Among thousands of receivers, each object that a poll touches is a cache miss. So these are few and small.
        self._fields = _shared(tuple(gauge.field for gauge in gauges))
        self._texts_at = array("I", [*(gauge.value_at for gauge in gauges), *stamps_at])

    def update(self, texts: Sequence[Any], time_s: float) -> Values | None:
        """The fields of a new reading, or None if `reading` still stands."""
        seen, count = list(map(texts.__getitem__, self._texts_at)), len(self._fields)
        # Version 2 gives equal bytes for equal values, be they texts or numbers.
        numbers, stamps = marshal.dumps(seen[:count], 2), b"\0".join(seen[count:])
        values = read_values(self._fields, seen)
        corrected, is_lit = values.pop(CORRECTED, None), "loss_of_signal" not in values
        has_lock = is_lit and bool(values.get("pre_fec_ber") or values.get("q_db"))
        # A live signal never gives the same BER, powers and counts twice, whatever the time stamps say.
        is_old = numbers == self._numbers and (has_lock or (len(seen) > count and stamps == self._stamps))
        self._numbers, self._stamps = numbers, stamps
        if UNCORRECTABLE in values:
            values[UNCORRECTABLE] = self._blocks.update(max(int(values[UNCORRECTABLE]), 0), time_s)
        elif self._counts_blocks:
            values["blocks_in_doubt"] = True
        if self._meter is None:
            pass
        elif has_lock or not is_lit or corrected is None:
            self._meter.reset()
        elif self._count_errors(self._meter, corrected, values, texts, time_s):
            is_old, has_lock = False, True
        elif self.reading and self._meter.ber and "osnr_db" not in values:
            # The last BER stands, with its own time, unless more blocks have been lost since.
            is_old |= values.get(UNCORRECTABLE, 0) <= (self.reading.uncorrectable_blocks or 0)
        if is_old and self.reading is not None:
            return None
        if self._is_one_way and values:
            values["is_one_way"] = True
        self.has_defect &= not has_lock
        if self.has_defect:
            values["loss_of_signal"] = True
        elif self.mode is not None and is_lit:
            if values.get("pre_fec_ber"):
                if "q_db" not in values:
                    values["q_db"] = q_db_from_ber(values["pre_fec_ber"])
            elif "q_db" in values:
                values["pre_fec_ber"] = ber_from_q_db(values["q_db"])
        return values

    def show(self, values: Values, time_s: float) -> None:
        self.reading = Reading.unchecked(self.subject, time_s, values) if values else None

    def _count_errors(self, meter: BerMeter, count: float, values: Values, texts: Sequence[Any], time_s: float) -> bool:
        """Puts the counter's BER among the values, in place of none or of 0. Returns whether it is a new one."""
        assert self._counter
        retrieved_at, started_at = self._counter.retrieved_at, self._counter.started_at
        is_new = meter.update(
            count,
            time_s,
            b"" if retrieved_at is None else texts[retrieved_at],
            b"" if started_at is None else texts[started_at],
        )
        values.pop("pre_fec_ber", None)
        if meter.ber and (is_new or "osnr_db" in values):
            values["pre_fec_ber"] = meter.ber
        if "osnr_db" in values and meter.rose_s < time_s:
            values["lock_seen_s"] = meter.rose_s
        return is_new
