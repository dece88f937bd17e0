"""How the wavelengths that are lit differ from the config's services. A service is known by its ends."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from forelight.discovery.differences import Difference, Edit, Kind, edits_between
from forelight.discovery.tracing import Wave
from forelight.network.inventory import Channel, End, Service
from forelight.network.lightpath import LinePort
from forelight.network.modes import BUILT_IN_MODES
from forelight.network.plant import Plant
from forelight.restoration.record import ServiceState

Key = tuple[str, str]
"""A transponder and a line port."""


def keys_of(ends: Iterable[End]) -> list[Key]:
    return [(end.device, port) for end in ends for port in end.ports]


def devices_along(plant: Plant, route: Iterable[str], transponders: Iterable[str]) -> frozenset[str]:
    links = (plant.topology.links[name] for name in route if name in plant.topology.links)
    roadms = (plant.roadm_at.get(site) for link in links for site in (link.a, link.z))
    return frozenset(transponders).union(roadm.name for roadm in roadms if roadm)


def channel_text(channel: Channel | Wave) -> str:
    return f"{' > '.join(channel.route)}, slots {channel.slots}"


class Traffic:
    def __init__(self, plant: Plant, waves: Sequence[Wave], is_cleared: Callable[[Sequence[Key]], bool]) -> None:
        """`is_cleared` says whether someone has taken the channels of these ports away, and not just a part."""
        self._plant, self._is_cleared = plant, is_cleared
        self._wave_at = {(port.device, port.name): wave for wave in waves for port in wave.ports}

    def waves_of(self, service: Service) -> list[Wave]:
        """Those that join its two ends, from `a` to `z`."""
        far, waves = keys_of([service.z]), []
        for key in keys_of([service.a]):
            if wave := self._wave_at.get(key):
                wave = wave if _key(wave.ports[0]) == key else wave.reversed()
                waves += [wave] * (_key(wave.ports[1]) in far)
        return waves

    def judge(
        self, service: Service, state: ServiceState | None, devices: frozenset[str]
    ) -> tuple[Service | None, Difference | None]:
        """The service as the config should have it, or None if it is gone; and the difference, if there is one."""
        waves, keys = self.waves_of(service), keys_of(service.ends)
        own = {_key(port) for wave in waves for port in wave.ports}
        lost = {key for key in keys if key in self._wave_at and key not in own}

        def differs(kind: Kind, detail: str, *edits: Edit) -> Difference:
            along = devices_along(self._plant, (link for wave in waves for link in wave.route), devices)
            return Difference(kind, service.name, detail, along, edits)

        def are_cleared(ports: Iterable[Key]) -> bool:
            return self._is_cleared([key for key in ports if key not in lost])

        if not waves and are_cleared(keys):
            detail = f"nothing joins {_ends_text(service)} any more"
            return None, differs("gone-service", detail, Edit(("services", service.name)))
        firsts, seconds = ([(end.device, end.ports[index]) for end in service.ends] for index in (0, -1))
        ours = [wave for wave in waves if _is_ours(wave, state)]
        theirs = [wave for wave in waves if wave not in ours]
        home = next((wave for wave in theirs if _is_on(wave, service, 0)), None)
        is_away = not home and lost.isdisjoint(firsts) and any(state and wave.is_path(state.working) for wave in ours)
        if waves and not (home or is_away) and are_cleared(firsts):
            home = (theirs or ours)[0]
        if home is None and not is_away:
            return service, differs("broken-service", f"its light cannot be followed between {_ends_text(service)}")
        wanted = _at_home_on(service, home, lost) if home else _with_ports(service, None, lost)
        if wanted.can_make_before_break:
            # An unknown path of Forelight's own is an orphan, which is for `check`.
            second = next((wave for wave in waves if _is_on(wave, wanted, 1)), None)
            if second and second in theirs and not second.is_marked and not is_away:
                wanted = wanted.model_copy(update={"standby": second.channel})
            elif wanted.standby and not second and (wanted.a != service.a or are_cleared(seconds)):
                wanted = wanted.model_copy(update={"standby": None})
        if wanted == service:
            return service, None
        detail = "; ".join(_changes(service, wanted))
        return wanted, differs("changed-service", detail, *edits_between("services", service, wanted))


def _key(port: LinePort) -> Key:
    return port.device, port.name


def _is_on(wave: Wave, service: Service, index: int) -> bool:
    return all(port.name == end.ports[index] for port, end in zip(wave.ports, service.ends, strict=True))


def _is_ours(wave: Wave, state: ServiceState | None) -> bool:
    """A path that Forelight made never becomes the home route."""
    paths = (*state.lit, *state.leftovers) if state else ()
    return any(wave.is_path(path) and (wave.is_marked or path.ownership == "made") for path in paths)


def _at_home_on(service: Service, wave: Wave, lost: Collection[Key]) -> Service:
    is_other_signal = wave.slots.width != service.slots.width and service.mode in BUILT_IN_MODES
    mode = wave.mode if wave.mode and is_other_signal else service.mode
    moved = _with_ports(service, wave, lost)
    return moved.model_copy(update={"route": wave.route, "slots": wave.slots, "mode": mode})


def _with_ports(service: Service, first: Wave | None, lost: Collection[Key]) -> Service:
    ends = {}
    for index, (label, end) in enumerate(zip("az", service.ends, strict=True)):
        if first and first.ports[index].name != end.ports[0]:
            other_side = "secondary" if end.selector_device and end.home_on == "primary" else "primary"
            end = end.model_copy(update={"ports": end.ports[::-1], "home_on": other_side})
        ends[label] = end.on_one_port() if (end.device, end.ports[-1]) in lost else end
    changed = service.model_copy(update=ends)
    unprotected = {"standby": None, "keep_standby_lit": False}
    return changed if changed.can_make_before_break else changed.model_copy(update=unprotected)


def _ends_text(service: Service) -> str:
    return " and ".join(f"{end.device}/{end.ports[0]}" for end in service.ends)


def _changes(old: Service, new: Service) -> Iterator[str]:
    if (old.route, old.slots) != (new.route, new.slots):
        yield f"it runs over {channel_text(new)}, not {channel_text(old)}"
    if old.mode != new.mode:
        yield f"its mode is {new.mode}"
    if _ends_text(old) != _ends_text(new):
        yield f"it is on {_ends_text(new)}"
    for device, port in sorted(set(keys_of(old.ends)) - set(keys_of(new.ends))):
        yield f"another service uses {device}/{port}"
    if old.standby != new.standby:
        yield f"a standby is lit over {channel_text(new.standby)}" if new.standby else "its standby is gone"
