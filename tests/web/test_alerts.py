"""The shipped alert rules under promtool, and one alert's whole way through a real Prometheus and Alertmanager."""

import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
import yaml

from forelight.emulator.faults import FibreCut
from waiting import eventually

MONITORING = Path(__file__).parents[2] / "deploy/monitoring"
RULES = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]

DOWN = {'service_state{service="a",state="down"}': "1x99"}
ALARM = {'service_alarm{service="a",kind="degradation",stage="confirmed"}': "1x99"}
TRAPPED = {'service_without_way_round{service="a"}': "1x99"}
LEFT = {'maintenance_services_left{maintenance="w"}': "1x99"}
SCHEDULED = {'maintenance_phase{maintenance="w",phase="scheduled"}': "1x99"}

# Series with a value a minute, the minute at which to look, and all that fires then.
CASES = [
    ({"up": "0x99"}, 3, ["Down"]),
    ({"up": "_x99"}, 3, ["Down"]),
    ({'leader{instance="1"}': "0x99", 'leader{instance="2"}': "0x99"}, 2, ["NoLeader"]),
    ({'leader{instance="1"}': "0x99", 'leader{instance="2"}': "1x99"}, 2, []),
    ({"store_up": "0x99"}, 1, ["StoreAway"]),
    ({"history_up": "0x99"}, 3, ["HistoryAway"]),
    (DOWN, 0, ["ServiceDown"]),
    ({'service_state{service="a",state="down"}': "1 stale"}, 2, []),
    ({f'service_state{{service="a",state="down",instance="{n}"}}': "1x99" for n in (1, 2)}, 1, ["ServiceDown"]),
    (DOWN | ALARM | TRAPPED | {'service_margin_db{service="a"}': "-2x99"}, 20, ["ServiceDown"]),
    (ALARM, 4, []),
    (ALARM, 6, ["AlarmStanding"]),
    ({'service_margin_db{service="a"}': "0.6x99", 'service_margin_db{service="b"}': "1.2x99"}, 11, ["LowMargin"]),
    ({'service_margin_db{service="a"}': "0.6x5 3x99"}, 11, []),
    ({'service_alarm{service="a",kind="ageing",stage="confirmed"}': "1x99"}, 10, ["Ageing"]),
    (TRAPPED, 4, []),
    (TRAPPED, 6, ["NoWayRound"]),
    ({'service_state{service="a",state="unprotected"}': "1x99"}, 6, ["NoWayRound"]),
    ({'service_state{service="a",state="unknown"}': "1 stale"}, 3, []),
    ({'service_state{service="a",state="unknown"}': "1x99"}, 3, ["ReadingsStale"]),
    ({'service_state{service="a",state="stale"}': "1x99"}, 3, ["ReadingsStale"]),
    ({'link_drained_seconds{service="a"}': "0+60x99"}, 29, []),
    ({'link_drained_seconds{service="a"}': "0+60x99"}, 31, ["LinkLeftDrained"]),
    ({'link_drained_seconds{service="a",maintenance="w"}': "0+60x99"}, 60, []),
    ({'device_blind{device="ROADM-A"}': "1x99"}, 2, ["DeviceBlind"]),
    ({'restoration_held{service="a",by="no-safe-route"}': "1x99"}, 1, ["NoSafeRoute"]),
    ({'restoration_held{service="a",by="no-room"}': "1x99"}, 1, ["MoveHeld"]),
    ({'restoration_held{service="a",by="turn-ups"}': "1x99"}, 5, []),
    ({'rollback_stuck{service="a"}': "1x99"}, 2, ["RollbackFailed"]),
    ({'leftover_paths{service="a"}': "1x99"}, 11, ["PathLeftOver"]),
    (LEFT | SCHEDULED | {'maintenance_starts_in_seconds{maintenance="w"}': "4000-60x99"}, 1, []),
    (LEFT | SCHEDULED | {'maintenance_starts_in_seconds{maintenance="w"}': "4000-60x99"}, 10, ["PlaceNotClear"]),
    ({'maintenance_phase{maintenance="w",phase="verifying"}': "1x99"}, 61, ["FibreNotBack"]),
    ({"readings_dropped_total": "0 0 5 5"}, 3, ["FallingBehind"]),
    ({"config_refused": "1x99"}, 2, ["ConfigRefused"]),
    ({'service_intervention{service="a",kind="removed"}': "1x99"}, 3, ["Intervention"]),
    ({"playbook_refused": "1x99"}, 2, ["PlaybookRefused"]),
]


