"""Real processes, real SSH and a real database file, treated badly."""

import json
import queue
import resource
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from forelight.clock import SteadyClock
from forelight.config import load_config
from forelight.control import open_control
from forelight.emulator.faults import FibreCut, HiddenLoss
from forelight.emulator.lab import Lab, Routing
from forelight.emulator.ssh import serve
from forelight.network.timing import Timing
from processes import Process
from rings import DETOUR, HOME
from waiting import eventually

TIMING = {"transmitter_s": 0.2, "hop_s": 0.1, "soak_s": 0.2}


class Site:
    def __init__(self, stack, folder, timing=TIMING, **lab_options):
        self.lab = Lab.ring(clock=SteadyClock(), profile="instant", **lab_options)
        patience = {"verify_timeout_s": 2, "patience_s": 5}
        self.config = stack.enter_context(serve(self.lab, folder, timing=timing, restoration=patience))
        self.control = stack.enter_context(open_control(self.config))
        self.folder, self._stack = folder, stack
        self._strike, self._struck = None, queue.SimpleQueue()
        for device in self.lab.devices.values():
            device.handle = self._watched(device.handle)

    def start(self, *options):
        self.loop = self._stack.enter_context(Process("run", *options, cwd=self.folder))
        return self.loop

    def strike_at(self, phase, cue, how):
        """`how` is called when a request with `cue` in it reaches a device in that phase."""
        self._strike = phase, cue, how

    def struck(self):
        self._struck.get(timeout=90)

    def assert_on(self, route, phase):
        (record,) = self.control.store.restorations()
        assert (record.status.phase, self.lab.witness.route("svc-1").a_to_z) == (phase, route)
        assert self.lab.witness.lost_ms("svc-1") <= 20.1
        assert sum(row.duration_ms for row in record.status.ledger) == pytest.approx(record.status.wall_ms)
        assert record.status.wall_ms == pytest.approx(
            (record.status.finished_s - record.status.created_s) * 1e3, abs=500
        )
        return record

    def _watched(self, handle):
        def watched(session, request):
            if self._strike and self._strike[1] in request:
                phase, _, how = self._strike
                if [record.status.phase for record in self.control.unfinished()] == [phase]:
                    self._strike = None
                    how()
                    self._struck.put(None)
            return handle(session, request)

        return watched


@pytest.fixture
def site_without_loop(tmp_path):
    with ExitStack() as stack:
        yield Site(stack, tmp_path)


@pytest.fixture
def site(site_without_loop):
    site_without_loop.start().wait_for("web.listening")
    site_without_loop.loop.told("loop.leading")
    return site_without_loop


def test_kill_9_at_every_step(site):
    cues = {"make": b"<commit", "settle": b"gainLoss", "verify": b"current-pm", "switch": b"Manual-Switch"}
    cues |= {"soak": b"odu-sncp-pg", "break": b'"delete"'}
    for phase, cue in cues.items():
        site.strike_at(phase, cue, lambda: site.loop.popen.kill())
        if phase == "make":
            site.control.reroute("svc-1", "tester")
        else:
            site.start()
        site.struck()
        site.loop.popen.wait()
    site.start().wait_for("restoration.completed")
    record = site.assert_on(DETOUR, "completed")
    assert [row.step for row in record.status.ledger].count("handover") == len(cues)


def test_kill_9_at_every_step_of_a_drain(tmp_path):
    cues = [("drain", b"16777000"), ("stage", b"<commit"), ("ready", b"in-octets"), ("break", b'"delete"')]
    cues += [("make", b"<commit"), ("settle", b"gainLoss"), ("verify", b"optical-channel")]
    cues += [("undrain", b"<commit"), ("soak", b"in-octets")]
    with ExitStack() as stack:
        # The soak's first read may come before its phase is stored, so it must last for a second read.
        site = Site(stack, tmp_path, TIMING | {"soak_s": 3}, routers=Routing(converge_s=0.1, adjacency_s=0.1))
        site.start().wait_for("web.listening")
        site.loop.told("loop.leading")
        # A first start adopts the path in the background, and one port cannot be swung until then.
        eventually(lambda: (state := site.control.store.services().get("svc-1")) and state.working.owned)
        for phase, cue in cues:
            site.strike_at(phase, cue, lambda: site.loop.popen.kill())
            if phase == "drain":
                site.control.reroute("svc-1", "tester")
            else:
                site.start()
            site.struck()
            site.loop.popen.wait()
        site.start().wait_for("restoration.completed")
        assert (site.lab.witness.route("svc-1").a_to_z, site.lab.lost_ms("svc-1")) == (DETOUR, 0)
        assert [site.lab.routers[name].metrics("Ethernet1") for name in "AB"] == [[10, 10]] * 2


