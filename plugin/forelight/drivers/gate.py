"""The write gate, which every driver passes before each write to a device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from forelight.errors import WritesStoppedError
from forelight.network.inventory import Autonomy
from forelight.restoration.store import Store

_is_finishing: ContextVar[bool] = ContextVar("is_finishing", default=False)


def write_gate(autonomy: Callable[[], Autonomy], store: Store, is_leading: Callable[[], bool]) -> Callable[[], None]:
    def gate() -> None:
        if not _is_finishing.get() and autonomy() == "observe":
            raise WritesStoppedError("Forelight only observes")
        if not _is_finishing.get() and (pause := store.pause()):
            raise WritesStoppedError(f"paused by {pause.by}")
        if not is_leading():
            raise WritesStoppedError("this process does not lead")

    return gate


@contextmanager
def despite_a_pause() -> Iterator[None]:
    """For the second half of a step that must not be left half done."""
    token = _is_finishing.set(True)
    try:
        yield
    finally:
        _is_finishing.reset(token)
