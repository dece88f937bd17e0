"""Follows each laser's light through the cross-connects that are really configured."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from forelight.emulator.fibre import Fibre
from forelight.emulator.timeline import Stage, Timeline
from forelight.emulator.transceiver import Arrival, Transceiver
from forelight.network.timing import Timing

TOLERANCE_S = 0.001

Control = Literal["blocked", "levelling", "holding"]
RoadmPort = tuple[str, str]
"""A site, and a termination point of its ROADM."""


class Entry(NamedTuple):
    """Where a channel enters a ROADM."""

    site: str
    port: str
    frequency_mhz: int


@dataclass(eq=False)
class CrossConnect:
    entry: Entry
    exit_port: str
    control: Control = "blocked"
    is_levelled: bool = False
    levelling_since_s: float | None = None
    levelling_s: float | None = None
    """Unless given, the network's time for a hop."""


class Optics:
    def __init__(self, timeline: Timeline, timing: Timing) -> None:
        self.timeline = timeline
        self.timing = timing
        self.is_provisioning = True
        """What is set up before the lab starts has long since settled."""
        self.leaving: dict[RoadmPort, tuple[Fibre, str]] = {}
        """The fibre that leaves a degree, and the degree that it reaches."""
        self.patched: dict[RoadmPort, Transceiver] = {}
        self.cross_connects: dict[Entry, list[CrossConnect]] = {}
        self.lit_by: dict[Entry, Beam] = {}
        self._beams: dict[Transceiver, Beam] = {}

    def patch(self, port: Transceiver, add_drop: RoadmPort) -> None:
        self.patched[add_drop] = port
        self._beams[port] = Beam(self, port, add_drop)

    def tune(self, port: Transceiver, frequency_mhz: int | None) -> None:
        """None turns the laser off."""
        if frequency_mhz != port.frequency_mhz:
            port.frequency_mhz = frequency_mhz
            beam = self._beams[port]
            beam.stable_at_s = self.timeline.now_s + self.wait_s(self.timing.transmitter_s)
            self.timeline.soon(Stage.LIGHT, beam.follow)
        port.changed()

    def connect(self, entry: Entry, exit_port: str) -> CrossConnect:
        connection = CrossConnect(entry, exit_port)
        self.cross_connects.setdefault(entry, []).append(connection)
        return connection

    def disconnect(self, connection: CrossConnect) -> None:
        self.cross_connects[connection.entry].remove(connection)
        if not self.cross_connects[connection.entry]:
            del self.cross_connects[connection.entry]
        self._disturb(connection.entry)

    def set_control(self, connection: CrossConnect, control: Control) -> None:
        if control != connection.control:
            connection.control = control
            connection.levelling_since_s = None
            connection.is_levelled = control != "blocked" and (connection.is_levelled or self.is_provisioning)
            self._disturb(connection.entry)

    def wait_s(self, settling_s: float) -> float:
        return 0 if self.is_provisioning else max(settling_s - TOLERANCE_S, 0)

    def _disturb(self, entry: Entry) -> None:
        if beam := self.lit_by.get(entry):
            self.timeline.soon(Stage.LIGHT, beam.follow)


class Beam:
    """Everywhere that one laser's light goes."""

    def __init__(self, optics: Optics, laser: Transceiver, add_drop: RoadmPort) -> None:
        self.stable_at_s = 0.0
        self._optics, self._laser, self._add_drop = optics, laser, add_drop
        self._entries: dict[Entry, tuple[Fibre, ...]] = {}
        self._fibres: dict[Fibre, None] = {}
        self._frequency_mhz = 0

    def follow(self) -> None:
        optics, laser, now_s = self._optics, self._laser, self._optics.timeline.now_s
        frequency_mhz = laser.frequency_mhz or 0
        entries: dict[Entry, tuple[Fibre, ...]] = {}
        fibres: dict[Fibre, None] = {}
        receivers: dict[Transceiver, Arrival] = {}
        waits_s: list[float] = []
        frontier: list[tuple[Entry, tuple[Fibre, ...]]] = []
        if frequency_mhz and now_s < self.stable_at_s:
            waits_s.append(self.stable_at_s)
        elif frequency_mhz:
            frontier.append((Entry(*self._add_drop, frequency_mhz), ()))
        for entry, path in frontier:
            entries[entry] = path
            for connection in optics.cross_connects.get(entry, ()):
                exit_port = entry.site, connection.exit_port
                if exit_port in optics.patched:
                    if connection.control != "blocked":
                        receivers[optics.patched[exit_port]] = Arrival(laser, path)
                elif self._is_levelled(connection, waits_s):
                    fibre, far_port = optics.leaving[exit_port]
                    if fibre not in fibres and not fibre.is_dark:
                        frontier.append((Entry(fibre.end, far_port, frequency_mhz), (*path, fibre)))
                    fibres[fibre] = None
        self._light_entries(entries)
        self._load_fibres(fibres)
        self._reach(receivers, frequency_mhz)
        optics.timeline.book(min(waits_s, default=None), Stage.LIGHT, self.follow)

    def _is_levelled(self, connection: CrossConnect, waits_s: list[float]) -> bool:
        if connection.control == "levelling" and not connection.is_levelled:
            now_s = self._optics.timeline.now_s
            if connection.levelling_since_s is None:
                connection.levelling_since_s = now_s
            takes_s = connection.levelling_s or self._optics.timing.hop_s
            done_s = connection.levelling_since_s + self._optics.wait_s(takes_s)
            connection.is_levelled = now_s >= done_s
            if not connection.is_levelled:
                waits_s.append(done_s)
        return connection.is_levelled

    def _light_entries(self, entries: dict[Entry, tuple[Fibre, ...]]) -> None:
        lit_by = self._optics.lit_by
        for entry in self._entries:
            if entry not in entries and lit_by.get(entry) is self:
                del lit_by[entry]
                for connection in self._optics.cross_connects.get(entry, ()):
                    connection.levelling_since_s = None
        lit_by.update(dict.fromkeys(entries, self))
        self._entries = entries

    def _load_fibres(self, fibres: dict[Fibre, None]) -> None:
        for fibre in self._fibres | fibres:
            if fibre not in fibres:
                del fibre.channels[self.follow]
                fibre.load_changed()
            elif fibre not in self._fibres:
                fibre.channels[self.follow] = None
                fibre.load_changed()
        self._fibres = fibres

    def _reach(self, receivers: dict[Transceiver, Arrival], frequency_mhz: int) -> None:
        laser = self._laser
        laser.changed()
        for port in laser.listeners:
            if (old := port.arrivals.get(self._frequency_mhz)) and old.sender is laser:
                del port.arrivals[self._frequency_mhz]
        for port, arrival in receivers.items():
            port.arrivals[frequency_mhz] = arrival
        laser.listeners, self._frequency_mhz = dict.fromkeys(receivers), frequency_mhz
        laser.changed()
