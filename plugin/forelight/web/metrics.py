"""Prometheus metrics. Counts come from the events; gauges are read from the loop's memory at each scrape."""

from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from forelight.control.past import margin_row
from forelight.discovery.differences import Kind
from forelight.errors import StoreError
from forelight.loop.loop import Loop
from forelight.restoration.ledger import Step
from forelight.restoration.record import FINISHED, Phase
from forelight.web.feed import Batch
from forelight.web.webhooks import Courier

_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
WORSE_SHOWN_S = 86_400

Samples = Mapping[Any, float] | float


class Metrics(Collector):
    def __init__(self, couriers: Sequence[Courier]) -> None:
        self.loop: Loop | None = None
        self._couriers = couriers
        self._registry = registry = CollectorRegistry()

        def histogram(name: str, meaning: str) -> Histogram:
            return Histogram(name, meaning, ["step"], "forelight", registry=registry, buckets=_BUCKETS_S)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, "forelight", registry=registry)

        self._whole = histogram("step_duration_seconds", "A restoration's steps, with their deliberate waits.")
        self._busy = histogram("step_busy_seconds", "Software and device time in a restoration's steps.")
        self._overruns = counter("step_overruns", "Steps that went over their budget.", "step")
        self._ended = counter("restorations", "Restorations that have ended.", "outcome")
        self._alarms = counter("alarms", "Changes of an alarm's stage.", "stage", "kind")
        self._errors = counter("loop_errors", "Jobs of the loop that failed.")
        # A series that first appears at 1 shows no increase.
        for step in get_args(Step):
            for family in (self._whole, self._busy, self._overruns):
                family.labels(step)
        for outcome in sorted(FINISHED):
            self._ended.labels(outcome)
        ProcessCollector(registry=registry)
        registry.register(self)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def take(self, batch: Batch) -> None:
        for event in batch.events:
            match event["event"].split(".", 1):
                case "restoration", "step":
                    self._whole.labels(event["step"]).observe(event["duration_ms"] / 1000)
                    self._busy.labels(event["step"]).observe((event["software_ms"] + event["device_ms"]) / 1000)
                case "restoration", "overrun":
                    self._overruns.labels(event["step"]).inc()
                case "restoration", outcome if outcome in FINISHED:
                    self._ended.labels(outcome).inc()
                case "alarm", ("warning" | "confirmed" | "cleared") as stage:
                    self._alarms.labels(stage, event["kind"]).inc()
                case "loop", "error":
                    self._errors.inc()

    def collect(self) -> Iterable[Metric]:
        deliveries = {(hook.name, kind): count for hook in self._couriers for kind, count in hook.outcomes.items()}
        yield _family("webhook_events_total", "Events for webhooks.", deliveries, "webhook", "outcome")
        if self.loop:
            yield from _of_loop(self.loop)
            yield from _of_services(self.loop)
            yield from _of_restorations(self.loop)
            yield from _of_planned_work(self.loop)
            yield from _of_memory(self.loop)
            yield from _of_outlook(self.loop)
            with suppress(StoreError):
                yield from _of_store(self.loop)


