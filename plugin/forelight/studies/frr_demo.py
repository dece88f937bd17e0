"""Drifts and drills under real FRR routers, met by Forelight, by BFD alone, and by a router's own BER threshold."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

import yaml

from forelight.clock import SteadyClock
from forelight.control import Control
from forelight.emulator.faults import AmplifierDrift, BaseFault, Drilling
from forelight.emulator.frr.logins import serve_logins
from forelight.emulator.frr.namespaces import FrrNetwork, Port, frr_network
from forelight.emulator.frr.stream import packet_stream
from forelight.emulator.ip_traffic import Igp
from forelight.emulator.lab import Lab, Routing
from forelight.emulator.polarimeters import streaming
from forelight.emulator.ssh import serve
from forelight.errors import ForelightError
from forelight.events import EventStream
from forelight.loop.assembly import run_live
from forelight.loop.loop import Loop
from forelight.playbooks.schema import SHIPPED
from forelight.studies.demo import SERVICE, WARNING_HORIZON_S

Policy = Literal["forelight", "bfd", "ber-threshold"]
FAULTS: dict[str, BaseFault] = {
    "drift": AmplifierDrift(place="A-B", db=20, over_s=150),
    "drill": Drilling(place="A-B", lasts_s=40),
}
THRESHOLD_OF_FEC_LIMIT = 0.5
"""The BER at which the routers take the link down by themselves."""
SETTLING_S = 3.0
"""On the wall clock, for the routers to flood a change and act on it."""
WARM_UP_S = 35.0
"""For the forecast to learn a path's usual level."""
PATIENCE_S = 180.0


class Packets(NamedTuple):
    sent: int
    lost: int
    longest_pause_s: float
    """Of the witness."""
    lead_s: float
    """The least time for which they had been seen to go round the link when its light went. On the wall clock."""


class Episode(NamedTuple):
    igp: Igp
    policy: Policy
    fault: str
    packets: Packets


class RealRing:
    """The emulated ring's light, with a real router at each site and a packet stream from A to B and back."""

    def __init__(self, stack: ExitStack, igp: Igp, speed: float) -> None:
        self.igp, self.clock = igp, SteadyClock(speed, start_s=0.0)
        self.lab = lab = Lab.ring(clock=self.clock, profile="lab", routers=Routing(igp))
        links = {
            name: (Port(_real(a.router), a.name), Port(_real(z.router), z.name))
            for name, (a, z) in lab.ip.links.items()
        }
        self.network: FrrNetwork = stack.enter_context(frr_network(igp, links))
        lab.listen(self._follow_the_light)
        stack.callback(lab.timeline.listeners.remove, self._follow_the_light)
        self.await_rest()
        sockets = (self.network.udp_socket(one.router) for one in links[SERVICE])
        self._stream, self._outages_counted = stack.enter_context(packet_stream(*sockets)), 0
        self.count()

    def count(self) -> Packets:
        """Since it was last called.

        The lead goes by the light's own times. So it shows a drain that came too late, even if the busy machine was
        later still in stopping the packets, or the witness had no CPU just then.
        """
        outages = self.lab.witness.outages(SERVICE)[self._outages_counted :]
        self._outages_counted += len(outages)
        count, zero_s = self._stream.tally(), time.monotonic() - self.clock.now_s() / self.clock.speed
        leads_s = (
            next((dark_s - start_s for start_s, end_s in count.detours_s if start_s <= dark_s <= end_s), 0.0)
            for dark_s in (zero_s + outage.start_s / self.clock.speed for outage in outages)
        )
        return Packets(count.sent, count.lost, count.longest_pause_s, min(leads_s, default=math.inf))

    def wait_until(self, what: str, is_so: Callable[[], object], look_s: float = 0.01) -> None:
        end_s = time.monotonic() + PATIENCE_S
        while not is_so():
            if time.monotonic() > end_s:
                raise ForelightError(f"the demo waited {PATIENCE_S:g} s in vain for {what}")
            time.sleep(look_s)

    def pass_time(self, wall_s: float) -> None:
        end_s = time.monotonic() + wall_s
        while time.monotonic() < end_s:
            self.lab.advance()
            time.sleep(0.01)

    def await_rest(self) -> None:
        """Until each router reaches each neighbour directly, and BFD watches every link."""

        def is_at_rest() -> bool:
            self.lab.advance()
            network, pairs = self.network, [way for ends in self.network.links.values() for way in (ends, ends[::-1])]
            routes = "; ".join(
                f"ip -n {a.router} route show {network.addresses[z.router]} dev {a.interface}" for a, z in pairs
            )
            if len(network.run(routes).splitlines()) < len(pairs):
                return False
            return sum(network.vtysh(one, "show bfd peers brief").count(" up") for one in network.addresses) == len(
                pairs
            )

        self.wait_until("the routers to converge", is_at_rest, 0.2)
        self.pass_time(SETTLING_S / 2)

    def _follow_the_light(self, event: dict[str, Any]) -> None:
        if event["event"] in ("traffic.lost", "traffic.restored"):
            self.network.let_pass(event["subject"], event["event"] == "traffic.restored")


