"""`OpticalService` resources. The status of each is Forelight's. One whose spec describes a service is the user's.

A finalizer keeps such a resource, and so the record in its status, until Forelight has nothing left to keep there.
"""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pydantic import ValidationError

from forelight.network.inventory import Service
from forelight.restoration.record import ServiceState
from forelight.restoration.store import Declaration
from forelight.schema import describe
from forelight.stores.kubernetes.api import Api, Object, name_of, uid_of, version_of
from forelight.stores.kubernetes.leadership import Leadership
from forelight.stores.kubernetes.resources import (
    SERVICE,
    acceptance,
    read_service,
    service_object_name,
    service_status,
    verdict,
    with_acceptance,
)
from forelight.stores.kubernetes.watch_cache import WatchCache

FINALIZER = "forelight.dev/retire"
WRITES_AT_ONCE = 8


def spec_essence(found: Object) -> tuple[str, int]:
    """The generation counts changes to the spec, and a deletion."""
    return uid_of(found), found["metadata"]["generation"]


class Services:
    def __init__(self, api: Api, cache: WatchCache, leadership: Leadership) -> None:
        self._api, self._cache, self._leadership = api, cache, leadership
        # A follower asks after each change, so only what has changed is read again.
        self._states: dict[int, ServiceState] = {}
        self._declarations: dict[int, Declaration] = {}

    def states(self) -> dict[str, ServiceState]:
        stated = filter(_has_state, self._cache.all())
        self._states = states = {version_of(found): self._state(found) for found in stated}
        return {state.name: state for state in states.values()}

    def declared(self) -> list[Declaration]:
        asking = [found for found in self._cache.all() if _is_asking(found)]
        asking.sort(key=lambda found: (found["metadata"]["creationTimestamp"], name_of(found)))
        known = self._declarations
        self._declarations = own = {version_of(one): known.get(version_of(one)) or self._read(one) for one in asking}
        return list(own.values())

    def save(self, states: Collection[ServiceState]) -> None:
        if len(states) == 1:
            self._save(*states)
        else:
            with ThreadPoolExecutor(WRITES_AT_ONCE) as pool:
                list(pool.map(self._save, states))

    def drop(self, name: str) -> None:
        def send(found: Object | None) -> Object | None:
            if found and _is_described(found) and not _is_deleted(found):
                return self._replace_status(found, with_acceptance({}, acceptance(found)))
            if found:
                found = self._set_finalizer(found, is_wanted=False)
                self._api.delete(SERVICE, name_of(found), resourceVersion=found["metadata"]["resourceVersion"])
                self._cache.discard(found)
            return None

        self._leadership.write(self._cache, service_object_name(name), send)

    def answer(self, judged: Collection[Declaration], refusals: Mapping[str, str], in_file: Collection[str]) -> None:
        verdicts = {one.version: refusals.get(one.name) for one in judged if not one.is_bare or one.name in refusals}
        writes = []
        for found in self._cache.all():
            if _is_deleted(found) and not (_has_state(found) and _service_of(found) not in in_file):
                writes += [partial(self._let_go, found)] * _has_finalizer(found)
            elif spec_essence(found) in verdicts and not _is_answered(found, verdicts[spec_essence(found)]):
                send = partial(self._send_answer, verdicts)
                writes.append(partial(self._leadership.write, self._cache, name_of(found), send))
        with ThreadPoolExecutor(WRITES_AT_ONCE) as pool:
            list(pool.map(lambda write: write(), writes))

    def _send_answer(self, verdicts: Mapping[object, str | None], found: Object | None) -> Object | None:
        if not (found and _is_asking(found) and spec_essence(found) in verdicts):
            return None
        found = self._set_finalizer(found, is_wanted=_is_described(found))
        condition = verdict(found, verdicts[spec_essence(found)])
        return self._replace_status(found, with_acceptance(found.get("status", {}), condition))

    def _let_go(self, deleted: Object) -> None:
        """If its service has passed to the config file, the record goes on in a resource of Forelight's own."""
        last: list[ServiceState] = []

        def release(found: Object | None) -> None:
            if found and uid_of(found) == uid_of(deleted):
                last[:] = [self._state(found)] if _has_state(found) else []
                self._cache.discard(self._set_finalizer(found, is_wanted=False))

        def keep(found: Object | None) -> Object | None:
            return None if found and _has_state(found) else self._send_state(last[0], found)

        self._leadership.write(self._cache, name_of(deleted), release)
        if last:
            self._leadership.write(self._cache, name_of(deleted), keep)

    def _save(self, state: ServiceState) -> None:
        self._leadership.write(self._cache, service_object_name(state.name), partial(self._send_state, state))

    def _send_state(self, state: ServiceState, found: Object | None) -> Object:
        new = SERVICE.new({"name": service_object_name(state.name)}, spec={"service": state.name})
        found = found or self._api.create(SERVICE, new)
        condition = acceptance(found) if _is_described(found) else None
        return self._replace_status(found, with_acceptance(service_status(state, found), condition))

    def _replace_status(self, found: Object, status: Object) -> Object:
        metadata = {"name": name_of(found), "resourceVersion": found["metadata"]["resourceVersion"]}
        status = status | {"leader": self._leadership.term()}
        return self._api.replace(SERVICE, SERVICE.new(metadata, status=status), "/status")

    def _set_finalizer(self, found: Object, *, is_wanted: bool) -> Object:
        if _has_finalizer(found) == is_wanted:
            return found
        others = [one for one in found["metadata"].get("finalizers", ()) if one != FINALIZER]
        metadata = {
            "finalizers": others + [FINALIZER] * is_wanted,
            "resourceVersion": found["metadata"]["resourceVersion"],
        }
        return self._api.patch(SERVICE, name_of(found), {"metadata": metadata})

    def _state(self, found: Object) -> ServiceState:
        return self._states.get(version_of(found)) or read_service(found)

    def _read(self, found: Object) -> Declaration:
        name, wanted, problem = _service_of(found), None, None
        try:
            wanted = Service.model_validate({k: v for k, v in found["spec"].items() if k != "service"} | {"name": name})
        except ValidationError as error:
            problem = describe(error)
        if (fitting := service_object_name(name)) != name_of(found):
            name, wanted, problem = name_of(found), None, f"the resource of {name} must be called {fitting}"
        state = self._state(found) if _has_state(found) else None
        in_force = state.definition if state and state.name == name else None
        return Declaration(name, spec_essence(found), wanted, in_force, problem, not _is_described(found))


def _service_of(found: Object) -> str:
    return str(found["spec"].get("service") or name_of(found))


def _has_state(found: Object) -> bool:
    return "working" in found.get("status", ())


def _is_described(found: Object) -> bool:
    return bool(found["spec"].keys() - {"service"})


def _is_deleted(found: Object) -> bool:
    return "deletionTimestamp" in found["metadata"]


def _is_asking(found: Object) -> bool:
    """Also one that someone has made with a name alone, and that must be told what it lacks."""
    return not _is_deleted(found) and (_is_described(found) or not _has_state(found))


def _has_finalizer(found: Object) -> bool:
    return FINALIZER in found["metadata"].get("finalizers", ())


def _is_answered(found: Object, refusal: str | None) -> bool:
    is_current = acceptance(found) == verdict(found, refusal)
    return is_current and _has_finalizer(found) == _is_described(found)