def _of_loop(loop: Loop) -> Iterator[Metric]:
    unreachable, alarms = (health := loop.view.health).unreachable, health.alarms
    standing = Tally((one.stage, one.kind) for kinds in alarms.values() for one in kinds.values())
    standing += Tally({("confirmed", "ageing"): len(loop.ageing.standing)})
    levels = {(sensor["name"], sensor["level"]): 1 for sensor in loop.vibration_levels()}
    yield _family("leader", "Whether this process decides and writes.", loop.records.leading)
    yield _family("store_up", "Whether the store can be reached.", loop.store_problem is None)
    yield _family("playbook_refused", "Whether the playbook file is refused.", loop.playbook_file.problem is not None)
    yield _family("config_refused", "Whether the edited config is refused.", loop.inventory.problem is not None)
    yield _family(
        "inventory_version", "Goes up with each change to the devices, links or services.", loop.plant.version
    )
    yield _family("devices", "Devices in the config.", len(loop.plant.devices))
    yield _family("services", "Services in the config.", len(loop.plant.services))
    yield _family(
        "device_blind", "1 for each device that cannot be read.", {(name,): 1 for name in unreachable}, "device"
    )
    yield _family("receivers", "Receivers that are only watched.", len(loop.plant.receivers))
    differences = dict.fromkeys(zip(get_args(Kind)), 0) | Tally((one.kind,) for one in loop.comparing.standing.values())
    yield _family("network_differences", "Ways in which the network differs from the config.", differences, "kind")
    yield _family("polls_total", "Polls that were answered.", loop.poller.polls)
    yield _family("polls_skipped_total", "Polls left out, as the last had not ended.", loop.poller.skipped_polls)
    yield _family("readings_dropped_total", "Readings dropped under overload.", loop.watch.dropped_readings)
    yield _family("alarms_standing", "Alarms that have not cleared.", standing, "stage", "kind")
    yield _family("vibration_level", "1 for each sensor's present level.", levels, "sensor", "level")


def _of_services(loop: Loop) -> Iterator[Metric]:
    (services, recent, _), health, now_s = loop.records.view, loop.view.health, loop.clock.now_s()
    alarms = {(name, "confirmed", "ageing"): 1 for name in loop.ageing.standing}
    for state in (*services.values(), *loop.receivers.states.values()) if health.alarms or health.vibrating else ():
        for path in health.carrying(state):
            standing = (*health.alarms_on(path), *(alarm for alarm, _ in health.vibrating_over(path)))
            alarms |= {(state.name, one.stage, one.kind): 1 for one in standing if "expected" not in one.details}
    yield _family(
        "service_alarm",
        "1 for each standing alarm of a service that planned work does not explain.",
        alarms,
        "service",
        "stage",
        "kind",
    )
    trapped = {(name,): 1 for name in loop.without_way_round()}
    yield _family(
        "service_without_way_round",
        "1 if a cut or planned work has closed a service's last other route.",
        trapped,
        "service",
    )
    windows = {one.request.service: one.request.maintenance for one in recent if not one.finished}
    drains = ((name, state.drain) for name, state in services.items() if loop.records.leading)
    drained_s = {(name, windows.get(name) or ""): now_s - drain.since_s for name, drain in drains if drain}
    yield _family(
        "link_drained_seconds", "For how long an IP link has been drained.", drained_s, "service", "maintenance"
    )


def _of_restorations(loop: Loop) -> Iterator[Metric]:
    services, recent, departed = loop.records.view
    meant = {(name, state.intervention.kind): 1 for name, state in services.items() if state.intervention}
    yield _family("service_intervention", "1 for each service that someone else has changed.", meant, "service", "kind")
    gone = {(name,): 1 for name in departed}
    yield _family(
        "service_departed", "1 for each service that has left the config, until it is retired.", gone, "service"
    )
    runs = [record for record in recent if not record.finished] if loop.records.leading else []
    phases = Tally((str(run.status.phase),) for run in runs)
    held = {(run.request.service, hold.by): 1 for run in runs if (hold := run.status.hold)}
    stuck = {
        (run.request.service,): 1
        for run in runs
        if (run.status.phase == Phase.ROLLBACK or run.status.returning)
        and (hold := run.status.hold)
        and hold.by not in ("pause", "observe")
    }
    left = {(state.name,): len(state.leftovers) for state in services.values() if state.leftovers}
    yield _family("restorations_unfinished", "Restorations in each phase.", phases, "phase")
    yield _family("restoration_held", "1 for each service whose move waits, by the cause.", held, "service", "by")
    yield _family("rollback_stuck", "1 for each service whose rollback cannot go on.", stuck, "service")
    yield _family("leftover_paths", "Unused paths that could not be removed yet.", left, "service")


