"""The shape of an OpenROADM configuration, and what a device refuses."""

import re
from collections.abc import Iterator

from forelight.emulator.datastore import Branch, Changes, Claim, Datastore, Key, ListLayout
from forelight.emulator.openroadm.releases import CONTAINERS, DEVICE, PROTECTION, ROOT, Release
from forelight.emulator.xmltree import Node, RpcError
from forelight.network.spectrum import SLOT_COUNT, Slots

INTERFACE, CONNECTION, GROUP, PACK = "interface", "roadm-connections", "odu-sncp-pg", "circuit-packs"
OCH, OTU, ODU, MC, NMC = (CONTAINERS[name][0] for name in ("och", "otu", "odu", "mc-ttp", "nmc-ctp"))
OTSI, OTSI_GROUP, ODU_CONNECTION = "otsi", "otsi-group", "odu-connection"
WIRE, ETHERNET = "connection-map", CONTAINERS["ethernet"][0]
INNER_ODU = "low-order ODU"
_LINE_KINDS = (OCH, OTSI, OTSI_GROUP, OTU, ODU)

KEYS = {
    "shelves": ("shelf-name",),
    PACK: ("circuit-pack-name",),
    "ports": ("port-name",),
    "interfaces": ("interface-name",),
    INTERFACE: ("name",),
    GROUP: ("name",),
    CONNECTION: ("connection-name",),
    ODU_CONNECTION: ("connection-name",),
    "degree": ("degree-number",),
    "shared-risk-group": ("srg-number",),
    "connection-ports": ("index",),
    "external-link": ("external-link-name",),
    WIRE: ("connection-map-number",),
    "iid": (),
    "opucn-trib-slots": (),
    "supporting-interface-list": (),
    "pg-interfaces": (),
    "activeAlarms": ("id",),
    "current-pm-entry": ("pm-resource-type", "pm-resource-type-extension", "pm-resource-instance"),
    "current-pm": ("type", "extension", "location", "direction"),
    "measurement": ("granularity",),
}

_BAND = Slots(1, SLOT_COUNT)
_THZ, _DB = r"\+?\d{1,10}(\.\d{1,8})?", r"[-+]?\d{1,10}(\.\d{1,2})?"
_VALUES = {
    leaf: re.compile(pattern, re.ASCII)
    for leaf, pattern in {
        "administrative-state": "inService|outOfService|maintenance",
        "opticalControlMode": "power|gainLoss|off",
        "frequency": _THZ,
        "min-freq": _THZ,
        "max-freq": _THZ,
        "width": r"\+?\d{1,10}(\.\d{1,5})?",
        "transmit-power": _DB,
        "target-output-power": _DB,
        "revertive": "false",
        "switching-direction": "unidirectional-switching",
    }.items()
}
_LEAVES = {
    INTERFACE: {"name", "description", "type", "administrative-state", "lifecycle-state", "circuit-id"}
    | {"supporting-circuit-pack-name", "supporting-port", *CONTAINERS},
    CONNECTION: {"connection-name", "opticalControlMode", "target-output-power", "source", "destination", "circuit-id"},
}
_REQUIRED = {
    INTERFACE: (("type",), ("supporting-circuit-pack-name",), ("supporting-port",)),
    CONNECTION: (("source", "src-if"), ("destination", "dst-if")),
    ODU_CONNECTION: (("source", "src-if"), ("destination", "dst-if")),
    GROUP: (("level",), ("mode",), ("working-if",), ("pg-interfaces",)),
}
_PARENT_KIND = {MC: "openROADMOpticalMultiplex", OTSI_GROUP: OTSI, OTU: OCH, ODU: OTU}


def kind_of(interface: Node) -> str:
    return interface.get("type").rpartition(":")[2]


def port_of(interface: Node) -> tuple[str, str]:
    return interface.get("supporting-circuit-pack-name"), interface.get("supporting-port")


def parents_of(interface: Node) -> list[str]:
    return [child.text for child in interface.children if child.name.startswith("supporting-interface")]


def ends_of(connection: Node) -> list[str]:
    return [connection.get("source", "src-if"), connection.get("destination", "dst-if")]


