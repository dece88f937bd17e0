"""The invariants. They go by the witness and the devices, and believe nothing that the loop says of itself."""

import math
import re

from forelight.emulator.transceiver import Condition

SWITCH_S = 0.021
"""One selector switch, at both ends."""
EVIDENCE_LASTS_S = 15


def objects_on(device):
    """The description of each interface, and each connection, by name."""
    xml = device.running_xml()
    interfaces = {
        re.search("<name>(.*?)</name>", body)[1]: "".join(re.findall("<description>(.*?)</description>", body))
        for body in re.findall(r"<interface(?: [^>]*)?>(.*?)</interface>", xml)
    }
    return interfaces | dict.fromkeys(re.findall("<connection-name>(.*?)</connection-name>", xml), "")


class Judge:
    def __init__(self, world):
        self.world, self.lab = world, world.lab
        self.violations = []
        self.is_paused = False
        self.forces = set()
        self.wiped = set()
        self.foreign = set()
        self.adoptable = set()
        self._harms = []
        self._good_s = {}
        self._at_start = {name: objects_on(device) for name, device in self.lab.devices.items()}
        self._routes = {plan.name: [(-math.inf, *self.lab.witness.route(plan.name))] for plan in self.lab.plans}
        self.lab.listen(self._note_route)

    def harm(self, links):
        """Something other than the loop now hurts these links. Returns the call that ends it."""
        harm = [set(links), self.world.clock.now_s(), math.inf]
        self._harms.append(harm)
        return lambda: harm.__setitem__(2, min(harm[2], self.world.clock.now_s()))

    def look(self):
        now_s = self.world.clock.now_s()
        for subject, port in self.lab.line_ports.items():
            if port.condition is Condition.GOOD:
                self._good_s[subject] = now_s

    def before_write(self, device, request):
        self.look()
        if self.is_paused:
            self.violations.append(f"{device} was written to during a pause")
        if b"Manual-Switch" in request and not self.lab.devices[device].habits.names_interface_to_leave:
            for port in re.findall(r"XPDR1-NETWORK\d+", request.decode()):
                if self.world.clock.now_s() - self._good_s.get(f"{device}/{port}", -math.inf) > EVIDENCE_LASTS_S:
                    self.violations.append(f"{device} was told to select {port}, which has no good signal")

    def verdict(self):
        """Call it once all troubles are over, and the loop has had time."""
        records = self.world.control.store.restorations()
        for plan in self.lab.plans:
            self._check_outages(plan, [record for record in records if record.request.service == plan.name])
        for record in records:
            if not math.isclose(sum(row.duration_ms for row in record.status.ledger), record.status.wall_ms, abs_tol=1):
                self.violations.append(f"the ledger of {record.name} does not add up")
        # With an operator's command standing, or a device wiped, waiting for a person is right.
        stuck = [record for record in records if not record.finished and record.status.phase != "pending"]
        if stuck and not (self.forces or self.wiped):
            self.violations.append(f"never ended: {stuck[0].summary()}")
        self._check_objects(stuck)
        self._check_selectors(stuck)
        return self.violations

    def _note_route(self, event):
        if event["event"] == "traffic.moved":
            self._routes[event["subject"]].append((event["time"], event["a_to_z"], event["z_to_a"]))

    def _check_outages(self, plan, records):
        swings = [(r.status, r.request) for r in records if r.status.method == "break-before-make"]
        has_swung = any(status.switched_s and request.accept_outage for status, request in swings)
        switches = 0
        for start_s, end_s in self.lab.witness.outages(plan.name):
            _, *both_ways = [route for route in self._routes[plan.name] if route[0] <= start_s + 1e-3][-1]
            links = {link for route in both_ways for link in route}
            if has_swung or any(hit & links and began - 1e-3 <= start_s <= ended for hit, began, ended in self._harms):
                continue
            switches += 1
            if (end_s or math.inf) - start_s > SWITCH_S:
                self.violations.append(f"{plan.name} was healthy, and lost traffic from {start_s} to {end_s}")
        # There and back again, at each end.
        if switches > 4 * sum(record.status.started_s is not None for record in records) + 2 * len(self.forces):
            self.violations.append(f"{plan.name} was switched {switches} times")

    def _check_objects(self, stuck):
        states = self.world.control.store.services().values()
        paths = [path for state in states for path in state.lit]
        paths += [path for record in stuck for path in (record.status.old, record.status.new)]
        in_use = {f"forelight:{path.name}" for path in paths}
        adopted = {(found.device, found.name) for path in paths for found in path.objects}
        for name, device in self.lab.devices.items():
            now = objects_on(device)
            for found, description in now.items():
                if description.startswith("forelight:") and description not in in_use:
                    self.violations.append(f"{found} was left behind on {name}")
            if name not in self.wiped:
                kept = {found for device_name, found in self.foreign if device_name == name}
                for found in kept - now.keys():
                    self.violations.append(f"{found} on {name} was not Forelight's to remove")
                if not (stuck or self.wiped):
                    for found in (self._at_start[name].keys() & now.keys()) - kept:
                        if (name, found) in self.adoptable - adopted and not now[found].startswith("forelight:"):
                            self.violations.append(f"the adopted {found} was left behind on {name}")

    def sort_out_ownership(self):
        """At the start. All that is not part of an adopted working path is someone else's."""
        finder, states = self.world.loop.drivers.paths.find, self.world.loop.records.services
        self.adoptable = {
            (found.device, found.name)
            for plan in self.world.plans
            if plan.adopt and plan.standby == "dark"
            for found in finder(states[plan.name].working)
            if plan.ports == 2 or found.device.startswith("ROADM")
        }
        self.foreign = {(name, found) for name, there in self._at_start.items() for found in there} - self.adoptable

    def _check_selectors(self, stuck):
        states, moving = self.world.control.store.services(), {record.request.service for record in stuck}
        for service in self.world.config.services:
            for end in service.ends if service.can_make_before_break and not self.wiped else ():
                command = self.lab.devices[end.device].selectors[end.selector].command
                if (command == "force") != ((end.device, end.selector) in self.forces):
                    self.violations.append(f"the operator's Force at {end.device} was overridden")
                if command == "manual" and service.name not in moving:
                    self.violations.append(f"a command was left standing at {end.device}")
            if service.name not in moving and not self.wiped:
                route, lit = self.lab.witness.route(service.name).a_to_z, states[service.name].lit
                if route not in [path.route for path in lit]:
                    self.violations.append(f"{service.name} runs over {route}, and the store says {lit[0].route}")
