"""The measurements in OpenROADM's `current-pm-list`, from release 2.2.1 on."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from forelight.netconf.gauges import CORRECTED, COUNTERS, UNCORRECTABLE, Dialect, Entries, Gauge, Position
from forelight.netconf.ports import Port, Resource
from forelight.netconf.xml import PM, Element, leaves, number

# Of two types for one field, the first is preferred. The advertised revision plays no part: devices backport names.
# `bitErrorRate` is missing on purpose: the model does not say on which side of the FEC it is counted.
_FIELDS = {
    "opticalSignalNoiseRatio": "osnr_db",
    "preFECbitErrorRate": "pre_fec_ber",
    "opticalPowerInput": "rx_power_dbm",
    "totalOpticalPowerInput": "rx_power_dbm",
    "opticalPowerOutput": "tx_power_dbm",
    "laserBiasCurrent": "laser_current_ma",
    "preFECCorrectedErrors": CORRECTED,
    "FECUncorrectableBlocks": UNCORRECTABLE,
    "fecUncorrectedCodewords": UNCORRECTABLE,
}
_TYPE_RANKS = {name: rank for rank, name in enumerate(_FIELDS)}
_SENT_FIELDS = ("tx_power_dbm", "laser_current_ma")
_GRANULARITY_RANKS = {"notApplicable": 0, "15min": 1, "24Hour": 2}
_KEY = re.compile(r"""([\w.-]{1,64})\s*=\s*(?:'([^']*)'|"([^"]*)")""")
_INTERFACE = re.compile(r"[/:]interface\s*\[")


def output_power_dbm(data: Element, interface: str) -> float | None:
    """The live value, if the device has one that it trusts."""
    texts: list[str] = []

    def position(text: str) -> int:
        texts.append(text)
        return len(texts) - 1

    for gauge in _gauges(data, {}, position):
        if (gauge.resource.name, gauge.field) == (interface, "tx_power_dbm") and not (gauge.is_binned or gauge.suspect):
            return number(texts[gauge.value_at])
    return None


def _gauges(data: Element, extensions: Mapping[str, str], position: Position) -> Iterator[Gauge]:
    for element in data.iterfind("{*}current-pm-list/{*}current-pm-entry"):
        entry = leaves(element)
        resource = _resource(entry.get("pm-resource-instance", ""))
        retrieved_at = position(entry["retrieval-time"]) if "retrieval-time" in entry else None
        for pm_element in element.iterfind("{*}current-pm"):
            pm = leaves(pm_element)
            name = pm.get("extension" if pm.get("type") == "vendorExtension" else "type", "")
            field = extensions.get(name) or _FIELDS.get(pm.get("type", ""))
            wanted, opposite = ("tx", "rx") if field in _SENT_FIELDS else ("rx", "tx")
            if field is None or pm.get("location") == "farEnd" or pm.get("direction") == opposite:
                continue
            type_rank = -1 if name in extensions else _TYPE_RANKS[name]
            for measurement in map(leaves, pm_element.iterfind("{*}measurement")):
                granularity = _GRANULARITY_RANKS.get(measurement.get("granularity", ""))
                # A day's bin says nothing of the level now, but its counter rises as any other does.
                if granularity is None or (granularity == _GRANULARITY_RANKS["24Hour"] and field not in COUNTERS):
                    continue
                # Release 7.1 says when the bins began for the entry, and later ones for each measurement.
                started = measurement.get("start-time") or entry.get("start-time")
                yield Gauge(
                    resource,
                    field,
                    position(measurement.get("pmParameterValue", "")),
                    retrieved_at=retrieved_at,
                    started_at=position(started) if started else None,
                    is_binned=granularity > 0,
                    rank=(granularity, type_rank, pm.get("location") != "nearEnd", pm.get("direction") != wanted),
                    suspect=measurement.get("validity") == "suspect",
                )


@lru_cache(maxsize=4096)
def _resource(instance: str) -> Resource:
    """From an instance-identifier, whose prefixes and quotes differ between devices."""
    keys = {name: single or double for name, single, double in _KEY.findall(instance)}
    if "name" in keys and _INTERFACE.search(instance):
        return Resource(keys["name"], is_interface=True)
    if "port-name" in keys and "circuit-pack-name" in keys:
        return Resource.of_port(Port(keys["circuit-pack-name"], keys["port-name"]))
    if "amp-number" in keys:
        return Resource.of_amplifier(keys["amp-number"])
    return Resource("/".join(keys.values()) or instance)


DIALECT = Dialect(
    filters={"//org/openroadm/": f'<current-pm-list xmlns="{PM}"/>'},
    numbers=re.compile(rb"e>(?=[-+0-9])(?:(?<=Value>)|(?<=-time>))([-+.:0-9TZeE]+)(?=</)"),
    gauges=_gauges,
    has_port_map=True,
    entries=Entries(
        tag=b"current-pm-entry",
        name=re.compile(rb"""<pm-resource-instance(?: xmlns:\w+="[^"<>]*")*>([ -%'-;=?-~]*)</"""),
        resource=_resource,
    ),
)
