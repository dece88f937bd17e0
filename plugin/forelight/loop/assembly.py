"""Building a loop from a config, in real time or on a virtual clock."""

from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

from forelight.clock import SteadyClock
from forelight.config import Config
from forelight.config.declared import join
from forelight.config.plant import load_plant
from forelight.drivers.context import Context, keep_in_step
from forelight.drivers.gate import write_gate
from forelight.errors import ForelightError, describe_failure
from forelight.events import EventStream
from forelight.history import History
from forelight.loop.config_files import ConfigFiles
from forelight.loop.loop import Loop
from forelight.netconf.fencing import fenced
from forelight.netconf.fleet import Fleet
from forelight.netconf.wire import Connect
from forelight.network.topology import Topology
from forelight.restoration.records import Records
from forelight.restoration.store import Declares
from forelight.scheduling import Scheduler
from forelight.scheduling.owner import Owner
from forelight.stores.database import Database
from forelight.stores.journal import Journal
from forelight.stores.opening import open_journal, open_store

SHUTDOWN_S = 10.0


class Groundwork(NamedTuple):
    """What all that write to devices are built on."""

    context: Context
    owner: Owner
    records: Records
    journal: Journal


@contextmanager
def assemble(config: Config, scheduler: Scheduler, events: EventStream, **parts: Any) -> Iterator[Loop]:
    """A loop that has not started. `parts` are those of `groundwork`."""
    with groundwork(config, scheduler, events, **parts) as (context, owner, records, journal):
        drivers, source = config.driver.load("drivers")(context), config.source.load("sources")(context)
        yield Loop(context, owner, records, journal, drivers, source)


@contextmanager
def groundwork(
    config: Config,
    scheduler: Scheduler,
    events: EventStream,
    *,
    topology: Topology | None = None,
    connect: Connect | None = None,
    database: Database | None = None,
    history: History | None = None,
    needs_lead: bool = True,
) -> Iterator[Groundwork]:
    """Unless given, the topology, the connections, the database and the history are the config's."""
    with ExitStack() as resources:
        plant, clock, declared = load_plant(config, topology), scheduler.clock, frozenset[str]()
        store, database = open_store(config, resources, database)
        if isinstance(store, Declares) and (declarations := store.declared()):
            config, declared, _ = join(config, plant.topology, declarations)
            plant = load_plant(config, plant.topology)
        records = Records(store, plant, owner := Owner(scheduler), events, config.restoration.all_budgets_ms)
        gate = write_gate(lambda: context.config.autonomy, store, lambda: not needs_lead or records.leading)
        if connect is None:
            from forelight.gnmi.reaching import connector

            reach = config.login, config.known_hosts, config.call_home, config.request_timeout_s
            connect = resources.enter_context(connector(lambda: plant.devices.values(), *reach, clock))

        def report(event: str, device: str, reason: str) -> None:
            events.emit(event, clock.now_s(), device, reason=reason)

        if needs_lead and store.writers:
            connect = fenced(connect, store.writers, gate, report)
        fleet = Fleet(plant.devices.values(), connect, clock, config.request_timeout_s, gate)
        keep_in_step(fleet, plant, scheduler)
        resources.callback(fleet.close)
        context: Context = Context(config, plant, fleet, scheduler, events, gate, resources, records.orphans_among)
        context.declared = declared
        yield Groundwork(context, owner, records, open_journal(config, resources, database, history))


@contextmanager
def run_live(
    source: Config | ConfigFiles,
    events: EventStream,
    clock: SteadyClock | None = None,
    topology: Topology | None = None,
) -> Iterator[Loop]:
    """The loop runs on its own threads until the block ends. A move in flight then stops at a safe point."""
    from forelight.scheduling.live import LiveScheduler

    clock, config = clock or SteadyClock(), source if isinstance(source, Config) else source.config
    scheduler = LiveScheduler(clock, partial(_report, events, clock))
    with ExitStack() as stack:
        stack.callback(scheduler.stop, 0)
        loop = stack.enter_context(assemble(config, scheduler, events, topology=topology))
        stack.callback(loop.records.saver.step_down)
        stack.callback(scheduler.stop, SHUTDOWN_S)
        loop.start()
        if isinstance(source, ConfigFiles):
            scheduler.run("config files", lambda: source.look(loop.inventory) * clock.speed)
        yield loop


def _report(events: EventStream, clock: SteadyClock, job: Hashable, error: Exception) -> None:
    events.emit("loop.error", clock.now_s(), "loop", job=str(job), reason=describe_failure(error))
    if not isinstance(error, ForelightError):
        from forelight.logs import get_logger  # Commands that only load a plant start sooner without structlog.

        get_logger(__name__).error("job.failed", job=str(job), exc_info=error)
