"""The transport seam: whole NETCONF messages to and from one device, over SSH or in memory."""

from collections.abc import Callable
from typing import Protocol

from forelight.network.inventory import Device


class Wire(Protocol):
    """One session, after both hellos. Every method but `close` raises `UnreachableError` once it is lost."""

    capabilities: tuple[str, ...]
    session_id: str

    def exchange(self, request: bytes, timeout_s: float) -> bytes:
        """Send one `<rpc>` and return its `<rpc-reply>`."""

    def listen(self, on_notification: Callable[[bytes], None], on_loss: Callable[[], None]) -> None:
        """From now on, pass on each `<notification>`. Call it after `create-subscription`, and exchange no more."""

    def close(self) -> None: ...


Connect = Callable[[Device], Wire]
