"""How the OpenROADM releases differ."""

import re
import zlib
from typing import NamedTuple

ROOT = "http://org/openroadm/"
DEVICE = ROOT + "device"
PROTECTION = ROOT + "prot/otn-linear-aps"
CAPABILITY = ROOT + "port-capability"
PM = ROOT + "pm"
ALARM = ROOT + "alarm"

CONTAINERS = {
    "ots": ("opticalTransport", "optical-transport-interfaces"),
    "mc-ttp": ("mediaChannelTrailTerminationPoint", "media-channel-interfaces"),
    "nmc-ctp": ("networkMediaChannelConnectionTerminationPoint", "network-media-channel-interfaces"),
    "och": ("opticalChannel", "optical-channel-interfaces"),
    "otsi": ("otsi", "optical-channel-tributary-signal-interfaces"),
    "otsi-group": ("otsi-group", "otsi-group-interfaces"),
    "otu": ("otnOtu", "otn-otu-interfaces"),
    "odu": ("otnOdu", "otn-odu-interfaces"),
    "ethernet": ("ethernetCsmacd", "ethernet-interfaces"),
}
"""The interface type and the module of each container that augments an interface."""


class Release(NamedTuple):
    name: str
    version: str
    revision: str
    interfaces_revision: str
    parent_leaf: str = "supporting-interface-list"
    otu_suffix: str = "OTU4"
    rate_module: str = "common-optical-channel-types"
    longest_node_id: int = 63

    @property
    def has_otsi(self) -> bool:
        return self.name != "2.2.1"

    @property
    def modules(self) -> tuple[str, ...]:
        augments = (path for name, (_, path) in CONTAINERS.items() if self.has_otsi or not name.startswith("otsi"))
        revisions = dict.fromkeys(("device", "pm", "alarm", "prot/otn-linear-aps", *augments), self.revision)
        revisions["port-capability"] = self.revision
        revisions["interfaces"] = self.interfaces_revision
        return tuple(
            f"{ROOT}{path}?module=org-openroadm-{path.replace('/', '-').replace('channel-tributary', 'tributary')}"
            f"&revision={revision}"
            for path, revision in revisions.items()
        )

    def node_id(self, device: str) -> str:
        """The device's name, made to fit the schema's pattern and length."""
        plain = re.sub(r"[^A-Za-z0-9]+", "-", device).strip("-")
        if plain == device and len(plain) <= self.longest_node_id:
            return plain if len(plain) >= 7 else f"{plain}-node"
        return f"{plain[: self.longest_node_id - 7]}-{zlib.crc32(device.encode()) & 0xFFFFFF:06x}"


RELEASES = {
    release.name: release
    for release in (
        Release("18.0", "18.0.0", "2025-09-26", "2022-09-30"),
        Release("7.1", "7.1", "2020-05-29", "2019-11-29"),
        Release("2.2.1", "2.2.1", "2018-10-19", "2017-06-26", "supporting-interface", "OTU", "common-types", 20),
    )
}
