"""A running loop's `Control`, reached through its API."""

import inspect
import json
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, cast
from urllib.parse import urlencode, urlsplit

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from forelight.config.web import API_PREFIX
from forelight.control import Control
from forelight.control.operation import OPERATIONS
from forelight.errors import ForelightError, InputError
from forelight.host.addresses import is_loopback

TIMEOUT_S = 30.0
_BAD_INPUT = {400, 401, 403, 413, 421, 422}


@contextmanager
def remote_control(url: str, token: str) -> Iterator[Control]:
    """It has every operation of `Control`. The loop records the token's name, whatever `by` says."""
    yield cast(Control, _Remote(url, token.strip()))


class _Remote:
    def __init__(self, url: str, token: str) -> None:
        try:
            self._address = address = urlsplit(url)
            self._host, self._port = address.hostname or "", address.port
        except ValueError as error:
            raise InputError(f"the URL is not valid: {error}") from None
        if address.scheme not in ("http", "https") or not self._host or address.username:
            raise InputError("the URL must look like https://host:8080")
        if address.scheme == "http" and not is_loopback(self._host):
            raise InputError(f"the token would reach {self._host} unencrypted; use https")
        if not (token and token.isascii() and token.isprintable()):
            raise InputError("set FORELIGHT_TOKEN to a token of that loop")
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def __getattr__(self, name: str) -> Any:
        if name not in OPERATIONS:
            raise AttributeError(f"{name} is not available through the API")
        return partial(self._call, name)

    def _call(self, name: str, /, *arguments: Any, **options: Any) -> Any:
        given = inspect.signature(getattr(Control, name)).bind(self, *arguments, **options).arguments
        values = {key: value for key, value in given.items() if key not in ("self", "by") and value is not None}
        path = f"{self._address.path.rstrip('/')}{API_PREFIX}/{name}"
        if OPERATIONS[name] == "GET":
            status, content = self._exchange("GET", f"{path}?{urlencode(values, doseq=True, errors='replace')}", None)
        else:
            status, content = self._exchange("POST", path, json.dumps(values, default=to_jsonable_python))
        try:
            if status == HTTPStatus.OK:
                return _result_of(name).validate_json(content)
            problem = json.loads(content)["detail"]
        except (ValueError, LookupError, TypeError):
            raise ForelightError(f"{self._address.netloc} answered {status}, but not as this Forelight does") from None
        raise (InputError if status in _BAD_INPUT else ForelightError)(str(problem))

    def _exchange(self, verb: str, path: str, body: str | None) -> tuple[int, bytes]:
        """No proxy and no redirect: the token goes only where the user said."""
        kind = HTTPSConnection if self._address.scheme == "https" else HTTPConnection
        try:
            with closing(kind(self._host, self._port, timeout=TIMEOUT_S)) as connection:
                connection.request(verb, path, body, self._headers)
                response = connection.getresponse()
                return response.status, response.read()
        except ssl.SSLCertVerificationError as error:
            problem = f"{error.verify_message}; to trust a certificate, name its file in SSL_CERT_FILE"
        except (OSError, HTTPException, UnicodeError) as error:
            problem = str(error)
        raise ForelightError(f"cannot reach the loop at {self._address.netloc}: {problem}")


@cache
def _result_of(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(inspect.signature(getattr(Control, name)).return_annotation)
