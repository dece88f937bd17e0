"""The configuration that a device starts with: its equipment, and the services that are already there."""

import math
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from forelight.emulator.datastore import Changes
from forelight.emulator.openroadm.releases import CAPABILITY, CONTAINERS, DEVICE, PROTECTION, ROOT, Release
from forelight.emulator.openroadm.rules import CONNECTION, GROUP, INTERFACE, KEYS, ODU_CONNECTION, PACK, WIRE
from forelight.emulator.xmltree import Node
from forelight.network.inventory import Device
from forelight.network.modes import Mode
from forelight.network.spectrum import Slots

_NODE_TYPES = {"roadm": "rdm", "transponder": "xpdr", "amplifier": "ila"}
_ADD_DROP_PACK = "0/1"
_INNER_ODUS = {100: ("ODU4", "ODU4"), 400: ("ODUFLEX", "ODUflex-cbr")}
"""The name and the rate of the ODU that a client has within an ODUCn."""


class Naming(NamedTuple):
    """TransportPCE's names, or ones that give nothing away."""

    is_foreign: bool

    def __call__(self, name: str) -> str:
        return f"obj_{zlib.crc32(name.encode()):08x}" if self.is_foreign else name


def degree_point(number: int) -> str:
    return f"DEG{number}-TTP-TXRX"


def hardware_of(point: str) -> tuple[str, str]:
    """The circuit pack and port behind a termination point."""
    unit, port = point.split("-")[:2]
    if unit.startswith("DEG"):
        return f"{unit.removeprefix('DEG')}/0", "L1"
    if unit.startswith("SRG"):
        return _ADD_DROP_PACK, f"C{port.removeprefix('PP')}"
    if port.startswith("CLIENT"):
        return f"1/0/{port.removeprefix('CLIENT')}-PLUG-CLIENT", "C1"
    return f"1/0/{port.removeprefix('NETWORK')}-PLUG-NET", "1"


def as_changes(entries: Iterable[Node]) -> Changes:
    return {(entry.name, entry.get(*KEYS[entry.name]) if entry.name in KEYS else ""): entry for entry in entries}


def equipment(
    release: Release, device: Device, points: Iterable[str], span_loss_db: Mapping[str, float]
) -> Iterator[Node]:
    role, site = device.role, {"clli": device.site} if device.site else {}
    yield _node("info", {"node-id": release.node_id(device.name), "node-type": _NODE_TYPES[role]} | site)
    in_service = {"administrative-state": "inService"}
    yield _node("shelves", {"shelf-name": "1", "shelf-type": "emulated"} | in_service)
    packs: dict[str, list[Node]] = {}
    for point in points:
        pack, port = hardware_of(point)
        quality = "roadm-external" if role != "transponder" else "xpdr-client" if "CLIENT" in point else "xpdr-network"
        leaves = {"port-name": port, "port-qual": quality, "logical-connection-point": point} | in_service
        packs.setdefault(pack, []).append(_node("ports", leaves))
    for slot, (pack, ports) in enumerate(packs.items(), 1):
        state = "not-reserved-available" if role == "transponder" else "not-reserved-inuse"
        leaves = {"circuit-pack-name": pack, "circuit-pack-type": role, "shelf": "1", "slot": str(slot)}
        yield _node(PACK, leaves | in_service | {"equipment-state": state}, *ports)
    if role == "roadm" and _ADD_DROP_PACK in packs:
        add_drop = _node(PACK, {"index": "1", "circuit-pack-name": _ADD_DROP_PACK})
        yield _node("shared-risk-group", {"srg-number": "1"}, add_drop)
    for number, (point, loss_db) in enumerate(span_loss_db.items(), 1):
        loss = f"{loss_db:.2f}"
        ots = _container("ots", {"fiber-type": "smf", "span-loss-receive": loss, "span-loss-transmit": loss})
        yield _interface(release, f"OTS-{point}", point, None, ots)
        yield _interface(release, f"OMS-{point}", point, f"OTS-{point}", None)
        if role == "roadm":
            pack, port = hardware_of(point)
            member = {"index": "1", "circuit-pack-name": pack}
            ports = [_node(PACK, member), _node("connection-ports", member | {"port-name": port})]
            yield _node("degree", {"degree-number": str(number)}, *ports)


