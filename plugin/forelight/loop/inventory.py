"""The live inventory: the one way in which devices, links and services are added, changed and removed."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from forelight.config import Config
from forelight.config.declared import Joined, join, without
from forelight.config.plant import load_plant
from forelight.drivers.context import Context
from forelight.errors import InputError, StoreError
from forelight.loop.playbook_file import PlaybookFile, checked_playbook
from forelight.network.ip_layer import ip_link
from forelight.network.plant import Plant
from forelight.network.topology import Topology
from forelight.restoration.record import Phase
from forelight.restoration.records import Records
from forelight.restoration.roster import obstacle
from forelight.restoration.store import Declaration, Declares
from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner

LIVE_KEYS = (
    "autonomy",
    "network",
    "equipment",
    "modes",
    "risk_groups",
    "risk_group_file",
    "circuits",
    "devices",
    "services",
    "receivers",
    "ip",
    "sync",
)
"""The other keys of the config take effect at the next start."""
TRY_AGAIN_S = 10.0


class Inventory:
    def __init__(self, context: Context, owner: Owner, records: Records, playbook_file: PlaybookFile) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.problem: str | None = None
        """Why the latest config is not in force."""
        self.awaiting_restart: tuple[str, ...] = ()
        self._context, self._owner, self._records, self._playbook_file = context, owner, records, playbook_file
        self._offered: tuple[Config, Topology] | None = None
        self._store = records.store if isinstance(records.store, Declares) else None
        self._judged: tuple[Sequence[Declaration], Mapping[str, str]] | None = None
        """The store's declarations as they were last joined with the file, and why some were refused."""
        self._declared_problem: str | None = None

    def offer(self, config: Config, topology: Topology | None = None) -> None:
        """Any thread may offer a whole new config. Unless given, the topology stays.

        One that cannot be taken is refused with an event, and is tried again until it can, or another is offered.
        """

        def note() -> None:
            self._offered = config, topology or self._context.plant.topology
            self._owner.run("inventory", self._take)

        self._owner.post(note)

    def refuse(self, reason: str) -> None:
        """Any thread may say that the latest config could not even be read."""

        def note() -> None:
            self._offered = None
            self._note_problem(reason)

        self._owner.post(note)

    async def follow_store(self, *, again: bool = False) -> None:
        """Take up the services that the store declares, if they have changed."""
        if self._store is None:
            return
        context, declarations = self._context, await self._owner.call(None, self._store.declared)
        versions = [one.version for one in self._judged[0]] if self._judged and not again else None
        if versions == [one.version for one in declarations]:
            return
        running, topology = context.config, context.plant.topology
        joined = await self._owner.call(Urgency.POLL, join, without(running, context.declared), topology, declarations)
        problem, refusals = None, joined.refusals
        try:
            if joined.config.services != running.services:
                plant = await self._owner.call(Urgency.POLL, self._plant_of, joined.config, topology)
                await self._records.saver.all_ended()
                if context.config is running:
                    self._refuse_stranding(joined.config, plant)
                    self._put_in_force(joined, plant)
        except InputError as error:
            changed = (one for one in declarations if one.wanted != running.services_by_name.get(one.name))
            problem, refusals = str(error), {one.name: str(error) for one in changed} | refusals
            self._owner.run("declared", self._look_again, TRY_AGAIN_S)
        if context.config is running or context.config is joined.config:
            self._judged, self._declared_problem = (declarations, refusals), problem
        else:
            self._owner.run("declared", self._look_again)

    def answer(self) -> None:
        if self._store:
            self._owner.run("answers", self._answer)

    def review(self) -> None:
        """A change to a service may have been waiting for the end of its move."""
        if held_back := {service.name for service in self._context.plant.held_back}:
            moving = self._moving()
            if any(name not in moving and not self._records.services[name].drain for name in held_back):
                self._owner.run("held back", self._release)

    def notices(self, removal_problems: Mapping[str, str]) -> list[str]:
        lines = [f"the edited config is not in force: {self.problem}"] if self.problem else []
        lines += [f"the declared services are not in force: {self._declared_problem}"] * bool(self._declared_problem)
        refusals = self._judged[1] if self._judged and not self._declared_problem else {}
        lines += [f"the resource {name} is refused: {reason}" for name, reason in refusals.items()]
        lines += [f"a restart is needed for {', '.join(self.awaiting_restart)}"] if self.awaiting_restart else []
        lines += [f"a change to {one.name} waits for the end of its move" for one in self._context.plant.held_back]
        for name, state in self._records.departed.items():
            routes = " and ".join(path.route_text for path in state.made)
            causes = "".join(f": {removal_problems[one.name]}" for one in state.made if one.name in removal_problems)
            fate = f"is being removed{causes}" if state.retired_by else "stays lit until `forelight retire`"
            lines.append(f"{name} has left the config, and what Forelight made on {routes} {fate}")
        return lines

    async def _release(self) -> None:
        await self._records.saver.all_ended()
        if self._records.leading:
            self._records.follow_plant(self._context.plant)
            self.on_change()

    async def _look_again(self) -> None:
        await self.follow_store(again=True)
        self.answer()

    async def _answer(self) -> None:
        if self._store and self._judged and self._records.leading:
            in_file = self._context.config.services_by_name.keys() - self._context.declared
            with suppress(StoreError):  # The store ends the term, and the next leader answers.
                await self._owner.call(Urgency.POLL, self._store.answer, *self._judged, in_file)

    async def _take(self) -> float | None:
        if (offered := self._offered) is None:
            return None
        try:
            joined, plant = await self._owner.call(Urgency.POLL, self._prepare, *offered)
            await self._records.saver.all_ended()
            if offered is not self._offered:
                return None
            self._refuse_stranding(joined.config, plant)
        except InputError as error:
            self._note_problem(str(error))
            return TRY_AGAIN_S
        before = self._context.config
        keys = (key for key in Config.model_fields if key not in (*LIVE_KEYS, "folder", "file"))
        self.awaiting_restart = tuple(key for key in keys if getattr(offered[0], key) != getattr(before, key))
        self._offered = self.problem = None
        self._put_in_force(joined, plant)
        self._owner.run("declared", self._look_again)
        return None

    def _put_in_force(self, joined: Joined, plant: Plant) -> None:
        context, config = self._context, joined.config
        context.config, context.declared = config, joined.declared
        self._records.follow_plant(plant)
        facts: dict[str, object] = {"version": context.plant.version, "autonomy": config.autonomy}
        facts |= {"devices": len(plant.devices), "services": len(plant.services)}
        facts |= {"awaiting_restart": list(self.awaiting_restart)} if self.awaiting_restart else {}
        context.events.emit("config.loaded", self._owner.clock.now_s(), "config", **facts)
        self._playbook_file.reload()
        self.on_change()

    def _prepare(self, offered: Config, topology: Topology) -> tuple[Joined, Plant]:
        """On a worker."""
        running = self._context.config
        fields = {key: getattr(offered if key in (*LIVE_KEYS, "file") else running, key) for key in Config.model_fields}
        config = Config.model_construct(running.model_fields_set | offered.model_fields_set, **fields)
        joined = join(config, topology, self._store.declared() if self._store else ())
        return joined, self._plant_of(joined.config, topology)

    def _plant_of(self, config: Config, topology: Topology) -> Plant:
        plant = load_plant(config, topology)
        # A guard that names a service would otherwise lapse with a rename.
        checked_playbook(config.playbook, plant)
        for sensor in config.sensors:
            plant.spans_named(f"sensor {sensor.name}", sensor.spans)
        plant.share_with(self._context.plant)
        return plant

    def _refuse_stranding(self, config: Config, plant: Plant) -> None:
        """Otherwise Forelight could no longer watch, finish or remove what it has made."""
        states = self._records.services
        for run in self._records.runs():
            if run.status.started_s is not None and (lack := obstacle(plant, states[run.request.service], run.record)):
                raise InputError(f"{run.name} is moving {run.request.service}, and needs {lack}")
        staying = {subject for service in plant.services.values() for subject in service.receivers}
        for state in states.values():
            lack = next(filter(None, map(plant.lack_of, state.made)), None)
            if lack and state.working.ports[0].subject in staying:
                raise InputError(f"service {state.name} has a path over {lack}; move it first")
        routers, moving = config.ip.reachable(plant.devices), self._moving()
        for name, service in self._context.plant.services.items():
            if service.is_ip_link and name in states and (states[name].drain or name in moving):
                for end in (end for end in ip_link(service).ends if end.router not in routers):
                    raise InputError(f"{name} is drained or being moved, and needs router {end.router}")

    def _moving(self) -> set[str]:
        return {run.request.service for run in self._records.runs() if run.status.phase != Phase.PENDING}

    def _note_problem(self, reason: str) -> None:
        if reason != self.problem:
            self.problem = reason
            self._context.events.emit("config.refused", self._owner.clock.now_s(), "config", reason=reason)
            self.on_change()
