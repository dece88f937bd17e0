"""What is really so in a seeded run: the emulator's state, and what the story has done to it."""

import math
from collections import Counter
from dataclasses import dataclass

from lxml import etree


@dataclass
class Episode:
    """A fault on some links or line ports, or a trouble that keeps the loop from working."""

    kind: str
    places: frozenset
    began_s: float
    ended_s: float = math.inf


def objects_on(device):
    """The description of each interface, and each connection, by name."""
    root = etree.fromstring(f"<data>{device.running_xml()}</data>")
    interfaces = {
        one.findtext("{*}name"): one.findtext("{*}description", "") for one in root.iterfind("*/{*}interface")
    }
    return interfaces | {name.text: "" for name in root.iter("{*}connection-name")}


class Truth:
    def __init__(self, world):
        self.lab, self.clock, self.plans = world.lab, world.clock, world.plans
        self.poll_s, self.waits = world.config.poll_period_s, world.config.waits
        self.ends = {service.name: service.ends for service in self.lab.config().services}
        self.faults, self.troubles = [], []
        self.closures = []
        """Planned work, over whose places no route is owed."""
        self.forces, self.wiped = set(), set()
        self.requests, self.accepted_outages, self.cancelled = Counter(), set(), set()
        self.asked = Counter()
        """Only by an operator, where `requests` also counts what else may move a service."""
        self.unowed = []
        """While a person has a service in hand, or it is not in the config, nothing is owed to it."""
        self.rebuilt, self.unseen = set(), set()
        """The services that someone else has built anew, and those of them that the loop may not have followed yet."""
        self.built_over = {}
        """By service: the sites of the route that someone else last built for it."""
        self.crossed = set()
        """The services that someone built anew while an edit of the loop's was on its way, which may spoil it."""
        self.relit = set()
        """Line ports that a person has put back in service, after the loop may have turned them off for good."""
        self.kept_lit = set()
        """Those of them that had no path left. They are in that person's use, and so not free."""
        self.writes_s = []
        self.routes = {plan.name: [(-math.inf, *self.lab.witness.route(plan.name))] for plan in self.lab.plans}
        self.lab.listen(self._note_route)
        habits = [device.habits for device in self.lab.devices.values()]
        self.refresh_s = max(max(one.refresh_s, one.counter_refresh_s) for one in habits)
        self.lag_s = max(one.selector_lag_s for one in habits)
        self.commit_s = max((one.commit_s for one in habits), default=0)
        self.round_trip_s = sum(one.round_trip_s + one.request_s + one.commit_s / 5 for one in habits)
        """To every device in turn."""

    def fault(self, kind, *places):
        """Returns the call that ends it."""
        return self._begin(self.faults, kind, places)

    def trouble(self, kind, *devices):
        return self._begin(self.troubles, kind, devices)

    def leave_alone(self, service):
        return self._begin(self.unowed, "unowed", [service])

    def settling_in_s(self):
        """How long a path that someone else has just built may stay dark before that counts as a fault."""
        return 2 * self.waits.set_up_s(len(self.lab.topology.sites) - 1)

    def standing(self, episodes):
        return [one for one in episodes if one.ended_s == math.inf]

    def last_change_s(self, episodes):
        return max((one.began_s if one.ended_s == math.inf else one.ended_s for one in episodes), default=-math.inf)

    def ports(self, service):
        """Its line ports, as a pair for each path that it can have."""
        a, z = ([self.lab.line_ports[f"{end.device}/{port}"] for port in end.ports] for end in self.ends[service])
        return list(zip(a, z, strict=True))

    def selectors(self, service):
        ends = (end for end in self.ends[service] if end.selector)
        return [self.lab.devices[end.selector_device or end.device].selectors[end.selector] for end in ends]

    def lasers_through(self, device):
        """For each object of a channel on an OpenROADM device, the line port whose light it serves, or else None."""
        model, lasers = device.server.model, {}
        root = etree.fromstring(f"<data>{device.running_xml()}</data>")
        for one in root.iterfind("{*}org-openroadm-device/{*}interface"):
            point = model._points[one.findtext("{*}supporting-circuit-pack-name"), one.findtext("{*}supporting-port")]
            edges_thz = [float(edge.text) for edge in one.iter("{*}frequency", "{*}min-freq", "{*}max-freq")]
            if point.startswith("XPDR"):
                lasers[one.findtext("{*}name")] = self.lab.line_ports.get(f"{device.name}/{point}")
            elif edges_thz:
                entry = device.name.removeprefix("ROADM-"), point, round(1e6 * sum(edges_thz) / len(edges_thz))
                beam = model._optics.lit_by.get(entry)
                lasers[one.findtext("{*}name")] = beam and beam._laser
        for one in root.iterfind("*/{*}roadm-connections"):
            lasers[one.findtext("{*}connection-name")] = lasers[one.findtext("{*}source/{*}src-if")]
        return lasers

    def _begin(self, episodes, kind, places):
        episodes.append(episode := Episode(kind, frozenset(places), self.clock.now_s()))
        return lambda: setattr(episode, "ended_s", min(episode.ended_s, self.clock.now_s()))

    def _note_route(self, event):
        if event["event"] == "traffic.moved":
            self.routes[event["subject"]].append((event["time"], event["a_to_z"], event["z_to_a"]))