def external_link(name: str, *ends: tuple[str, ...]) -> Node:
    """Each end is a node-id, a circuit pack and a port."""
    source, destination = (dict(zip(("node-id", "circuit-pack-name", "port-name"), end, strict=True)) for end in ends)
    return _node(
        "external-link", {"external-link-name": name}, _node("source", source), _node("destination", destination)
    )


def client_of(point: str) -> str:
    return point.replace("NETWORK", "CLIENT")


def wires(line_ports: Iterable[str]) -> Iterator[Node]:
    """The connection map of line ports that each have a client of their own."""
    ways = (way for port in line_ports for way in ((client_of(port), port), (port, client_of(port))))
    for number, way in enumerate(ways, 1):
        source, destination = (
            dict(zip(("circuit-pack-name", "port-name"), hardware_of(end), strict=True)) for end in way
        )
        yield _node(
            WIRE, {"connection-map-number": str(number)}, _node("source", source), _node("destination", destination)
        )


def client_interface(release: Release, point: str, mode: Mode) -> Node:
    ethernet = _container("ethernet", {"speed": f"{mode.rate_gbps}000"})
    return _interface(release, f"{point}-ETHERNET", point, None, ethernet)


def client_connection(release: Release, point: str, line_odu: str, mode: Mode) -> Iterator[Node]:
    """The client's own ODU, and its way through the switch to that of a line port."""
    suffix, rate = _INNER_ODUS.get(mode.rate_gbps, _INNER_ODUS[100])
    own = f"{point}-{suffix}"
    yield _interface(
        release, own, point, f"{point}-ETHERNET", _container("odu", {}, ("rate", "otn-common-types", rate))
    )
    ends = _node("source", {"src-if": own}), _node("destination", {"dst-if": line_odu})
    yield _node(ODU_CONNECTION, {"connection-name": f"{point}-x-line"}, *ends)


def port_capabilities(release: Release, mode: Mode) -> Node:
    kind = "if-otsi-otsigroup" if needs_otsi(release, mode) else "if-OCH-OTU4-ODU4"
    supported = Node(CAPABILITY, "supported-interface-capability")
    return Node(CAPABILITY, "port-capabilities").with_leaves(
        {}, supported.with_leaves({}, _identity(CAPABILITY, "if-cap-type", "port/types", kind))
    )


def roadm_channel(
    release: Release, named: Naming, points: tuple[str, str], slots: Slots, mode: Mode, loss_db: Mapping[str, float]
) -> Iterator[Node]:
    """A levelled channel between two termination points, in both directions."""
    for point in points:
        media = named(f"{point}-mc-{slots}") if point in loss_db else None
        if media:
            edges = {"min-freq": str(slots.min_thz), "max-freq": str(slots.max_thz)}
            yield _interface(release, media, point, f"OMS-{point}", _container("mc-ttp", edges))
        band = _container("nmc-ctp", {"frequency": str(slots.centre_thz), "width": f"{mode.width_ghz:g}"})
        yield _interface(release, named(f"{point}-nmc-{slots}"), point, media, band)
    for source, destination in (points, points[::-1]):
        leaves = {"connection-name": named(f"{source}-{destination}-{slots}"), "opticalControlMode": "power"}
        if destination in loss_db:
            loss = loss_db[destination]
            target_dbm = min(loss - 9, max((loss - 8) / 3 - 3, -3), 2) + 10 * math.log10(slots.width / 8)
            leaves |= {"opticalControlMode": "gainLoss", "target-output-power": f"{target_dbm:.2f}"}
        yield _node(
            CONNECTION,
            leaves,
            _node("source", {"src-if": named(f"{source}-nmc-{slots}")}),
            _node("destination", {"dst-if": named(f"{destination}-nmc-{slots}")}),
        )


def needs_otsi(release: Release, mode: Mode) -> bool:
    return release.has_otsi and (mode.rate_gbps > 100 or _has_ofec(mode))


def _has_ofec(mode: Mode) -> bool:
    return mode.fec_limit_ber > 0.01


