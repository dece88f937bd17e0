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
from forelight.emulator.ip_traffic import Bundle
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
                change, router = call["changes"][0], server.lab.routers[call["router"][-1]]
                put = router.set_member if change["setting"] == "member of PortChannel1" else router.set_metric
                put(change["interface"], change["wanted"])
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

        def build(igp="isis", automated=False, secret=SECRET, bundled=False, gnmi=False, **habits):
            settings = {"drain_timeout_s": 10}
            if automated:
                server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Automation))
                threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
                stack.callback(server.shutdown)
                (secret_file := tmp_path / "secret").write_text(f"{secret}\n")
                automation = {"url": f"http://127.0.0.1:{server.server_port}/", "secret_file": secret_file}
                settings["routers"] = [{"name": f"XPDR-{site}", "automation": automation} for site in "AB"]
            routing = Routing(
                igp, bundles=(Bundle(("svc-1", "other-1")),) * bundled, other_links=(("A", "B", 100),) * bundled
            )
            net = stack.enter_context(Ring(routers=routing, gnmi=gnmi, ip=settings, poll_period_s=5, warm_up_s=6))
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


@pytest.mark.parametrize("igp", ["isis", "ospf"])
@pytest.mark.parametrize("encoding", ["PROTO", "JSON_IETF"])
def test_it_conforms_over_gnmi(routers, igp, encoding):
    net = routers(igp, gnmi=["XPDR-A"])
    net.lab.gnmi["XPDR-A"].habits.encodings = (encoding,)
    net.restart()
    for name in ROUTER_CHECKS:
        run_router_check(name, rig_of(net))


def test_a_driver_that_writes_blindly_does_not(routers, monkeypatch):
    monkeypatch.setattr(MetricChange, "is_due", lambda *_: True)
    with pytest.raises(ContractError, match="someone else has set must stay"):
        run_router_check("keeps_anothers_metric", rig_of(routers()))


@pytest.mark.parametrize("bundled", [False, True])
def test_a_move_through_the_operators_automation_loses_nothing(routers, bundled):
    net = routers(automated=True, bundled=bundled)
    record = net.reroute()
    assert (record.status.phase, net.route(), net.lab.lost_ms("svc-1")) == ("completed", DETOUR, 0)
    assert net.server.actions == ["drain", "drain", "undrain", "undrain"]
    assert SECRET not in record.model_dump_json()


@pytest.mark.parametrize(
    ("habits", "reason"),
    [
        ({"secret": "another"}, "answered 403"),
        ({"acts": False, "answer": b"ok"}, 'did not answer with "acknowledged"'),
        ({"acts": False}, "has not drained Ethernet1"),
    ],
)
def test_automation_that_fails_leaves_the_wavelength_alone(routers, habits, reason):
    net = routers(automated=True, **habits)
    status = net.reroute().status
    assert reason in status.reason
    assert (net.lab.lost_ms("svc-1"), net.lab.routers["A"].metrics("Ethernet1")) == (0, [10, 10])


SONIC = {
    "vtysh": """while read -r line; do echo "sonic# $line"; case $line in
        *ospfd) printf 'interface PortChannel1\\n ip ospf area 0\\n ip ospf cost 5\\nexit\\n';; esac; done""",
    "sonic-db-cli": """case "$*" in *NAME_MAP*) echo oid:0x1;; *PORT_TABLE:Ethernet?\\ speed) echo 400000;;
        *oid:0x1*OUT_OCTETS) echo 11;; *oid:0x1*IN_OCTETS) echo 22;; *oid:0x1*IN_ERRORS) echo 3;;
        *oper_status) echo up;; *min_links) echo 2;; *Ethernet8\\ status) echo disabled;; *status) echo enabled;;
        *KEYS\\ LAG_MEMBER*) printf 'LAG_MEMBER_TABLE:PortChannel1:Ethernet%s\\n' 0 4 8;;
        *KEYS\\ PORTCHANNEL_MEMBER*) grep -q del asked || echo 'PORTCHANNEL_MEMBER|PortChannel1|Ethernet0';; esac""",
    "sudo": 'echo "$*" >asked',
}
"""Stand-ins for its programs, which answer as its schema has it."""


def router_in(folder, programs, is_sonic=True):
    for name, script in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o700)
    for name in ("Ethernet0", "PortChannel1"):
        (folder / name / "statistics").mkdir(parents=True, exist_ok=True)
    (folder / "asked").touch()

    def run(script):
        script = script.replace("/etc/sonic/sonic_version.yml", "/" if is_sonic else "absent")
        command = ["sh", "-c", script.replace("/sys/class/net", str(folder))]
        done = subprocess.run(command, env={"PATH": f"{folder}:{os.defpath}"}, cwd=folder, capture_output=True)
        return Outcome(done.returncode, done.stdout.decode())

    return FrrRouter("edge", run, run, lambda: None)


def test_on_sonic_the_counters_are_the_switch_chips(tmp_path):
    port, bundle = router_in(tmp_path, SONIC).read(["Ethernet0", "PortChannel1", "Absent9"]).values()
    assert (port.octets, port.errors, port.speed_bps, port.bundle) == ((11, 22), 3, 400e9, "PortChannel1")
    assert (bundle.octets, bundle.speed_bps, bundle.min_links, bundle.keeps_members) == ((33, 66), 800e9, 2, None)
    assert bundle.metrics["ip ospf cost"].configured == 5
    with pytest.raises(RefusedError, match="edge: vtysh does not answer: failed to connect"):
        router_in(tmp_path, {"vtysh": "echo 'failed to connect to any daemons'"}).read(["Ethernet0"])


def test_on_sonic_a_member_leaves_its_port_channel_and_returns(tmp_path):
    router = router_in(tmp_path, SONIC)
    for values, verb in [((1, 0), "del"), ((0, 1), "add")]:
        router.replace_metrics([MetricChange("Ethernet0", "member of PortChannel1", *values)])
        assert (tmp_path / "asked").read_text() == f"-n config portchannel member {verb} PortChannel1 Ethernet0\n"
        assert router.read(["Ethernet0"])["Ethernet0"].has("member of PortChannel1", values[1])


def test_a_linux_bond_keeps_its_members(tmp_path):
    router = router_in(tmp_path, SONIC, is_sonic=False)
    (tmp_path / "PortChannel1/bonding").mkdir()
    (tmp_path / "Ethernet0/bonding_slave").mkdir()
    (tmp_path / "Ethernet0/master").symlink_to("../PortChannel1")
    port, bond = router.read(["Ethernet0", "PortChannel1"]).values()
    assert (port.bundle, bond.keeps_members) == ("PortChannel1", "is a Linux bond, and shuts a port that leaves it")