def _of_planned_work(loop: Loop) -> Iterator[Metric]:
    now_s, works = loop.clock.now_s(), loop.planned_work.view if loop.records.leading else ()
    coming = [work for work in works if not work.finished]
    phases = {(work.name, str(work.status.phase)): 1 for work in coming}
    starts = {(work.name,): work.window.start_s - now_s for work in coming}
    left = {(work.name,): work.services_left for work in coming}
    recent = (work for work in works if (work.status.finished_s or now_s) > now_s - WORSE_SHOWN_S)
    worse = {(work.name, span): db for work in recent for span, db in work.status.worse_db.items()}
    yield _family("maintenance_phase", "1 for each unfinished window's phase.", phases, "maintenance", "phase")
    yield _family("maintenance_starts_in_seconds", "Negative once it has started.", starts, "maintenance")
    yield _family(
        "maintenance_services_left", "Those that cannot go, or have not gone or come home.", left, "maintenance"
    )
    yield _family("maintenance_added_loss_db", "Of each span that came back worse.", worse, "maintenance", "span")


def _of_memory(loop: Loop) -> Iterator[Metric]:
    writer, margins = loop.history_writer, loop.memory.commissioning.margins
    unended = Tally((one.state,) for one in loop.incidents() if one.closed_s is None)
    rows = (margin_row(state, margins, None) for state in loop.records.view.services.values())
    commissioned = {(row["service"],): db for row in rows if (db := row["commissioned_db"]) is not None}
    down_s = {(name,): seconds for name, seconds in loop.memory.outages.ended_s.copy().items()}
    yield _family("history_up", "Whether the history can be written.", writer.problem is None)
    yield _family("history_lost_readings_total", "Readings dropped while it could not.", writer.lost_readings)
    yield _family("incidents", "Incidents that have not ended.", unended, "state")
    yield _family("service_outage_seconds_total", "Of the outages that have ended.", down_s, "service")
    yield _family("service_commissioned_margin_db", "Of the working path, at the worse end.", commissioned, "service")


def _of_outlook(loop: Loop) -> Iterator[Metric]:
    found = loop.ageing.latest
    lightpaths, spans = (found.lightpaths, found.spans) if found else ([], [])
    for name, meaning, rows, label, key in (
        ("lightpath_ageing_db_per_month", "The margin that it loses.", lightpaths, "lightpath", "db_per_month"),
        (
            "lightpath_days_left",
            "Until its margin runs out, if within two years.",
            lightpaths,
            "lightpath",
            "days_left",
        ),
        ("lightpath_laser_days_left", "The same for a laser.", lightpaths, "lightpath", "laser_days_left"),
        ("span_ageing_db_per_month", "The loss that it gains.", spans, "span", "db_per_month"),
    ):
        yield _family(name, meaning, {(row[label],): row[key] for row in rows if row[key] is not None}, label)


def _of_store(loop: Loop) -> Iterator[Metric]:
    signals = snapshot.signals_now(loop.clock) if (snapshot := loop.picture.latest) else {}
    states = {(name, one.state): 1 for name, one in signals.items() if one.state != "healthy"}
    yield _family("service_state", "1 for each service that is not known to be healthy.", states, "service", "state")
    margins = {(name,): signal.margin_db for name, signal in signals.items() if signal.margin_db is not None}
    forecasts = {(name,): signal.ttf_s for name, signal in signals.items() if signal.ttf_s is not None}
    yield _family("service_margin_db", "Margin to the mode's limit, at the worse end.", margins, "service")
    yield _family("service_time_to_failure_seconds", "The forecast, while an alarm stands.", forecasts, "service")
    yield _family("paused", "Whether an operator has stopped all writes.", loop.records.store.pause() is not None)


def _family(name: str, meaning: str, samples: Samples, *labels: str) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"forelight_{name}", meaning, labels=labels)
    for values, value in samples.items() if isinstance(samples, Mapping) else [((), samples)]:
        family.add_metric(values, value)
    return family
