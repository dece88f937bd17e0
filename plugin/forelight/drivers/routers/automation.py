"""A signed call that asks the operator's own automation to set a router's metrics."""

import base64
import hmac
import json
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from ssl import SSLContext

import httpx

from forelight.errors import InputError, RefusedError, UnreachableError
from forelight.network.ip_layer import Automation
from forelight.restoration.drains.role import DRAINED_ISIS, DRAINED_OSPF, TAKEN_OUT, MetricChange
from forelight.scheduling.metering import metered_block

MAX_ANSWER_BYTES = 65_536


def ask(
    automation: Automation, router: str, changes: Sequence[MetricChange], gate: Callable[[], None], timeout_s: float
) -> None:
    """The URL is never told, as it may hold a secret."""
    call_id, time_s, who = uuid.uuid4().hex, int(time.time()), f"the automation of {router}"
    action = "drain" if changes[0].wanted in (DRAINED_ISIS, DRAINED_OSPF, TAKEN_OUT) else "undrain"
    content = {"id": call_id, "action": action, "router": router, "changes": [one._asdict() for one in changes]}
    body = json.dumps(content).encode()
    try:
        signature = hmac.digest(automation.key(), f"{call_id}.{time_s}.".encode() + body, "sha256")
    except InputError as error:
        raise RefusedError(f"{who}: {error}") from None
    headers = {
        "Content-Type": "application/json",
        "Accept-Encoding": "identity",
        "webhook-id": call_id,
        "webhook-timestamp": str(time_s),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    gate()
    try:
        with (
            metered_block(router, body),
            httpx.stream(
                "POST", automation.url, content=body, headers=headers, timeout=timeout_s, verify=_trust()
            ) as reply,
        ):
            answer = next(reply.iter_raw(MAX_ANSWER_BYTES), b"")
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise UnreachableError(f"{who} gave no answer ({type(error).__name__})") from None
    if not reply.is_success:
        raise RefusedError(f"{who} answered {reply.status_code}")
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        if json.loads(answer)["acknowledged"] == call_id:
            return
    raise RefusedError(f'{who} did not answer with "acknowledged" and the id of the call')


@cache
def _trust() -> SSLContext:
    return httpx.create_ssl_context()
