"""The NETCONF reading source, as the loop builds it."""

from forelight.drivers.context import Context
from forelight.schema import Strict
from forelight.telemetry.netconf_source import NetconfSource


def build(context: Context) -> NetconfSource:
    context.config.source.options(Strict)
    return NetconfSource(context.fleet, context.scheduler.clock, context.plant.receiver_modes)
