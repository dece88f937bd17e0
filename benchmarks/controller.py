"""A path's set-up time through the emulated TransportPCE, beside the time that this controller takes alone.

It runs on the real clock, over HTTPS and SSH. A path is lit once Forelight knows that it is in service, and verified
once it has measured the signal at both ends, which the controller alone does not do.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from threading import Event

from forelight.cli.output import print_rows
from forelight.clock import SteadyClock
from forelight.control import Control
from forelight.emulator.controllers import TransportPceFront, serve_front
from forelight.emulator.controllers.core import Wish
from forelight.emulator.lab import Lab
from forelight.emulator.ssh import serve
from forelight.events import EventStream
from forelight.loop.assembly import run_live

SERVICE = "svc-1"
PATIENCE_S = 600


def alone_s(profile, release):
    """From the request to `inService`, with no client's polling in it."""
    lab = Lab.ring(clock=SteadyClock(), profile=profile, release=release)
    core, began_s = TransportPceFront(lab).core, time.monotonic()
    with lab.timeline:
        first = core.connections[SERVICE]
        core.create(Wish("second", "second", first.ports, first.route))
    while not ("second" in core.connections and core.connections["second"].was_up):
        time.sleep(0.002)
        lab.advance()
    return time.monotonic() - began_s


def through_s(profile, release):
    clock, switched = SteadyClock(), Event()
    lab = Lab.ring(clock=clock, profile=profile, release=release)
    lab.listen(lambda event: event["event"] == "traffic.moved" and switched.set())
    with (
        tempfile.TemporaryDirectory(prefix="forelight-controller-") as folder,
        serve_front(TransportPceFront(lab)) as overrides,
        serve(lab, Path(folder), **overrides, source="transportpce") as config,
        run_live(config, EventStream(lambda _: None), clock, lab.topology) as loop,
    ):
        time.sleep(2 * config.poll_period_s)
        control = Control(config, loop.records.store, loop.journal, clock)
        name = control.reroute(SERVICE, "benchmark").name
        if not switched.wait(PATIENCE_S):
            raise SystemExit(f"the service has not moved: {control.restoration(name).summary()}")
        status = control.restoration(name).status
        verifying_s = sum(row.duration_ms for row in status.ledger if row.step == "verify") / 1000
        return status.set_up_s - verifying_s, status.set_up_s


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--profile", choices=["lab", "field"], action="append")
    parser.add_argument("--release", default="7.1")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options, rows = parser.parse_args(), []
    for profile in options.profile or ["lab", "field"]:
        alone = alone_s(profile, options.release)
        runs = [through_s(profile, options.release) for _ in range(options.runs)]
        lit, verified = map(statistics.median, zip(*runs, strict=True))
        times = {"controller_alone_s": alone, "lit_s": lit, "verified_s": verified}
        rows.append({"profile": profile} | {name: round(time_s, 1) for name, time_s in times.items()})
    print_rows(rows, options.json)


if __name__ == "__main__":
    main()
