"""The invariants of doing no harm. They go by the emulator's truth, and believe nothing that the loop says."""

import math
import re

from chaos.truth import objects_on
from forelight.emulator.transceiver import SignalCondition

SWITCH_S = 0.021
"""One selector switch, at both ends."""
EVIDENCE_LASTS_S = 15


class Judge:
    def __init__(self, truth):
        self.truth, self.lab = truth, truth.lab
        self.violations = []
        self._good_s, self._written_s = {}, {}
        plans = [plan for plan in truth.plans if plan.adopt and plan.standby == "dark"]
        adopted = {port: plan for plan in plans for port in truth.ports(plan.name)[0]}
        self.foreign = set()
        """All that is not part of an adopted working path is someone else's."""
        for name, device in self.lab.devices.items():
            lasers = truth.lasers_through(device)
            for found in objects_on(device):
                plan = adopted.get(lasers.get(found))
                if plan is None or (plan.ports == 1 and name.startswith("XPDR")):
                    self.foreign.add((name, found))

    def look(self):
        now_s = self.truth.clock.now_s()
        for port in self.lab.line_ports.values():
            if port.condition is SignalCondition.GOOD:
                self._good_s[port] = now_s

    def before_write(self, name, request):
        self.look()
        truth, device, text = self.truth, self.lab.devices[name], request.decode()
        is_lifting = any(one.command == "force" and one not in truth.forces for one in device.selectors.values())
        pause = next((one for one in truth.standing(truth.troubles) if one.kind == "pause"), None)
        if pause and not is_lifting:
            # One change may have been on its way to a slow device: an edit and its commit, or a command.
            way_s = device.habits.round_trip_s + 5 * device.habits.request_s + device.delay_s(request)
            if not way_s or truth.clock.now_s() > pause.began_s + way_s or self._written_s.get(name, 0) > pause.began_s:
                self.violations.append(f"{name} was written to during a pause")
        if "<candidate/>" not in text:
            self._written_s[name] = truth.clock.now_s()
        ports = re.findall(r"XPDR1-NETWORK\d+", text) if "Manual-Switch" in text else []
        ports = [self.lab.line_ports[f"{name}/{port}"] for port in ports]
        for selector, path in re.findall(r"<name>(.*?)</name><config><force-to-port>(PRIMARY|SECONDARY)", text):
            ports.append(device.selectors[selector].members[path == "SECONDARY"])
        lasts_s = EVIDENCE_LASTS_S + truth.refresh_s + 20 * truth.round_trip_s
        for port in ports:
            if truth.clock.now_s() - self._good_s.get(port, -math.inf) > lasts_s:
                self.violations.append(f"{name} was told to select {port.name}, which has no good signal")

    def verdict(self):
        """Call it once all troubles are over, and the loop has had time."""
        for plan in self.lab.plans:
            self._check_outages(plan)
        self._check_objects()
        for plan in self.truth.plans if not self.truth.wiped else ():
            self._check_selectors(plan)
        return self.violations

    def _check_outages(self, plan):
        truth, switches, hurt_until_s = self.truth, 0, -math.inf
        ports = {f"{port.device}/{port.name}" for pair in truth.ports(plan.name) for port in pair}
        # A swing begins on a reading, and the path may have recovered since that was measured.
        swing_lag_s = 3 + 2 * truth.refresh_s + 20 * truth.round_trip_s if plan.ports == 1 else 0
        for start_s, end_s in self.lab.witness.outages(plan.name):
            _, *both_ways = [route for route in truth.routes[plan.name] if route[0] <= start_s + 1e-3][-1]
            places = ports.union(*both_ways)
            if any(one.places & places and one.began_s - 1e-3 <= start_s <= one.ended_s for one in truth.faults):
                hurt_until_s = end_s or math.inf
            elif self.was_unused(plan, start_s) or self._was_hit_while_switching(plan, start_s):
                switches += 1
            elif plan.ports == 2 or not (plan.name in truth.accepted_outages or start_s <= hurt_until_s + swing_lag_s):
                switches += 1
                if start_s < hurt_until_s + truth.commit_s and truth.commit_s:
                    continue  # The edit was sent while the service was down, and a slow device was still committing it.
                if (end_s or math.inf) - start_s > SWITCH_S + self._force_in_the_dark_s(plan, start_s):
                    self.violations.append(f"{plan.name} was healthy, and lost traffic from {start_s} to {end_s}")
        # There and back again, at each end.
        if switches > 4 * (truth.requests[plan.name] + len(truth.faults)) + 2 * len(truth.forces):
            self.violations.append(f"{plan.name} was switched {switches} times")

    def was_unused(self, plan, start_s):
        """Only an IP link can lose its light and no traffic."""
        return False

    def _was_hit_while_switching(self, plan, start_s):
        """Whether the path that a selector was turning to failed in those very milliseconds."""
        later = (route[1:] for route in self.truth.routes[plan.name] if route[0] > start_s)
        places = set().union(*next(later, ()))
        return plan.ports == 2 and any(
            one.places & places and start_s - 1e-3 <= one.began_s <= start_s + SWITCH_S for one in self.truth.faults
        )

    def _force_in_the_dark_s(self, plan, start_s):
        """A path that fails while a force is on its way to a slow switch is still taken, until the lift."""
        writing_s = 10 * self.truth.round_trip_s
        is_forced = any(one.device.startswith("OPS") for one in self.truth.selectors(plan.name))
        return writing_s * (is_forced and any(0 <= start_s - one.began_s <= writing_s for one in self.truth.faults))

    def _check_objects(self):
        truth, needless = self.truth, set()
        for plan in truth.plans:
            if plan.adopt and plan.standby == "dark" and plan.ports == 2:
                active = {selector.active for selector in truth.selectors(plan.name)}
                needless |= {port for pair in truth.ports(plan.name) for port in pair} - active
        # With an operator's command standing, a device wiped or a path half deleted, waiting for a person is right.
        is_tidy = not (truth.forces or truth.wiped or truth.rebuilt)
        self.violations += [
            f"{port.name} was left lit on {port.device}"
            for port in needless - truth.relit
            if is_tidy and port.frequency_mhz
        ]
        for name, device in self.lab.devices.items():
            if name not in truth.wiped:
                for found in {found for there, found in self.foreign if there == name} - objects_on(device).keys():
                    self.violations.append(f"{found} on {name} was not Forelight's to remove")
            for found, laser in truth.lasers_through(device).items() if is_tidy else ():
                if (name, found) not in self.foreign and (laser is None or laser in needless):
                    self.violations.append(f"{found} was left behind on {name}")

    def _check_selectors(self, plan):
        selectors = self.truth.selectors(plan.name)
        for selector in selectors:
            if selector in self.truth.forces and selector.command != "force":
                self.violations.append(f"the operator's Force at {selector.device} was overridden")
            if selector.command and self.truth.forces.isdisjoint(selectors):
                self.violations.append(f"a command was left standing at {selector.device}")
