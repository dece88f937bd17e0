"""The traffic witness: when each service was really down, judged from the configuration and the light alone."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from forelight.emulator.client_port import ClientPort, Way
from forelight.emulator.selector import EmulatedSelector
from forelight.emulator.timeline import Stage, Timeline
from forelight.emulator.transceiver import Transceiver
from forelight.errors import InputError


class Outage(NamedTuple):
    start_s: float
    end_s: float | None
    """None while it lasts."""


class Route(NamedTuple):
    """Links in the order that the light passes them. Empty while that direction is down."""

    a_to_z: tuple[str, ...]
    z_to_a: tuple[str, ...]


class Move(NamedTuple):
    """Traffic flows both ways again, and not as it did before."""

    time_s: float
    monotonic_s: float
    """The same moment on `time.monotonic`."""
    route: Route


class _Watch:
    def __init__(self, name: str, ends: Sequence[ClientPort | Way], timeline: Timeline) -> None:
        self.route = Route((), ())
        self.outages: list[Outage] = []
        self.moves: list[Move] = []
        self._name, self._ends, self._timeline = name, ends, timeline
        self._carried_by: object = None
        for end in ends:
            end.watchers[self.look] = Stage.WITNESS

    @property
    def is_up(self) -> bool:
        return all(self.route)

    def look(self) -> None:
        timeline, now_s = self._timeline, self._timeline.now_s
        a, z = ways = [self._way_of(end) if isinstance(end, ClientPort) else end for end in self._ends]
        at_a, at_z = ports = [way.passing if isinstance(way, EmulatedSelector) else way for way in ways]
        self.route = Route(self._links(a, at_z), self._links(z, at_a))
        was_down = bool(self.outages) and self.outages[-1].end_s is None
        if not self.is_up:
            if not was_down:
                self.outages.append(Outage(now_s, None))
                timeline.announce("traffic.lost", self._name)
            return
        if was_down:
            start_s = self.outages[-1].start_s
            self.outages[-1] = Outage(start_s, now_s)
            timeline.announce("traffic.restored", self._name, lost_ms=round((now_s - start_s) * 1000, 2))
        if self._carried_by not in (None, (self.route, ports)):
            # The network is played out lazily, so this moment may lie a little in the past.
            ago_s = (timeline.clock.now_s() - now_s) / getattr(timeline.clock, "speed", 1)
            self.moves.append(Move(now_s, time.monotonic() - ago_s, self.route))
            timeline.announce("traffic.moved", self._name, **self.route._asdict())
        self._carried_by = self.route, ports

    def _way_of(self, client: ClientPort) -> Way | None:
        if client.way:
            client.way.watchers[self.look] = Stage.WITNESS
        return client.way

    def _links(self, source: Way | None, port: Transceiver | None) -> tuple[str, ...]:
        senders = source.members if isinstance(source, EmulatedSelector) else (source,)
        if port and port.arrival and port.received_client == self._name and port.arrival.sender in senders:
            return tuple(fibre.link for fibre in port.arrival.fibres)
        return ()


class Witness:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._watches: dict[str, _Watch] = {}

    def watch(self, service: str, ends: Sequence[ClientPort | Way]) -> None:
        self._watches[service] = _Watch(service, ends, self._timeline)
        self._timeline.soon(Stage.WITNESS, self._watches[service].look)

    def is_up(self, service: str) -> bool:
        with self._timeline:
            return self._watch(service).is_up

    def route(self, service: str) -> Route:
        with self._timeline:
            return self._watch(service).route

    def outages(self, service: str) -> list[Outage]:
        """The times when either direction was down."""
        with self._timeline:
            return list(self._watch(service).outages)

    def lost_ms(self, service: str) -> float:
        with self._timeline:
            now_s = self._timeline.now_s
            return round(1000 * sum((now_s if end is None else end) - start for start, end in self.outages(service)), 2)

    def moves(self, service: str) -> list[Move]:
        with self._timeline:
            return list(self._watch(service).moves)

    def last_move(self, service: str) -> Move | None:
        return next(reversed(self.moves(service)), None)

    def totals(self) -> list[dict[str, object]]:
        with self._timeline:
            return [
                {
                    "service": name,
                    "up": watch.is_up,
                    "traffic_lost_ms": self.lost_ms(name),
                    "outages": len(watch.outages),
                    "route": watch.route.a_to_z,
                }
                for name, watch in self._watches.items()
            ]

    def _watch(self, service: str) -> _Watch:
        if service not in self._watches:
            raise InputError(f"the emulator has no service {service!r}")
        return self._watches[service]
