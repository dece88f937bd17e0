"""IP links: the wavelength moves while the routers send their traffic another way."""

import math
from concurrent.futures import Future
from datetime import UTC, datetime

import pytest

from forelight.emulator.changes import Move
from forelight.emulator.faults import AmplifierDrift, Drilling, FibreCut, HiddenLoss
from forelight.emulator.lab import Routing
from forelight.playbooks.schema import SHIPPED
from forelight.restoration.drains.link_steps import LinkSteps
from forelight.restoration.drains.role import DRAINED_ISIS
from forelight.scheduling.owner import result_of
from rings import DETOUR, HOME, service

DRIFT = AmplifierDrift(place="A-B", db=20, over_s=240)
USUAL, DRAINED = [10, 10, 10, 10], [DRAINED_ISIS] * 4


@pytest.fixture
def pair(ring):
    """Two routers, with 30 Gbit/s each way over the wavelength and over each other link."""

    def build(*others_gbps, gbps=60, **options):
        routing = Routing(
            demands_gbps={("A", "B"): gbps, ("B", "A"): gbps},
            other_links=tuple(("A", "B", speed) for speed in others_gbps),
        )
        return ring(service().between_routers(), routers=routing, **{"warm_up_s": 8} | options)

    return build


def metrics(net, interface="Ethernet1"):
    return [*net.lab.routers["A"].metrics(interface), *net.lab.routers["B"].metrics(interface)]


def harm(net):
    return net.lab.ip.spells("lost") + net.lab.ip.spells("congested")


def until_held(net, by, within_s=300):
    net.run_for(within_s, lambda: net.events[-1].get("held_by") == by or net.seen("restoration.held", held_by=by))
    return net.seen("restoration.held", held_by=by)[-1]["reason"]


def test_a_drift_under_an_ip_link_loses_no_packet(pair):
    net = pair(100, warm_up_s=40)
    net.lab.inject(DRIFT)
    net.until_phase("ready")
    assert (metrics(net), net.route(), net.lab.ip.carries_traffic("svc-1")) == (DRAINED, HOME, False)
    assert net.row()["drained"]
    record = net.finish()
    status = record.status
    assert (status.phase, status.method, status.outage_s) == ("completed", "drain", None)
    assert (metrics(net), net.route(), harm(net), net.state().drain) == (USUAL, DETOUR, [], None)
    assert net.lab.ip.carries_traffic("svc-1")
    assert (record.summary()["drained_gbps"], status.drain.before_failure) == (100, True)
    assert status.drain.away_s > net.lost_ms() / 1000 > 0
    assert {"drain", "break", "make", "settle", "verify", "undrain", "soak"} <= {row.step for row in status.ledger}
    assert sum(row.duration_ms for row in status.ledger) == pytest.approx(status.wall_ms)


def test_a_drill_loses_no_packet_on_ospf(ring):
    net = ring(routers=Routing("ospf"), polarimeters=True, warm_up_s=30)
    net.lab.inject(Drilling(place="A-B", lasts_s=40))
    assert net.finish().status.phase == "completed"
    net.run_for(20)
    assert (metrics(net), net.route(), harm(net)) == ([10, 10], DETOUR, [])


def test_handled_reactively_a_cut_loses_packets_until_bfd_notices(pair):
    net = pair(100, playbook=SHIPPED / "reactive.yaml")
    net.lab.inject(FibreCut(place="A-B"))
    status = net.finish().status
    assert (net.route(), metrics(net), status.drain.before_failure) == (DETOUR, USUAL, False)
    assert net.lab.ip.total_ms("lost") == 900


def test_a_reroute_and_a_revert_need_no_outage_and_keep_the_operators_metrics(pair):
    net = pair(100)
    net.lab.routers["A"].set_metric("Ethernet1", 7)
    assert (net.reroute().status.phase, net.route()) == ("completed", DETOUR)
    assert (net.revert().status.phase, net.route()) == ("completed", HOME)
    assert (metrics(net), harm(net)) == ([7, 7, 10, 10], [])


@pytest.mark.parametrize(
    ("others_gbps", "reason"),
    [((), "no other way joins XPDR-A and XPDR-B"), ((40,), "could be 150% full towards")],
)
def test_without_room_a_reroute_is_refused(pair, others_gbps, reason):
    net = pair(*others_gbps)
    status = net.reroute().status
    assert (status.phase, net.writes) == ("refused", 0)
    assert reason in status.reason


def test_an_edit_under_ip_needs_no_restart(pair):
    net = pair(100, ip={})
    assert "no other way joins" in net.reroute().status.reason
    links = net.lab.config().ip.other_links
    net.reconfigure(ip={"other_links": links, "max_utilisation": 0.5})
    net.run_for(1)
    assert "could be 60% full" in net.reroute().status.reason
    net.reconfigure(ip={"other_links": links})
    net.run_for(1)
    assert (net.reroute().status.phase, harm(net), net.control.overview()["notices"]) == ("completed", [], [])


