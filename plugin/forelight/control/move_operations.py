"""Operations that show, ask for and answer moves, and that stop all of them."""

import math
import sys
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from forelight.control.exports import MoveExport, export_move
from forelight.control.moves import Preview, choices, preview
from forelight.control.operation import ControlBase, Count, operation
from forelight.errors import ConflictError, ForelightError, InputError
from forelight.restoration import answers
from forelight.restoration.latency import percentiles
from forelight.restoration.record import Pause, Request, Restoration
from forelight.restoration.window import time_text
from forelight.schema import Name, validating

_RECENT = (10, 100, 1000, sys.maxsize)
_ANSWER_WITHIN_S = 5.0


class Latency(TypedDict):
    latest: str | None
    finished: int
    steps: list[dict[str, Any]]


class MoveOperations(ControlBase):
    def unfinished(self) -> list[Restoration]:
        return self.store.restorations(since_s=math.inf)

    @operation("GET")
    def restorations(self, count: Count = 20) -> list[dict[str, Any]]:
        """The latest restorations in brief, newest first."""
        return [record.summary() | choices(record) for record in reversed(self.store.latest(count))]

    @operation("GET")
    def restoration(self, name: Name) -> Restoration:
        """A restoration by its own name, or the latest of the service with this name."""
        if record := self.store.restoration(name):
            return record
        name = self.config.spelling_of(name)
        if name not in self.config.services_by_name:
            raise InputError(f"there is no restoration or service {name!r}")
        # Months of records take seconds to read, and the one that is wanted is mostly recent.
        recent = chain.from_iterable(reversed(self.store.latest(count)) for count in _RECENT)
        for record in chain(reversed(self.unfinished()), recent):
            if record.request.service == name:
                return record
        raise InputError(f"{name} has no restoration")

    @operation("GET")
    def latency(self, count: Count = 1000) -> Latency:
        """Each step's percentiles over the latest restorations, and the name of the last that started."""
        started = [record for record in self.store.latest(count) if record.status.started_s is not None]
        finished = [record for record in started if record.finished]
        latest = started[-1].name if started else None
        return {"latest": latest, "finished": len(finished), "steps": percentiles(finished)}

    @operation("GET")
    def shadow(self, days: Annotated[float, Field(gt=0)] | None = None) -> dict[str, Any]:
        """What the loop would have done while it only observed, and what then happened."""
        from forelight.control.shadow import shadow

        return dict(shadow(self.config, self.store, self.journal, days))

    @operation("GET")
    def export(self, name: Name) -> MoveExport:
        """All about one move: its record and device edits, the readings behind its alarms, and who allowed it."""
        return export_move(self.restoration(name), self.journal)

    @operation("POST")
    def reroute(
        self,
        service: Name,
        by: str,
        avoid: tuple[Name, ...] = (),
        accept_outage: bool = False,
        from_route: tuple[Name, ...] = (),
    ) -> Restoration:
        """Ask for a move off the spans or links in `avoid`, or else off the whole present route.

        The loop may still refuse it, as it does if the service is no longer on `from_route`.
        """
        options = {"avoid": avoid or None, "accept_outage": accept_outage, "from_route": from_route or None}
        return self._request(self.config.service_named(service).name, "move", by, **options)

    @operation("POST")
    def revert(
        self, service: Name, by: str, accept_outage: bool = False, from_route: tuple[Name, ...] = ()
    ) -> Restoration:
        """Ask for a move back to the home route. The loop may still refuse it, as for `reroute`."""
        options = {"accept_outage": accept_outage, "from_route": from_route or None}
        return self._request(self.config.service_named(service).name, "revert", by, **options)

    @operation("GET")
    def plan_move(
        self, service: Name, revert: bool = False, avoid: tuple[Name, ...] = (), accept_outage: bool = False
    ) -> Preview:
        """The route and margin that `reroute` or `revert` would get now, or why it would not. It changes nothing."""
        name, goal = self.config.service_named(service).name, "revert" if revert else "move"
        with validating():
            request = Request(service=name, goal=goal, avoid=avoid or None, accept_outage=accept_outage)
        if (loop := self._loop) is None:
            return self._diary().preview(request)

        from forelight.maintenance.trials import try_out

        async def ask() -> Preview:
            if (state := loop.records.services.get(name)) is None:
                raise ForelightError(f"{name} is not in force yet, as a change to the config waits for a move to end")
            return preview(state, try_out(request, loop.planner, loop.situation()))

        return loop.owner.ask(ask).result(_ANSWER_WITHIN_S)

    @operation("POST")
    def approve(self, name: Name, by: str, seen: Name | None = None) -> Restoration:
        """Let a proposed restoration go ahead. It is refused if `seen` is not the restoration's present `revision`."""
        return self._answer(name, partial(answers.approval, by=by, now_s=self._clock.now_s(), seen=seen))

    @operation("POST")
    def cancel(self, name: Name, by: str, seen: Name | None = None) -> Restoration:
        """Reject a proposal, or roll back a move in flight. One that someone else has approved needs `seen`."""
        return self._answer(name, partial(answers.cancellation, by=by, seen=seen))

    @operation("POST")
    def pause(self, by: str, reason: Annotated[str, Field(max_length=1000)] = "") -> Pause:
        """Stop all writes to devices. If someone else has done so already, their pause stays, and is returned."""
        with validating():
            pause = Pause(by=by, time_s=self._clock.now_s(), reason=reason)
        if (standing := self.store.pause()) and standing.by != by:
            return standing
        self.store.set_pause(pause)
        return pause

    @operation("POST")
    def resume(self, seen_s: float | None = None) -> None:
        """End a pause. With `seen_s`, only the one that began then."""
        if seen_s is not None and (pause := self.store.pause()) and pause.time_s != seen_s:
            since = f"{pause.by} paused it again at {time_text(pause.time_s)}"
            raise ConflictError(f"{since}: {pause.reason}" if pause.reason else since)
        self.store.set_pause(None)

    def _answer(self, name: str, answer: Callable[[Restoration], dict[str, Any]]) -> Restoration:
        def changes_to(record: Restoration) -> dict[str, Any]:
            with validating():
                changes = answer(record)
                Request.model_validate(record.request.model_dump() | changes)
            return changes

        record = self.restoration(name)
        if record.finished:
            changes_to(record)  # It refuses, and says who ended it. The record may be in the archive by now.
        return self.store.revise(record.name, changes_to)
