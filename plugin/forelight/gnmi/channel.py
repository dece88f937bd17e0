"""The seam under gNMI: whole messages to and from one device, over gRPC or in memory."""

from collections.abc import Callable
from typing import Protocol

from forelight.errors import DeviceError
from forelight.schema import printable

SERVICE = "gnmi.gNMI"

Answer = Callable[[], bytes]
"""Waits for the response."""
OnMessage = Callable[[bytes], bool]
"""Returns whether it was the `sync_response`. An error that it raises ends the stream."""
OnEnd = Callable[[Exception], None]


class StatusError(DeviceError):
    """A call ended with one of gRPC's codes."""

    def __init__(self, code: str, details: str) -> None:
        is_plain = code == "UNAVAILABLE" and details.startswith("cannot connect")
        super().__init__(printable(details if is_plain else f"{code}: {details}" if details else code))
        self.code, self.details = code, details

    @property
    def is_about_the_path(self) -> bool:
        """The device has no such thing, or does not serve it in this way."""
        return self.code in ("NOT_FOUND", "INVALID_ARGUMENT", "UNIMPLEMENTED")

    @property
    def is_no_answer(self) -> bool:
        return self.code in ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED", "UNAUTHENTICATED")


Send = Callable[[bytes | StatusError | None], None]
"""At the device's end. It takes a response, or what ends the stream: None if all is well."""


class Subscription(Protocol):
    def poll(self) -> None: ...

    def cancel(self) -> None: ...


class Channel(Protocol):
    """What fails raises `StatusError`."""

    def call(self, method: str, request: bytes, timeout_s: float) -> Answer: ...

    def subscribe(self, request: bytes, on_message: OnMessage, on_end: OnEnd, timeout_s: float) -> Callable[[], None]:
        """Returns, once the device has sent all that it has now, the call that ends the stream.

        Only a stream that got so far, and then ends by itself, calls `on_end`. Both run on the transport's thread.
        """

    def catch_up(self) -> None:
        """Wait until the messages that have arrived are handed on."""

    def close(self) -> None: ...
