"""Planned work, as an operator asks for it. The loop does the work; this plans it and writes the windows."""

from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from forelight.config import Config
from forelight.control.maintenance import Imported, Selected, Selection
from forelight.control.moves import Preview, preview
from forelight.errors import InputError
from forelight.loop.horizons import SET_UPS_CONSIDERED
from forelight.maintenance.circuits import Circuits, take_notice
from forelight.maintenance.notices import read_notices
from forelight.maintenance.places import spans_at
from forelight.maintenance.plan import Sketch, make_plan
from forelight.maintenance.trials import try_out
from forelight.network.lightpath import derived_name
from forelight.network.plant import Plant
from forelight.network.routes import Router
from forelight.playbooks.schema import load_playbook
from forelight.restoration.guards import Situation
from forelight.restoration.health import Health
from forelight.restoration.planning import Planner
from forelight.restoration.record import Request
from forelight.restoration.reservations import Holder, Reservations
from forelight.restoration.roster import match
from forelight.restoration.store import Store
from forelight.restoration.window import Maintenance, Window, WindowStatus, time_text
from forelight.schema import validating


class Diary:
    def __init__(self, config: Config, plant: Plant, store: Store, now_s: float) -> None:
        self._config, self._plant, self._store, self._now_s = config, plant, store, now_s

    def draft(self, **fields: Any) -> Maintenance:
        """A window with its plan. Nothing is stored."""
        fields["start"] = fields["start"] or datetime.fromtimestamp(int(self._now_s), UTC)
        with validating():
            window = Window.model_validate(fields)
        if window.end_s <= self._now_s:
            raise InputError(f"the window is in the past: it is {time_text(self._now_s)} now")
        for place in window.places:
            spans_at(self._plant, place)
        stored = self._store.windows()
        name = derived_name(window.places[0], window.places, window.start_s, window.end_s)
        while any(one.name == name and (one.finished or one.window.cancelled_by) for one in stored):
            name = derived_name(window.places[0], name)
        return self._planned(Maintenance(name=name, window=window), stored)

    def add(self, work: Maintenance, force: bool) -> Maintenance:
        """Adding the same window again only changes its settings."""
        if work.status.plan and work.status.plan.conflicts and not force:
            raise InputError(f"{'; '.join(work.status.plan.conflicts[:5])}. Choose other times, or force it")
        self._store.put_window(work.name, work.window)
        return work

    def take_notices(self, calendar: str, by: str) -> list[Imported]:
        announcements, circuits = read_notices(calendar), Circuits(self._plant, self._config.circuits)
        before = {one.name: one for one in self._store.windows()}
        works, uids, results = before.copy(), {one.notice.uid for one in announcements}, []
        for one in announcements:
            results.append((one.notice, taken := take_notice(one, circuits, works.values(), uids, by, self._now_s)))
            works |= {taken.work.name: taken.work} if taken.work else {}
        for name, work in works.items():
            if name not in before or work.window != before[name].window:
                self._store.put_window(name, work.window)
        rows: list[Imported] = []
        for notice, (outcome, work_taken, unknown) in results:
            if work_taken and outcome in ("added", "updated"):
                work_taken = self._planned(work_taken, list(works.values()))
            rows.append(
                {
                    "notice": f"{notice.provider} {notice.id}",
                    "outcome": outcome,
                    "unknown_circuits": list(unknown),
                    "maintenance": work_taken,
                }
            )
        return rows

    def select(self, place: str | None) -> Selection:
        plant = self._plant
        spans = spans_at(plant, place) if place else None
        rows: list[Selected] = [
            {
                "service": state.name,
                "runs_there": spans is None or not spans.isdisjoint(plant.spans(state.working)),
                "home_is_there": spans is None or not spans.isdisjoint(plant.spans(state.home)),
                "at_home": state.working.runs_like(state.home),
                "adoptable": not all(path.owned for path in state.lit),
                "releasable": any(path.owned for path in state.lit),
            }
            for state in sorted(self._sketch.services.values(), key=lambda one: -plant.services[one.name].priority)
        ]
        return {"spans": sorted(spans or ()), "services": rows}

    def preview(self, request: Request) -> Preview:
        """From the records alone. A running loop also knows the readings, and other people's channels."""
        config, plant, sketch = self._config, self._plant, self._sketch
        guards = load_playbook(config.playbook).guards
        now = Situation(plant, guards, config.autonomy, self._store.pause(), self._now_s, (), waits=config.waits)
        planner = Planner(plant, self._router, sketch, Health(plant), lambda span: None)
        return preview(sketch.services[request.service], try_out(request, planner, now))

    @cached_property
    def _sketch(self) -> Sketch:
        states, reservations = match(self._plant, self._store.services()).services, Reservations(self._plant)
        for name, state in states.items():
            reservations.hold(Holder("service", name), state.reserved)
        return Sketch(states, reservations)

    @cached_property
    def _router(self) -> Router:
        return Router(self._plant, self._config.restoration.min_margin_db)

    def _planned(self, work: Maintenance, others: list[Maintenance]) -> Maintenance:
        config, plant, history = self._config, self._plant, self._store.latest(SET_UPS_CONSIDERED)
        guards = load_playbook(config.playbook).guards
        now = Situation(plant, guards, config.autonomy, None, self._now_s, history, waits=config.waits)
        sketch = self._sketch._replace(reservations=self._sketch.reservations.copy())
        plan = make_plan(work, others, sketch, self._router, Health(plant), now)
        if plan.moves and work.window.start_s - plan.lead_s < self._now_s:
            late = f"the moves begin at once, and may take until {time_text(self._now_s + plan.lead_s)}"
            plan = plan.model_copy(update={"notes": (*plan.notes, late)})
        return work.model_copy(update={"status": WindowStatus(plan=plan)})
