"""The configuration that a device starts with: its equipment, and the services that are already there."""

import math
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from forelight.emulator.datastore import Changes
from forelight.emulator.openroadm.releases import CONTAINERS, DEVICE, PROTECTION, ROOT, Release
from forelight.emulator.openroadm.rules import CONNECTION, GROUP, INTERFACE, KEYS, PACK
from forelight.emulator.xmltree import Node
from forelight.network.modes import Mode
from forelight.network.spectrum import Slots

_NODE_TYPES = {"roadm": "rdm", "transponder": "xpdr", "amplifier": "ila"}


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
        return "0/1", f"C{port.removeprefix('PP')}"
    return f"1/0/{port.removeprefix('NETWORK')}-PLUG-NET", "1"


def as_changes(entries: Iterable[Node]) -> Changes:
    return {(entry.name, entry.get(*KEYS[entry.name]) if entry.name in KEYS else ""): entry for entry in entries}


def equipment(
    release: Release, name: str, role: str, points: Iterable[str], span_loss_db: Mapping[str, float]
) -> Iterator[Node]:
    yield _node("info", {"node-id": release.node_id(name), "node-type": _NODE_TYPES[role]})
    in_service = {"administrative-state": "inService"}
    yield _node("shelves", {"shelf-name": "1", "shelf-type": "emulated"} | in_service)
    packs: dict[str, list[Node]] = {}
    for point in points:
        pack, port = hardware_of(point)
        quality = "xpdr-network" if role == "transponder" else "roadm-external"
        leaves = {"port-name": port, "port-qual": quality, "logical-connection-point": point} | in_service
        packs.setdefault(pack, []).append(_node("ports", leaves))
    for slot, (pack, ports) in enumerate(packs.items(), 1):
        state = "not-reserved-available" if role == "transponder" else "not-reserved-inuse"
        leaves = {"circuit-pack-name": pack, "circuit-pack-type": role, "shelf": "1", "slot": str(slot)}
        yield _node(PACK, leaves | in_service | {"equipment-state": state}, *ports)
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


def transponder_channel(release: Release, named: Naming, point: str, slots: Slots, mode: Mode) -> Iterator[Node]:
    och, otu, odu = (named(f"{point}-{suffix}") for suffix in (slots, release.otu_suffix, "ODU4"))
    tuning = {"frequency": str(slots.centre_thz), "modulation-format": mode.modulation, "transmit-power": "-5"}
    rate = ("rate", release.rate_module, "R200G" if mode.rate_gbps == 200 else "R100G")
    yield _interface(release, och, point, None, _container("och", tuning, rate))
    yield _interface(release, otu, point, och, _container("otu", {}, ("rate", "otn-common-types", "OTU4")))
    yield _interface(release, odu, point, otu, _container("odu", {}, ("rate", "otn-common-types", "ODU4")))


def in_use(pack: Node) -> Node:
    state = Node(DEVICE, "equipment-state", "not-reserved-inuse")
    return pack._replace(children=tuple(state if child.name == state.name else child for child in pack.children))


def protection_group(name: str, named: Naming, lit_points: Iterable[str]) -> Node:
    members = [Node(PROTECTION, "pg-interfaces", named(f"{point}-ODU4")) for point in lit_points]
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
