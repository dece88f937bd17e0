"""A route for each of `Control`'s operations, made from its signature."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request
from pydantic import create_model

from forelight.control import Control
from forelight.control.operation import OPERATIONS
from forelight.schema import Strict

OnAction = Callable[[str, str, dict[str, Any]], None]
"""Is told the operation, who asked for it, and its arguments."""


class _Arguments(Strict, defer_build=False):
    """Built late, FastAPI's wrapper round it would warn at the first request."""


def operation_routes(control: Control, on_action: OnAction) -> APIRouter:
    router = APIRouter(tags=["operations"])
    for name, verb in OPERATIONS.items():
        method = getattr(control, name)
        router.add_api_route(
            f"/{name}",
            _endpoint(method, on_action if verb == "POST" else None),
            methods=[verb],
            name=name,
            description=inspect.getdoc(method),
            response_model=inspect.signature(method).return_annotation,
        )
    return router


def _endpoint(method: Callable[..., Any], on_action: OnAction | None) -> Callable[..., Any]:
    """Reads take their arguments from the query and actions from the body, so a name may hold any character."""
    parameters = inspect.signature(method).parameters
    fields: dict[str, Any] = {
        name: (parameter.annotation, ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in parameters.items()
        if name != "by"
    }
    model = create_model(f"{method.__name__.title()}Arguments", __base__=_Arguments, **fields)

    def endpoint(request: Request, arguments: Any = None) -> Any:
        given, by = arguments or model(), request.user.name
        result = method(**dict(given), **({"by": by} if "by" in parameters else {}))
        if on_action:
            on_action(method.__name__, by, given.model_dump())
        return result

    endpoint.__annotations__["arguments"] = Annotated[model, Body() if on_action else Query()]
    if any(field.is_required() for field in model.model_fields.values()):
        endpoint.__defaults__ = None
    return endpoint
