"""A bearer token that is got by logging in (RFC 6749), and kept until it runs out or is refused."""

import math
import time
from collections.abc import Callable

from forelight.drivers.controller.documents import Json
from forelight.scheduling.waiting import Turns

_SHARE_OF_LIFE_USED = 0.9


class Token:
    def __init__(self, log_in: Callable[[], Json]) -> None:
        self._log_in = log_in
        self._one_login = Turns()
        self._text = ""
        self._until_s = -math.inf

    def current(self) -> str:
        with self._one_login:
            if (now_s := time.monotonic()) >= self._until_s:
                grant = self._log_in()
                self._text = str(grant["access_token"])
                self._until_s = now_s + _SHARE_OF_LIFE_USED * float(grant.get("expires_in") or math.inf)
            return self._text

    def forget(self, refused: str) -> None:
        if refused == self._text:
            self._until_s = -math.inf
