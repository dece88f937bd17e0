"""`forelight demo`."""

import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from forelight.cli.app import JsonOption, app
from forelight.cli.report import print_waterfall

if TYPE_CHECKING:
    from forelight.studies.demo import Outcome

DEMO_SECONDS = 30.0

DriverChoice = StrEnum("DriverChoice", ["netconf", "transportpce", "tapi"])


@app.command()
def demo(
    scenario: Annotated[str, typer.Option(help="A shipped scenario's name, or a scenario file.")] = "amplifier-drift",
    speed: Annotated[
        float | None, typer.Option(min=0.1, max=50, help="Of the scenario's clock. Default: to fit half a minute.")
    ] = None,
    driver: Annotated[
        DriverChoice, typer.Option(help="What builds the paths: NETCONF, or an emulated controller.")
    ] = DriverChoice.netconf,
    as_json: JsonOption = False,
) -> None:
    """Watch the loop meet one fault on an emulated three-node ring."""
    from forelight.cli.output import event_printer
    from forelight.cli.timeline import tell
    from forelight.emulator.lab import load_scenario
    from forelight.events import EventStream
    from forelight.studies.demo import run_demo

    played = load_scenario(scenario)
    speed = speed or min(max(round(played.duration_s / DEMO_SECONDS), 1), 20)
    controller = None if driver == DriverChoice.netconf else driver.value
    wires = "real NETCONF over SSH" + (f", an emulated {controller} controller over HTTPS" if controller else "")
    print(
        f"{played.description}\nEmulated ring A-B-C, {wires}, lab timing. The scenario's clock runs "
        f"{speed:g}x faster than yours; software and device times are real.\n",
        file=sys.stderr,
    )
    events = EventStream(event_printer(True) if as_json else tell)
    print_outcome(run_demo(played, events, speed, controller=controller), as_json)


def print_outcome(outcome: "Outcome", as_json: bool) -> None:
    from forelight.cli.output import print_rows

    lost_ms, reactive_ms = outcome.traffic_lost_ms, outcome.reactive_traffic_lost_ms
    if as_json:
        completed = sum(record.status.phase == "completed" for record in outcome.restorations)
        summary = {"event": "demo.summary", "restorations": completed, "traffic_lost_ms": lost_ms}
        print_rows([summary | {"reactive_traffic_lost_ms": reactive_ms}], as_json)
        return
    for record in outcome.restorations:
        if record.status.started_s is not None:
            print_waterfall(record)
    ratio = f", {reactive_ms / lost_ms:,.0f}x more" if reactive_ms > 2 * lost_ms > 0 else ""
    print("\nTraffic lost, as the emulator's witness counted it")
    print(f"  Forelight  {lost_ms:8,.0f} ms")
    print(f"  reactive   {reactive_ms:8,.0f} ms{ratio} (the same fault, on a virtual clock)")
