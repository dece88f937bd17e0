"""What the console's map is drawn from. It changes only with the inventory."""

import math

import networkx as nx
import numpy as np
from pydantic import BaseModel
from scipy.spatial import KDTree

from forelight.network.plant import Plant
from forelight.network.topology import Topology
from forelight.telemetry.recording import Floats

FEW_SITES = 8
EVENNESS = 0.4
"""How far each axis is stretched where sites are many, which keeps their order."""
ROOM = 0.45
"""The least distance between two sites, as a share of what it would be on an even grid."""
SPREADING_STEPS = 60


class MapSite(BaseModel):
    name: str
    east: float
    north: float
    devices: list[str]


class MapSpan(BaseModel):
    name: str
    length_km: float


class MapLink(BaseModel):
    name: str
    a: str
    z: str
    spans: list[MapSpan]


class MapService(BaseModel):
    name: str
    a: str
    z: str | None
    """None for a receiver that is only watched, whose `a` is its device and port."""
    mode: str | None
    priority: int
    can_make_before_break: bool
    moves_by_drain: bool = False


class MapLayout(BaseModel):
    sites: list[MapSite]
    links: list[MapLink]
    services: list[MapService]


def map_layout(plant: Plant) -> MapLayout:
    sites = {
        name: MapSite(name=name, east=east, north=north, devices=[])
        for name, (east, north) in _positions(plant.topology).items()
    }
    for device in plant.devices.values():
        if device.site:
            sites[device.site].devices.append(device.name)
    services = [
        MapService(
            **service.model_dump(include={"name", "mode", "priority"}),
            a=plant.site_of(service.a.device),
            z=plant.site_of(service.z.device),
            can_make_before_break=service.can_make_before_break,
            moves_by_drain=service.moves_by_drain,
        )
        for service in plant.services.values()
    ]
    services += (
        MapService(name=one.name, a=one.subject, z=None, mode=one.mode, priority=0, can_make_before_break=False)
        for one in plant.receivers.values()
    )
    links = [MapLink.model_validate(link, from_attributes=True) for link in plant.topology.links.values()]
    return MapLayout(sites=list(sites.values()), links=links, services=services)


def _positions(topology: Topology) -> dict[str, tuple[float, float]]:
    """By geography. Where a file gives none, GNPy puts every site at 0, 0, and then the links decide."""
    places = {site.name: (site.longitude or 0.0, site.latitude or 0.0) for site in topology.sites.values()}
    if len(set(places.values())) > 0.8 * len(places):
        narrowing = math.cos(math.radians(sum(north for _, north in places.values()) / len(places)))
        points = np.array(list(places.values())) * (max(narrowing, 0.1), 1)
        return dict(zip(places, map(tuple, _spread(points).tolist()), strict=True))
    graph: nx.Graph[str] = nx.Graph()
    graph.add_nodes_from(places)
    graph.add_edges_from((link.a, link.z) for link in topology.links.values())
    layout = nx.kamada_kawai_layout(graph) if places and nx.is_connected(graph) else nx.spring_layout(graph, seed=0)
    return {name: (float(east), float(north)) for name, (east, north) in layout.items()}


def _spread(points: Floats) -> Floats:
    """Push crowded sites apart, as a metro map does, so that the links between them can be seen."""
    if len(points) <= FEW_SITES:
        return points
    evenly = points.min(axis=0) + np.ptp(points, axis=0) * points.argsort(axis=0).argsort(axis=0) / (len(points) - 1)
    points = points + EVENNESS * (evenly - points)
    wanted = ROOM * math.sqrt(np.ptp(points, axis=0).prod() / len(points))
    points = points + np.random.default_rng(0).normal(0, wanted / 1000, points.shape)
    for _ in range(SPREADING_STEPS if wanted else 0):
        one, other = KDTree(points).query_pairs(wanted, output_type="ndarray").T
        apart = points[one] - points[other]
        push = 0.25 * apart * (wanted / np.linalg.norm(apart, axis=1, keepdims=True) - 1)
        np.add.at(points, one, push)
        np.add.at(points, other, -push)
    return np.asarray(points)
