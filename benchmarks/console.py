"""The console in Chromium. `speed` times it on a large network, and `cost` asks whether it slows a restoration.

For `cost`, the same moves are made in turn with and without the console open.
The emulator, the loop and the browser are separate processes, and the devices are reached over SSH.

For `speed`, the first view counts from the request of a browser with an empty cache until the map and the charts are
drawn. Each round also types six filters, and opens the chart of one service that has a year of history.
"""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import httpx
import numpy as np
import yaml
from playwright.sync_api import sync_playwright
from scale_network import emulated

from forelight.cli.output import print_rows
from forelight.config import load_config
from forelight.control import open_control
from forelight.web.remote import remote_control

PAGE_SETTLES_S = 3
PATIENCE_S = 180
ENDINGS = ("restoration.completed", "restoration.refused", "restoration.rolled-back")
FILTERS = ("s", "svc 12", "n01", "N017-N018", "nothing", "")
# Each gives the milliseconds until the frame after the result has been drawn.
UNTIL_DRAWN = """async (selector, since = 0) => {
    while (!document.querySelector(selector)) await new Promise(requestAnimationFrame);
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    return performance.now() - since;
}"""
TYPE = f"""(input, text) => {{
    const since = performance.now();
    input.value = text;
    input.dispatchEvent(new Event("input"));
    return ({UNTIL_DRAWN})("main", since);
}}"""
PRESS = f"""(button, selector) => {{
    const since = performance.now();
    button.click();
    return ({UNTIL_DRAWN})(selector, since);
}}"""
YEAR_AGO_DB = 30


