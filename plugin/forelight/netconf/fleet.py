"""The sessions of a network: one for each device."""

from collections.abc import Iterable, Iterator, Mapping

from forelight.clock import Clock
from forelight.netconf.session import Gate, Session, open_gate
from forelight.netconf.wire import Connect
from forelight.network.inventory import Device


class Fleet(Mapping[str, Session]):
    """Sessions by device name. None connects until it is used."""

    def __init__(
        self, devices: Iterable[Device], connect: Connect, clock: Clock, timeout_s: float, gate: Gate = open_gate
    ) -> None:
        self._sessions = {device.name: Session(device, connect, clock, timeout_s, gate) for device in devices}

    def __getitem__(self, name: str) -> Session:
        return self._sessions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sessions)

    def __len__(self) -> int:
        return len(self._sessions)

    def close(self) -> None:
        for session in self._sessions.values():
            session.close()
