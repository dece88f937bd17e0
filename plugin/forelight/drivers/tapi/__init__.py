"""ONF Transport API controllers: their topology, and their connectivity services as lightpaths."""

from contextlib import closing
from pathlib import Path

from forelight.config import anchored
from forelight.drivers.context import Context
from forelight.drivers.controller.documents import load
from forelight.drivers.controller.inspection import drivers_with
from forelight.drivers.controller.line_ends import LineEnds, OwnLineEnds
from forelight.drivers.controller.paths import ControllerPaths
from forelight.drivers.controller.restconf import Restconf
from forelight.drivers.tapi.api import LABEL, Tapi, circuits_in
from forelight.drivers.tapi.requests import TapiOptions
from forelight.drivers.tapi.topology import TapiTopology, context_in
from forelight.network.imported import ImportedNetwork, imported
from forelight.restoration.roles import Drivers
from forelight.schema import understood

__all__ = ["TapiOptions", "build", "from_documents", "import_network"]


def build(context: Context) -> Drivers:
    options = anchored(context.config.driver.options(TapiOptions), context.config.folder)
    restconf = context.resources.enter_context(closing(Restconf(options, LABEL)))
    ends = (OwnLineEnds if options.line_system_only else LineEnds)(context)
    paths = ControllerPaths(context, Tapi(restconf, options), options, ends)
    return drivers_with(context, paths)


def import_network(options: TapiOptions) -> ImportedNetwork:
    """Reads a running controller, and writes nothing to it."""
    with closing(Restconf(options, LABEL)) as restconf, understood(f"the network of {LABEL}"):
        controller = Tapi(restconf, options)
        return imported(controller.survey(), controller.circuits())


def from_documents(*documents: Path | bytes) -> ImportedNetwork:
    """Saved contexts: one, or one for each domain."""
    loaded = [load(document) for document in documents]
    with understood("these as T-API contexts"):
        contexts = [context_in(document) for document in loaded]
        topology = TapiTopology(contexts)
        return imported(topology.survey, circuits_in(topology, contexts))
