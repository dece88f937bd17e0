"""Past alarms, with the readings and reasons behind them and the operators' verdicts."""

import json
import math
from typing import Any

import sqlalchemy as sql
from pydantic import ValidationError
from pydantic_core import from_json, to_json

from forelight.errors import HistoryError, InputError
from forelight.history.connections import Connections
from forelight.history.entries import AlarmEntry, Judgement
from forelight.history.tables import alarms
from forelight.schema import describe

MAX_ALARMS_KEPT = 100_000

_ADD = alarms.insert().returning(alarms.c.id)
_CHANGE = alarms.update().where(alarms.c.id == sql.bindparam("number"))


class Alarms:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def add(self, entry: AlarmEntry) -> int:
        """Returns its number. An entry that has one replaces what was stored under it, except for the verdict."""
        row = {
            "time_s": entry.alarm.time_s,
            "services": json.dumps(entry.services),
            "entry": entry.model_dump_json(exclude={"id", "verdict", "evidence"}),
            "evidence": to_json(entry.evidence, inf_nan_mode="null").decode() if entry.evidence else None,
        }
        with self._connections.writing() as connection:
            if entry.id:
                connection.execute(_CHANGE, row | {"number": entry.id})
            return entry.id or int(connection.execute(_ADD, row).scalar_one())

    def add_unless_known(self, entry: AlarmEntry, within_s: float) -> int:
        """Another replica may have written the same alarm, with a time that is a little off."""
        alarm = entry.alarm
        with self._connections.writing(alone=True):
            near = self.latest(
                since_s=alarm.time_s - within_s,
                until_s=alarm.time_s + within_s,
                service=min(entry.services, default=None),
                with_evidence=False,
            )
            same = (
                one.id
                for one in near
                if (one.alarm.subject, one.alarm.kind, one.alarm.stage) == (alarm.subject, alarm.kind, alarm.stage)
            )
            return next(same, None) or self.add(entry)

    def latest(
        self,
        *,
        since_s: float = 0.0,
        until_s: float = math.inf,
        service: str | None = None,
        limit: int | None = None,
        with_evidence: bool = True,
    ) -> list[AlarmEntry]:
        """Newest first."""
        wanted = _select(with_evidence).where(alarms.c.time_s.between(since_s, until_s))
        if service is not None:
            # SQLite's LIKE would ignore the case.
            wanted = wanted.where(sql.func.replace(alarms.c.services, json.dumps(service), "") != alarms.c.services)
        return self._entries(wanted.order_by(alarms.c.id.desc()).limit(limit))

    def numbered(self, number: int) -> AlarmEntry:
        for entry in self._entries(_select().where(alarms.c.id == number)) if abs(number) < 2**63 else ():
            return entry
        raise InputError(f"there is no alarm {number}")

    def judged(self) -> list[AlarmEntry]:
        return self._entries(_select().where(alarms.c.verdict.is_not(None)).order_by(alarms.c.id))

    def judge(self, number: int, verdict: Judgement) -> None:
        with self._connections.writing() as connection:
            connection.execute(_CHANGE, {"number": self.numbered(number).id, "verdict": verdict})

    def prune(self, before_s: float) -> None:
        """Alarms with a verdict are training data, and stay."""
        surplus = sql.select(sql.func.max(alarms.c.id) - MAX_ALARMS_KEPT).scalar_subquery()
        is_old = (alarms.c.time_s < before_s) | (alarms.c.id <= surplus)
        self._connections.delete(alarms, alarms.c.verdict.is_(None), is_old)

    def _entries(self, wanted: sql.Executable) -> list[AlarmEntry]:
        return [self._entry(*row) for row in self._connections.rows(wanted)]

    def _entry(self, number: int, content: str, verdict: Judgement | None, evidence: str | None) -> AlarmEntry:
        try:
            added = {"id": number, "verdict": verdict, "evidence": evidence and from_json(evidence)}
            return AlarmEntry.model_validate_json(content).model_copy(update=added)
        except ValueError as error:
            cause = describe(error) if isinstance(error, ValidationError) else error
            raise HistoryError(
                f"alarm {number} in the database {self._connections.place} is damaged: {cause}"
            ) from None


def _select(with_evidence: bool = True) -> Any:
    return sql.select(alarms.c.id, alarms.c.entry, alarms.c.verdict, alarms.c.evidence if with_evidence else sql.null())
