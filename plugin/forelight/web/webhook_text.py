"""An event as a few sentences for a chat: what happened, where, to which services, and what to do."""

from collections.abc import Mapping

from forelight.events import Event

SERVICES_NAMED = 20

_HEADLINES = {
    "incident.opened": "incident {subject} has opened",
    "incident.updated": "more is known of incident {subject}",
    "incident.closed": "incident {subject} has ended",
    "restoration.held": "the move of {subject} is held",
    "restoration.completed": "the restoration of {subject} is complete",
    "restoration.rolled-back": "the move of {subject} was rolled back",
    "restoration.refused": "the move of {subject} was refused",
    "restoration.cancelled": "the move of {subject} was cancelled",
}
_PEOPLE = {
    "by": "By",
    "requested_by": "Asked by",
    "approved_by": "Approved by",
    "cancelled_by": "Cancelled by",
    "closed_by": "Closed by",
}


def webhook_text(event: Event) -> str:
    """Chat services take <...> for a link or a mention, so it is escaped."""
    name, subject = event["event"], event["subject"]
    headline = _HEADLINES[name].format(subject=subject) if name in _HEADLINES else f"{name} {subject}"
    sentences = [
        ": ".join(
            filter(None, ("Forelight", headline, event.get("kind"), event.get("reason") or event.get("message")))
        ),
        _place(event),
        _services(event),
        event.get("route") and f"New route: {', '.join(event['route'])}",
        event.get("outage_s") and f"Traffic was lost for {event['outage_s']:g} s",
        *(f"{label} {event[key]}" for key, label in _PEOPLE.items() if key in event),
        event.get("remedy"),
    ]
    text = " ".join(f"{one.removesuffix('.')}." for one in sentences if one)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _place(event: Event) -> str | None:
    place = event.get("place") or event.get("span") or event.get("places")
    if not place:
        return "Place: not known yet" if event["event"] in ("incident.opened", "incident.updated") else None
    cause = f" ({event['cause']})" if event.get("cause", "unsure") != "unsure" else ""
    where = ", ".join(place) if isinstance(place, list) else place
    return f"{'Place' if event.get('sure', True) else 'Likely place'}: {where}{cause}"


def _services(event: Event) -> str | None:
    if isinstance(names := event.get("services"), list) and names:
        labels = event.get("service_labels", {})
        named = ", ".join(_labelled(name, labels.get(name)) for name in names[:SERVICES_NAMED])
        more = f", and {len(names) - SERVICES_NAMED} more" * (len(names) > SERVICES_NAMED)
        return f"Services: {named}{more}"
    if "service" in event or "labels" in event:
        return f"Service: {_labelled(event.get('service') or event['subject'], event.get('labels'))}"
    return None


def _labelled(service: str, labels: Mapping[str, str] | None) -> str:
    return f"{service} ({', '.join(f'{key}={value}' for key, value in labels.items())})" if labels else service
