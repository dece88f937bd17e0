"""Sites, the links between their ROADMs, and the amplified spans that make up each link.

Noise is kept as a linear noise-to-signal ratio in 12.5 GHz, because along a path such ratios simply add.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

from forelight.errors import InputError
from forelight.schema import Name, Strict, canonical


class Site(Strict):
    name: Name
    latitude: float | None = None
    longitude: float | None = None


class Span(Strict):
    """A fibre pair between two amplifiers."""

    name: Name
    length_km: float
    loss_db: float
    launch_dbm: float
    """Per channel."""
    amplifier_noise: float
    """From the amplifier at its end; in a link's first span, from the booster too."""
    nonlinear_noise_alone: float
    nonlinear_noise_full: float
    """With the whole band lit."""


class Link(Strict):
    """From one ROADM to the next. Spans are listed from `a` to `z`, with an in-line amplifier between each two."""

    name: Name
    a: Name
    z: Name
    spans: tuple[Span, ...]

    @cached_property
    def full_load_noise(self) -> float:
        return sum(span.amplifier_noise + span.nonlinear_noise_full for span in self.spans)

    def far_end(self, site: str) -> str:
        return self.z if site == self.a else self.a

    def spans_from(self, site: str) -> tuple[Span, ...]:
        return self.spans if site == self.a else self.spans[::-1]


class Topology(Strict):
    sites: dict[str, Site]
    links: dict[str, Link]
    terminal_noise: float
    """From the transmitter and the add and drop ports: paid once for each lightpath."""
    notes: tuple[str, ...] = ()
    """What the network file has that is no link, and why."""

    @cached_property
    def link_of_span(self) -> dict[str, Link]:
        return {span.name: link for link in self.links.values() for span in link.spans}

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {canonical(place): place for place in (*self.sites, *self.links, *self.link_of_span)}

    def spelling_of(self, place: str) -> str:
        """The network's own spelling of a site, link or span that someone has typed. Other names stay as they are."""
        is_known = place in self.links or place in self.link_of_span or place in self.sites
        return place if is_known else self._spellings.get(canonical(place), place)

    def sites_along(self, start: str, links: Sequence[str]) -> tuple[str, ...]:
        sites = [start]
        for name in links:
            link = self.links.get(name)
            if link is None:
                raise InputError(f"the network has no link {name!r}")
            if sites[-1] not in (link.a, link.z):
                raise InputError(f"link {name!r} does not start at {sites[-1]!r}")
            sites.append(link.far_end(sites[-1]))
        return tuple(sites)

    def spans_of(self, places: Iterable[str]) -> frozenset[str]:
        """The spans that `places` name. A link stands for all of its spans."""
        spans: set[str] = set()
        for place in map(self.spelling_of, places):
            if place in self.links:
                spans.update(span.name for span in self.links[place].spans)
            elif place in self.link_of_span:
                spans.add(place)
            else:
                raise InputError(f"the network has no link or span {place!r}")
        return frozenset(spans)

    def osnr_db(self, links: Iterable[str]) -> float:
        """The effective OSNR of a route with every link fully loaded, so that later channels cannot spoil it."""
        return -10 * math.log10(self.terminal_noise + sum(self.links[name].full_load_noise for name in links))


NO_TOPOLOGY = Topology.model_construct(sites={}, links={}, terminal_noise=0.0)
