"""Holds a rejected move back, and forgets the rejection once its fault is over."""

from forelight.restoration.health import Health
from forelight.restoration.records import Records
from forelight.restoration.responder import Concern, is_rejected


class Rejections:
    def __init__(self, records: Records, health: Health) -> None:
        self._records, self._health = records, health
        self._quiet_since_s: dict[str, float] = {}

    def holds(self, service: str, concerns: list[Concern]) -> bool:
        state = self._records.services[service]
        self._quiet_since_s.pop(service, None)
        if state.rejection is None:
            return False
        if state.rejection.route == state.working.route and is_rejected(concerns, state.rejection):
            return True
        self._records.change_service(service, rejection=None)
        return False

    def round(self, now_s: float, quiet_s: float) -> None:
        """A fault that comes back within `quiet_s` is the same one. Only good readings count as quiet."""
        health, before, self._quiet_since_s = self._health, self._quiet_since_s, {}
        for state in [state for state in self._records.services.values() if state.rejection]:
            path = state.working
            if len(health.readings(path)) == 2 and not health.threat_to(path):
                self._quiet_since_s[state.name] = since_s = before.get(state.name, now_s)
                if now_s >= since_s + quiet_s:
                    self._records.change_service(state.name, rejection=None)
