"""What the powers at ROADMs and amplifiers say about each span, in each direction."""

import json
import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from itertools import chain, product
from typing import NamedTuple

from forelight.diagnosis.baselines import Baselines, LastingBaselines
from forelight.diagnosis.launches import STEP_DB, Launches, LaunchLevels, Pair
from forelight.diagnosis.span_ways import SpanWay, span_ways
from forelight.network.plant import Plant
from forelight.telemetry.reading import NO_LIGHT_DBM, Reading

CUT_DB = 6.0
SOUND_DB = 1.0
TOGETHER_S = 1.0
OWN_NOISE_MW = 10 ** (-25 / 10)
"""The most that an amplifier adds to its total input: a noise figure of 7 dB, over the C band."""

Harms = Callable[[str, float], bool | None]
"""Whether the signals on a link are worse than normal, by readings from a given time on. None without any."""


class SpanChange(NamedTuple):
    way: SpanWay
    loss_db: float
    gain_db: float
    """Of its feeder. A ROADM has no one input, so there it is the change of the launch power for each channel."""
    is_dark: bool


class MeasuredLoss(NamedTuple):
    towards: str
    loss_db: float
    """NaN if it is not known. On a dark fibre, the least that it can be."""
    is_dark: bool


class LinePowers:
    def __init__(self, plant: Plant, latest: Mapping[str, Reading], is_unread: Callable[[str], bool]) -> None:
        """The readings of a device that `is_unread` may be from before the fault, and count for nothing."""
        self._is_unread = is_unread
        self._latest = latest
        self._normal, self._usual = Baselines("normal"), LastingBaselines("usual")
        self._plant, self._line_version = plant, 0
        self._launches: dict[str, Launches] = {}
        self._saved_launches: dict[str, tuple[Pair, Pair]] = {}
        self._unjudged: dict[str, tuple[float, Pair]] = {}
        self._load_changed_s: dict[str, float] = {}
        self._own_changes: set[str] = set()
        self._follow_plant()
        plant.on_change(self._follow_plant)

    def _follow_plant(self) -> None:
        if self._line_version != self._plant.line_version:
            self._line_version, topology, known = self._plant.line_version, self._plant.topology, self._launches
            self._links, self._link_of_span, self._ways = topology.links, topology.link_of_span, span_ways(self._plant)
            fresh = {name: Launches(len(link.spans) == 1) for name, link in self._links.items()}
            self._launches = {name: known.get(name, launches) for name, launches in fresh.items()}

    def ways(self, link: str, from_site: str) -> list[SpanWay]:
        return self._ways[link, from_site]

    def remember(self, harms: Harms, faulty_spans: Container[str] = ()) -> None:
        for link in self._links:
            self._follow_launches(link, harms)
        for way in chain.from_iterable(self._ways.values()):
            sent = self._sent(way)
            if sent is None or sent.time_s <= self._load_changed_s.get(way.link, -math.inf):
                continue
            due = [part for part in ("loss", "gain") if self._normal.is_due((way, part), sent.time_s)]
            if due and not self._is_dark(way):
                for part, values in (("loss", (self._loss_db(way),)), ("gain", self._gains_db(way))):
                    if part in due and not math.isnan(values[0]):
                        self._normal.add((way, part), sent.time_s, values, is_suspect=way.span in faulty_spans)
                        self._usual.add((way, part), sent.time_s, values)

    def forget(self, links: Iterable[str]) -> None:
        """Take them as they are now for normal."""
        for link in (self._links[name] for name in links):
            self._launches[link.name] = Launches(len(link.spans) == 1)
            for way in (*self._ways[link.name, link.a], *self._ways[link.name, link.z]):
                for baselines, part in product((self._normal, self._usual), ("loss", "gain")):
                    baselines.forget((way, part))

    def take_unsaved(self) -> dict[str, str | None]:
        unsaved = self._normal.take_unsaved() | self._usual.take_unsaved()
        for link, launches in self._launches.items():
            if (levels := (launches.levels_dbm, launches.faults_db)) != self._saved_launches.get(link):
                self._saved_launches[link], unsaved[f"launches {link}"] = levels, json.dumps(levels)
        return unsaved

    def recall(self, saved: Mapping[str, str]) -> None:
        self._normal.recall(saved)
        self._usual.recall(saved)
        for link, launches in self._launches.items():
            if text := saved.get(f"launches {link}"):
                self._launches[link] = Launches(launches.has_one_span, *map(tuple, json.loads(text)))  # type: ignore[arg-type]

    def lit_losses_db(self) -> dict[SpanWay, float]:
        """NaN where it is not known."""
        ways = chain.from_iterable(self._ways.values())
        return {way: self._loss_db(way) for way in ways if not (self._is_dark(way) or self._straddles_load_change(way))}

    def load_changed(self, links: Iterable[str], now_s: float) -> None:
        """Forelight itself is lighting or removing channels there."""
        for name in links:
            self._load_changed_s[name] = now_s
            self._own_changes.add(name)

    def judge_now(self, links: Iterable[str], harms: bool | None) -> None:
        """Call it before a path on them is diagnosed: it may be gone by the next poll, with its evidence."""
        for link in links:
            if self._is_comparable(link):
                self._judge(link, self._launch_levels(link), harms)

    def changes(self, link: str, from_site: str) -> Iterator[SpanChange]:
        """From the last few hours' values, and as far as the light gets: past a dark span, powers mean nothing."""
        return self._changes(link, from_site, self._normal)

    def is_sound(self, span: str) -> bool | None:
        link = self._link_of_span[span]
        changes = chain.from_iterable(self._changes(link.name, site, self._usual) for site in (link.a, link.z))
        both = [change for change in changes if change.way.span == span]
        if any(change.loss_db > SOUND_DB or abs(change.gain_db) > SOUND_DB for change in both):
            return False
        are_measured = [not (change.is_dark or math.isnan(change.loss_db + change.gain_db)) for change in both]
        return True if are_measured == [True, True] else None

    def losses(self, span: str) -> list[MeasuredLoss]:
        """Of its two fibres, as they are now."""
        link = self._link_of_span[span]
        ways = ((link.far_end(site), way) for site in (link.a, link.z) for way in self._ways[link.name, site])
        return [
            MeasuredLoss(site, math.nan if self._straddles_load_change(way) else self._loss_db(way), self._is_dark(way))
            for site, way in ways
            if way.span == span
        ]

    def cut_spans(self) -> dict[str, str]:
        """By link. A span that was never seen lit may only be idle."""
        dark = (way for way in chain.from_iterable(self._ways.values()) if self._is_dark(way))
        return {way.link: way.span for way in dark if self._loss_change_db(way, self._usual) > CUT_DB}

    def _changes(self, link: str, from_site: str, normal: Baselines) -> Iterator[SpanChange]:
        missing_db = 0.0
        backs = self._ways[link, self._links[link].far_end(from_site)][::-1]
        for way, back in zip(self._ways[link, from_site], backs, strict=True):
            loss_db = self._loss_change_db(way, normal)
            if self._straddles_load_change(way) or _are_opposite(loss_db, self._loss_change_db(back, normal)):
                loss_db = math.nan
            gain_db = self._gain_change_db(way, normal)
            # An amplifier that holds its output power makes up for what was lost before it. That is no fault.
            made_up_db = min(gain_db, missing_db) if gain_db > 0 else 0.0
            yield SpanChange(way, loss_db, gain_db - made_up_db, self._is_dark(way))
            if self._is_dark(way):
                return
            missing_db = max(missing_db + sum(db for db in (loss_db, -gain_db) if not math.isnan(db)), 0.0)

    def _loss_change_db(self, way: SpanWay, normal: Baselines) -> float:
        return normal.change((way, "loss"), (self._loss_db(way),))[0]

    def _gain_change_db(self, way: SpanWay, normal: Baselines) -> float:
        """The least that the readings prove."""
        one, other = normal.change((way, "gain"), self._gains_db(way))
        return 0.0 if one * other < 0 else min(one, other, key=abs)

    def _loss_db(self, way: SpanWay) -> float:
        return self._sent_dbm(way) - self._received_dbm(way.taker, way.received_at)

    def _gains_db(self, way: SpanWay) -> tuple[float, float]:
        """Total output includes the amplifier's own noise. These are the gain if that is nothing, and if it is most."""
        if way.fed_by is None:
            return (self._launch_fault_db(way),) * 2
        sent_dbm, fed_dbm = self._sent_dbm(way), self._received_dbm(way.feeder, way.fed_by)
        if fed_dbm <= NO_LIGHT_DBM:
            return math.nan, math.nan
        return sent_dbm - fed_dbm, sent_dbm - 10 * math.log10(10 ** min(fed_dbm / 10, 10) + OWN_NOISE_MW)

    def _launch_fault_db(self, way: SpanWay) -> float:
        launches, levels_dbm = self._launches[way.link], self._launch_levels(way.link)
        end = self._first_ways(way.link).index(way)
        if math.isnan(levels_dbm[end]):
            return math.nan
        if self._is_comparable(way.link):
            launches = launches.after(self._observation(way.link, levels_dbm, None))
        return launches.faults_db[end]

    def _follow_launches(self, link: str, harms: Harms) -> None:
        """A change is judged one round late, when the receivers have had time to show what it did to them."""
        earlier = self._unjudged.pop(link, None)
        if not self._is_load_settled(link):
            return
        if earlier and earlier[0] > self._load_changed_s.get(link, -math.inf):
            self._judge(link, earlier[1], harms(link, earlier[0]))
        if self._launches[link].has_moved(levels_dbm := self._launch_levels(link)):
            self._unjudged[link] = min(self._launch_times_s(link)), levels_dbm
        else:
            self._own_changes.discard(link)

    def _judge(self, link: str, levels_dbm: Pair, harms: bool | None) -> None:
        self._launches[link] = self._launches[link].after(self._observation(link, levels_dbm, harms))
        self._own_changes.discard(link)
        self._unjudged.pop(link, None)

    def _observation(self, link: str, levels_dbm: Pair, harms: bool | None) -> LaunchLevels:
        return LaunchLevels(max(self._launch_times_s(link), default=0.0), levels_dbm, harms, link in self._own_changes)

    def _is_comparable(self, link: str) -> bool:
        """A step at one end means nothing yet while the other end's reading is older."""
        times_s = self._launch_times_s(link)
        has_step = max(map(abs, self._launches[link].moves_db(self._launch_levels(link)))) >= STEP_DB
        return self._is_load_settled(link) and not (has_step and times_s and max(times_s) - min(times_s) > TOGETHER_S)

    def _first_ways(self, link: str) -> list[SpanWay]:
        ends = self._links[link]
        return [self._ways[link, site][0] for site in (ends.a, ends.z)]

    def _launch_levels(self, link: str) -> Pair:
        return tuple(dbm if dbm > NO_LIGHT_DBM else math.nan for dbm in map(self._sent_dbm, self._first_ways(link)))

    def _launch_times_s(self, link: str) -> list[float]:
        return [sent.time_s for sent in map(self._sent, self._first_ways(link)) if sent]

    def _is_load_settled(self, link: str) -> bool:
        """Whether both ends have been read since Forelight last changed the load."""
        return min(self._launch_times_s(link), default=math.inf) > self._load_changed_s.get(link, -math.inf)

    def _straddles_load_change(self, way: SpanWay) -> bool:
        """Its ends are read one after the other. A channel that came or went in between would look like loss."""
        times_s = [one.time_s for one in (self._sent(way), self._reading(way.taker, way.received_at)) if one]
        return len(set(times_s)) > 1 and min(times_s) <= self._load_changed_s.get(way.link, -math.inf)

    def _reading(self, device: str, port: str | None) -> Reading | None:
        return None if port is None or self._is_unread(device) else self._latest.get(port)

    def _sent(self, way: SpanWay) -> Reading | None:
        """A one-way amplifier reports its output with its input. A port reports what it sends into its own span."""
        fed = self._reading(way.feeder, way.fed_by)
        if fed and fed.is_one_way:
            return fed
        facing = self._reading(way.feeder, way.sent_at)
        return None if facing and facing.is_one_way else facing

    def _sent_dbm(self, way: SpanWay) -> float:
        sent = self._sent(way)
        return math.nan if sent is None or sent.tx_power_dbm is None else max(sent.tx_power_dbm, NO_LIGHT_DBM)

    def _received_dbm(self, device: str, port: str) -> float:
        reading = self._reading(device, port)
        if reading and reading.loss_of_signal:
            return NO_LIGHT_DBM
        return math.nan if reading is None or reading.rx_power_dbm is None else reading.rx_power_dbm

    def _is_dark(self, way: SpanWay) -> bool:
        return self._received_dbm(way.taker, way.received_at) <= NO_LIGHT_DBM


def _are_opposite(loss_db: float, back_db: float) -> bool:
    """A span never gains what it loses the other way. Others changed the load between the readings of its two ends."""
    return abs(loss_db) >= STEP_DB and abs(loss_db + back_db) < abs(loss_db) / 2
