"""Whether a service can move without a hit: over which route, with what margin, and on how much warning."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple, Protocol, runtime_checkable

from forelight.alarms.signal import margin_db
from forelight.discovery.scan import Scan, full_name
from forelight.errors import DeviceError
from forelight.network.inventory import Service
from forelight.network.lightpath import Lightpath
from forelight.network.modes import Mode
from forelight.network.plant import is_degree
from forelight.network.routes import MAX_LEVELLED_SPAN_LOSS_DB, NoRouteError
from forelight.onboarding.attachment import AttachedNetwork
from forelight.onboarding.drift import devices_of, unmanaged
from forelight.onboarding.refresh import Watched
from forelight.restoration.record import ServiceState
from forelight.restoration.reservations import Holder


@runtime_checkable
class HasDoubts(Protocol):
    """A path driver that may not get what it asks for."""

    def doubts(self, lightpath: Lightpath, is_swing: bool) -> list[str]: ...


class Readiness(NamedTuple):
    service: str
    hitless: bool
    route: tuple[str, ...]
    margin_db: float | None
    """Measured, at the worse end."""
    standby_route: tuple[str, ...] | None
    standby_margin_db: float | None
    """Expected, with every link fully loaded."""
    warning_s: int | None
    adopted: bool
    missing: list[str]
    looks_like: str | None = None
    """The service class of its signal, if the config has a model for that."""
    class_differs: bool | None = None


class Assessor:
    """Each service is judged alone: two that fail together may still compete for spectrum."""

    def __init__(self, attached: AttachedNetwork, scans: Mapping[str, Scan], watched: Mapping[str, Watched]) -> None:
        self._attached, self._plant, self._scans, self._watched = attached, attached.plant, scans, watched
        self._reservations = attached.loop.records.reservations
        self._horizons_s = attached.loop.warning_horizons_s(list(attached.loop.records.services.values()))
        roadms = [name for name in watched if self._plant.devices[name].role == "roadm" and not watched[name].problem]
        attached.loop.scheduler.map(self._survey, roadms)

    def assess(self, service: Service, state: ServiceState, known_obstacles: list[str], is_moving: bool) -> Readiness:
        loop, mode, working = self._attached.loop, self._plant.mode_of(service), state.working
        missing = [*_not_configured(service), *known_obstacles]
        if service.moves_by_drain and not (working.owned or service.adopt):
            missing.append("its path is not adopted, so it can be drained but not swung")
        missing += unmanaged(self._plant, working)
        standby = margins_db = None
        if mode:
            try:
                standby = self._standby(state, mode)
            except NoRouteError as error:
                missing.append(f"no safe second route: {error}")
            margins_db = [self._margin_db(port.device, port.subject, mode) for port in working.ports]
            missing += self._poor_readings(working, mode)
        if standby and service.can_make_before_break and not (state.standby or is_moving):
            missing += self._obstacles(standby)
        if standby and self._watched and not (state.standby or is_moving):
            missing += self._doubts(standby, is_swing=not service.can_make_before_break)
        for device in devices_of(self._plant, standby or working):
            if device in self._watched and (problem := self._watched[device].problem):
                missing.append(problem)
        return Readiness(
            service=service.name,
            hitless=not missing,
            route=working.route,
            margin_db=round(min(known), 1) if (known := [one for one in margins_db or () if one is not None]) else None,
            standby_route=standby.route if standby else None,
            standby_margin_db=round(loop.router.margin_db(standby.route, mode), 1) if standby and mode else None,
            warning_s=round(self._horizons_s[state.name]) if standby else None,
            adopted=working.owned or service.adopt,
            missing=list(dict.fromkeys(missing)),
        )

    def _survey(self, roadm: str) -> None:
        with suppress(DeviceError):
            self._reservations.hold_masks(Holder("foreign", roadm), self._attached.paths.foreign_spectrum(roadm))

    def _standby(self, state: ServiceState, mode: Mode) -> Lightpath:
        plant, working = self._plant, state.working
        avoid = plant.links_of(plant.sharing_risk(plant.spans(working)))
        if state.standby:
            if shared := avoid.intersection(state.standby.route):
                raise NoRouteError(f"its lit standby shares a risk with it on {min(shared)}")
            return state.standby
        ports, own = plant.other_ports(working), [Holder("home", state.name)]
        choice = self._attached.loop.router.choose(ports, mode, avoid, lambda at: self._reservations.taken(at, own))
        return working.model_copy(update={"route": choice.route, "slots": choice.slots, "ports": ports})

    def _margin_db(self, device: str, subject: str, mode: Mode) -> float | None:
        reading = self._watched[device].readings.get(subject) if device in self._watched else None
        return margin_db(reading, mode) if reading and not reading.loss_of_signal else None

    def _poor_readings(self, working: Lightpath, mode: Mode) -> Iterator[str]:
        """A standby is verified by the same means as the working path is measured."""
        for port in working.ports:
            watched = self._watched.get(port.device)
            if watched is None or watched.problem:
                continue
            reading = watched.readings.get(port.subject)
            if reading and reading.loss_of_signal:
                yield f"{port.subject} has no light"
            elif self._margin_db(port.device, port.subject, mode) is None:
                yield f"{port.subject} gave neither OSNR nor BER: watch for longer, or name its `extensions`"

    def _doubts(self, standby: Lightpath, is_swing: bool) -> list[str]:
        paths = self._attached.paths
        try:
            return paths.doubts(standby, is_swing) if isinstance(paths, HasDoubts) else []
        except DeviceError as error:
            return [str(error)]

    def _obstacles(self, standby: Lightpath) -> Iterator[str]:
        for port in standby.ports:
            if port.device in self._scans and port.name in self._scans[port.device].lasers:
                yield f"its spare port {port.subject} is in use"
        for hop in self._plant.crossings(standby):
            if (found := self._scans.get(hop.device)) is None:
                continue
            for name in hop.ports:
                if not is_degree(name):
                    yield from [f"{hop.device}/{name} is in use"] if found.channels.get(full_name(name)) else ()
                elif name not in found.with_oms:
                    yield f"{hop.device}/{name} needs an OMS interface"
                elif not found.span_loss_db.get(name, math.inf) < MAX_LEVELLED_SPAN_LOSS_DB:
                    yield f"{hop.device}/{name} needs a span-loss-transmit under {MAX_LEVELLED_SPAN_LOSS_DB:g} dB"


def _not_configured(service: Service) -> Iterator[str]:
    if service.mode is None:
        yield "its `mode` is not given, so it is only observed"
    for end in service.ends if not service.is_ip_link else ():
        if len(end.ports) < 2:
            yield f"it needs a second line port on {end.device}"
        if end.selector is None:
            yield f"it needs a selector at {end.device}"
