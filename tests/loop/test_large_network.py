import gc
import resource
import weakref
from collections import Counter, defaultdict
from itertools import pairwise
from types import SimpleNamespace

import pytest

from forelight.alarms.signal import margin_db
from forelight.clock import VirtualClock
from forelight.drivers.inspection import NetconfInspector
from forelight.emulator import faults
from forelight.emulator.changes import Cease
from forelight.events import EventStream
from forelight.loop import audits, people, polling
from forelight.loop.detectors import Scorer
from forelight.netconf.ssh import ssh_connector
from forelight.network.inventory import Login
from forelight.restoration.health import Health
from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner
from forelight.scheduling.virtual import VirtualScheduler
from forelight.scheduling.waiting import sleep_until
from forelight.telemetry.reading import Reading
from forelight.telemetry.reads import Read, Reads
from rings import DETOUR, service


class Polled:
    def __init__(self, count, period_s=1.0):
        self.scheduler, self.times_s, self.waits_s = VirtualScheduler(VirtualClock()), defaultdict(list), set()
        fleet = {f"device-{number}": SimpleNamespace(open_writes=0) for number in range(count)}
        self.health, self.scores, self.hung, self.readings = Health(None), True, set(), []
        config, plant = (
            SimpleNamespace(poll_period_s=period_s),
            SimpleNamespace(devices=fleet, on_change=lambda follow: None, watched_by_device=dict),
        )
        context, owner = (
            SimpleNamespace(config=config, plant=plant, fleet=fleet, events=EventStream()),
            Owner(self.scheduler),
        )
        self.poller = polling.Poller(context, owner, Reads(self, owner, lambda device: False), self.health)
        self.poller.deliver = self.deliver
        self.poller.start()
        owner.release()

    def deliver(self, read, can_wait_s):
        self.waits_s.add(can_wait_s)
        self.health.polled_s.update([(read.device, read.polled_s)] if self.scores else [])

    def forget_the_start(self, after_s):
        self.scheduler.run_for(after_s)
        self.times_s.clear()

    def read(self, device):
        clock = self.scheduler.clock
        self.times_s[device].append(clock.now_s())
        sleep_until(clock, clock.now_s() + 30 * (device in self.hung))
        return self.readings

    def subscribe(self, device, on_reading):
        pass


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(polling, "GROUP_SIZE", 1)
    monkeypatch.setattr(audits, "AUDITS_AT_ONCE", 1)


@pytest.mark.parametrize("period_s", [0.1, 1, 60])
def test_a_large_network_is_polled_in_groups_and_each_device_once_a_period(period_s):
    net = Polled(250, period_s)
    net.forget_the_start(9.99 * period_s)
    net.scheduler.run_for(4 * period_s)
    firsts_s = Counter(round(times_s[0] - 10 * period_s, 6) for times_s in net.times_s.values())
    assert max(firsts_s.values()) == polling.GROUP_SIZE
    assert max(firsts_s) < min(period_s, 1)
    gaps_s = [later - earlier for times_s in net.times_s.values() for earlier, later in pairwise(times_s)]
    assert gaps_s == pytest.approx([period_s] * 750)


def test_one_group_is_polled_together_and_scored_at_once():
    net = Polled(polling.GROUP_SIZE)
    net.scheduler.run_for(0.5)
    assert (net.waits_s, {tuple(times_s) for times_s in net.times_s.values()}) == ({0}, {(0,)})


@pytest.mark.parametrize("is_dark", [False, True])
def test_only_a_loss_of_signal_wakes_the_decision_job_between_beats(is_dark):
    net = Polled(250)
    net.readings = [Reading(subject="rx", time_s=0, loss_of_signal=is_dark)]
    net.scheduler.run_for(polling.GROUP_GAP_S / 2)
    assert len(net.health.polled_s) == polling.GROUP_SIZE * is_dark
    net.scheduler.run_for(polling.GROUP_GAP_S)
    assert len(net.health.polled_s) == polling.GROUP_SIZE * (1 + is_dark)


def test_readings_are_freed_without_the_garbage_collector():
    net = Polled(1)
    net.scheduler.run_for(0.5)
    outcome = weakref.ref(net.poller._reads.since("device-0", -1, Urgency.POLL))
    gc.disable()
    try:
        net.scheduler.run_for(2)
        assert outcome() is None
    finally:
        gc.enable()


def test_a_hung_device_skips_its_own_polls_only():
    net = Polled(2)
    net.forget_the_start(1.5)
    net.hung.add("device-0")
    net.scheduler.run_for(10)
    assert [len(times_s) for times_s in net.times_s.values()] == [1, 10]
    assert (net.poller.skipped_polls, list(net.health.unreachable)) == (9, ["device-0"])


