"""The alarms that the loop leaves in its history. Each is written at once, and explained off the critical path."""

from collections import deque
from collections.abc import Callable
from functools import partial

from forelight.alarms.alarm import Alarm
from forelight.alarms.signal import Evidence, explain
from forelight.errors import HistoryError
from forelight.events import EventStream
from forelight.history.entries import AlarmEntry
from forelight.loop.history_writer import MAX_UNWRITTEN, WRITE_EVERY_S, HistoryWriter
from forelight.models.forecast.model import ForecastModel
from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner

EXPLAIN_AFTER_S = 0.5
LEADER_WRITES_WITHIN_S = 5.0
"""After that, a follower writes to a shared history what is still missing."""

LateEvidence = Callable[[], Evidence] | None


class JournalWriter:
    def __init__(self, owner: Owner, events: EventStream, writer: HistoryWriter, model: ForecastModel) -> None:
        self._owner, self._events, self._writer, self._model = owner, events, writer, model
        self._unexplained: deque[tuple[float, AlarmEntry, LateEvidence]] = deque(maxlen=MAX_UNWRITTEN)

    def keep(self, alarm: Alarm, services: list[str], evidence: LateEvidence) -> None:
        entry = AlarmEntry(alarm=alarm, services=services)
        if self._writer.is_scribe():
            self._writer.unwritten.alarms.append((entry, partial(self._explain_later, entry, evidence)))
            self._writer.write_now()
        else:
            self._explain_later(entry, evidence, LEADER_WRITES_WITHIN_S)

    def _explain_later(self, entry: AlarmEntry, evidence: LateEvidence, after_s: float = EXPLAIN_AFTER_S) -> None:
        clock = self._owner.clock
        self._unexplained.append((clock.now_s() + after_s * clock.speed, entry, evidence))
        self._owner.run("journal", self._explain_all, after_s * clock.speed)

    async def _explain_all(self) -> float | None:
        while self._unexplained:
            if (wait_s := self._unexplained[0][0] - self._owner.clock.now_s()) > 1e-6:
                return wait_s
            oldest = self._unexplained.popleft()
            try:
                await self._owner.call(Urgency.POLL, self._explain, *oldest[1:])
            except HistoryError:
                self._unexplained.appendleft(oldest)
                return WRITE_EVERY_S * self._owner.clock.speed
        return None

    def _explain(self, entry: AlarmEntry, build_evidence: LateEvidence) -> None:
        alarm = entry.alarm
        if evidence := build_evidence and build_evidence():
            entry.evidence = evidence.model_dump(mode="json")
            entry.explanation = explain(evidence, self._model).model_dump(mode="json")
        elif alarm.kind == "vibration":
            entry.explanation = {"sentence": _vibration_sentence(alarm)}
        if alarm.kind == "errored":
            entry.explanation = {"sentence": "The FEC has lost blocks again and again, or for long."}
        if detector := alarm.details.get("detector"):
            entry.explanation = {"sentence": f"{detector}: {alarm.details.get('reason', 'no reason given')}"}
        alarms = self._writer.history.alarms
        number = alarms.add(entry) if entry.id else alarms.add_unless_known(entry, LEADER_WRITES_WITHIN_S)
        facts = {"alarm": number, "kind": alarm.kind, "stage": alarm.stage}
        self._events.emit(
            "alarm.explained", self._owner.clock.now_s(), alarm.subject, **facts, **entry.explanation or {}
        )


def _vibration_sentence(alarm: Alarm) -> str:
    details = alarm.details
    how = "again and again" if details.get("reason") == "repeated" else f"for {details.get('lasted_s', 0):.0f} s"
    size = f", by {details['swing_deg']:.0f} degrees" if "swing_deg" in details else ""
    pitch = f" at {details['frequency_hz']:.0f} Hz" if "frequency_hz" in details else ""
    return f"The polarisation has swung strongly {how}{size}{pitch}, as it does near digging."
