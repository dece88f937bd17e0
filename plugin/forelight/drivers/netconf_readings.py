"""The NETCONF reading source, as the loop builds it."""

from forelight.drivers.context import Context
from forelight.network.inventory import receiver
from forelight.network.modes import Mode
from forelight.schema import Strict
from forelight.telemetry.netconf_source import NetconfSource


def build(context: Context) -> NetconfSource:
    context.config.source.options(Strict)
    return NetconfSource(context.fleet, context.scheduler.clock, receiver_modes(context))


def receiver_modes(context: Context) -> dict[str, Mode]:
    return {
        receiver(end.device, port): mode
        for service in context.plant.services.values()
        if (mode := context.plant.mode_of(service))
        for end in service.ends
        for port in end.ports
    }
