"""Cause, place, and one incident for one fault."""

from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd
import pytest

from forelight.clock import VirtualClock
from forelight.diagnosis.line import LinePowers
from forelight.emulator import faults
from forelight.emulator.lab import Lab
from forelight.models.classifier.training import train
from forelight.network.gnpy_network import import_network
from forelight.network.ring import ring_network
from forelight.network.topology import Link, Site, Topology
from forelight.studies.diagnosis_examples import set_load_of_others
from forelight.studies.rehearsal import Rehearsal
from forelight.telemetry.reading import Reading
from rings import DETOUR, HOME, service

QUICK = {"profile": "instant", "poll_period_s": 5}


@pytest.mark.parametrize(
    ("fault", "cause", "place"),
    [
        (faults.AmplifierDrift(place="A-B/2", towards="B", over_s=600), "amplifier", "A-B/2"),
        (faults.AmplifierDrift(place="A-B/2", towards="A", over_s=600), "amplifier", "A-B/2"),
        (faults.SpanLoss(place="A-B/1", over_s=600), "span-loss", "A-B/1"),
        (faults.NonlinearInterference(place="A-B/2", over_s=600), "nonlinear", "A-B/2"),
        (faults.FilterDrift(site="B", link="A-B", over_s=600), "filter", "ROADM-B"),
        (faults.FibreCut(place="A-B/2", at_s=0.3), "cut", "A-B/2"),
        (faults.HiddenLoss(over_s=600), "unsure", None),
    ],
    ids=lambda value: getattr(value, "kind", None),
)
def test_a_fault_on_the_route_is_named_and_left(ring, fault, cause, place):
    net = ring(**QUICK)
    net.lab.inject(fault)
    trigger = net.finish().request.trigger
    net.run_for(1)
    (incident,) = net.loop.incidents()
    assert (trigger.cause, trigger.place, trigger.incident) == (cause, place, incident.name)
    assert net.route() == DETOUR


def test_a_failing_laser_moves_to_the_other_line_port_on_the_same_route(ring):
    net = ring(**QUICK)
    net.lab.inject(faults.LaserAgeing(port="XPDR-B/XPDR1-NETWORK1", over_s=600))
    record = net.finish()
    assert (record.request.trigger.cause, record.request.trigger.place) == ("laser", "XPDR-B/XPDR1-NETWORK1")
    assert [port.name for port in net.state().working.ports] == ["XPDR1-NETWORK2"] * 2
    net.run_for(700)
    assert net.route() == HOME
    assert net.lost_ms() <= 20


def test_a_failing_laser_with_one_line_port_is_not_swung(ring):
    net = ring(service(ports=1), **QUICK)
    net.lab.inject(faults.LaserAgeing(over_s=300))
    net.run_for(400)
    assert "no other line port" in net.last().status.hold.reason
    assert net.writes == 0


@pytest.mark.parametrize(("fault", "is_sure"), [(faults.FibreCut, True), (faults.HiddenLoss, False)])
def test_without_a_sure_place_a_route_that_shares_a_link_with_the_old_is_a_last_resort(fault, is_sure):
    triangle = import_network(ring_network())
    spans = [span.model_copy(update={"name": "A-Spur/1"}) for span in triangle.links["A-B"].spans[:1]]
    topology = Topology(
        sites=triangle.sites | {"Spur": Site(name="Spur")},
        links=triangle.links | {"A-Spur": Link(name="A-Spur", a="A", z="Spur", spans=spans)},
        terminal_noise=triangle.terminal_noise,
    )
    lab = Lab(topology, [service(a="Spur")], clock=VirtualClock(), profile="instant")
    with Rehearsal(lab, poll_period_s=5) as rehearsal:
        lab.inject(fault(place="A-B", at_s=30))
        rehearsal.run_for(90)
        assert lab.witness.route("svc-1").a_to_z == ("A-Spur", *DETOUR)
        assert rehearsal.control.restoration("svc-1").status.last_resort != is_sure


