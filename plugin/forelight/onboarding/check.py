"""Checking a config against its network. Only `repair` writes."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from forelight.diagnosis.service_classes import ServiceClasses, differs
from forelight.discovery.equipment import mismatches
from forelight.discovery.scan import Scan, on_each
from forelight.errors import DeviceError
from forelight.netconf.dialects import dialect_name
from forelight.network.inventory import Device
from forelight.network.lightpath import Lightpath
from forelight.onboarding.attachment import AttachedNetwork
from forelight.onboarding.drift import gaps, rebuild, selector_problems
from forelight.onboarding.ip_links import IpLinks
from forelight.onboarding.orphans import Orphan, find_orphans, reason_to_keep, remove_orphan
from forelight.onboarding.readiness import Assessor, Readiness
from forelight.onboarding.refresh import Watched, watch_readings
from forelight.restoration.record import ServiceState

WATCH_S = 20.0
_READINGS = {"osnr_db": "OSNR", "pre_fec_ber": "BER", "rx_power_dbm": "power"}


class DeviceRow(NamedTuple):
    device: str
    role: str
    dialect: str | None
    readings: list[str]
    refresh_s: float | None


class CheckFinding(NamedTuple):
    kind: str
    """`unreachable`, `config`, `drift` or `orphan`."""
    subject: str
    problem: str
    repairable: bool = False


class CheckReport(NamedTuple):
    devices: list[DeviceRow]
    services: list[Readiness]
    findings: list[CheckFinding]
    missing: list[tuple[str, str]]
    """Each device of which the config could say more, and what. It is no problem, but less can be done without it."""
    notes: list[str]
    unready: list[str]
    """The services that are configured to move without a hit, and cannot."""

    @property
    def is_well(self) -> bool:
        return not (self.findings or self.unready)


class _Inspection(NamedTuple):
    scans: dict[str, Scan]
    problems: dict[str, str]
    states: dict[str, ServiceState]
    moving: set[str]
    orphans: list[Orphan]


def check(attached: AttachedNetwork, *, offline: bool = False, watch_s: float = WATCH_S) -> CheckReport:
    """`offline` contacts no device. `watch_s` is the longest that a device's readings are watched."""
    plant, began_s = attached.plant, attached.loop.clock.now_s()
    seen = _Inspection({}, {}, attached.states(), set(), []) if offline else _inspect(attached)
    watched = {} if offline else watch_readings(attached, [n for n in plant.devices if n not in seen.problems], watch_s)
    watched |= {name: Watched(False, problem) for name, problem in seen.problems.items()}
    findings = [CheckFinding("unreachable", name, one.problem) for name, one in watched.items() if one.problem]
    for name, found in seen.scans.items():
        findings += (CheckFinding("config", name, problem) for problem in mismatches(plant.devices[name], found))
    for one in plant.receivers.values():
        if one.device in seen.scans and one.port not in seen.scans[one.device].ports:
            findings.append(CheckFinding("config", one.name, f"{one.device} has no port {one.port}"))
    assessor, ip_links = Assessor(attached, seen.scans, watched), None if offline else IpLinks(attached, watch_s)

    def judge(name: str) -> tuple[list[CheckFinding], Readiness]:
        service, state = plant.services[name], seen.states[name]
        drift, obstacles = ([], []) if offline or name in seen.moving else _drift(attached, state, seen.scans)
        obstacles += ["its path is not as recorded"] if drift else []
        obstacles += ip_links.obstacles(name) if ip_links and service.moves_by_drain and name not in seen.moving else ()
        return drift, assessor.assess(service, state, obstacles, name in seen.moving)

    # Not on the scheduler's threads, which the drivers need meanwhile.
    judged = list(on_each(judge, plant.services)[0].values())
    # A loop may have begun a move while its service was being read.
    settled = plant.services.keys() - attached.moving(seen.states, began_s)
    findings += (finding for drift, _ in judged for finding in drift if finding.subject in settled)
    findings += (_orphan_finding(attached, orphan, seen.scans) for orphan in seen.orphans)
    findings += _router_findings(ip_links, watched, attached.moving(seen.states, began_s)) if ip_links else ()
    services = _with_classes(attached, [row for _, row in judged], seen.states, watched)
    able = {name for name, one in plant.services.items() if one.mode and (one.can_make_before_break or one.is_ip_link)}
    return CheckReport(
        devices=[_device_row(attached, name, watched[name]) for name in plant.devices if name in watched],
        services=services,
        findings=findings,
        missing=[
            (name, one) for name, device in plant.devices.items() for one in _missing(device, seen.scans.get(name))
        ],
        notes=list(_notes(attached, services, seen)),
        unready=[row.service for row in services if row.service in able and not row.hitless],
    )


def repair(attached: AttachedNetwork) -> Iterator[str]:
    """Removes the orphans that surely carry nothing, and rebuilds paths that Forelight made. Yields each outcome."""
    attached.lead()
    attached.loop.context.gate()
    seen = _inspect(attached)
    for orphan in seen.orphans:
        try:
            if reason_to_keep(attached, orphan, seen.scans) is None:
                remove_orphan(attached, orphan)
                yield f"removed the orphan {orphan.name}"
        except DeviceError as error:
            yield f"could not remove the orphan {orphan.name}: {error}"
    for name, state in seen.states.items():
        for path in state.lit if name not in seen.moving else ():
            try:
                if _may_rebuild(attached, path) and gaps(attached, path, seen.scans):
                    rebuild(attached, path)
                    yield f"rebuilt the path of {name} over {path.route_text}"
            except DeviceError as error:
                yield f"could not rebuild the path of {name}: {error}"


