"""A service's two selectors, moved together over NETCONF."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack

from forelight.drivers.aps import ApsSwitch
from forelight.drivers.context import Context
from forelight.drivers.sncp import SncpGroup
from forelight.errors import RefusedError
from forelight.netconf.batches import Result, Steps, keeping_locks, start
from forelight.netconf.dialects import is_openconfig
from forelight.netconf.session import Session
from forelight.network.inventory import End, Service
from forelight.network.lightpath import Lightpath
from forelight.restoration.roles import Position, Progress
from forelight.scheduling.waiting import results


class NetconfSelector:
    def __init__(self, context: Context) -> None:
        self._fleet = context.fleet
        self._scheduler = context.scheduler
        self._groups: dict[End, tuple[Session, SncpGroup | ApsSwitch]] = {}

    def read(self, service: Service) -> tuple[Position, Position]:
        a, z = results(self._start(end, self._group(end).position(), writes=False) for end in service.ends)
        return a, z

    def join(self, service: Service, lightpath: Lightpath) -> Progress:
        return self._at_sncp_groups(service, lightpath, SncpGroup.join)

    def switch(self, service: Service, lightpath: Lightpath) -> Progress:
        """Both ends stay locked from the first read on, so that the later steps need not read again."""
        with ExitStack() as locks:
            for end in service.ends:
                locks.enter_context(keeping_locks(self._scheduler, self._session(end)))
            positions = results(self._start(end, self._group(end).position()) for end in service.ends)
            ends = list(zip(positions, lightpath.ports, strict=True))
            # If one end may not move, the other must not either.
            for position, port in ends:
                if position.operator_command and position.active != port:
                    raise RefusedError(f"an operator's {position.operator_command} stands at {port.device}")
            # An end sends only on its members, so both must have joined before either selects.
            if any(port not in position.members for position, port in ends):
                self.join(service, lightpath)
            results(self._start(end, group.switch(port)) for end, group, port in self._ends(service, lightpath))
        return Progress()

    def reclaim(self, service: Service, lightpath: Lightpath) -> Progress:
        switches = ((end, one, port) for end, one, port in self._ends(service, lightpath) if isinstance(one, ApsSwitch))
        results(self._start(end, one.reclaim(port)) for end, one, port in switches)
        return Progress()

    def leave(self, service: Service, lightpath: Lightpath) -> Progress:
        for position, port in zip(self.read(service), lightpath.ports, strict=True):
            if position.carries(port):
                raise RefusedError(f"the selector at {port.device} has {port.name} selected")
        self._at_sncp_groups(service, lightpath, SncpGroup.check_unmapped, writes=False)
        return self._at_sncp_groups(service, lightpath, SncpGroup.leave)

    def _at_sncp_groups(
        self, service: Service, path: Lightpath, steps: Callable[[SncpGroup, str], Steps[None]], *, writes: bool = True
    ) -> Progress:
        groups = ((end, group, port) for end, group, port in self._ends(service, path) if isinstance(group, SncpGroup))
        results(self._start(end, steps(group, port), writes=writes) for end, group, port in groups)
        return Progress()

    def _ends(self, service: Service, path: Lightpath) -> list[tuple[End, SncpGroup | ApsSwitch, str]]:
        return [(end, self._group(end), port.name) for end, port in zip(service.ends, path.ports, strict=True)]

    def _start(self, end: End, steps: Steps[Result], *, writes: bool = True) -> Future[Result]:
        return start(self._scheduler, self._session(end), steps, writes=writes)

    def _session(self, end: End) -> Session:
        return self._fleet[end.selector_device or end.device]

    def _group(self, end: End) -> SncpGroup | ApsSwitch:
        session, known = self._session(end), self._groups.get(end)
        if known is None or known[0] is not session:
            known = self._groups[end] = session, (ApsSwitch if is_openconfig(session) else SncpGroup)(session, end)
        return known[1]
