"""Two replicas as real processes, and a leader that is frozen or killed at each step of one move.

With FORELIGHT_STACKS set, each way is tried at every step, with each driver.
"""

import math
import os
import queue
import signal
import time
from contextlib import ExitStack

import pytest

from clusters import admin_api, pid_of, start_replica, store_options
from forelight.clock import SteadyClock
from forelight.control import open_control
from forelight.emulator.lab import Lab
from forelight.emulator.ssh import serve
from forelight.stores.kubernetes.lease import LEASE
from forelight.stores.kubernetes.resources import RESTORATION
from forelight.stores.kubernetes.store import LEASE_NAME
from forelight.studies.cluster_tools import tool_path
from rings import DETOUR
from waiting import eventually

WRITES = (b"<edit-config", b"<commit", b"protection-switch")
# A step is struck at the first request with this in it: for most, a write under the device's lock.
CUES = {
    "make": b"<edit-config",
    "settle": b"<commit",
    "verify": b"<get",
    "switch": b"Manual-Switch",
    "soak": b"<get",
    "break": b"<edit-config",
}
QUIET_S = 0.5
IS_THOROUGH = "FORELIGHT_STACKS" in os.environ


class Replicas:
    def __init__(self, stack, namespace, folder, driver):
        self.lab = Lab.ring(clock=SteadyClock(), profile="instant")
        options = {"name": driver} | ({"executable": str(tool_path("tofu"))} if driver == "terraform" else {})
        self.config = stack.enter_context(
            serve(self.lab, folder, store=store_options(namespace, lease_s=2), driver=options)
        )
        self.control = stack.enter_context(open_control(self.config))
        self.processes = {}
        self.write_leaders = []
        """Who held the lease as each write reached a device."""
        self._stack, self._folder, self._api = stack, folder, admin_api(namespace)
        self._steps, self._signal, self._struck = [], None, queue.SimpleQueue()
        self._answered_s = 0.0
        for device in self.lab.devices.values():
            device.handle = self._watched(device.handle)

    def start(self):
        process = self._stack.enter_context(start_replica(self.config, self._folder / f"tmp{len(self.processes)}"))
        self.processes[process.popen.pid] = process
        return process

    def move_and_strike(self, steps, how):
        """Yields each leader once it has been struck."""
        for process in (self.start(), self.start()):
            process.wait_for("loop.started")
        self._steps, self._signal = list(steps), how
        eventually(self.control.store.has_leader)
        self.control.reroute("svc-1", "tester")
        for _ in steps:
            yield self.processes[self._struck.get(timeout=90)]

    def wait_until_quiet(self):
        """Until the devices have taken in all that was on its way to them."""
        since_s = time.monotonic()
        eventually(lambda: time.monotonic() > max(self._answered_s, since_s) + QUIET_S)

    def assert_one_clean_move(self, handovers):
        (record,) = eventually(lambda: [record for record in self.control.store.restorations() if record.finished], 90)
        assert (record.status.phase, record.status.reason) == ("completed", None)
        assert self.control.store.requests() == {}
        assert [row.step for row in record.status.ledger].count("handover") >= handovers
        assert sum(row.duration_ms for row in record.status.ledger) == pytest.approx(record.status.wall_ms)
        state = self.control.store.services()["svc-1"]
        assert (state.working.route, state.standby, state.leftovers) == (DETOUR, None, ())
        assert self.lab.witness.route("svc-1").a_to_z == DETOUR
        assert self.lab.witness.lost_ms("svc-1") <= 20.1
        for old in record.status.old.objects:
            assert f">{old.name}<" not in self.lab.devices[old.device].running_xml() or old.name in {
                new.name for new in record.status.new.objects
            }
        assert not any(device.server.locks for device in self.lab.devices.values())

    def _leader(self):
        return pid_of(self._api.get(LEASE, LEASE_NAME))

    def _phases(self):
        return [found.get("status", {}).get("phase") for found in self._api.list(RESTORATION)["items"]]

    def _watched(self, handle):
        def watched(session, request):
            self._answered_s = math.inf
            if any(write in request for write in WRITES):
                self.write_leaders.append(self._leader())
            if self._steps and CUES[self._steps[0]] in request and self._phases() == self._steps[:1]:
                del self._steps[0]
                os.kill(leader := self._leader(), self._signal)
                self._struck.put(leader)
            reply = handle(session, request)
            self._answered_s = time.monotonic()
            return reply

        return watched


@pytest.fixture
def replicas(namespace, tmp_path, driver):
    with ExitStack() as stack:
        yield Replicas(stack, namespace, tmp_path, driver)


@pytest.mark.timeout(0 if IS_THOROUGH else 480)
@pytest.mark.parametrize("driver", ["terraform", "netconf"] if IS_THOROUGH else ["terraform"])
def test_a_leader_frozen_at_each_step_is_replaced_and_writes_no_more(replicas):
    strangers = {device: device.open() for device in replicas.lab.devices.values()}
    frozen, woken = None, []
    for leader in replicas.move_and_strike(CUES, signal.SIGSTOP):
        if frozen:
            # It wakes in the middle of its step, while the only replica that may write is frozen.
            replicas.wait_until_quiet()
            woken.append((len(replicas.write_leaders), leader.popen.pid))
            frozen.popen.send_signal(signal.SIGCONT)
        frozen = leader
    replicas.assert_one_clean_move(handovers=len(CUES))
    for next_write, frozen_leader in woken:
        assert replicas.write_leaders[next_write] != frozen_leader

    writes, stored = len(replicas.write_leaders), replicas.control.store.restorations()
    frozen.popen.send_signal(signal.SIGCONT)
    time.sleep(1)
    assert (len(replicas.write_leaders), replicas.control.store.restorations()) == (writes, stored)
    assert all(session.is_open for session in strangers.values())
    events = [event["event"] for process in replicas.processes.values() for event in process.events]
    assert "device.fenced" in events
    assert "loop.error" not in events


@pytest.mark.parametrize("driver", ["netconf", "terraform"] if IS_THOROUGH else ["netconf"])
def test_a_killed_leader_is_replaced(replicas):
    steps = list(CUES) if IS_THOROUGH else ["make", "switch", "break"]
    for _, step in zip(replicas.move_and_strike(steps, signal.SIGKILL), steps, strict=True):
        if step != steps[-1]:
            replicas.start()
    replicas.assert_one_clean_move(handovers=len(steps))