def promtool_case(series, minute, firing):
    inputs = {f"forelight_{name}": values for name, values in series.items() if name != "up"}
    inputs['up{job="forelight"}'] = series.get("up", "1x99")
    expected = [{"labels": f'{{alertname="Forelight{name}"}}', "value": 1} for name in firing]
    count = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "name": f"{series} at minute {minute}",
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in inputs.items()],
        "promql_expr_test": [{"expr": count, "eval_time": f"{minute}m", "exp_samples": expected}],
    }


def test_each_rule_fires_on_its_trouble_and_on_no_other(system_tool, tmp_path):
    assert {f"Forelight{name}" for *_, firing in CASES for name in firing} == {rule["alert"] for rule in RULES}
    tests = {"rule_files": [str(MONITORING / "alerts.yaml")], "tests": [promtool_case(*case) for case in CASES]}
    (tmp_path / "tests.yaml").write_text(yaml.dump(tests))
    command = [system_tool("promtool"), "test", "rules", tmp_path / "tests.yaml"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@pytest.fixture
def start_server(system_tool, tmp_path):
    """Runs a program on its shipped config, with some of that text replaced."""

    def start(program, config, replacements, *options):
        text, address = (MONITORING / config).read_text(), free_address()
        for old, new in replacements.items():
            assert old in text
            text = text.replace(old, new)
        (tmp_path / config).write_text(text)
        command = [system_tool(program), f"--config.file={config}", f"--web.listen-address={address}", *options]
        process = servers.enter_context(subprocess.Popen(command, cwd=tmp_path))
        servers.callback(process.kill)

        def is_ready():
            assert process.poll() is None
            with suppress(httpx.TransportError):
                return httpx.get(f"http://{address}/-/ready", trust_env=False).is_success

        eventually(is_ready)
        return address

    with ExitStack() as servers:
        yield start


def test_a_cut_reaches_the_night_shift_and_so_does_its_end(start_site, start_server, receiver, tmp_path):
    def told(status):
        alerts = (alert for _, body in receiver.posts for alert in body["alerts"] if alert["status"] == status)
        return {alert["annotations"]["summary"]: alert for alert in alerts}

    site = start_site(autonomy="approve", speed=2)
    (tmp_path / "forelight.token").write_text(site.add_token("prometheus", "read-only"))
    # Only the addresses and the waits differ from what is shipped.
    (tmp_path / "alerts.yaml").write_text((MONITORING / "alerts.yaml").read_text().replace("[1m]", "[3s]"))
    waits = {"https://tickets.example.net/alerts": receiver.url, "10s": "1s", "1m": "1s"}
    alone = ("--cluster.listen-address=", "--storage.path=silences")
    manager = start_server("prometheus-alertmanager", "alertmanager.yaml", waits, *alone)
    targets = {"127.0.0.1:8080": site.url.removeprefix("http://"), "127.0.0.1:9093": manager, "15s": "1s"}
    start_server(
        "prometheus", "prometheus.yaml", targets, "--storage.tsdb.path=series", "--rules.alert.resend-delay=1s"
    )

    site.lab.inject(FibreCut())
    alert = eventually(lambda: told("firing").get("svc-1 is down."))
    assert (alert["labels"]["service"], alert["labels"]["severity"]) == ("svc-1", "critical")
    assert alert["annotations"]["runbook"] == "docs/monitoring.md#forelightservicedown"
    assert "svc-1 is down." not in told("resolved")
    site.post("approve", name="svc-1")
    eventually(lambda: "svc-1 is down." in told("resolved"))
    assert site.lab.witness.is_up("svc-1")
