"""How a lightpath and the line under it differ from their normal state: the inputs of the diagnosis model."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from forelight.diagnosis.baselines import Baselines
from forelight.diagnosis.line import LinePowers, SpanChange
from forelight.network.lightpath import Lightpath
from forelight.network.modes import Mode, plain_limit
from forelight.network.plant import Plant
from forelight.telemetry.reading import NO_LIGHT_DBM, Reading

HARMED_DB = 1.0
"""More than a signal loses to the interference of new neighbours."""
FIRM_DB = 1.5


class EndChange(NamedTuple):
    osnr_db: float
    effective_osnr_db: float
    rx_power_dbm: float
    tx_power_dbm: float
    laser_current_db: float


class Symptoms(NamedTuple):
    ends: dict[str, EndChange]
    spans: list[SpanChange]
    is_dark: bool

    def features(self) -> dict[str, float]:
        """Each is the worst of both ends, or of all spans, so that it does not matter where the fault is."""
        ends = self.ends.values()
        ber_fall_db = _most(-end.effective_osnr_db for end in ends)
        launch_fall_db = _most(-span.gain_db for span in self.spans if not span.way.fed_by)
        return {
            "dark": float(self.is_dark),
            "osnr_fall_db": _most(-end.osnr_db for end in ends),
            "ber_fall_db": ber_fall_db,
            "unexplained_fall_db": _most(end.osnr_db - end.effective_osnr_db for end in ends),
            "rx_power_fall_db": _most(-end.rx_power_dbm for end in ends),
            "tx_power_fall_db": _most(-end.tx_power_dbm for end in ends),
            "laser_current_rise_db": _most(end.laser_current_db for end in ends),
            "span_dark": float(any(span.is_dark for span in self.spans)),
            "span_loss_rise_db": _most(span.loss_db for span in self.spans),
            "amplifier_gain_fall_db": _most(-span.gain_db for span in self.spans if span.way.fed_by),
            "launch_fall_db": launch_fall_db,
            "fall_beyond_launch_db": ber_fall_db - launch_fall_db,
            "gain_rise_db": _most(span.gain_db for span in self.spans),
        }


class Examiner:
    def __init__(self, plant: Plant, latest: Mapping[str, Reading], is_unread: Callable[[str], bool]) -> None:
        self.line = LinePowers(plant, latest, is_unread)
        self._plant = plant
        self._latest = latest
        self._normal = Baselines("receiver")
        self._path_at: dict[str, str] = {}

    def forget(self, path: Lightpath) -> None:
        """Take it and its spans as they are now for normal."""
        self.line.forget(path.route)
        for port in path.ports:
            self._normal.forget(self._key(port.subject))

    def take_unsaved(self) -> dict[str, str | None]:
        """For `recall`: what has been learnt since the last call, and None for what was forgotten."""
        return self._normal.take_unsaved() | self.line.take_unsaved()

    def recall(self, saved: Mapping[str, str]) -> None:
        self._normal.recall(saved)
        self.line.recall(saved)
        self._path_at = dict(self._normal.keys()) | self._path_at

    def remember(self, healthy: Iterable[Lightpath]) -> None:
        due: defaultdict[Mode, list[Reading]] = defaultdict(list)
        for path in healthy:
            for subject in (port.subject for port in path.ports):
                if self._path_at.get(subject) != path.name:
                    self._normal.forget(self._key(subject))
                    self._path_at[subject] = path.name
                reading = self._latest.get(subject)
                if reading and not reading.loss_of_signal and self._normal.is_due(self._key(subject), reading.time_s):
                    due[self._mode(path)].append(reading)
        for mode, readings in due.items():
            for reading, levels_db in zip(readings, _levels_db(readings, mode), strict=True):
                self._normal.add(self._key(reading.subject), reading.time_s, levels_db)

    def symptoms(self, path: Lightpath) -> Symptoms:
        readings = [reading for port in path.ports if (reading := self._latest.get(port.subject))]
        ends = {
            reading.subject: EndChange(*self._normal.change(self._key(reading.subject), levels_db))
            for reading, levels_db in zip(readings, _levels_db(readings, self._mode(path)), strict=True)
            if self._path_at.get(reading.subject) == path.name
        }
        spans: list[SpanChange] = []
        self.line.judge_now(path.route, self.is_harmed([path], -math.inf))
        for direction in self.directions(path):
            for link, site in direction:
                spans += self.line.changes(link, site)
                if spans[-1].is_dark:
                    break
        return Symptoms(ends, _firmest(spans), any(reading.loss_of_signal for reading in readings))

    def is_harmed(self, paths: Iterable[Lightpath], since_s: float) -> bool | None:
        """Whether any of their lit receivers is worse than normal. None if none has been read since then."""
        falls_db = []
        for path in paths:
            own = (
                self._latest.get(port.subject) for port in path.ports if self._path_at.get(port.subject) == path.name
            )
            readings = [one for one in own if one and one.time_s >= since_s]
            for reading, levels_db in zip(readings, _levels_db(readings, self._mode(path)), strict=True):
                end = EndChange(*self._normal.change(self._key(reading.subject), levels_db))
                has_lost_lock = reading.loss_of_signal and (reading.rx_power_dbm or NO_LIGHT_DBM) > NO_LIGHT_DBM
                falls_db += [math.inf] if has_lost_lock else [-end.effective_osnr_db, -end.osnr_db, -end.rx_power_dbm]
        worst_db = _most(falls_db)
        return None if math.isnan(worst_db) else worst_db >= HARMED_DB

    def directions(self, path: Lightpath) -> tuple[list[tuple[str, str]], ...]:
        """Both ways along a path, as each link and the site at which the light enters it."""
        sites = self._plant.sites(path)
        return list(zip(path.route, sites, strict=False)), list(zip(path.route[::-1], sites[::-1], strict=False))

    def _key(self, subject: str) -> tuple[str, str | None]:
        return subject, self._path_at.get(subject)

    def _mode(self, path: Lightpath) -> Mode:
        return self._plant.mode_of(self._plant.services[path.service]) or plain_limit()


def _firmest(spans: list[SpanChange]) -> list[SpanChange]:
    """Loss and gain do not depend on the load, and launch power does. So it has to be far more wrong to count."""
    firm_db = _most(db for span in spans for db in (span.loss_db, abs(span.gain_db) if span.way.fed_by else 0.0))
    return [
        span._replace(gain_db=0.0) if not span.way.fed_by and firm_db >= max(FIRM_DB, abs(span.gain_db) / 2) else span
        for span in spans
    ]


def _levels_db(readings: list[Reading], mode: Mode) -> Iterator[tuple[float, ...]]:
    bers = [math.nan if reading.pre_fec_ber is None else reading.pre_fec_ber for reading in readings]
    return map(_end_levels_db, readings, mode.osnr_db_from_ber(bers).tolist())


def _end_levels_db(reading: Reading, effective_db: float) -> tuple[float, ...]:
    current_ma = reading.laser_current_ma
    # An OSNR that was itself derived from the BER cannot say anything else.
    osnr_db = None if reading.osnr_db == effective_db else reading.osnr_db
    received = (None,) * 3 if reading.loss_of_signal else (osnr_db, effective_db, reading.rx_power_dbm)
    current_db = 10 * math.log10(current_ma) if current_ma and current_ma > 0 else None
    return tuple(math.nan if value is None else value for value in (*received, reading.tx_power_dbm, current_db))


def _most(values: Iterable[float]) -> float:
    return max((value for value in values if not math.isnan(value)), default=math.nan)
