"""Replicas that share a history."""

import pytest

from forelight.control import Control
from forelight.emulator import faults
from forelight.history import History
from forelight.web import webhooks
from replica_rings import ReplicaRing


@pytest.fixture
def net():
    history = History()
    history.is_shared = True
    with ReplicaRing(history=history, autonomy="approve", poll_period_s=2) as net:
        net.run_for(70)
        yield net


def sessions(replica):
    return {name for name, one in replica.loop.context.fleet.items() if one._wire or one._subscription}


def test_a_follower_holds_sessions_only_to_its_share_and_still_shows_every_service(net):
    for follower in (net.at_a, net.at_b):
        assert len(sessions(follower)) == follower.seen("loop.sharing")[-1]["devices"]
        assert [row["state"] for row in Control.of(follower.loop).services()] == ["healthy"]
        assert not follower.seen("reading.stale")
    assert sessions(net.at_a).isdisjoint(sessions(net.at_b))


def test_one_fault_is_one_incident_alarm_and_outage_also_on_a_new_leader(net):
    net.lab.inject(faults.SpanLoss(place="A-B/1", db=16, towards="B"))
    net.run_for(40)
    before = Control.of(net.at_a.loop)
    (incident,), alarms, (proposal,) = before.incidents(), before.alarms(), net.leader.restorations()
    assert len({(one.alarm.subject, one.alarm.kind, one.alarm.stage) for one in alarms}) == len(alarms) > 0
    # Both the leader and the replica that saw the fault die.
    net.leader.is_alive = net.at_b.is_alive = False
    net.run_for(10)
    net.leader = net.at_a
    net.run_for(40)
    assert [(one.name, one.cause, one.state) for one in before.incidents()] == [(incident.name, "span-loss", "open")]
    assert [(one.name, one.status.phase) for one in net.leader.restorations()] == [(proposal.name, "pending")]
    assert sum(len(replica.seen("incident.opened")) for replica in net.replicas) == 1
    assert (before.alarms(), net.at_a.seen("alarm.cleared")) == (alarms, [])
    # The leader reads the others' receivers seldom, until an alarm has held for 8 s.
    (outage,) = before.outages()
    assert 0 <= net.witness.lost_ms("svc-1") / 1000 - outage["duration_s"] <= 10


def test_only_the_leader_calls_webhooks(net):
    event = {"event": "device.lost", "time": net.lab.clock.now_s() - 2 * webhooks.HANDOVER_S}
    assert [webhooks.is_ours_to_tell(replica.loop, event) for replica in net.replicas] == [True, False, False]
    net.at_a.loop.store_problem = "the API server is away"
    assert webhooks.is_ours_to_tell(net.at_a.loop, event)
