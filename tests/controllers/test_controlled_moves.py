"""The whole loop through an emulated controller, judged by the witness."""

import pytest

from forelight.emulator.faults import AmplifierDrift, FibreCut
from rings import DETOUR, HOME, hardy, service


def assert_untouched(ring):
    assert (ring.route(), ring.lost_ms(), ring.witness.moves("svc-1")) == (HOME, 0, [])
    assert ring.front.services == ["svc-1"]
    assert not ring.changed_devices()
    assert not ring.state().leftovers
    assert ring.writes == 0


def test_a_drifting_amplifier_is_left_in_time(controlled, driver):
    ring = controlled(driver, **({"source": "transportpce"} if driver == "transportpce" else {}))
    ring.run_for(30)
    ring.lab.inject(AmplifierDrift(db=20, over_s=200))
    record = ring.finish()
    assert (record.status.phase, ring.route()) == ("completed", DETOUR)
    assert ring.lost_ms() <= 50
    assert ring.front.services == [f"forelight-{record.status.new.name}"]
    assert [edit.request.split()[0] for edit in record.status.edits if edit.device not in ring.devices] in (
        ["POST", "POST"],
        ["POST", "DELETE"],
    )
    assert not any(device.writes for name, device in ring.devices.items() if name.startswith("ROADM"))


def test_a_cut_is_restored(controlled, driver):
    ring = controlled(driver)
    ring.lab.inject(FibreCut())
    assert (ring.finish().status.phase, ring.route()) == ("completed", DETOUR)


def test_it_reverts_and_records_the_slots_that_the_controller_chose(controlled, driver):
    ring = controlled(driver, size=4)
    ring.quirks.prefers_low_slots = True
    assert ring.reroute().status.new.slots == (1, 8)
    assert (ring.revert().status.phase, ring.route(), len(ring.front.services)) == ("completed", HOME, 1)
    assert ring.lost_ms() <= 50


@pytest.mark.parametrize(("release", "mode"), [("2.2.1", "100G-SC"), ("7.1", "100G-oFEC"), ("7.1", "400G-oFEC")])
def test_a_bare_wavelength_gets_its_odus_from_forelight_and_loses_them_again(controlled, release, mode):
    ring = controlled("transportpce", service(mode="hardy"), lab={"release": release, "modes": [hardy(mode)]})
    assert (ring.reroute().status.phase, ring.route()) == ("completed", DETOUR)
    assert [one.is_bare for one in ring.front.core.connections.values()] == [True]
    assert (ring.revert().status.reason, ring.route(), ring.lost_ms() <= 50) == (None, HOME, True)
    assert "XPDR1-NETWORK2-" not in ring.devices["XPDR-A"].running_xml()


def test_a_swung_service_gets_its_client_back(controlled, driver):
    ring = controlled(driver, service(ports=1))
    assert (ring.reroute(accept_outage=True).status.phase, ring.route(), ring.writes) == ("completed", DETOUR, 0)


def test_a_service_that_is_operational_early_is_not_taken_for_rendered(controlled, driver):
    ring = controlled(driver, service(), service("svc-2"))
    ring.quirks.operational_early = True
    ring.control.reroute("svc-2", "tester")
    ring.control.reroute("svc-1", "tester")
    ring.run_for(100, lambda: ring.phases() == ["completed"] * 2)
    assert (ring.phases(), ring.front.core.overlaps) == (["completed"] * 2, 0)


def test_the_warning_allows_each_service_its_turn_and_counts_no_wait_twice(controlled, driver):
    names = [f"svc-{number}" for number in range(4)]
    ring = controlled(driver, *map(service, names), alarms={"confirm_horizon_s": 10, "warning_horizon_s": 10})

    def lead_s():
        return ring.loop.warning_horizons_s(list(ring.loop.records.services.values()))["svc-0"] - 10

    assert lead_s() == 1.5 * len(names) * (3 + 2 * 2)
    for name in names:
        ring.control.reroute(name, "tester")
    ring.run_for(200, lambda: ring.phases() == ["completed"] * len(names))
    assert 1.5 * len(names) * (3 + 2) <= lead_s() < 1.5 * len(names) * 15


def test_the_controllers_restart_in_mid_move_is_sat_out(controlled, driver):
    ring = controlled(driver)
    record = ring.control.reroute("svc-1", "tester")
    ring.until_phase("settle")
    ring.quirks.is_down = True
    ring.run_for(8)
    ring.quirks.is_down = False
    assert (ring.finish(record).status.phase, ring.route(), ring.front.writes) == ("completed", DETOUR, 2)


def test_a_service_that_is_not_adopted_stays(controlled, driver):
    ring = controlled(driver, service(adopt=False))
    assert "not adopted" in ring.reroute().status.reason
    assert ("svc-1" in ring.front.services, ring.route()) == (True, DETOUR)


def test_requests_go_out_one_at_a_time(controlled, driver):
    names = ["svc-1", "svc-2", "svc-3"]
    ring = controlled(driver, *map(service, names))
    for name in names:
        ring.control.reroute(name, "tester")
    ring.run_for(200, lambda: ring.phases() == ["completed"] * 3)
    assert [ring.route(name) for name in names] == [DETOUR] * 3
    assert (ring.front.core.overlaps, ring.front.writes) == (0, 6)


