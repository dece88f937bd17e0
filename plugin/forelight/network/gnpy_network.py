"""GNPy network files: designed and propagated once for each link, so that later no route waits for GNPy."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from gnpy.core import elements, exceptions
from gnpy.core.info import create_input_spectral_information
from gnpy.tools.convert_legacy_yang import yang_to_legacy
from gnpy.tools.json_io import load_equipment, network_from_json
from gnpy.tools.worker_utils import designed_network

from forelight.errors import InputError
from forelight.network.gnpy_file import link_name
from forelight.network.topology import Link, Site, Span, Topology
from forelight.schema import read_document, understood

EXAMPLES = Path(str(files("gnpy") / "example-data"))
MAX_ELEMENTS = 50_000
MAX_FIBRE_KM = 20_000
MAX_LOSS_DB_KM = 100
_LIBRARIES = ("", "_openroadm_ver5", "_openroadm_ver4", "_multiband")
_FIBRES = ("Fiber", "RamanFiber")
_GNPY_ERRORS = (exceptions.ConfigurationError, exceptions.ParametersError, exceptions.SpectrumError)

# GNPy logs each design choice that it makes as a warning.
logging.getLogger("gnpy").setLevel(logging.ERROR)


def load_network(path: Path, equipment: Path | None = None) -> Topology:
    """Without `equipment`, the first of GNPy's own libraries that knows every part in the file is used."""
    content = read_document(path)
    try:
        return import_network(content, equipment)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@lru_cache(maxsize=8)
def import_network(content: bytes, equipment_path: Path | None = None) -> Topology:
    with understood("it as a GNPy network"):
        document = json.loads(content)
        try:
            if "gnpy-network-topology:topology" in document:
                document = yang_to_legacy(document)
            _check_elements(document)
            equipment = _equipment(equipment_path) if equipment_path else _fitting_library(document["elements"])
            network = network_from_json(document, equipment)
            designed_network(equipment, network)
            return _topology(network, equipment)
        except _GNPY_ERRORS as error:
            raise InputError(f"GNPy refuses this network: {error}") from None


def _check_elements(document: Any) -> None:
    if not isinstance(document, dict) or not {"elements", "connections"} <= document.keys():
        raise InputError("not a GNPy network: it needs `elements` and `connections`")
    if len(document["elements"]) > MAX_ELEMENTS:
        raise InputError(f"over the limit of {MAX_ELEMENTS:,} elements")
    for uid, count in Counter(element["uid"] for element in document["elements"]).items():
        if count > 1:
            raise InputError(f"{count} elements are called {uid!r}")
    for fibre in (element for element in document["elements"] if element["type"] in _FIBRES):
        if "type_variety" not in fibre:
            raise InputError(f"fibre {fibre['uid']!r} has no type_variety, such as SSMF")
        params = fibre.get("params", {})
        if quoted := [key for key in ("length", "loss_coef") if isinstance(params.get(key), str)]:
            raise InputError(f"fibre {fibre['uid']!r}: {quoted[0]} must be a number, without quotes")
        if isinstance(loss := params.get("loss_coef"), int | float) and not 0 < loss <= MAX_LOSS_DB_KM:
            raise InputError(f"fibre {fibre['uid']!r} needs a loss_coef above 0 and up to {MAX_LOSS_DB_KM} dB/km")
        units_per_km = {"km": 1, "m": 1000}.get(params.get("length_units"))
        if not units_per_km or not 0 < float(params.get("length", 0)) / units_per_km <= MAX_FIBRE_KM:
            raise InputError(
                f"fibre {fibre['uid']!r} needs length_units (km or m) and a length up to {MAX_FIBRE_KM} km"
            )
    if not any(element["type"] == "Roadm" for element in document["elements"]):
        raise InputError("the network has no ROADM, so there is nothing to route over")


def _equipment(path: Path) -> Any:
    read_document(path)
    try:
        return load_equipment(path)
    except Exception as error:  # GNPy passes on whatever its YANG validator raises.
        raise InputError(f"{path} is not a GNPy equipment library: {error}") from None


def _fitting_library(network_elements: list[dict[str, Any]]) -> Any:
    varieties = {element["type_variety"]: element["uid"] for element in network_elements if element.get("type_variety")}
    misses = []
    for suffix in _LIBRARIES:
        equipment = _equipment(EXAMPLES / f"eqpt_config{suffix}.json")
        missing = varieties.keys() - {name for kind in equipment.values() for name in kind}
        if not missing:
            return equipment
        misses.append(missing)
    variety = min(sorted(misses, key=len)[0])
    raise InputError(f"{varieties[variety]!r} has type_variety {variety!r}, which needs your own equipment library")


