from threading import Event

from forelight.clock import SteadyClock
from forelight.control import Control
from forelight.emulator.controllers import serve_controller
from forelight.emulator.lab import Lab
from forelight.emulator.ssh import serve
from forelight.events import EventStream
from forelight.loop.assembly import run_live
from rings import DETOUR


def test_a_move_over_real_https_and_ssh(driver, tmp_path):
    clock, completed = SteadyClock(), Event()
    lab = Lab.ring(clock=clock, profile="instant")
    events = EventStream(lambda event: event["event"] == "restoration.completed" and completed.set())
    source = {"source": driver} if driver == "transportpce" else {}
    with (
        serve_controller(lab, driver) as overrides,
        serve(lab, tmp_path, **overrides, **source) as config,
        run_live(config, events, clock, lab.topology) as loop,
    ):
        Control(config, loop.records.store, loop.journal, clock).reroute("svc-1", "tester")
        assert completed.wait(60)
    assert lab.witness.route("svc-1").a_to_z == DETOUR
    assert lab.witness.lost_ms("svc-1") <= 50
