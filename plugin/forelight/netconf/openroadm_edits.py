"""The XML that builds and removes a lightpath on OpenROADM 2.2.1, 7.1 and later. All text is escaped."""

from typing import NamedTuple
from xml.sax.saxutils import escape

from forelight.netconf.openroadm_config import KINDS
from forelight.network.modes import Mode
from forelight.network.spectrum import Slots

OPENROADM = "http://org/openroadm"
MEASUREMENTS = f'<current-pm-list xmlns="{OPENROADM}/pm"/>'
ALARMS = f'<active-alarm-list xmlns="{OPENROADM}/alarm"/>'
FADED_DBM = -60.0
FIRST_TRANSMIT_DBM = -5.0
STAIRCASE_FEC_MAX_BER = 1e-2
_CHANNEL_TYPES = "common-optical-channel-types"
_OTN_TYPES = "otn-common-types"
_SLOTS_IN_100G = 20
_FLEXO_INTERFACES = {
    (100, "dp-qpsk"): "foic1.4",
    (200, "dp-qpsk"): "foic2.4",
    (200, "dp-qam16"): "foic2.8",
    (300, "dp-qam8"): "foic3.6",
    (400, "dp-qam16"): "foic4.8",
}
_TYPES = {kind: identity for identity, kind in KINDS.items()}
_Layer = tuple[str, object, str]
"""An interface's kind, the end of its name, and its settings."""


def leaf(name: str, value: object) -> str:
    return f"<{name}>{escape(str(value))}</{name}>"


def node(name: str, *children: str, module: str | None = None) -> str:
    namespace = f' xmlns="{OPENROADM}/{module}"' if module else ""
    return f"<{name}{namespace}>{''.join(children)}</{name}>"


def identity(name: str, module: str, value: str) -> str:
    return f'<{name} xmlns:x="{OPENROADM}/{module}">x:{value}</{name}>'


def device(*children: str) -> str:
    # A container may appear only once, however many selectors are named in it.
    content = "".join(sorted(children, key=lambda child: child.startswith("<protection-grps>")))
    return node("org-openroadm-device", content.replace("</protection-grps><protection-grps>", ""), module="device")


def deletion(name: str, content: str) -> str:
    return f'<{name} nc:operation="delete">{content}</{name}>'


def placed(place: tuple[str, str]) -> str:
    return leaf("supporting-circuit-pack-name", place[0]) + leaf("supporting-port", place[1])


def selector(name: str, *children: str) -> str:
    return node("protection-grps", node("odu-sncp-pg", leaf("name", name), *children, module="prot/otn-linear-aps"))


def selector_command(name: str, interface: str, command: str) -> str:
    parts = leaf("protection-group", name), leaf("pg-interface", interface), leaf("switch-command", command)
    return node("odu-sncp-protection-switch", *parts, module="prot/otn-linear-aps")


def nmc_name(port: str, slots: Slots) -> str:
    return f"{port}-nmc-{slots}"


def change_interface(name: str, *children: str) -> str:
    return node("interface", leaf("name", name), *children)


def out_of_service(name: str, kind: str) -> str:
    """With its type, which some devices need in order to judge the `when` statements of its other settings."""
    state = leaf("administrative-state", "outOfService")
    return change_interface(name, identity("type", "interfaces", _TYPES[kind]) if kind in _TYPES else "", state)


def laser(kind: str, *settings: str) -> str:
    """`kind` is `och` or `otsi`."""
    module = "optical-channel-interfaces" if kind == "och" else "optical-channel-tributary-signal-interfaces"
    return node(kind, *settings, module=module)


def equipment_state(pack: str, state: str) -> str:
    return node("circuit-packs", leaf("circuit-pack-name", pack), leaf("equipment-state", state))


def connection(name: str, source: str, destination: str) -> str:
    ends = node("source", leaf("src-if", source)), node("destination", leaf("dst-if", destination))
    return node("roadm-connections", leaf("connection-name", name), leaf("opticalControlMode", "off"), *ends)


def control(name: str, mode: str, target_dbm: float | None = None) -> str:
    target = "" if target_dbm is None else leaf("target-output-power", f"{target_dbm:.2f}")
    return node("roadm-connections", leaf("connection-name", name), leaf("opticalControlMode", mode), target)


def _odu(rate: str, function: str, payload_type: str, *more: str) -> str:
    kind = identity("rate", _OTN_TYPES, rate), identity("odu-function", _OTN_TYPES, function)
    payload = node("opu", leaf("payload-type", payload_type), leaf("exp-payload-type", payload_type))
    return node("odu", *kind, leaf("monitoring-mode", "terminated"), payload, *more, module="otn-odu-interfaces")


def _all_tributary_slots(count: int) -> str:
    slots = (f"{part + 1}.{slot + 1}" for part in range(count) for slot in range(_SLOTS_IN_100G))
    return node("parent-odu-allocation", leaf("trib-port-number", 1), *(leaf("opucn-trib-slots", one) for one in slots))


class NewObject(NamedTuple):
    kind: str
    name: str
    xml: str


