"""Planned work in a seeded run, and what it promises. It draws from dice of its own, so the rest of a story stays."""

import math
import random
from contextlib import suppress
from datetime import UTC, datetime

from chaos.promises import AUDIT_S
from chaos.truth import Episode
from chaos.world import plan_name
from forelight.emulator.faults import FibreCut
from forelight.errors import ForelightError

SHARE_OF_SEEDS = 0.12
PATIENCE_S = 150
"""For the services to come home, once all faults are mended. Longer waits follow failed moves, and are not sat out."""


class Windows:
    def __init__(self, run, seed):
        self._run, self._world, self._truth = run, run.world, run.truth
        self._chance, self._clock = random.Random(f"window {seed}"), run.clock
        self._name = self._link = self._closure = None
        self._ended_s, self._violations = math.inf, []
        self._world.listeners.append(self._on_event)
        if self._chance.random() < SHARE_OF_SEEDS:
            run._later(self._chance.uniform(0, 25) * run._scale, self.add_a_window)

    def add_a_window(self):
        chance, scale, truth = self._chance, self._run._scale, self._truth
        self._link = chance.choice(truth.routes[chance.choice(truth.plans).name][-1][1])
        starts_in_s, lasts_s = chance.choice([0, 30]) * scale, chance.choice([10, 40]) * scale
        start_s, accept_outage = self._world.loop.clock.now_s() + starts_in_s, chance.random() < 0.3
        start, end = (datetime.fromtimestamp(time_s, UTC) for time_s in (start_s, start_s + lasts_s))
        with suppress(ForelightError):
            times = start, chance.choice([end, None])
            work = self._world.control.add_maintenance((self._link,), "planner", *times, accept_outage=accept_outage)
            self._name, self._closure = work.name, Episode("window", frozenset([self._link]), self._clock.now_s())
            truth.closures.append(self._closure)
            truth.accepted_outages |= {plan.name for plan in truth.plans if accept_outage}
            self._run._later(starts_in_s + lasts_s, self.end_the_window)
            if chance.random() < 0.6:
                self._run._later(starts_in_s + chance.uniform(0, lasts_s), self.cut_the_fibre)

    def cut_the_fibre(self):
        """The crew waits for nobody, and may overrun."""
        self._run.lab.inject(
            FibreCut(place=self._link, for_s=(for_s := self._chance.choice([5, 30]) * self._run._scale))
        )
        self._run._later(for_s, self._truth.fault("planned cut", self._link))

    def end_the_window(self):
        with suppress(ForelightError):
            if not self._work().window.is_over(self._world.loop.clock.now_s()):
                self._world.control.cancel_maintenance(self._name, "planner")
            self._ended_s = self._clock.now_s()
        if self._ended_s == math.inf:
            self._run._later(5, self.end_the_window)

    def is_at_rest(self):
        truth = self._truth
        calm_since_s = max(self._ended_s, truth.last_change_s([*truth.faults, *truth.troubles]))
        return (
            not self._name
            or self._work().finished
            or self._clock.now_s() > calm_since_s + PATIENCE_S * self._run._scale
        )

    def verdict(self):
        """Call it before the others: it tells them which moves the window stands for."""
        if not self._name:
            return []
        truth, work = self._truth, self._work()
        for plan in truth.plans:
            # Out and back, and again for each mishap that may have undone a move.
            truth.requests[plan.name] += 2 * (1 + len(truth.faults) + len(truth.troubles))
        if not (work.finished or work.message):
            self._violations.append(f"the window is {work.status.phase}, and does not say why")
        if work.status.awaited and not (truth.wiped or truth.standing(truth.troubles) or self._run.promises.violations):
            self._violations.append(f"the window still waits for a whole fibre: {work.message}")
        homes = {service.name: service.route for service in truth.lab.config().services}
        for one in work.status.displaced if work.finished and not (truth.forces or truth.wiped) else ():
            moved_s, route, _ = truth.routes[name := plan_name(one.service)][-1]
            if (
                name not in truth.rebuilt
                and route != homes[name]
                and one.service not in work.message
                and moved_s < self._closure.ended_s
            ):
                self._violations.append(f"{one.service} was left on {route}, and the window does not say so")
        return self._violations

    def _work(self):
        return self._world.control.maintenance(self._name)

    def _on_event(self, event):
        if event["event"] in ("maintenance.done", "maintenance.cancelled"):
            self._closure.ended_s = self._clock.now_s()
        elif event["event"] in ("maintenance.clear", "maintenance.not-clear"):
            truth, now_s = self._truth, self._clock.now_s()
            unknown = truth.unseen.union(*(one.places for one in truth.standing(truth.unowed)))
            left = unknown.union(map(plan_name, event.get("left", ())))
            for plan in (plan for plan in truth.plans if plan.name not in left):
                moved_s, there, back = truth.routes[plan.name][-1]
                # A selector may have acted by itself since it was last read.
                is_fresh = (truth.faults or truth.forces) and now_s < moved_s + AUDIT_S + truth.lag_s + truth.poll_s
                if self._link in (*there, *back) and truth.lab.witness.is_up(plan.name) and not is_fresh:
                    self._violations.append(f"{plan.name} ran over {self._link} at {now_s}, and was said to be off it")
