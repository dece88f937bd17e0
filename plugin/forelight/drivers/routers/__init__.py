"""The drain role, for a network whose routers each speak in their own way."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from forelight.drivers.context import Context
from forelight.drivers.routers.frr import FrrRouter
from forelight.drivers.routers.netconf import NetconfTransport
from forelight.drivers.routers.openconfig import OpenConfigRouter
from forelight.errors import UnreachableError
from forelight.restoration.drains.role import InterfaceState, MetricChange

if TYPE_CHECKING:
    from forelight.drivers.routers.shells import RouterShell


class OneRouter(Protocol):
    def read(self, interfaces: Collection[str]) -> Mapping[str, InterfaceState]: ...

    def replace_metrics(self, changes: Sequence[MetricChange]) -> None: ...


class ConfiguredRouters:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._shells: Mapping[str, RouterShell] = {}
        self._follow_config()
        context.plant.on_change(self._follow_config)
        context.resources.callback(self._close)

    def read(self, router: str, interfaces: Collection[str]) -> Mapping[str, InterfaceState]:
        return self._router(router).read(interfaces)

    def replace_metrics(self, router: str, changes: Sequence[MetricChange]) -> None:
        config = self._context.config
        if (automation := config.ip.router(router).automation) is None:
            self._router(router).replace_metrics(changes)
            return
        from forelight.drivers.routers.automation import ask

        states = self.read(router, {change.interface for change in changes})
        if due := [change for change in changes if change.is_due(states)]:
            ask(automation, router, due, self._context.gate, config.request_timeout_s)

    def _router(self, name: str) -> OneRouter:
        context = self._context
        if shell := self._shells.get(name):
            return FrrRouter(name, shell.run, shell.write, context.gate)
        if (session := context.fleet.beside.get(name) or context.fleet.get(name)) is None:
            raise UnreachableError(f"router {name} is not in the config")
        return OpenConfigRouter(NetconfTransport(session, context.scheduler), context.scheduler.clock)

    def _follow_config(self) -> None:
        """A router keeps its session for as long as it is reached in the same way."""
        context, before = self._context, self._shells
        listed = context.config.ip.routers
        sessions = context.fleet.follow_beside(
            one.as_device() for one in listed if one.host and one.speaks == "openconfig"
        )
        if frr := [one for one in listed if one.speaks == "frr"]:
            # A loop on a virtual clock starts sooner without paramiko.
            from forelight.drivers.routers.shells import shells_of

            self._shells = shells_of(context, frr, before)
        else:
            self._shells = {}
        shells = (shell for name, shell in before.items() if shell is not self._shells.get(name))
        for close in (*(one.close for one in sessions), *(one.close for one in shells)):
            context.scheduler.start(close, None)

    def _close(self) -> None:
        for shell in self._shells.values():
            shell.close()