def test_a_playbook_matches_on_cause(ring, playbook):
    rules = [{"name": "cuts only", "when": {"cause": "cut"}, "do": "move"}]
    net = ring(playbook=playbook(rules=rules), **QUICK)
    loss = faults.SpanLoss(db=16)
    net.lab.inject(loss)
    net.run_for(60)
    assert net.seen("alarm.confirmed", kind="below-limit")
    assert net.writes == 0
    net.lab.inject(faults.FibreCut())
    assert net.finish().request.trigger.rule == "cuts only"
    assert len(net.loop.incidents()) == 1


def test_a_cut_under_fifty_services_is_one_incident_restored_by_priority(ring):
    plans = [service(f"svc-{number}", priority=number * 7 % 50) for number in range(50)]
    net = ring(*plans, warm_up_s=12, poll_period_s=5)
    net.lab.inject(faults.FibreCut(at_s=0.3))
    net.run_for(70)
    (incident,) = net.loop.incidents()
    assert (incident.cause, incident.place, len(incident.services)) == ("cut", "A-B/1", 50)
    by_priority = [plan.name for plan in sorted(plans, key=lambda plan: -plan.priority)]
    assert [event["subject"] for event in net.seen("restoration.phase", phase="make")] == by_priority
    assert all(net.route(name) == DETOUR for name in by_priority)


def test_status_flags_a_signal_that_looks_like_another_class(ring, tmp_path):
    snr_db = np.linspace(20, 32, 200)
    table = pd.DataFrame({"snr_db": snr_db, "class": np.where(snr_db > 25.8, "short reach", "long reach")})
    train(table, "class", keep=["snr_db"], methods=["tree"]).classifier.save(tmp_path / "classes.model")
    net = ring(service("near"), service("far", route=DETOUR), warm_up_s=0)
    services = [one.model_copy(update={"service_class": "short reach"}) for one in net.config.services]
    net.restart(services=services, service_class_model=tmp_path / "classes.model")
    net.run_for(5)
    shown = [(row["looks_like"], row["class_differs"]) for row in net.control.services()]
    assert shown == [("short reach", False), ("long reach", True)]
    assert net.records() == []


def incidents_of(net):
    return net.loop._incidents


def said(net):
    return [(incident.cause, incident.place, incident.sure) for incident in net.loop.incidents()]


def long_ring(spans=3, **options):
    """It only watches, unless told otherwise."""
    release = options.pop("release", "openconfig")
    topology = import_network(ring_network(3, spans, 60))
    net = Rehearsal(
        Lab(topology, [service()], clock=VirtualClock(), profile="instant", release=release),
        **{"poll_period_s": 10, "autonomy": "observe"} | options,
    )
    net.run_for(5 * net.config.poll_period_s)
    return net


@pytest.mark.parametrize("towards", ["A", "B", None])
@pytest.mark.parametrize("span", ["A-B/1", "A-B/2", "A-B/3"])
@pytest.mark.parametrize(("fault", "cause"), [(faults.FibreCut, "cut"), (faults.AmplifierDrift, "amplifier")])
def test_openconfig_amplifiers_show_the_true_fault(fault, cause, span, towards):
    with long_ring() as net:
        net.lab.inject(fault(place=span, towards=towards, at_s=3))
        net.run_for(300, until=net.loop.incidents)
        net.run_for(30)
        assert said(net) == [(cause, span, True)]


def test_the_last_reading_of_a_silent_amplifier_does_not_misplace_a_cut():
    with long_ring() as net:
        net.lab.devices["ILA-A-B-1"].dead = True
        net.lab.inject(faults.FibreCut(place="A-B/1", towards="B", at_s=3))
        net.run_for(60)
        assert said(net) == [("unsure", None, False)]
        assert incidents_of(net).is_sound("A-B/1") is None


