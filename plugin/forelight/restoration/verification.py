"""Judging a lightpath by its real signal. It fails closed: no data is a fail."""

import math
from collections import defaultdict
from threading import Lock
from typing import NamedTuple

from forelight.alarms.signal import margin_db
from forelight.errors import DeviceError
from forelight.network.lightpath import Lightpath, LinePort
from forelight.network.modes import Mode
from forelight.restoration.roles import ReadingSource
from forelight.scheduling import Scheduler
from forelight.telemetry.reading import Reading


class Verdict(NamedTuple):
    problem: str | None = None
    margin_db: float | None = None
    measured: bool = True
    """False if the problem is that nothing is known."""


def judge(reading: Reading | None, port: LinePort, mode: Mode, min_margin_db: float, since_s: float) -> Verdict:
    if reading is None or reading.time_s < since_s:
        return Verdict(f"no fresh reading from {port.subject}", measured=False)
    if reading.loss_of_signal:
        return Verdict(f"no light at {port.subject}")
    margin = margin_db(reading, mode)
    if margin is None:
        return Verdict(f"{port.subject} reports no OSNR, no BER, and no error count that has risen", measured=False)
    if margin < min_margin_db:
        return Verdict(f"{port.subject} has {margin:.1f} dB of margin, and needs {min_margin_db:g}", margin)
    if reading.uncorrectable_blocks:
        return Verdict(f"{port.subject} has uncorrectable blocks", margin)
    if reading.blocks_in_doubt:
        return Verdict(f"{port.subject} doubts its own count of uncorrectable blocks", margin, measured=False)
    return Verdict(margin_db=margin)


class Verifier:
    def __init__(self, source: ReadingSource, scheduler: Scheduler, max_age_s: float) -> None:
        self._source = source
        self._scheduler = scheduler
        self._max_age_s = max_age_s
        self._turns: defaultdict[str, Lock] = defaultdict(Lock)
        self._last_reads: dict[str, tuple[float, list[Reading]]] = {}

    def check(self, lightpath: Lightpath, mode: Mode, min_margin_db: float, asked_s: float = math.inf) -> Verdict:
        """The worse verdict of both ends. They are read now, unless a read has begun since the monotonic `asked_s`."""
        since_s = self._scheduler.clock.now_s() - self._max_age_s

        def check_end(port: LinePort) -> Verdict:
            try:
                readings = self._read(port.device, asked_s)
            except DeviceError as error:
                return Verdict(str(error), measured=False)
            reading = next((reading for reading in readings if reading.subject == port.subject), None)
            return judge(reading, port, mode, min_margin_db, since_s)

        verdicts = self._scheduler.map(check_end, lightpath.ports)
        return min(verdicts, key=lambda verdict: (not verdict.problem, not verdict.measured, verdict.margin_db or 0))

    def _read(self, device: str, asked_s: float) -> list[Reading]:
        with self._turns[device]:
            if device not in self._last_reads or self._last_reads[device][0] <= asked_s:
                self._last_reads[device] = self._scheduler.clock.monotonic_s(), self._source.read(device)
            return self._last_reads[device][1]
