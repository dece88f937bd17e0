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
        self._context, self._frr = context, _frr_routers(context)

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
        if name in self._frr:
            return self._frr[name]
        context = self._context
        router = context.config.ip.router(name)
        if router.host is None:
            session = context.fleet[name]
        else:
            device = Device(name=name, role="switch", host=router.host, port=router.port or 830, login=router.login)
            session = context.fleet.beside(device)
        return OpenConfigRouter(NetconfTransport(session, context.scheduler), context.scheduler.clock)


def _frr_routers(context: Context) -> Mapping[str, OneRouter]:
    config = context.config
    if not (listed := [router for router in config.ip.routers if router.speaks == "frr"]):
        return {}
    # A loop on a virtual clock starts sooner without paramiko.
    from forelight.drivers.routers.frr import FrrRouter
    from forelight.drivers.routers.shells import RouterShell
    from forelight.ssh.dialer import Dialer

    logins = [config.login, *(one.login for one in config.devices), *(one.login for one in config.ip.routers)]
    dialer = Dialer(filter(None, logins), config.known_hosts, config.request_timeout_s)
    shells = {router.name: RouterShell(context, dialer, router) for router in listed}
    for shell in shells.values():
        context.resources.callback(shell.close)
    return {name: FrrRouter(name, shell.run, shell.write, context.gate) for name, shell in shells.items()}
