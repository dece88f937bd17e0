"""Each way to drain against the emulated routers, or against stand-ins for SONiC's programs."""

import base64
import hmac
import json
import os
import re
import subprocess
import threading
from contextlib import ExitStack
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from forelight.conformance import ROUTER_CHECKS, ContractError, RouterRig, run_router_check
from forelight.drivers.routers import ConfiguredRouters
from forelight.drivers.routers.frr import FrrRouter
from forelight.emulator.lab import Routing
from forelight.errors import RefusedError
from forelight.netconf.fleet import Fleet
from forelight.restoration.drains.role import MetricChange
from forelight.ssh.shell import Outcome
from rings import DETOUR, Ring

SECRET = "a long shared secret"


class Automation(BaseHTTPRequestHandler):
    """What an operator would write."""

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        signed = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}.".encode() + body
        signature = "v1," + base64.b64encode(hmac.digest(SECRET.encode(), signed, "sha256")).decode()
        call, is_signed = json.loads(body), self.headers["webhook-signature"] == signature
        if is_signed and server.acts:
            with server.lab.timeline:
                change = call["changes"][0]
                server.lab.routers[call["router"][-1]].set_metric(change["interface"], change["wanted"])
        server.actions.append(call["action"])
        self.send_response(200 if is_signed else 403)
        self.end_headers()
        self.wfile.write(server.answer or json.dumps({"acknowledged": call["id"]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def routers(tmp_path):
    """Builds a ring. With `automated`, also the server that sets its metrics."""
    with ExitStack() as stack:

        def build(igp="isis", automated=False, secret=SECRET, **habits):
            settings = {"drain_timeout_s": 10}
            if automated:
                server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Automation))
                threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
                stack.callback(server.shutdown)
                (secret_file := tmp_path / "secret").write_text(f"{secret}\n")
                automation = {"url": f"http://127.0.0.1:{server.server_port}/", "secret_file": secret_file}
                settings["routers"] = [{"name": f"XPDR-{site}", "automation": automation} for site in "AB"]
            net = stack.enter_context(Ring(routers=Routing(igp), ip=settings, poll_period_s=5, warm_up_s=6))
            if automated:
                net.server = server
                vars(server).update({"lab": net.lab, "actions": [], "acts": True, "answer": None} | habits)
            return net

        yield build


def rig_of(net):
    def build(gate):
        fleet = Fleet(net.config.devices, net.lab.connect, net.clock, 30, gate)
        return ConfiguredRouters(replace(net.loop.context, fleet=fleet, gate=gate))

    router = net.lab.routers["A"]
    return RouterRig(
        build=build,
        router="XPDR-A",
        interface="Ethernet1",
        metrics=lambda: router.metrics("Ethernet1"),
        set_metric=lambda metric: router.set_metric("Ethernet1", metric),
        config=lambda: re.sub(r"\boc(?=[:=])", "x", net.devices["XPDR-A"].running_xml()),
        wait=lambda: net.run_for(1),
    )


@pytest.mark.parametrize(("igp", "automated"), [("isis", False), ("ospf", False), ("ospf", True)])
def test_it_conforms(routers, igp, automated):
    rig = rig_of(routers(igp, automated))
    for name in ROUTER_CHECKS:
        run_router_check(name, rig)


def test_a_driver_that_writes_blindly_does_not(routers, monkeypatch):
    monkeypatch.setattr(MetricChange, "is_due", lambda *_: True)
    with pytest.raises(ContractError, match="someone else has set must stay"):
        run_router_check("keeps_anothers_metric", rig_of(routers()))


def test_a_move_through_the_operators_automation_loses_nothing(routers):
    net = routers(automated=True)
    record = net.reroute()
    assert (record.status.phase, net.route(), net.lab.lost_ms("svc-1")) == ("completed", DETOUR, 0)
    assert net.server.actions == ["drain", "drain", "undrain", "undrain"]
    assert SECRET not in record.model_dump_json()


@pytest.mark.parametrize(
    ("habits", "reason"),
    [
        ({"secret": "another"}, "answered 403"),
        ({"acts": False, "answer": b"ok"}, 'did not answer with "acknowledged"'),
        ({"acts": False}, "has not raised the metric of Ethernet1"),
    ],
)
def test_automation_that_fails_leaves_the_wavelength_alone(routers, habits, reason):
    net = routers(automated=True, **habits)
    status = net.reroute().status
    assert reason in status.reason
    assert (net.lab.lost_ms("svc-1"), net.lab.routers["A"].metrics("Ethernet1")) == (0, [10, 10])


def test_on_sonic_the_counters_are_the_switch_chips(tmp_path):
    """The programs are stand-ins, which answer as SONiC's schema has it."""
    programs = {
        "vtysh": """while read -r line; do echo "sonic# $line"; case $line in
            *ospfd) printf 'interface lo\\n ip ospf area 0\\n ip ospf cost 5\\nexit\\n';; esac; done""",
        "sonic-db-cli": """case "$*" in *NAME_MAP*) echo oid:0x1;; *speed) echo 400000;;
            *oid:0x1*OUT_OCTETS) echo 11;; *oid:0x1*IN_OCTETS) echo 22;; *oid:0x1*IN_ERRORS) echo 3;; esac""",
    }
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o700)

    def run(script):
        script = script.replace("/etc/sonic/sonic_version.yml", "/").replace("/sys/class/net/$name", "/")
        done = subprocess.run(["sh", "-c", script], env={"PATH": f"{tmp_path}:{os.defpath}"}, capture_output=True)
        return Outcome(done.returncode, done.stdout.decode())

    state = FrrRouter("sonic", run, run, lambda: None).read(["lo"])["lo"]
    assert (state.octets, state.errors, state.speed_bps) == ((11, 22), 3, 400e9)
    assert state.metrics["ip ospf cost"].configured == 5
    (tmp_path / "vtysh").write_text("#!/bin/sh\necho 'failed to connect to any daemons'")
    with pytest.raises(RefusedError, match="sonic: vtysh does not answer: failed to connect"):
        FrrRouter("sonic", run, run, lambda: None).read(["lo"])