@contextmanager
def command(*arguments: object) -> Iterator[Iterator[dict]]:
    """Its events."""
    line = [sys.executable, "-m", "forelight", *map(str, arguments), "--json"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield map(json.loads, process.stdout)
        finally:
            process.kill()


def first(events: Iterator[dict], *names: str) -> dict:
    return next(event for event in events if event["event"] in names)


def there_and_back_ms(control, events: Iterator[dict], service: str, chance: random.Random) -> float | None:
    """Software and device time of a move and its revert, each at a random moment of the console's refresh."""
    total_ms = 0.0
    for ask in (control.reroute, control.revert):
        time.sleep(chance.random())
        name = ask(service, "benchmark").name
        if first(events, *ENDINGS)["event"] != "restoration.completed":
            return None
        total_ms += sum(row.software_ms + row.device_ms for row in control.restoration(name).status.ledger)
    return total_ms


def refresh_ms(url: str, token: str, service: str) -> float:
    """What one second of an open console asks of the loop, with nothing cached. The best of several."""
    times_s = []
    with httpx.Client(base_url=f"{url}/api/v1", headers={"Authorization": f"Bearer {token}"}, timeout=30) as http:
        for _ in range(10):
            time.sleep(1)
            answers = (http.get("live"), http.get("signal", params={"service": service}))
            times_s.append(sum(answer.raise_for_status().elapsed.total_seconds() for answer in answers))
    return 1000 * min(times_s)


def wait_for_readings(control) -> None:
    deadline_s = time.monotonic() + PATIENCE_S
    while any(row["state"] != "healthy" for row in control.services()) or control.overview()["blind_devices"]:
        if time.monotonic() > deadline_s:
            raise SystemExit(f"after {PATIENCE_S} s, some services still have no reading; try a longer --poll-period")
        time.sleep(2)


@contextmanager
def console(config: Path, poll_period_s: float) -> Iterator[tuple]:
    """A loop that has read every service: its events, address and token, and a browser."""
    config.write_text(yaml.dump(yaml.safe_load(config.read_text()) | {"poll_period_s": poll_period_s}))
    with command("run", "--config", config) as events, sync_playwright() as playwright:
        listening = first(events, "web.listening")
        url, token = listening["subject"], Path(listening["token_file"]).read_text().strip()
        with remote_control(url, token) as control:
            wait_for_readings(control)
        options = {"executable_path": shutil.which("chromium"), "args": ["--disable-background-networking"]}
        yield events, url, token, playwright.chromium.launch(**options)


def add_a_year(config: Path) -> str:
    """Of 15-minute bins, to both ends of the first service. Returns its name."""
    days = np.arange(-364, -2, 1 / 96)
    with open_control(load_config(config)) as control:
        service, margins_db = control.config.services[0], np.linspace(YEAR_AGO_DB, 5, len(days))
        for end in service.ends:
            past = time.time() + days * 86_400, margins_db
            control.history.measurements.add_past("margin_db", f"{end.device}/{end.ports[0]}", *past)
    return service.name


def speed(options: argparse.Namespace, folder: Path) -> dict:
    """The first view counts from the request of a browser with an empty cache until the map and the charts stand."""
    times_ms: dict[str, list[float]] = {"first_view": [], "filter": [], "year_chart": []}
    with emulated(folder, max(options.services // 20, 40), options.services):
        service = add_a_year(config := folder / "forelight.yaml")
        with console(config, options.poll_period) as (events, url, token, browser):
            Thread(target=deque, args=(events, 0), daemon=True).start()
            for _ in range(options.rounds):
                with browser.new_page(viewport={"width": 1280, "height": 720}) as page:
                    page.goto(f"{url}/#token={token}", wait_until="commit")
                    times_ms["first_view"].append(page.evaluate(UNTIL_DRAWN, "main:has(.site):has(.chart)"))
                    page.keyboard.press("2")
                    for text in FILTERS:
                        page.wait_for_timeout(300)
                        times_ms["filter"].append(page.get_by_role("searchbox").evaluate(TYPE, text))
                    page.goto(f"{url}/#/history/{service}")
                    page.wait_for_selector(".summary")
                    year = page.get_by_role("button", name="Year")
                    times_ms["year_chart"].append(year.evaluate(PRESS, f".chart[aria-label$='{YEAR_AGO_DB}.0']"))
            figures = {"services": options.services, "refresh_ms": refresh_ms(url, token, service)}
    for name, times in times_ms.items():
        figures |= {f"{name}_ms": statistics.median(times), f"{name}_worst_ms": max(times)}
    return figures


def cost(options: argparse.Namespace, folder: Path) -> dict:
    lab = (options.network, "--services", options.services, "--profile", "instant", "--scenario", "healthy")
    with (
        command("emulate", *lab, "--dir", folder) as emulator,
        console(Path(first(emulator, "emulator.ready")["subject"]), options.poll_period) as opened,
    ):
        return compare(*opened, options.pairs)


def compare(events: Iterator[dict], url: str, token: str, browser, pairs: int) -> dict:
    chance = random.Random(0)
    with remote_control(url, token) as control:
        shortest_first = [row["service"] for row in sorted(control.services(), key=lambda row: len(row["route"]))]
        service = next(name for name in shortest_first if there_and_back_ms(control, events, name, chance))
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        times_ms: dict[bool, list[float]] = {False: [], True: []}
        for pair in range(pairs):
            for is_open in (bool(pair % 2), not pair % 2):
                if is_open != (page.url != "about:blank"):
                    page.goto(f"{url}/#token={token}" if is_open else "about:blank")
                    page.wait_for_selector(".chart" if is_open else "body", state="attached", timeout=120_000)
                    time.sleep(PAGE_SETTLES_S)
                times_ms[is_open].append(there_and_back_ms(control, events, service, chance))
        page.goto("about:blank")
        ratios = [opened / closed for opened, closed in zip(times_ms[True], times_ms[False], strict=True)]
        medians = sorted(statistics.median(chance.choices(ratios, k=pairs)) for _ in range(2000))
        return {
            "services": len(shortest_first),
            "pairs": pairs,
            "closed_ms": statistics.median(times_ms[False]) / 2,
            "open_ms": statistics.median(times_ms[True]) / 2,
            "ratio": statistics.median(ratios),
            "ratio_95_low": medians[50],
            "ratio_95_high": medians[-50],
            "refresh_ms": refresh_ms(url, token, service),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = parser.add_subparsers(required=True)
    for measure, services, poll_period_s in ((speed, 5000, 1), (cost, 300, 30)):
        part = parts.add_parser(measure.__name__)
        part.set_defaults(measure=measure)
        part.add_argument("--services", type=int, default=services)
        part.add_argument("--poll-period", type=float, default=poll_period_s, help="in seconds")
        part.add_argument("--json", action="store_true")
    parts.choices["speed"].add_argument("--rounds", type=int, default=7)
    parts.choices["cost"].add_argument("--network", default="coronet_conus")
    parts.choices["cost"].add_argument("--pairs", type=int, default=20)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        print_rows([options.measure(options, Path(folder))], options.json)


if __name__ == "__main__":
    main()
