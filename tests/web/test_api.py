"""The operations, through HTTP and through the commands, and the event stream."""

import json
from contextlib import ExitStack

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance
from typer.testing import CliRunner

from forelight.alarms.verdicts import read_verdicts
from forelight.cli import app
from forelight.control import Control
from forelight.emulator.lab import ServicePlan
from forelight.errors import ForelightError, InputError, StoreError
from forelight.web import gate, streams
from forelight.web.feed import Feed
from forelight.web.remote import remote_control
from forelight.web.tokens import beside_database
from waiting import eventually

ODD_NAME = "a/b?c=<d>&e #ü"
EXAMPLES = 10


def commands(url, token):
    def run(*arguments):
        environment = {"FORELIGHT_URL": url, "FORELIGHT_TOKEN": token}
        result = CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def test_the_operators_day_through_the_api(start_site, tmp_path):
    site = start_site(ServicePlan(name=ODD_NAME, a="A", z="B"), autonomy="approve")
    run = commands(site.url, site.add_token("night shift", "operator"))
    eventually(lambda: site.loop.poller.polls > 30 * len(site.config.devices))
    assert site.post("inject", kind="amplifier-drift", over_s=200).status_code == 200
    eventually(lambda: site.seen("restoration.held", held_by="approval") and site.seen("alarm.explained"))
    assert "waiting for approval" in run("status")

    run("approve", ODD_NAME)
    eventually(lambda: site.seen("restoration.completed"))
    export = json.loads(run("export", ODD_NAME))
    assert export["approver"] == "night shift"
    assert export["playbook"] == site.loop.playbook_file.playbook.digest
    assert export["model"]
    assert export["alarms"][0]["evidence"]["history"]
    assert {edit["device"] for edit in export["restoration"]["status"]["edits"]} >= {"ROADM-C", "XPDR-A"}
    assert "switch" in run("report")
    assert "margin" in run("explain", "1")

    run("verdict", "1", "right")
    (tmp_path / "verdicts.jsonl").write_text(run("verdicts"))
    [judged] = read_verdicts(tmp_path / "verdicts.jsonl")
    assert judged.verdict == "right"
    assert judged.moved_after_s or judged.failed_after_s

    run("pause", "--reason", "works")
    assert "paused by night shift: works" in run("status")
    run("resume")
    assert site.post("repair", number=1).status_code == 200
    assert json.loads(run("revert", ODD_NAME, "--json"))["phase"] == "completed"
    assert site.lab.witness.route(ODD_NAME).a_to_z == ("A-B",)
    acts = [event["action"] for event in site.seen("operator.acted") if event["subject"] == "night shift"]
    assert acts == ["approve", "judge", "pause", "resume", "revert"]
    assert site.errors == []


def test_a_service_is_adopted_and_released_through_the_api(start_site):
    site = start_site(ServicePlan(name="Malmö", a="A", z="B", adopt=False), autonomy="observe")
    run, typed = commands(site.url, site.add_token("day", "operator")), "Malmo\N{COMBINING DIAERESIS}"
    ((path, objects),) = site.post("adoptable", service="Malmö").json().items()
    assert site.post("adoptable", site.add_token("wall", "read-only"), service="Malmö").status_code == 403
    neighbours = [*objects, objects[0] | {"name": "someone else's"}]
    assert "have changed" in site.post("adopt", service="Malmö", objects={path: neighbours}).json()["detail"]

    assert len(run("adopt", typed, "--yes", "--json").splitlines()) == len(objects)
    assert json.loads(run("status", "--json").splitlines()[0])["ownership"] == "adopted"
    assert json.loads(run("export", typed))["approver"] == "day"
    run("adopt", typed, "--release", "--yes")
    assert site.get("services").json()[0]["ownership"] == "foreign"
    assert sum(device.writes for device in site.lab.devices.values()) == 0
    assert site.errors == []


def test_a_period_of_observing_is_scored_through_the_api(start_site):
    site = start_site(autonomy="observe")
    site.post("inject", kind="fibre-cut")
    eventually(lambda: site.seen("restoration.held", held_by="observe") and site.seen("alarm.explained"))
    run = commands(site.url, site.add_token("auditor", "read-only"))
    *proposals, totals = map(json.loads, run("report", "--shadow", "--days", "1", "--json").splitlines())
    assert [row["service"] for row in proposals] == ["svc-1"]
    assert totals == site.get("shadow").json()["totals"]
    assert "what then happened" in run("report", "--shadow")


def test_the_client_names_what_went_wrong(site):
    def problem(url, token, kind):
        with pytest.raises(kind) as caught, remote_control(url, token) as control:
            control.restoration("nobody")
        return str(caught.value)

    assert problem(site.url, site.token, InputError) == "there is no restoration or service 'nobody'"
    assert "not valid" in problem(site.url, "wrong", InputError)
    assert "FORELIGHT_TOKEN" in problem(site.url, "", InputError)
    assert "unencrypted" in problem("http://loop.invalid", site.token, InputError)
    assert "must look like" in problem("localhost:8080", site.token, InputError)
    assert "cannot reach" in problem(site.url.replace("http", "https"), site.token, ForelightError)


