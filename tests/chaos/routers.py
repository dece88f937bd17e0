"""Seeded runs whose services are IP links, and what a drain must never do."""

import math
from functools import partial

from chaos.judge import Judge
from chaos.world import World
from forelight.emulator.lab import Routing, ServicePlan
from forelight.loop.audits import ROUND_S, UNDRAIN_AGAIN_S
from forelight.restoration.drains.role import DRAINED_ISIS, DRAINED_OSPF

DRAINED = (DRAINED_ISIS, DRAINED_OSPF)
NOTICING_S = 8
"""For a change to show in a load, which is averaged over some seconds."""


class RouterWorld(World):
    def draw_services(self, sites):
        chance = self.chance
        pairs = [sites[:2], chance.sample(sites, 2)][: chance.choice([1, 1, 2])]
        plans = [ServicePlan(name=f"svc-{at}", a=a, z=z).between_routers() for at, (a, z) in enumerate(pairs)]
        routers = sorted({site for pair in pairs for site in pair})
        others = [(*chance.sample(routers, 2), chance.choice([40, 100, 100, 400])) for _ in range(chance.randint(0, 3))]
        demands = {(a, z): chance.uniform(0, 45) for a in routers for z in routers if a != z}
        routing = Routing(
            chance.choice(["isis", "ospf"]), demands, tuple(others), converge_s=chance.choice([0.2, 1, 4])
        )
        return plans, routing


class RouterHappenings:
    """Beside all that can happen to any network."""

    def _do_set_a_metric(self):
        site = self.chance.choice(sorted(self.lab.routers))
        interface = self.chance.choice(sorted(self.lab.routers[site].ports))
        if not self.lab.devices[f"XPDR-{site}"].server.locks:
            self.judge.set_by_hand(site, interface, self.chance.choice([5, 20, 30, 65_535]))

    def _do_change_a_demand(self):
        self.judge.note_change()
        self.lab.ip.set_demands({self.chance.choice(sorted(self.lab.ip.demands_gbps)): self.chance.uniform(0, 90)})

    def _do_pin_traffic(self):
        return self._for_a_while(partial(self.lab.ip.pin, self._service()), 1, 0)

    def _do_cut_another_link(self):
        others = [name for name in self.lab.ip.links if name.startswith("other")]
        return self._for_a_while(partial(self.lab.ip.cut, self.chance.choice(others)), True, False) if others else None

    def _for_a_while(self, change, now, later):
        def make(value):
            self.judge.note_change()
            change(value)

        make(now)
        return partial(make, later)


class RouterJudge(Judge):
    def __init__(self, truth):
        super().__init__(truth)
        self._ip, self._is_by_hand, self._changes_s = self.lab.ip, False, []
        self._link_of = {port: name for name, ports in self._ip.links.items() for port in ports}
        self._theirs = {port: port.metric for port in self._link_of}
        """The last metric that a person gave each port."""
        self._lag_s = NOTICING_S + 3 * truth.refresh_s + 20 * truth.round_trip_s + self._ip.routing.converge_s
        set_metric = self._ip.set_metric

        def judged(port, metric):
            if metric != port.metric and not (self._is_by_hand or port.router in truth.wiped):
                self._check_write(port, metric)
            set_metric(port, metric)

        self._ip.set_metric = judged

    def note_change(self):
        self._changes_s.append(self.truth.clock.now_s())

    def set_by_hand(self, site, interface, metric):
        self.note_change()
        self._is_by_hand, self._theirs[self.lab.routers[site].ports[interface]] = True, metric
        with self.lab.timeline:
            self.lab.routers[site].set_metric(interface, metric)
        self._is_by_hand = False

    def awaits_an_undrain(self):
        """An unfit link is tried again only once a minute, which is longer than the quiet that ends other runs."""
        truth = self.truth
        calm_since_s = truth.last_change_s([*truth.faults, *truth.troubles])
        is_early = truth.clock.now_s() < calm_since_s + UNDRAIN_AGAIN_S + ROUND_S
        return is_early and any(port.metric != theirs for port, theirs in self._theirs.items())

    def verdict(self):
        for router in self.lab.routers.values() if not self.truth.wiped else ():
            for name, port in router.ports.items():
                if port.is_adjacent and set(router.metrics(name)) != {self._theirs[port]}:
                    self.violations.append(f"{self._link_of[port]} was left drained at {port.router}")
        return super().verdict()

    def was_unused(self, plan, start_s):
        lost_then = any(abs(spell.start_s - start_s) < 1e-3 for spell in self._ip.spells("lost"))
        return plan.ip_link and (not lost_then or self._was_news(start_s, self._lag_s))

    def _was_news(self, time_s, within_s):
        """Whether traffic had only just changed its ways, for a reason that was not Forelight's doing."""
        outages = (outage for plan in self.truth.plans for outage in self.lab.witness.outages(plan.name))
        changes_s = [*self._changes_s, *(edge_s for outage in outages for edge_s in outage if edge_s)]
        changes_s += [one.began_s for one in self.truth.faults if one.kind == "wiped"]
        return any(1e-3 < time_s - at_s <= within_s for at_s in changes_s) or time_s in self._changes_s

    def _check_write(self, port, metric):
        link, now_s = self._link_of[port], self.truth.clock.now_s()
        known_s = now_s - (self._lag_s - NOTICING_S + 1)
        if metric in DRAINED and port.metric < metric:
            self._check_room(link, port, now_s)
        elif port.metric not in DRAINED or metric != self._theirs[port]:
            self.violations.append(f"the metric that someone set on {link} at {port.router} was overwritten")
        elif any(end_s is None and start_s < known_s for start_s, end_s in self.lab.witness.outages(link)):
            self.violations.append(f"{link} was undrained while it was down, at {now_s}")

    def _check_room(self, link, port, now_s):
        is_blind = any(
            one.kind in ("dead", "hung", "frozen", "reboot", "two leaders") and now_s < one.ended_s + 100
            for one in self.truth.troubles
        )
        is_free = not (port.receives and port.peer.receives and port.is_adjacent) or port.peer.metric in DRAINED
        if is_blind or is_free or link in self.truth.accepted_outages or self._was_news(now_s, self._lag_s):
            return
        drained = [one for one in self._link_of if {one.metric, one.peer.metric} & {*DRAINED}]
        before, cut_before = self._ip.loads_gbps(drained)
        after, cut_after = self._ip.loads_gbps([*drained, port, port.peer])
        if cut_after > cut_before + 1e-9:
            self.violations.append(f"the drain of {link} at {now_s} cut a router off")
        # Counters that are renewed seldom blur a load by as much as one renewal in its window.
        tolerance = math.inf if self.truth.refresh_s >= 10 else 1 + self.truth.refresh_s / 5
        if any(load > max(before[one] + 1e-9, one.speed_gbps * tolerance) for one, load in after.items()):
            self.violations.append(f"the drain of {link} at {now_s} overloaded another link")
