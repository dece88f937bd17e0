"""The network file that `init` made up from what it found. Unlike a planner's own, `sync` may add to it."""

import json
from collections.abc import Iterable

from forelight.config import Config
from forelight.discovery.differences import Unmapped
from forelight.network.gnpy_file import GnpyFile, link_name
from forelight.network.gnpy_network import import_network
from forelight.network.imported import add_link
from forelight.network.topology import Topology
from forelight.schema import read_document


def own_network(config: Config) -> bytes | None:
    """Its content, if the config's network file has the name and the fibres' names that `init` gives."""
    if not (config.network and config.network.name.endswith(".network.json")) or config.equipment:
        return None
    content = read_document(config.network)
    try:
        fibres = [one["uid"] for one in json.loads(content)["elements"] if one["type"] == "Fiber"]
    except (ValueError, KeyError, TypeError):
        return None
    return content if all(str(uid).startswith("fibre ") and " from " in uid for uid in fibres) else None


def grown(content: bytes, topology: Topology, parts: Iterable[Unmapped]) -> tuple[bytes, Topology] | None:
    """None if that would change a link that it has."""
    file, names = GnpyFile(content), set(topology.links)
    for sites, sections in parts:
        if len(sites) == 1:
            file.add_site(*sites)
        else:
            a, z = sites
            name = next(one for n in range(1, len(names) + 2) if (one := link_name(a, z, n)) not in names)
            add_link(file, name, a, z, sections)
            names.add(name)
    larger = import_network(content := file.content())
    return (content, larger) if all(larger.links.get(name) == one for name, one in topology.links.items()) else None
