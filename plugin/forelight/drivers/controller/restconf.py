"""A RESTCONF client (RFC 8040) that verifies TLS, follows no redirect, and takes replies of bounded size."""

import base64
import json
import ssl
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, Self
from urllib.parse import quote, urlencode

import httpx
from pydantic import Field, InstanceOf, PositiveFloat, model_validator

from forelight.drivers.controller.documents import Json, parse
from forelight.drivers.controller.tokens import Token
from forelight.errors import BusyError, InputError, RefusedError, UnreachableError
from forelight.host.addresses import is_loopback
from forelight.network.logins import Account
from forelight.scheduling.metering import metered_block
from forelight.schema import Name, Strict, printable, understood

MAX_REPLY_BYTES = 64_000_000
JSON = "application/yang-data+json"
XML = "application/yang-data+xml"
_FORM = "application/x-www-form-urlencoded"


class ControllerLogin(Account):
    """A variable of its own, so that the devices' password never goes to a controller unasked."""

    password_env: str = "FORELIGHT_CONTROLLER_PASSWORD"


class ControllerOptions(Strict):
    url: str = Field(description="the RESTCONF root, such as https://controller:8443/rests")
    login: ControllerLogin = Field(
        ControllerLogin(),
        description="`user`, and `password_file` or `password_env` (by default FORELIGHT_CONTROLLER_PASSWORD)",
    )
    auth: Literal["basic", "bearer", "password", "client-credentials"] = Field(
        "basic",
        description="basic, bearer (the password is the token), or OAuth's password or client-credentials grant",
    )
    token_url: str | None = Field(None, description="the OAuth token endpoint")
    ca_file: Path | None = Field(None, description="the certificates to trust, by default the system's")
    allow_plain_http: bool = Field(False, description="whether the password may cross the network unencrypted")
    node_names: dict[Name, Name] = Field({}, description="the controller's name for each device, where it differs")
    request_timeout_s: PositiveFloat = Field(30.0, description="the timeout of one request")
    appear_timeout_s: PositiveFloat = Field(60.0, description="the longest wait until a new service is listed")
    work_timeout_s: PositiveFloat = Field(960.0, description="the longest wait until a service is built or deleted")
    stray_watch_s: PositiveFloat = Field(
        1800.0, description="how long to watch for an abandoned service, and delete it"
    )
    transport: InstanceOf[httpx.BaseTransport] | None = Field(
        None, exclude=True, description="from Python only: replaces the network"
    )

    @model_validator(mode="after")
    def _urls_are_safe(self) -> Self:
        if (self.auth in ("password", "client-credentials")) != (self.token_url is not None):
            raise ValueError("token_url goes with auth: password or auth: client-credentials, and they need it")
        for option, text in {"url": self.url, "token_url": self.token_url or self.url}.items():
            try:
                url = httpx.URL(text)
            except httpx.InvalidURL:
                raise ValueError(f"{option} is not a valid URL") from None
            if url.scheme not in ("http", "https") or not url.host or url.query or url.fragment:
                raise ValueError(f"{option} must look like https://controller:8443/rests")
            if url.userinfo:
                raise ValueError(f"{option} must hold no user or password; use login")
            if url.scheme == "http" and not is_loopback(url.host) and not self.allow_plain_http:
                raise ValueError("http would send the password in the clear; use https, or set allow_plain_http")
        return self


class NotSentError(UnreachableError):
    """No connection came about, so the request has had no effect."""


class ExistsError(RefusedError):
    """What a request would create is there already."""


class _Reply(NamedTuple):
    status: int
    content: bytes


def key(name: str) -> str:
    """A list key within a path. It stays one segment, whatever it holds."""
    return quote(name, safe="")


