"""The sessions of a network: one for each device."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from forelight.clock import Clock
from forelight.netconf.session import Gate, Session, open_gate
from forelight.netconf.wire import Connect
from forelight.network.inventory import Device


class Fleet(Mapping[str, Session]):
    """Sessions by device name. None connects until it is used."""

    def __init__(
        self, devices: Iterable[Device], connect: Connect, clock: Clock, timeout_s: float, gate: Gate = open_gate
    ) -> None:
        self._open = partial(Session, connect=connect, clock=clock, timeout_s=timeout_s, gate=gate)
        self._sessions = {device.name: self._open(device) for device in devices}
        self.beside: dict[str, Session] = {}
        """Of the routers that are not among the devices."""

    def follow(self, devices: Iterable[Device]) -> list[Session]:
        """Returns the sessions to close: those of the devices that are gone, or are now reached in another way."""
        self._sessions, ended = self._followed(self._sessions, devices)
        return ended

    def follow_beside(self, routers: Iterable[Device]) -> list[Session]:
        self.beside, ended = self._followed(self.beside, routers)
        return ended

    def _followed(
        self, before: Mapping[str, Session], devices: Iterable[Device]
    ) -> tuple[dict[str, Session], list[Session]]:
        sessions = {}
        for device in devices:
            session = before.get(device.name)
            if session and (session.device is device or _access(session.device) == _access(device)):
                session.device = device
            else:
                session = self._open(device)
            sessions[device.name] = session
        return sessions, [session for name, session in before.items() if session is not sessions.get(name)]

    def __getitem__(self, name: str) -> Session:
        return self._sessions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sessions)

    def __len__(self) -> int:
        return len(self._sessions)

    def close(self) -> None:
        for session in (*self._sessions.values(), *self.beside.values()):
            session.close()


def _access(device: Device) -> dict[str, object]:
    return device.model_dump(exclude={"site", "degrees", "contentionless", "line_ports", "spans"})