@pytest.mark.parametrize("spans", [1, 3])
@pytest.mark.parametrize(("before", "after", "sites"), [(0, 9, "AB"), (9, 0, "AB"), (0, 3, "A"), (3, 0, "B")])
@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        (faults.HiddenLoss(place="A-B/1"), ("unsure", None, False)),
        (faults.SpanLoss(place="A-B/1", over_s=300), ("span-loss", "A-B/1", True)),
        (faults.AmplifierDrift(place="A-B/1"), ("amplifier", "A-B/1", True)),
    ],
    ids=["hidden", "loss", "booster"],
)
def test_the_channels_of_others_are_no_fault(fault, finding, before, after, sites, spans):
    with long_ring(spans) as net:
        for channels in (before, after):
            set_load_of_others(net.lab, "A-B", channels, sites)
            net.run_for(40)
            assert incidents_of(net).is_sound("A-B/1")
        net.lab.inject(fault)
        net.run_for(300, until=net.loop.incidents)
        net.run_for(20)
        assert said(net) == [finding]


@pytest.mark.parametrize("spans", [1, 3])
@pytest.mark.parametrize("towards", ["B", None])
@pytest.mark.parametrize(
    "fault",
    [faults.FibreCut, faults.SpanLoss, faults.AmplifierDrift, partial(faults.AmplifierDrift, over_s=0)],
    ids=["cut", "loss", "drift", "step"],
)
def test_a_span_that_the_service_has_left_is_sound_only_once_repaired(fault, towards, spans):
    with long_ring(spans, autonomy="act") as net:
        net.lab.inject(injected := fault(place="A-B/1", towards=towards, at_s=3))
        net.run_for(500)
        assert not any(fibre.channels for (link, _), fibre in net.lab.fibres.items() if link == "A-B")
        assert [incidents_of(net).is_sound(span) for span in ("A-B/1", "A-C/1")] == [False, True]
        net.lab.repair(injected)
        net.run_for(10)
        assert incidents_of(net).is_sound("A-B/1")
        set_load_of_others(net.lab, "A-B", 20)
        net.run_for(30)
        assert incidents_of(net).is_sound("A-B/1")


@pytest.mark.parametrize("fault", [faults.SpanLoss, faults.AmplifierDrift])
@pytest.mark.parametrize("span", ["A-C/1", "A-C/2"])
def test_the_usual_powers_do_not_sink_with_a_slow_drift(fault, span):
    with long_ring(poll_period_s=600) as net:
        net.lab.inject(fault(place=span, towards="C", db=3, over_s=6 * 3600))
        net.run_for(12 * 3600)
        assert incidents_of(net).is_sound(span) is False


def test_a_span_behind_a_cut_cannot_be_judged():
    with long_ring() as net:
        net.lab.inject(faults.FibreCut(place="A-B/1", towards="B"))
        net.run_for(20)
        assert [incidents_of(net).is_sound(f"A-B/{number}") for number in (1, 2, 3)] == [False, None, None]


@pytest.mark.parametrize("spans", [1, 3])
@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        (faults.HiddenLoss(over_s=300), ("unsure", None, False)),
        (faults.LaserAgeing(over_s=300), ("laser", "XPDR-A/XPDR1-NETWORK1", True)),
        (faults.FilterDrift(site="B", link="A-B"), ("filter", "ROADM-B", True)),
        (faults.AmplifierDrift(place="A-B/1"), ("amplifier", "A-B/1", True)),
    ],
    ids=["hidden", "laser", "filter", "booster"],
)
@pytest.mark.parametrize(("before", "after"), [(0, 9), (9, 1)])
def test_channels_that_come_or_go_during_a_fault_do_not_change_its_diagnosis(fault, finding, spans, before, after):
    with long_ring(spans, release="18.0") as net:
        set_load_of_others(net.lab, "A-B", before)
        net.run_for(20)
        net.lab.inject(fault)
        net.run_for(300, until=net.loop.incidents)
        net.run_for(40)
        set_load_of_others(net.lab, "A-B", after)
        net.run_for(40)
        assert said(net) == [finding]
        are_sound = [incidents_of(net).is_sound(f"A-B/{number + 1}") for number in range(spans)]
        assert all(are_sound) is (finding[0] in ("unsure", "laser"))


