"""The NETCONF path driver: the order in which devices are configured, lit and taken down."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from itertools import chain
from typing import Any

from forelight.drivers.context import Context
from forelight.drivers.inspection import NetconfInspector
from forelight.drivers.openconfig_transponder import OpenConfigTransponder, transponder_at
from forelight.drivers.openroadm_device import MADE_BY_US
from forelight.drivers.roadm import Roadm, Setting
from forelight.drivers.selector import NetconfSelector
from forelight.drivers.transponder import Transponder
from forelight.errors import DeviceError, RefusedError
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.batches import Result, Steps, start
from forelight.netconf.fleet import Fleet
from forelight.netconf.openroadm_config import parse_configured
from forelight.netconf.ports import port_map
from forelight.network.lightpath import DeviceObject, Lightpath, LinePort
from forelight.network.modes import Mode
from forelight.network.plant import Fibre, Plant
from forelight.restoration.roles import Drivers, Progress, Work
from forelight.scheduling import Scheduler
from forelight.scheduling.waiting import results, wait
from forelight.schema import Strict

_LineSteps = Callable[[Transponder | OpenConfigTransponder, int], Steps[Result]]
"""Given the transponder, and its end: 0 or -1."""
_LOOKS_A_HOP = 4
_LONGEST_LEVELLING_HOPS = 4
"""In multiples of `hop_s`."""


def build(context: Context) -> Drivers:
    context.config.driver.options(Strict)
    selector = NetconfSelector(context)
    return Drivers(NetconfPaths(context), selector, NetconfInspector(context, selector))


class NetconfPaths:
    def __init__(self, context: Context) -> None:
        self._plant = context.plant
        self._fleet = context.fleet
        self._orphans_among = context.orphans_among
        self._waits = context.config.waits
        self._scheduler = context.scheduler
        self._looks: dict[str, int] = {}
        """How often each lightpath's present hop has been found still levelling."""

    def stage(self, work: Work) -> Progress:
        mode, roadms = known_mode(self._plant, work.lightpath), self._roadms(work.lightpath)
        objects = results(self._at_roadms(roadms, lambda roadm: roadm.configure(mode, degrees_only=True)))
        return Progress(built=_with_objects(work.lightpath, objects))

    def make(self, work: Work) -> Progress:
        lightpath = work.lightpath.model_copy(update={"ownership": "made"})
        mode = known_mode(self._plant, lightpath)
        objects = results(self._at_roadms(self._roadms(lightpath), lambda roadm: roadm.configure(mode)))
        if work.shares_ports:
            results(self._at_line_ports(lightpath, lambda line, _: line.retune()))
        else:
            objects += results(self._at_line_ports(lightpath, lambda line, _: line.configure(mode)))
        return Progress(built=_with_objects(lightpath, objects))

    def settle(self, work: Work) -> Progress:
        """The lasers, then one ROADM after the other from each sender to its receiver."""
        roadms = self._roadms(work.lightpath)
        if work.stage == 0:
            results(self._at_line_ports(work.lightpath, lambda line, end: line.set_power(_add_max_dbm(roadms, end))))
            return Progress(self._waits.transmitter_s)
        if work.stage >= 2 and self._waits_for_levelling(work, roadms):
            return Progress(self._waits.hop_s / _LOOKS_A_HOP, repeats=True)
        settings: defaultdict[Roadm, list[Setting]] = defaultdict(list)
        for exits in _directions(roadms):
            for hop, mode in ((work.stage - 2, "gainLoss"), (work.stage - 1, "power")):
                if hop >= 0:
                    settings[exits[hop][0]].append(Setting(exits[hop][1], mode))
        results(self._control(settings))
        return Progress(self._waits.hop_s if work.stage < len(roadms) else None)

    def remove(self, work: Work) -> Progress:
        """Fade from each receiver back to its sender, so that the amplifiers see no sudden change; then delete."""
        roadms = self._roadms(work.lightpath)
        settings: defaultdict[Roadm, list[Setting]] = defaultdict(list)
        for exits in _directions(roadms) if work.stage < len(roadms) else ():
            backwards = exits[::-1]
            settings[backwards[work.stage][0]].append(Setting(backwards[work.stage][1], "off"))
            for roadm, port in backwards[work.stage + 1 : work.stage + 2]:
                settings[roadm].append(Setting(port, "power", faded=True))
        outcomes = _outcomes(self._control(settings))
        if work.stage < len(roadms) - 1:
            return Progress(self._waits.hop_s if True in outcomes else 0)
        outcomes = _outcomes(self._at_roadms(roadms, Roadm.remove))
        if not work.shares_ports:
            outcomes += _outcomes(self._at_line_ports(work.lightpath, lambda line, _: line.remove()))
        for outcome in outcomes:
            if isinstance(outcome, DeviceError):
                raise outcome
        return Progress()

    def find(self, lightpath: Lightpath) -> tuple[DeviceObject, ...]:
        parts: list[Roadm | LinePort] = [*self._roadms(lightpath), *lightpath.ports]
        found = self._scheduler.map(
            lambda part: (part if isinstance(part, Roadm) else self._transponder(part, lightpath)).find(), parts
        )
        return tuple(chain.from_iterable(found))

    def foreign_spectrum(self, device: str) -> Mapping[Fibre, int]:
        session = self._fleet[device]
        there, ports = parse_configured(session.get_config(xml.device("<interface/>"))), port_map(session)
        masks: defaultdict[Fibre, int] = defaultdict(int)
        marks = {found.description for found in there.interfaces.values() if found.description.startswith(MADE_BY_US)}
        marks -= {MADE_BY_US + name for name in self._orphans_among({mark.removeprefix(MADE_BY_US) for mark in marks})}
        for found in there.interfaces.values():
            fibre = self._plant.fibre_at(self._plant.devices[device], ports.port_at(found.place) or "")
            if fibre and found.slots and found.description not in marks:
                masks[fibre] |= found.slots.mask
        return masks

    def _waits_for_levelling(self, work: Work, roadms: list[Roadm]) -> bool:
        """`hop_s` is only the least that a hop needs. A dark one never arrives, and is left to verification."""
        looks = self._looks.pop(work.lightpath.name, 0)
        if not self._waits.hop_s or looks >= _LOOKS_A_HOP * (_LONGEST_LEVELLING_HOPS - 1):
            return False
        hops = (exits[work.stage - 2] for exits in _directions(roadms))
        asked = [start(self._scheduler, one.session, one.is_levelling(port), writes=False) for one, port in hops]
        # A ROADM that cannot say is no reason to give the path up.
        if is_levelling := True in _outcomes(asked):
            self._looks[work.lightpath.name] = looks + 1
        return is_levelling

    def _roadms(self, lightpath: Lightpath) -> list[Roadm]:
        return [Roadm(self._fleet[hop.device], hop, lightpath) for hop in self._plant.crossings(lightpath)]

    def _transponder(self, port: LinePort, lightpath: Lightpath) -> Transponder | OpenConfigTransponder:
        return transponder_at(self._fleet[port.device], port, lightpath)

    def _control(self, settings: Mapping[Roadm, list[Setting]]) -> list[Future[bool]]:
        return self._at_roadms(settings, lambda roadm: roadm.control(settings[roadm]))

    def _at_line_ports(self, lightpath: Lightpath, steps: _LineSteps[Result]) -> list[Future[Result]]:
        return start_at_line_ports(self._scheduler, self._fleet, lightpath, steps)

    def _at_roadms(self, roadms: Iterable[Roadm], steps: Callable[[Roadm], Steps[Result]]) -> list[Future[Result]]:
        return [start(self._scheduler, roadm.session, steps(roadm)) for roadm in roadms]


