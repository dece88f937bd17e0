"""Metrics, the alert rules and dashboard that read them, and webhooks."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from forelight.config.web import NOTABLE_EVENTS, Webhook
from forelight.emulator.faults import FibreCut
from forelight.emulator.lab import Routing
from forelight.errors import InputError
from forelight.web.feed import Batch
from forelight.web.metrics import Metrics
from forelight.web.webhook_text import webhook_text
from forelight.web.webhooks import Courier
from rings import Ring, service
from waiting import eventually

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "deploy/monitoring"
RULES = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]
QUERIES = [t["expr"] for p in json.loads((MONITORING / "dashboard.json").read_text())["panels"] for t in p["targets"]]
EVENT = {"event": "device.lost", "time": 1.0, "subject": "<!everyone>", "reason": "no answer"}


def scrape(site):
    return site.http.get("/metrics", headers=site.headers()).text


def samples(site):
    return parsed(scrape(site))


def parsed(text):
    families = text_string_to_metric_families(text)
    return {(one.name, *sorted(one.labels.values())): one.value for family in families for one in family.samples}


def test_a_move_is_counted_step_by_step_while_a_webhook_hangs(start_site, receiver, caplog):
    caplog.set_level("INFO")
    receiver.may_answer.clear()
    site = start_site(webhooks=[{"name": "chat", "url": receiver.url, "events": ["loop.started", "*.completed"]}])
    site.post("reroute", service="svc-1")
    eventually(lambda: samples(site)["forelight_restorations_total", "completed"] == 1)
    assert {body["event"] for _, body in eventually(lambda: receiver.posts)} == {"loop.started"}
    steps = site.seen("restoration.step", step="switch")
    assert samples(site)["forelight_step_duration_seconds_count", "switch"] == len(steps) > 0
    total_s = sum(event["duration_ms"] for event in steps) / 1000
    assert samples(site)["forelight_step_duration_seconds_sum", "switch"] == pytest.approx(total_s)
    receiver.may_answer.set()
    eventually(lambda: samples(site)["forelight_webhook_events_total", "chat", "delivered"] == 2)
    assert "secret-path" not in caplog.text + repr(site.events) + scrape(site)


def gauges(ring):
    metrics = Metrics([])
    metrics.loop = ring.loop
    return parsed(metrics.text().decode())


def test_trouble_shows_in_the_series_that_the_rules_read():
    with Ring(warm_up_s=5, restoration={"min_margin_db": 9}) as ring:
        ring.lab.inject(FibreCut())
        ring.devices["ROADM-C"].dead = True
        ring.run_for(10)
        assert gauges(ring)["forelight_alarms_standing", "confirmed", "loss-of-signal"] == 2
        assert gauges(ring)["forelight_restoration_held", "no-safe-route", "svc-1"] == 1
        assert gauges(ring)["forelight_device_blind", "ROADM-C"] == 1
        assert gauges(ring)["forelight_service_state", "down", "svc-1"] == 1
        assert gauges(ring)["forelight_service_alarm", "confirmed", "loss-of-signal", "svc-1"] == 1


def test_a_lost_way_round_and_stale_readings_show():
    with Ring(warm_up_s=10, poll_period_s=2) as ring:
        assert not [name for name, *_ in gauges(ring) if name.endswith(("_way_round", "_state", "_alarm"))]
        ring.lab.inject(FibreCut(place="A-C"))
        ring.run_for(10)
        assert gauges(ring)["forelight_service_without_way_round", "svc-1"] == 1
        ring.devices["XPDR-A"].dead = True
        ring.run_for(30)
        assert gauges(ring)["forelight_service_state", "stale", "svc-1"] == 1


def test_a_link_that_is_left_drained_shows_until_it_is_back():
    routing = Routing(demands_gbps={("A", "B"): 10}, other_links=(("A", "B", 100),))
    with Ring(service().between_routers(), routers=routing, warm_up_s=10, poll_period_s=2) as ring:
        ring.lab.inject(cut := FibreCut(place="A-B"), FibreCut(place="A-C"))
        ring.run_for(60)
        assert 50 < gauges(ring)["forelight_link_drained_seconds", "", "svc-1"] <= 60
        ring.lab.repair(cut)
        ring.run_for(120)
        assert ("forelight_link_drained_seconds", "", "svc-1") not in gauges(ring)


def texts(ring, area):
    return [webhook_text(one) for one in ring.events if one["event"] in NOTABLE_EVENTS and area in one["event"]]


def labelled_ring(**options):
    ring = Ring(service(), service("svc-2"), warm_up_s=0, poll_period_s=2, **options)
    ring.restart(services=[one.model_copy(update={"labels": {"id": f"<{one.name}>"}}) for one in ring.config.services])
    ring.run_for(10)
    return ring


def test_a_webhooks_text_names_the_place_and_every_service_with_its_labels():
    with labelled_ring(autonomy="approve") as ring:
        ring.lab.inject(FibreCut(place="A-B/2"))
        ring.run_for(15)
        (opened,) = texts(ring, "incident")
        assert opened.endswith("Place: A-B/2 (cut). Services: svc-1 (id=&lt;svc-1&gt;), svc-2 (id=&lt;svc-2&gt;).")
        assert texts(ring, "held")[0] == (
            "Forelight: the move of svc-1 is held: waiting for approval. Place: A-B/2 (cut). "
            "Service: svc-1 (id=&lt;svc-1&gt;). New route: A-C, B-C. Approve it or reject it."
        )


def test_an_incident_is_told_again_when_its_place_becomes_known():
    with labelled_ring(autonomy="observe") as ring:
        for site in "AB":
            ring.devices[f"ROADM-{site}"].dead = True
        ring.lab.inject(FibreCut(place="A-B/1"))
        ring.run_for(10)
        assert "Place: A-B/1" not in " ".join(texts(ring, "incident"))
        for site in "AB":
            ring.devices[f"ROADM-{site}"].dead = False
        ring.run_for(60)
        assert re.match(
            r"Forelight: more is known .* Place: A-B/1 \(cut\)\. Services: svc-1", texts(ring, "incident")[-1]
        )


def test_an_incident_is_told_again_when_more_services_feel_it():
    with Ring(service(), service("far", z="C", route=("A-B", "B-C")), autonomy="observe", poll_period_s=2) as ring:
        ring.devices["XPDR-C"].dead = True
        ring.lab.inject(FibreCut(place="A-B/1", towards="B"))
        ring.run_for(5)
        ring.devices["XPDR-C"].dead = False
        ring.run_for(45)
        assert [text.split("Services: ")[1] for text in texts(ring, "incident")] == ["svc-1.", "svc-1, far."]


def test_a_rollback_that_cannot_go_on_shows():
    with Ring(warm_up_s=5) as ring:
        ring.control.reroute("svc-1", "tester")
        ring.until_phase("soak")
        assert ("forelight_rollback_stuck", "svc-1") not in gauges(ring)
        ring.devices["XPDR-A"].dead = True
        ring.control.cancel("svc-1", "tester")
        ring.run_for(5)
        assert gauges(ring)["forelight_rollback_stuck", "svc-1"] == 1


def test_rules_and_dashboard_read_metrics_that_exist_and_each_rule_has_a_runbook(site):
    served = set(re.findall(r"forelight_\w+", scrape(site)))
    assert set(re.findall(r"forelight_\w+", " ".join(QUERIES + [rule["expr"] for rule in RULES]))) <= served
    for rule in RULES:
        assert rule["annotations"]["runbook"] == f"docs/monitoring.md#{rule['alert'].lower()}"
        assert f"\n### {rule['alert']}\n" in (ROOT / "docs/monitoring.md").read_text()


def test_promtool_accepts_the_dashboard_the_config_and_the_metrics(site, system_tool, tmp_path):
    def promtool(*arguments, **options):
        result = subprocess.run([system_tool("promtool"), *arguments], capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr

    panels = {"groups": [{"name": "panels", "rules": [{"record": f"q{n}", "expr": q} for n, q in enumerate(QUERIES)]}]}
    (tmp_path / "panels.yaml").write_text(yaml.dump(panels))
    promtool("check", "rules", tmp_path / "panels.yaml")
    promtool("check", "config", "--syntax-only", MONITORING / "prometheus.yaml")
    promtool("check", "metrics", input=scrape(site))


def test_a_webhook_is_tried_again_under_the_same_key(receiver):
    receiver.statuses += [503, 429]
    courier = Courier(Webhook(name="chat", url=receiver.url), pytest.fail, retry_after_s=(0, 0, 0))
    courier.take(Batch([{"event": "restoration.step"}, EVENT], last=2, missed=0))
    assert len(receiver.posts) == 3
    assert receiver.posts[0] == receiver.posts[2]
    assert receiver.posts[0][1] == EVENT | {"text": "Forelight: device.lost &lt;!everyone&gt;: no answer."}


def test_a_failing_webhook_is_reported_once_and_without_its_url(receiver, tmp_path):
    receiver.statuses += [404, 500, 500]
    (secret := tmp_path / "url").write_text(receiver.url + "\n")
    failures = []
    courier = Courier(Webhook(name="chat", url_file=secret), lambda *told: failures.append(told), retry_after_s=(0,))
    courier.take(Batch([EVENT] * 3, last=3, missed=0))
    assert failures == [("chat", "it answered 404")]
    assert courier.outcomes == {"failed": 2, "delivered": 1, "missed": 0}
    secret.write_text("secret-path")
    with pytest.raises(InputError, match="not an http") as caught:
        Courier(Webhook(name="chat", url_file=secret), pytest.fail)
    assert "secret-path" not in str(caught.value)
