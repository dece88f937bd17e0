from contextlib import closing

import httpx
import pytest
from pydantic import ValidationError

from forelight.clock import VirtualClock
from forelight.drivers import transportpce
from forelight.drivers.controller import restconf
from forelight.drivers.controller.restconf import ControllerOptions, Restconf
from forelight.drivers.transportpce.api import TransportPce
from forelight.emulator.controllers import TransportPceFront, serve_front
from forelight.emulator.lab import Lab
from forelight.errors import InputError, RefusedError, UnreachableError

TOKEN_URL = "https://mock.invalid/token"


@pytest.fixture(scope="module")
def served():
    front = TransportPceFront(Lab.ring(clock=VirtualClock()))
    with serve_front(front) as overrides:
        yield front, {name: value for name, value in overrides["driver"].items() if name != "name"}


def mocked(handler, **options):
    return Restconf(
        ControllerOptions(url="https://mock.invalid/rests", transport=httpx.MockTransport(handler), **options), "it"
    )


def test_a_self_signed_certificate_is_refused_until_it_is_named(served):
    front, options = served
    front.transcript = []
    with pytest.raises(UnreachableError, match=r"CERTIFICATE_VERIFY_FAILED.*ca_file"):
        transportpce.import_network(ControllerOptions(**options | {"ca_file": None}))
    assert not front.transcript
    assert len(transportpce.import_network(ControllerOptions(**options)).services) == 1


def test_a_wrong_password_is_named_but_not_shown(served, monkeypatch):
    monkeypatch.setenv("FORELIGHT_CONTROLLER_PASSWORD", "hünter2")
    with pytest.raises(RefusedError, match=r"HTTP 401.*FORELIGHT_CONTROLLER_PASSWORD") as refusal:
        transportpce.import_network(ControllerOptions(**served[1] | {"login": {}}))
    assert "nter2" not in str(refusal.value)


def test_a_wrong_root_is_named(served):
    with pytest.raises(RefusedError, match="ends in /rests"):
        transportpce.import_network(ControllerOptions(**served[1] | {"url": served[1]["url"] + "conf"}))


def test_a_silent_controller_times_out(served, monkeypatch):
    monkeypatch.setattr(served[0].quirks, "loses_replies", True)
    with (
        closing(Restconf(ControllerOptions(**served[1], request_timeout_s=2), "it")) as client,
        pytest.raises(UnreachableError, match=r"no reply in 2 s"),
    ):
        TransportPce(client).delete("nothing")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://controller.invalid/rests", "in the clear"),
        ("https://me:secret@controller.invalid", "use login"),
        ("controller.invalid:8181", "must look like"),
        ("https://controller.invalid:port", "not a valid URL"),
    ],
)
def test_unsafe_urls_are_refused(url, cause):
    with pytest.raises(ValidationError, match=cause):
        ControllerOptions(url=url)


def test_a_missing_ca_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"none\.pem"):
        Restconf(ControllerOptions(url="https://mock.invalid", ca_file=tmp_path / "none.pem"), "it")


def test_names_stay_one_path_segment_and_the_devices_password_stays_home(monkeypatch):
    monkeypatch.setenv("FORELIGHT_PASSWORD", "for devices")
    seen = []
    assert (
        TransportPce(mocked(lambda request: seen.append(request) or httpx.Response(404))).circuit("../a,b?#ü") is None
    )
    assert seen[0].url.raw_path.endswith(b"/services=..%2Fa%2Cb%3F%23%C3%BC?content=nonconfig")
    assert "Authorization" not in seen[0].headers


class Issuer:
    """A controller that gives tokens, and takes only the last."""

    def __init__(self, **grant):
        self.logins, self.grant, self.valid = [], grant, None

    def __call__(self, request):
        if request.url.path == "/token":
            self.logins.append((request.content, request.headers.get("Authorization")))
            self.valid = f"t{len(self.logins)}"
            return httpx.Response(200, json={"access_token": self.valid} | self.grant)
        return httpx.Response(200 if request.headers["Authorization"] == f"Bearer {self.valid}" else 401, json={})


@pytest.mark.parametrize(
    ("auth", "login"),
    [
        ("password", (b"grant_type=password&username=admin&password=a%26b", None)),
        ("client-credentials", (b"grant_type=client_credentials", "Basic YWRtaW46YSZi")),
    ],
)
def test_a_token_is_got_once_and_again_when_it_is_refused(monkeypatch, auth, login):
    monkeypatch.setenv("FORELIGHT_CONTROLLER_PASSWORD", "a&b")
    client = mocked(issuer := Issuer(expires_in=3600), auth=auth, token_url=TOKEN_URL)
    assert (client.get("data"), client.get("data"), issuer.logins) == ({}, {}, [login])
    issuer.valid = None
    assert (client.post("data", {}, "a write"), len(issuer.logins)) == ({}, 2)


def test_a_token_that_has_run_out_is_not_sent():
    client = mocked(issuer := Issuer(expires_in=1e-9), auth="password", token_url=TOKEN_URL)
    assert (client.get("data"), client.get("data"), len(issuer.logins)) == ({}, {}, 2)


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (httpx.Response(400, json={"error": "invalid_grant"}), "no token: HTTP 400.*FORELIGHT_CONTROLLER_PASSWORD"),
        (httpx.Response(200, json={}), "access_token"),
        (httpx.Response(200, text="<html>"), "not valid JSON"),
    ],
)
def test_a_failed_login_sends_no_request(response, cause):
    with pytest.raises(restconf.NotSentError, match=cause):
        mocked(lambda _: response, auth="password", token_url=TOKEN_URL).post("data", {}, "a write")


@pytest.mark.parametrize(("token_url", "cause"), [(None, "need it"), ("http://mock.invalid/token", "in the clear")])
def test_a_login_needs_a_safe_url(token_url, cause):
    with pytest.raises(ValidationError, match=cause):
        mocked(None, auth="password", token_url=token_url)


def test_a_token_goes_as_bearer(monkeypatch):
    monkeypatch.setenv("FORELIGHT_CONTROLLER_PASSWORD", "a.b-c_d=")
    client = mocked(lambda request: httpx.Response(200, json={"sent": request.headers["Authorization"]}), auth="bearer")
    assert client.get("data") == {"sent": "Bearer a.b-c_d="}


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (httpx.Response(302, headers={"Location": "/elsewhere"}), "HTTP 302"),
        (httpx.Response(200, text="<html>"), "cannot read the reply"),
        (httpx.Response(200, content=b"[" * 100_000), "nested too deeply"),
        (httpx.Response(200, content=b" " * 2_000_000), "over the limit of 1 MB"),
        (
            httpx.Response(200, json={"errors": {"error": [{"error-tag": "no", "error-message": "a\n\x1bb"}]}}),
            "no: a b$",
        ),
    ],
)
def test_bad_replies_are_errors(response, cause, monkeypatch):
    monkeypatch.setattr(restconf, "MAX_REPLY_BYTES", 1_000_000)
    with pytest.raises((RefusedError, UnreachableError), match=cause):
        mocked(lambda _: response).get("data")
