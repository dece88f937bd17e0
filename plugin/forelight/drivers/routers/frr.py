"""A router that runs FRR, such as SONiC or plain Linux, through `vtysh` in a shell.

It reads the text tables, which have changed less between FRR's releases than its JSON has. A drain changes only the
running configuration.
"""

import re
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from forelight.errors import RefusedError
from forelight.restoration.drains.role import DRAINED_ISIS, DRAINED_OSPF, InterfaceState, Metric, MetricChange
from forelight.schema import printable
from forelight.ssh.shell import Outcome

DEFAULT_METRIC = 10
Run = Callable[[str], Outcome]
_LEVELS = ("isis metric level-2", "isis metric level-1")
_COSTS = {"ip ospf cost": "show ip ospf interface", "ipv6 ospf6 cost": "show ipv6 ospf6 interface"}
"""Each setting, and the table with its default value."""
_NEIGHBOURS = {
    "show isis neighbor": r"\s{name}(?:\s+|(?<=\S{{12}}))[123]\s+Up\b",  # A long name runs into the next column.
    "show ip ospf neighbor": r"\sFull/.*\s{name}:",
    "show ipv6 ospf6 neighbor": r"\sFull/.*\s{name}\[",
}
_CONFIGS = tuple(f"show running-config {daemon}" for daemon in ("isisd", "ospfd", "ospf6d"))
# Of the configuration, only these lines leave the router, so its passwords do not.
_WANTED_LINES = (
    r"^[^ ]*# show |^interface |^exit|^ (isis (metric|circuit-type)|ip(v6)? (router isis|ospf6? (cost|area))) "
)
# From its input, vtysh goes on after a command for a daemon that does not run. It repeats each after its prompt.
_READ_IGP = (
    f"printf '%s\\n' {shlex.join([*_NEIGHBOURS, *_COSTS.values(), *_CONFIGS])} | TERM=dumb VTYSH_PAGER=cat vtysh 2>&1"
    f" | sed -E '/# {_CONFIGS[0]}/,$ {{ /{_WANTED_LINES}/!d; }}'"
)
# On SONiC, the kernel counts only the packets that reach the CPU, and the switch chip's counters are in a database.
_READ_COUNTERS = """
if [ -e /etc/sonic/sonic_version.yml ]; then
  count() { sonic-db-cli COUNTERS_DB HGET "COUNTERS:$port" "SAI_PORT_STAT_IF_$1"; }
  for name; do
    port=$(sonic-db-cli COUNTERS_DB HGET COUNTERS_PORT_NAME_MAP "$name")
    speed=$(sonic-db-cli APPL_DB HGET "PORT_TABLE:$name" speed)
    [ -e "/sys/class/net/$name" ] || continue
    echo "counted $name $(count OUT_OCTETS) $(count IN_OCTETS) $(count IN_ERRORS) $speed"
  done
else
  for name; do
    cd "/sys/class/net/$name/statistics" 2>/dev/null || continue
    echo counted "$name" $(cat tx_bytes rx_bytes rx_errors ../speed 2>/dev/null)
  done
fi
"""


class FrrRouter:
    def __init__(self, name: str, run: Run, write: Run, gate: Callable[[], None]) -> None:
        self._name, self._run, self._write, self._gate = name, run, write, gate

    def read(self, interfaces: Collection[str]) -> dict[str, InterfaceState]:
        # The counters come last, so that their time is close to that of the reply.
        output = self._run(
            f"{_READ_IGP}; echo '# show counters'; set -- {shlex.join(interfaces)}{_READ_COUNTERS}"
        ).output
        now_s, (greeting, *parts) = time.monotonic(), re.split(r"(?m)^\S*# (show .*)$", output)
        tables = dict(zip(parts[::2], parts[1::2], strict=True))
        if not tables.keys() >= {*_NEIGHBOURS, *_CONFIGS}:
            raise RefusedError(f"{self._name}: vtysh does not answer: {printable(greeting)}")
        settings, states = _settings("".join(map(tables.__getitem__, _CONFIGS))), {}
        for name, numbers in re.findall(r"(?m)^counted (\S+)(.*)$", tables.get("show counters", "")):
            counts = re.fullmatch(r" ([0-9]+) ([0-9]+) ([0-9]+)(?: (-?[0-9]+))? *", numbers)
            patterns = ((pattern.format(name=re.escape(name)), table) for table, pattern in _NEIGHBOURS.items())
            states[name] = InterfaceState(
                metrics=dict(_metrics(name, settings[name], tables)),
                is_adjacent=any(re.search(pattern, tables[table]) for pattern, table in patterns),
                speed_bps=int(counts[4]) * 1e6 if counts and int(counts[4] or 0) > 0 else None,
                octets=(int(counts[1]), int(counts[2])) if counts else None,
                errors=int(counts[3]) if counts else 0,
                counted_s=now_s,
            )
        return states

    def replace_metrics(self, changes: Sequence[MetricChange]) -> None:
        """FRR has no lock, so someone else's change in the one round trip between the read and the write is missed."""
        self._gate()
        states, commands = self.read({change.interface for change in changes}), []
        for change in (change for change in changes if change.is_due(states)):
            setting = f"no {change.setting}" if change.wanted is None else f"{change.setting} {change.wanted}"
            commands += [f"interface {change.interface}", setting, "exit"]
        if commands:
            self._gate()
            words = (word for command in ("configure terminal", *commands) for word in ("-c", command))
            status, output = self._write(f"vtysh {shlex.join(words)}")
            if status:
                raise RefusedError(f"{self._name} refused the metric: {printable(output)}")


def _settings(config: str) -> defaultdict[str, str]:
    """The lines of each interface."""
    lines: defaultdict[str, str] = defaultdict(str)
    for name, own in re.findall(r"(?m)^interface (\S+).*\n((?: .*\n)*)", config):
        lines[name] += own
    return lines


def _metrics(name: str, settings: str, tables: dict[str, str]) -> Iterator[tuple[str, Metric]]:
    """A link that is down may show in no table, so what is configured counts first."""

    def configured(*commands: str) -> int | None:
        found = re.search(rf"(?m)^ (?:{'|'.join(commands)}) ([0-9]+)$", settings)
        return int(found[1]) if found else None

    is_level_1 = " isis circuit-type level-1\n" in settings
    for level in _LEVELS[:: -1 if is_level_1 else 1] if " router isis " in settings else ():
        # FRR shows the default of one level once the other has been set, so it is no different from a setting.
        metric = configured(level, "isis metric") or DEFAULT_METRIC
        yield level, Metric(metric, metric, DRAINED_ISIS)
    for setting, table in _COSTS.items():
        shown = re.search(rf"(?m)^{re.escape(name)} is .*\n(?: .*\n)*? .*\bCost:? ([0-9]+)", tables.get(table, ""))
        if (cost := configured(setting)) or shown or f" {setting.removesuffix('cost')}area " in settings:
            yield setting, Metric(cost, cost or (int(shown[1]) if shown else DEFAULT_METRIC), DRAINED_OSPF)
