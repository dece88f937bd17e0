"""Carriers' maintenance notices: iCalendar events with the `X-MAINTNOTE-*` properties."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from forelight.errors import InputError
from forelight.restoration.window import Notice
from forelight.schema import printable, understood, validating

MAX_CALENDAR_CHARACTERS = 2_000_000
_ENDINGS = ("CANCELLED", "CANCELED", "COMPLETED")


class Announcement(NamedTuple):
    notice: Notice
    circuits: tuple[str, ...]
    """Without those on which it has no impact."""
    start: datetime | None
    end: datetime | None
    has_ended: bool
    """It was cancelled or completed. Its times may then be missing."""
    summary: str


def read_notices(text: str) -> list[Announcement]:
    """All of them, oldest version first, or else an error: half of a calendar would look like the whole."""
    from icalendar import Calendar

    if len(text) > MAX_CALENDAR_CHARACTERS:
        raise InputError(f"the calendar is over the limit of {MAX_CALENDAR_CHARACTERS:,} characters")
    begun, ended = (text.upper().count(f"{word}:VCALENDAR") for word in ("BEGIN", "END"))
    if not begun:
        raise InputError("this is not an iCalendar file in UTF-8: it has no BEGIN:VCALENDAR")
    if begun != ended:
        raise InputError("the calendar is cut short: it has no END:VCALENDAR")
    # Mail programs and editors change the ends of lines.
    lines = re.split(r"[\r\n]+", re.sub(r"(\r\n?|\n)[ \t]", "", text.lstrip("\ufeff").strip()))
    with understood("the calendar"):
        # As bytes, because the library takes a short text for the name of a file.
        calendars = Calendar.from_ical("\r\n".join(map(str.rstrip, lines)).encode(errors="replace"), multiple=True)
        found = [one for calendar in calendars for one in _announcements(calendar)]
    if not found:
        raise InputError("the calendar has no event with X-MAINTNOTE-MAINTENANCE-ID or X-MAINTNOTE-OBJECT-ID")
    return sorted(found, key=lambda one: one.notice.version)


def _announcements(calendar: Any) -> Iterator[Announcement]:
    for event in calendar.walk("VEVENT"):
        if "X-MAINTNOTE-MAINTENANCE-ID" in event or "X-MAINTNOTE-OBJECT-ID" in event:
            yield _announcement(event, _text(calendar, "METHOD").upper() == "CANCEL")


def _announcement(event: Any, is_withdrawn: bool) -> Announcement:
    name = _text(event, "X-MAINTNOTE-MAINTENANCE-ID") or _text(event, "UID")
    if not name:
        raise InputError("a notice has neither X-MAINTNOTE-MAINTENANCE-ID nor UID")
    where = f"notice {name}"
    for key, problem in event.errors:
        raise InputError(f"{where}: cannot read {key or 'a line'}: {printable(problem)}")
    if any(key in event for key in ("RRULE", "RDATE", "RECURRENCE-ID")):
        raise InputError(f"{where} repeats; add each of its windows by hand")
    has_ended = is_withdrawn or any(_text(event, key).upper() in _ENDINGS for key in ("X-MAINTNOTE-STATUS", "STATUS"))
    start, end = _time(event, "DTSTART", where), _time(event, "DTEND", where)
    if start and not end and "DURATION" in event:
        end = start + event["DURATION"].dt
    circuits, impact = _all(event, "X-MAINTNOTE-OBJECT-ID"), _text(event, "X-MAINTNOTE-IMPACT")
    for key, value in (("DTSTART", start), ("DTEND", end), ("X-MAINTNOTE-OBJECT-ID", circuits)):
        if not (value or has_ended):
            raise InputError(f"{where} has no {key}")
    stamp = event["DTSTAMP"].dt if "DTSTAMP" in event else None
    with validating(where):
        notice = Notice(
            provider=_text(event, "X-MAINTNOTE-PROVIDER") or "carrier",
            id=name,
            uid=_text(event, "UID") or name,
            sequence=int(_text(event, "SEQUENCE") or 0),
            stamp_s=stamp.replace(tzinfo=stamp.tzinfo or UTC).timestamp() if isinstance(stamp, datetime) else 0,
        )
    hit = (one for one in circuits if one.params.get("X-MAINTNOTE-OBJECT-IMPACT", impact).upper() != "NO-IMPACT")
    return Announcement(
        notice, tuple(dict.fromkeys(map(printable, hit))), start, end, has_ended, _text(event, "SUMMARY")
    )


def _time(event: Any, key: str, where: str) -> datetime | None:
    time = event[key].dt if key in event else None
    if time is None or (isinstance(time, datetime) and time.tzinfo):
        return time
    raise InputError(f"{where}: {key} needs a time of day and a known time zone")


def _all(component: Any, key: str) -> list[Any]:
    values = component.get(key, [])
    return values if isinstance(values, list) else [values]


def _text(component: Any, key: str) -> str:
    return next(map(printable, _all(component, key)), "")