def test_a_python_caller_gets_an_input_error_for_a_bad_name(site):
    with pytest.raises(InputError, match="by: "):
        Control.of(site.loop).pause(by="")


def test_tls_is_verified(start_site, monkeypatch):
    site = start_site(web={"port": 0, "tls": "self-signed"})
    with remote_control(site.url, site.token) as control:
        with pytest.raises(ForelightError, match="SSL_CERT_FILE"):
            control.overview()
        monkeypatch.setenv("SSL_CERT_FILE", str(beside_database(site.config, ".tls.crt")))
        assert control.overview()["running"]


def test_no_fault_reads_a_file(site):
    assert site.post("inject", kind="playback", file=str(site.config.database)).status_code == 422


def test_the_stream_is_live_and_resumes_without_a_gap(site):
    def first_event(emit, **headers):
        with site.http.stream("GET", "/api/v1/events", headers=site.headers() | headers) as response:
            lines = filter(None, response.iter_lines())
            assert next(lines) == ": open"
            emit()
            for line in lines:
                if (event := json.loads(next(lines).removeprefix("data: ")))["event"] == "test.note":
                    return line.removeprefix("id: "), event["subject"]
        raise AssertionError("the stream ended")

    number, subject = first_event(lambda: site.loop.events.emit("test.note", 0, "line\nbreak"))
    assert subject == "line\nbreak"
    site.loop.events.emit("test.note", 0, "while away")
    assert first_event(lambda: None, **{"Last-Event-ID": number})[1] == "while away"


def test_streams_are_limited_and_a_closed_one_frees_its_place(start_site, monkeypatch):
    site = start_site()
    monkeypatch.setattr(streams, "MAX_STREAMS", 2)
    with ExitStack() as held:

        def open_stream():
            return held.enter_context(site.http.stream("GET", "/api/v1/events", headers=site.headers())).status_code

        assert [open_stream() for _ in range(3)] == [200, 200, 429]
        held.close()
        eventually(lambda: open_stream() == 200)


def test_a_client_that_never_reads_holds_up_neither_a_move_nor_other_clients(start_site):
    site = start_site()
    with site.http.stream("GET", "/api/v1/events", headers=site.headers()):
        for _ in range(200):
            site.loop.events.emit("test.note", 0, "x" * 100_000)
        assert site.post("reroute", service="svc-1").status_code == 200
        eventually(lambda: site.seen("restoration.completed"))


@given(st.integers(0, 30), st.integers(0, 40))
def test_a_reader_gets_each_later_event_or_hears_that_it_missed_it(count, number):
    feed = Feed(kept=10)
    for own in range(1, count + 1):
        feed.append({"own": own})
    events, last, missed = feed.after(number)
    assert [event["own"] for event in events] == list(range(number + 1 + missed, count + 1))
    assert (last, missed) == (count, max(count - number - 10, 0))


def test_the_console_and_the_metrics_outlast_the_store(start_site, monkeypatch):
    def fail(*_):
        raise StoreError("the disk is gone")

    site = start_site()
    assert site.get("live").json()["services"]
    monkeypatch.setattr(site.store._database, "rows", fail)
    site.store._on_change()
    eventually(lambda: site.get("live").json()["store_problem"])
    assert site.get("live").json()["services"]
    assert site.post("pause").json() == {"detail": "the disk is gone"}
    assert [site.http.get(path).status_code for path in gate.PROBES] == [200, 503]
    assert "forelight_store_up 0.0" in site.http.get("/metrics", headers=site.headers()).text


def test_schemathesis_finds_no_server_error(start_site, monkeypatch):
    monkeypatch.setattr(gate, "READS_IN_A_BURST", 1e6)
    site = start_site(speed=1)
    site.post("reroute", service="svc-1")
    schema = schemathesis.openapi.from_url(f"{site.url}/openapi.json", headers=site.headers())
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 20
    for operation in operations:
        for mode in schemathesis.GenerationMode if operation.path != "/api/v1/events" else ():
            takes_input = bool(operation.query or operation.body)

            @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
            @given(operation.as_strategy(generation_mode=mode))
            def check(case):
                case.call_and_validate(headers=site.headers(), checks=[not_a_server_error, response_schema_conformance])

            if takes_input or mode == schemathesis.GenerationMode.POSITIVE:
                check()
    assert site.errors == []


def test_a_period_may_end_in_the_past(start_site):
    site = start_site()
    before_s = site.loop.clock.now_s()
    site.post("pause")
    site.post("inject", kind="fibre-cut", at_s=5)
    site.loop.inventory.refuse("line 3")
    eventually(lambda: site.get("outages").json() and site.get("changes").json())
    for route in ("outages", "changes"):
        assert site.get(route, days=1, until_s=before_s).json() == []
    assert site.get("availability", until_s=before_s).json()[0]["outages"] == 0
    assert site.get("availability", until_s="nan").status_code == 422
