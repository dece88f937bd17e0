"""OpenDaylight TransportPCE: its network, its services as lightpaths, and readings through its device mounts."""

from contextlib import closing
from pathlib import Path

from forelight.config import anchored
from forelight.drivers.context import Context, keep_in_step
from forelight.drivers.controller.documents import load
from forelight.drivers.controller.inspection import drivers_with
from forelight.drivers.controller.line_ends import CheckedLineEnds
from forelight.drivers.controller.paths import ControllerPaths
from forelight.drivers.controller.restconf import ControllerOptions, Restconf
from forelight.drivers.transportpce.api import LABEL, TransportPce, circuits_in
from forelight.drivers.transportpce.mounts import MountSource, MountWire
from forelight.drivers.transportpce.topology import OpenRoadmTopology
from forelight.netconf.fleet import Fleet
from forelight.network.imported import ImportedNetwork, imported
from forelight.network.inventory import Device
from forelight.restoration.roles import Drivers
from forelight.schema import understood

__all__ = ["ControllerOptions", "build", "build_source", "from_documents", "import_network"]


def build(context: Context) -> Drivers:
    options = anchored(context.config.driver.options(ControllerOptions), context.config.folder)
    restconf = context.resources.enter_context(closing(Restconf(options, LABEL)))
    return drivers_with(context, ControllerPaths(context, TransportPce(restconf), options, CheckedLineEnds(context)))


def build_source(context: Context) -> MountSource:
    """Without options of its own, it takes those of the TransportPCE driver."""
    config, clock = context.config, context.scheduler.clock
    plugin = config.driver if config.driver.name == config.source.name else config.source
    options = anchored(
        (config.source if config.source.model_extra else plugin).options(ControllerOptions), config.folder
    )
    restconf = context.resources.enter_context(closing(Restconf(options, LABEL)))

    def connect(device: Device) -> MountWire:
        return MountWire(restconf, options.node_names.get(device.name, device.name))

    fleet = Fleet(context.plant.devices.values(), connect, clock, options.request_timeout_s)
    return MountSource(keep_in_step(fleet, context.plant, context.scheduler), clock, context.plant.receiver_modes)


def import_network(options: ControllerOptions) -> ImportedNetwork:
    """Reads a running controller, and writes nothing to it."""
    with closing(Restconf(options, LABEL)) as restconf:
        controller = TransportPce(restconf)
        survey = controller.survey()
        survey.addresses |= controller.addresses()
        with understood(f"the network of {LABEL}"):
            return imported(survey, controller.circuits())


def from_documents(*documents: Path | bytes) -> ImportedNetwork:
    """Saved replies, in any order: `openroadm-topology`, and if wanted `openroadm-network`, services and paths."""
    loaded = [load(document) for document in documents]
    with understood(f"these as documents of {LABEL}"):
        topology = OpenRoadmTopology(loaded)
        return imported(topology.survey, circuits_in(topology, loaded))