class OneAmplifier:
    """Readings of a link of two spans that lose 20 dB each, as a real amplifier between them would give them."""

    def __init__(self):
        with long_ring(2) as net:
            self.latest, self.time_s = {}, 0
            self.line = LinePowers(net.loop.plant, self.latest, lambda device: False)

    def read(self, launch_dbm, loss_db=20.0, holds_output=False):
        noise_mw = 10 ** (-27 / 10)
        self.time_s += 10
        for site in "AB":
            first, second = self.line.ways("A-B", site)
            fed_dbm = launch_dbm - (loss_db if site == "A" else 20)
            sent_dbm = launch_dbm if holds_output else 20 + 10 * np.log10(10 ** (fed_dbm / 10) + noise_mw)
            self.report(first.sent_at, tx_power_dbm=launch_dbm)
            self.report(second.fed_by, rx_power_dbm=fed_dbm, tx_power_dbm=sent_dbm, is_one_way=True)
            self.report(second.received_at, rx_power_dbm=sent_dbm - 20)

    def report(self, subject, **values):
        known = asdict(self.latest[subject]) if subject in self.latest else {}
        self.latest[subject] = Reading(**known | values | {"subject": subject, "time_s": self.time_s})

    def learn(self, launch_dbm, **options):
        for _ in range(4):
            self.read(launch_dbm, **options)
            self.line.remember(lambda link, since_s: None)


def test_an_amplifiers_own_noise_at_low_load_is_no_rise_in_gain():
    link = OneAmplifier()
    link.learn(10)
    link.learn(-8)
    assert [link.line.is_sound(span) for span in ("A-B/1", "A-B/2")] == [True, True]


@pytest.mark.parametrize("holds_output", [False, True])
def test_the_amplifier_behind_a_lossy_span_is_not_blamed(holds_output):
    link = OneAmplifier()
    link.learn(3, holds_output=holds_output)
    link.read(3, loss_db=32, holds_output=holds_output)
    assert [link.line.is_sound(span) for span in ("A-B/1", "A-B/2")] == [False, True]


def test_a_change_of_load_between_the_readings_of_a_spans_ends_is_no_loss():
    link = OneAmplifier()
    link.learn(3)
    before = link.latest[(roadm := link.line.ways("A-B", "A")[0].sent_at)]
    link.read(9)
    link.latest[roadm] = before
    assert [link.line.is_sound(span) for span in ("A-B/1", "A-B/2")] == [None, True]


def test_a_cut_is_sure_even_where_little_light_came_through_before():
    topology = import_network(ring_network(3, 1, 135))
    lab = Lab(topology, [service()], clock=VirtualClock(), profile="instant")
    with Rehearsal(lab, poll_period_s=10, autonomy="observe") as net:
        net.run_for(50)
        lab.inject(faults.FibreCut(place="A-B/1", towards="B"))
        net.run_for(20)
        assert said(net) == [("cut", "A-B/1", True)]


def test_a_ready_standby_keeps_its_cause_when_the_light_goes_out(ring):
    net = ring(**QUICK)
    net.lab.inject(ageing := faults.LaserAgeing(port="XPDR-B/XPDR1-NETWORK1", over_s=600))
    net.run_for(600, until=lambda: any(run.status.phase == "ready" for run in net.loop.records.runs()))
    net.lab.repair(ageing)
    net.run_for(200, until=lambda: not net.loop.watch.alarmed_services())
    net.run_for(2)
    net.lab.inject(faults.LaserAgeing(port="XPDR-B/XPDR1-NETWORK1", over_s=0.1, collapse_s=0.1, at_s=0.3))
    trigger = net.finish().request.trigger
    assert (trigger.kind, trigger.cause, trigger.place) == ("loss-of-signal", "laser", "XPDR-B/XPDR1-NETWORK1")
