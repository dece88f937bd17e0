"""The plant that a config describes."""

from forelight.config import Config
from forelight.network.plant import Plant
from forelight.network.topology import NO_TOPOLOGY, Topology
from forelight.schema import placing


def load_topology(config: Config) -> Topology:
    if config.network is None:
        return NO_TOPOLOGY
    from forelight.network.gnpy_network import load_network

    return load_network(config.network, config.equipment)


def load_plant(config: Config, topology: Topology | None = None) -> Plant:
    topology, risk_groups = topology or load_topology(config), dict(config.risk_groups)
    if config.risk_group_file:
        from forelight.network.risk_groups import load_risk_groups

        for name, members in load_risk_groups(config.risk_group_file).items():
            risk_groups[name] = (*risk_groups.get(name, ()), *members)
    with placing(config.file):
        return Plant(topology, config.devices, config.services, config.modes_by_name, risk_groups, config.receivers)
