"""The whole story of one incident, for its report."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from typing_extensions import TypedDict

from forelight.alarms.alarm import Alarm
from forelight.history import History
from forelight.history.downtime import Outage
from forelight.history.entries import AlarmEntry, Incident
from forelight.restoration.record import Restoration

if TYPE_CHECKING:
    from forelight.events import Event

LEAD_UP_S = 600.0
RECEIVERS_DRAWN = 6
POINTS_DRAWN = 600


class Moment(TypedDict):
    time: float
    what: str


class Toll(TypedDict):
    service: str
    down_s: float
    estimated_s: float
    """How long it would have been down without Forelight."""
    basis: str


class Story(TypedDict):
    incident: Incident
    until_s: float
    timeline: list[Moment]
    tolls: list[Toll]
    moves: list[dict[str, Any]]
    margins_db: dict[str, list[tuple[float, float | None]]]
    """Times and margins by receiver. None where there was no light."""


def story(incident: Incident, history: History, moves: list[Restoration], outages: list[Outage], now_s: float) -> Story:
    since_s, until_s = incident.opened_s, max(incident.closed_s or now_s, incident.opened_s)
    receivers, services = set(incident.receivers), set(incident.services)
    entries = history.alarms.latest(since_s=since_s, until_s=incident.restored_s or until_s, with_evidence=False)
    entries = [entry for entry in reversed(entries) if entry.alarm.subject in receivers]
    # A service that was only swung, or was down before its fault had a name, has an outage without one.
    felt = (
        one
        for one in outages
        if since_s - 1 <= one["start_s"] + one["duration_s"] and one["start_s"] <= (incident.restored_s or until_s)
    )
    outages = [one for one in felt if one["service"] in services and one["incident"] in (None, incident.name)]
    events = history.events.between(since_s, until_s)
    moments = [*_moments(incident, entries, moves, outages), *_deeds(events, {incident.name, "loop", *services})]
    period = since_s - LEAD_UP_S, min(until_s, (incident.restored_s or until_s) + LEAD_UP_S)
    return {
        "incident": incident,
        "until_s": until_s,
        "timeline": [{"time": time_s, "what": what} for time_s, what in sorted(moments, key=lambda one: one[0])],
        "tolls": [_toll(name, incident, entries, moves, outages, until_s) for name in incident.services],
        "moves": [record.summary() for record in moves],
        "margins_db": {name: _margins(history, name, *period) for name in incident.receivers[:RECEIVERS_DRAWN]},
    }


def _moments(
    incident: Incident, entries: list[AlarmEntry], moves: list[Restoration], outages: list[Outage]
) -> Iterator[tuple[float, str]]:
    for entry in entries:
        yield entry.alarm.time_s, f"{entry.alarm.stage} {entry.alarm.kind} at {entry.alarm.subject}"
    for outage in outages:
        yield outage["start_s"], f"{outage['service']} went down"
        if not outage["ongoing"]:
            yield outage["start_s"] + outage["duration_s"], f"{outage['service']} was back"
    for record in moves:
        request, status = record.request, record.status
        approvals = filter(None, (*request.earlier_approvals, request.approval))
        route = status.new.route_text if status.new else "another route"
        steps = (
            (status.created_s, f"{request.requested_by} asked to move {request.service} ({record.name})"),
            *((one.time_s, f"{one.by} approved it") for one in approvals),
            (status.switched_s, f"{request.service} was switched to {route}"),
            (status.finished_s, ": ".join(filter(None, (f"{record.name} ended as {status.phase}", status.reason)))),
        )
        yield from ((time_s, what) for time_s, what in steps if time_s is not None)
    if incident.restored_s is not None:
        yield incident.restored_s, "no service felt the fault any more"
    if incident.closed_s is not None:
        yield incident.closed_s, f"{incident.closed_by} closed it" if incident.closed_by else "it was found repaired"


def _deeds(events: "list[Event]", subjects: set[str]) -> Iterator[tuple[float, str]]:
    told = {
        "loop.started": "Forelight started",
        "loop.paused": "{by} paused all writes",
        "loop.resumed": "writes were resumed",
        "margin.reset": "{by} reset the margin of {subject}",
    }
    for event in events:
        if event["event"] in told and event["subject"] in subjects:
            yield event["time"], told[event["event"]].format_map({"by": "someone"} | event)


def _toll(
    service: str,
    incident: Incident,
    entries: list[AlarmEntry],
    moves: list[Restoration],
    outages: list[Outage],
    until_s: float,
) -> Toll:
    """Without Forelight, it is taken to stay on its path until the incident's end."""
    down_s = round(sum(one["duration_s"] for one in outages if one["service"] == service), 3)
    switched = [one for one in moves if one.request.service == service and one.status.switched_s is not None]
    alarms = [entry.alarm for entry in entries if service in entry.services]
    failure_s, basis = _failure(alarms)
    if not switched or switched[0].status.was_lit:
        estimated_s, basis = down_s, "its standby was lit already" if switched else "it was not moved"
    else:
        estimated_s = round(max(until_s - failure_s, 0), 3)
    return {"service": service, "down_s": down_s, "estimated_s": estimated_s, "basis": basis}


def _failure(alarms: list[Alarm]) -> tuple[float, str]:
    if failures_s := [alarm.since_s for alarm in alarms if alarm.is_failure]:
        return min(failures_s), "from its failure"
    if forecasts := [alarm for alarm in alarms if "ttf_s" in alarm.details]:
        return forecasts[-1].time_s + forecasts[-1].details["ttf_s"], "from the failure that was forecast"
    return math.inf, "no failure was in sight"


def _margins(history: History, subject: str, since_s: float, until_s: float) -> list[tuple[float, float | None]]:
    """In full where that is still kept, and from the bins before."""
    time_s, margin_db = history.measurements.readings("margin_db", subject, since_s, until_s)
    bins = history.measurements.bins("margin_db", subject, since_s, until_s)
    earlier = bins.time_s < (time_s[0] - 900 if len(time_s) else math.inf)
    points = list(zip([*bins.time_s[earlier], *time_s], [*bins.minimum[earlier], *margin_db], strict=True))
    step = -(-len(points) // POINTS_DRAWN) or 1
    # Of each stretch the worst, so that no dip is lost.
    worst = (
        min(points[at : at + step], key=lambda one: -math.inf if math.isnan(one[1]) else one[1])
        for at in range(0, len(points), step)
    )
    return [(float(at_s), None if math.isnan(db) else round(float(db), 2)) for at_s, db in worst]
