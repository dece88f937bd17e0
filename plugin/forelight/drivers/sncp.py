"""The OpenROADM ODU SNCP group as a selector."""

from typing import NamedTuple
from xml.sax.saxutils import escape

from forelight.errors import BusyError, RefusedError
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.batches import Steps, alone, current_transaction, edit, read_config, read_state
from forelight.netconf.ports import port_map
from forelight.netconf.session import Session
from forelight.netconf.xml import text_at
from forelight.network.inventory import End
from forelight.network.lightpath import LinePort
from forelight.restoration.roles import Position

# How a standing command shows: as the start of an alarm's cause and, in later releases, of `request-state`.
_COMMANDS = {"Lockout": ("lockout", "LOP-"), "Force": ("forced", "FS-"), "Manual": ("manual", "MS-")}
_LEAVES_WORKING = {"manualSwitchAwayFromWork": True, "manualSwitchAwayFromProtect": False}


class _Group(NamedTuple):
    members: list[str]
    working: str
    active: str
    command: str | None
    odus: dict[str, str]
    """The ODU interface of each line port that has one."""
    has_signal: bool
    manual_leaves_working: bool | None
    """Which way a standing Manual switch points, if an alarm says so."""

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
        self._reads_alarms = False
        self._is_slow = False
        """Alarms are read only where the group has no `request-state`, or is slow to switch: a cut raises many."""
        self._commanded: str | None = None
        """The interface that the last Manual switch was to take, until that command is released."""
        self._is_own_command_shown = False
        """No other Manual switch stood when it was sent, so one that shows now is this one."""
        self._names_the_one_to_leave = session.device.command_names_port_to_leave
        self._last_read: tuple[object, _Group] | None = None
        """With the transaction that it was read in."""
        self._odus: dict[str, str] = {}
        """As last read. Asking for them by name spares a read of all else that is on their ports."""

    def position(self) -> Steps[Position]:
        group = yield from self._read()
        self._last_read = (yield from current_transaction()), group
        ports = {odu: LinePort(device=self._end.device, name=port) for port, odu in group.odus.items()}
        if group.active in ports:
            members = tuple(port for odu, port in ports.items() if odu in group.members)
            return Position(ports[group.active], group.operator_command, members, group.has_signal)
        raise RefusedError(f"{self._label} is on {group.active or 'nothing'}, which is none of the service's ports")

    def join(self, port: str) -> Steps[None]:
        group = yield from self._read_once()
        odu = self._odu(group, port)
        if odu not in group.members:
            if len(group.members) > 1:
                raise RefusedError(f"{self._label} already has two members")
            yield from edit(xml.selector(self._name, xml.leaf("pg-interfaces", odu)))
            group = group._replace(members=[*group.members, odu])
        self._last_read = (yield from current_transaction()), group

    def switch(self, port: str) -> Steps[None]:
        group = yield from self._read_once()
        odu = self._odu(group, port)
        # A state that lags may not show yet where another command, which still stands, has taken it.
        if group.active != odu or (group.command == "Manual" and self._commanded != odu and group.has_signal):
            group = yield from self._select(group, odu)
        # A revertive group would otherwise go back once the command is released.
        if group.working != odu and not group.operator_command:
            yield from edit(xml.selector(self._name, xml.leaf("working-if", odu)))
            group = yield from self._read()
        yield from self._release(group)

    def check_unmapped(self, port: str) -> Steps[None]:
        """Refuses while an ODU connection leads the client to the port, past the selector."""
        group = yield from self._read()
        there = yield from read_config("<odu-connection/>")
        if (odu := group.odus.get(port)) in there.client_mappings:
            raise BusyError(f"{self._end.device}: an odu-connection still leads the client to {odu}")

    def leave(self, port: str) -> Steps[None]:
        group = yield from self._read()
        odu = group.odus.get(port)
        staying = next((member for member in group.members if member != odu), None)
        if staying is None or (odu == group.active and (group.has_signal or group.operator_command)):
            raise RefusedError(f"{self._label} has {port} selected")
        if odu in group.members:
            yield from self._release(group)
            member = xml.deletion("pg-interfaces", escape(str(odu)))
            change = xml.device(xml.selector(self._name, xml.leaf("working-if", staying), member))
            yield from alone(lambda write: write.edit(change))

    def _select(self, group: _Group, odu: str) -> Steps[_Group]:
        """The model does not say whether a command names the interface to take or to leave.

        A device that stays may only be slow to show the switch, and the opposite command would then switch it back.
        So that is sent only once the device's own alarm shows that it took the first the other way.
        """
        if group.operator_command:
            raise RefusedError(f"{self._label} is under an operator's {group.operator_command}")
        if (
            self._commanded == odu
            and self._is_own_command_shown
            and group.manual_leaves_working == (odu == group.working)
        ):
            self._names_the_one_to_leave, self._commanded = not self._names_the_one_to_leave, None
        if self._commanded != odu or group.command != "Manual":
            other = next((member for member in group.members if member != odu), odu)
            self._commanded, self._is_own_command_shown = None, group.command is None
            yield from self._command(other if self._names_the_one_to_leave else odu, "Manual-Switch")
            self._commanded = odu
            group = yield from self._read()
        if group.active != odu:
            self._is_slow = True
            raise BusyError(f"{self._label} accepted the command, but does not show the switch yet")
        return group

    def _release(self, group: _Group) -> Steps[None]:
        if group.command == "Manual" or (self._commanded and not group.command):
            yield from self._command(group.active, "Release")
        self._commanded, self._is_slow = None, False

    def _command(self, interface: str, command: str) -> Steps[None]:
        reply = yield from alone(lambda write: write.action(xml.selector_command(self._name, interface, command)))
        if reply.findtext(".//{*}status", "").strip() != "Successful":
            cause = reply.findtext(".//{*}status-message") or "no reason given"
            raise RefusedError(f"{self._label} refused {command}: {cause}")

    def _odu(self, group: _Group, port: str) -> str:
        if port not in group.odus:
            raise RefusedError(f"{self._end.device}: {port} has no ODU interface")
        return group.odus[port]

    def _read_once(self) -> Steps[_Group]:
        """What the step before has read, if the device has been locked ever since."""
        last_read, self._last_read = self._last_read, None
        if last_read and last_read[0] is (yield from current_transaction()):
            return last_read[1]
        return (yield from self._read())

    def _read(self) -> Steps[_Group]:
        equipment = port_map(self._session)
        if wired := equipment.wired.intersection(self._end.ports):
            raise RefusedError(f"{self._label} cannot move a client that the connection-map wires to {min(wired)}")
        ports: dict[tuple[str, str], str] = {equipment.place(port): port for port in self._end.ports}
        known, alarms = self._odus, self._reads_alarms or self._is_slow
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
        self._reads_alarms = not text_at(group, "request-state")
        odus = [odu for place in ports for odu in answer.configured.on(place, "odu")]
        is_outdated = bool(known) and not {*known.values(), *members} <= {odu.name for odu in odus}
        if is_outdated or (self._reads_alarms and not alarms):
            self._odus = {}
            return (yield from self._read())
        # A port may have one ODU within another. The standby joins with the one that is like the working member.
        rates, outer = {odu.rate for odu in odus if odu.name in members}, {name for odu in odus for name in odu.parents}
        odus.sort(key=lambda odu: (odu.name in members, odu.rate in rates, odu.name not in outer))
        chosen = {ports[odu.place]: odu for odu in odus}
        by_port = {port: odu.name for port, odu in chosen.items()}
        self._odus = {port: odu.name for port, odu in chosen.items() if odu.rate in rates}
        hints = [text_at(group, "request-state")] + [
            text_at(alarm, "probableCause/cause")
            for alarm in answer.data.iterfind("{*}active-alarm-list/{*}activeAlarms")
            if text_at(alarm, "resource/resource/odu-sncp-pg-name") == self._name
        ]
        active, interfaces = text_at(group, "active-if"), answer.data.iterfind("*/{*}interface")
        states = [text_at(one, "operational-state") for one in interfaces if text_at(one, "name") == active]
        return _Group(
            members=members,
            working=text_at(group, "working-if"),
            active=active,
            command=next((name for name, signs in _COMMANDS.items() if any(h.startswith(signs) for h in hints)), None),
            odus=by_port,
            has_signal="outOfService" not in states,
            manual_leaves_working=next((_LEAVES_WORKING[hint] for hint in hints if hint in _LEAVES_WORKING), None),
        )
