"""A host of ZR optics. Each is a transceiver with an optical channel: no line port, no OSNR, and slow samples."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from forelight.emulator.openconfig.model import (
    COMPONENT,
    KEYS,
    PLATFORM,
    PLATFORM_MODULE,
    ROOT,
    Leaves,
    configured,
    gauges,
    identity,
    module,
    stated,
)
from forelight.emulator.openconfig.transponder import (
    TERMINAL,
    TERMINAL_MODULE,
    Measured,
    TerminalDevice,
    channel_entry,
    logical_entry,
    port_of,
)
from forelight.emulator.optics import Optics
from forelight.emulator.transceiver import SignalCondition, Transceiver
from forelight.emulator.xmltree import Node, filtered, names

TRANSCEIVER, SYSTEM = PLATFORM + "/transceiver", ROOT + "system"
_POWERS = ("input-power", "output-power", "laser-bias-current")
_ESNR_OVER_Q_DB = 7.0  # as in 16QAM


class Pluggables(TerminalDevice):
    """A laser is on while its transceiver and its logical channel are both enabled."""

    modules: tuple[str, ...] = (
        PLATFORM_MODULE,
        TERMINAL_MODULE,
        module("platform/transceiver", "platform-transceiver", "2026-03-25"),
        module("system", "system", "2026-03-31"),
    )
    settable: ClassVar[Leaves] = {
        **TerminalDevice.settable,
        "target-output-power": r"-((9|13)(\.00?)?|(9|1[0-2])(\.\d\d?)?)",
        "enabled": "true|false",
    }

    def __init__(self, optics: Optics, line_ports: Mapping[str, Transceiver], sample_s: float) -> None:
        super().__init__(optics, line_ports)
        self.sample_s = sample_s
        self._channel_in = {port_of(name): name for name in line_ports}

    def with_state(self, entry: Node) -> Node:
        if (name := self._channel_in.get(entry.get("name"))) is None:
            return super().with_state(entry)
        return stated(entry, {"channel": self._sample(name)["physical-channel"]})

    def state(self, patterns: Sequence[Node] | None) -> str:
        own = [pattern for pattern in patterns or () if names(pattern, SYSTEM, "system")]
        dark = [name for name, port in self._line_ports.items() if port.condition is SignalCondition.DARK]
        if not dark or (patterns is not None and not own):
            return ""
        tree = Node(SYSTEM, "system", "", (Node(SYSTEM, "alarms", "", tuple(map(_alarm, dark))),))
        chosen = filtered(tree, own, KEYS) if own else tree
        return chosen.xml() if chosen else ""

    def _equipment(self, index: str, name: str) -> Iterator[Node]:
        yield channel_entry(name, {"frequency": "193100000", "target-output-power": "-10.00"})
        yield self._switch(name, is_on=False)
        yield logical_entry(index, name)

    def _switch(self, name: str, is_on: bool) -> Node:
        lane = configured(TRANSCEIVER, "channel", {"index": "0", "associated-optical-channel": name})
        lanes = Node(TRANSCEIVER, "physical-channels", "", (lane,))
        optic = configured(TRANSCEIVER, "transceiver", {"enabled": str(is_on).lower()}, lanes)
        return configured(PLATFORM, COMPONENT, {"name": port_of(name)}, optic)

    def _is_on(self, name: str) -> bool:
        is_powered = self._entry(COMPONENT, port_of(name)).get("transceiver", "config", "enabled") == "true"
        return is_powered and self._line_ports[name].is_framed

    def _measure(self, port: Transceiver) -> Measured:
        """Without lock, all that tells of quality reads 0."""
        measured = super()._measure(port)
        shown = {node.name: node.get("instant") for node in (*measured["optical-channel"], *measured["otn"])}
        q_db = float(shown.get("q-value") or 0)
        quality = {"pre-fec-ber": shown.get("pre-fec-ber", "0.0"), "q-value": f"{q_db:.2f}"}
        quality["esnr"] = f"{q_db and q_db + _ESNR_OVER_Q_DB:.2f}"
        return measured | {
            "optical-channel": [],
            "physical-channel": gauges(TRANSCEIVER, {name: shown[name] for name in _POWERS}),
            "otn": [*gauges(TERMINAL, quality), measured["otn"][-1]],
        }


def _alarm(channel: str) -> Node:
    facts = {"id": f"LOS {channel}", "resource": port_of(channel), "text": "Rx loss of signal"}
    state = Node(SYSTEM, "state").with_leaves(facts, identity(SYSTEM, "type-id", ROOT + "alarms/types", "LOS"))
    return Node(SYSTEM, "alarm").with_leaves({"id": facts["id"]}, state)
