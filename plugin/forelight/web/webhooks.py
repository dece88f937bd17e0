"""Posts chosen events to a URL. The URL may be a secret, so only the webhook's name is ever told."""

import logging
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import httpx

from forelight.config.web import Webhook
from forelight.errors import InputError
from forelight.events import Event, to_json
from forelight.web.feed import Batch
from forelight.web.webhook_text import webhook_text

if TYPE_CHECKING:
    from forelight.loop.loop import Loop

TIMEOUT_S = 10.0
RETRY_AFTER_S = (1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0)
THREAD_NAME = "webhook"
HANDOVER_S = 15.0
_OF_ONE_REPLICA = ("store.", "history.", "operator.", "loop.error", "loop.overloaded", "loop.started")
_MAY_PASS = {408, 425, 429}

# httpx logs each request's URL, which would reach the log of a program that embeds Forelight.
logging.getLogger("httpx").addFilter(lambda record: record.threadName != THREAD_NAME)


class Courier:
    """Delivers in order. What comes meanwhile waits in the feed, which drops the oldest."""

    def __init__(
        self, webhook: Webhook, on_failure: Callable[[str, str], None], retry_after_s: Sequence[float] = RETRY_AFTER_S
    ) -> None:
        self.name = webhook.name
        self.outcomes = Counter({"delivered": 0, "failed": 0, "missed": 0})
        self.is_ours: Callable[[Event], bool] = lambda event: True
        """Whether this replica is the one to tell of it. It may wait to find out."""
        self._webhook = webhook
        self._on_failure = on_failure
        self._retry_after_s = retry_after_s
        self._is_failing = False
        self._url()
        self._trust = httpx.create_ssl_context()

    def take(self, batch: Batch) -> None:
        self.outcomes["missed"] += batch.missed
        for event in batch.events:
            name = event["event"]
            is_wanted = any(fnmatchcase(name, wanted) for wanted in self._webhook.events)
            if is_wanted and not name.startswith("webhook.") and self.is_ours(event):
                self._deliver(event)

    def _deliver(self, event: Event) -> None:
        body, key = to_json({"text": webhook_text(event), **event}), uuid.uuid4().hex
        problem, may_pass = self._post(body, key)
        for wait_s in self._retry_after_s:
            if not may_pass:
                break
            time.sleep(wait_s)
            problem, may_pass = self._post(body, key)
        self.outcomes["failed" if problem else "delivered"] += 1
        if problem and not self._is_failing:
            self._on_failure(self.name, problem)
        self._is_failing = problem is not None

    def _post(self, body: str, key: str) -> tuple[str | None, bool]:
        """What went wrong, and whether trying again may help."""
        headers = {"Content-Type": "application/json", "Idempotency-Key": key}
        try:
            # As a stream, so that the answer's body is never read.
            with httpx.stream(
                "POST", self._url(), content=body, headers=headers, timeout=TIMEOUT_S, verify=self._trust
            ) as response:
                status = response.status_code
        except InputError as error:
            return str(error), True
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            return f"no answer ({type(error).__name__})", True
        return (None if response.is_success else f"it answered {status}"), status >= 500 or status in _MAY_PASS

    def _url(self) -> str:
        """Read each time, so that a rotated secret needs no restart."""
        path = self._webhook.url_file
        try:
            url = path.read_text("utf-8-sig").strip() if path else str(self._webhook.url)
            address = urlsplit(url)
        except OSError as error:
            raise InputError(f"webhook {self.name}: cannot read {path}: {error.strerror}") from None
        except ValueError:
            address = urlsplit("")
        if address.scheme not in ("http", "https") or not address.hostname:
            raise InputError(f"webhook {self.name}: {path or 'its url'} is not an http or https URL")
        return url


def is_ours_to_tell(loop: "Loop", event: Event) -> bool:
    """Replicas see the same faults, so only the leader tells of them. While none can lead, each does.

    A follower holds an event back for a while, in case the leader has just died.
    """
    if loop.records.store.members is None or event["event"].startswith(_OF_ONE_REPLICA):
        return True
    until_s = min(event["time"], loop.clock.now_s()) + HANDOVER_S
    while not (loop.records.leading or loop.store_problem):
        if loop.clock.now_s() >= until_s:
            return False
        time.sleep(0.2)
    return True