def run_frr_demo(
    igp: Igp, faults: Sequence[str], events: EventStream, speed: float, policies: Sequence[Policy]
) -> Iterator[Episode]:
    """Forelight meets all of `faults` in a row. The other policies meet each kind once."""
    with ExitStack() as stack:
        ring = RealRing(stack, igp, speed)
        for policy in (policy for policy in policies if policy != "forelight"):
            for fault in dict.fromkeys(faults):
                yield Episode(igp, policy, fault, _unaided(ring, FAULTS[fault], policy == "ber-threshold"))
        if "forelight" in policies:
            with _watching(ring, events, len(faults)) as loop:
                for number, fault in enumerate(faults, 1):
                    yield Episode(igp, "forelight", fault, _aided(ring, loop, FAULTS[fault], number < len(faults)))


def _unaided(ring: RealRing, fault: BaseFault, has_threshold: bool) -> Packets:
    lab, optics = ring.lab, [port.optic for port in ring.lab.ip.links[SERVICE] if port.optic]

    def is_degraded() -> bool:
        with lab.timeline:
            return any(
                (one.measure().pre_fec_ber or 0) > THRESHOLD_OF_FEC_LIMIT * one.mode.fec_limit_ber for one in optics
            )

    ring.count()
    lab.inject(fault)
    ring.wait_until("the fault", lambda: not lab.witness.is_up(SERVICE) or (has_threshold and is_degraded()))
    if lab.witness.is_up(SERVICE):
        ring.network.set_up(SERVICE, False)
    ring.wait_until("the light to fail", lambda: not lab.witness.is_up(SERVICE))
    ring.pass_time(SETTLING_S)
    count = ring.count()
    lab.repair(fault)
    ring.network.set_up(SERVICE, True)
    ring.await_rest()
    return count


def _aided(ring: RealRing, loop: Loop, fault: BaseFault, goes_home: bool) -> Packets:
    """Its count also has the drain on the way home, which clears the stage for the next fault."""
    lab, control = ring.lab, Control.of(loop)

    def has_come_to_rest(is_at_home: bool) -> bool:
        (row,) = (row for row in control.services() if row["service"] == SERVICE)
        return (row["at_home"], row["restoration"], row["drained"]) == (is_at_home, None, False)

    ring.pass_time(WARM_UP_S / ring.clock.speed if isinstance(fault, AmplifierDrift) else 1)
    lab.inject(fault)
    failure_s = ring.clock.now_s() + (fault.lasts_s + 1 if isinstance(fault, Drilling) else 0)
    ring.wait_until("the move", lambda: has_come_to_rest(False) and ring.clock.now_s() > failure_s, 0.2)
    ring.await_rest()
    if goes_home:
        lab.repair(fault)
        ring.wait_until("the fibre to be quiet", lambda: not (loop.view.health.vibrating or loop.view.health.cut_spans))
        control.revert(SERVICE, "demo")
        ring.wait_until("the way home", lambda: has_come_to_rest(True), 0.2)
        ring.await_rest()
    return ring.count()


@contextmanager
def _watching(ring: RealRing, events: EventStream, moves: int) -> Iterator[Loop]:
    lab, speed = ring.lab, ring.clock.speed
    services = [one.model_dump() for one in lab.config().services]
    for end in (service[side] for service in services for side in "az"):
        end["router"] = _real(end["device"])
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="forelight-routers-")))
        playbook = yaml.safe_load((SHIPPED / "default.yaml").read_text())
        playbook["guards"]["service_moves"]["count"] = 2 * moves
        (folder / "playbook.yaml").write_text(yaml.safe_dump(playbook))
        logins = stack.enter_context(serve_logins(ring.network, folder))
        settings = {
            "services": services,
            "playbook": folder / "playbook.yaml",
            # The routers do not run faster with the scenario's clock.
            "ip": {"routers": logins.routers, "converge_s": SETTLING_S / 2 * speed, "drain_timeout_s": 90 * speed},
            "alarms": {"warning_horizon_s": WARNING_HORIZON_S},
            "vibration": {"clear_after_s": 15},
        }
        config = stack.enter_context(serve(lab, folder, **settings | stack.enter_context(streaming(lab))))
        with config.known_hosts.open("a") as known_hosts:
            known_hosts.write(logins.known_hosts)
        loop = stack.enter_context(run_live(config, events, ring.clock, lab.topology))
        ring.wait_until("the loop to read the routers", lambda: loop.view.health.latest)
        ring.count()
        yield loop


def _real(emulated: str) -> str:
    return emulated.replace("XPDR", "FRR")
