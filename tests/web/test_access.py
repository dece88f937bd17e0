"""Who may read and change what, and the limits on a request."""

import re
import socket
import stat
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from forelight.config import Config
from forelight.errors import ForelightError, InputError
from forelight.events import EventStream
from forelight.web import gate, server
from forelight.web.server import Server
from forelight.web.tokens import beside_database, generated_token, named_tokens_path, remove_token


def routes(site):
    """Each route that the API describes, but for the probes."""
    schema = site.http.get("/openapi.json", headers=site.headers()).json()
    for path, verbs in schema["paths"].items():
        if path not in gate.PROBES:
            yield from ((verb.upper(), path) for verb in verbs)


def bare_config(folder, **web):
    return Config(network="network.json", database=folder / "test.db", web=web)


def assert_untouched(site):
    assert site.store.pause() is None
    assert site.store.restorations() == []
    assert site.get("faults").json()["injected"] == []
    assert sum(device.writes for device in site.lab.devices.values()) == 0


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer flt_wrong", "Basic {token}", "Bearer {token}x"])
def test_without_a_token_nothing_is_read_or_changed(site, header):
    headers = {"Authorization": header.format(token=site.token)} if header else {}
    known = [*routes(site), ("GET", "/openapi.json"), ("GET", "/no-such-page")]
    assert {("GET", "/metrics"), ("GET", "/api/v1/events"), ("POST", "/api/v1/reroute")} < set(known)
    for verb, path in known:
        response = site.http.request(verb, path, headers=headers, json={"service": "svc-1"} if verb == "POST" else None)
        assert (response.status_code, response.json()) == (401, {"detail": "the token is missing or not valid"}), path
    assert_untouched(site)


def test_a_read_only_token_reads_and_changes_nothing(site):
    token = site.add_token("wall", "read-only")
    assert site.get("session", token).json() == {"name": "wall", "role": "read-only", "emulated": True}
    for verb, path in routes(site):
        with site.http.stream(verb, path, headers=site.headers(token)) as response:
            assert response.status_code in ((403,) if verb == "POST" else (200, 400, 422)), path
    assert site.post("reroute", token, service="svc-1").status_code == 403
    assert_untouched(site)


def test_probes_and_the_page_need_no_token_and_tell_nothing(site):
    assert [site.http.get(path).text for path in gate.PROBES] == ["ok\n", "ready\n"]
    page = site.http.get("/")
    assert "svc-1" not in page.text
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    assert "unsafe" not in page.headers["content-security-policy"]
    assert site.http.get("/console/%2e%2e/tokens.py").status_code == 404


def test_the_page_names_each_module_and_each_is_served_with_or_without_compression(site):
    folder = Path(gate.__file__).parent
    named = re.findall(r'<link rel="modulepreload" href="([^"]+)">', site.http.get("/").text)
    assert {folder / name for name in named} == set(folder.glob("console/**/*.js"))
    for encoding in ("gzip", "identity"):
        for name in named:
            answer = site.http.get(f"/{name}", headers={"Accept-Encoding": encoding})
            assert answer.content == (folder / name).read_bytes()
            assert answer.headers.get("content-encoding", "identity") == encoding
            assert answer.headers["content-type"].startswith("text/javascript")


def test_other_sites_and_rebound_names_are_refused_even_with_a_token(site):
    def pause(**headers):
        return site.http.post("/api/v1/pause", headers=site.headers() | headers).status_code

    assert pause(Origin="https://elsewhere.example") == pause(Origin="null") == 403
    assert pause(Host="elsewhere.example") == pause(Host="127.0.0.1.elsewhere.example") == 421
    assert_untouched(site)


def test_a_large_or_deep_body_is_refused(site):
    def send(content):
        headers = site.headers() | {"Content-Type": "application/json"}
        return site.http.post("/api/v1/pause", content=content, headers=headers).status_code

    assert send(b" " * (gate.MAX_BODY_BYTES + 1)) == send(b" " * 1000 for _ in range(70)) == 413
    assert send(b"[" * 60_000) == 400
    assert send(b'{"reason": "\\ud800"}') == send(b'{"by": "someone else"}') == 422
    assert_untouched(site)


def test_a_client_that_never_finishes_its_request_is_dropped(site, monkeypatch):
    monkeypatch.setattr(server, "IDLE_S", 0.1)
    with (
        socket.create_connection(("127.0.0.1", httpx.URL(site.url).port), timeout=30) as client,
        suppress(ConnectionError),
    ):
        client.sendall(b"GET /healthz HTTP/1.1\r\n")
        assert client.recv(1) == b""


def test_too_many_reads_are_refused_but_a_pause_is_not(site, monkeypatch):
    token = site.add_token("eager", "operator")
    monkeypatch.setattr(gate, "READS_PER_S", 0.001)
    monkeypatch.setattr(gate, "READS_IN_A_BURST", 2.5)
    assert [site.get("overview", token).status_code for _ in range(3)] == [200, 200, 429]
    assert site.post("pause", token).status_code == site.post("resume", token).status_code == 200


def test_a_revoked_token_stops_working_and_loses_its_stream(site):
    token = site.add_token("leaver", "operator")
    with site.http.stream("GET", "/api/v1/events", headers=site.headers(token)) as stream:
        remove_token(named_tokens_path(site.config), "leaver")
        assert stream.read().startswith(b": open")
    assert site.get("overview", token).status_code == 401


def test_a_spoilt_token_file_admits_none_of_its_tokens(site):
    token, path = site.add_token("spoilt", "operator"), named_tokens_path(site.config)
    good = path.read_text()
    assert token not in good
    path.write_text(good + "]")
    assert (site.get("overview", token).status_code, site.get("overview").status_code) == (401, 200)
    assert "line" in site.seen("tokens.refused")[0]["reason"]
    path.write_text(good)
    assert site.get("overview", token).status_code == 200
    assert site.token not in repr(site.events)


def test_the_generated_token_is_private_and_lasts_unless_others_could_read_it(tmp_path):
    config = bare_config(tmp_path)
    path, token = beside_database(config, ".token"), generated_token(config)
    assert generated_token(config) == token
    path.chmod(0o644)
    assert generated_token(config) != token
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_taken_default_port_gives_way_and_a_taken_named_port_is_an_error(tmp_path, monkeypatch):
    with ExitStack() as resources:
        port = resources.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        monkeypatch.setattr(server, "DEFAULT_PORT", port)
        url = httpx.URL(resources.enter_context(Server(bare_config(tmp_path), EventStream())).url)
        assert url.host == "127.0.0.1"
        assert url.port != port
        with pytest.raises(ForelightError, match=rf"already in use.*{port}.*web\.port"):
            resources.enter_context(Server(bare_config(tmp_path, port=port), EventStream()))


def test_wider_than_loopback_needs_tls_that_works(tmp_path):
    with pytest.raises(ValueError, match="tokens need tls"):
        bare_config(tmp_path, host="0.0.0.0")
    (junk := tmp_path / "junk.pem").write_text("junk")
    config = bare_config(tmp_path, port=0, tls={"certificate": junk, "key": junk})
    with pytest.raises(InputError, match="PEM pair"), Server(config, EventStream()):
        pass
