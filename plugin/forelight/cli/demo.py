"""`forelight demo`."""

import shlex
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from forelight.cli.app import AutonomyChoice, JsonOption, RoutersOption, app
from forelight.cli.output import event_printer, print_rows
from forelight.cli.report import print_waterfall
from forelight.cli.run import printed_events, stop_signal, wait_for
from forelight.cli.timeline import tell
from forelight.errors import InputError

if TYPE_CHECKING:
    from forelight.studies.demo import DemoOutcome

DEMO_SECONDS = 30.0
SERVED_SPEED = 4
"""Quick enough to watch a slow fault, and slow enough to approve its move."""

DriverChoice = StrEnum("DriverChoice", ["netconf", "transportpce", "tapi"])


@app.command()
def demo(
    scenario: Annotated[
        str | None, typer.Option(help="A shipped scenario or a file. Default: amplifier-drift; with --serve, healthy.")
    ] = None,
    speed: Annotated[
        float | None, typer.Option(min=0.1, max=50, help="The clock's speed-up. Default: to fit half a minute.")
    ] = None,
    driver: Annotated[DriverChoice, typer.Option(help="What builds the paths.")] = DriverChoice.netconf,
    serve: Annotated[
        bool, typer.Option("--serve", help="Serve the console, with fault buttons, until Ctrl-C.")
    ] = False,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The console's port. Default: 8080 if free.")
    ] = None,
    autonomy: Annotated[AutonomyChoice, typer.Option(help="How much the loop may do unasked.")] = AutonomyChoice.act,
    routers: RoutersOption = False,
    as_json: JsonOption = False,
) -> None:
    """Watch the loop handle a fault on an emulated ring."""
    from forelight.emulator.lab import load_scenario
    from forelight.events import EventStream
    from forelight.studies.demo import live_ring, run_demo

    if not serve and (port is not None or autonomy in (AutonomyChoice.approve, AutonomyChoice.prepare)):
        raise InputError("--port and --autonomy approve or prepare are for the console: add --serve")
    played = load_scenario(scenario or ("healthy" if serve else "amplifier-drift"))
    speed = speed or (SERVED_SPEED if serve else min(max(round(played.duration_s / DEMO_SECONDS), 1), 20))
    controller = None if driver == DriverChoice.netconf else driver.value
    wires = "real NETCONF over SSH" + (f", an emulated {controller} controller over HTTPS" if controller else "")
    story = "Inject faults from the console." if serve and not scenario else played.description
    print(
        f"{story}\nEmulated ring A-B-C{' with routers' * routers}, {wires}, lab timing. The scenario's clock runs "
        f"{speed:g}x faster than yours; software and device times are real.\n",
        file=sys.stderr,
    )
    show, settings = event_printer(True) if as_json else tell, {"autonomy": autonomy.value, "web": {"port": port}}
    if not serve:
        print_outcome(
            run_demo(played, EventStream(show), speed, settings, controller=controller, routers=routers), as_json
        )
        return
    from forelight.web.server import serve as serve_console
    from forelight.web.tokens import named_tokens_path

    stop = stop_signal()
    with (
        printed_events(show) as events,
        live_ring(played, events, speed, settings, controller, has_polarimeters=True, routers=routers) as (loop, lab),
        serve_console(loop, lab, played.faults) as server,
    ):
        # The link signs in by itself, so it is shown only to a person, never to a log.
        way_in = f"/#token={server.token}" if sys.stderr.isatty() else f"  Its token is in {server.token_file}"
        own_token = (
            f"forelight token add NAME --role operator --file {shlex.quote(str(named_tokens_path(loop.config)))}"
        )
        print(f"Console: {server.url}{way_in}", file=sys.stderr)
        print(f"For a token in your own name: {own_token}\nCtrl-C ends the demo.\n", file=sys.stderr)
        wait_for(stop)


def print_outcome(outcome: "DemoOutcome", as_json: bool) -> None:
    lost_ms, reactive_ms, route = outcome.traffic_lost_ms, outcome.reactive_traffic_lost_ms, outcome.in_use_on
    if as_json:
        completed = sum(record.status.phase == "completed" for record in outcome.restorations)
        summary = {"event": "demo.summary", "restorations": completed, "traffic_lost_ms": lost_ms}
        link = {} if route is None else {"in_use_on": list(route)}
        print_rows([summary | {"reactive_traffic_lost_ms": reactive_ms} | link], as_json)
        return
    for record in outcome.restorations:
        if record.status.started_s is not None:
            print_waterfall(record)
    ratio = f", {reactive_ms / lost_ms:,.0f}x more" if reactive_ms > 2 * lost_ms > 0 else ""
    if route is not None:
        print(f"\nThe link is in use on {', '.join(route)}." if route else "\nThe link is not in use.")
    print("\nTraffic lost, as the emulator's witness counted it")
    print(f"  Forelight  {lost_ms:8,.0f} ms")
    print(f"  reactive   {reactive_ms:8,.0f} ms{ratio} (the same fault, on a virtual clock)")
