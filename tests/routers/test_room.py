"""The room check against the emulator's own routing, which knows the demands."""

import random
from itertools import pairwise

import pytest

from forelight.clock import VirtualClock
from forelight.emulator.ip_traffic import IpTraffic, RouterPort, Routing
from forelight.emulator.timeline import Timeline
from forelight.network.ip_layer import Interface, IpLink
from forelight.restoration.drains.counters import Counters
from forelight.restoration.drains.role import InterfaceState
from forelight.restoration.drains.room import Direction, shortage


def network(edges, demands_gbps):
    """Returns the traffic, and each port's direction as the counters would show it."""
    traffic, links = IpTraffic(Timeline(VirtualClock()), Routing()), {}
    for number, (a, z, *metrics) in enumerate(edges):
        ports = [
            RouterPort(router, str(number), 100, metric=metric) for router, metric in zip((a, z), metrics, strict=True)
        ]
        traffic.join(str(number), *ports)
        ends = (Interface(router=port.router, interface=port.name) for port in ports)
        links |= dict.fromkeys(ports, IpLink(*ends, str(number)))
    traffic.start(demands_gbps)
    return traffic, {
        port: Direction(link, port.router, port.peer.router, port.metric, 100e9, port.offered_gbps * 1e9)
        for port, link in links.items()
    }


@pytest.mark.parametrize(("gbps", "kind"), [(268, None), (272, "overload")])
def test_parallel_links_share_the_load(gbps, kind):
    _, directions = network([("A", "B", 10, 10)] * 4, {("A", "B"): gbps})
    found = shortage([*directions.values()], next(iter(directions.values())).link, (), 0.9)
    assert (found and found.kind) == kind


def test_a_drain_that_it_allows_never_cuts_off_or_overloads():
    allowed = 0
    for seed in range(300):
        chance = random.Random(seed)
        routers = "ABCDEF"[: chance.randint(3, 6)]
        pairs = [*pairwise(routers), *(chance.sample(routers, 2) for _ in range(5))]
        demands = {(a, z): chance.uniform(0, 25) for a in routers for z in routers if a != z}
        traffic, directions = network([(*pair, *chance.choices([1, 1, 2, 3], k=2)) for pair in pairs], demands)
        own, *others = chance.sample(list(traffic.links.values()), chance.randint(1, 3))
        away = [directions[ports[0]].link for ports in others]
        if shortage([*directions.values()], directions[own[0]].link, away, 0.9) is None:
            gone = [port for ports in others for port in ports]
            (before, cut_before), (after, cut_after) = traffic.loads_gbps(gone), traffic.loads_gbps([*gone, *own])
            assert cut_after == pytest.approx(cut_before)
            assert [port for port, gbps in after.items() if gbps > max(90, before[port]) + 1e-6] == [], seed
            allowed += 1
    assert 100 < allowed < 280


def counted(*readings, is_adjacent=True):
    counters = Counters()
    for now_s, octets in readings:
        counters.note(InterfaceState({}, is_adjacent, None, (octets, octets), 0, now_s), now_s)
    return (load := counters.load(0)) and load.sent_bps


def test_only_a_counter_that_moves_is_believed():
    assert counted((0, 500), (1, 500), (2, 500)) is None
    assert counted((0, 0), (5, 0), (10, 1000), (15, 1000)) == 800
    assert counted((0, 0), (10, 1000), (80, 1000)) is None
    assert counted((0, 0), (10, 1000), (80, 1000), is_adjacent=False) == 0


def test_a_counter_that_was_reset_begins_again():
    assert counted((0, 0), (10, 1000), (20, 10)) is None
    assert counted((0, 0), (10, 1000), (20, 10), (30, 20)) == 8
