"""`forelight run`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event
from typing import TYPE_CHECKING

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, app
from forelight.cli.output import event_printer

if TYPE_CHECKING:
    from forelight.events import EventStream, Listener


@app.command()
def run(config: ConfigOption = DEFAULT_CONFIG, as_json: JsonOption = False) -> None:
    """Run the loop, console and API, and print events."""
    from forelight.cli.memory import keep_sweeping, tune_memory
    from forelight.loop.assembly import run_live
    from forelight.loop.config_files import ConfigFiles
    from forelight.web.server import Server

    tune_memory()  # Before the console's threads start, or each gets a heap of its own.
    stop, files = stop_signal(), ConfigFiles(config)
    with (
        printed_events(event_printer(as_json)) as events,
        Server(files.config, events) as server,
        run_live(files, events) as loop,
        server.serving(loop),
    ):
        keep_sweeping(loop.scheduler)
        if server.url:
            with suppress(OSError):  # A log that cannot be written is no reason to stop.
                print(f"Console: {server.url}  Its token is in {server.token_file}", file=sys.stderr)
        wait_for(stop)


def wait_for(stop: Event) -> None:
    """A signal may land on any thread, and its handler runs only once the main thread wakes."""
    while not stop.wait(0.2):
        pass


def stop_signal() -> Event:
    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


@contextmanager
def printed_events(show: "Listener") -> Iterator["EventStream"]:
    """A terminal or pipe that is slow, stopped or gone never holds up the loop."""
    from forelight.events import EventStream
    from forelight.web.feed import Batch, Feed

    def show_all(batch: Batch) -> None:
        with suppress(OSError):
            if batch.missed:
                print(f"forelight: {batch.missed} events were not printed, as nobody read them", file=sys.stderr)
            for event in batch.events:
                show(event)

    feed = Feed()
    with feed.followed("printer", show_all):
        yield EventStream(feed.append)
