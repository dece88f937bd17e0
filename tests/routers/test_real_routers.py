"""Debian's FRR in network namespaces."""

import json
import math
import os
import re
import signal
import time
from contextlib import ExitStack

import pytest

from forelight.clock import VirtualClock
from forelight.conformance import ROUTER_CHECKS, RouterRig, run_router_check
from forelight.drivers.routers.frr import FrrRouter
from forelight.emulator.frr.logins import serve_logins
from forelight.emulator.frr.namespaces import Port, frr_network, obstacle
from forelight.emulator.frr.stream import PACKETS_A_SECOND, packet_stream
from forelight.emulator.ip_traffic import IpTraffic, RouterPort, Routing
from forelight.emulator.timeline import Timeline
from forelight.errors import RefusedError, UnreachableError
from forelight.events import EventStream
from forelight.restoration.drains.role import DRAINED_ISIS, DRAINED_OSPF, MetricChange
from forelight.ssh.dialer import Dialer
from forelight.ssh.shell import Shell
from forelight.studies.frr_demo import run_frr_demo
from waiting import eventually

pytestmark = pytest.mark.routers
LONG_NAME = "PortChannel0001"


@pytest.fixture(scope="module", autouse=True)
def _can_run():
    if problem := obstacle():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(problem)


class OneFrr(FrrRouter):
    """The role, for a network of one router."""

    def read(self, *arguments):
        return super().read(arguments[-1])

    def replace_metrics(self, _router, changes):
        super().replace_metrics(changes)


@pytest.mark.parametrize(("igp", "setting"), [("isis", "isis metric"), ("ospf", "ip ospf cost")])
def test_frr_conforms(igp, setting, tmp_path):
    with ExitStack() as stack:
        network = stack.enter_context(frr_network(igp, {"link": (Port("A", LONG_NAME), Port("B", "eth1"))}))
        (router, _), known_hosts = stack.enter_context(serve_logins(network, tmp_path))
        (tmp_path / "known_hosts").write_text(known_hosts)
        shell = Shell(Dialer([], tmp_path / "known_hosts", 30), router.host, router.port, router.login)
        stack.callback(shell.close)
        network.configure(
            "A", "interface lo", f"{'isis password clear' if igp == 'isis' else 'ip ospf authentication-key'} hush"
        )
        replies = []

        def run(script):
            replies.append(shell.run(script))
            return replies[-1]

        def config():
            return network.vtysh("A", "show running-config")

        def counted():
            return frr.read([LONG_NAME])[LONG_NAME].octets

        def wait():
            before = counted()
            eventually(lambda: all(now > then for now, then in zip(counted(), before, strict=True)))

        frr = OneFrr("A", run, run, lambda: None)
        rig = RouterRig(
            build=lambda gate: OneFrr("A", run, run, gate),
            router="A",
            interface=LONG_NAME,
            metrics=lambda: [*map(int, re.findall(rf"{setting}(?: level-.)? (\d+)", config()))] or [10],
            set_metric=lambda metric: network.configure("A", f"interface {LONG_NAME}", f"{setting} {metric}"),
            config=config,
            wait=wait,
        )
        eventually(lambda: frr.read([LONG_NAME])[LONG_NAME].is_adjacent)
        for name in ROUTER_CHECKS:
            run_router_check(name, rig)
        assert not any("hush" in reply.output for reply in replies)

        network.set_up("link", False)
        eventually(lambda: not frr.read([LONG_NAME])[LONG_NAME].is_adjacent)
        (name, metric), *_ = frr.read([LONG_NAME])[LONG_NAME].metrics.items()
        replies.clear()
        with pytest.raises(RefusedError, match="A refused the change: % Unknown command"):
            frr.replace_metrics("A", [MetricChange(LONG_NAME, name, metric.configured, 2**30)])
        assert (metric.configured, len(replies)) == (77, 2)
        with pytest.raises(UnreachableError, match="the shell ended"):
            shell.run("kill -9 $$")


SQUARE = {pair: (Port(pair[0], f"to{pair[1]}"), Port(pair[1], f"to{pair[0]}")) for pair in ("AB", "BC", "CD", "AD")}


@pytest.mark.parametrize(
    ("igp", "setting", "drained"), [("isis", "isis metric", DRAINED_ISIS), ("ospf", "ip ospf cost", DRAINED_OSPF)]
)
def test_the_emulated_routers_choose_the_same_paths_as_frr(igp, setting, drained):
    traffic = IpTraffic(timeline := Timeline(clock := VirtualClock()), Routing(igp))
    for name, ends in SQUARE.items():
        traffic.join(name, *(RouterPort(*end, 100) for end in ends))
    traffic.start({})
    pairs = [(a, z) for a in "ABCD" for z in "ABCD" if a != z]

    def emulated_exits(a, z):
        traffic.demands_gbps = {(a, z): 1}
        return {port.name for port, gbps in traffic.loads_gbps()[0].items() if gbps and port.router == a}

    with frr_network(igp, SQUARE) as network:

        def real_exits():
            script = "; ".join(f"ip -j -n {a} route show {network.addresses[z]}" for a, z in pairs)
            return [{*re.findall(r'"dev":"(\w+)"', line)} for line in network.run(script).splitlines()]

        def agree():
            clock.sleep(10)
            with timeline:
                expected = [emulated_exits(*pair) for pair in pairs]
            eventually(lambda: real_exits() == expected)
            return dict(zip(pairs, expected, strict=True))

        def set_metric(port, metric):
            traffic.set_metric(port, metric)
            network.configure(port.router, f"interface {port.name}", f"{setting} {metric}")

        def bfd_peers():
            return json.loads(network.vtysh("C", "show bfd peers json"))

        a, b = traffic.links["AB"]
        assert agree()["A", "C"] == {"toB", "toD"}
        set_metric(a, drained)
        assert [agree()[way] for way in (("A", "B"), ("B", "A"))] == [{"toD"}, {"toA"}]
        set_metric(b, drained)
        assert agree()["B", "A"] == {"toC"}
        eventually(lambda: [peer["status"] for peer in bfd_peers()] == ["up", "up"])
        peer = bfd_peers()[0]
        assert peer["detect-multiplier"] * peer["receive-interval"] == 1000 * traffic.routing.detect_s
        traffic.cut("CD")
        network.let_pass("CD", False)
        assert agree()["A", "C"] == {"toB"}


def test_the_witness_counts_each_packet_of_a_cut_and_none_for_a_pause_of_its_own():
    with frr_network("ospf", {"AB": SQUARE["AB"]}) as network:
        network.run("ip -n A route add default via 10.0.0.2; ip -n B route add default via 10.0.0.1")
        with packet_stream(*map(network.udp_socket, "AB")) as stream:
            stream.tally()
            os.kill(stream.pid, signal.SIGSTOP)
            time.sleep(2)
            os.kill(stream.pid, signal.SIGCONT)
            count = stream.tally()
            assert (count.lost, count.sent >= 4 * PACKETS_A_SECOND, count.longest_pause_s > 1.9) == (0, True, True)
            network.let_pass("AB", False)
            stream.tally()
            cut = stream.tally()
            assert (cut.lost, cut.detours_s) == (cut.sent, [])
            assert cut.sent > 0


def test_a_drill_loses_no_real_packet():
    events = []
    (episode,) = run_frr_demo("ospf", ["drill"], EventStream(events.append), 3, ["forelight"])
    assert episode.packets.lost == 0 < episode.packets.sent
    assert 0 < episode.packets.lead_s < math.inf
    assert [event["method"] for event in events if event["event"] == "restoration.completed"] == ["drain"]
