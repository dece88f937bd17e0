import json
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from forelight.clock import SteadyClock
from forelight.emulator.lab import Lab
from forelight.events import EventStream
from forelight.loop.assembly import assemble
from forelight.scheduling.live import LiveScheduler
from forelight.web.server import Server
from forelight.web.tokens import add_token, named_tokens_path
from waiting import eventually

expect.set_options(timeout=60_000)


class Site:
    """The real loop on real threads and a quick clock, with its server on loopback. The devices are in memory."""

    def __init__(self, resources, folder, services=None, speed=10, network=3, routers=False, **settings):
        clock, resources = SteadyClock(speed), resources.enter_context(ExitStack())
        self.stop = resources.close
        self.lab = lab = Lab.from_network(network, services, clock=clock, profile="instant", routers=routers)
        self.config = lab.config(**{"database": folder / "test.db", "web": {"port": 0}, "stokes": None} | settings)
        self.events, self.errors = [], []
        stream = EventStream(self.events.append)
        scheduler = LiveScheduler(clock, lambda job, error: self.errors.append(error))
        self.server = resources.enter_context(Server(self.config, stream))
        parts = {"topology": lab.topology, "connect": lab.connect}
        self.loop = resources.enter_context(assemble(self.config, scheduler, stream, **parts))
        resources.callback(scheduler.stop, 5)
        self.loop.start()
        resources.enter_context(self.server.serving(self.loop, lab))
        self.url, self.token, self.store = self.server.url, self.server.token, self.loop.records.store
        # By default the client and the server both drop an idle connection after 5 s, and so may cross.
        options = {"trust_env": False, "timeout": 30, "limits": httpx.Limits(keepalive_expiry=1)}
        self.http = resources.enter_context(httpx.Client(base_url=self.url or "", **options))
        eventually(lambda: self.loop.records.leading and self.loop.health.latest)

    def add_token(self, name, role):
        return add_token(named_tokens_path(self.config), name, role)

    def headers(self, token=None):
        return {"Authorization": f"Bearer {token or self.token}"}

    def get(self, route, token=None, **query):
        return self.http.get(f"/api/v1/{route}", params=query, headers=self.headers(token))

    def post(self, route, token=None, **body):
        return self.http.post(f"/api/v1/{route}", json=body, headers=self.headers(token))

    def seen(self, name, **details):
        return [event for event in self.events if event["event"] == name and details.items() <= event.items()]


@contextmanager
def _sites(folders):
    with ExitStack() as resources:
        yield lambda *services, **settings: Site(resources, folders.mktemp("site"), services or None, **settings)


@pytest.fixture
def start_site(tmp_path_factory):
    with _sites(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """For tests that leave the network as they found it."""
    with _sites(tmp_path_factory) as start:
        yield start(speed=2)


@pytest.fixture(scope="module")
def start_shared_site(tmp_path_factory):
    with _sites(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="module")
def browser(system_tool):
    """Playwright keeps an event loop in the main thread, so it must not outlast a module."""
    with sync_playwright() as playwright:
        options = {"executable_path": system_tool("chromium"), "args": ["--disable-background-networking"]}
        yield playwright.chromium.launch(**options)


@pytest.fixture
def page_problems():
    """Script errors, breaches of the content policy, and requests to anywhere else. Any fails the test."""
    problems = []
    yield problems
    assert problems == []


@pytest.fixture
def open_page(browser, page_problems):
    def open_one(width=1280, height=720, **options):
        page, note = (
            pages.enter_context(browser.new_page(viewport={"width": width, "height": height}, **options)),
            page_problems.append,
        )
        page.on("pageerror", note)
        page.on("console", lambda message: "Content Security Policy" in message.text and note(message.text))
        page.on("request", lambda request: "http://127.0.0.1:" in request.url or note(request.url))
        return page

    with ExitStack() as pages:
        yield open_one


@pytest.fixture
def page(open_page):
    return open_page()


@pytest.fixture
def receiver():
    """Answers with each of its `statuses` in turn and then with 200, once `may_answer` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.posts.append((self.headers["Idempotency-Key"], body))
            server.may_answer.wait()
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.statuses, server.may_answer = [], [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/secret-path"
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.may_answer.set()
        server.shutdown()
