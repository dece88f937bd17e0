"""Which lightpath a request should get. It reads the leader's memory, and touches no device."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Literal, Protocol

from forelight.network.lightpath import Lightpath, derived_name
from forelight.network.modes import Mode
from forelight.network.plant import Fibre, Plant
from forelight.network.routes import Choice, NoRouteError, Route, Router
from forelight.restoration.health import Health
from forelight.restoration.record import Request, Restoration, ServiceState, Status
from forelight.restoration.reservations import Holder, Reservations
from forelight.restoration.run import Run

THIN_MARGIN_DB = 0.5
"""One more channel in the amplifiers could be too much for a neighbour with less."""


def suspect_spans(plant: Plant, request: Request, old: Lightpath) -> frozenset[str]:
    """What the request wants its new path to avoid."""
    if request.goal == "revert":
        return plant.sharing_risk(plant.topology.spans_of(request.avoid or ()))
    return plant.sharing_risk(plant.topology.spans_of(old.route if request.avoid is None else request.avoid))


class Books(Protocol):
    """The records, or a copy of them on which moves are only tried out."""

    @property
    def services(self) -> Mapping[str, ServiceState]: ...

    @property
    def reservations(self) -> Reservations: ...

    def recent(self) -> list[Restoration]: ...


class Planner:
    def __init__(
        self, plant: Plant, router: Router, records: Books, health: Health, is_sound: Callable[[str], bool | None]
    ) -> None:
        self._is_sound = is_sound
        self._plant = plant
        self._router = router
        self._records = records
        self._health = health

    def propose(self, run: Run, closed_spans: frozenset[str], ignoring: Collection[Holder] = ()) -> None:
        """Fill in the old and the new path, or raise `NoRouteError`."""
        status, state = run.status, self._records.services[run.request.service]
        service = self._plant.services[state.name]
        status.old, status.new, status.expected_margin_db, status.last_resort = state.working, None, None, False
        swing: Literal["drain", "break-before-make"] = "drain" if service.moves_by_drain else "break-before-make"
        status.method = "make-before-break" if service.can_make_before_break else swing
        status.diversity = "risk-groups" if self._plant.risk_groups else "unknown"
        status.was_lit = state.standby is not None
        self._refuse_the_impossible(run, state)
        suspects = suspect_spans(self._plant, run.request, state.working)
        avoid_links = self._plant.links_of(suspects | closed_spans)
        if state.standby:
            status.new = self._lit_standby(run, state, state.standby, avoid_links)
            return
        is_rescue, refusal = run.request.trigger and self._health.is_down(state.working), None
        try:
            self._new_path(run, state, avoid_links, ignoring)
        except NoRouteError as error:
            refusal = error
        # With the traffic lost, a route that is only in doubt is worth a try: verification will judge it.
        if is_rescue and (refusal or run.new.route in self._failed_routes_s(state.name)):
            status.last_resort, faulty = True, {span for span in suspects if self._is_sound(span) is False}
            with suppress(NoRouteError):
                self._new_path(run, state, self._plant.links_of(faulty | closed_spans), ignoring)
        if refusal and status.new is None:
            raise refusal

    def has_route(self, run: Run, closed_spans: frozenset[str]) -> bool:
        """Whether a new request like this one would get a route."""
        trial = copy(run)
        trial.record = Restoration(name=run.name, request=run.request, status=Status(created_s=run.status.created_s))
        try:
            self.propose(trial, closed_spans)
        except NoRouteError:
            return False
        return True

    def _refuse_the_impossible(self, run: Run, state: ServiceState) -> None:
        if run.request.goal == "revert" and state.working.runs_like(state.home):
            raise NoRouteError("it is on its home route already")
        if run.request.goal == "revert" and run.request.automatic:
            suspects = self._health.suspect_spans & self._plant.spans(state.home)
            if faulty := [span for span in suspects if self._is_sound(span) is False]:
                raise NoRouteError(f"{min(faulty)}, on the home route, has not been repaired")
        if run.request.goal == "protect" and (state.standby or run.status.method != "make-before-break"):
            raise NoRouteError("it has no free line port for a standby")
        if run.status.method != "make-before-break" and not state.working.owned:
            raise NoRouteError("it has one line port, and its path is not adopted, so Forelight may not swing it")
        if run.status.method != "make-before-break" and run.request.trigger and run.request.trigger.cause == "laser":
            raise NoRouteError("a laser is failing, and the service has no other line port")
        for port in state.working.ports:
            if problem := self._health.unreachable.get(port.device):
                raise NoRouteError(problem)

    def _lit_standby(self, run: Run, state: ServiceState, standby: Lightpath, avoid_links: frozenset[str]) -> Lightpath:
        if shared := avoid_links.intersection(standby.route):
            raise NoRouteError(f"the lit standby also runs over {min(shared)}, and holds the spare line ports")
        if self._health.is_down(standby):
            raise NoRouteError("the lit standby is down, and holds the spare line ports")
        if run.request.goal == "revert" and standby.route != state.home.route:
            raise NoRouteError("the lit standby is not on the home route, and holds the spare line ports")
        return standby

    def _new_path(self, run: Run, state: ServiceState, avoid: frozenset[str], ignoring: Collection[Holder]) -> None:
        obstacles = self._unusable_links()
        while True:
            try:
                choice = self._choose(run, state, avoid.union(obstacles), ignoring)
            except NoRouteError as error:
                raise NoRouteError("; ".join([str(error), *sorted(set(obstacles.values()))[:3]])) from None
            margins_db = self._neighbour_margins_db(state.name, choice.route)
            if not (thin := self._links_with_thin_neighbours(choice, margins_db)):
                break
            obstacles |= thin
        status: Status = run.status
        status.expected_margin_db = round(choice.margin_db, 2)
        status.neighbour_margins_db = margins_db
        status.new = Lightpath(
            name=derived_name(state.name, run.name, status.created_s),
            service=state.name,
            route=choice.route,
            slots=choice.slots,
            ports=self._plant.other_ports(state.working),
            mode=self._plant.services[state.name].mode,
        )

    def _choose(self, run: Run, state: ServiceState, avoid: frozenset[str], ignoring: Collection[Holder]) -> Choice:
        mode = self._plant.mode_of(self._plant.services[state.name])
        if mode is None:
            raise NoRouteError("its transceiver mode is not known")
        ports, home, reservations = self._plant.other_ports(state.working), state.home, self._records.reservations
        if run.request.goal != "revert":
            return self._detour(run, state, mode, avoid, lambda fibre: reservations.taken(fibre, ignoring))
        if closed := avoid.intersection(home.route):
            raise NoRouteError(f"the home route runs over {min(closed)}")

        def taken(fibre: Fibre) -> int:
            # A survey of the ROADMs may still list the home path that has been removed since.
            others = [holder for holder in reservations.on(fibre) if holder.kind == "foreign"]
            held = reservations.taken(fibre, [Holder("home", state.name), *others, *ignoring])
            return held | reservations.taken(fibre, ignoring) & ~home.slots.mask

        return self._router.fit(home.route, ports, mode, taken, home.slots)

    def _detour(
        self, run: Run, state: ServiceState, mode: Mode, avoid: frozenset[str], taken: Callable[[Fibre], int]
    ) -> Choice:
        """Off all suspect spans if it can. Routes that have failed are tried last, and in turn."""
        failed_s = self._failed_routes_s(state.name)
        suspects = self._plant.links_of(self._health.suspect_spans) - avoid
        choose = partial(self._router.choose, self._plant.other_ports(state.working), mode, taken=taken)
        if not (failed_s or suspects or run.status.last_resort):
            return choose(avoid)

        def doubt(route: Route) -> tuple[float, ...] | None:
            is_same = run.status.last_resort and route == state.working.route
            if is_same and not self._is_dark_on_sound_fibre(state.working):
                return None
            return failed_s.get(route, 0), is_same, len(suspects.intersection(route))

        with suppress(NoRouteError):
            choice = choose(avoid | suspects, doubt=doubt)
            if choice.route not in failed_s and choice.route != state.working.route:
                return choice
        return choose(avoid, doubt=doubt)

    def _failed_routes_s(self, service: str) -> dict[Route, float]:
        past = (record.status for record in self._records.recent() if record.request.service == service)
        return {one.new.route: one.finished_s or 0 for one in past if one.failed and one.new}

    def _is_dark_on_sound_fibre(self, path: Lightpath) -> bool:
        """The fault is then in its ports or its levelling, and building it again on the same route may cure it."""
        is_dark = any(alarm.kind == "loss-of-signal" for alarm in self._health.alarms_on(path))
        return is_dark and all(map(self._is_sound, self._plant.spans(path)))

    def _unusable_links(self) -> dict[str, str]:
        unreachable, cut = (
            self._health.unreachable.copy(),
            {link: f"{span} is cut" for link, span in self._health.cut_spans.items()},
        )
        return cut | {
            link: problem for name, problem in unreachable.items() for link in self._plant.devices[name].degrees
        }

    def _links_with_thin_neighbours(self, choice: Choice, margins_db: dict[str, float]) -> dict[str, str]:
        return {
            link: f"{neighbour} has only {margin_db:.1f} dB of margin on {link}"
            for neighbour, margin_db in margins_db.items()
            if 0 <= margin_db < THIN_MARGIN_DB
            for link in choice.route
            if link in self._records.services[neighbour].working.route
        }

    def _neighbour_margins_db(self, service: str, route: Collection[str]) -> dict[str, float]:
        """Of the services that carry traffic on these links. One that is failing by itself is not ours to protect."""
        others = (name for name in self._records.reservations.services_on(route) if name != service)
        paths, links = [self._records.services[name].working for name in others], set(route)
        beside = (path for path in paths if not links.isdisjoint(path.route) and not self._health.alarms_on(path))
        return {name: round(margin_db, 2) for name, margin_db in self._health.margins_db(beside).items()}
