"""Jobs that keep in step, so that what they ask of a device arrives together and goes as one request."""

from collections.abc import Iterable
from threading import Condition


class Convoy:
    def __init__(self, patience_s: float) -> None:
        """Nobody waits for longer than `patience_s`, and nobody waits twice for the same slow step."""
        self._patience_s = patience_s
        self._set_off = Condition()
        self._on_the_way: set[str] = set()
        self._gathered: set[str] = set()

    def expect(self, members: Iterable[str]) -> None:
        with self._set_off:
            self._on_the_way.update(members)

    def gather(self, member: str) -> None:
        """Wait for the others to end their step. Alone, it returns at once."""
        with self._set_off:
            self._gathered.add(member)
            self.leave(member)
            if not self._set_off.wait_for(lambda: member not in self._gathered, self._patience_s):
                self._go()

    def leave(self, member: str) -> None:
        with self._set_off:
            self._on_the_way.discard(member)
            if not self._on_the_way:
                self._go()

    def _go(self) -> None:
        self._on_the_way, self._gathered = self._gathered, set()
        self._set_off.notify_all()