def _inspect(attached: AttachedNetwork) -> _Inspection:
    """A loop stores a path before it writes it. So with the store read before and after, none of its is an orphan."""
    began_s, stored = attached.loop.clock.now_s(), list(attached.store.services().values())
    before = attached.states()
    scans, problems = attached.scan(attached.plant.devices)
    statuses = [record.status for record in attached.store.restorations(since_s=began_s)]
    stored += attached.store.services().values()
    known = {path.name for state in stored for path in (*state.lit, *state.leftovers)}
    known |= {path.name for status in statuses for path in (status.old, status.new) if path}
    orphans = find_orphans(attached.plant, scans, known, (path for state in before.values() for path in state.lit))
    return _Inspection(scans, problems, before, attached.moving(before, began_s), orphans)


def _drift(
    attached: AttachedNetwork, state: ServiceState, scans: Mapping[str, Scan]
) -> tuple[list[CheckFinding], list[str]]:
    elsewhere, obstacles = selector_problems(attached, attached.plant.services[state.name], state)
    findings = [
        CheckFinding("drift", state.name, gap, _may_rebuild(attached, path))
        for path in state.lit
        for gap in gaps(attached, path, scans)
    ]
    return findings + [CheckFinding("drift", state.name, problem) for problem in elsewhere], obstacles


def _router_findings(ip_links: IpLinks, watched: Mapping[str, Watched], moving: set[str]) -> Iterator[CheckFinding]:
    for router, problem in ip_links.view.unreadable.items():
        if not (router in watched and watched[router].problem):
            yield CheckFinding("unreachable", router, problem)
    for link, problem in ip_links.unexplained():
        if link.service not in moving:
            yield CheckFinding("orphan", str(link), problem)


def _with_classes(
    attached: AttachedNetwork, rows: list[Readiness], states: Mapping[str, ServiceState], watched: Mapping[str, Watched]
) -> list[Readiness]:
    if attached.config.service_class_model is None:
        return rows
    latest = {subject: reading for one in watched.values() for subject, reading in one.readings.items()}
    ends = {name: [latest[p.subject] for p in one.working.ports if p.subject in latest] for name, one in states.items()}
    classes = ServiceClasses(attached.config.service_class_model).looks_like(ends)
    return [
        row._replace(looks_like=label, class_differs=differs(attached.plant.services[row.service], label))
        if (label := classes.get(row.service))
        else row
        for row in rows
    ]


def _may_rebuild(attached: AttachedNetwork, path: Lightpath) -> bool:
    observes = attached.plant.services[path.service].autonomy == "observe"
    return path.ownership == "made" and attached.writes_devices and not observes


def _orphan_finding(attached: AttachedNetwork, orphan: Orphan, scans: Mapping[str, Scan]) -> CheckFinding:
    problem = f"Forelight made it on {', '.join(orphan.ports)}, but has no record of it"
    doubt = reason_to_keep(attached, orphan, scans)
    return CheckFinding(
        "orphan", orphan.name, f"{problem}; it may carry traffic, as {doubt}" if doubt else problem, not doubt
    )


def _missing(device: Device, found: Scan | None) -> Iterator[str]:
    if device.role == "amplifier" and not device.spans:
        yield "its `spans` are not given, so its readings place no fault"
    for port in found.line_ports if found and device.site else ():
        if port not in device.line_ports:
            yield f"{port} is not among its `line_ports`, so it cannot be a spare"


def _device_row(attached: AttachedNetwork, name: str, watched: Watched) -> DeviceRow:
    dialect = None
    if not watched.problem and (attached.writes_devices or attached.config.source.name == "netconf"):
        with suppress(DeviceError):
            dialect = dialect_name(attached.fleet[name])
    readings = watched.readings.values()
    given = [label for key, label in _READINGS.items() if any(getattr(one, key) is not None for one in readings)]
    return DeviceRow(name, attached.plant.devices[name].role, dialect, given, watched.refresh_s)


def _notes(attached: AttachedNetwork, services: list[Readiness], seen: _Inspection) -> Iterator[str]:
    topology = attached.plant.topology
    yield f"the network has {len(topology.sites)} sites and {len(topology.links)} links; the config has " + (
        f"{len(attached.plant.devices)} devices and {len(services)} services"
    )
    if attached.config.autonomy == "observe":
        yield "Forelight only observes: set `autonomy` to approve, prepare or act to let it move traffic"
    if pause := attached.store.pause():
        yield f"Forelight is paused by {pause.by}"
    if services and not attached.plant.risk_groups:
        yield "there are no risk groups, so it is unknown whether a standby shares a duct with its working path"
    if not all(row.adopted for row in services):
        yield "a path that is not adopted stays lit after a move, and keeps its ports: see `forelight adopt`"
    switched = {(device, port) for device, found in seen.scans.items() for port in found.switched_ports}
    if held := [
        name
        for name, service in attached.plant.services.items()
        if service.can_make_before_break
        and switched & {(end.device, port) for end in service.ends for port in end.ports}
    ]:
        yield f"after a move, the old path stays until you lead its odu-connection to the new one: {', '.join(held)}"
    if seen.moving:
        yield f"not checked for drift, as they are being moved: {', '.join(sorted(seen.moving))}"
