"""The path driver for a controller: each lightpath is one of its services.

A controller works in the background, and may never say that it failed. So a lightpath is marked as asked for, in its
record, before the request goes out, and keeps that mark until its service has been seen in service. `remove` keeps
watch over a marked lightpath whose service is not there, because it may yet appear.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from forelight.drivers.context import Context
from forelight.drivers.controller.line_ends import LineEnds, OwnLineEnds, has_sncp_groups
from forelight.drivers.controller.listing import MADE_BY_US, Account, Listing
from forelight.drivers.controller.name_map import NameMap
from forelight.drivers.controller.order import Controller, Order
from forelight.drivers.controller.restconf import ControllerOptions, NotSentError
from forelight.drivers.controller.turn import Turn
from forelight.drivers.netconf import known_mode
from forelight.errors import BusyError, RefusedError, UnreachableError
from forelight.network.imported import Circuit
from forelight.network.lightpath import DeviceObject, Lightpath, LinePort
from forelight.network.plant import Fibre
from forelight.restoration.roles import Progress, Work
from forelight.scheduling.waiting import Turns

ASKED_FOR = "asked for"
POLL_S = 0.5
RESEND_AFTER_S = 10.0
"""After a restart, this long is left for a request that may have gone out to show."""
LIST_LASTS_S = 2.0


@dataclass
class _Attempt:
    """What this process knows of one service."""

    since_s: float
    may_appear: bool
    is_sent: bool = False
    was_seen: bool = False
    deleted_s: float | None = None
    deletion_timeout_s: float = 0.0


class ControllerPaths:
    def __init__(self, context: Context, controller: Controller, options: ControllerOptions, ends: LineEnds) -> None:
        self._line_system_only = isinstance(ends, OwnLineEnds)
        self._ends = ends
        self._plant = context.plant
        self._gate = context.gate
        self._now_s = context.scheduler.clock.now_s
        self._controller = controller
        self._label = controller.label
        self._options = options
        self._turn = Turn(context.scheduler.clock)
        self._attempts: dict[str, _Attempt] = {}
        self._name_map: NameMap | None = None
        self._one_reader = Turns()
        self._listing: Listing | None = None
        self._ever_listed: set[frozenset[LinePort]] = set()
        context.plant.on_change(self._forget_names)

    def stage(self, work: Work) -> Progress:
        """A controller builds a service whole. So all that can be done is to refuse while the old one still stands."""
        self._order(self._key(work.lightpath), work.lightpath)
        for doubt in self.doubts(work.lightpath, is_swing=True):
            raise RefusedError(doubt)
        return Progress()

    def doubts(self, lightpath: Lightpath, is_swing: bool) -> list[str]:
        theirs = self._map().theirs
        busy = set() if is_swing else {theirs(port) for ports in self._list().on_ports for port in ports}
        return [one for port in lightpath.ports for one in self._controller.doubts(theirs(port), is_swing, busy)]

    def make(self, work: Work) -> Progress:
        key = self._key(work.lightpath)
        attempt = self._attempt(key, work.lightpath)
        asked = self._holding(work.lightpath, key, ASKED_FOR)
        if work.stage == 0:
            return Progress(0, built=asked)
        circuit = self._look(key, attempt)
        if circuit and circuit.lines and circuit.slots:
            built = self._as_built(asked, circuit)
            self._refuse_the_unavoidable(work, built)
            return Progress(built=built)
        if circuit:
            if circuit.is_in_service and self._waited_s(attempt) > self._options.appear_timeout_s:
                raise RefusedError(f"{self._label} does not tell the route and spectrum of {circuit.name}")
            self._refuse_if_overdue(attempt, "to route the new service")
        elif attempt.was_seen:
            raise RefusedError(f"{self._label} gave the new service up; its log has the reason")
        elif not attempt.is_sent:
            self._create(key, attempt, work.lightpath)
        elif self._waited_s(attempt) > self._options.appear_timeout_s:
            waited = f"{self._options.appear_timeout_s:g} s"
            raise RefusedError(f"{self._label} has not listed the new service in {waited}; it may have found no path")
        return Progress(POLL_S, built=asked)

    def settle(self, work: Work) -> Progress:
        if work.stage == 0 and (wait_s := self._ends.before_levelling(work)):
            return Progress(wait_s)
        key = self._key(work.lightpath)
        attempt = self._attempt(key, work.lightpath)
        circuit = self._look(key, attempt)
        if circuit is None:
            attempt.may_appear = False
            raise RefusedError(f"{self._label} gave the new service up; its log has the reason")
        if not circuit.is_in_service:
            self._refuse_if_overdue(attempt, "to bring the new service into service")
            return Progress(POLL_S)
        built = self._as_built(self._holding(work.lightpath, key, _description(circuit)), circuit)
        self._ends.after_levelling(work)
        del self._attempts[key]
        self._listing = None
        return Progress(built=built)

    def remove(self, work: Work) -> Progress:
        if work.stage == 0:
            self._ends.before_deletion(work)
        if (progress := self._remove_services(work.lightpath)).wait_s is None and not self._is_taken_over(work):
            self._ends.after_deletion(work)
        return progress

    def find(self, lightpath: Lightpath) -> tuple[DeviceObject, ...]:
        circuits = self._list().on_ports.get(frozenset(lightpath.ports), ())
        services = [_object(lightpath, circuit.key, _description(circuit)) for circuit in circuits]
        return (*services, *self._ends.find(lightpath)) if services else ()

    def foreign_spectrum(self, device: str) -> Mapping[Fibre, int]:
        links, masks = self._plant.devices[device].degrees, self._list().foreign_masks
        return {at: mask for at, mask in masks.items() if (at in links if isinstance(at, str) else at[0] == device)}

    def account(self) -> Account:
        return Account(self._controller.survey(), self._controller.circuits(), self._options.node_names)

    def listed_on(self, lightpath: Lightpath, since_s: float) -> list[Lightpath] | None:
        """The controller's wanted services on its ports, as listed since then. None if it never had one there."""
        ports, found = frozenset(lightpath.ports), []
        for circuit in self._list(since_s).on_ports.get(ports, ()):
            with suppress(RefusedError):
                found += [] if circuit.is_shut else [self._as_built(lightpath, circuit)]
        return found if lightpath.objects or ports in self._ever_listed else None

    def is_going(self, lightpath: Lightpath) -> bool:
        return any(map(self._controller.is_going, self._list().on_ports.get(frozenset(lightpath.ports), ())))

    def _create(self, key: str, attempt: _Attempt, lightpath: Lightpath) -> None:
        if attempt.may_appear and self._waited_s(attempt) < RESEND_AFTER_S:
            return
        if not self._turn.take(key, self._options.appear_timeout_s):
            return
        might_appear = attempt.may_appear
        try:
            order = self._order(key, lightpath)
            self._gate()
            attempt.since_s, attempt.is_sent, attempt.may_appear = self._now_s(), True, True
            self._controller.create(order)
        except (RefusedError, NotSentError):
            attempt.is_sent, attempt.may_appear = False, might_appear
            raise
        except UnreachableError:
            # Only the answer may be lost, and asking twice could build twice. The list will tell.
            if not attempt.is_sent:
                raise
        finally:
            if not attempt.is_sent:
                self._turn.release(key)

    def _order(self, key: str, lightpath: Lightpath) -> Order:
        rate_gbps, is_bare = known_mode(self._plant, lightpath).rate_gbps, has_sncp_groups(self._plant, lightpath)
        name_map = self._map(afresh=True)
        if unknown := name_map.unknown(lightpath.route):
            raise RefusedError(f"{self._label} has no link that matches {unknown[0]}; check node_names and degrees")
        ports = tuple(map(name_map.their_add_drop if self._line_system_only else name_map.theirs, lightpath.ports))
        name = MADE_BY_US + lightpath.name
        return Order(key, name, ports, lightpath.slots, rate_gbps, is_bare, *name_map.fences(lightpath.route))

    def _as_built(self, lightpath: Lightpath, circuit: Circuit) -> Lightpath:
        name_map = self._map()
        route = tuple(filter(None, map(name_map.link_of, circuit.lines)))
        ports = tuple(map(name_map.ours, circuit.ports))
        if ports not in (lightpath.ports, lightpath.ports[::-1]):
            taken = " and ".join(port.subject for port in circuit.ports) or "unknown line ports"
            raise RefusedError(f"{self._label} built the new service on {taken}, not on the service's spare ports")
        route = route if ports == lightpath.ports else route[::-1]
        site = self._plant.site_of(lightpath.ports[0].device)
        for link in (self._plant.topology.links[name] for name in route):
            site = link.far_end(site) if site in (link.a, link.z) else ""
        if len(route) < len(circuit.lines) or site != self._plant.site_of(lightpath.ports[1].device):
            raise RefusedError(f"{self._label} routed the new service over a link that the config does not have")
        return lightpath.model_copy(update={"route": route, "slots": circuit.slots or lightpath.slots})

    def _refuse_the_unavoidable(self, work: Work, built: Lightpath) -> None:
        """The reconciler would refuse this route too, but could not name the cure."""
        # A swing that goes back asks for the very links that it had to avoid.
        unasked = set(built.route).difference(work.lightpath.route)
        for link in sorted(unasked & self._plant.links_of(work.avoid_spans)):
            if not self._map().can_fence_off(link, work.lightpath.route):
                raise RefusedError(
                    f"{self._label} cannot be told to avoid {link}; give {link} a risk group of its own there"
                )

    def _is_taken_over(self, work: Work) -> bool:
        """Whether the lasers of an adopted path now serve someone else's service."""
        return (
            work.lightpath.ownership == "adopted"
            and frozenset(work.lightpath.ports) in self._list(self._now_s()).on_ports
        )

    def _remove_services(self, lightpath: Lightpath) -> Progress:
        if lightpath.ownership == "made":
            return self._remove(self._key(lightpath), lightpath, None)
        for adopted in lightpath.objects if lightpath.owned else ():
            if adopted.kind == "service" and (progress := self._remove(adopted.name, lightpath, adopted)).wait_s:
                return progress
        return Progress()

    def _remove(self, key: str, lightpath: Lightpath, adopted: DeviceObject | None) -> Progress:
        attempt = self._attempt(key, lightpath)
        is_being_built = _is_asked_for(lightpath) and attempt.deleted_s is None
        circuit = self._look(key, attempt, is_being_built)
        is_another = circuit and adopted and attempt.deleted_s is None and _description(circuit) != adopted.description
        if circuit is None or is_another:
            if attempt.may_appear and self._waited_s(attempt) < self._options.stray_watch_s:
                raise BusyError(
                    f"{self._label} may yet create {MADE_BY_US}{lightpath.name}, which will then be deleted"
                )
            self._turn.release(key)
            del self._attempts[key]
            return Progress()
        if attempt.deleted_s is not None:
            if self._now_s() - attempt.deleted_s > (timeout_s := attempt.deletion_timeout_s):
                attempt.deleted_s = None
                self._turn.release(key)
                raise RefusedError(f"{self._label} still lists {circuit.name}, {timeout_s:g} s after its deletion")
        # TransportPCE would confuse a deletion with the creation that it is still working on.
        elif circuit.is_in_service or not is_being_built or self._waited_s(attempt) > self._options.work_timeout_s:
            self._delete(key, attempt)
        return Progress(POLL_S)

    def _delete(self, key: str, attempt: _Attempt) -> None:
        if self._turn.take(key, self._options.work_timeout_s):
            try:
                self._gate()
                self._controller.delete(key)
                attempt.deleted_s, attempt.deletion_timeout_s = self._now_s(), self._options.work_timeout_s
            except NotSentError:
                raise
            except UnreachableError:
                # It may never have arrived, so others do not wait long for it.
                attempt.deleted_s, attempt.deletion_timeout_s = self._now_s(), self._options.appear_timeout_s
            finally:
                if attempt.deleted_s is None:
                    self._turn.release(key)

    def _look(self, key: str, attempt: _Attempt, is_being_built: bool = True) -> Circuit | None:
        circuit = self._controller.circuit(key)
        if bool(circuit) != attempt.was_seen:
            self._listing = None
        if circuit and not attempt.was_seen:
            attempt.since_s, attempt.was_seen, attempt.may_appear = self._now_s(), True, False
        if is_being_built and attempt.was_seen:
            if circuit is None or circuit.is_in_service:
                self._turn.release(key)
            else:
                self._turn.take(key, self._options.work_timeout_s - self._waited_s(attempt))
        return circuit

    def _attempt(self, key: str, lightpath: Lightpath) -> _Attempt:
        return self._attempts.setdefault(key, _Attempt(self._now_s(), may_appear=_is_asked_for(lightpath)))

    def _waited_s(self, attempt: _Attempt) -> float:
        return self._now_s() - attempt.since_s

    def _refuse_if_overdue(self, attempt: _Attempt, task: str) -> None:
        if self._waited_s(attempt) > self._options.work_timeout_s:
            raise RefusedError(f"{self._label} has failed for {self._options.work_timeout_s:g} s {task}")

    def _list(self, since_s: float = -math.inf) -> Listing:
        with self._one_reader:
            listing = self._listing
            if listing is None or listing.time_s < max(self._now_s() - LIST_LASTS_S, since_s):
                asked_s = self._now_s()
                listing = self._listing = Listing(self._controller.circuits(), self._map(), self._plant, asked_s)
                self._ever_listed.update(listing.on_ports)
            return listing

    def _map(self, afresh: bool = False) -> NameMap:
        if afresh or (name_map := self._name_map) is None:
            name_map = self._name_map = NameMap(self._plant, self._options.node_names, self._controller.survey())
        return name_map

    def _forget_names(self) -> None:
        self._name_map = self._listing = None

    def _key(self, lightpath: Lightpath) -> str:
        return self._controller.key_for(MADE_BY_US + lightpath.name)

    def _holding(self, lightpath: Lightpath, key: str, description: str) -> Lightpath:
        return lightpath.model_copy(update={"ownership": "made", "objects": (_object(lightpath, key, description),)})


def _object(lightpath: Lightpath, key: str, description: str) -> DeviceObject:
    return DeviceObject(device=lightpath.ports[0].device, kind="service", name=key, description=description)


def _description(circuit: Circuit) -> str:
    return f"{circuit.name}, {' to '.join(sorted(port.subject for port in circuit.ports))}, slots {circuit.slots}"


def _is_asked_for(lightpath: Lightpath) -> bool:
    return any(part.description == ASKED_FOR for part in lightpath.objects)
