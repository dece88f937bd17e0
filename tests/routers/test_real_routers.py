"""Debian's FRR in network namespaces."""

import os
import re
from contextlib import ExitStack

import pytest

from forelight.conformance import ROUTER_CHECKS, RouterRig, run_router_check
from forelight.drivers.routers.frr import FrrRouter
from forelight.emulator.frr.logins import serve_logins
from forelight.emulator.frr.namespaces import Port, frr_network, obstacle
from forelight.errors import RefusedError, UnreachableError
from forelight.events import EventStream
from forelight.restoration.drains.role import MetricChange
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


def test_a_drill_loses_no_real_packet():
    events = []
    (episode,) = run_frr_demo("ospf", ["drill"], EventStream(events.append), 3, ["forelight"])
    assert episode.packets.lost == 0 < episode.packets.sent
    assert [event["method"] for event in events if event["event"] == "restoration.completed"] == ["drain"]
