"""The public names, and the loop inside another program."""

import subprocess
import sys
from queue import SimpleQueue

import forelight
from forelight.clock import SteadyClock
from forelight.emulator.lab import Lab
from forelight.emulator.ssh import serve
from rings import DETOUR


def test_every_public_name_exists_and_none_is_imported_early():
    assert [getattr(forelight, name).__name__ for name in forelight.__all__] == forelight.__all__
    script = "import sys, forelight; print([name for name in sys.modules if name.startswith('forelight.')])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_an_embedded_loop_moves_a_service_and_tells_its_host(tmp_path):
    lab, events = Lab.ring(clock=SteadyClock(), profile="instant"), SimpleQueue()

    def wait_for(name):
        return next(event for event in iter(lambda: events.get(timeout=60), None) if event["event"] == name)

    with serve(lab, tmp_path), forelight.embed(tmp_path / "forelight.yaml", events.put) as control:
        wait_for("loop.leading")
        record = control.reroute("svc-1", by="host")
        wait_for("restoration.completed")
        assert control.restoration(record.name).status.new.route == DETOUR
    assert lab.witness.route("svc-1").a_to_z == DETOUR
