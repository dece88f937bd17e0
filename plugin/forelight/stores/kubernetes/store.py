"""The store itself: restorations, services, windows and the pause, under one leader."""

import os
import secrets
import socket
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

from forelight.restoration.record import Pause, Request, Restoration, ServiceState
from forelight.restoration.store import Declaration
from forelight.restoration.window import Maintenance, Window
from forelight.scheduling import Scheduler
from forelight.stores.kubernetes.api import Api, Object, name_of, version_of
from forelight.stores.kubernetes.archive import Archive
from forelight.stores.kubernetes.janitor import Janitor
from forelight.stores.kubernetes.leadership import Leadership
from forelight.stores.kubernetes.members import LeaseMembers
from forelight.stores.kubernetes.resources import (
    MAINTENANCE,
    PAUSE,
    RESTORATION,
    SERVICE,
    read_pause,
    service_object_name,
    to_fields,
)
from forelight.stores.kubernetes.restorations import Restorations, request_essence
from forelight.stores.kubernetes.services import Services, spec_essence
from forelight.stores.kubernetes.watch_cache import WatchCache
from forelight.stores.kubernetes.windows import Windows
from forelight.stores.kubernetes.writers import LeaseWriters

LEASE_NAME = "forelight-leader"
PAUSE_NAME = "network"
SHORTEST_MEMBER_S = 2


class KubernetesStore:
    def __init__(self, api: Api, lease_s: int, keep_finished: int) -> None:
        token = secrets.token_hex(4)
        identity = f"{socket.gethostname()}_{os.getpid()}_{token}"
        self.writers = LeaseWriters(api, LEASE_NAME, identity, lease_s)
        self.members = LeaseMembers(api, f"forelight-member-{token}", identity, max(lease_s // 2, SHORTEST_MEMBER_S))
        self._api = api
        self._records = WatchCache(api, RESTORATION, request_essence)
        self._optical = WatchCache(api, SERVICE, self._service_essence)
        self._pauses = WatchCache(api, PAUSE)
        self._planned = WatchCache(api, MAINTENANCE, request_essence)
        self._caches = (self._records, self._optical, self._pauses, self._planned)
        self._leadership = Leadership(self.writers.lease, identity, self._caches, self._claim)
        archive = Archive(api)
        self._janitor = Janitor(api, self._records, archive, keep_finished, self.term)
        self._restorations = Restorations(api, self._records, archive, self._leadership, self._janitor)
        self._windows = Windows(api, self._planned, self._leadership)
        self._services = Services(api, self._optical, self._leadership)
        self._on_change: Callable[[], None] = lambda: None

    def restorations(self, since_s: float = 0.0) -> list[Restoration]:
        return self._restorations.restorations(since_s)

    def latest(self, count: int) -> list[Restoration]:
        return self._restorations.latest(count)

    def requests(self) -> dict[str, Request]:
        return self._restorations.requests()

    def restoration(self, name: str) -> Restoration | None:
        return self._restorations.restoration(name)

    def create(self, restoration: Restoration) -> None:
        self._restorations.create(restoration)
        self._on_change()

    def amend(self, name: str, changes: dict[str, Any]) -> None:
        self._restorations.amend(name, changes)
        self._on_change()

    def revise(self, name: str, changes_to: Callable[[Restoration], dict[str, Any]]) -> Restoration:
        revised = self._restorations.revise(name, changes_to)
        self._on_change()
        return revised

    def save_status(self, restoration: Restoration) -> None:
        self._restorations.save_status(restoration)

    def prune(self, before_s: float) -> None:
        self._janitor.prune(before_s)
        self._windows.prune(before_s)

    def windows(self) -> list[Maintenance]:
        return self._windows.all()

    def put_window(self, name: str, window: Window) -> None:
        self._windows.put(name, window)
        self._on_change()

    def save_window_status(self, work: Maintenance) -> None:
        self._windows.save_status(work)

    def services(self) -> dict[str, ServiceState]:
        return self._services.states()

    def save_services(self, *states: ServiceState) -> None:
        self._services.save(states)

    def drop_service(self, name: str) -> None:
        self._services.drop(name)

    def declared(self) -> list[Declaration]:
        return self._services.declared()

    def answer(self, judged: Collection[Declaration], refusals: Mapping[str, str], in_file: Collection[str]) -> None:
        self._services.answer(judged, refusals, in_file)

    def pause(self) -> Pause | None:
        """Any Pause counts, whatever its name."""
        return next(map(read_pause, self._pauses.all()), None)

    def set_pause(self, pause: Pause | None) -> None:
        def send(found: Object | None) -> Object:
            spec = to_fields(pause) if pause else {}
            if found:
                return self._api.patch(PAUSE, PAUSE_NAME, {"spec": spec})
            return self._api.create(PAUSE, PAUSE.new({"name": PAUSE_NAME}, spec=spec))

        if pause:
            self._leadership.write(self._pauses, PAUSE_NAME, send, as_leader=False)
        else:
            for found in self._api.list(PAUSE)["items"]:
                self._api.delete(PAUSE, name_of(found))
                self._pauses.discard(found)
        self._on_change()

    def serve(self, scheduler: Scheduler, on_change: Callable[[], None]) -> None:
        def changed() -> None:
            self._leadership.review()
            self._on_change()

        def lead_changed() -> None:
            self._janitor.wake()
            on_change()

        # A loop tries again by itself, and should soon hear that the store is away.
        self._api.patience_s = self._api.timeout_s
        self._records.start(changed)
        self._pauses.start(changed)
        self._planned.start(changed)
        self._optical.start(changed)
        self._leadership.start(lead_changed)
        self._on_change = on_change
        self._janitor.start()
        self._janitor.wake()

    def term(self) -> str | None:
        return self._leadership.term()

    def resign(self) -> None:
        self.writers.lease.resign()

    def problem(self) -> str | None:
        return self._leadership.problem()

    def has_leader(self) -> bool:
        return self.writers.lease.is_held()

    def close(self) -> None:
        self._janitor.stop()
        self._leadership.stop()
        self.members.leave()
        for cache in self._caches:
            cache.stop()
        self._api.close()

    def _service_essence(self, found: Object) -> Hashable:
        """The leader has written each status itself."""
        return spec_essence(found) if self.term() else version_of(found)

    def _claim(self, term: str) -> None:
        moving = self._restorations.claim(term)
        self._windows.claim(term)
        self._pauses.refresh()
        self._optical.refresh()
        for name in map(service_object_name, moving):
            if "status" in (self._optical.get(name) or {}):
                self._optical.put(self._api.patch(SERVICE, name, {"status": {"leader": term}}, "/status"))
