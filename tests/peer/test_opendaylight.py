"""OpenDaylight's real RESTCONF server and device mounts, on which TransportPCE is built. `make test-opendaylight`."""

import socket
import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress
from threading import Event

import httpx
import pytest
from lxml import etree

from forelight.clock import SteadyClock, VirtualClock
from forelight.control import Control
from forelight.drivers.controller.restconf import XML, ControllerOptions, Restconf
from forelight.drivers.transportpce.api import MOUNTS, TransportPce
from forelight.emulator.controllers import TransportPceFront
from forelight.emulator.lab import Lab
from forelight.emulator.ssh import serve
from forelight.errors import DeviceError
from forelight.events import EventStream
from forelight.loop.assembly import run_live
from peer.opendaylight_tools import HERE, JAVA, class_path
from rings import DETOUR, hardy, service
from waiting import eventually

pytestmark = [pytest.mark.controller, pytest.mark.xdist_group("opendaylight"), pytest.mark.timeout(900)]

DEVICE = "org-openroadm-device:org-openroadm-device"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def url(system_tool, tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("opendaylight"), [str(free_port()) for _ in range(3)]
    java = [JAVA, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    command = [*java, "-cp", class_path(system_tool("mvn")), HERE / "Peer.java", *ports]
    root, log = f"http://127.0.0.1:{ports[0]}/rests", folder / "log"

    def is_up():
        assert process.poll() is None, f"its log ends: {log.read_text()[-2000:]}"
        with suppress(httpx.TransportError):
            return httpx.get(f"{root}/{MOUNTS}", trust_env=False).is_success

    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=output, stderr=output) as process,
    ):
        eventually(is_up, 300)
        yield root


@pytest.fixture
def mounted(url, reference, tmp_path):
    @contextmanager
    def mount(lab, **overrides):
        lab.hand_out_schemas(reference / "yang")
        with ExitStack() as stack:
            config = stack.enter_context(serve(lab, tmp_path, **overrides))
            client = stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=120))
            login = {"username": "admin", "password": (tmp_path / "password").read_text()}
            for device in config.devices:
                reach = {"host": device.host, "port": device.port, "login-password-unencrypted": login}
                node = {"node-id": device.name, "netconf-node-topology:netconf-node": reach}
                client.put(f"{MOUNTS}/node={device.name}", json={"node": [node]}).raise_for_status()
                stack.callback(eventually, lambda at=f"{MOUNTS}/node={device.name}": client.get(at).is_error)
                stack.callback(client.delete, f"{MOUNTS}/node={device.name}")
            eventually(lambda: client.get(MOUNTS).text.count('"connected"') == len(config.devices), 300)
            yield config

    return mount


def leaves(tree):
    """Without order and prefixes, which OpenDaylight changes."""
    return sorted(
        (leaf.tag, (leaf.text or "").rpartition(":")[2].rstrip("0.")) for leaf in tree.iter() if not len(leaf)
    )


@pytest.mark.parametrize(
    ("release", "mode"),
    [("2.2.1", "100G-SC"), ("7.1", "100G-oFEC"), ("7.1", "400G-oFEC"), ("18.0", "100G-SC"), ("openconfig", "100G-SC")],
)
def test_a_move_is_verified_through_real_mounts(mounted, url, release, mode):
    clock, ended = SteadyClock(), Event()
    lab = Lab.ring(3, [service(mode="hardy")], clock=clock, profile="instant", release=release, modes=[hardy(mode)])
    events = EventStream(lambda event: event["event"] == "restoration.completed" and ended.set())
    with (
        mounted(lab, source={"name": "transportpce", "url": url}) as config,
        closing(Restconf(ControllerOptions(url=url), "it")) as restconf,
    ):
        with run_live(config, events, clock, lab.topology) as loop:
            Control(config, loop.records.store, loop.journal, clock).reroute("svc-1", "tester")
            assert ended.wait(120), [record.summary() for record in loop.records.recent()]
        assert (lab.witness.route("svc-1").a_to_z, lab.witness.lost_ms("svc-1") <= 50) == (DETOUR, True)
        assert TransportPce(restconf).addresses() == {one.name: (one.host, one.port) for one in config.devices}
        drop = f"DEG2-TTP-TXRX-SRG1-PP2-TXRX-{loop.records.recent()[0].status.new.slots}"
        modes = [TransportPce(restconf).control_mode("ROADM-B", name) for name in (drop, "none")]
        assert modes == ["power", None]
        # It drops what its schemas do not have, so all that was written must come back.
        for name in ("ROADM-C", *["XPDR-A"] * (release != "openconfig")):
            seen = restconf.get_raw(f"{MOUNTS}/node={name}/yang-ext:mount/{DEVICE}?content=config", XML)
            assert leaves(etree.fromstring(seen)) == leaves(etree.fromstring(lab.devices[name].running_xml()))


@pytest.mark.parametrize(
    "path",
    [
        f"{MOUNTS}/node=XPDR-A/yang-ext:mount/openconfig-platform:components",
        f"{MOUNTS}/node=nobody/yang-ext:mount/{DEVICE}",
        f"{MOUNTS}/node=nobody",
        f"{MOUNTS}/node=ROADM-A/yang-ext:mount/{DEVICE}/roadm-connections=none",
    ],
)
def test_the_emulated_controller_refuses_as_the_real_one_does(mounted, url, path):
    def outcome(**reach):
        with closing(Restconf(ControllerOptions(**reach), "it")) as restconf:
            try:
                return restconf.get_raw(path, "application/yang-data+json")
            except DeviceError as error:
                return type(error), str(error).split(": ")[1:3]

    emulated = TransportPceFront(Lab.ring(clock=VirtualClock())).overrides()["driver"]
    with mounted(Lab.ring(clock=SteadyClock(), release="7.1")):
        assert outcome(url=emulated["url"], transport=emulated["transport"]) == outcome(url=url)
