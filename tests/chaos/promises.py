"""The invariants of doing good: traffic comes back, every move has a cause, and the screens tell the truth.

The loop's rows are the claim under test. Everything that they are held against is the emulator's truth.
"""

import math
from itertools import pairwise

import networkx as nx

from chaos.judge import SWITCH_S

NOTICE_POLLS, NOTICE_S = 4, 10
"""For the persistence filter to confirm a failure."""
LOGIN_BACK_OFF_S = 30
VERIFY_S = 20
SPACING_S = 120
AUDIT_S = 10
"""How often the loop reads selectors that can act on their own."""
LOOK_AGAIN_S = 40
"""Between two looks at a service that someone else has changed."""
REQUESTS_A_MOVE = 60
FAULT_REMEMBERED_S = 900
MARGIN_DB = 3
"""That a route needs for the judge to call it whole. The loop plans with less."""


class Promises:
    def __init__(self, truth):
        self.truth, self.lab = truth, truth.lab
        self.violations = []
        self._all_clears = []
        self.owed = {}
        """Since when each service that is down could have been brought back, and how long that may take."""
        self._graph = nx.Graph([(link.a, link.z, {"name": name}) for name, link in self.lab.topology.links.items()])

    def look(self, rows):
        """`rows` are what `status` shows, or none while no loop runs."""
        truth, now_s = self.truth, self.truth.clock.now_s()
        changed_s = truth.last_change_s([*truth.faults, *truth.troubles, *truth.closures, *truth.unowed])
        for plan in truth.plans:
            outages = self.lab.witness.outages(plan.name)
            down_since_s = outages[-1].start_s if outages and outages[-1].end_s is None else None
            if plan.name in rows and not truth.wiped:
                self._check_shown(plan, rows[plan.name], down_since_s, now_s)
            if down_since_s is None or not self._may_be_restored(plan):
                self.owed.pop(plan.name, None)
                continue
            since_s = max(down_since_s, changed_s)
            if self.owed.get(plan.name, (None,))[0] != since_s or now_s == since_s:
                self.owed[plan.name] = since_s, self._time_allowed_s(plan, since_s)
            if (allowed_s := self.owed[plan.name][1]) is None:
                del self.owed[plan.name]
            elif now_s > since_s + allowed_s:
                self.violations.append(f"{plan.name} was left down beside a free route from {since_s} to {now_s}")

    def verdict(self):
        for name, down_since_s, shown_s in self._all_clears:
            # A selector that has taken a good path needs a few milliseconds more, which no reading shows.
            end_s = dict(self.lab.witness.outages(name))[down_since_s]
            if end_s is None or end_s > shown_s + SWITCH_S:
                self.violations.append(f"{name} was down from {down_since_s}, and shown as healthy at {shown_s}")
        for plan in self.truth.plans:
            for direction in (1, 2):
                self._check_causes(plan, direction)
        return self.violations

    def _may_be_restored(self, plan):
        truth, selectors = self.truth, self.truth.selectors(plan.name)
        # A lit standby, and a path that is not adopted, keep their line ports.
        has_ports = plan.standby == "dark" and (plan.adopt or (plan.ports == 2 and len(truth.routes[plan.name]) == 1))
        active = {selector.active for selector in selectors}
        has_ports &= all(port in active or not port.lock_faults for pair in truth.ports(plan.name) for port in pair)
        has_ports &= all(active.issuperset(truth.kept_lit.intersection(pair)) for pair in truth.ports(plan.name))
        is_left_to_a_person = bool(truth.wiped or plan.name in truth.cancelled or truth.forces.intersection(selectors))
        is_left_to_a_person |= any(plan.name in one.places for one in truth.standing(truth.unowed))
        is_left_to_a_person |= plan.name in truth.crossed
        is_hindered = any(one.kind != "dead ROADM" or plan.ports == 1 for one in truth.standing(truth.troubles))
        # Someone else's path cannot be followed through a dead ROADM, and so looks like work that is half done.
        if plan.name in truth.unseen:
            is_hindered |= not self._dead_sites().isdisjoint(truth.built_over.get(plan.name, ()))
        return has_ports and not (is_left_to_a_person or is_hindered)

    def _dead_sites(self):
        return {name.removeprefix("ROADM-") for one in self.truth.standing(self.truth.troubles) for name in one.places}

    def _time_allowed_s(self, plan, since_s):
        """One set-up time and the allowance that docs/guarantees.md states. None without a whole route."""
        truth, topology = self.truth, self.lab.topology
        faulty = {place for one in truth.standing([*truth.faults, *truth.closures]) for place in one.places}
        for other in (other for other in truth.plans if other is not plan and self.lab.witness.is_up(other.name)):
            # A neighbour that still works on a faulty route may have no margin for one more channel.
            if faulty.intersection(its_route := truth.routes[other.name][-1][1]):
                faulty = faulty.union(its_route)
        dead = self._dead_sites()
        _, *last_routes = truth.routes[plan.name][-1]
        whole, spoilt = [], []
        for sites in nx.all_simple_paths(self._graph, plan.a, plan.z):
            route = tuple(self._graph.edges[hop]["name"] for hop in pairwise(sites))
            if dead.isdisjoint(sites) and route not in (last_routes[0], last_routes[1][::-1]):
                is_whole = faulty.isdisjoint(route) and topology.osnr_db(route) >= 17 + MARGIN_DB
                (whole if is_whole else spoilt).append(route)
        if not whole:
            return None
        hops = max(map(len, [*whole, *spoilt, *last_routes]))
        measuring_s = 3 * truth.refresh_s
        set_up_s = truth.waits.set_up_s(hops) + measuring_s + truth.lag_s + REQUESTS_A_MOVE * truth.round_trip_s
        # A service with one line port takes the old path down first, and builds it again after a failed try.
        removal_s, paths_built = hops * truth.waits.hop_s, 1 if plan.ports == 2 else 2
        failed_try_s = paths_built * (set_up_s + removal_s) + 2 * (VERIFY_S + measuring_s) + SPACING_S
        was_busy = truth.writes_s and truth.writes_s[0] <= since_s
        noticing_s = (
            NOTICE_POLLS * (truth.poll_s + truth.refresh_s) + NOTICE_S + LOGIN_BACK_OFF_S * bool(truth.troubles)
        )
        noticing_s += (truth.settling_in_s() + 2 * LOOK_AGAIN_S) * (plan.name in truth.rebuilt)
        return set_up_s + noticing_s + removal_s * (plan.ports == 1) + (len(spoilt) + bool(was_busy)) * failed_try_s

    def _check_shown(self, plan, row, down_since_s, now_s):
        truth = self.truth
        polls_s = 3 * max(truth.poll_s, 1) + 3 * truth.refresh_s + 10 * truth.round_trip_s
        selectors_s = AUDIT_S + truth.lag_s
        if down_since_s is not None:
            # A picture that cannot be saved stands for three more polls. A Force shows only in the selector.
            is_unsaved = any(one.kind == "full disk" and one.ended_s > down_since_s for one in truth.troubles)
            allowed_s = polls_s * (1 + is_unsaved) + selectors_s * bool(truth.forces) + 1
            is_clear = row["state"] == "healthy" or (
                row["state"] != "down" and (row["margin_db"] or 0) > 0 and not row["alarms"]
            )
            if is_clear and now_s > max(down_since_s, self._started_on_frozen_s(plan)) + allowed_s:
                self._all_clears.append((plan.name, down_since_s, now_s))
            return
        moved_s, there, back = truth.routes[plan.name][-1]
        hindrances = [one for one in truth.troubles if one.kind != "pause"]
        hindrances += [one for one in truth.unowed if plan.name in one.places]
        # While it was down it ran nowhere, so coming back counts as a move.
        moved_s = max([moved_s, *(outage.end_s for outage in self.lab.witness.outages(plan.name)[-1:])])
        known_s = max(moved_s, truth.last_change_s(hindrances) + LOGIN_BACK_OFF_S) + polls_s + selectors_s
        is_known = now_s > known_s and not truth.standing(hindrances) and plan.name not in truth.unseen
        if there == back[::-1] != tuple(row["route"]) and is_known:
            self.violations.append(f"{plan.name} ran over {there}, and was shown on {row['route']} at {now_s}")

    def _started_on_frozen_s(self, plan):
        """A new process has no earlier reading by which to tell that a device's first ones are frozen."""
        troubles, devices = self.truth.troubles, {end.device for end in self.truth.ends[plan.name]}
        starts_s = [one.ended_s for one in troubles if one.kind == "no loop" and one.ended_s < math.inf]
        starts_s += [one.began_s for one in troubles if one.kind == "two leaders"]
        frozen = [one for one in troubles if one.kind == "frozen" and one.places & devices]
        return max((at_s for at_s in starts_s for one in frozen if one.began_s <= at_s <= one.ended_s), default=0)

    def _check_causes(self, plan, direction):
        """A move follows a fault on the path that it leaves or a person's request, or takes the last move back."""
        truth = self.truth
        ports = {f"{port.device}/{port.name}" for pair in truth.ports(plan.name) for port in pair}
        requests, left, route, since_s = truth.requests[plan.name] + len(truth.forces), None, None, -math.inf
        was_requested = False
        for moved in truth.routes[plan.name]:
            if route is not None and moved[direction] != route:
                faults = (
                    one
                    for one in truth.faults
                    if since_s - FAULT_REMEMBERED_S <= one.ended_s and one.began_s <= moved[0] + 1e-3
                )
                is_return = moved[direction] == left
                has_fault = any(one.places & ports.union(route) for one in faults)
                # A fault may undo a move that was asked for while it is still under way.
                requests += is_return and has_fault and was_requested
                if was_requested := not (is_return or has_fault):
                    requests -= 1
                    if requests < 0:
                        self.violations.append(f"{plan.name} left {route} without cause at {moved[0]}")
                left, since_s = None if is_return else route, moved[0]
            route = moved[direction]
