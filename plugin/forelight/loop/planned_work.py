"""The loop's task for planned work. It keeps the windows, closes their places, and carries out their next steps."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from forelight.errors import WritesStoppedError, describe_failure
from forelight.events import EventStream
from forelight.maintenance.places import known_spans
from forelight.maintenance.plan import Sketch, make_plan
from forelight.maintenance.progress import CLEARING, WATCHED, Progress, Step
from forelight.network.routes import Router
from forelight.restoration.guards import Situation
from forelight.restoration.record import FORELIGHT
from forelight.restoration.run import Run
from forelight.restoration.saving import Write
from forelight.restoration.window import Maintenance, Plan, Stage, Window, WindowStatus, time_text
from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner

REVIEW_S = 5.0
IDLE_S = 300.0
PAST_EDGE_S = 0.001
"""So that rounding cannot wake it just before a window's edge."""
PLANS_IN_THE_TIME_LEFT = 20
"""A window that is weeks away is planned again seldom, and one that is near every `IDLE_S`."""


class PlannedWork:
    def __init__(
        self,
        progress: Progress,
        router: Router,
        owner: Owner,
        events: EventStream,
        situation: Callable[[], Situation],
        wake: Callable[[Run], None],
    ) -> None:
        self.view: Sequence[Maintenance] = ()
        """For other threads."""
        self.open_spans: frozenset[str] = frozenset()
        self.booked_spans: frozenset[str] = frozenset()
        """They are being cleared, or have not been verified since the work."""
        self._progress, self._router, self._owner, self._events = progress, router, owner, events
        self._records, self._plant, self._clock = progress.records, progress.plant, owner.clock
        self._situation, self._wake = situation, wake
        self._works: dict[str, Maintenance] = {}
        self._expected: dict[str, str] = {}
        self._saved_for: dict[str, Window] = {}
        self._plans: dict[str, Plan] = {}
        self._plan_again_s: dict[str, float] = {}
        self._reported_left: dict[str, set[str]] = {}
        self._plant.on_change(self._start_afresh)

    async def follow_store(self) -> None:
        """The leader knows the statuses better than a read that began before its last save."""
        was_leading = self._records.leading
        if not was_leading:
            await self._records.saver.all_ended()
        stored, before = await self._owner.call(None, self._records.store.windows), self._works
        own = before if was_leading and self._records.leading else {}
        self._works = {
            one.name: one.model_copy(update={"status": own[one.name].status}) if one.name in own else one
            for one in stored
        }
        if self._works != before:
            self._saved_for = {name: window for name, window in self._saved_for.items() if name in self._works}
            self._start_afresh()

    def wake(self) -> None:
        if self._works:
            self._owner.run("maintenance", self._review)

    def expecting(self, spans: Iterable[str]) -> str | None:
        """The window because of which alarms on these spans are no surprise."""
        if (name := next((self._expected[span] for span in sorted(spans) if span in self._expected), None)) is None:
            now = self._situation()
            name = "playbook" if now.quiet_window(frozenset(spans)) else None
        return name

    def _start_afresh(self) -> None:
        self._plan_again_s.clear()
        self._publish()
        self.wake()

    async def _review(self) -> float | None:
        began_s = self._clock.now_s()
        self._publish()
        for name in list(self._works):
            if self._records.leading and (work := self._works.get(name)) and self._is_live(work):
                try:
                    await self._advance(work)
                except WritesStoppedError:
                    raise
                except Exception as error:  # Trouble with one window must not leave the others uncleared.
                    self._events.emit("loop.error", began_s, "loop", job=name, reason=describe_failure(error))
        live, now_s = list(filter(self._is_live, self._works.values())), self._clock.now_s()
        if self._records.leading and any(map(self._needs_plan, live)):
            self._owner.run("maintenance plans", self._plan_all)
        edges_s = [edge_s for one in live for edge_s in (one.begin_s or 0, one.window.start_s, one.window.end_s)]
        period_s = IDLE_S if all(one.status.phase == Stage.SCHEDULED for one in live) else REVIEW_S
        waits_s = (max(edge_s - now_s, 0) + PAST_EDGE_S for edge_s in edges_s if edge_s > began_s)
        return min([period_s, *waits_s]) if live else None

    async def _advance(self, work: Maintenance) -> None:
        if plan := self._plans.pop(work.name, None):
            planned = work.model_copy(update={"status": work.status.model_copy(update={"plan": plan})})
        else:
            planned = work
        others = [one for one in self._works.values() if one is not work]
        step = self._progress.step(planned, others, self._situation())
        before, after = work.status, step.status
        # Who is to come home, and which spans are closed, must be stored before anything moves.
        if _footing(before) != _footing(after):
            step = step._replace(requests=())
            self.wake()
        self._carry_out(work, step)
        # A resource's conditions count only once they have been written for its latest edit.
        if after != before or self._saved_for.get(work.name) != work.window:
            changed, saver = work.model_copy(update={"status": after}), self._records.saver
            key = f"maintenance/{work.name}"
            saver.add(key, Write(partial(self._records.store.save_window_status, changed)))
            await saver.ended(key)
            if not self._records.leading or work.name not in self._works:
                return
            self._works[work.name] = self._works[work.name].model_copy(update={"status": after})
            self._saved_for[work.name] = work.window
            if after.plan is None:
                self._plan_again_s.pop(work.name, None)
            self._publish()
            self._announce(work, changed)
        self._report_left(self._works[work.name])

    def _carry_out(self, work: Maintenance, step: Step) -> None:
        for run in self._records.runs():
            is_unwanted = run.request.maintenance == work.name and run.request.goal != step.goal
            if is_unwanted and run.status.switched_s is None and not run.request.cancelled_by:
                self._records.amend(run, cancelled_by=FORELIGHT)
                self._wake(run)
        # The store announces each new request, which brings it to admission.
        for request in step.requests:
            self._records.create(request)

    async def _plan_all(self) -> None:
        for name in list(self._works):
            if (work := self._works.get(name)) and self._is_live(work) and self._needs_plan(work):
                now, others = self._situation(), list(self._works.values())
                now = now._replace(recent=list(self._records.view.recent))
                wait_s = max((work.window.start_s - now.now_s) / PLANS_IN_THE_TIME_LEFT, IDLE_S)
                self._plan_again_s[name] = now.now_s + wait_s
                sketch = Sketch(dict(self._records.services), self._records.reservations.copy())
                arguments = work, others, sketch, self._router, self._progress.health.copy(), now
                self._plans[name] = await self._owner.call(Urgency.POLL, make_plan, *arguments)
                self.wake()

    def _needs_plan(self, work: Maintenance) -> bool:
        is_open_to_change = work.status.phase == Stage.SCHEDULED or work.status.plan is None
        return is_open_to_change and self._clock.now_s() >= self._plan_again_s.get(work.name, -math.inf)

    def _is_live(self, work: Maintenance) -> bool:
        return not (work.finished and work.window.is_over(self._clock.now_s()))

    def _publish(self) -> None:
        now_s, opened, awaited, booked = self._clock.now_s(), dict[str, str](), dict[str, str](), set[str]()
        self.view = list(self._works.values())
        for work in filter(self._is_live, self.view):
            is_open, is_clearing = work.window.is_open(now_s), work.status.phase in CLEARING
            spans = known_spans(self._plant, work.window.places if is_open or is_clearing else ())
            opened |= dict.fromkeys(spans if is_open else (), work.name)
            has_just_ended = is_clearing and work.status.was_open and work.window.is_over(now_s)
            awaited |= dict.fromkeys(spans if has_just_ended else work.status.awaited, work.name)
            booked |= spans
        self.open_spans, self.booked_spans = frozenset(opened), frozenset(booked.union(awaited))
        self._expected = awaited | opened

    def _announce(self, before: Maintenance, work: Maintenance) -> None:
        old, new = before.status, work.status
        if new.plan and _troubles(new.plan) != (old.plan and _troubles(old.plan)):
            begin = time_text(work.begin_s or 0)
            stuck, conflicts = _troubles(new.plan)
            self._emit(work, "planned", services=len(new.plan.moves), begin=begin, stuck=stuck, conflicts=conflicts)
        for span, added_db in new.worse_db.items():
            if span not in old.worse_db:
                self._emit(work, "worse", span=span, added_db=added_db)
        if new.phase != old.phase:
            self._emit(work, new.phase, message=work.message or None)
        for span, why in new.awaited.items():
            if why != WATCHED and old.awaited.get(span, WATCHED) == WATCHED:
                self._emit(work, "waiting", span=span, reason=why)

    def _report_left(self, work: Maintenance) -> None:
        is_late = work.status.phase == Stage.CLEARING and work.window.is_open(self._clock.now_s())
        before, left = self._reported_left.pop(work.name, set()), set(work.status.left)
        if is_late:
            self._reported_left[work.name] = left
            if left - before:
                services = sorted(left & self._records.services.keys())
                self._emit(work, "not-clear", left=sorted(left), services=services, message=work.message)

    def _emit(self, work: Maintenance, what: str, **details: Any) -> None:
        self._events.emit(
            f"maintenance.{what}", self._clock.now_s(), work.name, places=list(work.window.places), **details
        )


def _footing(status: WindowStatus) -> tuple[object, ...]:
    return status.displaced, set(status.awaited), status.phase in CLEARING


def _troubles(plan: Plan) -> tuple[list[str], list[str]]:
    return [move.service for move in plan.moves if move.problem], list(plan.conflicts)
