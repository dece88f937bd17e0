"""One lightpath's share of one OpenROADM device: what is there, what of it is ours, and how it is deleted."""

from collections.abc import Iterable

from forelight.errors import BusyError, RefusedError
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.openroadm_config import Configured, Connection, Interface, parse_configured
from forelight.netconf.ports import port_map
from forelight.netconf.session import Session, Transaction
from forelight.network.lightpath import DeviceObject, Lightpath
from forelight.network.modes import Mode

MADE_BY_US = "forelight:"
REVISION_2_2_1 = "2018-10-19"


class OpenRoadmDevice:
    def __init__(self, session: Session, name: str, lightpath: Lightpath) -> None:
        self.session = session
        self.name = name
        self.lightpath = lightpath
        self.description = MADE_BY_US + lightpath.name
        adopted = lightpath.objects if lightpath.ownership == "adopted" else ()
        self._adopted = {(found.kind, found.name, found.description) for found in adopted if found.device == name}

    @property
    def is_2_2_1(self) -> bool:
        return self.session.revision("org-openroadm-device") == REVISION_2_2_1

    def place(self, port: str) -> tuple[str, str]:
        return port_map(self.session).place(port)

    def read(self, via: Session | Transaction, ports: Iterable[str], *more_filters: str) -> Configured:
        return parse_configured(via.get_config(xml.device(*map(self.port_filter, ports), *more_filters)))

    def port_filter(self, port: str) -> str:
        return xml.node("interface", xml.placed(self.place(port)))

    def new_interfaces(self, port: str, mode: Mode) -> xml.NewInterfaces:
        return xml.NewInterfaces(self.is_2_2_1, port, self.place(port), self.lightpath.slots, mode, self.description)

    def as_object(self, found: Interface | Connection | xml.NewObject) -> DeviceObject:
        if isinstance(found, Connection) or found.kind == "connection":
            return DeviceObject(device=self.name, kind="connection", name=found.name)
        description = found.description if isinstance(found, Interface) else self.description
        return DeviceObject(device=self.name, kind=found.kind, name=found.name, description=description)

    def owns(self, interface: Interface) -> bool:
        found = interface.kind, interface.name, interface.description
        return interface.description == self.description or found in self._adopted

    def refuse_strangers(self, interfaces: Iterable[Interface]) -> None:
        for interface in interfaces:
            if not self.owns(interface):
                # One of our own earlier paths is on its way out, so waiting may help.
                error = BusyError if interface.description.startswith(MADE_BY_US) else RefusedError
                raise error(f"{self.name}: interface {interface.name} already uses this port or spectrum")

    def delete(
        self, write: Transaction, connections: list[Connection], interfaces: list[Interface], afterwards: str = ""
    ) -> None:
        first = [xml.deletion("roadm-connections", xml.leaf("connection-name", one.name)) for one in connections]
        if first := first + [xml.out_of_service(found.name, found.kind) for found in interfaces]:
            write.edit(xml.device(*first))
        if deletions := [xml.deletion("interface", xml.leaf("name", interface.name)) for interface in interfaces]:
            write.edit(xml.device(*deletions, afterwards))

    def max_power_dbm(self, port: str, kind: str, direction: str) -> float | None:
        return port_map(self.session).max_power_dbm(port, kind, direction)
