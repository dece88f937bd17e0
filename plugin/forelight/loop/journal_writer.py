"""The alarms that the loop leaves in its journal. Evidence is taken at once, and explained off the critical path."""

from collections import deque
from collections.abc import Callable

from forelight.alarms.alarm import Alarm
from forelight.alarms.signal import Evidence, explain
from forelight.errors import StoreError
from forelight.events import EventStream
from forelight.history.entries import AlarmEntry
from forelight.models.forecast.model import ForecastModel
from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner
from forelight.stores.journal import Journal

EXPLAIN_AFTER_S = 0.5
MAX_UNWRITTEN = 10_000
WRITE_AGAIN_S = 1.0

LateEvidence = Callable[[], Evidence] | None


class JournalWriter:
    def __init__(self, owner: Owner, events: EventStream, journal: Journal, model: ForecastModel) -> None:
        self._owner, self._events, self._journal, self._model = owner, events, journal, model
        self._unwritten: deque[tuple[Alarm, list[str], LateEvidence]] = deque(maxlen=MAX_UNWRITTEN)

    def keep(self, alarm: Alarm, services: list[str], evidence: LateEvidence) -> None:
        self._unwritten.append((alarm, services, evidence))
        self._owner.run("journal", self._write_all, EXPLAIN_AFTER_S * self._owner.clock.speed)

    async def _write_all(self) -> float | None:
        while self._unwritten:
            oldest = self._unwritten.popleft()
            try:
                await self._owner.call(Urgency.POLL, self._write, *oldest)
            except StoreError:
                self._unwritten.appendleft(oldest)
                return WRITE_AGAIN_S * self._owner.clock.speed
        return None

    def _write(self, alarm: Alarm, services: list[str], build_evidence: LateEvidence) -> None:
        entry = AlarmEntry(alarm=alarm, services=services)
        if evidence := build_evidence and build_evidence():
            entry.evidence = evidence.model_dump(mode="json")
            entry.explanation = explain(evidence, self._model).model_dump(mode="json")
        elif alarm.kind == "vibration":
            entry.explanation = {"sentence": _vibration_sentence(alarm)}
        if alarm.kind == "errored":
            entry.explanation = {"sentence": "The FEC has lost blocks again and again, or for long."}
        if detector := alarm.details.get("detector"):
            entry.explanation = {"sentence": f"{detector}: {alarm.details.get('reason', 'no reason given')}"}
        facts = {"alarm": self._journal.history.alarms.add(entry), "kind": alarm.kind, "stage": alarm.stage}
        self._events.emit(
            "alarm.explained", self._owner.clock.now_s(), alarm.subject, **facts, **entry.explanation or {}
        )


def _vibration_sentence(alarm: Alarm) -> str:
    details = alarm.details
    how = "again and again" if details.get("reason") == "repeated" else f"for {details.get('lasted_s', 0):.0f} s"
    size = f", by {details['swing_deg']:.0f} degrees" if "swing_deg" in details else ""
    pitch = f" at {details['frequency_hz']:.0f} Hz" if "frequency_hz" in details else ""
    return f"The polarisation has swung strongly {how}{size}{pitch}, as it does near digging."