class Restconf:
    """Safe to share between threads."""

    def __init__(self, options: ControllerOptions, label: str) -> None:
        self.label = label
        self._options = options
        self._token = Token(self._log_in) if options.token_url else None
        self._client = httpx.Client(
            transport=options.transport or httpx.HTTPTransport(verify=_trust(options.ca_file)),
            timeout=options.request_timeout_s,
            trust_env=False,
        )

    def close(self) -> None:
        self._client.close()

    def get(self, path: str) -> Json | None:
        """None if there is no such data."""
        content = self.get_raw(path, JSON)
        with understood(f"the reply of {self.label}", UnreachableError):
            return None if content is None else parse(content)

    def get_raw(self, path: str, media_type: str) -> bytes | None:
        reply = self._request("GET", path, None, media_type)
        if _is_absent(reply) or reply.status == httpx.codes.NO_CONTENT:
            return None
        self._check(reply, "a read")
        return reply.content

    def post(self, path: str, body: Json, purpose: str) -> Json:
        reply = self._request("POST", path, json.dumps(body).encode(), JSON)
        self._check(reply, purpose)
        with understood(f"the reply of {self.label}", UnreachableError):
            return parse(reply.content) if reply.content.strip() else {}

    def delete(self, path: str, purpose: str) -> None:
        reply = self._request("DELETE", path, None, JSON)
        if not _is_absent(reply):
            self._check(reply, purpose)

    def _request(self, method: str, path: str, body: bytes | None, accept: str) -> _Reply:
        headers = {"Accept": accept, "Accept-Encoding": "identity"} | ({"Content-Type": JSON} if body else {})
        url = f"{self._options.url.rstrip('/')}/{path}"
        write = None if method == "GET" else f"{method} {path} ".encode() + (body or b"")
        if self._token is None:
            return self._exchange(method, url, body, headers | self._credentials(), write)
        # A controller that has restarted knows its tokens no more, and has done nothing with the request.
        for _ in range(2):
            with understood(f"the token of {self.label}", NotSentError):
                token = self._token.current()
            reply = self._exchange(method, url, body, headers | _bearer(token), write)
            if reply.status != httpx.codes.UNAUTHORIZED:
                break
            self._token.forget(token)
        return reply

    def _log_in(self) -> Json:
        """Whatever goes wrong, the request that needed the token was not sent."""
        form = {"grant_type": self._options.auth.replace("-", "_")}
        headers = {"Content-Type": _FORM, "Accept": "application/json", "Accept-Encoding": "identity"}
        if self._options.auth == "password":
            form |= {"username": self._options.login.user, "password": self._secret() or ""}
        else:
            headers |= self._credentials()
        try:
            reply = self._exchange("POST", str(self._options.token_url), urlencode(form).encode(), headers, None)
        except UnreachableError as error:
            raise NotSentError(str(error)) from None
        if not httpx.codes.is_success(reply.status):
            raise NotSentError(f"{self.label} gave no token: HTTP {reply.status}: {self._login_advice()}")
        return parse(reply.content)

    def _exchange(
        self, method: str, url: str, body: bytes | None, headers: dict[str, str], write: bytes | None
    ) -> _Reply:
        timeout_s = self._options.request_timeout_s
        content, deadline_s = bytearray(), time.monotonic() + timeout_s
        try:
            with (
                metered_block(self.label, write),
                self._client.stream(method, url, content=body, headers=headers) as response,
            ):
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise UnreachableError(f"{self.label} sent over the limit of {MAX_REPLY_BYTES // 10**6} MB")
                    if time.monotonic() > deadline_s:
                        raise httpx.ReadTimeout("")
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout) as error:
            cure = "; name its certificate as ca_file" if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
            at = url if url == self._options.token_url else self._options.url
            raise NotSentError(f"cannot connect to {self.label} at {at}: {error}{cure}") from None
        except httpx.TimeoutException:
            raise UnreachableError(f"{self.label} gave no reply in {timeout_s:g} s") from None
        except httpx.HTTPError as error:
            raise UnreachableError(f"the connection to {self.label} broke ({type(error).__name__})") from None
        return _Reply(response.status_code, bytes(content))

    def _secret(self) -> str | None:
        try:
            return self._options.login.password()
        except InputError as error:
            raise NotSentError(str(error)) from None

    def _credentials(self) -> dict[str, str]:
        if (secret := self._secret()) is None:
            return {}
        if self._options.auth == "bearer":
            return _bearer(secret)
        return {"Authorization": "Basic " + base64.b64encode(f"{self._options.login.user}:{secret}".encode()).decode()}

    def _login_advice(self) -> str:
        login = self._options.login
        return f"check the user {login.user} and the password in {login.password_file or login.password_env}"

    def _check(self, reply: _Reply, purpose: str) -> None:
        """Errors count whatever the HTTP status says."""
        tag, message = _error_in(reply.content)
        if httpx.codes.is_success(reply.status) and not tag:
            return
        if reply.status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            message = self._login_advice()
        cause = printable(": ".join(filter(None, (f"HTTP {reply.status}", tag, message))))
        if httpx.codes.is_server_error(reply.status):
            raise UnreachableError(f"{self.label} failed at {purpose}: {cause}")
        kinds = {"data-exists": ExistsError, "in-use": BusyError, "lock-denied": BusyError}
        raise kinds.get(tag, RefusedError)(f"{self.label} refused {purpose}: {cause}")


def _bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {quote(token, safe='+/=')}"}


def _trust(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InputError(f"cannot read certificates from {ca_file}: {error.strerror}") from None


def _is_absent(reply: _Reply) -> bool:
    """OpenDaylight says it with 409."""
    return reply.status == httpx.codes.NOT_FOUND or (
        reply.status == httpx.codes.CONFLICT and b"data-missing" in reply.content
    )


def _error_in(content: bytes) -> tuple[str, str]:
    if b'errors"' in content[:100]:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            error = parse(content)["errors"]["error"][0]
            return str(error["error-tag"]), str(error.get("error-message", ""))
    return "", ""
