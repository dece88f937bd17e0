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
from forelight.restoration.drains.role import (
    BUNDLED,
    DRAINED_ISIS,
    DRAINED_OSPF,
    InterfaceState,
    Metric,
    MetricChange,
    bundle_in,
)
from forelight.schema import printable

DEFAULT_METRIC = 10
Run = Callable[[str], tuple[int, str]]
"""From a script to its exit status and its output."""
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
# A port channel has none of its own there, so it gets a line for each member.
_READ_PORTS = """
if [ -e /etc/sonic/sonic_version.yml ]; then
  field() { sonic-db-cli "$1_DB" HGET "$2" "$3"; }
  count() {
    port=COUNTERS:$(field COUNTERS COUNTERS_PORT_NAME_MAP "$1")
    echo counted "$name" $(for kind in OUT_OCTETS IN_OCTETS IN_ERRORS; do
      field COUNTERS "$port" "SAI_PORT_STAT_IF_$kind"; done) $2
  }
  for name; do
    [ -e "/sys/class/net/$name" ] || continue
    case $name in PortChannel*)
      echo "min-links $name $(field CONFIG "PORTCHANNEL|$name" min_links)"
      for key in $(sonic-db-cli APPL_DB KEYS "LAG_MEMBER_TABLE:$name:*"); do
        speed=0
        [ "$(field APPL "$key" status)" != enabled ] || speed=$(field APPL "PORT_TABLE:${key##*:}" speed)
        count "${key##*:}" "$speed"
      done;;
    *)
      echo "status $name $(field APPL "PORT_TABLE:$name" oper_status)"
      echo "bundle $name $(sonic-db-cli CONFIG_DB KEYS "PORTCHANNEL_MEMBER|*|$name" | cut -s -d '|' -f 2)"
      count "$name" "$(field APPL "PORT_TABLE:$name" speed)"
    esac
  done
else
  for name; do
    cd "/sys/class/net/$name/statistics" 2>/dev/null || continue
    [ ! -e ../bonding ] || echo "bond $name"
    [ ! -e ../bonding_slave ] || echo "bundle $name $(basename "$(readlink ../master)")"
    echo counted "$name" $(cat tx_bytes rx_bytes rx_errors ../speed 2>/dev/null)
  done
fi
"""


class FrrRouter:
    def __init__(self, name: str, run: Run, write: Run, gate: Callable[[], None]) -> None:
        self._name, self._run, self._write, self._gate = name, run, write, gate

    def read(self, interfaces: Collection[str]) -> dict[str, InterfaceState]:
        # The counters come last, so that their time is close to that of the reply.
        _, output = self._run(f"{_READ_IGP}; echo '# show ports'; set -- {shlex.join(interfaces)}{_READ_PORTS}")
        now_s, (greeting, *parts) = time.monotonic(), re.split(r"(?m)^\S*# (show .*)$", output)
        tables = dict(zip(parts[::2], parts[1::2], strict=True))
        if not tables.keys() >= {*_NEIGHBOURS, *_CONFIGS}:
            raise RefusedError(f"{self._name}: vtysh does not answer: {printable(greeting)}")
        settings, states = _settings("".join(map(tables.__getitem__, _CONFIGS))), {}
        for name, facts in _ports(tables.get("show ports", "")).items():
            lines = [re.fullmatch(r"([0-9]+) ([0-9]+) ([0-9]+)(?: (-?[0-9]+))?", one) for one in facts["counted"]]
            counts = (
                [sum(int(line[at] or 0) for line in lines if line) for at in range(1, 5)]
                if lines and all(lines)
                else None
            )
            min_links = re.fullmatch(r"[0-9]{1,5}", "".join(facts["min-links"]))
            patterns = ((pattern.format(name=re.escape(name)), table) for table, pattern in _NEIGHBOURS.items())
            states[name] = InterfaceState(
                metrics=dict(_metrics(name, settings[name], tables)),
                is_adjacent=any(re.search(pattern, tables[table]) for pattern, table in patterns),
                speed_bps=counts[3] * 1e6 if counts and counts[3] > 0 else None,
                octets=(counts[0], counts[1]) if counts else None,
                errors=counts[2] if counts else 0,
                counted_s=now_s,
                bundle="".join(facts["bundle"]) or None,
                is_up=facts["status"] != ["down"],
                min_links=max(int(min_links[0]), 1) if min_links else 1,
                keeps_members="is a Linux bond, and shuts a port that leaves it" if facts["bond"] else None,
            )
        return states

    def replace_metrics(self, changes: Sequence[MetricChange]) -> None:
        """FRR has no lock, so someone else's change in the one round trip between the read and the write is missed."""
        self._gate()
        states, scripts, commands = self.read({change.interface for change in changes}), [], []
        for change in (change for change in changes if change.is_due(states)):
            if bundle := bundle_in(change.setting):
                verb = "add" if change.wanted == BUNDLED else "del"
                scripts.append(f"sudo -n config portchannel member {shlex.join([verb, bundle, change.interface])}")
            else:
                setting = f"no {change.setting}" if change.wanted is None else f"{change.setting} {change.wanted}"
                commands += [f"interface {change.interface}", setting, "exit"]
        if commands:
            words = (word for command in ("configure terminal", *commands) for word in ("-c", command))
            scripts.append(f"vtysh {shlex.join(words)}")
        if scripts:
            self._gate()
            status, output = self._write(" && ".join(scripts))
            if status:
                raise RefusedError(f"{self._name} refused the change: {printable(output)}")


def _ports(table: str) -> dict[str, defaultdict[str, list[str]]]:
    """By interface, and by the first word of the line."""
    facts = defaultdict[str, defaultdict[str, list[str]]](lambda: defaultdict(list))
    for kind, name, text in re.findall(r"(?m)^(counted|status|bundle|min-links|bond) (\S+)(.*)$", table):
        facts[name][kind].append(text.strip())
    return facts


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
