"""Where TransportPCE, going by its source, does less for its client than a controller might."""

from collections.abc import Iterable
from contextlib import suppress

from forelight.emulator.controllers.core import ControllerPort, ControllerService, Core
from forelight.emulator.lab import Lab
from forelight.emulator.openroadm.rules import ODU, kind_of
from forelight.emulator.xmltree import Node, RpcError

_NEVER_DELETED = ("-ODUC2", "-ODUC3")


class TransportPceCore(Core):
    def __init__(self, lab: Lab, line_system_only: bool = False) -> None:
        super().__init__(lab, line_system_only)
        self.quirks.operational_early = True
        self._forgotten: list[ControllerService] = []
        self._xponders: dict[ControllerPort, int] = {}
        counts = dict.fromkeys(self.devices, 0)
        for end in (end for service in lab.config().services for end in service.ends):
            counts[end.device] += 1
            self._xponders |= {ControllerPort(end.device, port): counts[end.device] for port in end.ports}
        for connection in self.connections.values():
            connection.is_bare = not self.has_client(connection.ports[0])

    def xponder_of(self, port: ControllerPort) -> int:
        """Each service's line ports are an xponder of their own, unless `ignores_ports` makes all of them one."""
        return 1 if self.quirks.ignores_ports else self._xponders[port]

    def is_wanted(self, connection: ControllerService) -> bool:
        """Nothing in its list shows that a service is being deleted."""
        return connection.was_up

    def restart(self) -> None:
        """Its services are in a datastore that is not saved. Its topology is, with what they have taken."""
        with self.timeline:
            self._forgotten += (one for one in self.connections.values() if one.was_up)
            for connection in self.connections.values():
                connection.state = "going"
            self.connections.clear()

    def _holders(self) -> list[ControllerService]:
        return [*self.connections.values(), *self._forgotten]

    def _choices(self, wanted: ControllerPort) -> Iterable[ControllerPort]:
        on_device = (port for port in self._xponders if port.device == wanted.device)
        return (port for port in on_device if self.xponder_of(port) == self.xponder_of(wanted))

    def _renders(self, connection: ControllerService, device: str, entry: Node) -> bool:
        """The connection-map decides whether it goes above the OTU, whatever format was asked for."""
        return kind_of(entry) != ODU or any(self.has_client(port) for port in connection.ports if port.device == device)

    def _erase(self, connection: ControllerService) -> None:
        """It deletes by name, one at a time, and forgets the service whatever the devices say."""
        for device, entries in self._entries(connection).items():
            for entry in reversed(entries):
                if not entry.get("name").endswith(_NEVER_DELETED):
                    with suppress(RpcError):
                        self._delete(device, [entry])
        with suppress(RpcError):
            self._release_ports(connection)
        self.connections.pop(connection.key, None)
