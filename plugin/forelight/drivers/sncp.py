"""The OpenROADM ODU SNCP group as a selector."""

from typing import NamedTuple
from xml.sax.saxutils import escape

from forelight.errors import BusyError, RefusedError
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.errands import Steps, alone, edit, read_state
from forelight.netconf.ports import port_map
from forelight.netconf.session import Session
from forelight.netconf.xml import text_at
from forelight.network.inventory import End
from forelight.network.lightpath import LinePort
from forelight.restoration.roles import Position

# How a standing command shows: as the start of an alarm's cause and, in later releases, of `request-state`.
_COMMANDS = {"Lockout": ("lockout", "LOP-"), "Force": ("forced", "FS-"), "Manual": ("manual", "MS-")}


class _Group(NamedTuple):
    members: list[str]
    working: str
    active: str
    command: str | None
    odus: dict[str, str]
    """The ODU interface of each line port that has one."""

    @property
    def operator_command(self) -> str | None:
        return None if self.command == "Manual" else self.command


class SncpGroup:
    """The selector at one end of one service."""

    def __init__(self, session: Session, end: End) -> None:
        self._session = session
        self._end = end
        self._name = str(end.selector)
        self._label = f"{end.device}: selector {end.selector}"
        self._has_request_state = True
        """Until a reply shows otherwise. It saves reading the alarms, of which a cut raises many."""
        self._unanswered_commands = 0
        self._names_the_one_to_leave = False
        self._odus: dict[str, str] = {}
        """As last read. Asking for them by name spares a read of all else that is on their ports."""

    def position(self) -> Steps[Position]:
        group = yield from self._read()
        ports = {odu: LinePort(device=self._end.device, name=port) for port, odu in group.odus.items()}
        if group.active in ports:
            members = tuple(port for odu, port in ports.items() if odu in group.members)
            return Position(ports[group.active], group.operator_command, members)
        raise RefusedError(f"{self._label} is on {group.active or 'nothing'}, which is none of the service's ports")

    def join(self, port: str) -> Steps[None]:
        group = yield from self._read()
        odu = self._odu(group, port)
        if odu not in group.members:
            if len(group.members) > 1:
                raise RefusedError(f"{self._label} already has two members")
            yield from edit(xml.selector(self._name, xml.leaf("pg-interfaces", odu)))

    def switch(self, port: str) -> Steps[None]:
        group = yield from self._read()
        odu = self._odu(group, port)
        if group.active != odu:
            group = yield from self._select(group, odu)
        # A revertive group would otherwise go back once the command is released.
        if group.working != odu and not group.operator_command:
            yield from edit(xml.selector(self._name, xml.leaf("working-if", odu)))
            group = yield from self._read()
        if group.command == "Manual" or (self._unanswered_commands and not group.command):
            yield from self._command(odu, "Release")
        self._unanswered_commands = 0

    def leave(self, port: str) -> Steps[None]:
        group = yield from self._read()
        odu = group.odus.get(port)
        if odu == group.active:
            raise RefusedError(f"{self._label} has {port} selected")
        if odu in group.members:
            member = xml.deletion("pg-interfaces", escape(str(odu)))
            change = xml.device(xml.selector(self._name, xml.leaf("working-if", group.active), member))
            yield from alone(lambda write: write.edit(change))

    def _select(self, group: _Group, odu: str) -> Steps[_Group]:
        if group.operator_command:
            raise RefusedError(f"{self._label} is under an operator's {group.operator_command}")
        # The model does not say whether a command names the interface to take or to leave. If one had a second to
        # work and did not, try the other reading, and remember it.
        self._names_the_one_to_leave ^= self._unanswered_commands > 0
        self._unanswered_commands += 1
        try:
            yield from self._command(group.active if self._names_the_one_to_leave else odu, "Manual-Switch")
        except RefusedError:
            self._unanswered_commands -= 1
            raise
        group = yield from self._read()
        if group.active != odu:
            raise BusyError(f"{self._label} accepted the command, but has not switched")
        return group

    def _command(self, interface: str, command: str) -> Steps[None]:
        reply = yield from alone(lambda write: write.action(xml.selector_command(self._name, interface, command)))
        if reply.findtext(".//{*}status", "").strip() != "Successful":
            cause = reply.findtext(".//{*}status-message") or "no reason given"
            raise RefusedError(f"{self._label} refused {command}: {cause}")

    def _odu(self, group: _Group, port: str) -> str:
        if port not in group.odus:
            raise RefusedError(f"{self._end.device}: {port} has no ODU interface")
        return group.odus[port]

    def _read(self) -> Steps[_Group]:
        ports: dict[tuple[str, str], str] = {port_map(self._session).place(port): port for port in self._end.ports}
        known, alarms = self._odus, not self._has_request_state
        filters = [
            xml.change_interface(known[port]) if port in known else xml.node("interface", xml.placed(place))
            for place, port in ports.items()
        ]
        answer = yield from read_state(*filters, xml.selector(self._name), with_alarms=alarms)
        groups = answer.data.iterfind("*/{*}protection-grps/{*}odu-sncp-pg")
        group = next((group for group in groups if text_at(group, "name") == self._name), None)
        if group is None:
            raise RefusedError(f"{self._label} does not exist")
        members = [(member.text or "").strip() for member in group.iterfind("{*}pg-interfaces")]
        self._has_request_state = bool(text_at(group, "request-state"))
        odus = [odu for place in ports for odu in answer.configured.on(place, "odu")]
        is_outdated = bool(known) and not {*known.values(), *members} <= {odu.name for odu in odus}
        if is_outdated or not (alarms or self._has_request_state):
            self._odus = {}
            return (yield from self._read())
        by_port = {ports[odu.place]: odu.name for odu in sorted(odus, key=lambda odu: odu.name in members)}
        self._odus = by_port
        hints = [text_at(group, "request-state")] + [
            text_at(alarm, "probableCause/cause")
            for alarm in answer.data.iterfind("{*}active-alarm-list/{*}activeAlarms")
            if text_at(alarm, "resource/resource/odu-sncp-pg-name") == self._name
        ]
        return _Group(
            members=members,
            working=text_at(group, "working-if"),
            active=text_at(group, "active-if"),
            command=next((name for name, signs in _COMMANDS.items() if any(h.startswith(signs) for h in hints)), None),
            odus=by_port,
        )