def known_mode(plant: Plant, lightpath: Lightpath) -> Mode:
    mode = plant.mode_of(lightpath) or plant.mode_of(plant.services[lightpath.service])
    if mode is None:
        raise RefusedError(f"the transceiver mode of {lightpath.service} is not known")
    return mode


def start_at_line_ports(
    scheduler: Scheduler, fleet: Fleet, lightpath: Lightpath, steps: _LineSteps[Result]
) -> list[Future[Result]]:
    def at(end: int) -> Steps[Result]:
        port = lightpath.ports[end]
        return (yield from steps(transponder_at(fleet[port.device], port, lightpath), end))

    return [start(scheduler, fleet[lightpath.ports[end].device], at(end)) for end in (0, -1)]


def _directions(roadms: list[Roadm]) -> tuple[list[tuple[Roadm, str]], ...]:
    """For each direction: the ROADMs from sender to receiver, and the port by which the light leaves each."""
    return [(roadm, roadm.ports[1]) for roadm in roadms], [(roadm, roadm.ports[0]) for roadm in reversed(roadms)]


def _with_objects(lightpath: Lightpath, objects: list[list[DeviceObject]]) -> Lightpath:
    return lightpath.model_copy(update={"objects": tuple(chain.from_iterable(objects))})


def _add_max_dbm(roadms: list[Roadm], end: int) -> float | None:
    return roadms[end].max_power_dbm(roadms[end].ports[end], "roadm-port", "rx")


def _outcomes(started: Sequence[Future[Any]]) -> list[object]:
    """One device's failure must not keep the others from being cleaned."""
    for one in started:
        wait(one)
    return [one.exception() if isinstance(one.exception(), DeviceError) else one.result() for one in started]
