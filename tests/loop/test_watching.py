"""Receivers that are only watched, labels, and the loop's own comparison of the network with the config."""

import pytest
from pydantic import ValidationError

from forelight.config import load_config
from forelight.emulator.faults import AmplifierDrift, FibreCut
from forelight.errors import InputError
from forelight.network.spectrum import Slots
from forelight.web.metrics import Metrics
from rings import DETOUR, HOME, Ring, service

ALIEN = {"name": "alien", "device": "XPDR-B", "port": "XPDR1-NETWORK1", "mode": "100G-SC", "labels": {"circuit": 7}}


def metrics(net):
    collector = Metrics([])
    collector.loop = net.loop
    return collector.text().decode()


def test_a_receiver_has_a_margin_and_alarms_and_is_never_moved():
    net = Ring(warm_up_s=10)
    margin_db = net.row()["margin_db"]
    net.reconfigure(services=[], receivers=[ALIEN], autonomy="act")
    net.run_for(30)
    row = net.row("alien")
    assert (row["state"], row["route"], row["margin_db"]) == ("healthy", [], pytest.approx(margin_db, abs=1))
    assert 'forelight_service_margin_db{service="alien"}' in metrics(net)

    net.lab.inject(AmplifierDrift(db=20, over_s=200), FibreCut(at_s=145))
    net.run_for(150)
    assert net.seen("alarm.warning", kind="failure-forecast", service="alien", labels={"circuit": "7"})
    assert (net.row("alien")["state"], net.control.alarm("alien").services) == ("down", ["alien"])
    assert (net.records(), net.writes, net.seen("loop.error")) == ([], 0, [])
    with pytest.raises(InputError, match="only watched"):
        net.control.reroute("alien", "tester")

    net.reconfigure(receivers=[])
    net.run_for(3)
    assert (net.control.services(), net.loop.view.health.alarms) == ([], {})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, "line port XPDR-B/XPDR1-NETWORK1 is listed 2 times"),
        ({"name": "svc-1"}, "name svc-1 is listed 2 times"),
        ({"device": "ROADM-A"}, "no transponder ROADM-A"),
        ({"port": "other", "mode": "1T"}, "mode 1T is not one of"),
    ],
)
def test_a_bad_receiver_names_its_fault(changes, cause):
    with pytest.raises(ValidationError, match=cause):
        Ring(warm_up_s=0, receivers=[ALIEN | changes])


@pytest.mark.parametrize("text", ["", "version: 1\nautonomy: act\n"])
def test_a_config_with_nothing_to_watch_is_refused(tmp_path, text):
    (tmp_path / "forelight.yaml").write_text(text)
    with pytest.raises(InputError, match="needs a `network` file, or `devices`"):
        load_config(tmp_path / "forelight.yaml")


def test_a_rule_goes_by_labels_and_events_carry_them(tmp_path):
    playbook = tmp_path / "playbook.yaml"
    playbook.write_text("rules:\n- {name: paid, when: {labels: {tier: [gold, silver]}}, do: move}\n")
    net = Ring(service("gold"), service("bronze"), service("bare"), warm_up_s=0, playbook=playbook)
    labelled = [one.model_copy(update={"labels": {"tier": one.name}}) for one in net.config.services[:2]]
    net.reconfigure(services=[*labelled, net.config.services[2]])
    net.run_for(5)
    net.lab.inject(FibreCut())
    net.run_for(30)
    assert [record.request.service for record in net.records()] == ["gold"]
    assert net.route("gold") == DETOUR
    assert net.seen("restoration.phase", subject="gold", labels={"tier": "gold"})
    assert net.row("bronze")["labels"] == {"tier": "bronze"}


def test_the_loop_tells_of_differences_once_and_of_their_end():
    net = Ring(service(), service("new"), service("meant"), warm_up_s=0, poll_period_s=10)
    truth = net.config.services
    net.restart(services=[truth[0].model_copy(update={"slots": Slots(1, 8)})], sync={"ignore": ["me*"]})
    net.run_for(400)
    told = [(event["kind"], event["subject"]) for event in net.seen("network.differs")]
    assert told == [("changed-service", "svc-1"), ("new-service", "new")]
    assert [(one["kind"], one["subject"]) for one in net.control.overview()["differences"]] == told
    assert net.row()["differs"] == "changed-service"
    assert 'forelight_network_differences{kind="new-service"} 1.0' in metrics(net)

    net.devices["ROADM-A"].dead = True
    net.run_for(400)
    assert net.seen("network.agrees") == []
    net.devices["ROADM-A"].dead = False
    net.run_for(400)
    net.reconfigure(services=truth[:2])
    net.run_for(3)
    assert (len(net.seen("network.agrees")), net.control.overview()["differences"]) == (2, [])
    assert (len(net.seen("network.differs")), net.writes) == (2, 0)


def test_its_own_moves_are_no_difference():
    net = Ring(service(), service("one", ports=1), service("kept", adopt=False), sync={"period_s": 10}, warm_up_s=5)
    for name in ("svc-1", "one", "kept"):
        net.reroute(name, accept_outage=True)
    net.revert()
    net.run_for(40)
    assert (net.route(), net.route("one"), net.seen("network.differs")) == (HOME, DETOUR, [])


def test_a_receiver_whose_readings_go_stale_does_not_stop_the_loop():
    net = Ring(warm_up_s=0)
    net.reconfigure(services=[], receivers=[ALIEN])
    net.run_for(10)
    net.devices["XPDR-B"].habits.refresh_s = 1e9
    net.run_for(90)
    assert (set(net.loop.view.health.stale), net.seen("loop.error")) == ({"XPDR-B/XPDR1-NETWORK1"}, [])
