"""`forelight emulate`: an emulated network to run the loop against."""

import queue
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from forelight.cli.app import (
    DEFAULT_CONFIG,
    AutonomyChoice,
    ControllerChoice,
    JsonOption,
    ProfileChoice,
    RoutersOption,
    SeedOption,
    app,
    command_line,
)
from forelight.cli.output import event_printer, print_rows

_TIME_TO_START_THE_LOOP_S = 30


@app.command()
def emulate(
    network: Annotated[str, typer.Argument(help="A GNPy file or example, or a ring's size.")] = "3",
    scenario: Annotated[
        str | None, typer.Option(help="A shipped scenario or a file. Default: amplifier-drift, 30 s later.")
    ] = None,
    profile: Annotated[ProfileChoice, typer.Option(help="How long light takes to settle.")] = ProfileChoice.lab,
    release: Annotated[str, typer.Option(help="The device model: 18.0, 7.1, 2.2.1, openconfig or mixed.")] = "18.0",
    services: Annotated[int | None, typer.Option(min=1, help="Generate this many services. Default: one.")] = None,
    folder: Annotated[Path, typer.Option("--dir", help="Where to write the config.")] = Path(),
    autonomy: Annotated[AutonomyChoice, typer.Option(help="How much the loop may do unasked.")] = AutonomyChoice.act,
    duration: Annotated[float | None, typer.Option(min=0, help="Stop after this many real seconds.")] = None,
    speed: Annotated[float, typer.Option(min=1, max=1000, help="The clock's speed-up.")] = 1,
    delay_ms: Annotated[float, typer.Option(help="The round-trip time to each device.")] = 0,
    equipment: Annotated[Path | None, typer.Option(help="The network's GNPy equipment library.")] = None,
    controller: Annotated[
        ControllerChoice | None, typer.Option(help="Build paths through an emulated controller.")
    ] = None,
    routers: RoutersOption = False,
    gnmi: Annotated[bool, typer.Option("--gnmi", help="Serve OpenConfig devices over gNMI.")] = False,
    schemas: Annotated[
        Path | None,
        typer.Option(help="A folder of YANG files to serve to controllers."),
    ] = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Serve an emulated network, and write a config for it."""
    from forelight.clock import SteadyClock
    from forelight.emulator.controllers import serve_controller
    from forelight.emulator.hatch import taking_orders
    from forelight.emulator.ip_traffic import AS_REAL_OPTICS
    from forelight.emulator.lab import Lab, load_scenario
    from forelight.emulator.polarimeters import streaming
    from forelight.emulator.ssh import serve
    from forelight.events import Event

    story = load_scenario(scenario or "amplifier-drift")
    clock = SteadyClock(speed)
    lab = Lab.from_network(
        network,
        services,
        clock=clock,
        profile=profile.value,
        release=release,
        seed=seed,
        equipment=equipment,
        round_trip_s=delay_ms / 1000,
        routers=routers and AS_REAL_OPTICS,
        gnmi=gnmi,
    )
    if schemas:
        lab.hand_out_schemas(schemas)
    # Printing stays on this thread, so that a slow terminal never holds up the devices. None asks to stop.
    events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
    lab.listen(events.put)
    lab.play(story, after_s=0 if scenario else _TIME_TO_START_THE_LOOP_S * speed)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: events.put(None))
    show = event_printer(as_json)
    with (
        serve_controller(lab, controller) as through_controller,
        streaming(lab, seed, wanted=story.needs_polarimeters) as listening,
        serve(lab, folder, autonomy=autonomy.value, **through_controller | listening) as config,
        taking_orders(lab, folder, story.faults),
    ):
        path = folder / DEFAULT_CONFIG
        counts = {"devices": len(config.devices), "services": len(config.services)}
        show({"event": "emulator.ready", "time": round(clock.now_s(), 3), "subject": str(path), **counts})
        print(f"{story.description}\nIn another terminal: {command_line('run', path)}".strip(), file=sys.stderr)
        end_s = None if duration is None else time.monotonic() + min(duration, 1e9)
        with suppress(queue.Empty):
            while event := events.get(timeout=end_s and max(end_s - time.monotonic(), 0)):
                show(event)
        totals = lab.ip.totals(lab.witness.totals())
    print_rows(totals, as_json, "What the witness saw")
