"""Does an open console slow a restoration? The same moves, in turn with and without Chromium on the overview.

The emulator, the loop and the browser are separate processes, and the devices are reached over SSH.
"""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import yaml
from playwright.sync_api import sync_playwright

from forelight.cli.output import print_rows
from forelight.web.remote import remote_control

PAGE_SETTLES_S = 3
ENDINGS = ("restoration.completed", "restoration.refused", "restoration.rolled-back")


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


def compare(events: Iterator[dict], pairs: int) -> dict:
    listening = first(events, "web.listening")
    url, token, chance = listening["subject"], Path(listening["token_file"]).read_text().strip(), random.Random(0)
    with remote_control(url, token) as control, sync_playwright() as playwright:
        while any(row["margin_db"] is None for row in control.services()) or control.overview()["blind_devices"]:
            time.sleep(2)
        shortest_first = [row["service"] for row in sorted(control.services(), key=lambda row: len(row["route"]))]
        service = next(name for name in shortest_first if there_and_back_ms(control, events, name, chance))
        options = {"executable_path": shutil.which("chromium"), "args": ["--disable-background-networking"]}
        page = playwright.chromium.launch(**options).new_page(viewport={"width": 1920, "height": 1080})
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--network", default="coronet_conus")
    parser.add_argument("--services", type=int, default=300)
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--poll-period", type=float, default=30, help="in seconds; polling hides the console's share")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    lab = (options.network, "--services", options.services, "--profile", "instant", "--scenario", "healthy")
    with TemporaryDirectory() as folder, command("emulate", *lab, "--dir", folder) as emulator:
        config = Path(first(emulator, "emulator.ready")["subject"])
        config.write_text(yaml.dump(yaml.safe_load(config.read_text()) | {"poll_period_s": options.poll_period}))
        with command("run", "--config", config) as events:
            print_rows([compare(events, options.pairs)], options.json)


if __name__ == "__main__":
    main()