def odu_name(release: Release, point: str, mode: Mode) -> str:
    """The innermost, which a selector takes."""
    if not needs_otsi(release, mode):
        return f"{point}-ODU4"
    return f"{point}-{_INNER_ODUS.get(mode.rate_gbps, [f'ODUC{mode.rate_gbps // 100}'])[0]}"


def transponder_channel(release: Release, named: Naming, point: str, slots: Slots, mode: Mode) -> Iterator[Node]:
    tuning = {"frequency": str(slots.centre_thz), "modulation-format": mode.modulation, "transmit-power": "-5"}
    otn, fec = "otn-common-types", ("fec", "common-types", "ofec" if _has_ofec(mode) else "scfec")
    if needs_otsi(release, mode):
        rate, count = (release.rate_module, f"R{mode.rate_gbps}G-otsi"), str(mode.rate_gbps // 100)
        layers = {
            f"{point}-{slots}": _container("otsi", tuning, ("otsi-rate", *rate), fec),
            f"{point}-OTSIGROUP-{mode.rate_gbps}G": _container("otsi-group", {"group-id": "1"}, ("group-rate", *rate)),
            f"{point}-OTUC{count}": _container("otu", {"otucn-n-rate": count}, ("rate", otn, "OTUCn")),
            f"{point}-ODUC{count}": _container("odu", {"oducn-n-rate": count}, ("rate", otn, "ODUCn")),
        }
        if mode.rate_gbps in _INNER_ODUS:
            inner = _container("odu", {}, ("rate", otn, _INNER_ODUS[mode.rate_gbps][1]))
            slots_taken = (f"{part + 1}.{slot + 1}" for part in range(int(count)) for slot in range(20))
            share = Node(inner.namespace, "parent-odu-allocation").with_leaves(
                {"trib-port-number": "1"}, *(Node(inner.namespace, "opucn-trib-slots", slot) for slot in slots_taken)
            )
            layers[odu_name(release, point, mode)] = inner.with_leaves({}, share)
    else:
        rate = release.rate_module, "R200G" if mode.rate_gbps == 200 else "R100G"
        otu4 = "rate", otn, "OTU4"
        otu = _container("otu", {}, otu4, fec) if release.has_otsi else _container("otu", {"fec": "scfec"}, otu4)
        layers = {
            f"{point}-{slots}": _container("och", tuning, ("rate", *rate)),
            f"{point}-{release.otu_suffix}": otu,
            odu_name(release, point, mode): _container("odu", {}, ("rate", otn, "ODU4")),
        }
    for parent, (name, body) in zip((None, *layers), layers.items(), strict=False):
        yield _interface(release, named(name), point, parent and named(parent), body)


def in_use(pack: Node) -> Node:
    state = Node(DEVICE, "equipment-state", "not-reserved-inuse")
    return pack._replace(children=tuple(state if child.name == state.name else child for child in pack.children))


def protection_group(name: str, odus: Iterable[str]) -> Node:
    members = [Node(PROTECTION, "pg-interfaces", odu) for odu in odus]
    leaves = {"name": name, "level": "path", "mode": "SNC/Ne", "revertive": "false", "working-if": members[0].text}
    return Node(PROTECTION, GROUP).with_leaves(leaves, *members)


def _node(name: str, leaves: Mapping[str, str], *more: Node) -> Node:
    return Node(DEVICE, name).with_leaves(leaves, *more)


def _container(name: str, leaves: Mapping[str, str], *identities: tuple[str, str, str]) -> Node:
    namespace = ROOT + CONTAINERS[name][1]
    return Node(namespace, name).with_leaves(leaves, *(_identity(namespace, *identity) for identity in identities))


def _identity(namespace: str, leaf: str, module: str, value: str) -> Node:
    return Node(namespace, leaf, f"x:{value}", prefix=("x", ROOT + module))


def _interface(release: Release, name: str, point: str, parent: str | None, body: Node | None) -> Node:
    pack, port = hardware_of(point)
    kind = CONTAINERS[body.name][0] if body else "openROADMOpticalMultiplex"
    leaves = {"administrative-state": "inService", "supporting-circuit-pack-name": pack, "supporting-port": port}
    return _node(INTERFACE, {"name": name}, _identity(DEVICE, "type", "interfaces", kind)).with_leaves(
        leaves | ({release.parent_leaf: parent} if parent else {}), *filter(None, [body])
    )
