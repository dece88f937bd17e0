"""Writing a GNPy network file, which needs nothing of GNPy."""

import json
from collections.abc import Mapping
from itertools import pairwise
from typing import Any


def link_name(a: str, z: str, number: int) -> str:
    """Of the `number`th link between two sites, counted from 1."""
    return "-".join(sorted((a, z))) + (f"#{number}" if number > 1 else "")


class GnpyFile:
    def __init__(self, content: bytes = b"{}") -> None:
        """`content` is a file to add to."""
        self._document = json.loads(content)
        self._elements: list[dict[str, Any]] = self._document.setdefault("elements", [])
        self._connections: list[dict[str, str]] = self._document.setdefault("connections", [])

    def add_site(self, site: str, **details: object) -> None:
        roadm, transceiver = f"roadm {site}", f"trx {site}"
        self._elements.append({"uid": roadm, "type": "Roadm", **details})
        self._elements.append({"uid": transceiver, "type": "Transceiver", **details})
        self._connect(transceiver, roadm, transceiver)

    def add_line(self, start: str, end: str, fibres: Mapping[str, tuple[float, float]]) -> None:
        """One direction. Each fibre has a length in km, and a loss in dB/km."""
        for uid, (length_km, loss_db_per_km) in fibres.items():
            params = {"length": length_km, "length_units": "km", "loss_coef": loss_db_per_km}
            self._elements.append({"uid": uid, "type": "Fiber", "type_variety": "SSMF", "params": params})
        self._connect(f"roadm {start}", *fibres, f"roadm {end}")

    def content(self) -> bytes:
        return json.dumps(self._document, indent=1).encode()

    def _connect(self, *uids: str) -> None:
        self._connections += ({"from_node": start, "to_node": end} for start, end in pairwise(uids))
