"""The checks. Each gets a new ring, and believes the witness and the devices, never the driver."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from forelight.conformance.bench import (
    MOVER,
    NEIGHBOUR,
    NEIGHBOUR_SLOTS,
    SWINGER,
    Action,
    Attach,
    Bench,
    ContractError,
    new_bench,
)
from forelight.emulator.fitting import DEFAULT_RELEASE
from forelight.emulator.selector import Command
from forelight.errors import DeviceError, ForelightError, WritesStoppedError
from forelight.network.lightpath import Lightpath
from forelight.restoration.roles import Work

MAX_HIT_MS = 50.0
DEFAULT_MODE = "100G-SC"
_RETRY_S = 60.0
_MAX_RETRIES = 120
_LIFE: tuple[Action, ...] = ("make", "settle", "remove")


def run_check(name: str, attach: Attach, release: str = DEFAULT_RELEASE, mode: str = DEFAULT_MODE) -> None:
    """Raises `ContractError` if the driver fails the check of this name."""
    with new_bench(attach, release, mode) as bench:
        try:
            CHECKS[name](bench)
        except ForelightError as error:
            raise ContractError(f"a call that must succeed raised {type(error).__name__}: {error}") from error
        _require(bench.witness.lost_ms(NEIGHBOUR) == 0, "a neighbour's traffic must not be touched")


def moves_traffic(bench: Bench) -> None:
    service = bench.plant.services[MOVER]
    work = bench.run(bench.detour(MOVER), "make", "settle")
    bench.selector.join(service, work.lightpath)
    _require_unmoved(bench, "make, settle and join")
    ends = bench.selector.read(service)
    _require(all(len(end.members) == 2 for end in ends), "after join, read must list both ports as members")
    _switch(bench, work.lightpath)
    active = tuple(end.active for end in bench.selector.read(service))
    _require(active == work.lightpath.ports, "read must tell the ports that are selected")
    for end in service.ends:
        alarms = bench.lab.devices[end.device].server.model.state(None)
        _require("SwitchAwayFrom" not in alarms, f"switch must leave no command standing, and did at {end.device}")


def leaves_nothing(bench: Bench) -> None:
    service = bench.plant.services[MOVER]
    work = bench.run(bench.detour(MOVER), "remove")
    _require_as_found(bench, "removing what was never made")
    bench.run(bench.run(work, "make"), "remove")
    _require_as_found(bench, "removing what was never lit")
    work = bench.run(work, "make", "settle")
    bench.selector.join(service, work.lightpath)
    bench.selector.leave(service, work.lightpath)
    bench.run(work, "remove", "remove")
    _require_as_found(bench, "leave and remove")
    _require_unmoved(bench, "a standby's whole life")


def survives_a_crash_at_each_stage(bench: Bench) -> None:
    """The stage that a crash interrupts is done again. Of a long wait's stages, the first few stand for the rest."""
    for crashed in _LIFE:
        for crash_stage in range(5):
            work, is_done = bench.detour(MOVER), False
            for action in _LIFE:
                while action == crashed and not is_done and work.stage < crash_stage:
                    work, is_done = bench.step(action, work)
                if action == crashed and not is_done:
                    is_done = bench.step(action, work)[1]
                    bench.restart()
                work = bench.run(work, action)
            _require_as_found(bench, f"a crash at stage {crash_stage} of {crashed}")
            if is_done:
                break
    _require_unmoved(bench, "crashes")


def keeps_what_is_there(bench: Bench) -> None:
    proposed = bench.detour(MOVER)
    made = bench.run(proposed, "make", "settle")
    _switch(bench, made.lightpath)
    lost_ms = bench.witness.lost_ms(MOVER)
    bench.restart()
    again = bench.run(proposed, "make", "settle")
    _require(again.lightpath.runs_like(made.lightpath), "make, done again from stage 0, must find what it built")
    bench.selector.join(bench.plant.services[MOVER], again.lightpath)
    _switch(bench, again.lightpath)
    _require(bench.witness.lost_ms(MOVER) == lost_ms, "make, settle and switch, done again, must cost no traffic")


