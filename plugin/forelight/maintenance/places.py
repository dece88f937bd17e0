"""Which spans a window takes away, and who is on them."""

from collections.abc import Iterable
from contextlib import suppress

from forelight.errors import InputError
from forelight.network.plant import Plant
from forelight.network.spectrum import Slots
from forelight.restoration.planning import Books
from forelight.restoration.record import ServiceState
from forelight.schema import canonical


def spans_at(plant: Plant, place: str) -> frozenset[str]:
    """A site stands for every link that ends there. A name with several meanings stands for all of them."""
    topology, place = plant.topology, plant.topology.spelling_of(place)
    parts = [link.name for link in topology.links.values() if place in (link.a, link.z)]
    parts += [span for name, own in plant.risk_groups.items() if canonical(name) == canonical(place) for span in own]
    if place in topology.links or place in topology.link_of_span:
        parts.append(place)
    if not parts:
        raise InputError(f"the network has no span, link, site or risk group {place!r}")
    return topology.spans_of(parts)


def known_spans(plant: Plant, places: Iterable[str]) -> frozenset[str]:
    """A resource may name a place that does not exist, and a place may leave the network."""
    spans: set[str] = set()
    for place in places:
        with suppress(InputError):
            spans |= spans_at(plant, place)
    return frozenset(spans)


def unknown_places(plant: Plant, places: Iterable[str]) -> dict[str, str]:
    return {place: "the network has no such place" for place in places if not known_spans(plant, [place])}


def services_at(plant: Plant, books: Books, spans: frozenset[str]) -> list[ServiceState]:
    """Those with a lit or left-over path on the spans, the most important first."""
    names = (name for name in books.reservations.services_on(plant.links_of(spans)) if name in plant.services)
    return [books.services[name] for name in sorted(names, key=lambda name: -plant.services[name].priority)]


def unread_links(plant: Plant, surveyed: frozenset[str], spans: frozenset[str]) -> dict[str, str]:
    """Until a ROADM at one end has been read, nobody knows whose channels are on a link."""
    links = (plant.topology.links[name] for name in sorted(plant.links_of(spans)))
    ends = {link.name: {one.name for one in map(plant.roadm_at.get, (link.a, link.z)) if one} for link in links}
    return {link: "its ROADMs have not been read yet" for link, own in ends.items() if own and not own & surveyed}


def strangers(plant: Plant, books: Books, spans: frozenset[str]) -> dict[str, str]:
    """Channels there that belong to no service. Forelight cannot move them, and they may carry traffic."""
    found = {}
    for link in sorted(plant.links_of(spans)):
        ours = theirs = 0
        for holder, mask in books.reservations.on(link).items():
            if holder.kind in ("service", "home", "restoration"):
                ours |= mask
            else:
                theirs |= mask
        if mask := theirs & ~ours:
            extent = Slots((mask & -mask).bit_length(), mask.bit_length())
            found[f"others on {link}"] = f"{mask.bit_count()} slots within {extent} belong to no service in the config"
    return found
