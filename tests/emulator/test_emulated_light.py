import pytest

from forelight.clock import VirtualClock
from forelight.emulator import faults
from forelight.emulator.lab import Lab, ServicePlan, load_scenario
from forelight.emulator.scenario import shipped_scenarios
from forelight.errors import InputError

FIRST, SECOND = "XPDR1-NETWORK1-ODU4", "XPDR1-NETWORK2-ODU4"
LIT = [ServicePlan(name="svc-1", a="A", z="B", standby="lit")]
OSNR, BER, POWER = "opticalSignalNoiseRatio", "preFECbitErrorRate", "opticalPowerInput"


@pytest.mark.parametrize("options", [{}, {"release": "7.1", "running_only": True}, {"release": "2.2.1"}])
def test_make_before_break_costs_one_switch(bench, options):
    ring = bench(**options)
    ring.light_standby()
    ring.move()
    for end in ring.ends:
        end.group(f'<pg-interfaces nc:operation="delete">{FIRST}</pg-interfaces>')
    ring.lab.inject(faults.FibreCut(place="A-B"))
    ring.wait(10)
    assert ring.witness.lost_ms("svc-1") == 10
    assert ring.witness.route("svc-1") == (("A-C", "B-C"), ("B-C", "A-C"))
    assert ring.witness.last_move("svc-1").time_s == pytest.approx(7.01)


@pytest.mark.parametrize(
    ("transmitter_s", "hop_s", "is_lit"), [(120, 20, True), (120, 19.9995, True), (120, 19.99, False), (110, 20, False)]
)
def test_light_passes_only_after_the_full_waits(bench, transmitter_s, hop_s, is_lit):
    ring = bench(profile="field")
    ring.light_standby(transmitter_s, hop_s)
    ring.wait(1000)
    assert (ring.z.pm("new-och")[POWER] > -40) == is_lit
    assert ring.z.alarms() == ([] if is_lit else ["lossOfSignal"])


@pytest.mark.parametrize(("mode", "target_dbm"), [("off", 0), ("power", -60)])
def test_a_closed_connection_must_level_again(bench, mode, target_dbm):
    ring = bench()
    roadm, name = ring.client("ROADM-A"), "SRG1-PP1-TXRX-DEG1-TTP-TXRX-761:768"
    roadm.control(name, mode, target_dbm)
    assert ring.witness.route("svc-1") == ((), ("A-B",))
    roadm.control(name, "power")
    ring.wait(10)
    assert ring.witness.lost_ms("svc-1") == pytest.approx(2000, abs=1.1)


def test_a_retuned_laser_is_dark_until_it_is_stable(bench):
    ring = bench([ServicePlan(name="svc-1", a="A", z="B", ports=1)])
    for thz in (195, 196.1):
        ring.a.edit(f"<interface><name>XPDR1-NETWORK1-761:768</name>{ring.a.och(thz)}</interface>")
        ring.wait(5)
    assert ring.witness.lost_ms("svc-1") == pytest.approx(8000, abs=1.1)


def test_each_end_switches_alone_on_a_signal_fail_and_stays(bench):
    ring = bench(LIT)
    ring.lab.inject(faults.FibreCut(place="A-B", towards="B", at_s=5, for_s=5))
    ring.wait(1000)
    assert (ring.a.selector(), ring.z.selector()) == (FIRST, SECOND)
    assert ring.witness.outages("svc-1") == [(5, 5.01)]


def test_commands_go_by_priority(bench):
    ring = bench(LIT)
    end, cut = ring.a, faults.FibreCut(place="A-C")
    assert end.command("Manual-Switch", SECOND) == "Successful"
    assert (end.alarms(), end.selector("request-state")) == (["manualSwitchAwayFromWork"], "MS-NE")
    ring.lab.inject(cut)
    assert (end.selector(), end.command("Manual-Switch", SECOND)) == (FIRST, "Failed")
    assert end.command("Force-Switch", SECOND) == "Successful"
    ring.wait(1)
    assert not ring.witness.is_up("svc-1")
    ring.lab.repair(cut)
    assert (end.command("Manual-Switch", FIRST), end.alarms()) == ("Failed", ["forcedSwitchAwayFromWorking"])
    assert ring.lab.devices["XPDR-A"].operator_command("svc-1", "lockout")
    assert (end.selector(), end.command("Force-Switch", SECOND)) == (FIRST, "Failed")
    assert (end.command("Release", FIRST), end.alarms()) == ("Successful", [])


def test_a_selector_that_names_the_interface_to_leave(bench):
    ring = bench(LIT)
    ring.lab.devices["XPDR-A"].habits.names_interface_to_leave = True
    ring.a.command("Manual-Switch", FIRST)
    assert ring.a.selector() == SECOND


def test_a_member_that_the_far_end_does_not_feed_cannot_be_taken(bench):
    ring = bench()
    ring.light_standby()
    ring.a.group("<pg-interfaces>new-odu</pg-interfaces>")
    assert ring.a.command("Manual-Switch", "new-odu") == "Failed"


