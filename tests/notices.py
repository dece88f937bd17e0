"""Carriers' maintenance notices, as they send them."""


def event(circuits=("IC-1",), **changes):
    """A key's underscores stand for hyphens, and None leaves it out. A value may begin with its parameters."""
    fields = {
        "UID": "work-7@carrier.example",
        "SEQUENCE": 0,
        "DTSTAMP": "20300101T090000Z",
        "DTSTART": "29000306T220000Z",
        "DTEND": "29000307T040000Z",
        "SUMMARY": "Kabelarbete i Malmö\\, etapp 2",
        "X_MAINTNOTE_PROVIDER": "carrier.example",
        "X_MAINTNOTE_MAINTENANCE_ID": "WO-7",
        "X_MAINTNOTE_IMPACT": "OUTAGE",
        "X_MAINTNOTE_STATUS": "CONFIRMED",
    } | changes
    pairs = [*fields.items(), *(("X_MAINTNOTE_OBJECT_ID", circuit) for circuit in circuits)]
    lines = [
        f"{key.replace('_', '-')}{':' * (str(value)[:1] != ';')}{value}" for key, value in pairs if value is not None
    ]
    return "\r\n".join(["BEGIN:VEVENT", *lines, "END:VEVENT", ""])


def calendar(*events):
    return f"BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:-//Carrier//EN\r\n{''.join(events)}END:VCALENDAR\r\n"


def notice(**changes):
    return calendar(event(**changes))