def megahertz(terahertz: str) -> int:
    return round(float(terahertz or 0) * 1e6)


def laser_setting(interface: Node, leaf: str) -> str:
    return interface.get("och", leaf) or interface.get("otsi", leaf)


def layer_of(interface: Node) -> str:
    """A port has one laser, whichever kind of interface sets it."""
    if interface.get("odu", "parent-odu-allocation", "trib-port-number"):
        return INNER_ODU
    return OCH if (kind := kind_of(interface)) == OTSI else kind


def _band_mhz(interface: Node) -> tuple[float, float]:
    if kind_of(interface) == MC:
        return megahertz(interface.get("mc-ttp", "min-freq")), megahertz(interface.get("mc-ttp", "max-freq"))
    centre = megahertz(interface.get("nmc-ctp", "frequency") or laser_setting(interface, "frequency"))
    half_width = float(interface.get("nmc-ctp", "width") or 0.001) * 500
    return centre - half_width, centre + half_width


def _references(entry: Node) -> Iterator[Key]:
    if entry.name == INTERFACE:
        yield PACK, port_of(entry)[0]
        yield from ((INTERFACE, name) for name in parents_of(entry))
    elif entry.name in (CONNECTION, ODU_CONNECTION):
        yield from ((INTERFACE, name) for name in ends_of(entry))
    elif entry.name == GROUP:
        yield from ((INTERFACE, name) for name in (entry.get("working-if"), *entry.texts("pg-interfaces")))


def _claims(entry: Node) -> Iterator[Claim]:
    if entry.name == INTERFACE:
        kind, port = kind_of(entry), " ".join(port_of(entry))
        if kind in (MC, NMC):
            yield Claim(f"the {'media' if kind == MC else 'network media'} spectrum of port {port}", *_band_mhz(entry))
        elif kind in (*_LINE_KINDS, ETHERNET):
            yield Claim(f"the {layer_of(entry)} layer of port {port}")
    elif entry.name == CONNECTION:
        yield Claim(f"destination {ends_of(entry)[1]}")
    elif entry.name == GROUP:
        yield from (Claim(f"member {name}") for name in entry.texts("pg-interfaces"))


_CONNECTIONS = (CONNECTION, ODU_CONNECTION)
_TABLES = ("info", "shelves", PACK, INTERFACE, "degree", "shared-risk-group", "external-link", *_CONNECTIONS)
_GROUPS = Branch(DEVICE, "protection-grps", (Branch(PROTECTION, GROUP),))
_WIRES = Branch(DEVICE, WIRE, is_state=True)
LAYOUT = ListLayout(
    (Branch(DEVICE, "org-openroadm-device", (*(Branch(DEVICE, table) for table in _TABLES), _WIRES, _GROUPS)),),
    KEYS,
    _references,
    _claims,
    lambda entry: port_of(entry) if entry.name == INTERFACE and all(port_of(entry)) else None,
)


def check_values(entry: Node, release: Release) -> None:
    for child in entry.children:
        if entry.name in _LEAVES and child.name not in _LEAVES[entry.name] and child.name != release.parent_leaf:
            raise RpcError("unknown-element", f"{entry.name} has no {child.name} on this {release.name} device")
        if child.name in (OTSI, OTSI_GROUP) and not release.has_otsi:
            raise RpcError("unknown-element", f"this {release.name} device has no {child.name}")
        if child.name in CONTAINERS and child.namespace != ROOT + CONTAINERS[child.name][1]:
            raise RpcError("unknown-namespace", f"{child.name} belongs in {ROOT}{CONTAINERS[child.name][1]}")
        if child.name in _VALUES and not _VALUES[child.name].fullmatch(child.text):
            raise RpcError("invalid-value", f"this device does not take {child.text!r} for {child.name}")
        if child.children:
            check_values(child, release)


