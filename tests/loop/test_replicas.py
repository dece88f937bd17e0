"""Replicas that share the devices. Their clocks are 40 s apart. tests/cluster has them on a real API server."""

import random
from collections import Counter
from contextlib import ExitStack
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forelight.alarms.alarm import Alarm
from forelight.alarms.signal import Evidence, Point
from forelight.control import Control
from forelight.emulator.faults import AmplifierDrift, Drilling, FibreCut, HiddenLoss, SpanLoss
from forelight.emulator.polarimeters import BLOCK_S, Polarimeters
from forelight.loop.member_report import MAX_PACKED_BYTES, MemberReport, Sighting
from forelight.loop.shards import owners
from replica_rings import MEMBER_S, ReplicaRing
from rings import DETOUR, HOME, service

DRIFT = AmplifierDrift(place="A-B/2", towards="B", over_s=200)


@pytest.fixture
def replicas():
    def start(*services, warm_up_s=25, **options):
        net = stack.enter_context(ReplicaRing(*services, **options))
        net.run_for(warm_up_s)
        return net

    with ExitStack() as stack:
        yield start


@given(st.integers(0, 60), st.sets(st.text(min_size=1, max_size=5), min_size=1, max_size=7))
def test_shares_are_even_whatever_the_order(size, members):
    devices = [f"device-{number}" for number in range(size)]
    owner = owners(devices, sorted(members))
    loads = [Counter(owner.values())[member] for member in members]
    assert (sum(loads), max(loads) - min(loads) <= 1) == (size, True)
    assert owner == owners(devices[::-1], sorted(members, reverse=True))


def test_a_new_member_moves_little_more_than_its_own_share():
    devices = [f"device-{number}" for number in range(250)]
    before, after = owners(devices, "abc"), owners(devices, "abcd")
    assert sum(before[device] != after[device] for device in devices) < 1.3 * 250 / 4


def test_a_drift_that_only_a_follower_scores_is_located_and_left_in_time(replicas):
    net = replicas()
    assert {"XPDR-A", "XPDR-B"} <= net.leader.loop.poller.seldom
    net.lab.inject(DRIFT)
    net.run_for(200, lambda: net.phases() == ["completed"])
    net.run_for(3)
    assert (net.phases(), net.witness.route("svc-1").a_to_z) == (["completed"], DETOUR)
    assert net.witness.lost_ms("svc-1") <= 20
    assert [(one.cause, one.place) for one in net.leader.loop.incidents()] == [("amplifier", "A-B/2")]
    kept, theirs = (replica.loop.journal.history.alarms.latest()[-1] for replica in (net.leader, net.at_b))
    assert (kept.evidence["history"], kept.explanation) == (theirs.evidence["history"], theirs.explanation)
    assert kept.alarm.time_s == pytest.approx(theirs.alarm.time_s - 40, abs=0.1)
    assert not any(replica.loop.health.alarms for replica in net.replicas)
    assert {"XPDR-A", "XPDR-B"} <= net.leader.loop.poller.seldom


def test_one_fault_that_two_replicas_see_is_one_incident_and_no_slot_is_given_twice(replicas):
    net = replicas(service("svc-1"), service("svc-2"), service("svc-3", a="B", z="A"))
    net.lab.inject(SpanLoss(place="A-B/1", db=16))
    net.run_for(60, lambda: net.phases() == ["completed"] * 3)
    records = net.leader.restorations()
    (incident,) = net.leader.loop.incidents()
    assert {event["subject"][:6] for event in net.leader.seen("alarm.confirmed")} == {"XPDR-A", "XPDR-B"}
    assert (incident.place, {record.request.trigger.incident for record in records}) == ("A-B/1", {incident.name})
    assert not any(one.status.new.slots.mask & two.status.new.slots.mask for one, two in combinations(records, 2))
    for name in net.leader.services():
        assert [move.route.a_to_z for move in net.witness.moves(name)] in ([DETOUR], [DETOUR[::-1]])


def test_a_cut_waits_for_no_other_replica_and_is_raised_once(replicas):
    net = replicas()
    net.at_a.is_alive = net.at_b.is_alive = False
    net.lab.inject(FibreCut(place="A-B/2"))
    net.run_for(0.01)
    assert [record.request.trigger.place for record in net.leader.restorations()] == ["A-B/2"]
    net.at_a.is_alive = net.at_b.is_alive = True
    net.run_for(30)
    assert len(net.leader.seen("alarm.confirmed")) == 2


def test_a_standing_alarm_outlasts_a_new_member_and_the_death_of_its_own(replicas):
    net = replicas(autonomy="observe")
    net.lab.inject(SpanLoss(place="A-B/1", towards="B", db=16))
    net.run_for(20)
    alarms, proposals = net.leader.loop.health.alarms.copy(), net.leader.requests().keys()
    assert (len(alarms), len(proposals)) == (1, 1)
    net.add("newcomer")
    net.run_for(20)
    net.at_b.is_alive = False
    net.run_for(20)
    assert (net.leader.loop.health.alarms, net.leader.requests().keys()) == (alarms, proposals)


