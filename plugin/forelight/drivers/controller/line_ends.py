"""What Forelight itself writes on the transponders of a path that a controller builds. It goes over NETCONF."""

from collections.abc import Callable

from forelight.drivers.context import Context
from forelight.drivers.netconf import known_mode, start_at_line_ports
from forelight.drivers.openconfig_transponder import OpenConfigTransponder, transponder_at
from forelight.drivers.transponder import Transponder
from forelight.errors import RefusedError
from forelight.netconf.batches import Result, Steps
from forelight.network.lightpath import DeviceObject, Lightpath
from forelight.network.plant import Plant
from forelight.restoration.roles import Work
from forelight.scheduling.waiting import results

_Line = Transponder | OpenConfigTransponder


def has_sncp_groups(plant: Plant, lightpath: Lightpath) -> bool:
    """Then its client stays behind them, and the lightpath is a bare wavelength."""
    service = plant.services.get(lightpath.service)
    return service is not None and service.can_make_before_break and not any(e.selector_device for e in service.ends)


class LineEnds:
    """Where the controller has the transponders. Its bare wavelength ends at the OTU, and SNCP needs an ODU."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def before_levelling(self, work: Work) -> float:
        """Returns the seconds to wait."""
        return 0

    def after_levelling(self, work: Work) -> None:
        if has_sncp_groups(self._context.plant, work.lightpath):
            mode = known_mode(self._context.plant, work.lightpath)
            self._at_both(work, lambda line: line.add_odus(mode))

    def before_deletion(self, work: Work) -> None:
        if work.lightpath.ownership == "made" and has_sncp_groups(self._context.plant, work.lightpath):
            self._at_both(work, lambda line: line.remove())

    def after_deletion(self, work: Work) -> None:
        pass

    def find(self, lightpath: Lightpath) -> list[DeviceObject]:
        return []

    def _at_both(self, work: Work, steps: Callable[[_Line], Steps[Result]]) -> list[Result]:
        scheduler, fleet = self._context.scheduler, self._context.fleet
        return results(start_at_line_ports(scheduler, fleet, work.lightpath, lambda line, _: steps(line)))


class CheckedLineEnds(LineEnds):
    """Where the controller may drop a service from its list, and leave it on the devices."""

    def after_deletion(self, work: Work) -> None:
        path = work.lightpath
        # Only a transponder that has a selector is sure to be reached over NETCONF.
        if path.owned and path.objects and has_sncp_groups(self._context.plant, path):
            for port, laser in zip(path.ports, self._at_both(work, lambda line: line.laser()), strict=True):
                if laser.is_tuned_to(path.slots.centre_thz):
                    raise RefusedError(
                        f"the controller lists no service on {port.subject}, but has left its interfaces there; "
                        "remove the path by hand"
                    )


class OwnLineEnds(LineEnds):
    """Where the controller has the line system alone, and the lasers are Forelight's to tune."""

    def before_levelling(self, work: Work) -> float:
        mode = known_mode(self._context.plant, work.lightpath)
        self._at_both(work, lambda line: line.retune() if work.shares_ports else line.configure(mode))
        self._at_both(work, lambda line: line.set_power(None))
        return self._context.config.waits.transmitter_s

    def after_levelling(self, work: Work) -> None:
        pass

    def before_deletion(self, work: Work) -> None:
        pass

    def after_deletion(self, work: Work) -> None:
        if work.lightpath.owned and not work.shares_ports:
            self._at_both(work, lambda line: line.remove())

    def find(self, lightpath: Lightpath) -> list[DeviceObject]:
        lines = (transponder_at(self._context.fleet[port.device], port, lightpath) for port in lightpath.ports)
        return [found for line in lines for found in line.find()]
