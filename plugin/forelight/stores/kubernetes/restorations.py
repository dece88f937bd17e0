"""The Restoration resources, as the records that the loop and the commands work with."""

import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from threading import Lock
from typing import Any

from forelight.errors import InputError
from forelight.restoration.record import EXPIRY, FORELIGHT, Request, Restoration
from forelight.stores.kubernetes.api import Api, Object, name_of, uid_of
from forelight.stores.kubernetes.archive import Archive
from forelight.stores.kubernetes.janitor import Janitor
from forelight.stores.kubernetes.leadership import Leadership
from forelight.stores.kubernetes.resources import (
    FINALIZER,
    RESTORATION,
    age_order,
    has_finalizer,
    is_finished,
    is_object_name,
    read_request,
    read_restoration,
    restoration_status,
    timestamp,
    to_fields,
)
from forelight.stores.kubernetes.watch_cache import WatchCache

TERM_ANNOTATION = "forelight.dev/term"
EXPIRES_AFTER_S = 300.0
"""For a request that no loop was there to take up. Whoever made it no longer expects traffic to move."""


def request_essence(found: Object) -> tuple[object, ...]:
    metadata = found["metadata"]
    return metadata["uid"], metadata["generation"], metadata.get("deletionTimestamp")


class Restorations:
    def __init__(self, api: Api, cache: WatchCache, archive: Archive, leadership: Leadership, janitor: Janitor) -> None:
        self._api = api
        self._cache = cache
        self._archive = archive
        self._leadership = leadership
        self._janitor = janitor
        self._running: dict[str, Object] = {}
        """The object that the leader means by each name. One that vanishes lives on here, until it has rolled back."""
        self._ending = Lock()
        """So that one that ends while the requests are read is not noted as running again."""

    def restorations(self, since_s: float = 0.0) -> list[Restoration]:
        records = self._with_archive(self._objects(), since_s, float("inf"))
        return [record for record in records if not record.finished or (record.status.finished_s or 0) >= since_s]

    def latest(self, count: int) -> list[Restoration]:
        return self._with_archive(self._objects(), 0.0, count)[-count:]

    def requests(self) -> dict[str, Request]:
        with self._ending:
            unfinished = [found for found in self._objects() if not is_finished(found)]
            for found in unfinished if self._leadership.term() else ():
                self._running.setdefault(name_of(found), found)
        return {name_of(found): read_request(found) for found in unfinished}

    def restoration(self, name: str) -> Restoration | None:
        if not is_object_name(name):
            return None
        if found := self._meant(name, self._cache.get(name)):
            return read_restoration(found)
        for page in filter(None, self._archive.pages(name=name)):
            return max(page.values(), key=lambda record: record.status.finished_s or 0)
        return None

    def create(self, restoration: Restoration) -> None:
        """The status is left for the first save, which follows at once, so that this is one write."""
        name, is_leaders = restoration.name, restoration.request.is_leaders
        metadata: Object = {"name": name, "finalizers": [FINALIZER]}
        if is_leaders:
            metadata["annotations"] = {TERM_ANNOTATION: self._leadership.term()}

        def send(_: Object | None) -> Object:
            return self._api.create(RESTORATION, RESTORATION.new(metadata, spec=to_fields(restoration.request)))

        self._leadership.write(self._cache, name, send, as_leader=is_leaders)

    def amend(self, name: str, changes: dict[str, Any]) -> None:
        self._leadership.write(self._cache, name, partial(self._amended, name, lambda _: changes))

    def revise(self, name: str, changes_to: Callable[[Restoration], dict[str, Any]]) -> Restoration:
        """It goes by the server's copy, as the person may have seen more than this replica's watch has brought."""
        revised: list[Restoration] = []

        def changes_of(meant: Object) -> Object:
            changes = changes_to(read_restoration(meant))
            revised.append(read_restoration(meant | {"spec": meant["spec"] | changes}))
            return changes

        def send(_: Object | None) -> Object | None:
            return self._amended(name, changes_of, self._cache.fetch(name))

        self._leadership.write(self._cache, name, send, as_leader=False)
        return revised[-1]

    def save_status(self, restoration: Restoration) -> None:
        name = restoration.name

        def send(found: Object | None) -> Object | None:
            if (before := self._meant(name, found)) is None:
                raise InputError(f"there is no restoration {name!r}")
            status = restoration_status(restoration, before) | {"leader": self._leadership.term()}
            if has_vanished := self._has_vanished(name, found):
                after = before | {"status": status}
            else:
                after = RESTORATION.new(_as_read(self._guarded(before, restoration.request)), status=status)
                after = self._cache.put(self._api.replace(RESTORATION, after, "/status"))
            self._running[name] = after
            if restoration.finished:
                with self._ending:
                    del self._running[name]
            self._janitor.note(before, after, has_vanished=has_vanished)
            return None

        self._leadership.write(self._cache, name, send)

    def claim(self, term: str) -> set[str]:
        """Take over the unfinished ones. Returns the names of their services."""
        self._cache.refresh()
        self._running = {}
        for found in self._cache.all():
            if not is_finished(found):
                age_s = time.time() - datetime.fromisoformat(found["metadata"]["creationTimestamp"]).timestamp()
                if "status" not in found and age_s > EXPIRES_AFTER_S:
                    self._api.patch(RESTORATION, name_of(found), {"spec": {"cancelled_by": EXPIRY}})
                claimed = self._api.patch(RESTORATION, name_of(found), {"status": {"leader": term}}, "/status")
                if not is_finished(self._cache.put(claimed)):
                    self._running[name_of(claimed)] = claimed
        return {found["spec"]["service"] for found in self._running.values()}

    def _amended(self, name: str, changes_of: Callable[[Object], Object], found: Object | None) -> Object | None:
        if (meant := self._meant(name, found)) is None:
            raise InputError(f"there is no restoration {name!r}")
        changes = changes_of(meant)
        if self._has_vanished(name, found):
            self._running[name] = meant | {"spec": meant["spec"] | changes}
            return None
        return self._api.patch(RESTORATION, name, {"metadata": _as_read(meant), "spec": changes})

    def _guarded(self, found: Object, request: Request) -> Object:
        """With a finalizer, before anything is done for it; and with a cancellation that its metadata only implied."""
        changes: Object = {}
        if not has_finalizer(found) and "deletionTimestamp" not in found["metadata"]:
            changes["metadata"] = {"finalizers": [*found["metadata"].get("finalizers", ()), FINALIZER]}
        if request.cancelled_by and "cancelled_by" not in (self._cache.get(name_of(found)) or found)["spec"]:
            changes["spec"] = {"cancelled_by": request.cancelled_by}
        if not changes:
            return found
        changes["metadata"] = changes.get("metadata", {}) | _as_read(found)
        return self._api.patch(RESTORATION, name_of(found), changes)

    def _objects(self) -> list[Object]:
        present = {name_of(found): found for found in self._cache.all()}
        meant = (self._meant(name, present.get(name)) for name in present | self._running)
        return sorted(filter(None, meant), key=age_order)

    def _has_vanished(self, name: str, found: Object | None) -> bool:
        running = self._running.get(name)
        return running is not None and (found is None or uid_of(found) != uid_of(running))

    def _meant(self, name: str, found: Object | None) -> Object | None:
        term = self._leadership.term()
        if term and (running := self._running.get(name)) and self._has_vanished(name, found):
            return running | {"metadata": running["metadata"] | {"deletionTimestamp": timestamp()}}
        # A former leader's request may arrive after this one has made its own.
        made_in = found["metadata"].get("annotations", {}).get(TERM_ANNOTATION) if found else None
        if term and found and "status" not in found and made_in not in (None, term):
            return found | {"spec": {"cancelled_by": FORELIGHT} | found["spec"]}
        return found

    def _with_archive(self, objects: list[Object], since_s: float, enough: float) -> list[Restoration]:
        present = {uid_of(found) for found in objects}
        archived: dict[str, Restoration] = {}
        for page in self._archive.pages(since_s) if len(objects) < enough else ():
            archived |= {uid: record for uid, record in page.items() if uid not in present}
            if len(objects) + len(archived) >= enough:
                break
        wanted = (found for found in objects if not is_finished(found) or since_s < float("inf"))
        # A resource that was restored from a backup has a new uid, and is still the record in the archive.
        both = (*archived.values(), *map(read_restoration, wanted))
        records = {(record.name, record.status.created_s): record for record in both}
        return sorted(records.values(), key=lambda record: (record.status.created_s is None, record.status.created_s))


def _as_read(found: Object) -> Object:
    return {key: found["metadata"][key] for key in ("name", "resourceVersion")}
