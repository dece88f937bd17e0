"""A restart changes nothing."""

import random

import pytest

from forelight.emulator import faults
from forelight.errors import ForelightError, HistoryError
from forelight.history.connections import Connections
from rings import DETOUR, HOME, Ring

WATCHING = {"profile": "lab", "autonomy": "observe", "poll_period_s": 2}


def raised(net):
    alarms = (event for event in net.events if event["event"] in ("alarm.warning", "alarm.confirmed"))
    return [((event["event"], event["kind"], event["subject"]), event["time"]) for event in alarms]


def test_a_restart_in_mid_drift_keeps_the_alarm_and_its_cause():
    with Ring(warm_up_s=75, **WATCHING) as net:
        net.lab.inject(faults.AmplifierDrift(place="A-B/2", db=20, over_s=250))
        net.run_for(200, lambda: net.seen("alarm.warning"))
        net.run_for(10)
        alarms, (incident,) = net.row()["alarms"], net.loop.incidents()
        net.restart(2)
        net.run_for(1.5)
        assert net.row()["alarms"] == alarms != []
        net.run_for(30)
        assert [(one.name, one.cause, one.place) for one in net.control.incidents()] == [
            (incident.name, "amplifier", "A-B/2")
        ]
        assert len(net.seen("incident.opened")) == len(net.records()) == 1


def delays_s(seed):
    """Of each alarm, beyond the length of a restart, in polls. None for one that only one of the twins raised."""
    chance = random.Random(seed)
    poll_s, over_s = chance.choice([1, 3, 5]), chance.uniform(100, 200)
    kind = chance.choice([faults.AmplifierDrift, faults.SpanLoss, faults.HiddenLoss])
    fault = chance.choice([kind(db=20, over_s=over_s)] * 3 + [kind(db=5, over_s=0), faults.FibreCut(at_s=30)])
    at_s, away_s = poll_s * chance.randrange(int(over_s / 2 / poll_s)), poll_s * chance.choice([1, 2, 6])
    twins = []
    for restarts in (False, True):
        with Ring(warm_up_s=20 * poll_s, seed=seed, **WATCHING | {"poll_period_s": poll_s}) as net:
            net.lab.inject(fault)
            net.run_for(at_s + 0.1)
            net.restart(away_s - 0.1) if restarts else net.run_for(away_s - 0.1)
            net.run_for(0.7 * over_s + 40 - at_s)
            twins.append(dict(reversed(raised(net))))
    plain, restarted = twins
    due = {key for key in plain if plain[key] < net.clock.now_s() - away_s - 2 * poll_s}
    return {
        key: (restarted[key] - plain[key] - away_s) / poll_s if key in restarted and key in plain else None
        for key in due | restarted.keys()
    }


@pytest.mark.chaos
@pytest.mark.parametrize("seed", range(6))
def test_a_restart_delays_no_alarm_by_more_than_its_length_and_two_polls(seed):
    delays = delays_s(seed)
    assert delays
    assert {key: polls for key, polls in delays.items() if polls is None or polls > 2} == {}


def proposing():
    net = Ring(profile="instant", autonomy="approve", poll_period_s=5, warm_up_s=70)
    net.lab.inject(loss := faults.SpanLoss(db=16))
    net.run_for(30)
    assert net.last().status.hold.by == "approval"
    return net, loss


def test_a_proposal_and_its_rejection_carry_on():
    net, _ = proposing()
    with net:
        net.restart(20)
        net.run_for(30)
        assert net.phases() == ["pending"]
        net.control.cancel("svc-1", "alice")
        net.run_for(5)
        net.restart(20)
        net.run_for(60)
        assert net.phases() == ["cancelled"]
        assert [event["cancelled_by"] for event in net.history.events.between() if "cancelled_by" in event] == ["alice"]


def test_an_alarm_that_ended_while_nobody_watched_moves_nothing():
    net, loss = proposing()
    with net:
        net.lab.repair(loss)
        net.restart(60, autonomy="act")
        net.run_for(60)
        assert (net.route(), net.writes, net.row()["alarms"], net.phases()) == (HOME, 0, [], ["cancelled"])


def test_the_margin_at_commissioning_stays_until_it_is_reset():
    with Ring(warm_up_s=100, **WATCHING | {"poll_period_s": 5}) as net:
        (first,) = net.control.margins()
        assert first["commissioned_db"] == pytest.approx(net.row()["margin_db"], abs=0.3)
        net.lab.inject(faults.HiddenLoss(db=7, over_s=0))
        net.run_for(60)
        net.restart(600)
        net.run_for(100)
        (sunk,) = net.control.margins()
        assert (sunk["commissioned_db"], net.row()["alarms"]) == (first["commissioned_db"], ["confirmed degradation"])
        assert sunk["lost_db"] > 2
        net.control.reset_margin("svc-1", "alice")
        net.run_for(100)
        assert (net.control.margins()[0]["lost_db"], net.row()["alarms"]) == (pytest.approx(0, abs=0.3), [])
        net.lab.inject(faults.FibreCut())
        net.run_for(5)
        with pytest.raises(ForelightError, match="must not become normal"):
            net.control.reset_margin("svc-1", "alice")


def test_traffic_is_restored_while_the_history_is_away_and_nothing_is_lost(monkeypatch):
    def refuse(_):
        raise HistoryError("it is away")

    with Ring(profile="lab", poll_period_s=5, warm_up_s=70) as net:
        commissioned = net.control.margins()[0]["commissioned_s"]
        with monkeypatch.context() as patch:
            patch.setattr(Connections, "reading", refuse)
            net.restart(5)
            net.run_for(30)
            net.lab.inject(faults.FibreCut())
            net.finish()
            assert (net.route(), net.control.overview()["notices"]) == (
                DETOUR,
                ["nothing is being recorded: it is away"],
            )
        net.run_for(10)
        assert [len(net.seen(f"history.{what}")) for what in ("away", "back")] == [1, 1]
        assert [row["duration_s"] for row in net.control.outages()] == [pytest.approx(net.lost_ms() / 1000, abs=10)]
        assert (len(net.control.incidents()), len(net.control.alarms())) == (1, len(raised(net)))
        assert commissioned in {one.time_s for one in net.loop.memory.commissioning.margins.values()}
