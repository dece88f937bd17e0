"""Reading the part of an OpenROADM device's configuration that lightpaths are made of."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from forelight.netconf.xml import Element, number, text_at
from forelight.network.spectrum import Slots

KINDS = {
    "mediaChannelTrailTerminationPoint": "mc",
    "networkMediaChannelConnectionTerminationPoint": "nmc",
    "opticalChannel": "och",
    "otsi": "otsi",
    "otsi-group": "otsi-group",
    "otnOtu": "otu",
    "otnOdu": "odu",
    "opticalTransport": "ots",
    "openROADMOpticalMultiplex": "oms",
}
_OPTICAL_LEAVES = ("min-freq", "max-freq", "frequency", "width", "span-loss-transmit")
_DEEP_LEAVES = (*_OPTICAL_LEAVES, "rate", "otsi-rate", "fec")
_CONNECTION_LEAVES = ("{*}connection-name", "{*}src-if", "{*}dst-if", "{*}opticalControlMode")
_SHUT = "outOfService"
_Content = tuple[tuple[object, "_Content | str | None"], ...]
"""Each child's tag, with its text or its own content."""


class Interface(NamedTuple):
    name: str
    kind: str
    place: tuple[str, str]
    """Its circuit pack and port."""
    description: str
    parents: tuple[str, ...]
    slots: Slots | None
    span_loss_db: float | None
    centre_thz: float | None = None
    rate: str = ""
    """Of a laser or an OTU, such as R400G-otsi."""
    fec: str = ""
    is_shut: bool = False


class Connection(NamedTuple):
    name: str
    source: str
    destination: str
    control_mode: str


class Configured(NamedTuple):
    interfaces: dict[str, Interface]
    connections: dict[str, Connection]
    client_mappings: frozenset[str]
    """The interfaces that ODU connections and protection groups refer to."""
    equipment_states: dict[str, str]
    shut_ports: frozenset[tuple[str, str]] = frozenset()
    """Those that are out of service, or whose circuit pack is."""

    def on(self, place: tuple[str, str], *kinds: str) -> list[Interface]:
        return [found for found in self.interfaces.values() if found.place == place and found.kind in kinds]

    def unused(self, interfaces: Iterable[Interface], without: Iterable[Connection]) -> list[Interface]:
        """Those of `interfaces` that nothing else would refer to, children before their parents."""
        going = {interface.name: interface for interface in interfaces}
        staying = self.connections.keys() - {connection.name for connection in without}
        needed = {end for name in staying for end in self.connections[name][1:3]} | self.client_mappings
        remaining = dict(self.interfaces)
        order: list[Interface] = []
        while True:
            parents = {parent for interface in remaining.values() for parent in interface.parents}
            leaves = [going[name] for name in going if name in remaining and name not in needed and name not in parents]
            if not leaves:
                return order
            order += [remaining.pop(leaf.name) for leaf in leaves]


def parse_configured(data: Element) -> Configured:
    interfaces = [_interface(_content(element)) for element in data.iterfind("*/{*}interface")]
    connections = [_connection(element) for element in data.iterfind("*/{*}roadm-connections")]
    references = ("*/{*}odu-connection/*/*", "*/{*}protection-grps/*/{*}pg-interfaces")
    return Configured(
        {interface.name: interface for interface in interfaces},
        {connection.name: connection for connection in connections},
        frozenset((leaf.text or "").strip() for path in references for leaf in data.iterfind(path)),
        {
            text_at(pack, "circuit-pack-name"): text_at(pack, "equipment-state")
            for pack in data.iterfind("*/{*}circuit-packs")
        },
        frozenset(
            (text_at(pack, "circuit-pack-name"), text_at(port, "port-name"))
            for pack in data.iterfind("*/{*}circuit-packs")
            for port in pack.iterfind("{*}ports")
            if _SHUT in (text_at(pack, "administrative-state"), text_at(port, "administrative-state"))
        ),
    )


def _connection(element: Element) -> Connection:
    """In one pass, since a busy ROADM sends hundreds with each look at a path that has not been adopted."""
    found = {str(leaf.tag).rpartition("}")[2]: (leaf.text or "").strip() for leaf in element.iter(*_CONNECTION_LEAVES)}
    name, source, destination, mode = (found.get(tag[3:], "") for tag in _CONNECTION_LEAVES)
    return Connection(name, source, destination, mode or "off")


def _content(element: Element) -> _Content:
    return tuple([(child.tag, _content(child) if len(child) else child.text) for child in element])


def _leaves(content: _Content, depth: int = 0) -> Iterator[tuple[str, str, int]]:
    for tag, value in content:
        if isinstance(value, tuple):
            yield from _leaves(value, depth + 1)
        else:
            yield str(tag).rpartition("}")[2], (value or "").strip(), depth


@lru_cache(maxsize=1024)
def _interface(content: _Content) -> Interface:
    """Cached, since a degree's other channels come with every read of it."""
    named = [(name, text) for name, text, depth in _leaves(content) if not depth or name in _DEEP_LEAVES]
    leaves = dict(named)
    parents = [text for name, text in named if name in ("supporting-interface", "supporting-interface-list")]
    min_thz, max_thz, centre_thz, width_ghz, span_loss_db = (number(leaves.get(name)) for name in _OPTICAL_LEAVES)
    if centre_thz and width_ghz:
        min_thz, max_thz = centre_thz - width_ghz / 2000, centre_thz + width_ghz / 2000
    return Interface(
        name=leaves.get("name", ""),
        kind=KINDS.get(leaves.get("type", "").rpartition(":")[2], "other"),
        place=(leaves.get("supporting-circuit-pack-name", ""), leaves.get("supporting-port", "")),
        description=leaves.get("description", ""),
        parents=tuple(parents),
        slots=Slots.covering(min_thz, max_thz) if min_thz and max_thz else None,
        span_loss_db=span_loss_db,
        centre_thz=centre_thz,
        rate=(leaves.get("rate") or leaves.get("otsi-rate", "")).rpartition(":")[2],
        fec=leaves.get("fec", "").rpartition(":")[2],
        is_shut=leaves.get("administrative-state") == _SHUT,
    )
