"""Operations on what Forelight remembers: alarms, incidents, outages and measurements."""

import math
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from forelight.control.exports import export_verdicts
from forelight.control.measured import NetworkOutlook, Series, import_recording, series_of
from forelight.control.operation import ControlBase, Count, operation
from forelight.control.past import INVENTORY_EVENTS, MarginRow, commissioned, downtime, margin_row
from forelight.control.stories import Story, story
from forelight.errors import ForelightError, InputError
from forelight.history.downtime import Availability, Downtime, Outage
from forelight.history.entries import AlarmEntry, Incident, Judgement, Quantity, ends_of
from forelight.schema import Name

if TYPE_CHECKING:
    from forelight.telemetry.recording import Recording

Days = Annotated[float, Field(gt=0, le=36_500)]
Until = Annotated[
    float, Field(ge=-1e11, le=1e11, description="the Unix time at which the `days` end; unless given, now")
]


class PastOperations(ControlBase):
    @operation("GET")
    def alarms(self, service: Name | None = None, count: Count = 20) -> list[AlarmEntry]:
        """The latest alarms with their readings and reasons, newest first."""
        return self.history.alarms.latest(service=service and self.config.watched_named(service).name, limit=count)

    @operation("GET")
    def alarm(self, which: Name | None = None) -> AlarmEntry:
        """An alarm by its number, or the latest of a service, or the latest of all."""
        if which and which.isdecimal() and which not in self.config.watched_by_name:
            return self.history.alarms.numbered(int(which))
        for entry in self.alarms(which, 1):
            return entry
        raise InputError(f"{which or 'the network'} has had no alarm")

    @operation("GET")
    def verdicts(self) -> list[dict[str, Any]]:
        """The judged alarms, oldest first, as the lines of a file for `train forecast --verdicts`."""
        return list(export_verdicts(self.store, self.journal))

    @operation("POST")
    def judge(self, which: Name, verdict: Judgement) -> AlarmEntry:
        """Say whether a failure was really coming. `which` is an alarm's number, or a service for its latest."""
        entry = self.alarm(which)
        self.history.alarms.judge(entry.id, verdict)
        return entry.model_copy(update={"verdict": verdict})

    @operation("GET")
    def incidents(self, count: Count = 20) -> list[Incident]:
        """All incidents that have not ended, and the latest that have, newest first."""
        return self.history.incidents.latest(count)[::-1]

    @operation("GET")
    def incident(self, name: Name) -> Story:
        """One incident with its timeline and margins, who was down, and an estimate of that without Forelight."""
        incident = self.history.incidents.named(name)
        moves = list(filter(None, map(self.store.restoration, incident.moves)))
        return story(
            incident, self.history, moves, self._downtime(None, incident.opened_s).outages(), self._clock.now_s()
        )

    @operation("POST")
    def close_incident(self, name: Name, by: str) -> Incident:
        """End an incident without evidence of its repair. Its alarms and suspect spans stay as they are."""
        if (incident := self.history.incidents.named(name)).closed_s is not None:
            raise InputError(f"{name} has already ended: {incident.state}")
        self.history.incidents.close(name, self._clock.now_s(), by)
        self.history.request("close", by, self._clock.now_s())
        return self.history.incidents.named(name)

    @operation("GET")
    def outages(
        self, service: Name | None = None, days: Days | None = None, until_s: Until | None = None
    ) -> list[Outage]:
        """Each spell of lost traffic, going by the readings, oldest first."""
        since_s, until_s = self._period_s(days, until_s)
        return [one for one in self._downtime(service, since_s).outages() if one["start_s"] <= until_s]

    @operation("GET")
    def availability(
        self, service: Name | None = None, days: Days = 30, until_s: Until | None = None
    ) -> list[Availability]:
        """For how long each service was down, up and unwatched in the last days, or in those before `until_s`."""
        since_s, until_s = self._period_s(days, self._clock.now_s() if until_s is None else until_s)
        return self._downtime(service, since_s).availability(since_s, until_s)

    @operation("GET")
    def changes(
        self, days: Days | None = None, until_s: Until | None = None, count: Count = 100
    ) -> list[dict[str, Any]]:
        """The events that tell of changes to the config, and of other people's to the network, newest first."""
        return self.history.events.latest(INVENTORY_EVENTS, *self._period_s(days, until_s), count)

    @operation("GET")
    def outlook(self, count: Annotated[int, Field(ge=1)] | None = None) -> NetworkOutlook:
        """Each lightpath's and span's ageing, and the days until its margin runs out, the worst first."""
        from forelight.history.survey import lit_receivers, survey

        if self._loop:
            found = self._loop.ageing.survey()
        else:
            found = survey(
                self.history, lit_receivers(self.config, self.store.services().values()), self._clock.now_s()
            )
        return {"lightpaths": found.lightpaths[:count], "spans": found.spans[:count]}

    @operation("GET")
    def measurements(
        self,
        name: Name,
        quantity: Quantity | None = None,
        days: Days | None = None,
        in_full: bool = False,
        points: Count | None = None,
        until_s: Until | None = None,
    ) -> list[Series]:
        """A service's, receiver's, span's or link's bins of 15 minutes, or its recent readings, in at most `points`."""
        period_s = self._period_s(days, until_s)
        return list(series_of(self.config, self.history, name, quantity, period_s, in_full, points))

    def import_history(self, recording: "Recording") -> list[dict[str, Any]]:
        rows = import_recording(self.config, self.history, self.store.services(), recording, self._clock.now_s())
        if self._loop:
            self._loop.ageing.look_again()
        return rows

    @operation("GET")
    def margins(self, service: Name | None = None) -> list[MarginRow]:
        """Each service's margin at commissioning, and what it has lost since."""
        names = [self.config.service_named(service).name] if service else self.config.services_by_name
        states = self._loop.records.view.services if self._loop else self.store.services()
        margins = self._loop.memory.commissioning.margins if self._loop else commissioned(self.history)
        signals = snapshot.signals_now(self._clock) if (snapshot := self._snapshot()) else {}
        return [margin_row(states[name], margins, signals.get(name)) for name in names if name in states]

    @operation("POST")
    def reset_margin(self, service: Name, by: str) -> None:
        """Take a service's present levels, and those of its spans, for normal. That ends a `degradation`."""
        wanted, snapshot = self.config.service_named(service), self._snapshot()
        if not self.store.has_leader():
            raise ForelightError("no loop is running; start `forelight run` first")
        signal = snapshot.signals_now(self._clock).get(wanted.name) if snapshot else None
        if signal and (signal.state == "down" or any("failure-forecast" in alarm for alarm in signal.alarms)):
            raise ForelightError(f"{wanted.name} is down or failing, and that must not become normal")
        self.history.request(f"reset {ends_of(wanted)}", by, self._clock.now_s())

    def _period_s(self, days: float | None, until_s: float | None) -> tuple[float, float]:
        end_s = self._clock.now_s() if until_s is None else until_s
        return end_s - days * 86_400 if days else -math.inf, math.inf if until_s is None else until_s

    def _downtime(self, service: str | None, since_s: float) -> Downtime:
        running_at_s = self._clock.now_s() if self.store.has_leader() else None
        return downtime(self.config, self.history, service, since_s, running_at_s)
