"""`forelight run`."""

import signal
from threading import Event

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, app


@app.command()
def run(config: ConfigOption = DEFAULT_CONFIG, as_json: JsonOption = False) -> None:
    """Run the loop until interrupted, and print its events."""
    from forelight.cli.output import event_printer
    from forelight.config import load_config
    from forelight.events import EventStream
    from forelight.loop.assembly import run_live

    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with run_live(load_config(config), EventStream(event_printer(as_json))):
        stop.wait()