@pytest.mark.parametrize(
    ("quirks", "reason"),
    [
        ({"ignores_exclusions": True}, "which it has to avoid"),
        ({"refuses_creates": True}, "refused"),
        ({"never_shows": True}, "has not listed"),
        ({"never_shows": True, "loses_replies": True}, "has not listed"),
        ({"appears_after_s": 25, "loses_replies": True}, "has not listed"),
        ({"fails_rendering": True}, "gave the new service up"),
        ({"stays_out_of_service": True}, "has failed for 20 s"),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "",
)
def test_a_failing_controller_causes_no_switch_and_keeps_no_stray_service(controlled, driver, quirks, reason):
    ring = controlled(driver)
    vars(ring.quirks).update(quirks)
    record = ring.reroute()
    assert record.status.phase == "rolled-back"
    assert reason in record.status.reason
    ring.run_for(120, lambda: not ring.state().leftovers)
    assert_untouched(ring)
    assert ring.front.writes <= 2
    assert ring.front.core.overlaps == 0


def test_a_late_service_is_deleted_even_after_a_restart(controlled, driver):
    ring = controlled(driver)
    ring.quirks.appears_after_s = 20
    assert "may yet create" in ring.reroute().status.reason
    ring.restart(after_s=30)
    assert len(ring.front.services) == 2
    ring.run_for(120, lambda: not ring.state().leftovers)
    assert_untouched(ring)


def test_a_crash_just_after_the_request_builds_one_service(controlled, driver):
    class Killed(BaseException):
        pass

    ring = controlled(driver)
    ring.quirks.appears_after_s = 3
    create = ring.front.core.create

    def create_and_kill(wish):
        create(wish)
        ring.front.core.create = create
        raise Killed

    ring.front.core.create = create_and_kill
    record = ring.control.reroute("svc-1", "tester")
    with pytest.raises(Killed):
        ring.run_for(5)
    ring.restart()
    assert (ring.finish(record).status.phase, ring.route(), ring.front.writes) == ("completed", DETOUR, 2)


def test_a_lost_reply_alone_does_no_harm(controlled, driver):
    ring = controlled(driver)
    ring.quirks.loses_replies = True
    record = ring.reroute()
    assert (record.status.phase, record.status.reason, ring.route(), ring.front.writes) == (
        "completed",
        None,
        DETOUR,
        2,
    )


def test_a_controller_that_is_down_is_asked_nothing_twice(controlled, driver):
    ring = controlled(driver)
    ring.quirks.is_down = True
    assert "HTTP 503" in ring.reroute().status.reason
    ring.quirks.is_down = False
    ring.run_for(120, lambda: not ring.state().leftovers)
    assert_untouched(ring)


def test_a_service_on_other_line_ports_is_deleted(controlled):
    ring = controlled("transportpce", service("svc-0"), service())
    ring.quirks.ignores_ports = True
    assert "XPDR1-NETWORK2, not on the service's spare ports" in ring.reroute().status.reason
    assert (ring.front.services, ring.changed_devices(), ring.lost_ms()) == (["svc-0", "svc-1"], set(), 0)


def test_links_that_share_one_srlg_cannot_be_told_apart(controlled):
    ring = controlled("transportpce")
    ring.front.risk_groups = dict.fromkeys(ring.front.risk_groups, 0)
    assert "give A-B a risk group of its own" in ring.reroute().status.reason
    assert_untouched(ring)


def test_a_refused_deletion_is_tried_again(controlled, driver):
    ring = controlled(driver)
    ring.quirks.refuses_deletes = True
    assert "clean-up of A-B waits" in ring.reroute().status.reason
    ring.quirks.refuses_deletes = False
    ring.run_for(60, lambda: not ring.state().leftovers)
    assert ("svc-1" in ring.front.services, ring.route()) == (False, DETOUR)


def test_a_namesake_of_an_adopted_service_is_not_deleted(controlled):
    ring = controlled("transportpce")
    ring.quirks.refuses_deletes = True
    ring.reroute()
    ring.quirks.refuses_deletes = False
    connection = ring.front.core.connections["svc-1"]
    connection.slots = connection.slots._replace(low=1, high=8)
    ring.run_for(60, lambda: not ring.state().leftovers)
    assert ("svc-1" in ring.front.services, ring.state().leftovers) == (True, ())


def test_a_device_that_is_not_mounted_is_reported_lost(controlled):
    ring = controlled("transportpce", source="transportpce")
    assert not ring.seen("device.lost")
    ring.devices["XPDR-A"].dead = True
    ring.run_for(3)
    [lost] = ring.seen("device.lost")
    assert (lost["subject"], "mount point" in lost["reason"], lost["services"]) == ("XPDR-A", True, ["svc-1"])


def test_forelight_adds_little_to_the_controllers_own_set_up_time(controlled, driver):
    ring = controlled(driver, options={"work_timeout_s": 960}, lab={"profile": "field", "release": "7.1"})
    record = ring.control.reroute("svc-1", "tester")
    ring.until_phase("soak")
    alone_s = ring.quirks.appears_after_s + 120 + 2 * 20
    assert alone_s <= ring.control.restoration(record.name).status.set_up_s <= alone_s + 3
