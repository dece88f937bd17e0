"""The Maintenance resources. A finalizer keeps a deleted one until its services are home."""

from pydantic import Field

from forelight.restoration.window import Maintenance, Stage, Window, WindowStatus
from forelight.stores.kubernetes.api import Api, Object, name_of, version_of
from forelight.stores.kubernetes.leadership import Leadership
from forelight.stores.kubernetes.resources import (
    DELETION,
    MAINTENANCE,
    Condition,
    conditions,
    read_fields,
    to_fields,
)
from forelight.stores.kubernetes.watch_cache import WatchCache

FINALIZER = "forelight.dev/return-home"
MAX_MESSAGE = 2000


class MaintenanceStatus(WindowStatus):
    conditions: list[Condition] = Field([])
    message: str | None = None
    leader: str | None = Field(None, description="the term of the leader that last wrote it")


class Windows:
    def __init__(self, api: Api, cache: WatchCache, leadership: Leadership) -> None:
        self._api, self._cache, self._leadership = api, cache, leadership
        self._known: dict[int, Maintenance] = {}

    def all(self) -> list[Maintenance]:
        self._known = known = {
            version_of(found): self._known.get(version_of(found)) or _read(found) for found in self._cache.all()
        }
        return list(known.values())

    def put(self, name: str, window: Window) -> None:
        def send(found: Object | None) -> Object:
            if found is None:
                return self._api.create(MAINTENANCE, MAINTENANCE.new({"name": name}, spec=to_fields(window)))
            return self._api.patch(MAINTENANCE, name, {"spec": window.model_dump(mode="json")})

        self._leadership.write(self._cache, name, send, as_leader=False)

    def save_status(self, work: Maintenance) -> None:
        def send(found: Object | None) -> Object | None:
            if found and not work.finished:
                found = self._with_finalizer(found, is_wanted=True)
            if found is None:
                return None
            phase, message = work.status.phase, work.message[:MAX_MESSAGE]
            is_current = _read(found).window == work.window
            facts = {"Clear": is_current and phase == Stage.CLEAR, "Finished": is_current and work.finished}
            shown = {"conditions": conditions(found, facts, phase.title(), message), "message": message}
            status = to_fields(work.status) | shown | {"leader": self._leadership.term()}
            metadata = {"name": work.name, "resourceVersion": found["metadata"]["resourceVersion"]}
            found = self._api.replace(MAINTENANCE, MAINTENANCE.new(metadata, status=status), "/status")
            return self._with_finalizer(self._cache.put(found), is_wanted=not work.finished)

        self._leadership.write(self._cache, work.name, send)

    def claim(self, term: str) -> None:
        self._cache.refresh()
        for found in self._cache.all():
            if "finished_s" in found.get("status", {}):
                self._with_finalizer(found, is_wanted=False)
            else:
                self._cache.put(self._api.patch(MAINTENANCE, name_of(found), {"status": {"leader": term}}, "/status"))

    def prune(self, before_s: float) -> None:
        for found in self._cache.all():
            if found.get("status", {}).get("finished_s", before_s) < before_s:
                self._api.delete(MAINTENANCE, name_of(found), resourceVersion=found["metadata"]["resourceVersion"])

    def _with_finalizer(self, found: Object, *, is_wanted: bool) -> Object:
        metadata = found["metadata"]
        present = metadata.get("finalizers", [])
        if (FINALIZER in present) == is_wanted or (is_wanted and "deletionTimestamp" in metadata):
            return found
        finalizers = [*present, FINALIZER] if is_wanted else [one for one in present if one != FINALIZER]
        changes = {"finalizers": finalizers, "resourceVersion": metadata["resourceVersion"]}
        return self._api.patch(MAINTENANCE, name_of(found), {"metadata": changes})


def _read(found: Object) -> Maintenance:
    deleted = {"cancelled_by": DELETION} if "deletionTimestamp" in found["metadata"] else {}
    status = {key: value for key, value in found.get("status", {}).items() if key in WindowStatus.model_fields}
    return Maintenance(
        name=name_of(found),
        window=read_fields(Window, deleted | found["spec"], found),
        status=read_fields(WindowStatus, status, found),
    )
