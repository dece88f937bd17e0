"""One fault on the emulated ring, met twice: proactively, live over SSH, and reactively, for comparison."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any, NamedTuple

from forelight.alarms.signal import AlarmSettings
from forelight.clock import Clock, SteadyClock, VirtualClock
from forelight.emulator.controllers import serve_controller
from forelight.emulator.ip_traffic import AS_REAL_OPTICS
from forelight.emulator.lab import Lab, Scenario
from forelight.emulator.polarimeters import streaming
from forelight.emulator.ssh import serve
from forelight.events import EventStream
from forelight.loop.assembly import run_live
from forelight.loop.loop import Loop
from forelight.playbooks.schema import SHIPPED
from forelight.restoration.record import Phase, Restoration
from forelight.studies.rehearsal import Rehearsal

SERVICE = "svc-1"
WARNING_HORIZON_S = 120.0
"""The default suits real equipment, where a standby takes minutes. In the lab it takes seconds."""
OVERTIME_S = 30.0
_LOOK_AGAIN_S = 0.1


class DemoOutcome(NamedTuple):
    restorations: list[Restoration]
    traffic_lost_ms: float
    reactive_traffic_lost_ms: float
    in_use_on: tuple[str, ...] | None = None
    """For an IP link: the route on which it carries packets both ways at the end, or none."""


def run_demo(
    scenario: Scenario,
    events: EventStream,
    speed: float,
    overrides: dict[str, Any] | None = None,
    while_running: Callable[[Loop, Lab], None] | None = None,
    controller: str | None = None,
    routers: bool = False,
) -> DemoOutcome:
    """`while_running` replaces the wait for the scenario's end. `controller` puts an emulated one in between."""
    reactive_lost_ms = reactive_loss_ms(scenario, routers)
    with live_ring(scenario, events, speed, overrides, controller, scenario.needs_polarimeters, routers) as (loop, lab):
        if while_running:
            while_running(loop, lab)
        else:
            # The fault runs its whole course, so that the witness would see any traffic that it still costs.
            Event().wait(scenario.duration_s / speed)
            _see_moves_through(loop)
        outcome = DemoOutcome(loop.records.store.restorations(), lab.lost_ms(SERVICE), reactive_lost_ms)
        return outcome._replace(in_use_on=in_use_on(lab)) if routers else outcome


def in_use_on(lab: Lab) -> tuple[str, ...]:
    return (lab.ip.carries_traffic(SERVICE) and lab.witness.route(SERVICE).a_to_z) or ()


@contextmanager
def live_ring(
    scenario: Scenario,
    events: EventStream,
    speed: float,
    overrides: dict[str, Any] | None,
    controller: str | None,
    has_polarimeters: bool,
    routers: bool = False,
) -> Iterator[tuple[Loop, Lab]]:
    """The ring and a loop on it, with the scenario begun."""
    clock = SteadyClock(speed, start_s=0.0)
    lab = _ring(clock, routers)
    settings = {"alarms": AlarmSettings(warning_horizon_s=WARNING_HORIZON_S), **(overrides or {})}
    with (
        TemporaryDirectory(prefix="forelight-demo-") as folder,
        serve_controller(lab, controller) as through_controller,
        streaming(lab, wanted=has_polarimeters) as listening,
        serve(lab, Path(folder), **settings | through_controller | listening) as config,
        run_live(config, events, clock, lab.topology) as loop,
    ):
        lab.listen(lambda event: events.emit(_name(event, lab), event["time"], event["subject"], **_details(event)))
        lab.play(scenario)
        yield loop, lab


def reactive_loss_ms(scenario: Scenario, routers: bool = False) -> float:
    """On a virtual clock, where software takes no time. That favours the reactive way."""
    lab = _ring(VirtualClock(), routers)
    with Rehearsal(lab, playbook=SHIPPED / "reactive.yaml") as rehearsal:
        lab.play(scenario)
        rehearsal.run_for(scenario.duration_s)
        return lab.lost_ms(SERVICE)


def _see_moves_through(loop: Loop) -> None:
    """On a busy machine, a move may outlast its scenario."""
    for _ in range(round(OVERTIME_S / _LOOK_AGAIN_S)):
        statuses = (record.status for record in loop.records.view.recent if not record.finished)
        if all(status.hold or status.phase in (Phase.PENDING, Phase.READY) for status in statuses):
            return
        Event().wait(_LOOK_AGAIN_S)


def _ring(clock: Clock, routers: bool) -> Lab:
    return Lab.ring(clock=clock, profile="lab", routers=routers and AS_REAL_OPTICS)


def _name(event: dict[str, Any], lab: Lab) -> str:
    """An IP link that goes dark need lose no traffic."""
    return str(event["event"]).replace("traffic.", "light." if event["subject"] in lab.ip.links else "traffic.")


def _details(event: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in event.items() if key not in ("event", "time", "subject")}
