"""The routes: the operations, what the console reads, the event stream, the probes and the metrics."""

import time
from collections.abc import Iterable
from functools import lru_cache
from importlib.metadata import version
from threading import Lock
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Header, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from forelight.config.web import API_PREFIX
from forelight.control import Control
from forelight.control.incident_report import incident_report
from forelight.errors import ForelightError, InputError, StoreError
from forelight.loop.loop import Loop
from forelight.schema import Name, describe
from forelight.web.console_files import file_routes
from forelight.web.gate import bearer, problem
from forelight.web.live import LiveView, ReceiverView
from forelight.web.map_layout import MapLayout, map_layout
from forelight.web.metrics import Metrics
from forelight.web.operations import operation_routes
from forelight.web.streams import EventResponse, Streams
from forelight.web.tokens import Keyring, Role

HUNG_AFTER_S = 60.0

_PROBLEMS = {
    400: "A name is unknown, or the request makes no sense now.",
    401: "The token is missing or not valid.",
    403: "The token is read-only, or the request comes from another site.",
    409: "The loop cannot do it now.",
    413: "The body is too large.",
    422: "An argument is malformed.",
    429: "Too many reads or streams.",
    503: "The store is away, or the loop is too busy to answer.",
}


class Problem(BaseModel):
    detail: str


class SignedIn(BaseModel):
    name: str
    role: Role
    emulated: bool


def build_api(
    loop: Loop,
    control: Control,
    view: LiveView,
    streams: Streams,
    metrics: Metrics,
    keyring: Keyring,
    emulator: Iterable[APIRouter],
) -> FastAPI:
    app = FastAPI(
        title="Forelight",
        version=version("forelight"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )

    def on_action(action: str, by: str, arguments: dict[str, Any]) -> None:
        view.forget()
        loop.events.emit("operator.acted", loop.clock.now_s(), by, action=action, arguments=arguments)

    emulator = list(emulator)
    guarded: dict[str, Any] = {
        # It only describes the token. The gate is what checks it.
        "dependencies": [Depends(HTTPBearer(auto_error=False))],
        "responses": {status: {"model": Problem, "description": text} for status, text in _PROBLEMS.items()},
    }
    app.include_router(file_routes())
    console = _console_routes(loop, control, view, bool(emulator))
    for router in (operation_routes(control, on_action), console, _stream_routes(streams, keyring), *emulator):
        app.include_router(router, prefix=API_PREFIX, **guarded)
    app.include_router(_probe_routes(loop))

    @app.get(
        "/metrics",
        name="metrics",
        tags=["monitoring"],
        response_class=PlainTextResponse,
        dependencies=guarded["dependencies"],
    )
    def scrape() -> Response:
        """For Prometheus."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    # Uncompressed, a console would read 2 MB a second about 5,000 services.
    app.add_middleware(GZipMiddleware, compresslevel=1)
    for kind in (ForelightError, RequestValidationError, TimeoutError):
        app.add_exception_handler(kind, _refusal)
    return app


def _console_routes(loop: Loop, control: Control, view: LiveView, is_emulated: bool) -> APIRouter:
    router = APIRouter(tags=["console"])
    layout_json = lru_cache(maxsize=1)(lambda version: map_layout(loop.plant).model_dump_json())
    one_report_at_a_time = Lock()  # matplotlib's settings are global.

    @router.get("/session")
    async def session(request: Request) -> SignedIn:
        """The name and role of the caller's token."""
        return SignedIn(name=request.user.name, role=request.user.role, emulated=is_emulated)

    @router.get("/network", response_model=MapLayout)
    def network() -> Response:
        """Sites with their places on the map, links with their spans, and the services' ends."""
        return Response(layout_json(loop.plant.version), media_type="application/json")

    @router.get("/live", response_model=dict[str, Any])
    def live() -> Response:
        """Services, incidents, vibration levels, and the latest alarms, restorations and events: up to 1 s old."""
        return Response(view.state_json(), media_type="application/json")

    @router.get("/signal")
    def signal(service: Name) -> list[ReceiverView]:
        """The history, forecast range and limit of each receiver on a service's lit paths."""
        return view.receivers(service)

    @router.get("/incident_report", name="incident_report", response_model=str)
    def report(name: Name) -> str:
        """The HTML of one incident's report, as `forelight incidents NAME --report` writes it."""
        with one_report_at_a_time:
            return incident_report(control.incident(name)).html()

    return router


def _stream_routes(streams: Streams, keyring: Keyring) -> APIRouter:
    router = APIRouter(tags=["monitoring"])

    @router.get("/events", response_class=EventResponse)
    async def events(request: Request, last_event_id: Annotated[str | None, Header()] = None) -> Response:
        """Every event from now on, as server-sent events. With Last-Event-ID, from that one on."""
        token = bearer(request.headers)
        return EventResponse(streams, last_event_id, lambda: keyring.caller(token) is not None)

    return router


def _probe_routes(loop: Loop) -> APIRouter:
    router = APIRouter(tags=["monitoring"], default_response_class=PlainTextResponse, responses={503: {}})
    asked_s, answer = time.monotonic(), loop.watch.ask(bool)

    def is_alive() -> bool:
        nonlocal asked_s, answer
        if answer.done() and time.monotonic() > asked_s + 1:
            asked_s, answer = time.monotonic(), loop.watch.ask(bool)
        return answer.done() or time.monotonic() < asked_s + HUNG_AFTER_S

    @router.get("/healthz")
    async def healthz() -> Response:
        """Fails when the job that scores readings has hung."""
        return PlainTextResponse("ok\n") if is_alive() else PlainTextResponse("hung\n", 503)

    @router.get("/readyz")
    async def readyz() -> Response:
        """Also fails while the store is away, or the loop cannot decide."""
        is_ready = is_alive() and loop.problem is None
        return PlainTextResponse("ready\n") if is_ready else PlainTextResponse("not ready\n", 503)

    return router


async def _refusal(_: Request, error: Any) -> Response:
    if isinstance(error, RequestValidationError):
        return problem(422, describe(error))  # type: ignore[arg-type]
    if isinstance(error, TimeoutError):
        return problem(503, "the loop is too busy to answer")
    return problem(400 if isinstance(error, InputError) else 503 if isinstance(error, StoreError) else 409, str(error))
