"""The live event stream, as server-sent events."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable

from starlette.requests import ClientDisconnect
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from forelight.events import to_json
from forelight.web.feed import Feed
from forelight.web.gate import problem

MAX_STREAMS = 32
LOOK_S = 0.1
LOOKS_PER_HEARTBEAT = 150
EVENTS_PER_WRITE = 100
STALLED_S = 30.0


class Streams:
    def __init__(self, feed: Feed) -> None:
        self.open = 0
        self.closing = False
        self._feed = feed
        self._epoch = secrets.token_hex(4)
        """Tells this process's event numbers from an earlier one's."""

    async def lines(self, last_id: str | None, is_allowed: Callable[[], bool]) -> AsyncIterator[str]:
        number, quiet_looks = self._resume_at(last_id), 0
        yield ": open\n\n"
        while not self.closing and is_allowed():
            events, number, missed = self._feed.after(number)
            if missed:
                yield f'data: {{"event": "stream.missed", "events": {missed}}}\n\n'
            for start in range(0, len(events), EVENTS_PER_WRITE):
                numbered = enumerate(events[start : start + EVENTS_PER_WRITE], number - len(events) + 1 + start)
                yield "".join(f"id: {self._epoch}-{own}\ndata: {to_json(event)}\n\n" for own, event in numbered)
                await asyncio.sleep(0.001)
            quiet_looks = 0 if events else quiet_looks + 1
            if quiet_looks and quiet_looks % LOOKS_PER_HEARTBEAT == 0:
                yield ": still here\n\n"
            await asyncio.sleep(LOOK_S)

    def _resume_at(self, last_id: str | None) -> int:
        if last_id is None:
            return self._feed.last
        epoch, _, number = last_id.partition("-")
        is_ours = epoch == self._epoch and number.isdecimal() and len(number) < 20
        return min(int(number), self._feed.last) if is_ours else 0


class EventResponse(StreamingResponse):
    """Takes one of the limited places, and gives it up when its client leaves or stops reading."""

    media_type = "text/event-stream"

    def __init__(
        self, streams: Streams, last_id: str | None, is_allowed: Callable[[], bool], status_code: int = 200
    ) -> None:
        super().__init__(streams.lines(last_id, is_allowed), status_code)
        self._streams = streams

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._streams.open >= MAX_STREAMS:
            await problem(429, f"{MAX_STREAMS} streams are open already")(scope, receive, send)
            return
        self._streams.open += 1
        try:
            await super().__call__(scope, receive, lambda message: asyncio.wait_for(send(message), STALLED_S))
        except* (TimeoutError, ClientDisconnect):
            pass
        finally:
            self._streams.open -= 1