def test_polls_slow_down_but_never_stop_while_their_readings_wait_to_be_scored():
    net = Polled(250)
    net.forget_the_start(1.99)
    net.scores = False
    net.scheduler.run_for(7)
    assert net.times_s["device-0"] == pytest.approx([2, 5, 8])
    assert net.poller.skipped_polls >= 4 * 250


def test_the_limit_of_open_files_is_raised_for_the_sessions(tmp_path):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1000, before[1]))
    try:
        ssh_connector(Login(), tmp_path / "known_hosts", 1)
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 1000
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_a_loss_of_signal_waits_for_no_batch(ring):
    net = ring(warm_up_s=2.5)
    subject, now_s = net.state().working.ports[0].subject, net.clock.now_s()
    net.devices["XPDR-A"].hung = True
    for values in ({"osnr_db": 25}, {"loss_of_signal": True}):
        reading = Reading(subject=subject, time_s=now_s, **values)
        net.loop.owner.post(lambda one=reading: net.loop.watch.deliver(Read("XPDR-A", [one], now_s, now_s), 0.1))
        net.run_for(0)
        assert (net.loop.health.latest[subject] is reading) == reading.loss_of_signal
    assert net.seen("alarm.confirmed", kind="loss-of-signal")


def test_services_are_adopted_in_turn_and_first_those_that_cannot_move_until_then(ring, as_if_large):
    net = ring(service("svc-1"), service("svc-2"), service("swings", ports=1), warm_up_s=0, habits={"request_s": 0.05})

    def adopted():
        return [name for name, state in net.loop.records.services.items() if state.working.owned]

    net.run_for(5, adopted)
    assert adopted() == ["swings"]
    net.run_for(5)
    assert len(adopted()) == 3


def test_a_cut_is_placed_and_restored_when_the_devices_are_polled_at_different_moments(ring, as_if_large):
    net = ring(service("svc-1"), service("svc-2"), profile="instant", warm_up_s=12)
    net.lab.inject(faults.FibreCut(at_s=0.1))
    net.run_for(20)
    (incident,) = net.loop.incidents()
    assert (incident.cause, incident.place) == ("cut", "A-B/1")
    assert net.route("svc-1") == net.route("svc-2") == DETOUR


def test_status_gives_each_service_the_margin_of_its_worse_end(ring):
    net = ring(service("short"), service("long", route=DETOUR), service("other", mode="200G-oFEC"), warm_up_s=5.5)
    net.loop.poller.groups = [[]]
    net.run_for(1)
    margins_db = {name: signal.margin_db for name, signal in net.loop.journal.snapshot().signals.items()}
    for name, shown_db in margins_db.items():
        path = net.state(name).working
        mode = net.loop.plant.mode_of(path)
        assert shown_db == round(min(margin_db(reading, mode) for reading in net.loop.health.readings(path)), 2)
    assert len(set(margins_db.values())) == 3


def test_many_silent_receivers_are_looked_into_a_few_at_a_time(ring, monkeypatch):
    net = ring(*(service(f"svc-{number}") for number in range(5)), warm_up_s=5)
    inspect, under_way, most = NetconfInspector.inspect, set(), []

    def slowly(self, inquiry):
        if not net.seen("intervention.found", subject=inquiry.service.name):
            under_way.add(inquiry.service.name)
            most.append(len(under_way))
        sleep_until(net.clock, net.clock.now_s() + 0.5)
        under_way.discard(inquiry.service.name)
        return inspect(self, inquiry)

    monkeypatch.setattr(NetconfInspector, "inspect", slowly)
    monkeypatch.setattr(people, "MOST_IDLE_LOOKS", 2)
    for one in net.config.services:
        net.lab.change(Cease(service=one.name))
    net.run_for(30)
    assert (max(most), len(net.seen("intervention.found")), net.writes) == (2, 5, 0)


def test_a_loop_that_falls_behind_does_not_add_to_its_load_by_looking_into_each_stale_service(ring, monkeypatch):
    net = ring(service("kept"), service("ceased"), warm_up_s=5)
    inspect, score, inspected = NetconfInspector.inspect, Scorer.score, []
    monkeypatch.setattr(NetconfInspector, "inspect", lambda *given: inspected.append(given[1]) or inspect(*given))

    def slowly(*given):
        sleep_until(net.clock, net.clock.now_s() + 6)
        return score(*given)

    monkeypatch.setattr(Scorer, "score", slowly)
    net.run_for(40)
    assert {one["reason"] for one in net.seen("reading.stale")} == {"the device's polls are late"}
    assert not inspected

    net.lab.change(Cease(service="ceased"))
    net.run_for(10)
    monkeypatch.setattr(Scorer, "score", score)
    net.run_for(30)
    assert [one["subject"] for one in net.seen("intervention.found")] == ["ceased"]