def test_a_person_may_accept_that_there_is_no_room(pair):
    net = pair(40)
    assert (net.reroute(accept_outage=True).status.phase, metrics(net)) == ("completed", USUAL)
    assert net.lab.ip.total_ms("lost") == 0 < net.lab.ip.total_ms("congested")


def test_without_room_an_alarm_waits_for_a_person(pair):
    net = pair(62, warm_up_s=40)
    net.lab.inject(DRIFT)
    assert until_held(net, "no-room").endswith("97% full towards XPDR-B; the link is about to fail anyway")
    net.run_for(5)
    assert net.writes == 0
    net.control.approve("svc-1", "tester")
    assert (net.finish().status.phase, net.route(), harm(net)) == ("completed", DETOUR, [])


def test_the_only_link_is_still_restored_once_it_has_failed(pair):
    net = pair()
    net.lab.inject(FibreCut(place="A-B"))
    net.finish()
    assert (net.route(), metrics(net), net.lab.ip.carries_traffic("svc-1")) == (DETOUR, USUAL, True)


def test_drains_that_are_safe_alone_do_not_run_together(ring):
    net = ring(routers=True, warm_up_s=8)
    asked = [net.control.reroute(name, "tester") for name in ("svc-1", "svc-2")]
    assert [net.finish().status.phase for _ in asked] == ["completed", "completed"]
    assert net.seen("restoration.held", held_by="busy")
    assert harm(net) == []


def test_a_link_on_the_same_fibre_is_no_room(ring):
    plans = [service(name).between_routers() for name in ("svc-1", "svc-2")]
    net = ring(*plans, polarimeters=True, warm_up_s=30)
    net.lab.inject(Drilling(place="A-B", lasts_s=40))
    assert "no other way joins XPDR-A and XPDR-B without svc-" in until_held(net, "no-room")
    assert net.writes == 0


@pytest.mark.parametrize("refresh_s", [0, 30])
def test_traffic_that_ignores_the_metric_keeps_its_wavelength(pair, refresh_s):
    net = pair(100, habits={"counter_refresh_s": refresh_s}, warm_up_s=65)
    net.lab.ip.pin("svc-1", 0.01)
    status = net.reroute().status
    assert (status.phase, metrics(net), net.lost_ms()) == ("rolled-back", USUAL, 0)
    assert "traffic stays on the link" in status.reason


def test_counters_that_stand_still_confirm_nothing(pair):
    net = pair(100)
    net.control.reroute("svc-1", "tester")
    net.until_phase("drain")
    net.devices["XPDR-B"].habits.counter_refresh_s = math.inf
    assert (net.finish().status.phase, net.lost_ms()) == ("rolled-back", 0)


def test_without_another_route_it_waits_for_the_repair_and_returns(pair, playbook):
    net = pair(100, warm_up_s=40, playbook=playbook({"frozen": ["A-C"]}, release_after_s=20))
    net.lab.inject(DRIFT)
    assert until_held(net, "no-safe-route").endswith("it stays drained until its path is mended")
    net.run_for(130)
    assert (metrics(net), net.witness.is_up("svc-1")) == (DRAINED, False)
    net.lab.repair(DRIFT)
    net.finish()
    assert (metrics(net), net.route(), harm(net), net.lab.ip.carries_traffic("svc-1")) == (USUAL, HOME, [], True)


def test_a_waiting_link_is_given_back_when_the_other_fails(pair):
    net = pair(100, warm_up_s=40)
    net.lab.inject(AmplifierDrift(place="A-B", db=20, over_s=600))
    net.until_phase("ready")
    net.lab.ip.cut("other-1")
    assert "needed again: no other way" in net.finish(within_s=30).status.reason
    assert (metrics(net), net.lost_ms()) == (USUAL, 0)


def test_a_metric_that_someone_sets_meanwhile_stays_and_so_does_their_drain(pair):
    net = pair(100)
    net.lab.routers["B"].set_metric("Ethernet1", 16_777_214)
    net.control.reroute("svc-1", "tester")
    net.until_phase("settle")
    net.lab.routers["A"].set_metric("Ethernet1", 500)
    assert (net.finish().status.phase, metrics(net)) == ("completed", [500, 500, 16_777_214, 16_777_214])


def test_a_bad_new_path_never_gets_traffic(pair):
    net = pair(100)
    net.lab.inject(HiddenLoss(place="A-C", db=25))
    assert (net.reroute().status.phase, net.route(), metrics(net), harm(net)) == ("rolled-back", HOME, USUAL, [])


def test_a_link_that_fails_in_its_soak_is_drained_again(pair):
    net = pair(100)
    net.control.reroute("svc-1", "tester")
    net.until_phase("soak")
    net.lab.inject(FibreCut(place="A-C"))
    net.run_for(2)
    assert metrics(net) == DRAINED
    net.run_for(60)
    assert (net.route(), metrics(net), net.state().drain) == (HOME, USUAL, None)


