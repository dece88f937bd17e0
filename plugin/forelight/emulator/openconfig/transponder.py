"""An OpenConfig terminal device. Each line port is an optical channel, a port and one logical channel."""

from collections.abc import Iterator, Mapping
from math import log10
from statistics import NormalDist
from typing import ClassVar

from forelight.emulator.datastore import Branch, Changes
from forelight.emulator.openconfig.model import (
    COMPONENT,
    COMPONENTS,
    PLATFORM,
    PLATFORM_MODULE,
    ROOT,
    TRANSPORT_TYPES,
    Leaves,
    OpenConfigModel,
    configured,
    gauges,
    identity,
    module,
    stated,
)
from forelight.emulator.optics import Optics
from forelight.emulator.transceiver import Transceiver
from forelight.emulator.xmltree import Node
from forelight.network.spectrum import Slots

TERMINAL = ROOT + "terminal-device"
LINE_COMMON = ROOT + "transport-line-common"
TERMINAL_MODULE = module("terminal-device", "terminal-device", "2026-01-14")
_CHANNELS = Branch(TERMINAL, "logical-channels", (Branch(TERMINAL, "channel"),))

Measured = dict[str, list[Node]]


def optical_channel(number: int) -> str:
    return f"OCH-1-{number}"


def port_of(channel: str) -> str:
    return channel.replace("OCH", "LINE")


class TerminalDevice(OpenConfigModel):
    modules: tuple[str, ...] = (
        PLATFORM_MODULE,
        TERMINAL_MODULE,
        module("transport-line-common", "transport-line-common", "2019-06-03"),
    )
    settable: ClassVar[Leaves] = {
        "frequency": r"19[1-6]\d{6}",
        "target-output-power": r"[-+]?\d{1,2}(\.\d{1,2})?",
        "admin-state": "ENABLED|DISABLED|MAINT",
        "description": ".*",
    }
    roots: ClassVar[tuple[Branch, ...]] = (COMPONENTS, Branch(TERMINAL, "terminal-device", (_CHANNELS,)))

    def __init__(self, optics: Optics, line_ports: Mapping[str, Transceiver]) -> None:
        self._optics, self._line_ports = optics, line_ports
        self.sample_s = 0.0
        self._by_index = {str(index): name for index, name in enumerate(line_ports, 1)}
        self._measured: dict[str, tuple[float, Measured]] = {}
        entries = (entry for index, name in self._by_index.items() for entry in self._equipment(index, name))
        super().__init__(optics.timeline, self.roots, entries)

    def light(self, name: str, slots: Slots) -> None:
        self.set(channel_entry(name, {"frequency": str(round(slots.centre_thz * 1e6))}))
        self.enable(name, True)

    def enable(self, name: str, is_enabled: bool) -> None:
        self.set(self._switch(name, is_enabled))

    def clear(self, name: str) -> None:
        """As it was before any service used it."""
        self.enable(name, False)
        index = next(index for index, channel in self._by_index.items() if channel == name)
        self.changed(self.store.apply({("channel", index): logical_entry(index, name)}))

    def changed(self, before: Changes) -> None:
        for index, name in self._by_index.items():
            if before.keys() & {(COMPONENT, name), (COMPONENT, port_of(name)), ("channel", index)}:
                self._follow(index, name)

    def restart(self) -> None:
        for port in self._line_ports.values():
            port.reset_counters()

    def with_state(self, entry: Node) -> Node:
        name = self._by_index[entry.get("index")] if entry.name == "channel" else entry.get("name")
        if name not in self._line_ports:
            return stated(entry, {"optical-port": [_kind(LINE_COMMON, "optical-port-type", "TERMINAL_LINE")]})
        measured = self._sample(name)
        otn = Node(TERMINAL, "otn", "", (Node(TERMINAL, "state", "", tuple(measured["otn"])),))
        return stated(entry.with_leaves({}, otn) if entry.name == "channel" else entry, measured)

    def _follow(self, index: str, name: str) -> None:
        port, channel = self._line_ports[name], self._entry(COMPONENT, name)
        frequency_mhz = int(channel.get("optical-channel", "config", "frequency") or 0)
        port.transmit_dbm = float(channel.get("optical-channel", "config", "target-output-power") or 0)
        port.is_framed = self._entry("channel", index).get("config", "admin-state") == "ENABLED"
        self._optics.tune(port, frequency_mhz if frequency_mhz and self._is_on(name) else None)

    def _is_on(self, name: str) -> bool:
        return self._entry(COMPONENT, port_of(name)).get("port", "optical-port", "config", "admin-state") == "ENABLED"

    def _switch(self, name: str, is_on: bool) -> Node:
        optical = configured(LINE_COMMON, "optical-port", {"admin-state": "ENABLED" if is_on else "DISABLED"})
        return configured(PLATFORM, COMPONENT, {"name": port_of(name)}, Node(PLATFORM, "port", "", (optical,)))

    def _equipment(self, index: str, name: str) -> Iterator[Node]:
        yield channel_entry(name, {"frequency": "193100000", "target-output-power": "0.00", "line-port": port_of(name)})
        yield self._switch(name, is_on=False)
        yield logical_entry(index, name)

    def _sample(self, name: str) -> Measured:
        now_s, refresh_s = self._timeline.now_s, max(self.habits.refresh_s, self.sample_s)
        moment = now_s // refresh_s if refresh_s else now_s
        if not refresh_s or self._measured.get(name, (None,))[0] != moment:
            self._measured[name] = moment, self._measure(self._line_ports[name])
        return self._measured[name][1]

    def _measure(self, port: Transceiver) -> Measured:
        """What goes into the state of each container."""
        seen = port.measure()
        optical = {
            "input-power": f"{seen.rx_power_dbm:.2f}",
            "output-power": f"{seen.tx_power_dbm:.2f}",
            "laser-bias-current": f"{seen.laser_current_ma:.2f}",
            "osnr": f"{seen.osnr_db or 0:.2f}",
        }
        quality = {}
        if (ber := seen.pre_fec_ber) is not None:
            q_db = 20 * log10(-NormalDist().inv_cdf(min(ber, 0.49))) if 0 < ber < 0.5 else 0
            quality = {"pre-fec-ber": f"{ber:.18f}", "q-value": f"{q_db:.2f}"}
        blocks = Node(TERMINAL, "fec-uncorrectable-blocks", str(int(port.counters(self.habits.counter_refresh_s)[1])))
        return {
            COMPONENT: [_kind(PLATFORM, "type", "OPTICAL_CHANNEL")],
            "optical-channel": gauges(TERMINAL, optical),
            "otn": [*gauges(TERMINAL, quality), blocks],
        }


def _kind(namespace: str, leaf: str, value: str) -> Node:
    return identity(namespace, leaf, TRANSPORT_TYPES, value)


def channel_entry(name: str, settings: Leaves) -> Node:
    return configured(PLATFORM, COMPONENT, {"name": name}, configured(TERMINAL, "optical-channel", settings))


def logical_entry(index: str, name: str) -> Node:
    onto = {"index": "1", "assignment-type": "OPTICAL_CHANNEL", "optical-channel": name}
    assignments = Node(TERMINAL, "logical-channel-assignments", "", (configured(TERMINAL, "assignment", onto),))
    settings = {"index": index, "description": f"line {index}", "admin-state": "ENABLED"}
    channel = configured(TERMINAL, "channel", settings, assignments)
    key, config, *rest = channel.children
    config = config.with_leaves({}, _kind(TERMINAL, "logical-channel-type", "PROT_OTN"))
    return channel._replace(children=(key, config, *rest))
