"""What the powers at ROADMs and amplifiers say about each span, in each direction."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from forelight.diagnosis.baselines import Baselines
from forelight.network.inventory import receiver
from forelight.network.plant import Plant, degree_port
from forelight.telemetry.reading import NO_LIGHT_DBM, Reading

CUT_DB = 6.0


class SpanWay(NamedTuple):
    """One fibre of a span, and the ports that measure it. A port of a device that is not polled is empty."""

    span: str
    link: str
    feeder: str
    """The ROADM or amplifier that sends into it."""
    fed_by: str | None
    """The port at which the feeding amplifier receives. None at a ROADM."""
    sent_at: str
    received_at: str


class SpanChange(NamedTuple):
    way: SpanWay
    loss_db: float
    gain_db: float
    """Of its feeder. A ROADM has no one input, so there it is the change of the launch power."""
    is_dark: bool


class Line:
    def __init__(self, plant: Plant, latest: Mapping[str, Reading]) -> None:
        self._latest = latest
        self._normal = Baselines()
        self._links = plant.topology.links
        self._load_changed_s: dict[str, float] = {}
        self._ways: dict[tuple[str, str], list[SpanWay]] = {}
        amplifier_ports = {
            (span, frozenset(device.spans.values())): (device.name, port)
            for device in plant.devices.values()
            for port, span in device.spans.items()
        }
        for link in plant.topology.links.values():
            for site in (link.a, link.z):
                self._ways[link.name, site] = list(_ways(plant, link.name, site, amplifier_ports))

    def ways(self, link: str, from_site: str) -> list[SpanWay]:
        return self._ways[link, from_site]

    def remember(self) -> None:
        for way in chain.from_iterable(self._ways.values()):
            sent = self._latest.get(way.sent_at)
            if sent is None or sent.time_s <= self._load_changed_s.get(way.link, -math.inf):
                continue
            due = [part for part in ("loss", "gain") if self._normal.is_due((way, part), sent.time_s)]
            if due and not self._is_dark(way):
                for part, value in zip(("loss", "gain"), self._now_db(way), strict=True):
                    if part in due and not math.isnan(value):
                        self._normal.add((way, part), sent.time_s, (value,))

    def load_changed(self, links: Iterable[str], now_s: float) -> None:
        """Launch power follows the number of channels, so its normal starts afresh wherever some come or go."""
        for name in links:
            self._load_changed_s[name], link = now_s, self._links[name]
            for site in (link.a, link.z):
                self._normal.forget((self._ways[name, site][0], "gain"))

    def changes(self, link: str, from_site: str) -> Iterator[SpanChange]:
        """As far as the light gets: past a dark span, powers mean nothing."""
        for way in self._ways[link, from_site]:
            loss_db, gain_db = self._now_db(way)
            loss_db = math.nan if self._straddles_load_change(way) else loss_db
            (loss_change_db,) = self._normal.change((way, "loss"), (loss_db,))
            (gain_change_db,) = self._normal.change((way, "gain"), (gain_db,))
            yield SpanChange(way, loss_change_db, gain_change_db, self._is_dark(way))
            if self._is_dark(way):
                return

    def cut_spans(self) -> dict[str, str]:
        """By link. A span that was never seen lit may only be idle."""
        dark = (way for way in chain.from_iterable(self._ways.values()) if self._is_dark(way))
        return {
            way.link: way.span for way in dark if self._normal.change((way, "loss"), self._now_db(way)[:1])[0] > CUT_DB
        }

    def _straddles_load_change(self, way: SpanWay) -> bool:
        """Its ends are read one after the other. A channel that came or went in between would look like loss."""
        times_s = [self._latest[port].time_s for port in (way.sent_at, way.received_at) if port in self._latest]
        return len(set(times_s)) > 1 and min(times_s) <= self._load_changed_s.get(way.link, -math.inf)

    def _now_db(self, way: SpanWay) -> tuple[float, float]:
        sent = self._latest.get(way.sent_at)
        sent_dbm = math.nan if sent is None or sent.tx_power_dbm is None else sent.tx_power_dbm
        fed_dbm = 0.0 if way.fed_by is None else self._received_dbm(way.fed_by)
        return sent_dbm - self._received_dbm(way.received_at), sent_dbm - fed_dbm

    def _received_dbm(self, port: str) -> float:
        reading = self._latest.get(port)
        if reading and reading.loss_of_signal:
            return NO_LIGHT_DBM
        return math.nan if reading is None or reading.rx_power_dbm is None else reading.rx_power_dbm

    def _is_dark(self, way: SpanWay) -> bool:
        return self._received_dbm(way.received_at) <= NO_LIGHT_DBM


def _ways(
    plant: Plant, link_name: str, site: str, amplifier_ports: Mapping[tuple[str, frozenset[str]], tuple[str, str]]
) -> Iterator[SpanWay]:
    link = plant.topology.links[link_name]
    spans = [span.name for span in link.spans_from(site)]

    def port(index: int, neighbour: int, end_site: str) -> tuple[str, str]:
        """The device and port at the end of span `index` that lies towards span `neighbour`."""
        if 0 <= neighbour < len(spans):
            return amplifier_ports.get((spans[index], frozenset((spans[index], spans[neighbour]))), ("", ""))
        roadm = plant.roadm_at.get(end_site)
        return (roadm.name, degree_port(roadm.degrees[link_name])) if roadm and link_name in roadm.degrees else ("", "")

    for index, span in enumerate(spans):
        sender, taker = port(index, index - 1, site), port(index, index + 1, link.far_end(site))
        fed_by = receiver(*port(index - 1, index, site)) if index else None
        yield SpanWay(span, link_name, sender[0], fed_by, receiver(*sender), receiver(*taker))
