"""Keeps the network's outlook, and raises the `ageing` alarm. Nothing else in the loop hears of that alarm."""

import json
from threading import Lock
from typing import TYPE_CHECKING

from forelight.alarms.alarm import Alarm
from forelight.drivers.context import Context
from forelight.errors import HistoryError
from forelight.history import History
from forelight.history.entries import AlarmEntry
from forelight.restoration.records import Records
from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner

if TYPE_CHECKING:
    from forelight.history.survey import Survey

FIRST_AFTER_S = 60.0
EVERY_S = 7200.0
AGAIN_AFTER_S = 600.0
"""For a follower, or while the history is away."""
FRESH_S, FRESH_S_A_RECEIVER = 60.0, 0.1


class Ageing:
    def __init__(self, context: Context, owner: Owner, records: Records, history: History) -> None:
        self.latest: Survey | None = None
        self.standing: list[str] = []
        """The service of each alarm that stands."""
        self._context, self._owner, self._records, self._history = context, owner, records, history
        self._one_at_a_time = Lock()

    def start(self) -> None:
        self._owner.run("ageing", self._review, FIRST_AFTER_S)

    def look_again(self) -> None:
        """For any thread that has added to the past."""
        self.latest = None
        self._owner.post(self.start)

    def survey(self, afresh: bool = False) -> "Survey":
        """For any thread but the decision job's. A large network takes seconds, so its survey is kept for longer."""
        from forelight.history.survey import lit_receivers, survey

        with self._one_at_a_time:
            lit = lit_receivers(self._context.config, self._records.view.services.values())
            latest, now_s = self.latest, self._owner.clock.now_s()
            if afresh or not latest or not 0 <= now_s - latest.time_s < FRESH_S + FRESH_S_A_RECEIVER * len(lit):
                latest = self.latest = survey(self._history, lit, now_s)
            return latest

    async def _review(self) -> float:
        if not self._records.leading:
            self.standing = []
            return AGAIN_AFTER_S
        try:
            changes, self.standing = await self._owner.call(Urgency.AUDIT, self._judge)
        except HistoryError:
            return AGAIN_AFTER_S
        for alarm, service in changes:
            alarm.publish(self._context.events, service=service)
        return EVERY_S

    def _judge(self) -> tuple[list[tuple[Alarm, str]], list[str]]:
        """On a worker. Each change is stored before it is told, so that no restart tells it again."""
        from forelight.alarms.ageing import AgeingAlarms

        found, history, alarms = self.survey(True), self._history, AgeingAlarms(self._context.config.alarms)
        before = {subject: json.loads(text) for subject, text in history.memory.recall("ageing").items()}
        alarms.doubted_s = {subject: saved["doubted_s"] for subject, saved in before.items()}
        changes = [
            (alarms.clear(subject, found.time_s, "the path is no longer in use"), saved["service"])
            for subject, saved in before.items()
            if subject not in found.lit or found.lit[subject].route_text != saved["route"]
        ]
        place_of = {found.lit[row["receiver"]]: row["place"] for row in found.lightpaths}
        for alarm in alarms.review(found.outlook):
            path = found.lit[alarm.subject]
            if alarm.stage != "cleared" and place_of[path]:
                alarm.details.update(place=place_of[path], reason=f"{alarm.details['reason']} {_at(place_of[path])}")
            changes.append((alarm, path.service))
        memory: dict[tuple[str, str], str | None] = {("ageing", subject): None for subject in before}
        for subject, doubted_s in alarms.doubted_s.items():
            saved = {"service": found.lit[subject].service, "route": found.lit[subject].route_text}
            memory["ageing", subject] = json.dumps(saved | {"doubted_s": doubted_s})
        if memory:
            with history.connections.writing():
                history.memory.save(memory)
                for alarm, service in changes:
                    if alarm.stage != "cleared":
                        explanation = {"sentence": alarm.details["reason"]}
                        history.alarms.add(AlarmEntry(alarm=alarm, services=[service], explanation=explanation))
        return changes, [found.lit[subject].service for subject in alarms.doubted_s]


def _at(place: list[str]) -> str:
    return f"The cause seems to be on {' or '.join(place)}."