def test_the_alarm_of_a_dead_replica_does_not_stand_for_ever(replicas):
    net = replicas(autonomy="observe")
    net.lab.inject(SpanLoss(place="A-B/1", towards="B", db=16, for_s=15))
    net.run_for(15)
    assert net.leader.loop.health.alarms
    net.at_b.is_alive = False
    net.run_for(25)
    assert not net.leader.loop.health.alarms


@pytest.mark.parametrize(("profile", "is_detour_dead"), [("instant", False), ("instant", True), ("lab", True)])
def test_the_darkness_of_a_swing_moves_nothing_again(replicas, profile, is_detour_dead):
    net = replicas(service(ports=1), profile=profile, restoration={"retry_after_s": 1})
    if is_detour_dead:
        net.lab.inject(HiddenLoss(place="A-C", db=20))
    loop = net.leader.loop
    Control(loop.config, net.leader, loop.journal, loop.clock).reroute("svc-1", "tester", accept_outage=True)
    net.run_for(200, lambda: {"completed", "rolled-back"} & set(net.phases()))
    net.run_for(0.1)
    assert not loop.health.alarms
    net.run_for(30)
    moves = [record.status.phase for record in net.leader.restorations() if record.status.started_s]
    assert moves == ["rolled-back" if is_detour_dead else "completed"]
    assert net.witness.route("svc-1").a_to_z == (HOME if is_detour_dead else DETOUR)


def test_a_device_that_its_owner_cannot_reach_is_scored_by_the_others(replicas):
    net = replicas()
    net.at_b.unreachable.add("XPDR-B")
    net.lab.devices["XPDR-B"].drop_sessions()
    net.run_for(5)
    assert ("XPDR-B" in net.at_b.loop.health.unreachable, net.leader.loop.health.unreachable) == (True, {})
    net.lab.inject(SpanLoss(place="A-B/1", towards="B", db=16))
    net.run_for(20)
    assert net.witness.route("svc-1").a_to_z == DETOUR


def test_a_dead_device_is_known_to_all_and_so_is_its_return(replicas):
    net = replicas(warm_up_s=22)
    net.lab.devices["XPDR-B"].dead = True
    net.run_for(2)
    assert all("XPDR-B" in replica.loop.health.unreachable for replica in net.replicas)
    net.lab.devices["XPDR-B"].dead = False
    net.run_for(10)
    assert not any(replica.loop.health.unreachable for replica in net.replicas)


def test_a_replica_that_is_cut_off_watches_everything_and_so_do_the_others(replicas):
    net = replicas()
    net.at_b.is_cut_off = True
    net.run_for(MEMBER_S + 1)
    assert not net.at_b.loop.poller.seldom
    assert net.leader.loop.poller.seldom.isdisjoint(net.at_a.loop.poller.seldom)


def test_digging_that_only_a_follower_hears_moves_the_service(replicas):
    net = replicas(sensors=[{"name": "SOP-A-B", "spans": ["A-B"]}], stokes=None, warm_up_s=0, poll_period_s=5)
    polarimeters = Polarimeters(net.lab)

    def stream():
        net.at_a.loop.listening.hear(polarimeters.blocks()[0])
        return BLOCK_S

    net.scheduler.run("polarimeter", stream, BLOCK_S)
    net.lab.inject(Drilling(at_s=15))
    net.run_for(50, lambda: net.witness.moves("svc-1"))
    assert (net.witness.route("svc-1").a_to_z, net.leader.restorations()[0].request.trigger.cause) == (
        DETOUR,
        "digging",
    )


@pytest.mark.parametrize(
    ("alarms", "devices", "has_history"), [(5, {"x"}, True), (400, {"x"}, False), (9000, set(), False)]
)
def test_a_report_sheds_what_does_not_fit(alarms, devices, has_history):
    chance = random.Random(0)

    def sighting(subject):
        history = [Point(chance.random(), chance.random()) for _ in range(50 if alarms < 1000 else 0)]
        evidence = Evidence(subject=subject, time_s=chance.random(), mode="m", limit_db=12, history=history)
        alarm = Alarm(stage="warning", kind="below-limit", subject=subject, time_s=9, since_s=chance.random())
        return Sighting(alarm=alarm, lightpath=str(chance.random()), evidence=evidence)

    packed = MemberReport(sent_s=10, devices={"x"}, sightings=[sighting(f"x/{n}") for n in range(alarms)]).packed()
    report = MemberReport.unpacked(packed)
    assert len(packed) <= MAX_PACKED_BYTES
    assert (report.devices, len(report.sightings)) == (devices, alarms if devices else 0)
    assert any(one.evidence.history for one in report.sightings) == has_history


@pytest.mark.parametrize("text", ["", "not packed", "AAAA", "é"])
def test_a_report_that_cannot_be_read_answers_for_nothing(text):
    assert MemberReport.unpacked(text) == MemberReport()