def writes_nothing_past_the_gate(bench: Bench) -> None:
    service, work = bench.plant.services[MOVER], bench.detour(MOVER)
    for action in _LIFE:
        if action == "remove":
            old = bench.found(MOVER)
            selector = bench.selector
            for call, path in (
                (selector.join, work.lightpath),
                (selector.switch, work.lightpath),
                (selector.switch, old),
            ):
                with _gate_closed(bench, call.__name__):
                    call(service, path)
                call(service, path)
                bench.wait(1)
            with _gate_closed(bench, "leave"):
                selector.leave(service, work.lightpath)
            selector.leave(service, work.lightpath)
        is_done = False
        while not is_done:
            with _gate_closed(bench, f"stage {work.stage} of {action}"):
                getattr(bench.paths, action)(work)
            work, is_done = bench.step(action, work)
    _require(not bench.paths.find(work.lightpath), "a remove that the gate held up must finish afterwards")


def stops_when_the_gate_closes(bench: Bench) -> None:
    """The device that is being written to may finish its transaction."""
    first: list[tuple[str, int]] = []

    def close_gate(name: str, _: bytes) -> None:
        if not first:
            bench.is_gate_open = False
            first.append((name, bench.writes(except_device=name)))

    for name, device in bench.lab.devices.items():
        device.after_write = partial(close_gate, name)
    with suppress(WritesStoppedError):
        work = bench.run(bench.detour(MOVER), "make", "settle")
        bench.selector.join(bench.plant.services[MOVER], work.lightpath)
    _require(first and bench.writes(except_device=first[0][0]) == first[0][1], "the gate is checked before each write")


def removes_only_what_it_owns(bench: Bench) -> None:
    service, old = bench.plant.services[MOVER], bench.found(MOVER)
    new = bench.run(bench.detour(MOVER), "make", "settle").lightpath
    _switch(bench, new)
    bench.selector.leave(service, old)
    before = bench.snapshot()
    for unowned in (old, old.adopted(())):
        bench.run(Work(unowned, other=new), "remove")
        _require(bench.snapshot() == before, "remove must leave what was neither made nor adopted")
    objects = bench.paths.find(old)
    _require({found.device for found in objects} & {port.device for port in old.ports}, "find must name a transponder")
    bench.run(Work(old.adopted(objects), other=new), "remove")
    _require(not bench.paths.find(old), "remove must delete what was adopted")
    home = old.model_copy(update={"name": "mover-home", "ownership": "made"})
    _switch(bench, bench.run(Work(home, other=new), "make", "settle").lightpath)
    _require(bench.witness.lost_ms(SWINGER) == 0, "a service on the same link must not be touched")


def reports_foreign_spectrum(bench: Bench) -> None:
    bench.run(bench.detour(MOVER), "make", "settle")
    masks = {fibre: mask for fibre, mask in bench.paths.foreign_spectrum("ROADM-C").items() if mask}
    _require(masks == {"A-C": NEIGHBOUR_SLOTS.mask}, "foreign_spectrum must list others' channels, and not its own")


def spares_spectrum_in_use(bench: Bench) -> None:
    """It may refuse, or choose other slots."""
    work, is_made = _attempt(bench, bench.detour(MOVER, NEIGHBOUR_SLOTS))
    clashes = work.lightpath.slots.mask & NEIGHBOUR_SLOTS.mask and "A-C" in work.lightpath.route
    _require(not (is_made and clashes), "make must not claim slots that are in use")
    _remove_patiently(bench, work)
    _require_as_found(bench, "a make on slots that are in use")


def cleans_up_after_a_dead_device(bench: Bench) -> None:
    bench.lab.devices["ROADM-B"].dead = True
    work, is_made = _attempt(bench, bench.detour(MOVER))
    _require(not is_made, "make or settle must raise a DeviceError if a ROADM is dead")
    bench.lab.devices["ROADM-B"].dead = False
    _remove_patiently(bench, work)
    _require_as_found(bench, "a make that failed")
    _require_unmoved(bench, "a make that failed")


def respects_an_operator(bench: Bench) -> None:
    service, new = bench.plant.services[MOVER], bench.run(bench.detour(MOVER), "make", "settle").lightpath
    bench.selector.join(service, new)
    device = bench.lab.devices[service.z.device]
    commands: tuple[Command, ...] = ("force", "lockout")
    for command in commands:
        device.operator_command(MOVER, command)
        with _refusal(f"switch must refuse under an operator's {command}"):
            bench.selector.switch(service, new)
        _require(bench.selector.read(service)[1].operator_command, f"an operator's {command} must stand, and show")
        _require_unmoved(bench, f"a switch under an operator's {command} at one end")
        device.operator_command(MOVER, None)


