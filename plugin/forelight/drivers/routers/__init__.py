"""The drain role, for a network whose routers each speak in their own way."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from forelight.drivers.context import Context
from forelight.drivers.routers.netconf import NetconfTransport
from forelight.drivers.routers.openconfig import OpenConfigRouter
from forelight.network.inventory import Device
from forelight.restoration.drains.role import InterfaceState, MetricChange


class OneRouter(Protocol):
    def read(self, interfaces: Collection[str]) -> Mapping[str, InterfaceState]: ...

    def replace_metrics(self, changes: Sequence[MetricChange]) -> None: ...


class ConfiguredRouters:
    def __init__(self, context: Context) -> None:
        self._context = context

    def read(self, router: str, interfaces: Collection[str]) -> Mapping[str, InterfaceState]:
        return self._router(router).read(interfaces)

    def replace_metrics(self, router: str, changes: Sequence[MetricChange]) -> None:
        self._router(router).replace_metrics(changes)

    def _router(self, name: str) -> OneRouter:
        context = self._context
        router = context.config.ip.router(name)
        if router.host is None:
            session = context.fleet[name]
        else:
            device = Device(name=name, role="switch", host=router.host, port=router.port or 830, login=router.login)
            session = context.fleet.beside(device)
        return OpenConfigRouter(NetconfTransport(session, context.scheduler), context.scheduler.clock)
