"""Whatever goes wrong, the console does not let old data pass for live."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from forelight.emulator.lab import ServicePlan

pytestmark = pytest.mark.browser

HIDE = """hidden => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange", { bubbles: true }));
}"""


def tile(page, name):
    return page.locator(".figure", has_text=name)


def test_a_hidden_tab_says_that_it_is_old_and_then_shows_the_service_that_a_restart_added(start_site, page):
    plans = [ServicePlan(name=name, a="A", z="B") for name in ("old", "new")]
    before = start_site(plans[0], speed=1)
    page.goto(f"{before.url}/#token={before.token}")
    expect(tile(page, "Healthy")).to_contain_text("1 / 1")
    page.evaluate(HIDE, True)
    expect(page.locator(".banners")).to_contain_text("The console is waiting for the loop.")
    expect(page.locator("main.stale")).to_be_visible()

    before.stop()
    start_site(*plans, speed=1, database=before.config.database, web={"port": urlsplit(before.url).port})
    page.evaluate(HIDE, False)
    expect(tile(page, "Healthy")).to_contain_text("2 / 2")
    expect(page.locator(".banners")).to_be_empty()
    page.keyboard.press("2")
    expect(page.locator(".choice", has_text="new")).to_contain_text(re.compile("A . B"))
    page.keyboard.press("8")
    expect(page.locator(".list")).to_contain_text("Service added: new")


def test_what_cannot_be_read_or_drawn_is_taken_away(site, page, page_problems):
    page.goto(f"{site.url}/#token={site.token}")
    expect(page.locator(".chart")).to_have_count(2)
    page.route("**/signal?*", lambda route: route.fulfill(status=503, json={"detail": "the loop is too busy"}))
    expect(page.locator(".signal")).to_contain_text("the loop is too busy")
    expect(page.locator(".chart")).to_have_count(0)
    page.unroute_all()

    for missing, pause_buttons in (("events", 1), ("incidents", 0)):
        broken = site.get("live").json() | {missing: None}
        page.route("**/live?*", lambda route, _, broken=broken: route.fulfill(json=broken))
        expect(page.locator(".breakdown")).to_contain_text("The console cannot draw this.")
        expect(page.locator(".figure")).to_have_count(0)
        expect(page.get_by_role("button", name="Pause")).to_have_count(pause_buttons)
    page.unroute_all()
    expect(page.locator(".chart")).to_have_count(2)
    assert page_problems
    page_problems.clear()


def test_on_a_phone_the_banner_of_a_lost_loop_stays_in_view(site, open_page):
    page = open_page(390)
    page.goto(f"{site.url}/#token={site.token}")
    page.locator(".signal").scroll_into_view_if_needed()
    page.context.set_offline(True)
    expect(page.locator(".banner")).to_be_in_viewport(ratio=1)
    expect(page.locator(".masthead")).not_to_be_in_viewport()


def test_with_every_device_silent_the_last_reading_keeps_its_time(start_site, page):
    site = start_site(poll_period_s=3)
    page.goto(f"{site.url}/#token={site.token}")
    expect(page.locator(".signal figcaption").first).to_contain_text("OSNR")
    for device in site.lab.devices.values():
        device.hung = True
    expect(page.locator(".signal figcaption").first).to_contain_text(
        re.compile(r"No reading for ([4-9]\d s|\d{3} s|\d+ min)")
    )
    expect(page.locator(".signal")).not_to_contain_text(re.compile("OSNR \\d|No failure in sight"))
    chart = page.locator(".chart").first
    assert chart.locator(".now").bounding_box()["x"] - chart.locator(".latest").bounding_box()["x"] > 50
    expect(page.locator(".figure.failed")).to_contain_text(f"0 / {len(site.lab.devices)}Devices heard")
    expect(page.locator(".figure.warning")).to_have_text("1No reading")
    tile(page, "No reading").click()
    expect(page.locator(".choice")).to_contain_text("svc-1No reading")