def check_changes(changes: Changes, store: Datastore, release: Release, ports: dict[tuple[str, str], str]) -> None:
    """References and claims have been checked already."""

    def interface(name: str) -> Node:
        return store.get((INTERFACE, name), changes) or Node(DEVICE, INTERFACE)

    for key, entry in changes.items():
        old = store.get(key)
        if key[0] not in _REQUIRED:
            if entry is None or old is None or _fixed_part(entry) != _fixed_part(old):
                raise RpcError("operation-not-supported", f"{' '.join(key)} is fixed equipment")
        elif entry is None:
            in_service = old and old.get("administrative-state") == "inService"
            if release.name in ("2.2.1", "7.1") and in_service:
                raise RpcError("operation-failed", f"set {key[1]} outOfService before deleting it")
        else:
            for path in _REQUIRED[key[0]]:
                if not entry.get(*path):
                    raise RpcError("missing-element", f"{' '.join(key)} needs {path[-1]}")
            if key[0] == INTERFACE:
                _require(
                    not old or (kind_of(old), port_of(old)) == (kind_of(entry), port_of(entry)), key, "cannot move"
                )
                _check_interface(key, entry, [interface(name) for name in parents_of(entry)], ports)
            elif key[0] == CONNECTION:
                ends = [interface(name) for name in ends_of(entry)]
                _require(all(kind_of(end) == NMC for end in ends), key, "must join two network media channels")
                _require(len({megahertz(end.get("nmc-ctp", "frequency")) for end in ends}) == 1, key, "cannot retune")
            elif key[0] == ODU_CONNECTION:
                _require(all(kind_of(interface(name)) == ODU for name in ends_of(entry)), key, "must join two ODUs")
            elif key[0] == GROUP:
                members = entry.texts("pg-interfaces")
                _require(all(kind_of(interface(name)) == ODU for name in members), key, "takes only ODU interfaces")
                _require(all("NETWORK" in ports[port_of(interface(name))] for name in members), key, "takes no client")
                _require(len({layer_of(interface(name)) for name in members}) == 1, key, "takes ODUs of one order")
                _require(len(members) <= 2, key, "takes at most two interfaces")
                _require(entry.get("working-if") in members, key, "needs its working-if among its pg-interfaces")


def _check_interface(key: Key, entry: Node, parents: list[Node], ports: dict[tuple[str, str], str]) -> None:
    if port_of(entry) not in ports:
        raise RpcError("data-missing", f"{key[1]} names a port that does not exist", app_tag="instance-required")
    kind, point = kind_of(entry), ports[port_of(entry)]
    for child in entry.children:
        _require(child.name not in CONTAINERS or CONTAINERS[child.name][0] == kind, key, f"cannot have {child.name}")
    is_client = "CLIENT" in point
    if kind in (*_LINE_KINDS, ETHERNET, MC, NMC):
        fitting = (ETHERNET, ODU) if is_client else _LINE_KINDS if point.startswith("XPDR") else (MC, NMC, ETHERNET)
        _require(kind in fitting, key, f"cannot be on {point}")
    parent_kind = MC if kind == NMC and point.startswith("DEG") else _PARENT_KIND.get(kind)
    if is_client and kind == ODU:
        parent_kind = ETHERNET
    elif entry.get("otu", "rate").endswith("OTUCn"):
        parent_kind = OTSI_GROUP
    elif layer_of(entry) == INNER_ODU:
        parent_kind = ODU
    if parent_kind:
        below = [(kind_of(parent), port_of(parent)) for parent in parents]
        _require(below == [(parent_kind, port_of(entry))], key, f"must rest on its port's {parent_kind} interface")
    if kind in (OCH, OTSI, MC, NMC):
        low, high = _band_mhz(entry)
        room = _band_mhz(parents[0]) if parent_kind == MC else (round(_BAND.min_thz * 1e6), round(_BAND.max_thz * 1e6))
        _require(room[0] <= low < high <= room[1], key, f"must lie within {room[0] / 1e6} to {room[1] / 1e6} THz")


def _fixed_part(entry: Node) -> list[Node]:
    return [child for child in entry.children if child.name not in ("equipment-state", "user-description", "clli")]


def _require(holds: bool, key: Key, complaint: str) -> None:
    if not holds:
        raise RpcError("invalid-value", f"{' '.join(key)} {complaint}")
