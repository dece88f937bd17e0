"""Incidents and outages."""

import json

import pytest

from forelight.emulator import faults
from forelight.errors import InputError
from forelight.history.copying import pack
from forelight.loop import outages
from rings import Ring, service, sweden

SLOW = {"profile": "lab", "poll_period_s": 20, "warm_up_s": 100}


def told(net):
    return [(one.cause, one.place, one.state) for one in reversed(net.control.incidents())]


def test_an_incident_lasts_until_the_fibre_is_repaired():
    with Ring(**SLOW) as net:
        net.lab.inject(cut := faults.FibreCut(place="A-B/2"))
        net.run_for(2)
        assert told(net) == [("cut", "A-B/2", "open")]
        net.run_for(700)
        net.restart(30)
        net.run_for(700)
        assert (told(net), net.seen("incident.closed")) == ([("cut", "A-B/2", "traffic restored")], [])
        net.lab.repair(cut)
        net.run_for(200)
        (incident,) = net.control.incidents()
        assert (incident.state, incident.opened_s, incident.services) == ("repaired", 100, ["svc-1"])
        assert (incident.moves, len(net.seen("incident.closed"))) == ([net.last().name], 1)


def test_a_later_cut_elsewhere_is_another_incident():
    with sweden("Stockholm", "Uppsala", **SLOW) as net:
        net.lab.inject(faults.HiddenLoss(place="Stockholm-Uppsala", db=30, over_s=0))
        net.finish()
        net.lab.inject(faults.FibreCut(place=net.route()[0]))
        net.run_for(30)
        assert [cause for cause, *_ in told(net)] == ["unsure", "cut"]


def test_an_incident_that_a_person_closes_stays_closed_while_its_alarms_stand():
    with Ring(autonomy="observe", **SLOW) as net:
        net.lab.inject(cut := faults.FibreCut(place="A-B/2"))
        net.run_for(30)
        name = net.control.close_incident(net.control.incidents()[0].name, "alice").name
        net.run_for(30)
        net.restart(5)
        net.run_for(60)
        assert told(net) == [("cut", "A-B/2", "closed")]
        assert [event["closed_by"] for event in net.seen("incident.closed")] == ["alice"]
        with pytest.raises(InputError, match="already ended"):
            net.control.close_incident(name, "bob")
        net.lab.repair(cut)
        net.run_for(60)
        net.lab.inject(cut)
        net.run_for(30)
        assert [state for *_, state in told(net)] == ["closed", "open"]


def test_a_span_does_not_become_normal_while_its_incident_lasts():
    with Ring(autonomy="observe", **SLOW | {"poll_period_s": 600, "warm_up_s": 9000}) as net:
        net.lab.inject(faults.SpanLoss(place="A-B/1", db=16))
        net.run_for(5 * 3600)
        assert net.loop._incidents.examiner.line.changes("A-B", "A").__next__().loss_db == pytest.approx(16, abs=0.5)


def test_an_outage_is_whole_across_a_restart_though_nothing_moved():
    with Ring(service(ports=1), autonomy="observe", **SLOW | {"poll_period_s": 2}) as net:
        net.lab.inject(faults.FibreCut(at_s=0.5, for_s=98))
        net.run_for(40)
        net.restart(38)
        net.run_for(10)
        assert [(row["ongoing"], round(row["duration_s"])) for row in net.control.outages()] == [(True, 88)]
        net.run_for(112)
        (outage,), (totals,) = net.control.outages(), net.control.availability(days=300 / 86_400)
        assert (outage["start_s"], outage["duration_s"]) == (100.5, pytest.approx(98, abs=2))
        assert outage["unknown_s"] == totals["unknown_s"] == pytest.approx(40, abs=2)
        assert totals["availability"] == pytest.approx(1 - 60 / 260, abs=0.02)


@pytest.mark.parametrize("many", [1, outages.MANY])
def test_time_in_which_a_receiver_cannot_be_read_is_unknown(monkeypatch, many):
    monkeypatch.setattr(outages, "MANY", many)
    with Ring(**SLOW) as net:
        net.devices["XPDR-B"].dead = True
        net.run_for(300)
        net.devices["XPDR-B"].dead = False
        net.run_for(100)
        (totals,) = net.control.availability(days=500 / 86_400)
        assert (totals["unknown_s"], totals["availability"]) == (pytest.approx(320, abs=40), 1)


def test_among_many_stale_services_one_is_looked_at_again_only_once_a_loss_is_read(monkeypatch):
    monkeypatch.setattr(outages, "MANY", 1)
    with Ring(service(ports=1), autonomy="observe", **SLOW) as net:
        net.devices["XPDR-B"].dead = True
        net.run_for(60)
        with monkeypatch.context() as patched:
            patched.setattr(outages.Reception, "verdict", None)
            net.run_for(60)
        assert not net.seen("loop.error")
        net.lab.inject(faults.FibreCut())
        net.run_for(60)
        assert [(row["ongoing"], row["duration_s"]) for row in net.control.outages()] == [
            (True, pytest.approx(60, abs=2 * net.config.poll_period_s))
        ]


def test_the_commands_and_the_report(tmp_path, forelight):
    with Ring(service("<svc>"), **SLOW) as net:
        net.lab.inject(faults.FibreCut(place="A-B/2"))
        net.run_for(200)
        net.database.back_up(tmp_path / "forelight.db")
        pack(net.history, tmp_path / "forelight.db")
        (tmp_path / "forelight.yaml").write_text(net.config.to_yaml())
        name, lost_s = net.control.incidents()[0].name, net.lost_ms("<svc>") / 1000
    outage = json.loads(forelight("outages", "--json", "--days", 36_500, cwd=tmp_path).stdout)
    assert (outage["service"], outage["duration_s"], outage["incident"]) == (
        "<svc>",
        pytest.approx(lost_s, abs=1),
        name,
    )
    assert "traffic restored" in forelight("incidents", cwd=tmp_path).stdout
    assert "closed it" in forelight("incidents", name, "--close", "--report", "one.html", cwd=tmp_path).stdout
    page = (tmp_path / "one.html").read_text()
    assert all(part in page for part in ("Cut at A-B/2", "&lt;svc&gt; was switched to A-C", "(estimate)", "image/svg"))


def test_a_prepared_standby_that_the_selectors_take_by_themselves_is_no_outage():
    with Ring() as net:
        net.lab.inject(faults.AmplifierDrift(place="A-B", db=20, over_s=600))
        net.until_phase("ready")
        net.run_for(2)
        net.control.pause("tester")
        net.lab.inject(faults.FibreCut(place="A-B"))
        net.run_for(60)
        assert (net.lost_ms() <= 50, net.control.outages()) == (True, [])
