"""Loading the config's detectors, and the entry point of the built-in one."""

from forelight.alarms.detectors import Detector, Panel
from forelight.alarms.signal import SignalMonitor
from forelight.drivers.context import Context
from forelight.errors import InputError
from forelight.plugins import Plugin
from forelight.schema import Strict


def build_signal(context: Context, plugin: Plugin) -> SignalMonitor:
    plugin.options(Strict)  # It has none: its settings are the config's `alarms`.
    return SignalMonitor(context.config.alarms, context.config.forecast_model)


def load_detectors(context: Context) -> Panel:
    def report(name: str, error: Exception) -> None:
        reason = f"{type(error).__name__}: {error}"
        context.events.emit(
            "loop.error", context.scheduler.clock.now_s(), "loop", job=f"detector {name}", reason=reason
        )

    detectors: dict[str, Detector] = {}
    for plugin in context.config.detectors:
        if plugin.name in detectors:
            raise InputError(f"detector {plugin.name} is listed twice")
        detectors[plugin.name] = plugin.load("detectors")(context, plugin)
    return Panel(detectors, report)