class NewInterfaces(NamedTuple):
    """Builds the interfaces of one lightpath on one port. Parents come before their children."""

    is_2_2_1: bool
    port: str
    place: tuple[str, str]
    slots: Slots
    mode: Mode
    description: str

    def on_roadm(self, oms: str | None) -> list[NewObject]:
        """A degree has an OMS interface, and needs a media channel; an add/drop port has neither."""
        mc_name = f"{self.port}-mc-{self.slots}"
        band = leaf("min-freq", self.slots.min_thz), leaf("max-freq", self.slots.max_thz)
        centre = leaf("frequency", self.slots.centre_thz), leaf("width", f"{self.mode.width_ghz:g}")
        mc = self._interface("mc", mc_name, oms, node("mc-ttp", *band, module="media-channel-interfaces"))
        ctp = node("nmc-ctp", *centre, module="network-media-channel-interfaces")
        nmc = self._interface("nmc", nmc_name(self.port, self.slots), oms and mc_name, ctp)
        return [mc, nmc] if oms else [nmc]

    def on_transponder(self, laser_kind: str) -> list[NewObject]:
        """`laser_kind` is `och` or `otsi`."""
        line = self._stack(self._och_layers() if laser_kind == "och" else self._otsi_layers(), None)
        return line + self.on_otu(laser_kind, line[-1].name)

    def on_otu(self, laser_kind: str, otu: str) -> list[NewObject]:
        """The ODUs of one Ethernet client. OpenROADM has no such client of 200G or 300G."""
        count = self.mode.rate_gbps // 100
        if laser_kind == "och":
            return self._stack(
                [("odu", "ODU4", _odu("ODU4", "ODU-TTP-CTP" if self.is_2_2_1 else "ODU-TTP", "07"))], otu
            )
        layers: list[_Layer] = [("odu", f"ODUC{count}", _odu("ODUCn", "ODU-TTP", "22", leaf("oducn-n-rate", count)))]
        if count == 1:
            layers.append(("odu", "ODU4", _odu("ODU4", "ODU-TTP-CTP", "07", _all_tributary_slots(count))))
        elif count == 4:
            client = identity("oduflex-cbr-service", _OTN_TYPES, "ODUflex-cbr-400G"), _all_tributary_slots(count)
            layers.append(("odu", "ODUFLEX", _odu("ODUflex-cbr", "ODU-TTP-CTP", "32", *client)))
        return self._stack(layers, otu)

    def _stack(self, layers: list[_Layer], parent: str | None) -> list[NewObject]:
        made: list[NewObject] = []
        for kind, suffix, settings in layers:
            made.append(self._interface(kind, f"{self.port}-{suffix}", made[-1].name if made else parent, settings))
        return made

    def _och_layers(self) -> list[_Layer]:
        rate = identity("rate", "common-types" if self.is_2_2_1 else _CHANNEL_TYPES, f"R{self.mode.rate_gbps}G")
        otu = node("otu", identity("rate", _OTN_TYPES, "OTU4"), self._fec(), module="otn-otu-interfaces")
        return [
            ("och", self.slots, laser("och", rate if self.mode.rate_gbps in (100, 200) else "", self._tuning())),
            ("otu", "OTU" if self.is_2_2_1 else "OTU4", otu),
        ]

    def _otsi_layers(self) -> list[_Layer]:
        """One carrier, which holds a FlexO instance for each 100G."""
        count, rate = self.mode.rate_gbps // 100, f"R{self.mode.rate_gbps}G-otsi"
        settings = [leaf("provision-mode", "explicit"), identity("otsi-rate", _CHANNEL_TYPES, rate)]
        if flexo := _FLEXO_INTERFACES.get((self.mode.rate_gbps, self.mode.modulation)):
            instances = (leaf("iid", number) for number in range(1, count + 1))
            settings.append(node("flexo", identity("foic-type", _CHANNEL_TYPES, flexo), *instances))
        group = identity("group-rate", _CHANNEL_TYPES, rate), leaf("group-id", 1)
        otu = identity("rate", _OTN_TYPES, "OTUCn"), leaf("otucn-n-rate", count)
        return [
            ("otsi", self.slots, laser("otsi", *settings, self._tuning(), self._fec())),
            (
                "otsi-group",
                f"OTSIGROUP-{self.mode.rate_gbps}G",
                node("otsi-group", *group, module="otsi-group-interfaces"),
            ),
            ("otu", f"OTUC{count}", node("otu", *otu, module="otn-otu-interfaces")),
        ]

    def _tuning(self) -> str:
        power = leaf("transmit-power", f"{FIRST_TRANSMIT_DBM:.2f}")
        return leaf("frequency", self.slots.centre_thz) + leaf("modulation-format", self.mode.modulation) + power

    def _fec(self) -> str:
        name = "ofec" if self.mode.fec_limit_ber > STAIRCASE_FEC_MAX_BER else "scfec"
        return leaf("fec", "scfec") if self.is_2_2_1 else identity("fec", "common-types", name)

    def _interface(self, kind: str, name: str, parent: str | None, settings: str) -> NewObject:
        parent_leaf = "supporting-interface" if self.is_2_2_1 else "supporting-interface-list"
        xml = change_interface(
            name,
            leaf("description", self.description),
            identity("type", "interfaces", _TYPES[kind]),
            leaf("administrative-state", "inService"),
            placed(self.place),
            leaf(parent_leaf, parent) if parent else "",
            settings,
        )
        return NewObject(kind, name, xml)
