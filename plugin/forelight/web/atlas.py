"""What the console's map is drawn from. It does not change while the loop runs."""

import math

import networkx as nx
from pydantic import BaseModel

from forelight.network.plant import Plant
from forelight.network.topology import Topology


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
    z: str
    mode: str | None
    priority: int
    can_make_before_break: bool


class Atlas(BaseModel):
    sites: list[MapSite]
    links: list[MapLink]
    services: list[MapService]


def draw_atlas(plant: Plant) -> Atlas:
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
        )
        for service in plant.services.values()
    ]
    links = [MapLink.model_validate(link, from_attributes=True) for link in plant.topology.links.values()]
    return Atlas(sites=list(sites.values()), links=links, services=services)


def _positions(topology: Topology) -> dict[str, tuple[float, float]]:
    """By geography. Where a file gives none, GNPy puts every site at 0, 0, and then the links decide."""
    places = {site.name: (site.longitude or 0.0, site.latitude or 0.0) for site in topology.sites.values()}
    if len(set(places.values())) > 0.8 * len(places):
        narrowing = math.cos(math.radians(sum(north for _, north in places.values()) / len(places)))
        return {name: (east * max(narrowing, 0.1), north) for name, (east, north) in places.items()}
    graph: nx.Graph[str] = nx.Graph()
    graph.add_nodes_from(places)
    graph.add_edges_from((link.a, link.z) for link in topology.links.values())
    layout = nx.kamada_kawai_layout(graph) if places and nx.is_connected(graph) else nx.spring_layout(graph, seed=0)
    return {name: (float(east), float(north)) for name, (east, north) in layout.items()}