def _topology(network: Any, equipment: Any) -> Topology:
    roadms = [node for node in network if isinstance(node, elements.Roadm)]
    short_names = [re.sub(r"^roadm[ _-]+", "", roadm.uid, flags=re.IGNORECASE) for roadm in roadms]
    unique = len(set(short_names)) == len(roadms)
    names = {roadm: name if unique else roadm.uid for roadm, name in zip(roadms, short_names, strict=True)}

    directions: dict[tuple[str, str], list[list[Any]]] = {}
    for roadm in roadms:
        for line in _lines_from(network, roadm):
            directions.setdefault((names[roadm], names[line[-1]]), []).append(line)

    links: dict[str, Link] = {}
    for (a, z), lines in sorted(directions.items()):
        returns = directions.get((z, a), [])
        if len(returns) != len(lines):
            raise InputError(f"{len(lines)} fibre(s) run from {a} to {z} but {len(returns)} back; links are two-way")
        for number, (out, back) in enumerate(zip(lines, returns, strict=True) if a < z else (), 1):
            name = link_name(a, z, number)
            if name in links:
                raise InputError(f"two links would both be called {name!r}; rename a site")
            # A service needs both directions, so the noisier one describes the link.
            both = (_spans(network, equipment, out), _spans(network, equipment, back)[::-1])
            candidates = (
                Link(name=name, a=a, z=z, spans=[Span(name=f"{name}/{n}", **span) for n, span in enumerate(spans, 1)])
                for spans in both
            )
            links[name] = max(candidates, key=lambda link: round(link.full_load_noise, 9))

    add_drop_osnr_db = min(roadm.params.add_drop_osnr for roadm in roadms)
    return Topology(
        sites={name: Site(name=name, latitude=node.latitude, longitude=node.longitude) for node, name in names.items()},
        links=links,
        terminal_noise=10 ** (-equipment["SI"]["default"].tx_osnr / 10) + 10 ** (-add_drop_osnr_db / 10),
    )


def _lines_from(network: Any, roadm: Any) -> Iterator[list[Any]]:
    """Each chain of elements from `roadm` to another ROADM, both included."""
    for first in network.successors(roadm):
        line = [roadm, first]
        while not isinstance(line[-1], elements.Roadm | elements.Transceiver):
            following = list(network.successors(line[-1]))
            if len(following) != 1 or len(line) > MAX_ELEMENTS:
                raise InputError(f"{line[-1].uid!r} must lead to exactly one element, on the way to a ROADM")
            line += following
        if isinstance(line[-1], elements.Roadm) and any(isinstance(part, elements.Fiber) for part in line):
            yield line


def _spans(network: Any, equipment: Any, line: list[Any]) -> list[dict[str, float]]:
    grid = equipment["SI"]["default"]
    centre_hz = (grid.f_min + grid.f_max) / 2
    full = _propagate(network, grid, line, grid.f_min, grid.f_max)
    alone = _propagate(network, grid, line, centre_hz - grid.spacing / 2, centre_hz + grid.spacing / 2)
    return [
        {key: value for key, value in loaded.items() if key != "nonlinear_noise"}
        | {"nonlinear_noise_full": loaded["nonlinear_noise"], "nonlinear_noise_alone": single["nonlinear_noise"]}
        for loaded, single in zip(full, alone, strict=True)
    ]


def _propagate(network: Any, grid: Any, line: list[Any], low_hz: float, high_hz: float) -> list[dict[str, float]]:
    """What each span of `line` does to the middle channel of a band."""
    light = create_input_spectral_information(
        low_hz, high_hz, grid.roll_off, grid.baud_rate, grid.spacing, grid.tx_osnr, tx_power=1e-3
    )
    light = line[0](light, degree=line[1].uid, from_degree=next(network.predecessors(line[0])).uid)
    spans: list[dict[str, float]] = []
    counted = {"amplifier_noise": 0.0, "nonlinear_noise": 0.0}
    amplified = True
    for part in line[1:-1]:
        if isinstance(part, elements.Fiber) and amplified:
            launch_dbm = float(light.signal_dbm[light.number_of_channels // 2])
            spans.append({"length_km": 0.0, "loss_db": 0.0, "launch_dbm": launch_dbm} | dict.fromkeys(counted, 0.0))
        amplified = not spans or not isinstance(part, elements.Fiber | elements.Fused)
        light = part(light)
        if not spans:
            continue
        if not amplified:
            spans[-1]["loss_db"] += float(part.loss)
            spans[-1]["length_km"] += part.params.length / 1000 if isinstance(part, elements.Fiber) else 0
        middle = light.number_of_channels // 2
        for key, noise_w in (("amplifier_noise", light.ase), ("nonlinear_noise", light.nli)):
            total = float(noise_w[middle] / light.signal[middle] * 12.5e9 / grid.baud_rate)
            spans[-1][key] += total - counted[key]
            counted[key] = total
    return spans