def test_kill_9_during_a_rollback(site):
    before = {name: device.running_xml() for name, device in site.lab.devices.items()}
    site.lab.inject(HiddenLoss(place="A-C", db=14))
    site.strike_at("rollback", b'"delete"', site.loop.popen.kill)
    site.control.reroute("svc-1", "tester")
    site.struck()
    site.loop.popen.wait()
    site.start().wait_for("restoration.rolled-back")
    site.assert_on(HOME, "rolled-back")
    assert {name: device.running_xml() for name, device in site.lab.devices.items()} == before


def test_a_graceful_stop_leaves_no_lock_and_a_frozen_loop_goes_on(site_without_loop):
    site = site_without_loop
    # The move goes on while the console shuts down. It must not get to the switch, however long that takes.
    slow = site.config.model_copy(update={"timing": Timing(**TIMING | {"hop_s": 100})})
    (site.folder / "slow.yaml").write_text(slow.to_yaml())
    site.start("--config", "slow.yaml").wait_for("web.listening")
    site.strike_at("settle", b"<edit-config", site.loop.popen.terminate)
    site.control.reroute("svc-1", "tester")
    site.struck()
    assert site.loop.popen.wait(60) == 0
    assert not any(device.server.locks for device in site.lab.devices.values())
    site.strike_at("switch", b"Manual-Switch", lambda: site.loop.popen.send_signal(signal.SIGSTOP))
    site.start()
    site.struck()
    site.loop.popen.send_signal(signal.SIGCONT)
    site.loop.wait_for("restoration.completed")
    site.assert_on(DETOUR, "completed")


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk_stops_all_writes_until_there_is_room(site):
    def limit_files(size_bytes):
        resource.prlimit(site.loop.popen.pid, resource.RLIMIT_FSIZE, (size_bytes, resource.RLIM_INFINITY))

    limit_files(0)
    site.lab.inject(FibreCut())
    site.loop.wait_for("store.away")
    assert sum(device.writes for device in site.lab.devices.values()) == 0
    limit_files(resource.RLIM_INFINITY)
    site.loop.wait_for("restoration.completed")
    assert site.lab.witness.route("svc-1").a_to_z == DETOUR


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_log_on_a_full_disk_stops_no_loop(site_without_loop):
    site = site_without_loop
    with Path("/dev/full").open("w") as log, Process("run", cwd=site.folder, stderr=log) as loop:
        loop.wait_for("web.listening")
        site.lab.inject(FibreCut())
        loop.wait_for("restoration.completed")


def test_a_hung_amplifier_holds_up_nothing(site):
    site.lab.devices["ILA-A-C-1"].hung = True
    site.loop.wait_for("device.lost", subject="ILA-A-C-1")
    site.lab.inject(FibreCut())
    site.loop.wait_for("restoration.completed")
    assert site.lab.witness.route("svc-1").a_to_z == DETOUR


def test_a_backup_restores_and_a_planted_password_is_nowhere(site, forelight):
    password, folder = (site.folder / "password").read_text(), site.folder
    name = site.control.reroute("svc-1", "tester").name
    site.loop.wait_for("restoration.completed")
    commands = [["backup", "copy.db"], ["status"], ["report"], ["export", name], ["check"]]
    results = [forelight(*command, cwd=folder) for command in commands]
    assert site.loop.stop() == 0

    # A wrong password that holds the right one shows whether a failed login repeats it.
    (folder / "password").write_text(f"{password}-wrong")
    results.append(forelight("check", cwd=folder, code=1))
    texts = [json.dumps(site.loop.events), *(result.stdout + result.stderr for result in results)]
    texts += [path.read_bytes().decode("latin-1") for path in folder.iterdir() if path.name != "password"]
    assert not [text for text in texts if password in text]

    with open_control(
        load_config(folder / "forelight.yaml").model_copy(update={"database": folder / "copy.db"})
    ) as copy:
        assert copy.store.restorations() == site.control.store.restorations()
        assert copy.store.services()["svc-1"].working.route == DETOUR
