"""Reading from a controller whether a lightpath is still one of its services, and if not, what has taken its place."""

from contextlib import suppress

from forelight.drivers.context import Context
from forelight.drivers.controller.paths import ControllerPaths
from forelight.drivers.inspection import NetconfInspector, at_line_ports, found_instead, port_pairs
from forelight.drivers.selector import NetconfSelector
from forelight.errors import DeviceError
from forelight.restoration.roles import Alteration, Drivers, Inquiry, Inspection, Position


def drivers_with(context: Context, paths: ControllerPaths) -> Drivers:
    selector = NetconfSelector(context)
    return Drivers(paths, selector, ControllerInspector(context, paths, selector), lights_in_turn=True)


class ControllerInspector:
    def __init__(self, context: Context, paths: ControllerPaths, selector: NetconfSelector) -> None:
        self._plant, self._paths, self._selector = context.plant, paths, selector
        self._devices = NetconfInspector(context, selector)
        self._now_s = context.scheduler.clock.now_s

    def inspect(self, inquiry: Inquiry) -> Inspection:
        service, path, asked_s = inquiry.service, inquiry.lightpath, self._now_s()
        if inquiry.is_swinging:
            return Inspection()  # The controller itself takes the line ports down for that.
        # Only a transponder that has a selector is sure to be reached over NETCONF.
        found = list(at_line_ports(inquiry, self._devices.lasers(inquiry))) if service.can_make_before_break else []
        with suppress(DeviceError):
            listed = self._paths.listed_on(path, asked_s)
            is_gone = listed is not None and not any(one.runs_like(path) for one in listed)
            is_gone = is_gone or self._paths.is_going(path)
            if is_gone:
                found.append(Alteration(path.ports[0].device, "removed", "the controller no longer has it in service"))
            for ports in port_pairs(self._plant, inquiry):
                for channel in self._paths.listed_on(path.model_copy(update={"ports": ports}), asked_s) or ():
                    if any(one.ports == ports and channel.runs_like(one) for one in (path, *inquiry.others)):
                        continue
                    if is_gone or all(map(Position.carries, self._selector.read(service), ports)):
                        return Inspection(tuple(found), found_instead(path, channel.route, channel.slots, ports))
        return Inspection(tuple(found))
