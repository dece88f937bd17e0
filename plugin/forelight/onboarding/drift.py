"""Where the devices differ from a lightpath that the config or the store says is there."""

from collections.abc import Iterator, Mapping

from forelight.discovery.scan import Scan, full_name, gigahertz
from forelight.errors import DeviceError
from forelight.network.inventory import Service
from forelight.network.lightpath import Lightpath
from forelight.network.plant import Plant
from forelight.onboarding.attachment import AttachedNetwork
from forelight.restoration.record import ServiceState
from forelight.restoration.roles import Work


def devices_of(plant: Plant, path: Lightpath) -> list[str]:
    roadms = (plant.roadm_at[site].name for site in plant.sites(path) if site in plant.roadm_at)
    return [*roadms, *(port.device for port in path.ports)]


def unmanaged(plant: Plant, path: Lightpath) -> list[str]:
    return [
        f"the config lacks a ROADM or a degree at an end of {one}" for one in path.route if not plant.is_managed(one)
    ]


def gaps(attached: AttachedNetwork, path: Lightpath, scans: Mapping[str, Scan]) -> list[str]:
    """What keeps `path` from being whole. A device that could not be read is passed over."""
    plant = attached.plant
    if lacking := unmanaged(plant, path):
        return lacking
    if attached.writes_devices:
        return list(_gaps_on_devices(plant, path, scans))
    try:
        return [] if attached.paths.find(path) else [f"the controller has no service over {path.route_text}"]
    except DeviceError as error:
        return [str(error)]


def _gaps_on_devices(plant: Plant, path: Lightpath, scans: Mapping[str, Scan]) -> Iterator[str]:
    centre_ghz, where = gigahertz(path.slots.centre_thz), f"at {path.slots.centre_thz:g} THz"
    for hop in plant.crossings(path):
        if hop.device in scans:
            leaves_by, _ = scans[hop.device].cross_connects.get((full_name(hop.a_port), centre_ghz), (None, None))
            if leaves_by != full_name(hop.z_port):
                yield f"{hop.device} does not join {hop.a_port} and {hop.z_port} {where}"
    for port in path.ports:
        if port.device in scans:
            laser = scans[port.device].lasers.get(port.name)
            if laser is None or laser.centre_ghz != centre_ghz:
                yield f"{port.subject} has no laser {where}"


def selector_problems(attached: AttachedNetwork, service: Service, state: ServiceState) -> tuple[list[str], list[str]]:
    """How the selectors differ from the state, and what else keeps them from being switched."""
    try:
        positions = attached.selector.read(service) if service.can_make_before_break else ()
    except DeviceError as error:
        return [], [str(error)]
    lit = {port for path in state.lit for port in path.ports}
    return (
        [
            f"the selector is on {end.active.subject}, which has no known path"
            for end in positions
            if end.active not in lit
        ],
        [
            f"an operator's {end.operator_command} stands at {end.active.device}"
            for end in positions
            if end.operator_command
        ],
    )


def rebuild(attached: AttachedNetwork, path: Lightpath) -> None:
    """Make again what has gone from a path that Forelight made. What is still there is kept."""
    # The line ports of a service that is swung were never Forelight's own.
    other = None if attached.plant.services[path.service].can_make_before_break else path
    for step in (attached.paths.make, attached.paths.settle):
        stage = 0
        while (progress := step(Work(path, stage, other=other))).wait_s is not None:
            attached.wait(progress.wait_s)
            stage += not progress.repeats
