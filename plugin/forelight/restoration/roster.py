"""Which stored state belongs to which configured service. A service is known by its ends, so its name may change."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from forelight.network.inventory import Service
from forelight.network.lightpath import Lightpath, derived_name
from forelight.network.plant import Plant
from forelight.restoration.record import Phase, Restoration, ServiceState, Status

FORMER_NAMES_KEPT = 10
_SWUNG = (Phase.MAKE, Phase.SETTLE, Phase.VERIFY)


class Roster(NamedTuple):
    services: dict[str, ServiceState]
    departed: dict[str, ServiceState]
    """They have left the config, and Forelight has made paths for them."""
    renamed: dict[str, str]
    """The new name of each stored state that has one."""


def match(plant: Plant, stored: Mapping[str, ServiceState]) -> Roster:
    """The stored states, brought up to the plant. One that needs no change is the same object as before."""
    kept = {name: state for name, state in stored.items() if _is_unchanged(plant, state)}
    rest = [state for name, state in stored.items() if name not in kept]
    # A state with paths of Forelight's goes before one that has only what the config says.
    rivals = {port.subject for state in rest if state.made for port in state.working.ports}
    wanting = [one for name, one in plant.services.items() if name not in kept or rivals & one.receivers]
    rest += [kept.pop(service.name) for service in wanting if service.name in kept]
    service_at = {subject: service.name for service in wanting for subject in service.receivers}
    chosen: dict[str, ServiceState] = {}
    for state in sorted(rest, key=lambda state: (not state.made, state.name not in plant.services)):
        a, z = (service_at.get(port.subject) for port in state.working.ports)
        if a and a == z and a not in chosen and all(_fits(plant, plant.services[a], path) for path in state.made):
            chosen[a] = state
    kept |= {one.name: _brought_up(plant, one, chosen.get(one.name)) for one in wanting}
    roster = Roster({name: kept[name] for name in plant.services}, {}, {})
    roster.renamed.update({state.name: name for name, state in chosen.items() if state.name != name})
    in_use = {path.name for state in chosen.values() for path in state.made}
    # A rename that was cut short leaves a copy, whose paths are the renamed service's.
    for state in (one for one in rest if one.made and in_use.isdisjoint(path.name for path in one.made)):
        name = state.name
        while name in plant.services or (name != state.name and name in stored):
            name = derived_name(f"former {state.name}", name)
        roster.departed[name] = state if name == state.name else _with_paths(state, name, lambda path: path)
    return roster


def held_back(plant: Plant, stored: Mapping[str, ServiceState], records: Iterable[Restoration]) -> list[Service]:
    """The services that are being moved or are drained, and whose new settings must wait, with the settings to keep."""
    moves = {one.request.service: one for one in records if one.status.phase != Phase.PENDING and not one.finished}
    services = []
    for name in (*moves, *(name for name, state in stored.items() if state.drain and name not in moves)):
        state, wanted = stored.get(name), plant.configured.get(name)
        if not state or not state.definition:
            continue
        if not (wanted and _runs_alike(wanted, state.definition)) and not obstacle(plant, state, moves.get(name)):
            successor = next(
                (one for one in plant.configured.values() if one.receivers & state.definition.receivers), None
            )
            # Whoever has lowered its autonomy is obeyed at once.
            services.append(state.definition.model_copy(update={"autonomy": (successor or state.definition).autonomy}))
    return services


def obstacle(plant: Plant, state: ServiceState, record: Restoration | None) -> str | None:
    """What the plant lacks for this move to go on."""
    paths = (record.status.old, record.status.new) if record else ()
    lacking = (plant.lack_of(path) for path in (*paths, *state.lit) if path)
    ends = state.definition.ends if state.definition else ()
    gone = (f"device {end.selector_device}" for end in ends if end.selector_device not in (None, *plant.devices))
    return next(filter(None, (*lacking, *gone)), None)


def stranding(plant: Plant, stored: Mapping[str, ServiceState], record: Restoration) -> str | None:
    """What a config that was edited while no loop ran lacks, for a move to be taken up again."""
    name, state = record.request.service, stored.get(record.request.service)
    if record.status.phase == Phase.PENDING:
        return None
    if name not in plant.configured and not (state and state.definition):
        return f"service {name}"
    return obstacle(plant, state, record) if state else None


def with_paths_of(state: ServiceState, status: Status) -> ServiceState:
    """For a move that ends where it is. A whole path that a selector may take must never pass for a leftover."""
    if status.new and status.method != "make-before-break" and status.phase in _SWUNG and not status.returning:
        # The old path has been taken down.
        half_built = status.new.name if status.phase in (Phase.MAKE, Phase.SETTLE) else None
        return state.model_copy(update={"working": status.new, "half_built": half_built})
    known = {path.name for path in (*state.lit, *state.leftovers)}
    for path in (path for path in (status.old, status.new) if path and path.name not in known and path.owned):
        is_whole = path is status.old or status.was_lit or status.set_up_s is not None
        is_standby = status.joined and is_whole and not state.standby and path.ports != state.working.ports
        state = state.model_copy(update={"standby": path} if is_standby else {"leftovers": (*state.leftovers, path)})
    return state


def _is_unchanged(plant: Plant, state: ServiceState) -> bool:
    service = plant.services.get(state.name)
    if service is None or not (state.definition is service or state.definition == service):
        return False
    is_plain = state.working.route == state.home.route and not (state.standby or state.leftovers)
    return is_plain or not any(map(plant.lack_of, (*state.lit, *state.leftovers)))


def _fits(plant: Plant, service: Service, path: Lightpath) -> bool:
    return not plant.lack_of(path) and service.receivers >= {port.subject for port in path.ports}


def _runs_alike(one: Service, other: Service) -> bool:
    return all(getattr(one, key) == getattr(other, key) for key in ("a", "z", "route", "slots", "standby", "mode"))


def _brought_up(plant: Plant, service: Service, state: ServiceState | None) -> ServiceState:
    home = plant.found_lightpath(service, service, 0)
    standby = plant.found_lightpath(service, service.standby, 1) if service.standby else None
    if state is None:
        return ServiceState(name=service.name, working=home, home=home, standby=standby, definition=service)

    def in_step(path: Lightpath) -> Lightpath:
        is_reversed = path.ports[0].device != service.a.device or path.ports[0].name not in service.a.ports
        turned = {"route": path.route[::-1], "ports": path.ports[::-1]} if is_reversed else {}
        return path.model_copy(update={"mode": service.mode, **turned})

    fits = partial(_fits, plant, service)
    before, state = state.definition, _with_paths(state, service.name, in_step)
    changes: dict[str, object] = {"definition": service, "retired_by": None}
    if has_moved := not (state.home.runs_like(home) and state.home.ports == home.ports):
        # The name tells readings of the old path from those of the new.
        known = (path for path in state.lit if path.runs_like(home) and path.ports == home.ports)
        home = next(known, home.model_copy(update={"name": derived_name(service.name, "found", state.home.name)}))
        changes["home"] = home.model_copy(update={"ownership": "foreign", "objects": ()})
    else:
        home = state.home
    working, other = state.working, state.standby
    # Where Forelight has not put the service, a new route in the config says where it is.
    if not fits(working) or (has_moved and working.ownership != "made" and home not in state.lit):
        working, changes["intervention"] = home, None
    if other and not fits(other):
        other = None
    if before and before.standby != service.standby and not (other and other.ownership == "made"):
        other = other if other and standby and other.runs_like(standby) else standby
    other = None if other and other.ports == working.ports else other
    leftovers = tuple(filter(fits, state.leftovers))
    return state.model_copy(update=changes | {"working": working, "standby": other, "leftovers": leftovers})


def _with_paths(state: ServiceState, name: str, change: Callable[[Lightpath], Lightpath]) -> ServiceState:
    def own(path: Lightpath) -> Lightpath:
        return change(path.model_copy(update={"service": name}))

    former = tuple(one for one in (*state.former_names, state.name) if one != name)[-FORMER_NAMES_KEPT:]
    paths = {"working": own(state.working), "home": own(state.home), "standby": state.standby and own(state.standby)}
    return state.model_copy(
        update={"name": name, "former_names": former, "leftovers": tuple(map(own, state.leftovers)), **paths}
    )
