"""The measurements of OpenConfig terminal devices and amplifiers. Every one of them is optional."""

import re
from collections.abc import Iterator, Mapping

from forelight.netconf.gauges import ALARMED, CORRECTED, UNCORRECTABLE, Dialect, Gauge, Position
from forelight.netconf.openconfig_lines import optic_parts
from forelight.netconf.ports import Resource
from forelight.netconf.xml import AMPLIFIER, PLATFORM, SYSTEM, TERMINAL_DEVICE, TRANSCEIVER, Element, text_at

_FIELDS = {
    "osnr/instant": "osnr_db",
    "pre-fec-ber/instant": "pre_fec_ber",
    "q-value/instant": "q_db",
    "esnr/instant": "esnr_db",
    "input-power/instant": "rx_power_dbm",
    "input-power-total/instant": "rx_power_dbm",
    "output-power/instant": "tx_power_dbm",
    "output-power-total/instant": "tx_power_dbm",
    "laser-bias-current/instant": "laser_current_ma",
    "sop-roc/instant": "sop_rate_krad_s",
    "fec-corrected-bits": CORRECTED,
    "fec-uncorrectable-blocks": UNCORRECTABLE,
}
_OF_A_PLUGGABLE = {path: field for path, field in _FIELDS.items() if "power" in path or "laser" in path}
"""A transceiver's own BER and counters may be those of its host's side."""
_NO_SIGNAL = re.compile(r"(?i)(?<![a-z])(?:rx.?)?lo[sf](?![a-z])|loss.of.(?:signal|frame|light)")
_OTHER_SIDE = re.compile(r"(?i)(?<![a-z])(?:tx|transmit|host|client|remote|far.end)")
_ASSIGNMENT = "logical-channel-assignments/assignment/state/optical-channel"
_LINES = "{*}components/{*}component[{*}optical-channel]"
NAMING_LEAVES = frozenset(
    ("name", "parent", "line-port", "optical-channel", "associated-optical-channel", "resource", "type-id", "text")
)
"""All whose text decides which gauges there are, and of what."""


def _gauges(data: Element, _extensions: Mapping[str, str], position: Position) -> Iterator[Gauge]:
    lines = {text_at(one, "name") for one in data.iterfind(_LINES)}
    optics = {name: parts for name, parts in optic_parts(data).items() if name in lines}
    for fields, states in ((_FIELDS, _states(data)), (_OF_A_PLUGGABLE, _optic_states(optics))):
        for resource, rank, state in states:
            for path, field in fields.items():
                if text := text_at(state, path):
                    yield Gauge(resource, field, position(text), rank=(rank,))
    dark = set(without_signal(data))
    for line, names in names_of_lines(data).items() if dark else ():
        if dark & names:
            yield Gauge(Resource(line), ALARMED, position("1"))


def names_of_lines(data: Element) -> dict[str, set[str]]:
    """For each optical channel, the components that an alarm about it may name."""
    optics = {name: text_at(optic, "name") for name, (optic, _) in optic_parts(data).items()}
    lines = ((text_at(one, "name"), one) for one in data.iterfind(_LINES))
    return {
        name: {name, optics.get(name, name), text_at(line, "optical-channel/state/line-port") or name}
        for name, line in lines
    }


def _optic_states(optics: Mapping[str, tuple[Element, Element | None]]) -> Iterator[tuple[Resource, int, Element]]:
    for name, (optic, lane) in optics.items():
        for rank, holder in enumerate((lane, optic.find("{*}transceiver")), start=3):
            for state in () if holder is None else holder.iterfind("{*}state"):
                yield Resource(name), rank, state


def without_signal(data: Element) -> Iterator[str]:
    """The components that an alarm says have lost their incoming signal. It gives a name, or a path with one."""
    for alarm in data.iterfind("{*}system/{*}alarms/{*}alarm/{*}state"):
        kind, resource = text_at(alarm, "type-id").rpartition(":")[2], text_at(alarm, "resource")
        if _NO_SIGNAL.search(kind) and not _OTHER_SIDE.search(f"{kind} {text_at(alarm, 'text')}"):
            key = re.search(r"name=['\"]?(.*?)['\"]?\]", resource)
            yield key[1] if key else resource


def _states(data: Element) -> Iterator[tuple[Resource, int, Element]]:
    for component in data.iterfind("{*}components/{*}component"):
        for state in component.iterfind("{*}optical-channel/{*}state"):
            yield Resource(text_at(component, "name")), 0, state
    for channel in data.iterfind("{*}terminal-device/{*}logical-channels/{*}channel"):
        # Only a channel that is mapped straight onto light measures the line; the others are its clients.
        if optical_channel := text_at(channel, _ASSIGNMENT):
            for rank, layer in enumerate(("otn", "ethernet"), start=1):
                for state in channel.iterfind(f"{{*}}{layer}/{{*}}state"):
                    yield Resource(optical_channel), rank, state
    for amplifier in data.iterfind("{*}optical-amplifier/{*}amplifiers/{*}amplifier"):
        for state in amplifier.iterfind("{*}state"):
            yield Resource(text_at(amplifier, "name"), is_one_way=True), 0, state


DIALECT = Dialect(
    # Whole `state` containers: a device may refuse a filter that names a leaf newer than its model.
    filters={
        TERMINAL_DEVICE: (
            f'<components xmlns="{PLATFORM}"><component><name/>'
            f'<optical-channel xmlns="{TERMINAL_DEVICE}"><state/></optical-channel></component></components>'
            f'<terminal-device xmlns="{TERMINAL_DEVICE}"><logical-channels><channel><index/>'
            "<otn><state/></otn><ethernet><state/></ethernet>"
            "<logical-channel-assignments><assignment><index/><state/></assignment></logical-channel-assignments>"
            "</channel></logical-channels></terminal-device>"
        ),
        TRANSCEIVER: (
            f'<components xmlns="{PLATFORM}"><component><name/><state><parent/></state>'
            f'<transceiver xmlns="{TRANSCEIVER}"><state/><physical-channels/></transceiver></component></components>'
        ),
        f"{SYSTEM}?": f'<system xmlns="{SYSTEM}"><alarms/></system>',
        AMPLIFIER: f'<optical-amplifier xmlns="{AMPLIFIER}"><amplifiers/></optical-amplifier>',
    },
    # Every number but those that are names, by the end of their tag or by an attribute in it,
    # and those that follow a comment or CDATA, which may be only the end of a number.
    numbers=re.compile(
        rb">(?=[-+0-9])(?<!name>)(?<![-?\]\x22\x27\s]>)(?<!optical-channel>)"
        rb"(?<!parent>)(?<!resource>)(?<!line-port>)([-+.0-9eE]+)(?=</)"
    ),
    gauges=_gauges,
    has_port_map=False,
)
