"""An OpenConfig in-line amplifier site: one amplifier for each direction."""

from collections.abc import Mapping

from forelight.emulator.datastore import Branch
from forelight.emulator.openconfig.model import ROOT, OpenConfigModel, configured, gauges, module, stated
from forelight.emulator.span_end import SpanEnd
from forelight.emulator.timeline import Timeline
from forelight.emulator.xmltree import Node

AMPLIFIER = ROOT + "optical-amplfier"  # Misspelt in the standard.


def ingress_port(amplifier: str) -> str:
    return f"{amplifier}-IN"


class Amplifiers(OpenConfigModel):
    modules = (module("optical-amplfier", "optical-amplifier", "2019-12-06"),)

    def __init__(self, timeline: Timeline, inputs: Mapping[str, SpanEnd]) -> None:
        """Each of the two listens at its own span end, and sends from the other's."""
        self._ends = dict(zip(inputs, zip(inputs.values(), reversed([*inputs.values()]), strict=True), strict=True))
        listed = Branch(AMPLIFIER, "amplifiers", (Branch(AMPLIFIER, "amplifier"),))
        entries = (configured(AMPLIFIER, "amplifier", {"name": name, "enabled": "true"}) for name in inputs)
        super().__init__(timeline, (Branch(AMPLIFIER, "optical-amplifier", (listed,)),), entries)

    def with_state(self, entry: Node) -> Node:
        name = entry.get("name")
        before, after = (end.powers_dbm(self._timeline.now_s) for end in self._ends[name])
        ports = Node(AMPLIFIER, "ingress-port", ingress_port(name)), Node(AMPLIFIER, "egress-port", f"{name}-OUT")
        values = {"input-power-total": f"{before[0]:.2f}", "output-power-total": f"{after[1]:.2f}"}
        return stated(entry, {"amplifier": [*ports, *gauges(AMPLIFIER, values)]})
