"""People answer proposals: two at once, late, or with a no that has to last."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

import pytest

from forelight.emulator.faults import AmplifierDrift, Drilling, FibreCut
from forelight.emulator.lab import Routing
from forelight.errors import ConflictError, ForelightError, InputError
from forelight.restoration.answers import revision
from forelight.restoration.record import Hold, Obstacle
from forelight.restoration.remedies import remedy
from rings import DETOUR, HOME, service

DRIFT = AmplifierDrift(db=20, over_s=900)


def proposed(net, fault=None):
    before = len(net.seen("restoration.held", held_by="approval"))
    net.lab.inject(*[fault] if fault else [])
    net.run_for(900, until=lambda: len(net.seen("restoration.held", held_by="approval")) > before)
    assert net.last().asks_for_approval
    return net.last()


def waits_s(record, step):
    return [(row.by, round(row.wait_ms / 1000)) for row in record.status.ledger if row.step == step]


def test_a_rejection_holds_when_the_other_end_raises_the_same_alarm(ring):
    net = ring(autonomy="approve", warm_up_s=3)
    proposed(net, FibreCut(place="A-B", towards="B"))
    net.control.cancel("svc-1", "alice")
    net.run_for(5)
    net.lab.inject(FibreCut(place="A-B", towards="A"))
    net.run_for(30)
    assert len({event["subject"] for event in net.seen("alarm.confirmed", kind="loss-of-signal")}) == 2
    assert net.phases() == ["cancelled"]
    assert net.row()["waiting"].startswith("alice rejected its move")
    assert net.row()["remedy"].startswith("Reroute it")
    net.reroute()
    assert (net.route(), net.state().rejection) == (DETOUR, None)


def test_a_rejection_outlasts_the_guards_memory_and_a_restart(ring):
    net = ring(autonomy="approve", warm_up_s=60, poll_period_s=60)
    proposed(net, FibreCut())
    net.control.cancel("svc-1", "alice")
    net.run_for(4000)
    net.restart(5)
    net.run_for(200)
    assert net.phases() == ["cancelled"]


def test_a_rejected_move_is_proposed_again_each_time_things_get_worse(ring):
    net = ring(autonomy="approve", poll_period_s=2)
    net.lab.inject(DRIFT)
    severities = []
    while "down" not in severities:
        severities.append(proposed(net).request.trigger.severity)
        net.control.cancel("svc-1", "alice")
    net.run_for(60)
    assert [one for one in severities if one != "errored"] == ["warning", "confirmed", "down"]
    assert net.phases() == ["cancelled"] * len(severities)


def test_a_rejection_ends_with_its_fault_but_not_with_a_lull(ring):
    net = ring(autonomy="approve", warm_up_s=5, poll_period_s=5)
    proposed(net, cut := FibreCut())
    net.control.cancel("svc-1", "alice")
    for quiet_s, phases in ((60, ["cancelled"]), (330, ["cancelled", "pending"])):
        net.lab.repair(cut)
        net.run_for(quiet_s)
        net.lab.inject(cut := FibreCut())
        net.run_for(30)
        assert net.phases() == phases


def test_a_rejection_does_not_hold_for_another_fault(ring):
    net = ring(service(route=DETOUR), autonomy="approve", warm_up_s=5, poll_period_s=2)
    proposed(net, cut := FibreCut(place="A-C"))
    net.run_for(5)
    net.control.cancel("svc-1", "alice")
    net.lab.repair(cut)
    net.run_for(30)
    assert proposed(net, FibreCut(place="B-C")).status.new.route == HOME


def test_a_rejected_return_home_is_not_proposed_again(ring, playbook):
    rules = [{"name": "all", "when": {"stage": "confirmed"}, "do": "move", "revert_after_s": 60}]
    rules_file = playbook({"service_moves": {"count": 5, "within_s": 60}}, rules=rules)
    net = ring(autonomy="prepare", playbook=rules_file, warm_up_s=5, poll_period_s=5)
    net.finish(net.control.approve(proposed(net, cut := FibreCut()).name, "alice"))
    net.lab.repair(cut)
    writes = net.writes
    assert proposed(net).request.goal == "revert"
    net.control.cancel("svc-1", "alice")
    net.run_for(900)
    assert (net.phases(), net.writes) == (["completed", "cancelled"], writes)


def test_a_second_answer_is_refused_with_who_gave_the_first(ring):
    net = ring(autonomy="approve", warm_up_s=3)
    seen = revision(proposed(net, FibreCut()))
    net.control.approve("svc-1", "alice", seen)
    for _ in ("before the loop has heard", "when the move is under way"):
        for answer in (net.control.approve, net.control.cancel):
            for known in (seen, None):
                with pytest.raises(ConflictError, match="alice approved it at"):
                    answer("svc-1", "bob", known)
        net.run_for(2)
    assert net.finish().status.phase == "completed"
    assert net.control.export("svc-1")["approver"] == "alice"
    with pytest.raises(InputError, match="already ended: completed; alice approved"):
        net.control.cancel("svc-1", "bob", seen)


def test_of_many_answers_at_once_only_one_counts(ring):
    net = ring(autonomy="approve", warm_up_s=3)
    seen, together = revision(proposed(net, FibreCut())), Barrier(6)

    def answer(number):
        together.wait()
        with suppress(ConflictError):
            (net.control.approve if number % 2 else net.control.cancel)("svc-1", f"person {number}", seen)
            return f"person {number}"

    with ThreadPoolExecutor(6) as pool:
        (winner,) = filter(None, pool.map(answer, range(6)))
    request = net.last().request
    assert {request.cancelled_by, request.approval and request.approval.by} == {winner, None}


def test_whoever_has_seen_an_approval_may_still_roll_back(ring):
    net = ring(autonomy="approve", poll_period_s=2)
    net.control.approve(proposed(net, DRIFT).name, "alice")
    net.until_phase("settle")
    net.run_for(0.5)
    assert net.finish(net.control.cancel("svc-1", "bob", revision(net.last()))).status.phase == "rolled-back"


def test_a_no_to_a_warning_is_not_a_no_to_a_rescue(ring):
    net = ring(autonomy="approve", poll_period_s=2)
    seen = revision(proposed(net, DRIFT))
    net.lab.inject(FibreCut())
    net.run_for(10)
    with pytest.raises(ConflictError, match="has changed since you saw it: svc-1 is down"):
        net.control.cancel("svc-1", "bob", seen)


def test_an_approval_that_has_expired_stays_on_the_record(ring, playbook):
    net = ring(autonomy="approve", playbook=playbook({"approval_expires_s": 2}), warm_up_s=3)
    net.control.approve(proposed(net, FibreCut()).name, "alice")
    net.run_for(1)
    proposed(net)
    net.control.approve("svc-1", "bob")
    with pytest.raises(ConflictError, match="bob approved"):
        net.control.approve("svc-1", "carol")
    net.finish()
    export = net.control.export("svc-1")
    assert (export["approver"], export["approvers"]) == ("alice", ["alice", "bob"])


@pytest.mark.parametrize("ports", [1, 2])
def test_a_move_whose_old_path_is_going_cannot_be_rolled_back(ring, ports):
    net = ring(service(ports=ports), warm_up_s=3)
    net.control.reroute("svc-1", "alice", accept_outage=True)
    net.until_phase("break")
    net.run_for(0.5)
    with pytest.raises(ConflictError, match="gone too far"):
        net.control.cancel("svc-1", "bob")
    assert net.finish().request.cancelled_by is None


def test_two_people_who_reroute_a_service_move_it_once(ring):
    net = ring(warm_up_s=3)
    plan = net.control.plan_move("svc-1")
    assert (plan["route"], plan["problem"], net.records()) == (list(DETOUR), None, [])
    first = net.control.reroute("svc-1", "alice", from_route=HOME)
    net.run_for(1)
    assert net.reroute().status.reason == f"alice is already moving it ({first.name})"
    assert net.finish(first).status.expected_margin_db == plan["margin_db"]
    assert net.reroute(from_route=HOME).status.reason.startswith("alice has moved it")
    assert net.route() == DETOUR


def test_a_pause_keeps_its_author_and_a_late_resume_is_refused(ring):
    net = ring(warm_up_s=1)
    first = net.control.pause("alice")
    assert net.control.pause("bob") == first
    net.control.resume(first.time_s)
    net.run_for(1)
    net.control.pause("carol", "splicing")
    with pytest.raises(ForelightError, match=r"carol paused it again at .*: splicing"):
        net.control.resume(first.time_s)


def test_preparing_lights_the_standby_and_asks_only_for_the_switch(ring):
    net = ring(autonomy="prepare", poll_period_s=2)
    record = proposed(net, DRIFT)
    assert (record.status.phase, record.request.goal) == ("ready", "move")
    net.run_for(12)
    assert (net.route(), net.lost_ms()) == (HOME, 0)
    net.control.approve("svc-1", "alice")
    net.run_for(0.5)
    assert net.route() == DETOUR
    assert waits_s(net.finish(), "approval") == [("alice", 12)]


def test_the_switch_can_be_approved_while_the_standby_is_being_lit(ring):
    net = ring(autonomy="prepare", poll_period_s=2)
    net.lab.inject(DRIFT)
    net.until_phase("settle")
    net.control.approve("svc-1", "alice")
    assert (net.finish().status.phase, net.route(), net.seen("restoration.held")) == ("completed", DETOUR, [])


def test_after_a_sudden_cut_the_standby_is_lit_and_waits_for_its_approval(ring):
    net = ring(autonomy="prepare", warm_up_s=3)
    proposed(net, FibreCut())
    net.run_for(20)
    assert (net.route(), net.last().status.phase) == ((), "ready")
    net.control.approve("svc-1", "alice")
    net.run_for(0.5)
    assert net.route() == DETOUR
    assert net.finish().status.outage_s == pytest.approx(net.lost_ms() / 1000, abs=1.5)


def test_the_selectors_take_a_standby_that_was_ready_when_nobody_answers_in_time(ring):
    net = ring(autonomy="prepare", polarimeters=True, warm_up_s=30)
    proposed(net, Drilling(place="A-B", lasts_s=30))
    net.lab.inject(FibreCut(place="A-B"))
    record = net.finish()
    assert (record.status.phase, net.route(), net.row()["state"]) == ("completed", DETOUR, "healthy")
    assert "so no approval was needed" in record.status.reason
    assert net.lost_ms() <= 20


@pytest.mark.parametrize("routers", [False, True])
def test_preparing_neither_swings_nor_drains_without_an_approval(ring, routers):
    routing = routers and Routing(demands_gbps={("A", "B"): 10}, other_links=(("A", "B", 100),))
    plan = service().between_routers() if routers else service(ports=1)
    net = ring(plan, autonomy="prepare", routers=routing, warm_up_s=8)
    proposed(net, FibreCut())
    net.run_for(30)
    assert (net.route(), net.state().drain, net.last().status.switched_s) == ((), None, None)
    method = net.finish(net.control.approve("svc-1", "alice")).status.method
    assert (net.route(), method) == (DETOUR, "drain" if routers else "break-before-make")


@pytest.mark.parametrize("restarts", [False, True])
def test_the_ledger_names_the_wait_for_approval_and_the_pause(ring, restarts):
    net = ring(autonomy="approve", warm_up_s=3)
    proposed(net, FibreCut())
    net.run_for(40)
    if restarts:
        net.restart()
    net.run_for(10)
    net.control.approve("svc-1", "alice")
    net.until_phase("settle")
    net.run_for(0.5)
    net.control.pause("bob")
    net.run_for(100)
    net.control.resume()
    record = net.finish()
    assert sum(seconds for _, seconds in waits_s(record, "approval")) == 50
    assert (waits_s(record, "approval")[-1][0], waits_s(record, "pause")) == ("alice", [("bob", 100)])
    others = [row for row in record.status.ledger if row.step in ("playbook", "settle", "handover")]
    assert sum(row.duration_ms for row in others) < 10_000
    assert sum(row.duration_ms for row in record.status.ledger) == pytest.approx(record.status.wall_ms)
    assert net.seen("restoration.step", step="pause", by="bob")


def test_a_short_pause_does_not_outlast_its_resume(ring):
    net = ring(profile="field", warm_up_s=5, poll_period_s=5)
    net.control.reroute("svc-1", "alice")
    net.until_phase("settle")
    net.control.pause("bob")
    net.run_for(2)
    net.control.resume()
    net.run_for(1)
    assert net.row()["waiting"] is None
    assert waits_s(net.finish(), "pause") == [("bob", 2)]


def test_every_hold_says_what_would_free_it(ring, playbook):
    assert all(remedy(Hold(by=obstacle, reason="")).endswith(".") for obstacle in Obstacle)
    net = ring(playbook=playbook({"service_moves": {"count": 1, "within_s": 200}}), polarimeters=True, warm_up_s=30)
    net.lab.inject(cut := FibreCut(place="A-B"))
    moved_s = net.finish().status.switched_s
    net.lab.repair(cut)
    net.run_for(90)
    net.lab.inject(Drilling(place="A-C", lasts_s=200))
    net.run_for(30, lambda: net.seen("restoration.held", held_by="damping"))
    assert net.last().status.hold.until_s == moved_s + 200
    assert net.row()["remedy"].startswith("The hold ends by itself at 1970-01-01T00:0")
    assert net.seen("restoration.held", remedy=net.row()["remedy"])
