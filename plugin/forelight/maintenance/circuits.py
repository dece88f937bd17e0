"""From a carrier's notice to a window: which places it means, and whether it is news."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from forelight.maintenance.notices import Announcement
from forelight.maintenance.places import known_spans, spans_at
from forelight.network.lightpath import derived_name
from forelight.network.plant import Plant
from forelight.restoration.window import Maintenance, Notice, NoticeOutcome, Window
from forelight.schema import canonical, validating


class Taken(NamedTuple):
    outcome: NoticeOutcome
    work: Maintenance | None = None
    """As it is to be stored."""
    unknown_circuits: tuple[str, ...] = ()


class Circuits:
    def __init__(self, plant: Plant, places_by_circuit: Mapping[str, Sequence[str]]) -> None:
        self._plant = plant
        self._places: dict[str, list[str]] = {}
        for circuit, places in places_by_circuit.items():
            self._places.setdefault(_key(circuit), []).extend(places)

    def places_of(self, circuit: str) -> Sequence[str]:
        """A circuit that is not listed may itself be the name of a place."""
        for place in (places := self._places.get(_key(circuit), [])):
            spans_at(self._plant, place)
        return places or ([circuit] if known_spans(self._plant, [circuit]) else [])


def take_notice(
    one: Announcement,
    circuits: Circuits,
    stored: Collection[Maintenance],
    uids_beside: Collection[str],
    by: str,
    now_s: float,
) -> Taken:
    """`uids_beside` are those of the same calendar. What a person has set on a window outlasts its updates."""
    notice, earlier = one.notice, _earlier(one, stored, uids_beside)
    known = earlier.window.notice if earlier else None
    if known and notice.version < known.version:
        return Taken("outdated", earlier)
    places = tuple(dict.fromkeys(place for circuit in one.circuits for place in circuits.places_of(circuit)))
    is_off = one.has_ended or not one.circuits
    if earlier and is_off:
        window = earlier.window.model_copy(update={"cancelled_by": notice.provider, "notice": notice})
        outcome: NoticeOutcome = "unchanged" if earlier.window.cancelled_by else "cancelled"
        return Taken(outcome, earlier.model_copy(update={"window": window}))
    if is_off and not (places and one.start and one.end):
        return Taken("cancelled" if one.has_ended else "no impact")
    unknown = () if is_off else tuple(circuit for circuit in one.circuits if not circuits.places_of(circuit))
    if not earlier and one.end and one.end.timestamp() <= now_s:
        return Taken("past")
    if not (earlier or places):
        return Taken("not mapped", None, unknown)
    fields = earlier.window.model_dump() if earlier else {"requested_by": by}
    # A circuit that cannot be mapped any more is no reason to give its place up.
    places = tuple(dict.fromkeys((*places, *(earlier.window.places if earlier and unknown else ()))))
    fields |= {"places": places, "start": one.start, "end": one.end, "notice": notice}
    fields["reason"] = f"{notice.provider} {notice.id}" + (f": {one.summary}" if one.summary else "")
    if not known or notice.version > known.version:
        # A cancellation is stored too, so that an older notice that is read later brings nothing back.
        fields["cancelled_by"] = notice.provider if is_off else None
    with validating(f"notice {notice.id}"):
        window = Window.model_validate(fields)
    if earlier:
        outcome = "unchanged" if window == earlier.window else "updated"
        return Taken(outcome, earlier.model_copy(update={"window": window}), unknown)
    name = derived_name(notice.id, notice.provider.casefold(), notice.uid)
    return Taken("cancelled" if is_off else "added", Maintenance(name=name, window=window), unknown)


def _earlier(one: Announcement, stored: Collection[Maintenance], uids_beside: Collection[str]) -> Maintenance | None:
    """One piece of work may have several windows, each with its UID. But some carriers give each update a new UID."""
    same = [(work, known) for work in stored if (known := work.window.notice) and _is_same_work(known, one.notice)]
    for work, known in same:
        if known.uid == one.notice.uid:
            return work
        is_only_one = len(same) == 1 and known.uid not in uids_beside
        if is_only_one and (one.has_ended or one.notice.sequence != known.sequence):
            return work
    return None


def _is_same_work(one: Notice, other: Notice) -> bool:
    return (one.provider.casefold(), one.id) == (other.provider.casefold(), other.id)


def _key(circuit: str) -> str:
    return "".join(canonical(circuit).casefold().split())
