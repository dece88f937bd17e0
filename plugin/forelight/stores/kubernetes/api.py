"""The API server, as plain JSON. The official client finds it, logs in and keeps the connections.

Its generated methods are left aside: their models take longer to build than the server takes to answer.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import urllib3
import yaml
from kubernetes import config as kube_config
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject

from forelight.errors import InputError, StoreError

Object = dict[str, Any]

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_CONNECTIONS = 64


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str

    def new(self, metadata: Object, **parts: Any) -> Object:
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": metadata, **parts}


class ApiError(StoreError):
    """The server answered, and said no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"the API server refused: {message}")
        self.status = status

    @property
    def is_stale(self) -> bool:
        """The object has changed, appeared or gone since it was read."""
        return self.status in (404, 409)


class Api:
    def __init__(self, kubeconfig: Path | None, context: str | None, namespace: str | None, timeout_s: float) -> None:
        self._settings = Configuration()
        own_namespace = _log_in(self._settings, kubeconfig, context, namespace)
        self.namespace = namespace or own_namespace
        self.timeout_s = timeout_s
        self._settings.connection_pool_maxsize = _CONNECTIONS
        self._pool = RESTClientObject(self._settings).pool_manager

    def get(self, kind: Kind, name: str) -> Object | None:
        try:
            return self._call("GET", kind, f"/{quote(name, safe='')}")
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def list(self, kind: Kind, **query: str) -> Object:
        return self._call("GET", kind, query=query)

    def names(self, kind: Kind) -> tuple[str, ...]:
        """Without fetching the objects' content."""
        accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
        return tuple(map(name_of, self._call("GET", kind, accept=accept)["items"] or ()))

    def create(self, kind: Kind, new: Object) -> Object:
        return self._call("POST", kind, body=new)

    def replace(self, kind: Kind, new: Object, part: str = "") -> Object:
        return self._call("PUT", kind, f"/{name_of(new)}{part}", new)

    def patch(self, kind: Kind, name: str, changes: Object, part: str = "") -> Object:
        """A merge patch, in which None removes a field."""
        return self._call("PATCH", kind, f"/{name}{part}", changes)

    def delete(self, kind: Kind, name: str, **preconditions: str) -> None:
        """One that has gone, or no longer meets the preconditions, is no error."""
        try:
            self._call("DELETE", kind, f"/{name}", {"preconditions": preconditions})
        except ApiError as error:
            if not error.is_stale:
                raise

    @contextmanager
    def watch(self, kind: Kind, **query: str) -> Iterator[urllib3.BaseHTTPResponse]:
        """Its lines are the events. The server is asked to end it in time, so that a longer silence is a failure."""
        query |= {"watch": "1", "allowWatchBookmarks": "1", "timeoutSeconds": str(round(self.timeout_s))}
        with self._reaching():
            response = self._send("GET", kind, "", None, query, "application/json", 1.5 * self.timeout_s)
            try:
                yield response
            finally:
                response.close()

    def close(self) -> None:
        self._pool.clear()

    def _call(
        self,
        method: str,
        kind: Kind,
        path: str = "",
        body: Object | None = None,
        query: dict[str, str] | None = None,
        accept: str = "application/json",
    ) -> Object:
        if method in ("POST", "PUT", "PATCH"):
            # Otherwise an outdated definition would silently drop the fields that it does not know.
            query = {"fieldValidation": "Strict"}
        with self._reaching():
            answer: Object = json.loads(self._send(method, kind, path, body, query or {}, accept, self.timeout_s).data)
            return answer

    def _send(
        self, method: str, kind: Kind, path: str, body: Object | None, query: dict[str, str], accept: str, wait_s: float
    ) -> urllib3.BaseHTTPResponse:
        root = "apis" if "/" in kind.api_version else "api"
        url = f"{self._settings.host}/{root}/{kind.api_version}/namespaces/{self.namespace}/{kind.plural}{path}"
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Accept": accept, "Content-Type": content_type, "User-Agent": "forelight"}
        headers |= {login["key"]: login["value"] for login in self._settings.auth_settings().values()}
        response: urllib3.BaseHTTPResponse = self._pool.request(
            method,
            f"{url}?{urlencode(query)}",
            body=None if body is None else json.dumps(body, separators=(",", ":")).encode(),
            headers=headers,
            timeout=wait_s,
            retries=False,
            preload_content=False,
        )
        if response.status < 300:
            return response
        if response.headers.get("Content-Type") == "application/json":
            raise ApiError(response.status, json.loads(response.data).get("message"))
        text = response.data.decode(errors="replace").strip()[:200]
        raise ApiError(
            response.status, f"it has no {kind.plural}; apply deploy/base" if response.status == 404 else text
        )

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError, ValueError, kube_config.ConfigException) as error:
            cause = error.__cause__ or error
            raise StoreError(f"cannot reach the API server at {self._settings.host}: {cause}") from None


def name_of(found: Object) -> str:
    return str(found["metadata"]["name"])


def uid_of(found: Object) -> str:
    return str(found["metadata"]["uid"])


def version_of(found: Object) -> int:
    return int(found["metadata"]["resourceVersion"])


def _log_in(settings: Configuration, kubeconfig: Path | None, context: str | None, namespace: str | None) -> str:
    """Returns the namespace of the pod or the context."""
    try:
        if kubeconfig is None and "KUBECONFIG" not in os.environ and "KUBERNETES_SERVICE_HOST" in os.environ:
            kube_config.load_incluster_config(settings)
            return namespace or _POD_NAMESPACE.read_text().strip()
        file = str(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
        kube_config.load_kube_config(file, context, settings, persist_config=False)
        contexts, current = kube_config.list_kube_config_contexts(file)
    except (kube_config.ConfigException, OSError) as error:
        raise InputError(
            f"cannot log in to Kubernetes with {kubeconfig or 'the default kubeconfig'}: {error}"
        ) from None
    except (yaml.YAMLError, TypeError, AttributeError, ValueError):
        # Their text may quote a token.
        raise InputError(f"{kubeconfig or 'the default kubeconfig'} is not a valid kubeconfig") from None
    chosen = next((other for other in contexts if other["name"] == context), current)
    return str(chosen["context"].get("namespace", "default"))