def keeps_the_selected_path(bench: Bench) -> None:
    service = bench.plant.services[MOVER]
    bench.selector.join(service, bench.run(bench.detour(MOVER), "make", "settle").lightpath)
    with _refusal("leave must refuse the path that is selected"):
        bench.selector.leave(service, bench.found(MOVER))
    _require_unmoved(bench, "leave")


def swings_one_port(bench: Bench) -> None:
    work, old = bench.run(bench.detour(SWINGER), "stage"), bench.found(SWINGER)
    _require(bench.witness.lost_ms(SWINGER) == 0, "stage must not touch the ports that carry traffic")
    bench.run(Work(old.adopted(bench.paths.find(old)), other=work.lightpath), "remove")
    _require_carried_by(bench, bench.run(work, "make", "settle").lightpath)
    _require_unmoved(bench, "another service's swing")


CHECKS: dict[str, Callable[[Bench], None]] = {
    check.__name__: check
    for check in (
        moves_traffic,
        leaves_nothing,
        survives_a_crash_at_each_stage,
        keeps_what_is_there,
        writes_nothing_past_the_gate,
        stops_when_the_gate_closes,
        removes_only_what_it_owns,
        reports_foreign_spectrum,
        spares_spectrum_in_use,
        cleans_up_after_a_dead_device,
        respects_an_operator,
        keeps_the_selected_path,
        swings_one_port,
    )
}


def _require(holds: object, contract: str) -> None:
    if not holds:
        raise ContractError(contract)


def _switch(bench: Bench, lightpath: Lightpath) -> None:
    before_ms = bench.witness.lost_ms(MOVER)
    bench.selector.switch(bench.plant.services[MOVER], lightpath)
    _require_carried_by(bench, lightpath)
    hit_ms = bench.witness.lost_ms(MOVER) - before_ms
    _require(hit_ms <= MAX_HIT_MS, f"a switch may cost {MAX_HIT_MS:g} ms of traffic, and cost {hit_ms:g}")


def _require_carried_by(bench: Bench, built: Lightpath) -> None:
    bench.wait(1)
    route = bench.witness.route(built.service)
    _require(route == (built.route, built.route[::-1]), f"traffic must run as built, {built.route}, not on {route}")
    for port in built.ports:
        tuned = re.findall(r"<frequency>([\d.]+)<", bench.lab.devices[port.device].running_xml())
        _require(built.slots.centre_thz in map(float, tuned), f"{port.subject} must be tuned to the slots as built")


def _require_unmoved(bench: Bench, cause: str) -> None:
    bench.wait(1)
    _require(not bench.witness.moves(MOVER) and not bench.witness.outages(MOVER), f"{cause} must leave traffic alone")


def _require_as_found(bench: Bench, cause: str) -> None:
    changed = [name for name, content in bench.snapshot().items() if content != bench.at_start[name]]
    _require(not changed, f"after {cause}, all must be as it was found, but not so {', '.join(changed)}")


def _attempt(bench: Bench, work: Work) -> tuple[Work, bool]:
    """Make and settle, as far as they go."""
    try:
        for action in _LIFE[:2]:
            is_done = False
            while not is_done:
                work, is_done = bench.step(action, work)
    except DeviceError:
        return work._replace(stage=0), False
    return work, True


def _remove_patiently(bench: Bench, work: Work) -> None:
    """As the loop's audits do."""
    for _ in range(_MAX_RETRIES):
        bench.wait(_RETRY_S)
        with suppress(DeviceError):
            bench.run(work, "remove")
            return
    raise ContractError("remove must succeed in the end, once the devices answer")


@contextmanager
def _refusal(contract: str) -> Iterator[None]:
    try:
        yield
    except DeviceError:
        return
    raise ContractError(contract)


@contextmanager
def _gate_closed(bench: Bench, call: str) -> Iterator[None]:
    bench.is_gate_open, before = False, bench.writes()
    with suppress(WritesStoppedError):
        yield
    bench.is_gate_open = True
    _require(bench.writes() == before, f"{call} must not write while the gate is closed")
