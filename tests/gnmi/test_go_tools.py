"""Both ends against the OpenConfig project's own programs, which `make gnmi-tools` builds."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import pytest
from google.protobuf import text_format

from forelight.clock import SteadyClock, VirtualClock
from forelight.drivers.routers.netconf import NetconfTransport
from forelight.drivers.routers.openconfig import OpenConfigRouter
from forelight.emulator.faults import FibreCut
from forelight.emulator.gnmi.served import serve_gnmi
from forelight.emulator.lab import Lab, Routing
from forelight.errors import UnreachableError
from forelight.gnmi.paths import pb
from forelight.gnmi.reaching import connector
from forelight.host.certificates import sign
from forelight.netconf.openconfig_lines import read_lines
from forelight.netconf.session import Session
from forelight.network.inventory import Device
from forelight.network.logins import CallHomeSettings, Login
from forelight.telemetry.netconf_source import poll_once
from gnmi.scripted_gnmi import LINE, notification, path, quality, value
from waiting import eventually

pytestmark = pytest.mark.peer
TOOLS = Path(sys.prefix, "bin")
IN_A_NAMESPACE = ("unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child")
CONFIG = "/components/component[name=OCH-1-1]/optical-channel/config"
METRIC = (
    "/network-instances/network-instance[name=DEFAULT]/protocols/protocol[identifier=OSPF][name=core]"
    "/ospfv2/areas/area[identifier=0]/interfaces/interface[id=Ethernet1]/config/metric"
)


def as_text(message):
    return text_format.MessageToString(message, as_one_line=True) if message else ""


def unable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="module", autouse=True)
def _are_built():
    if not all((TOOLS / name).exists() for name in ("gnmi_cli", "gnmi_cache", "fake_server")):
        unable("OpenConfig's gNMI tools are not built: run `make gnmi-tools`")


@contextmanager
def ticking(lab):
    def tick():
        while not stop.wait(0.05):
            lab.advance()

    stop = threading.Event()
    threading.Thread(target=tick, daemon=True).start()
    try:
        yield
    finally:
        stop.set()


@pytest.fixture
def cli(tmp_path):
    with ExitStack() as stack:
        lab = Lab.ring(3, clock=SteadyClock(), routers=Routing("ospf", sample_s=1e9), gnmi=["XPDR-A"])
        ports, certificate = stack.enter_context(serve_gnmi(lab.gnmi, "127.0.0.1", "secret"))
        (tmp_path / "router.pem").write_bytes(certificate)

        def start(request, *options):
            command = [TOOLS / "gnmi_cli", "-a", f"127.0.0.1:{ports['XPDR-A']}", "-ca_crt", tmp_path / "router.pem"]
            command += ["-with_user_pass", "-logtostderr", "-proto", as_text(request), *options]
            login, pipes = {"GNMI_USER": "admin", "GNMI_PASS": "secret"}, {"stdout": -1, "stderr": subprocess.STDOUT}
            process = stack.enter_context(subprocess.Popen(command, env=login, text=True, **pipes))
            stack.callback(process.kill)
            return process

        def run(request, *options):
            return start(request, *options).communicate(timeout=60)[0]

        run.lab, run.start = lab, start
        yield run


def test_gnmi_cli_gets_and_sets(cli):
    offered = text_format.Parse(cli("", "-capabilities"), pb.CapabilityResponse())
    assert "openconfig-terminal-device" in [model.name for model in offered.supported_models]

    def get(at, encoding):
        said = cli(pb.GetRequest(prefix=path("", "openconfig"), path=[path(at)], encoding=encoding), "-get")
        return text_format.Parse(said, pb.GetResponse()).notification[0].update[0].val

    def update(at, given):
        return [pb.Update(path=path(at), val=value(given))]

    cli(pb.SetRequest(update=update(METRIC, 65000), replace=update(CONFIG, {"frequency": "193200000"})), "-set")
    assert (cli.lab.routers["A"].metrics("Ethernet1"), get(METRIC, "PROTO").uint_val) == ([65000], 65000)
    assert json.loads(get(CONFIG, "JSON_IETF").json_ietf_val) == {"openconfig-terminal-device:frequency": "193200000"}
    refused = cli(pb.SetRequest(delete=[path(METRIC)], update=update(f"{CONFIG}/frequency", "193300000")), "-set")
    assert ("InvalidArgument" in refused, cli.lab.routers["A"].metrics("Ethernet1")) == (True, [65000])
    assert "DELETE" in cli(pb.SetRequest(delete=[path(METRIC)]), "-set")
    assert "NotFound" in cli(pb.GetRequest(path=[path(METRIC)]), "-get")


def test_gnmi_cli_subscribes(cli):
    power = "components/component[name=LINE-1-1]/transceiver/physical-channels/channel/state/output-power/instant"
    assert "-10.00" in cli("", "-q", power, "-qt", "once", "-dt", "single")
    assert cli("", "-q", power, "-qt", "polling", "-pi", "10ms", "-c", "3").count("-10") == 3
    wanted = pb.SubscriptionList(prefix=path("", "openconfig"), encoding="PROTO")
    wanted.subscription.add(path=path(f"/{power}"), mode="SAMPLE", sample_interval=10**8)
    wanted.subscription.add(path=path("/system/alarms"), mode="ON_CHANGE")
    lines = iter(cli.start(pb.SubscribeRequest(subscribe=wanted), "-dt", "single").stdout)

    def tells(text):
        return any(text in line for line in lines)

    with ticking(cli.lab):
        assert all(tells("instant, -10") for _ in range(3))
        cli.lab.inject(cut := FibreCut(place="A-B"))
        assert tells("system/alarms/alarm/LOS OCH-1-1/state/type-id, LOS")
        cli.lab.repair(cut)
        assert tells("system/alarms/alarm/LOS OCH-1-1, <nil>")


def session_with(stack, folder, port, tls=(), **gnmi):
    device = Device(name="r", role="switch", host="127.0.0.1", port=port, protocol="gnmi", gnmi=gnmi)
    login, clock = Login(tls={"ca_file": folder / "server.pem", **dict(tls)}), SteadyClock()
    connect = stack.enter_context(connector(list, login, folder, CallHomeSettings(), 30, clock))
    return stack.enter_context(closing(Session(device, connect, clock, 30)))


def test_the_reference_server_finds_what_forelight_asks_for(tmp_path):
    """It is given every leaf of an emulated router, selects among them by itself, and has only `Subscribe`."""
    lab = Lab.ring(3, clock=VirtualClock(), routers=Routing(sample_s=1e9), gnmi=["XPDR-A"])
    direct = Session(lab.config().devices_by_name["XPDR-A"], lab.connect, lab.clock, 30)
    sign(certificate := tmp_path / "server.pem", key := tmp_path / "server.key", {"127.0.0.1"})
    with ExitStack() as stack:
        command, pipes = [TOOLS / "gnmi_cache", certificate, key], dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        server = stack.enter_context(subprocess.Popen(command, text=True, **pipes))

        def pass_on(message):
            if (said := pb.SubscribeResponse.FromString(message)).HasField("update"):
                print(as_text(said.update), file=server.stdin, flush=True)

        everything = pb.SubscriptionList(
            prefix={"target": "edge"}, encoding="PROTO", subscription=[{"mode": "ON_CHANGE"}]
        )
        lab.gnmi["XPDR-A"].subscribe(pb.SubscribeRequest(subscribe=everything).SerializeToString(), pass_on)
        session = session_with(stack, tmp_path, int(server.stdout.readline()), target="edge")

        def reads_alike(read):
            lab.clock.sleep(1)
            lab.advance()
            expected = read(direct)
            eventually(lambda: attempt(read, session) == expected)
            return expected

        assert reads_alike(read_lines)["OCH-1-1"].switches[0].names == ("Ethernet1",)
        link = reads_alike(lambda via: OpenConfigRouter(NetconfTransport(via, None), lab.clock).read(["Ethernet1"]))
        assert (len(link["Ethernet1"].metrics), link["Ethernet1"].is_adjacent) == (2, True)
        assert reads_alike(poll_once)["OCH-1-1"]["tx_power_dbm"] == -10
        lab.inject(FibreCut(place="A-B", for_s=1.5))
        assert [reads_alike(poll_once)["OCH-1-1"].get("loss_of_signal") for _ in range(2)] == [1, None]


def attempt(read, session):
    with suppress(UnreachableError):
        return read(session)


def test_the_fake_server_wants_a_client_certificate_and_then_falls_silent(system_tool, tmp_path):
    """It listens on every address, so it runs in a network namespace, with this file as its client."""
    if (trial := subprocess.run([*IN_A_NAMESPACE, "true"], capture_output=True, text=True)).returncode:
        unable(f"this machine allows no network namespace: {trial.stderr}")
    paths = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    command = [*IN_A_NAMESPACE, "sh", "-c", '"$0" link set lo up && "$@"', system_tool("ip"), sys.executable, __file__]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "passed\n", "")


def read_the_fake_server(stack):
    said = [
        quality(9.5),
        notification(LINE, {"/osnr": {"instant": "21.5"}, "/esnr/instant": 1.0}, origin="openconfig"),
        notification(LINE, deletes=["/esnr"]),
    ]
    responses = "".join(f"responses {{ {as_text(pb.SubscribeResponse(update=one))} }}" for one in said)
    Path("fake.txt").write_text(f"disable_eof: true fixed {{ {responses} }}")
    for name in ("server", "client"):
        sign(Path(f"{name}.pem"), Path(f"{name}.key"), {"127.0.0.1"})
    files = "-config=fake.txt", "-text", "-ca_crt=client.pem", "-server_crt=server.pem", "-server_key=server.key"
    stack.callback(subprocess.Popen([TOOLS / "fake_server", *files, "-port=9339", "-log_dir=."]).kill)
    eventually(lambda: stack.enter_context(socket.socket()).connect_ex(("127.0.0.1", 9339)) == 0)
    assert attempt(poll_once, session_with(stack, Path(), 9339)) is None
    session = session_with(stack, Path(), 9339, {"certificate_file": "client.pem", "key_file": "client.key"})
    assert poll_once(session) == {"OCH": {"q_db": 9.5, "osnr_db": 21.5, "rx_power_dbm": -8}}
    eventually(lambda: attempt(poll_once, session) is None, 20)
    with pytest.raises(UnreachableError, match="quiet"):
        poll_once(session)


if __name__ == "__main__":
    with ExitStack() as opened:
        read_the_fake_server(opened)
    print("passed")
