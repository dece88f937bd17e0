"""Services that a store declares, joined with those of the config file. One that does not fit is refused alone."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from forelight.config import Config
from forelight.config.plant import load_plant
from forelight.errors import InputError
from forelight.network.inventory import Service
from forelight.network.topology import Topology
from forelight.restoration.store import Declaration
from forelight.schema import canonical


class Joined(NamedTuple):
    config: Config
    declared: frozenset[str]
    """Those of its services that are not the file's."""
    refusals: dict[str, str]


def without(config: Config, declared: Collection[str]) -> Config:
    return config.with_services(one for one in config.services if one.name not in declared) if declared else config


def as_last_accepted(config: Config, declarations: Sequence[Declaration]) -> Config:
    """For commands that only name services, and so need not load the network to judge them."""
    more = [one.in_force for one in declarations if one.in_force and one.name not in config.watched_by_name]
    return config.with_services([*config.services, *more]) if more else config


def join(config: Config, topology: Topology, declarations: Sequence[Declaration]) -> Joined:
    """`config` is the file's. What is in force goes before what is new, and stays in force if its edit is refused."""
    if not declarations:
        return Joined(config, frozenset(), {})
    room, refusals = _Room(config, topology), {}
    for one in declarations:
        if one.in_force and one.name not in config.watched_by_name:
            room.offer(one.in_force)
    waiting = [one for one in declarations if one.wanted is None or room.admitted.get(one.name) != one.wanted]
    # One edit may free what another asks for.
    while len(refusals := _offer_all(room, waiting, config)) < len(waiting):
        waiting = [one for one in waiting if one.name in refusals]
    services = [room.admitted[name] for name in sorted(room.admitted)]
    return Joined(config.with_services([*config.services, *services]), frozenset(room.admitted), refusals)


def _offer_all(room: "_Room", declarations: Sequence[Declaration], config: Config) -> dict[str, str]:
    refusals = {}
    for one in declarations:
        if one.wanted is None and one.is_bare and one.name in config.services_by_name:
            continue
        if problem := room.offer(one.wanted) if one.wanted else one.problem:
            refusals[one.name] = problem
    return refusals


class _Room:
    """Who holds each name, port, selector and run of slots."""

    def __init__(self, config: Config, topology: Topology) -> None:
        self.admitted: dict[str, Service] = {}
        self._config, self._plant = config, load_plant(config, topology)
        self._names = set(map(canonical, config.watched_by_name))
        self._holders = {f"line port {one.subject}": one.name for one in config.receivers}
        self._slots: dict[str, int] = {}
        for service in self._plant.services.values():
            self._hold(service)

    def offer(self, service: Service) -> str | None:
        """Admits it in place of its earlier form, or says why not."""
        if canonical(service.name) in self._names:
            return f"the config file has a service or receiver called {service.name}; take it out there"
        earlier = self.admitted.get(service.name)
        if earlier:
            self._free(earlier)
        problem = self._obstacle(service)
        if staying := earlier if problem else service:
            self._hold(staying)
            self.admitted[service.name] = staying
        return problem

    def _obstacle(self, service: Service) -> str | None:
        parts = _parts(service)
        for part in parts:
            if part in self._holders or parts.count(part) > 1:
                return f"{part} belongs to {self._holders.get(part, 'it twice')}"
        try:
            self._config.check_service(service, ())
            self._config.ip.check([service], self._config.devices_by_name)
            slots = dict(self._slots)
            for channel in filter(None, (service, service.standby)):
                self._plant.check_channel(service, channel, slots)
        except (InputError, ValueError) as error:
            return str(error)
        return None

    def _hold(self, service: Service) -> None:
        self._holders |= dict.fromkeys(_parts(service), service.name)
        self._flip_slots(service)

    def _free(self, service: Service) -> None:
        for part in _parts(service):
            del self._holders[part]
        self._flip_slots(service)

    def _flip_slots(self, service: Service) -> None:
        for channel in filter(None, (service, service.standby)):
            for link in channel.route:
                self._slots[link] = self._slots.get(link, 0) ^ channel.slots.mask


def _parts(service: Service) -> list[str]:
    ports = [f"line port {end.device}/{port}" for end in service.ends for port in end.ports]
    ports += [f"interface {e.router or e.device}/{e.interface}" for e in service.ends if e.interface]
    return ports + [f"selector {e.selector_device or e.device}/{e.selector}" for e in service.ends if e.selector]
