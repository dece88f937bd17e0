"""Each guard stops a move."""

from datetime import UTC, datetime
from itertools import pairwise

import pytest

from forelight.emulator.faults import AmplifierDrift, FibreCut, Flapping, HiddenLoss
from rings import DETOUR, HOME, service


def held_by(net):
    return net.last().status.hold.by


def test_observing_proposes_and_writes_nothing(ring):
    net = ring(autonomy="observe", warm_up_s=3)
    net.lab.inject(FibreCut())
    net.run_for(30)
    assert (held_by(net), net.last().status.new.route) == ("observe", DETOUR)
    assert net.reroute().status.phase == "refused"
    assert net.writes == 0


def test_one_service_can_be_observed_while_another_moves(ring, playbook):
    net = ring(service(), service("shy"), playbook=playbook({"autonomy": {"shy": "observe"}}), warm_up_s=3)
    net.lab.inject(FibreCut())
    net.run_for(30)
    assert (net.route(), net.route("shy")) == (DETOUR, ())


def test_a_service_of_unknown_mode_is_only_observed(ring):
    net = ring(warm_up_s=0)
    net.restart(services=[net.config.services[0].model_copy(update={"mode": None})])
    net.lab.inject(FibreCut(at_s=3))
    net.run_for(30)
    assert net.seen("alarm.confirmed", kind="loss-of-signal")
    assert net.writes == 0


def test_a_pause_survives_a_restart(ring):
    net = ring(warm_up_s=3)
    net.control.pause("tester", "works on the ring")
    net.restart()
    net.lab.inject(FibreCut())
    net.run_for(30)
    assert (held_by(net), net.writes) == ("pause", 0)
    net.control.resume()
    assert net.finish().status.phase == "completed"


def test_a_pause_takes_effect_before_the_next_write(ring):
    for last_write in range(1, 60, 4):
        net = ring(warm_up_s=1, poll_period_s=30)

        def pause_on_cue(_, net=net, last_write=last_write):
            if net.writes == last_write:
                net.control.pause("tester")

        for device in net.devices.values():
            device.after_write = pause_on_cue
        request = net.control.reroute("svc-1", "tester")
        net.run_for(100)
        assert net.writes <= last_write
        assert net.witness.is_up("svc-1")
        net.control.resume()
        assert net.finish(request).status.phase == "completed"
        assert net.lost_ms() <= 20


def test_approval_is_awaited_and_expires(ring, playbook):
    net = ring(autonomy="approve", playbook=playbook({"approval_expires_s": 20}))
    net.lab.inject(AmplifierDrift(db=20, over_s=900))
    net.run_for(900, until=lambda: net.seen("restoration.held", held_by="approval"))
    net.run_for(5)
    assert net.writes == 0
    net.control.approve("svc-1", "tester")
    net.run_for(900, until=lambda: net.seen("alarm.confirmed"))
    net.run_for(2)
    assert "expired" in net.last().status.hold.reason
    assert net.route() == HOME
    net.control.approve("svc-1", "tester")
    net.finish()
    assert net.route() == DETOUR


def test_the_route_is_checked_again_when_approval_comes(ring):
    net = ring(autonomy="approve", warm_up_s=3)
    net.lab.inject(FibreCut())
    net.run_for(5)
    net.devices["ROADM-C"].dead = True
    net.run_for(2)
    net.control.approve("svc-1", "tester")
    net.run_for(5)
    assert (held_by(net), net.writes) == ("no-safe-route", 0)


def test_a_rejected_proposal_is_not_made_again(ring):
    net = ring(autonomy="approve", warm_up_s=3)
    net.lab.inject(FibreCut())
    net.run_for(5)
    net.control.cancel("svc-1", "tester")
    net.run_for(100)
    assert net.phases() == ["cancelled"]


def window(places=()):
    start, end = (datetime.fromtimestamp(time_s, UTC) for time_s in (0, 100))
    return {"maintenance": [{"start": start, "end": end, "places": list(places)}]}


@pytest.mark.parametrize(
    ("guards", "reason"),
    [
        (window(["B-C/1"]), "no-safe-route"),
        ({"frozen": "A-B/2"}, "frozen"),
        ({"frozen": ["A-C"]}, "no-safe-route"),
    ],
)
def test_windows_and_frozen_spans(ring, playbook, guards, reason):
    net = ring(playbook=playbook(guards), warm_up_s=3)
    net.lab.inject(FibreCut())
    net.run_for(90)
    assert (held_by(net), net.writes) == (reason, 0)
    net.run_for(30)
    assert net.witness.is_up("svc-1") == ("maintenance" in guards)


@pytest.mark.parametrize(
    ("guards", "reason"),
    [
        ({"max_moves_at_once": 1}, "moves-at-once"),
        ({"max_turn_ups_per_span": 1}, "turn-ups"),
        ({"network_moves": {"count": 1, "within_s": 30}}, "rate-limit"),
    ],
)
def test_caps_queue_services_by_priority(ring, playbook, guards, reason):
    net = ring(service("bronze"), service("gold", priority=1), playbook=playbook(guards), warm_up_s=3)
    net.lab.inject(FibreCut(at_s=0.5))
    net.run_for(60)
    assert net.seen("restoration.held", subject="bronze", held_by=reason)
    assert net.lost_ms("gold") + 6000 < net.lost_ms("bronze") < 40_000


def test_the_circuit_breaker_spaces_the_attempts_after_repeated_rollbacks(ring):
    net = ring(warm_up_s=3, poll_period_s=5)
    net.lab.inject(HiddenLoss(place="A-C", db=14), FibreCut())
    net.run_for(600)
    tries = [record.status for record in net.records() if record.status.started_s]
    gaps_s = [later.started_s - earlier.finished_s for earlier, later in pairwise(tries)]
    assert gaps_s[:4] == pytest.approx([30, 30, 120, 120], abs=2)
    assert net.seen("restoration.held", held_by="circuit-breaker")


def test_a_fault_that_flaps_for_an_hour_moves_a_service_at_most_twice(ring, playbook):
    rule = {"name": "eager", "when": {"stage": "confirmed"}, "do": "move", "revert_after_s": 30}
    net = ring(playbook=playbook(rules=[rule]), warm_up_s=3, poll_period_s=10)
    net.lab.inject(Flapping(on_s=20, off_s=100))
    net.run_for(3500)
    assert net.phases().count("completed") <= 2
    assert net.seen("restoration.held", held_by="damping")
    assert net.route() == DETOUR


def test_a_playbook_reloads_and_a_bad_one_is_refused_with_its_line(ring, playbook):
    path = playbook({"frozen": "A-B"})
    net = ring(playbook=path, warm_up_s=3)
    net.lab.inject(FibreCut())
    path.write_text("rules:\n  - name: typo\n    when: {}\n    do: mvoe\n")
    net.run_for(30)
    assert "line 4" in net.seen("playbook.refused")[0]["reason"]
    assert held_by(net) == "frozen"
    playbook()
    assert net.finish().status.phase == "completed"
