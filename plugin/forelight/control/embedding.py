"""The loop inside another program."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from forelight.config import Config
from forelight.control import Control
from forelight.events import EventStream, Listener
from forelight.loop.assembly import run_live
from forelight.loop.config_files import ConfigFiles


@contextmanager
def embed(config: Config | str | PathLike[str], *listeners: Listener) -> Iterator[Control]:
    """Run the loop on its own threads until the block ends. It serves no console, and sets no signal handler.

    Listeners get every event on the loop's threads, so they must be quick and must not raise. Given a path, it takes
    up edits to that file.
    """
    source = config if isinstance(config, Config) else ConfigFiles(Path(config))
    with run_live(source, EventStream(*listeners)) as loop:
        yield Control.of(loop)
