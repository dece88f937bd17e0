"""The NETCONF path driver: the order in which devices are configured, lit and taken down."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain

from forelight.drivers.context import Context
from forelight.drivers.openconfig_transponder import OpenConfigTransponder
from forelight.drivers.openroadm_device import MADE_BY_US
from forelight.drivers.roadm import Roadm, Setting
from forelight.drivers.selector import NetconfSelector
from forelight.drivers.transponder import Transponder
from forelight.errors import DeviceError, RefusedError
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.dialects import is_openconfig
from forelight.netconf.openroadm_config import parse_configured
from forelight.netconf.ports import port_map
from forelight.netconf.session import Session
from forelight.network.lightpath import DeviceObject, Lightpath, LinePort
from forelight.network.modes import Mode
from forelight.network.plant import Fibre
from forelight.restoration.roles import Drivers, Progress, Work
from forelight.schema import Strict


def build(context: Context) -> Drivers:
    context.config.driver.options(Strict)
    return Drivers(NetconfPaths(context), NetconfSelector(context))


class NetconfPaths:
    def __init__(self, context: Context) -> None:
        self._plant = context.plant
        self._fleet = context.fleet
        self._waits = context.config.waits
        self._map = context.scheduler.map

    def stage(self, work: Work) -> Progress:
        configure = partial(Roadm.configure, mode=self._mode(work.lightpath), degrees_only=True)
        return Progress(built=_with_objects(work.lightpath, self._map(configure, self._roadms(work.lightpath))))

    def make(self, work: Work) -> Progress:
        lightpath = work.lightpath.model_copy(update={"ownership": "made"})
        mode = self._mode(lightpath)
        objects = self._map(partial(Roadm.configure, mode=mode), self._roadms(lightpath))
        if work.shares_ports:
            self._map(lambda port: self._transponder(port, lightpath).retune(), lightpath.ports)
        else:
            objects += self._map(lambda port: self._transponder(port, lightpath).configure(mode), lightpath.ports)
        return Progress(built=_with_objects(lightpath, objects))

    def settle(self, work: Work) -> Progress:
        """The lasers, then one ROADM after the other from each sender to its receiver."""
        roadms = self._roadms(work.lightpath)
        if work.stage == 0:
            self._map(partial(self._set_power, work.lightpath, roadms), (0, -1))
            return Progress(self._waits.transmitter_s)
        settings: defaultdict[Roadm, list[Setting]] = defaultdict(list)
        for exits in _directions(roadms):
            for hop, mode in ((work.stage - 2, "gainLoss"), (work.stage - 1, "power")):
                if hop >= 0:
                    settings[exits[hop][0]].append(Setting(exits[hop][1], mode))
        self._map(lambda roadm: roadm.control(settings[roadm]), settings)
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
        outcomes = self._map(lambda roadm: _outcome(partial(roadm.control, settings[roadm])), settings)
        if work.stage < len(roadms) - 1:
            return Progress(self._waits.hop_s if True in outcomes else 0)
        outcomes = self._map(lambda roadm: _outcome(roadm.remove), roadms)
        if not work.shares_ports:
            outcomes += self._map(
                lambda port: _outcome(lambda: self._transponder(port, work.lightpath).remove()), work.lightpath.ports
            )
        for outcome in outcomes:
            if isinstance(outcome, DeviceError):
                raise outcome
        return Progress()

    def find(self, lightpath: Lightpath) -> tuple[DeviceObject, ...]:
        parts: list[Roadm | LinePort] = [*self._roadms(lightpath), *lightpath.ports]
        found = self._map(
            lambda part: (part if isinstance(part, Roadm) else self._transponder(part, lightpath)).find(), parts
        )
        return tuple(chain.from_iterable(found))

    def foreign_spectrum(self, device: str) -> Mapping[Fibre, int]:
        session = self._fleet[device]
        there, ports = parse_configured(session.get_config(xml.device("<interface/>"))), port_map(session)
        masks: defaultdict[Fibre, int] = defaultdict(int)
        for found in there.interfaces.values():
            fibre = self._plant.fibre_at(self._plant.devices[device], ports.port_at(found.place) or "")
            if fibre and found.slots and not found.description.startswith(MADE_BY_US):
                masks[fibre] |= found.slots.mask
        return masks

    def _roadms(self, lightpath: Lightpath) -> list[Roadm]:
        return [Roadm(self._fleet[hop.device], hop, lightpath) for hop in self._plant.crossings(lightpath)]

    def _transponder(self, port: LinePort, lightpath: Lightpath) -> Transponder | OpenConfigTransponder:
        return transponder_at(self._fleet[port.device], port, lightpath)

    def _set_power(self, lightpath: Lightpath, roadms: list[Roadm], end: int) -> None:
        add_port_max_dbm = roadms[end].max_power_dbm(roadms[end].ports[end], "roadm-port", "rx")
        self._transponder(lightpath.ports[end], lightpath).set_power(add_port_max_dbm)

    def _mode(self, lightpath: Lightpath) -> Mode:
        mode = self._plant.mode_of(lightpath) or self._plant.mode_of(self._plant.services[lightpath.service])
        if mode is None:
            raise RefusedError(f"the transceiver mode of {lightpath.service} is not known")
        return mode


def transponder_at(session: Session, port: LinePort, lightpath: Lightpath) -> Transponder | OpenConfigTransponder:
    """It connects, since the hello decides."""
    return (OpenConfigTransponder if is_openconfig(session) else Transponder)(session, port, lightpath)


def _directions(roadms: list[Roadm]) -> tuple[list[tuple[Roadm, str]], ...]:
    """For each direction: the ROADMs from sender to receiver, and the port by which the light leaves each."""
    return [(roadm, roadm.ports[1]) for roadm in roadms], [(roadm, roadm.ports[0]) for roadm in reversed(roadms)]


def _with_objects(lightpath: Lightpath, objects: list[list[DeviceObject]]) -> Lightpath:
    return lightpath.model_copy(update={"objects": tuple(chain.from_iterable(objects))})


def _outcome(call: Callable[[], bool | None]) -> bool | DeviceError | None:
    """One device's failure must not keep the others from being cleaned."""
    try:
        return call()
    except DeviceError as error:
        return error
