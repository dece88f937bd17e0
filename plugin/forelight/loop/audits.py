"""The loop's background work: learning what is on the devices, tidying up, and the moves that no alarm asks for."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import filterfalse

from forelight.drivers.context import Context
from forelight.errors import DeviceError, WritesStoppedError
from forelight.network.inventory import Device, Service
from forelight.network.lightpath import Lightpath
from forelight.restoration.guards import Situation
from forelight.restoration.health import DARK, Health
from forelight.restoration.record import FORELIGHT, Goal, Request, ServiceState
from forelight.restoration.records import Records
from forelight.restoration.reservations import Holder
from forelight.restoration.roles import Drivers, Position, Work
from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner

ROUND_S = 10.0
SURVEY_S = 300.0
ASK_AGAIN_S = 600.0
UNDRAIN_AGAIN_S = 60.0
AUDITS_AT_ONCE = 16


class Audits:
    def __init__(self, context: Context, owner: Owner, records: Records, drivers: Drivers, health: Health) -> None:
        self.on_selection: Callable[[], None] = lambda: None
        self.look_for_people: Callable[[str], Awaitable[None]] | None = None
        self._plant, self._events, self._clock = context.plant, context.events, owner.clock
        self._owner, self._records, self._drivers, self._health = owner, records, drivers, health
        self._removals: dict[str, tuple[int, float]] = {}
        self._asked_s: dict[tuple[str, Goal], float] = {}
        self._queues: tuple[dict[str, None], ...] = ({}, {})
        """The services that are due for an audit: the urgent ones, and then the rest."""
        self._surveyed: dict[str, Device] = {}
        self.removal_problems: dict[str, str] = {}
        """By lightpath: why a leftover is still there."""

    def survey(self) -> None:
        """Learn which slots other people's channels use."""
        self._surveyed.clear()
        for roadm in self._plant.roadm_at.values():
            self._owner.run(("survey", roadm.name), partial(self._survey, roadm.name))

    def follow_plant(self) -> None:
        for roadm in (one for one in self._plant.roadm_at.values() if self._surveyed.get(one.name) is not one):
            self._owner.run(("survey", roadm.name), partial(self._survey, roadm.name))

    def round(self, now: Situation) -> None:
        frozen, runs = self._plant.topology.spans_of(now.guards.frozen), self._records.runs()
        busy, joined = {run.request.service for run in runs}, {run.request.service for run in runs if run.status.joined}
        swung = {run.request.service: run.new for run in runs if run.has_swung}
        for name, state in self._records.services.items():
            service = self._plant.services[name]
            if state.intervention:
                busy.add(name)
            for leftover in () if state.intervention else filterfalse(partial(self._is_in_use, state), state.leftovers):
                if now.autonomy_of(service) != "observe" and not (now.pause or frozen & self._plant.spans(leftover)):
                    self._owner.run(("leftover", name, leftover.name), partial(self._remove, leftover))
            if name in swung:
                self._show(state, (swung[name],))
            elif (is_pressing := state.standby or name in joined or _has_switch(service)) or (
                service.adopt and not state.working.owned
            ):
                # A selector may have acted, and a service with one line port cannot move until it is adopted.
                self._queues[0 if is_pressing or len(service.a.ports) == 1 else 1][name] = None
            elif self._health.selected.pop(name, None):
                self.on_selection()
            if name not in busy and state.drain and service.is_ip_link:
                if not self._health.threat_to(state.working):
                    self._ask(state, "undrain", now.now_s, UNDRAIN_AGAIN_S)
                elif service in self._plant.held_back:  # A person may have put its metrics back.
                    self._ask(state, "undrain", now.now_s)
            elif name not in busy and state.revert_at_s is not None and now.now_s >= state.revert_at_s:
                self._ask(state, "revert", now.now_s)
            elif name not in busy and service.keep_standby_lit and state.standby is None:
                self._ask(state, "protect", now.now_s)
        for name, state in list(self._records.departed.items()):
            if state.retired_by and not state.leftovers:
                self._records.retire(name)
            for leftover in state.leftovers if state.retired_by and not now.pause else ():
                if not (self._plant.lack_of(leftover) or frozen & self._plant.spans(leftover)):
                    self._owner.run(("leftover", name, leftover.name), partial(self._remove, leftover))
        for lane in range(min(sum(map(len, self._queues)), AUDITS_AT_ONCE)):
            self._owner.run(("audits", lane), self._audit_all)

    def _is_in_use(self, state: ServiceState, leftover: Lightpath) -> bool:
        """A protection switch takes any path that has light, even one that was never finished."""
        selected = (path for path in self._health.carrying(state) if path.name == DARK)
        return any(path.ports == leftover.ports and self._health.has_light(path) for path in selected)

    def _ask(self, state: ServiceState, goal: Goal, now_s: float, again_s: float = ASK_AGAIN_S) -> None:
        if now_s >= self._asked_s.get((state.name, goal), -again_s) + again_s:
            self._asked_s[state.name, goal] = now_s
            self._records.create(Request(service=state.name, goal=goal, requested_by=FORELIGHT, automatic=True))

    async def _survey(self, roadm: str) -> float | None:
        if (device := self._plant.devices.get(roadm)) is None:
            self._records.reservations.hold_masks(Holder("foreign", roadm), {})
            return None
        urgency = Urgency.AUDIT if roadm in self._surveyed else Urgency.POLL
        try:
            masks = await self._owner.call(urgency, self._drivers.paths.foreign_spectrum, roadm)
        except DeviceError:
            return ROUND_S
        self._surveyed[roadm] = device
        self._health.surveyed |= {roadm}
        self._records.reservations.hold_masks(Holder("foreign", roadm), masks)
        return SURVEY_S

    async def _remove(self, leftover: Lightpath) -> float | None:
        if leftover.ownership == "adopted" and self.look_for_people:
            # It bears no mark of ours, so a path that someone has built in its place would be taken for it.
            await self.look_for_people(leftover.service)
        await self._records.saver.ended(leftover.service)
        state, problems = self._records.state_of(leftover.service), self.removal_problems
        stage, not_before_s = self._removals.pop(leftover.name, (0, 0.0))
        if not (state and leftover in state.leftovers and (state.retired_by or state.name in self._records.services)):
            problems.pop(leftover.name, None)
            return None
        if state.intervention and not state.retired_by:
            return None
        wait_s: float | None = not_before_s - self._clock.now_s()
        try:
            if not_before_s - self._clock.now_s() <= 1e-6:
                work, stage = Work(leftover, stage, other=None if state.retired_by else state.working), stage + 1
                wait_s = (await self._owner.call(Urgency.POLL, self._drivers.paths.remove, work)).wait_s
            if wait_s is not None:
                self._removals[leftover.name] = (stage, self._clock.now_s() + wait_s)
                return wait_s
            self._records.set_leftover(leftover, is_left=False)
            self._events.emit("service.cleaned", self._clock.now_s(), state.name, route=list(leftover.route))
            problems.pop(leftover.name, None)
        except (DeviceError, WritesStoppedError) as error:
            problems[leftover.name] = str(error)  # The next round decides whether to try again.
        return None

    async def _audit_all(self) -> None:
        while (queue := next(filter(None, self._queues), None)) and self._records.leading:
            del queue[name := next(iter(queue))]
            with suppress(DeviceError):
                if (service := self._plant.services.get(name)) and self._answers(service):
                    await self._audit(service, self._records.services[name])

    def _answers(self, service: Service) -> bool:
        """Hung devices would soon hold up all audits."""
        devices = [name for end in service.ends for name in (end.device, end.selector_device)]
        return self._health.unreachable.keys().isdisjoint(devices)

    async def _audit(self, service: Service, state: ServiceState) -> None:
        """The devices are the truth: selectors switch by themselves, and people remove paths."""
        working, standby = state.working, state.standby
        if await self._selected(service, state) == (standby,) and standby:
            working, standby = standby, working
        elif standby and not standby.owned and (found := await self._found(standby)):
            standby = standby if {one.device for one in found.objects} & {one.device for one in standby.ports} else None
        if service.adopt and not state.intervention:
            working = await self._found(working) or working
            standby = standby and (await self._found(standby) or standby)
        runs = (run for run in self._records.runs() if run.request.service == state.name)
        if self._records.services.get(state.name) is state and not any(
            run.status.started_s and run.status.new for run in runs
        ):
            self._records.change_service(state.name, working=working, standby=standby)

    async def _found(self, path: Lightpath) -> Lightpath | None:
        """A path that is not ours yet, as it would be if adopted. None if that cannot be read now."""
        if path.owned or self._plant.lack_of(path) or not all(map(self._plant.is_managed, path.route)):
            return None
        if any(hop.device in self._health.unreachable for hop in self._plant.crossings(path)):
            return None
        return path.adopted(await self._owner.call(Urgency.AUDIT, self._drivers.paths.find, path))

    async def _selected(self, service: Service, state: ServiceState) -> tuple[Lightpath, ...]:
        """The paths that its selectors are on. The picture shows them, even while the record may not be changed."""
        moves = (run for run in self._records.runs() if run.request.service == state.name and run.status.joined)
        other = state.standby or next((run.new for run in moves if run.new.ports != state.working.ports), None)
        if other is None and _has_switch(service):
            other = state.working.model_copy(update={"name": DARK, "ports": self._plant.other_ports(state.working)})
        selected: tuple[Lightpath, ...] = (state.working,)
        if other:
            ends = await self._owner.call(Urgency.AUDIT, self._drivers.selector.read, service)
            self._health.selectors_read_s[state.name] = self._clock.now_s()
            self._health.active_ports[state.name] = [end.active for end in ends]
            paths = (state.working, other)
            selected = tuple(path for path in paths if any(map(Position.carries, ends, path.ports))) or selected
        if (now := self._records.services.get(state.name)) and now.working is state.working:
            self._show(state, selected)
        return selected

    def _show(self, state: ServiceState, selected: tuple[Lightpath, ...]) -> None:
        if selected != self._health.carrying(state):
            self._health.selected[state.name] = state.working.name, selected
            self.on_selection()


def _has_switch(service: Service) -> bool:
    """A protection switch can be forced onto a port that has no path."""
    return service.can_make_before_break and any(end.selector_device for end in service.ends)
