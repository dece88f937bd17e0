"""What the loop must remember: outages as the witness saw them, and alarms and incidents across a restart."""

import math
from itertools import pairwise

from chaos.promises import AUDIT_S
from chaos.world import plan_name
from forelight.history.entries import ends_of


class Memory:
    def __init__(self, world, truth):
        self._world, self._truth = world, truth
        self._has_stepped, self._announced, self._standing = False, {}, {}
        self._violations = []
        world.listeners.append(self._on_event)

    def verdict(self):
        """Call it once the loop is at rest."""
        history = self._world.history
        alarms = (entry.alarm for entry in history.alarms.latest(with_evidence=False))
        kept = {_mark(one.subject, one.kind, one.time_s) for one in alarms}
        kept |= {incident.name for incident in history.incidents.latest(1000)}
        yield from self._violations
        yield from (f"{mark} is not in the history" for mark in self._announced.keys() - kept)
        # With a clock that was an hour off, nothing says when things really happened.
        for service in () if self._has_stepped else self._world.config.services:
            yield from self._wrong_outages(service)

    def _on_event(self, event):
        name, now_s = event["event"], self._world.clock.now_s()
        if name == "loop.started":
            self._has_stepped |= abs(event["time"] - now_s) > 1
            # What was announced in the very moment of a kill had no time to be written.
            stopped_s = self._world.stopped_s
            self._announced = {mark: at_s for mark, at_s in self._announced.items() if at_s != stopped_s}
            self._standing = {key: one for key, one in self._standing.items() if one[1] != stopped_s}
        elif name == "incident.opened":
            self._announced[event["subject"]] = now_s
        elif name == "alarm.cleared":
            self._standing.pop((event["subject"], event["kind"]), None)
        elif name in ("alarm.warning", "alarm.confirmed"):
            key = event["subject"], event["kind"]
            # A leader that thaws scores its last readings too, and each further step is an alarm of its own.
            may_repeat = "step_db" in event or any(one.kind == "two leaders" for one in self._truth.troubles)
            # Alarms are not taken over for a service that is not in the config at a start.
            may_repeat |= bool(self._truth.unowed)
            if self._standing.get(key, [None])[0] == name and not may_repeat:
                self._violations.append(f"{key} was raised again at {now_s}, though it stood")
            self._standing[key], self._announced[_mark(*key, event["time"])] = (name, now_s), now_s

    def _wrong_outages(self, service):
        """Wherever it was watched, the record and the witness may differ for two polls at a time."""
        truth, now_s = self._truth, self._world.clock.now_s()
        # A poll lasts until the next refresh, and a device answers none while it commits.
        slack_s = 2 * (truth.poll_s + truth.commit_s + truth.refresh_s) + truth.round_trip_s + truth.lag_s
        # Counters that stop with the lock look clean for one more poll.
        slack_s += truth.poll_s * any(one.kind == "loss-of-lock" for one in truth.faults)
        # A Force onto a dark port shows only in the selector.
        slack_s += AUDIT_S * bool(truth.forces and truth.rebuilt)
        rows = self._world.control.outages(service.name)
        recorded = [(row["start_s"], row["start_s"] + row["duration_s"]) for row in rows]
        true = [(start_s, end_s or now_s) for start_s, end_s in truth.lab.witness.outages(plan_name(service.name))]
        spells = self._world.history.spells.lasting_past(-math.inf, ends_of(service))
        watched = [(one.start_s, one.end_s or now_s) for one in spells if one.kind == "watched"]
        # Darkness has no noise, so nothing tells a device whose readings froze in it from one that is still dark.
        devices = {end.device for end in service.ends}
        frozen = [(one.began_s, one.ended_s) for one in truth.troubles if one.kind == "frozen" and one.places & devices]
        for start_s, end_s in recorded:
            if not any(start_s - slack_s <= until_s and since_s <= end_s + slack_s for since_s, until_s in true):
                yield f"{service.name} has an outage on record at {start_s} that never happened"
        spells = recorded, true, watched, frozen
        for start_s, end_s in pairwise(sorted({at_s for each in spells for spell in each for at_s in spell})):
            is_recorded, is_true, is_watched, is_frozen = (
                any(since_s < (start_s + end_s) / 2 < until_s for since_s, until_s in each) for each in spells
            )
            # Frozen readings that show light go stale after a third poll.
            allowed_s = slack_s + (math.inf if is_recorded else truth.poll_s) if is_frozen else slack_s
            if is_watched and is_recorded != is_true and end_s - start_s > allowed_s:
                yield f"{service.name} is on record as {'down' if is_recorded else 'up'} from {start_s} to {end_s}"


def _mark(subject, kind, time_s):
    return subject, kind, round(time_s, 3)
