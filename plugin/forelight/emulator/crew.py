"""Makes other people's changes, at the devices' own consoles. It finds a service's objects by following them."""

from collections.abc import Iterator, Mapping, Sequence

from forelight.emulator import changes
from forelight.emulator.datastore import Changes, Key
from forelight.emulator.fitting import Fitting
from forelight.emulator.openconfig.transponder import TerminalDevice
from forelight.emulator.openroadm import objects, rules
from forelight.emulator.openroadm.model import OpenRoadmModel
from forelight.emulator.optics import Optics
from forelight.emulator.plans import ServicePlan, ServicePlanner
from forelight.emulator.witness import Witness
from forelight.emulator.xmltree import Node
from forelight.errors import InputError
from forelight.network.inventory import Channel
from forelight.network.modes import Mode
from forelight.network.spectrum import Slots, first_free
from forelight.network.topology import Topology


class Crew:
    def __init__(
        self,
        topology: Topology,
        plans: Sequence[ServicePlan],
        modes: Mapping[str, Mode],
        fitting: Fitting,
        optics: Optics,
    ) -> None:
        self._topology, self._modes, self._fitting, self._optics = topology, modes, fitting, optics
        self._plans = {plan.name: plan for plan in plans}
        self._routes: dict[str, Sequence[str]] = {}
        """Where each service last had its traffic."""
        self._shut: dict[str, list[tuple[str, str]]] = {}

    def make(self, change: changes.ServiceChange, witness: Witness) -> Channel | None:
        """Returns the channel that it has built, if any."""
        name = change.service or next(iter(self._plans), "")
        if (plan := self._plans.get(name)) is None:
            raise InputError(f"the emulator has no service {name!r}")
        built = None
        self._routes[name] = witness.route(name).a_to_z or self._routes.get(name, ())
        if isinstance(change, changes.Move):
            built = self._move(plan, change, self._routes[name])
        elif isinstance(change, changes.Cease):
            self._cease(plan)
        else:
            self._set_in_service(plan, isinstance(change, changes.PutInService))
        self._optics.timeline.announce("change.made", name, kind=change.kind)
        return built

    def _ports(self, plan: ServicePlan) -> list[tuple[str, str]]:
        return [(end.device, port) for end in self._fitting.ends[plan.name] for port in end.ports]

    def _set_in_service(self, plan: ServicePlan, is_in_service: bool) -> None:
        lit = [one for one in self._ports(plan) if self._fitting.line_ports["/".join(one)].frequency_mhz]
        shut = self._shut.pop(plan.name, []) + ([] if is_in_service else lit)
        if not is_in_service:
            self._shut[plan.name] = shut
        state = "inService" if is_in_service else "outOfService"
        for device, port in shut:
            model = self._fitting.models[device]
            if isinstance(model, TerminalDevice):
                model.enable(port, is_in_service)
            elif isinstance(model, OpenRoadmModel):
                model.provision({key: _with_state(entry, state) for key, entry in _interfaces_on(model, port)})

    def _cease(self, plan: ServicePlan) -> None:
        self._shut.pop(plan.name, None)
        for device, port in self._ports(plan):
            model, inventory = self._fitting.models[device], self._fitting.inventory[device]
            if isinstance(model, TerminalDevice):
                model.clear(port)
            elif isinstance(model, OpenRoadmModel):
                _delete(model, [key for key, _ in _interfaces_on(model, port)])
            self._cease_along(str(inventory.site), inventory.line_ports[port], None)

    def _cease_along(self, site: str, point: str, centre_mhz: int | None) -> None:
        model = self._roadm(site)
        for key, entry in _interfaces_on(model, point):
            own_mhz = rules.megahertz(entry.get("nmc-ctp", "frequency"))
            if rules.kind_of(entry) != rules.NMC or centre_mhz not in (None, own_mhz):
                continue
            connections = filter(None, map(model.store.get, model.store.users(key)))
            names = dict.fromkeys([key[1], *(name for one in connections for name in rules.ends_of(one))])
            ends = {name: end for name in names if (end := model.store.get((rules.INTERFACE, name)))}
            parents = [parent for end in ends.values() for parent in rules.parents_of(end)]
            _delete(model, [(rules.INTERFACE, name) for name in (*ends, *parents)])
            for (at, leaves_by), (fibre, enters_by) in self._optics.leaving.items():
                if (
                    at == site
                    and leaves_by != point
                    and objects.hardware_of(leaves_by) in map(rules.port_of, ends.values())
                ):
                    self._cease_along(fibre.end, enters_by, own_mhz)

    def _move(self, plan: ServicePlan, move: changes.Move, present: Sequence[str]) -> Channel:
        planner, mode = ServicePlanner(self._topology), self._modes[plan.mode]
        route = move.route or planner.route(plan.a, plan.z, present) or planner.route(plan.a, plan.z)
        if not route or self._topology.sites_along(plan.a, route)[-1] != plan.z:
            raise InputError(f"the route of {plan.name} must lead from {plan.a} to {plan.z}")
        if move.second_ports and plan.ports == 1:
            raise InputError(f"{plan.name} has one line port at each end")
        taken = self._taken(route)
        if (slots := move.slots or first_free(taken, mode.slots)) is None or slots.mask & taken:
            raise InputError(f"{', '.join(route)} has no such slots free")
        self._cease(plan)
        channel, optics = Channel(route=route, slots=slots), self._optics
        optics.timeline.settle()
        optics.is_provisioning = True
        self._fitting.provision(
            plan.model_copy(update={"foreign_names": True}), [channel], mode, int(move.second_ports)
        )
        optics.timeline.settle()
        optics.is_provisioning = False
        return channel

    def _taken(self, route: Sequence[str]) -> int:
        mask = 0
        for (site, point), (fibre, _) in self._optics.leaving.items():
            for _, entry in _interfaces_on(self._roadm(site), point) if fibre.link in route else ():
                if rules.kind_of(entry) == rules.MC:
                    mask |= Slots.covering(
                        *(float(entry.get("mc-ttp", edge)) for edge in ("min-freq", "max-freq"))
                    ).mask
        return mask

    def _roadm(self, site: str) -> OpenRoadmModel:
        model = self._fitting.models[f"ROADM-{site}"]
        assert isinstance(model, OpenRoadmModel)
        return model


def _interfaces_on(model: OpenRoadmModel, point: str) -> list[tuple[Key, Node]]:
    entries = ((key, entry) for key, entry in model.store.snapshot().items() if key[0] == rules.INTERFACE and entry)
    return [(key, entry) for key, entry in entries if rules.port_of(entry) == objects.hardware_of(point)]


def _delete(model: OpenRoadmModel, keys: Sequence[Key]) -> None:
    """With all that refers to them."""

    def with_users(key: Key) -> Iterator[Key]:
        for user in list(model.store.users(key)):
            yield from with_users(user)
        yield key

    doomed: Changes = dict.fromkeys(one for key in keys for one in with_users(key))
    model.provision(doomed)


def _with_state(entry: Node, state: str) -> Node:
    children = (one._replace(text=state) if one.name == "administrative-state" else one for one in entry.children)
    return entry._replace(children=tuple(children))
