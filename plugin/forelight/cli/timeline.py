"""Events as the sentences of a timeline."""

import sys
from collections import defaultdict
from typing import Any

from forelight.cli.output import plain
from forelight.clock import clock_text

_PHASES = {
    "drain": "draining the link at both ends, if the other links have room",
    "undrain": "undraining, once the signal and the adjacency have held",
    "stage": "staging {route}, to swing over to",
    "make": "making the standby on {route}",
    "settle": "lasers on; levelling the standby hop by hop",
    "ready": "standby lit and verified; traffic stays where it is",
    "switch": "standby good; switching both selectors",
    "soak": "traffic is on {route}; soaking",
    "break": "fading and removing the old path",
    "rollback": "rolling back: {reason}",
}
_DRAINED_PHASES = {
    "ready": "the new route is staged; the light stays where it is",
    "make": "making the new path on {route}",
    "settle": "levelling the new path hop by hop",
    "soak": "the link is in use again; soaking",
}
_SENTENCES = {
    "loop.started": "polling {devices} devices",
    "alarm.warning": "WARNING {kind} at {subject}",
    "alarm.confirmed": "CONFIRMED {kind} at {subject}",
    "alarm.cleared": "cleared {kind} at {subject}",
    "alarm.explained": "  {sentence}",
    "incident.opened": "incident: {cause}; {reason}",
    "incident.updated": "incident: {cause}; {reason}",
    "sensor.dark": "{subject} sees no light",
    "sensor.unsure": "{subject} samples too slowly to be sure of what it hears",
    "restoration.held": "held: {reason}",
    "restoration.completed": "completed, {method}; diversity {diversity}",
    "restoration.rolled-back": "rolled back: {reason}",
    "restoration.refused": "refused: {reason}",
    "restoration.overrun": "{step} went over its budget of {budget_ms} ms",
    "device.lost": "blind: {reason}",
    "loop.error": "error: {reason}",
}
_EMULATED = ("fault.", "traffic.", "light.", "selector.", "packets.")


def tell(event: dict[str, Any]) -> None:
    name = event["event"]
    facts = defaultdict(str, {key: plain(value) for key, value in event.items()})
    if name.startswith(_EMULATED):
        details = ", ".join(f"{key} {facts[key]}" for key in event if key not in ("event", "time", "subject"))
        sentence = f"[emulator] {name.replace('.', ' ')}: {facts['subject']}" + (f" ({details})" if details else "")
    else:
        phases = _PHASES | _DRAINED_PHASES if event.get("method") == "drain" else _PHASES
        template = phases.get(event["phase"], "") if name == "restoration.phase" else _SENTENCES.get(name, "")
        sentence = template.format_map(facts)
    if event.get("drained_s") is not None:
        sentence += "; the link's {drained_gbps} Gbit/s were away for {drained_s} s".format_map(facts)
    if sentence:
        sys.stdout.write(f"{clock_text(event['time'])}  {sentence}\n")
        sys.stdout.flush()
