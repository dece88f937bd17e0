"""The loop's audit of the config: it reads one device after the other, and compares them as `sync` does."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy

from forelight.discovery.comparison import DRIVERS_OF_DEVICES, GivesAccount, Seen, compare, devices_to_scan
from forelight.discovery.differences import Difference
from forelight.discovery.scan import Scan, scan
from forelight.drivers.context import Context
from forelight.drivers.controller.listing import Account
from forelight.errors import DeviceError, ForelightError
from forelight.restoration.health import Health
from forelight.restoration.records import Records
from forelight.restoration.roles import PathDriver
from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner

FIRST_AFTER_S = 180.0
"""A start has more pressing reads to make."""
CONFIRM_AFTER_S = 20.0
"""Devices are read at different moments, and someone may be half way through a change."""

Found = dict[tuple[str, str, str], Difference]


class Comparing:
    def __init__(self, context: Context, owner: Owner, records: Records, paths: PathDriver, health: Health) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.on_service_differs: Callable[[str], None] = lambda service: None
        self.standing: Found = {}
        """It is replaced, never changed, so any thread may read it."""
        self._context, self._owner, self._records, self._health = context, owner, records, health
        self._controller = paths if isinstance(paths, GivesAccount) else None
        self._scans: dict[str, Scan] = {}
        self._account: Account | None = None
        self._doubtful: Found = {}
        """Seen once. Their devices are read again before anyone is told."""
        self._round_due_s = self._confirm_due_s = 0.0
        self._version = context.plant.version

    def start(self) -> None:
        if self._controller or self._context.config.driver.name in DRIVERS_OF_DEVICES:
            self._round_due_s = self._owner.clock.now_s() + min(FIRST_AFTER_S, self._context.config.sync.period_s)
            self._wake()
            self._context.plant.on_change(self._wake)

    def rows(self) -> list[dict[str, str]]:
        return [one.row() for one in self.standing.values()]

    def _wake(self) -> None:
        self._owner.run("comparing", self._turn)

    async def _turn(self) -> float:
        """An edit that may have settled a difference is held against the last replies, which takes no new round."""
        now_s, plant, period_s = self._owner.clock.now_s, self._context.plant, self._context.config.sync.period_s
        if now_s() >= self._round_due_s - 1e-6:
            self._round_due_s = now_s() + period_s  # Also now, so that a round that fails is not repeated at once.
            if self._records.leading:
                await self._look(devices_to_scan(self._context.config, plant))
            else:
                self._scans, self._account, self._doubtful, self.standing = {}, None, {}, {}
            self._round_due_s = now_s() + period_s
        elif self._doubtful and now_s() >= self._confirm_due_s - 1e-6:
            wanted = frozenset().union(*(one.devices for one in self._doubtful.values()))
            await self._look(name for name in devices_to_scan(self._context.config, plant) if name in wanted)
        elif self._version != plant.version and self.standing:
            await self._look(None)
        return max(min(self._round_due_s, self._confirm_due_s if self._doubtful else self._round_due_s) - now_s(), 0)

    async def _look(self, devices: Iterable[str] | None) -> None:
        records, before, moving = self._records, dict(self._records.services), self._moving()
        believed, self._doubtful = self.standing | (self._doubtful if devices is not None else {}), {}
        if devices is not None:
            await self._read(list(devices))
        moving |= self._moving() | {name for name, state in records.services.items() if state is not before.get(name)}
        plant = copy(self._context.plant)
        self._scans = {name: found for name, found in self._scans.items() if name in plant.devices}
        is_same_config, self._version = self._version == plant.version, plant.version
        if self._controller and self._account is None:
            return
        seen, states = Seen(dict(self._scans), self._account), {**records.departed, **records.services}
        differences = await self._owner.call(Urgency.AUDIT, compare, self._context.config, plant, states, moving, seen)
        found = {(one.kind, one.subject, one.detail): one for one in differences}
        unread = set(devices_to_scan(self._context.config, plant)) - seen.scans.keys()
        # What cannot be judged now has not been put right.
        unjudged = {key: one for key, one in self.standing.items() if one.subject in moving or one.devices & unread}
        self._stand((unjudged if is_same_config else {}) | {key: found[key] for key in found if key in believed})
        self._doubtful = {key: one for key, one in found.items() if key not in self.standing}
        self._confirm_due_s = self._owner.clock.now_s() + CONFIRM_AFTER_S

    async def _read(self, devices: list[str]) -> None:
        for name in devices:
            self._scans.pop(name, None)
            if name in self._context.plant.devices and name not in self._health.unreachable:
                with suppress(DeviceError):
                    self._scans[name] = await self._owner.call(Urgency.AUDIT, scan, self._context.fleet[name])
        if self._controller:
            self._account = None
            with suppress(ForelightError):
                self._account = await self._owner.call(Urgency.AUDIT, self._controller.account)

    def _moving(self) -> set[str]:
        return {run.request.service for run in self._records.runs() if run.status.started_s is not None}

    def _stand(self, standing: Found) -> None:
        before, self.standing = self.standing, standing
        for event, these, others in (("network.agrees", before, standing), ("network.differs", standing, before)):
            for one in (these[key] for key in these if key not in others):
                service = one.subject if one.kind.endswith("-service") else None
                details = {"kind": one.kind, "detail": one.detail, "service": service}
                self._context.events.emit(event, self._owner.clock.now_s(), one.subject, **details)
        for one in (standing[key] for key in standing if key not in before and key[0].endswith("-service")):
            self.on_service_differs(one.subject)
        if before.keys() != standing.keys():
            self.on_change()
