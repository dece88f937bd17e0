"""The files that a command is about to write."""

import os
from collections.abc import Iterable
from pathlib import Path

from forelight.errors import InputError


def check_targets(targets: Iterable[Path | None], sources: Iterable[Path | None]) -> None:
    """Before the work, which a bad path would waste. None stands for an option that was not given."""
    taken = {source.resolve() for source in sources if source}
    for target in filter(None, targets):
        if target.resolve() in taken:
            raise InputError(f"writing {target} would overwrite another of this command's files")
        may_write = target.parent.is_dir() and os.access(target if target.exists() else target.parent, os.W_OK)
        if target.is_dir() or not may_write:
            raise InputError(f"cannot write {target}: it must be a file in a folder that exists and may be written")
        taken.add(target.resolve())