def test_a_link_soaks_though_the_loop_was_killed_as_its_metrics_went_back(pair, monkeypatch):
    net, write = pair(100), LinkSteps.write_metrics

    async def write_and_freeze(self, run, drain, *, is_draining):
        await write(self, run, drain, is_draining=is_draining)
        if not is_draining:
            await result_of(Future())

    monkeypatch.setattr(LinkSteps, "write_metrics", write_and_freeze)
    net.control.reroute("svc-1", "tester")
    net.until_phase("undrain")
    net.run_for(60)
    assert (net.last().status.phase, metrics(net)) == ("undrain", USUAL)
    net.restart()
    net.until_phase("soak")


def test_a_restart_in_the_break_goes_on_with_it(pair):
    net = pair(100)
    record = net.control.reroute("svc-1", "tester")
    net.until_phase("break")
    net.run_for(1)
    net.restart(after_s=2)
    assert (net.finish(record, 120).status.phase, net.route(), net.seen("intervention.found")) == (
        "completed",
        DETOUR,
        [],
    )


def test_a_link_that_someone_rebuilds_while_it_swings_back_is_not_left_drained(pair):
    net = pair(100)
    net.lab.inject(HiddenLoss(place="A-C", db=25))
    record = net.control.reroute("svc-1", "tester")
    net.until_phase("rollback")
    net.until_phase("settle")
    net.run_for(1)
    net.lab.change(Move(route=HOME))
    assert "someone else has moved" in net.finish(record, 200).status.reason
    assert (metrics(net), net.lab.ip.carries_traffic("svc-1")) == (USUAL, True)


def test_a_drain_that_outlasts_its_restoration_is_not_forgotten(pair, playbook):
    net = pair(100, playbook=playbook({"frozen": ["A-C"]}))
    net.lab.inject(cut := FibreCut(place="A-B"))
    until_held(net, "no-safe-route")
    assert "the link stays drained" in net.finish(net.control.cancel("svc-1", "tester")).status.reason
    net.restart(after_s=5)
    net.lab.repair(cut)
    net.run_for(60)
    assert (metrics(net), net.state().drain, net.last().request.goal) == (USUAL, None, "undrain")


def test_a_router_that_refuses_its_metric_costs_no_traffic(pair):
    net = pair(100, ip={"drain_timeout_s": 10, "other_links": pair(100).config.ip.other_links})
    net.devices["XPDR-B"].refuse_edits(math.inf, lambda request: b"metric" in request)
    record = net.reroute()
    assert (record.status.phase, metrics(net), net.lost_ms()) == ("rolled-back", USUAL, 0)
    assert "drained_s" not in record.summary()


@pytest.mark.parametrize("kind", [{}, {"running_only": True}, {"gnmi": True}], ids=str)
def test_both_metrics_are_set_within_four_round_trips_of_the_alarm(pair, kind):
    round_trip_s, set_s = 0.2, []
    net = pair(100, polarimeters=True, habits={"round_trip_s": round_trip_s}, warm_up_s=30, **kind)
    net.lab.inject(Drilling(place="A-B", lasts_s=40))
    net.stream.subscribe(lambda event: event["event"] == "alarm.warning" and set_s.append(net.clock.now_s()))
    net.run_for(30, lambda: metrics(net) == DRAINED)
    assert net.clock.now_s() - set_s[0] <= 4 * round_trip_s


@pytest.mark.parametrize(("others_gbps", "verdict"), [((100,), "saved"), ((40,), "restored")])
def test_the_shadow_report_counts_a_drain_only_if_it_had_room(pair, others_gbps, verdict):
    net = pair(*others_gbps, autonomy="observe", polarimeters=True, warm_up_s=30)
    net.lab.inject(Drilling(place="A-B", lasts_s=10))
    net.run_for(15)
    (row,) = net.control.shadow()["proposals"]
    assert (row["verdict"], net.last().status.method, net.writes) == (verdict, "drain", 0)
    assert (verdict == "saved") == (row["obstacle"] is None)


def test_a_service_that_leaves_the_config_is_undrained_first(pair, playbook):
    net = pair(100, playbook=playbook({"frozen": ["A-C"]}))
    net.lab.inject(cut := FibreCut(place="A-B"))
    until_held(net, "no-safe-route")
    net.finish(net.control.cancel("svc-1", "tester"))
    net.restart(services=())
    net.lab.repair(cut)
    net.run_for(90)
    assert (metrics(net), net.loop.plant.services) == (USUAL, {})


@pytest.mark.parametrize("frozen", [[], ["A-C"]])
def test_planned_work_loses_no_packet_with_or_without_another_route(pair, playbook, frozen):
    net = pair(100, playbook=playbook({"frozen": frozen}), poll_period_s=5)
    work = net.control.add_maintenance(("A-B",), "planner", None, datetime.fromtimestamp(150, UTC))
    net.run_for(80, lambda: net.seen("maintenance.clear"))
    assert (bool(net.seen("maintenance.clear")), net.route()) == (True, HOME if frozen else DETOUR)
    net.lab.inject(FibreCut(place="A-B", for_s=60))
    net.run_for(400, lambda: net.seen("maintenance.done", subject=work.name))
    net.run_for(30)
    assert (net.route(), metrics(net), harm(net), net.lab.ip.carries_traffic("svc-1")) == (HOME, USUAL, [], True)
