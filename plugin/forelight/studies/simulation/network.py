"""The network under study: its topology, its services, and the settings that its loop would run with."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import networkx as nx

from forelight.clock import VirtualClock
from forelight.config import Config
from forelight.config.plant import load_plant
from forelight.emulator.lab import Lab, Routing
from forelight.emulator.plans import Links, ServicePlan, ServicePlanner, generate_services
from forelight.errors import InputError
from forelight.loop.playbook_file import checked_playbook
from forelight.network.ip_layer import ip_link
from forelight.network.plant import Plant
from forelight.network.spectrum import SLOT_THZ
from forelight.playbooks.schema import Playbook, load_playbook


@dataclass(frozen=True)
class StudiedNetwork:
    name: str
    plant: Plant
    config: Config
    playbook: Playbook
    plans: tuple[ServicePlan, ...]
    heard_spans: frozenset[str]
    """Those that a polarimeter listens to."""

    @classmethod
    def generated(cls, network: str | Path, services: int, seed: int = 0, equipment: Path | None = None) -> Self:
        """`network` is a GNPy file, one of GNPy's examples or the size of a ring. Every link has a polarimeter."""
        lab = Lab.from_network(network, (), clock=VirtualClock(), profile="field", equipment=equipment)
        config, topology = lab.config(), lab.topology
        plans = tuple(generate_services(topology, services, seed))
        name = f"a ring of {network}" if str(network).isdecimal() else Path(network).stem
        return cls(name, load_plant(config, topology), config, load_playbook(), plans, frozenset(topology.link_of_span))

    @classmethod
    def configured(cls, config: Config) -> Self:
        """The config's own services, less those whose mode is not known. No device is contacted."""
        plant = load_plant(config)
        plans = tuple(
            ServicePlan(
                name=service.name,
                a=plant.site_of(service.a.device),
                z=plant.site_of(service.z.device),
                mode=service.mode,
                route=service.route,
                ports=2 if service.can_make_before_break else 1,
                ip_link=service.moves_by_drain,
                standby="lit" if service.standby or service.keep_standby_lit else "dark",
                standby_route=service.standby.route if service.standby else None,
            )
            for service in config.services
            if service.mode
        )
        if not plans:
            raise InputError("the config has no service with a transceiver mode; name a network to generate some")
        streamed = (plant.spans_named(sensor.name, sensor.spans) for sensor in config.sensors if not sensor.port)
        playbook = checked_playbook(config.playbook, plant)
        return cls((config.network or Path()).stem, plant, config, playbook, plans, frozenset().union(*streamed))

    def with_polarimeters(self, everywhere: bool) -> Self:
        return replace(self, heard_spans=frozenset(self.plant.topology.link_of_span if everywhere else ()))

    def with_settings(self, **settings: object) -> Self:
        return replace(self, config=self.config.model_copy(update=settings))

    def lab(self, plan: ServicePlan, seed: int) -> Lab:
        """No router is contacted, so another way between an IP link's routers is taken to be as fast as the link."""
        config, rate_gbps = self.config, self.plant.modes[plan.mode].rate_gbps
        beside = ((plan.a, plan.z, rate_gbps),) if plan.ip_link and self._has_other_way(plan) else ()
        return Lab(
            self.plant.topology,
            [plan],
            clock=VirtualClock(),
            profile=config.timing,
            seed=seed,
            modes=config.modes,
            routers=Routing(other_links=beside),
        )

    def way_round(self, plan: ServicePlan, places: Iterable[str]) -> Links | None:
        """The best route with margin that shares no risk with `places`."""
        plant = self.plant
        route = self._planner.route(plan.a, plan.z, plant.links_of(plant.sharing_risk(plant.topology.spans_of(places))))
        needed_db = plant.modes[plan.mode].osnr_limit_db + self.config.restoration.min_margin_db
        return route if route and plant.topology.osnr_db(route) >= needed_db else None

    def protected(self, plan: ServicePlan) -> ServicePlan:
        """With a lit standby, if there is a route for one."""
        route = plan.standby_route or self.way_round(plan, plan.route or ())
        standby = {"standby": "lit" if route else "dark", "standby_route": route}
        return plan.model_copy(update={"ports": 2, "ip_link": False, **standby})

    def as_configured(self, plan: ServicePlan) -> ServicePlan:
        return self.protected(plan) if plan.standby == "lit" else plan

    def width_ghz(self, plan: ServicePlan) -> float:
        return self.plant.modes[plan.mode].slots * SLOT_THZ * 1000

    def _has_other_way(self, plan: ServicePlan) -> bool:
        """Over IP links that share no risk with it."""
        plant, spans_of = self.plant, self.plant.topology.spans_of
        own, risk = ip_link(plant.services[plan.name]), plant.sharing_risk(spans_of(plan.route or ()))
        routers: nx.Graph[str] = nx.empty_graph([own.a.router, own.z.router])
        for link in self.config.ip.links(plant.services.values()):
            if not (link.service and risk & spans_of(plant.services[link.service].route)):
                routers.add_edge(link.a.router, link.z.router)
        return nx.has_path(routers, own.a.router, own.z.router)

    @cached_property
    def _planner(self) -> ServicePlanner:
        return ServicePlanner(self.plant.topology)