def test_removing_the_active_member_costs_traffic(bench):
    ring = bench(LIT)
    ring.a.group(f'<working-if>{SECOND}</working-if><pg-interfaces nc:operation="delete">{FIRST}</pg-interfaces>')
    ring.wait(5)
    assert ring.witness.lost_ms("svc-1") == 1000


def test_a_drift_crosses_the_limit_at_one_time_however_it_is_watched(bench):
    unwatched, watched = bench(), bench()
    for ring in (unwatched, watched):
        ring.lab.play(load_scenario("amplifier-drift"))
    unwatched.wait(300)
    while watched.witness.is_up("svc-1"):
        watched.a.pm()
        watched.wait(min(watched.lab.next_change_s() - watched.clock.now_s(), 7))
    assert unwatched.witness.outages("svc-1") == [(pytest.approx(watched.clock.now_s()), None)]
    assert 235 < watched.clock.now_s() < 245
    assert max(end.pm()[BER] for end in watched.ends) == pytest.approx(4.5e-3, rel=0.3)
    watched.wait(10)
    assert watched.z.pm()["FECUncorrectableBlocks"] > 0


@pytest.mark.parametrize("name", shipped_scenarios())
def test_shipped_scenarios_do_what_they_say(bench, name):
    ring, scenario = bench(), load_scenario(name)
    ring.lab.play(scenario)
    ring.wait(scenario.duration_s)
    assert (ring.witness.lost_ms("svc-1") == 0) == (name in ("healthy", "spikes", "span-loss"))


@pytest.mark.parametrize(
    ("fault", "moved"),
    [
        (faults.AmplifierDrift(db=8, over_s=0), {OSNR, BER, POWER, "sent", "arrived"}),
        (faults.SpanLoss(db=8), {OSNR, BER, POWER, "arrived"}),
        (faults.HiddenLoss(db=12), {OSNR, BER}),
        (faults.Spikes(on_s=100), {OSNR, BER}),
        (faults.NonlinearInterference(db=15, over_s=0), {BER, "sent", "arrived"}),
        (faults.FilterDrift(db=6, over_s=0), {BER, POWER, "sent", "arrived"}),
        (faults.LaserAgeing(over_s=20), {"current"}),
    ],
)
def test_each_fault_has_its_own_signature(bench, fault, moved):
    ring = bench()

    def look():
        gauges = ring.z.pm()
        return {
            OSNR: gauges[OSNR],
            POWER: gauges[POWER],
            BER: 10 * (gauges[BER] > 1e-11),
            "current": ring.a.pm()["laserBiasCurrent"],
            "sent": ring.client("ROADM-A").pm("DEG1")["opticalPowerOutput"],
            "arrived": ring.client("ILA-A-B-1").pm("DEG1")[POWER],
        }

    before = look()
    assert before["sent"] - before["arrived"] == pytest.approx(16, abs=0.2)
    ring.lab.inject(fault)
    ring.wait(10)
    assert {name for name, value in look().items() if abs(value - before[name]) > 1} == moved


def test_counters_follow_the_ber_and_reset_with_their_bin(bench):
    old, new = bench(release="7.1"), bench()
    for ring in (old, new):
        ring.lab.inject(faults.SpanLoss(db=9))
        ring.wait(899)
    assert OSNR not in old.z.pm()
    assert old.z.pm()["preFECCorrectedErrors"] / 899 / 111.8e9 == pytest.approx(new.z.pm()[BER])
    full = old.z.pm()["preFECCorrectedErrors"]
    old.wait(2)
    assert 0 < old.z.pm()["preFECCorrectedErrors"] < full / 400


def test_noise_depends_on_seed_and_time_alone(bench):
    rings = bench(), bench(), bench(seed=1)
    for _ in range(4):
        rings[0].z.pm()
        for ring in rings:
            ring.wait(1)
    first, second, third = (ring.z.pm()[OSNR] for ring in rings)
    assert first == second != third


def test_a_loaded_link_is_noisier(bench):
    crowd = [ServicePlan(name=f"s{number}", a="A", z="B", ports=1) for number in range(60)]
    rings = bench(), bench(crowd)
    for ring in rings:
        ring.lab.inject(faults.SpanLoss(place="A-B", db=4))
    alone, crowded = (ring.z.pm("NETWORK1-") for ring in rings)
    assert crowded[OSNR] == alone[OSNR]
    assert crowded[BER] > 2 * alone[BER]


def test_generated_services_are_up_and_repeatable():
    one, other = (Lab.ring(8, 30, clock=VirtualClock(), seed=4) for _ in range(2))
    assert one.plans == other.plans
    assert [total["up"] for total in one.witness.totals()] == [True] * 30
    with pytest.raises(InputError, match="has room for 96 "):
        Lab.ring(3, 500, clock=VirtualClock())


def test_a_scenario_with_a_wrong_place_injects_nothing(bench):
    ring = bench()
    with pytest.raises(InputError, match="no link or span 'A-Z'"):
        ring.lab.inject(faults.FibreCut(), faults.FibreCut(place="A-Z"))
    assert ring.witness.is_up("svc-1")
