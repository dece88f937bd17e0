"""A service's two selectors, moved together over NETCONF."""

from collections.abc import Callable

from forelight.drivers.aps import ApsSwitch
from forelight.drivers.context import Context
from forelight.drivers.sncp import SncpGroup
from forelight.errors import RefusedError
from forelight.netconf.dialects import is_openconfig
from forelight.network.inventory import End, Service
from forelight.network.lightpath import Lightpath
from forelight.restoration.roles import Position, Progress

_Action = Callable[[SncpGroup | ApsSwitch], Callable[[str], None]]


class NetconfSelector:
    def __init__(self, context: Context) -> None:
        self._fleet = context.fleet
        self._map = context.scheduler.map
        self._groups: dict[End, SncpGroup | ApsSwitch] = {}

    def read(self, service: Service) -> tuple[Position, Position]:
        a, z = self._map(lambda end: self._group(end).position(), service.ends)
        return a, z

    def join(self, service: Service, lightpath: Lightpath) -> Progress:
        return self._at_both_ends(service, lightpath, lambda group: group.join)

    def switch(self, service: Service, lightpath: Lightpath) -> Progress:
        # If one end may not move, the other must not either.
        ends = list(zip(self.read(service), lightpath.ports, strict=True))
        for position, port in ends:
            if position.operator_command and position.active != port:
                raise RefusedError(f"an operator's {position.operator_command} stands at {port.device}")
        # An end sends only on its members, so both must have joined before either selects.
        if any(port not in position.members for position, port in ends):
            self.join(service, lightpath)
        return self._at_both_ends(service, lightpath, lambda group: group.switch)

    def leave(self, service: Service, lightpath: Lightpath) -> Progress:
        for position, port in zip(self.read(service), lightpath.ports, strict=True):
            if position.active == port:
                raise RefusedError(f"the selector at {port.device} has {port.name} selected")
        return self._at_both_ends(service, lightpath, lambda group: group.leave)

    def _at_both_ends(self, service: Service, path: Lightpath, action: _Action) -> Progress:
        self._map(lambda end: action(self._group(end[0]))(end[1].name), zip(service.ends, path.ports, strict=True))
        return Progress()

    def _group(self, end: End) -> SncpGroup | ApsSwitch:
        if end not in self._groups:
            session = self._fleet[end.selector_device or end.device]
            self._groups[end] = (ApsSwitch if is_openconfig(session) else SncpGroup)(session, end)
        return self._groups[end]
