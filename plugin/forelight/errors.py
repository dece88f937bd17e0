"""Errors that are shown to the user as one sentence, without a traceback."""

from traceback import extract_tb


class ForelightError(Exception):
    """The job failed."""

    exit_code = 1


class InputError(ForelightError):
    """A file, option or setting is wrong. The message names the cause."""

    exit_code = 2


class ConflictError(ForelightError):
    """What a person asked for no longer fits, as someone else or the loop has got there first."""


class DeviceError(ForelightError):
    """A device or controller did not do what was asked."""


class UnreachableError(DeviceError):
    """No answer came. A write may still have taken effect."""


class QuietError(UnreachableError):
    """A device has stopped sending what it should. Its connection may still be sound."""


class RefusedError(DeviceError):
    """The device answered, and said no."""


class BusyError(RefusedError):
    """Someone else holds the device's lock. Trying again later may work."""


class WritesStoppedError(ForelightError):
    """Forelight may not write now: it is paused, shutting down or no longer the leader."""


class StoreError(ForelightError):
    """The store cannot be read or written now."""


class HistoryError(StoreError):
    """The history cannot be read or written now. Restorations go on without it."""


def describe_failure(error: Exception) -> str:
    """In one line. An error that nobody foresaw also says where it arose."""
    if isinstance(error, ForelightError):
        return str(error)
    frame = extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {frame.name}, line {frame.lineno}: {error}"
