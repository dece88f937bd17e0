"""A ring of any size, as a GNPy network."""

import json
import math
from itertools import pairwise
from string import ascii_uppercase
from typing import Any

from forelight.errors import InputError

MAX_RING_SITES = 500


def ring_network(size: int = 3, spans_per_link: int = 2, span_km: float = 80.0) -> bytes:
    """The JSON of a ring whose sites are A, B, C and so on."""
    if not 3 <= size <= MAX_RING_SITES:
        raise InputError(f"a ring has 3 to {MAX_RING_SITES} sites, not {size}")
    sites = list(ascii_uppercase[:size]) if size <= 26 else [f"N{number:03}" for number in range(1, size + 1)]
    parts: list[dict[str, Any]] = []
    chains: list[list[str]] = []
    for index, site in enumerate(sites):
        angle = 2 * math.pi * index / size
        place = {"location": {"latitude": round(math.cos(angle), 4), "longitude": round(math.sin(angle), 4)}}
        parts += [
            {"uid": f"roadm {site}", "type": "Roadm", "metadata": place},
            {"uid": f"trx {site}", "type": "Transceiver", "metadata": place},
        ]
        chains.append([f"trx {site}", f"roadm {site}", f"trx {site}"])
        for neighbour in (sites[index - 1], sites[(index + 1) % size]):
            fibres = [f"fibre {site}-{neighbour} {number}" for number in range(1, spans_per_link + 1)]
            params = {"length": span_km, "length_units": "km", "loss_coef": 0.2}
            parts += [{"uid": uid, "type": "Fiber", "type_variety": "SSMF", "params": params} for uid in fibres]
            chains.append([f"roadm {site}", *fibres, f"roadm {neighbour}"])
    connections = [{"from_node": start, "to_node": end} for chain in chains for start, end in pairwise(chain)]
    return json.dumps({"elements": parts, "connections": connections}, indent=1).encode()
