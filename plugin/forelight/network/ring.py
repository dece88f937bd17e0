"""A ring of any size, as a GNPy network."""

import math
from string import ascii_uppercase

from forelight.errors import InputError
from forelight.network.gnpy_file import GnpyFile

MAX_RING_SITES = 500


def ring_network(size: int = 3, spans_per_link: int = 2, span_km: float = 80.0) -> bytes:
    """The JSON of a ring whose sites are A, B, C and so on."""
    if not 3 <= size <= MAX_RING_SITES:
        raise InputError(f"a ring has 3 to {MAX_RING_SITES} sites, not {size}")
    sites = list(ascii_uppercase[:size]) if size <= 26 else [f"N{number:03}" for number in range(1, size + 1)]
    file = GnpyFile()
    for index, site in enumerate(sites):
        angle = 2 * math.pi * index / size
        place = {"latitude": round(math.cos(angle), 4), "longitude": round(math.sin(angle), 4)}
        file.add_site(site, metadata={"location": place})
        for neighbour in (sites[index - 1], sites[(index + 1) % size]):
            fibres = (f"fibre {site}-{neighbour} {number}" for number in range(1, spans_per_link + 1))
            file.add_line(site, neighbour, dict.fromkeys(fibres, (span_km, 0.2)))
    return file.content()
