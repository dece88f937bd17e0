"""A controller's RESTCONF API, as a plain function of a request and the lab's time."""

import base64
import hmac
import json
from abc import ABC, abstractmethod
from typing import Any, NamedTuple
from urllib.parse import unquote

import httpx

from forelight.emulator.controllers.core import Core
from forelight.emulator.lab import Lab

Json = dict[str, Any]
USER = "admin"


class HttpRequest(NamedTuple):
    method: str
    target: str
    """The path and query, as sent."""
    body: bytes = b""
    authorization: str = ""


class Response(NamedTuple):
    status: int
    body: bytes = b""
    media_type: str = "application/yang-data+json"


class Front(ABC):
    driver: str
    root: str
    core_type = Core

    def __init__(self, lab: Lab, *, line_system_only: bool = False) -> None:
        self.core = self.core_type(lab, line_system_only)
        self.quirks = self.core.quirks
        self.password: str | None = None
        """None lets everyone in."""
        self.writes = 0
        """Creates and deletes received, refused ones too."""
        self.transcript: list[tuple[HttpRequest, Response]] | None = None

    @property
    def services(self) -> list[str]:
        with self.core.timeline:
            return sorted(connection.name for connection in self.core.connections.values())

    def overrides(self, **options: Any) -> Json:
        """For a config in this process, which then reaches the controller without a socket."""
        in_memory = {"url": f"https://emulated.invalid{self.root}", "transport": httpx.MockTransport(self._carry)}
        return {"driver": self.driver_settings() | in_memory | options}

    def driver_settings(self) -> Json:
        return {"name": self.driver}

    def handle(self, request: HttpRequest) -> Response | None:
        """None: no answer comes."""
        if self.quirks.is_down:
            return problem(503, "resource-denied", "the controller is starting")
        expected = b"Basic " + base64.b64encode(f"{USER}:{self.password}".encode())
        if self.password is not None and not hmac.compare_digest(request.authorization.encode(), expected):
            return Response(401)
        path = request.target.partition("?")[0]
        if not path.startswith(f"{self.root}/"):
            return Response(404)
        steps = [step.partition("=") for step in path.removeprefix(f"{self.root}/").split("/")]
        names, keys = "/".join(name for name, _, _ in steps), [unquote(key) for _, is_keyed, key in steps if is_keyed]
        with self.core.timeline:
            self.writes += request.method != "GET"
            try:
                response = self.answer(request.method, names, keys, json.loads(request.body or b"{}"))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                response = problem(400, "malformed-message", f"{type(error).__name__}: {error}")
            if self.transcript is not None:
                self.transcript.append((request, response))
        return None if self.quirks.loses_replies and request.method != "GET" else response

    @abstractmethod
    def answer(self, method: str, path: str, keys: list[str], body: Json) -> Response:
        """`path` is below the root, and without its list keys."""

    def _carry(self, sent: httpx.Request) -> httpx.Response:
        request = HttpRequest(
            sent.method, sent.url.raw_path.decode(), sent.content, sent.headers.get("Authorization", "")
        )
        if (response := self.handle(request)) is None:
            raise httpx.ReadTimeout("nobody can wait on a virtual clock")
        return httpx.Response(response.status, content=response.body)


def document(content: Json, status: int = 200) -> Response:
    return Response(status, json.dumps(content).encode())


def problem(status: int, tag: str, message: str) -> Response:
    error = {"error-type": "protocol", "error-tag": tag, "error-message": message}
    return document({"ietf-restconf:errors": {"error": [error]}}, status)
