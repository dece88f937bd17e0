"""gNMI without gRPC or threads. A hung device times out at once, since nobody can wait on a virtual clock."""

from collections.abc import Callable

from forelight.clock import Clock
from forelight.emulator.gnmi.target import GnmiTarget
from forelight.errors import ForelightError
from forelight.gnmi.channel import Answer, Channel, OnEnd, OnMessage, StatusError
from forelight.scheduling.waiting import sleep_until


class MemoryChannel(Channel):
    def __init__(self, target: GnmiTarget, clock: Clock) -> None:
        self._target, self._clock = target, clock
        self._cancels: list[Callable[[], None]] = []

    def call(self, method: str, request: bytes, timeout_s: float) -> Answer:
        way_s, delay_s = self._target.device.habits.round_trip_s / 2, self._target.delay_s(method)
        patience_s = timeout_s * self._clock.speed
        handled_s = self._clock.now_s() + way_s + min(delay_s, patience_s)

        def answer() -> bytes:
            sleep_until(self._clock, handled_s)
            try:
                if delay_s > patience_s or (response := self._target.call(method, request)) is None:
                    raise StatusError("DEADLINE_EXCEEDED", f"no answer in {timeout_s:g} s")
            except StatusError:
                sleep_until(self._clock, handled_s + way_s)
                raise
            sleep_until(self._clock, handled_s + way_s)
            return response

        return answer

    def subscribe(self, request: bytes, on_message: OnMessage, on_end: OnEnd, timeout_s: float) -> Callable[[], None]:
        synced, causes = list[bool](), list[Exception]()

        def receive(response: bytes | StatusError | None) -> None:
            try:
                if not isinstance(response, bytes):
                    raise response or StatusError("UNAVAILABLE", "the stream has ended")
                if not causes and on_message(response):
                    synced.append(True)
            except ForelightError as error:
                causes.append(error)
                on_end(error)

        sleep_until(self._clock, self._clock.now_s() + self._target.device.habits.round_trip_s)
        cancel = self._target.subscribe(request, receive).cancel
        if not synced:
            cancel()
            raise causes[0] if causes else StatusError("DEADLINE_EXCEEDED", f"no sync_response in {timeout_s:g} s")
        self._cancels.append(cancel)
        return cancel

    def catch_up(self) -> None:
        """Nothing waits here."""

    def close(self) -> None:
        while self._cancels:
            self._cancels.pop()()
