"""What the console shows of faults, of the past, of planned work and of a changing inventory."""

import re
from datetime import UTC, datetime

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from forelight.emulator.changes import ShutDown
from forelight.emulator.faults import FibreCut
from forelight.emulator.lab import ServicePlan
from waiting import eventually

pytestmark = pytest.mark.browser

DAY_S = 86_400
VIEWS = ("Overview", "Services", "Incidents", "Restorations", "Outlook", "History", "Planned work", "Inventory")


def sign_in(page, site, view="Overview"):
    page.goto(f"{site.url}/#token={site.token}")
    go_to(page, view)
    return page


def go_to(page, view):
    page.locator("nav").get_by_role("link", name=view).click()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def knows_its_spans(site):
    return site.loop.poller.polls > 8 * len(site.config.devices)


def test_a_cut_under_no_service_is_drawn_with_who_has_lost_the_way_round(start_site, page):
    site = start_site(poll_period_s=3)
    sign_in(page, site)
    eventually(lambda: knows_its_spans(site))
    site.lab.inject(cut := FibreCut(place="B-C/1"))
    expect(page.locator(".mark.cut")).to_have_attribute("data-spans", "B-C/1")
    expect(page.locator(".closed")).to_contain_text("B-C/1Cut")
    page.locator(".figure.warning", has_text="1No way round").click()
    expect(page.locator(".about")).to_contain_text("Way roundNone without B-C")
    site.lab.repair(cut)
    expect(page.locator(".list")).to_contain_text("No service matches.")
    expect(button(page, "Reroute")).to_have_count(0)


def test_vibration_is_drawn_along_all_that_the_sensor_hears(site, page):
    spans = [span.name for span in site.lab.topology.links["A-B"].spans]
    heard = {"vibration": [{"name": "SOP-A-B", "spans": spans, "level": "red"}]}
    live = site.get("live").json() | heard
    page.route("**/live?*", lambda route: route.fulfill(json=live))
    sign_in(page, site)
    assert len(spans) > 1
    expect(page.locator(".mark polyline.vibrating")).to_have_count(len(spans))
    expect(page.locator(".pin, .mark.cut")).to_have_count(0)


def test_an_incident_leads_to_its_services_moves_and_report_and_its_alarms_end(start_site, page):
    site = start_site(*(ServicePlan(name=f"svc-{n}", a="A", z="B") for n in range(8)), poll_period_s=3)
    sign_in(page, site)
    eventually(lambda: knows_its_spans(site))
    site.post("pause")
    site.lab.inject(cut := FibreCut(place="A-B/1"))
    expect(page.locator(".pin.failed")).to_have_count(1)
    expect(page.locator(".moves .card").first).to_contain_text("It is down.")
    page.get_by_role("link", name="and 2 more").click()
    expect(page.locator(".tolls tbody tr")).to_have_count(8)
    expect(page.locator(".list .badge.failed")).to_have_count(16)

    site.post("resume")
    expect(page.locator(".tolls .badge.ok")).to_have_count(8)
    expect(page.locator(".list .badge.failed")).to_have_count(0)
    expect(page.locator(".about")).to_contain_text("At the time: light enters A-B/1")
    site.lab.repair(cut)
    expect(page.locator(".mark")).to_have_class("mark repaired")
    with page.expect_download() as download:
        button(page, "Report").click()
    assert "Cut at A-B/1" in download.value.path().read_text()

    page.locator(".list .choice").first.click()
    expect(page.locator(".about")).to_contain_text(
        re.compile(r"ended.* ago: The receiver sees no light.Now: The margin")
    )
    page.go_back()
    page.locator(".tolls").get_by_role("link", name="Completed").first.click()
    expect(page.locator(".list thead")).to_contain_text("OutageMove took")
    expect(page.locator(".chosen .badge.failed")).to_contain_text(re.compile(r"\d m?s"))
    go_to(page, "History")
    expect(page.locator(".all tbody tr")).to_have_count(8)
    expect(page.locator(".summary")).to_contain_text("in 1 outage")
    expect(page.locator(".evidence rect.dark")).to_have_count(1)


@pytest.fixture(scope="module")
def eventful(start_shared_site):
    """Three IP links. One has a year's past, and is drained for planned work, as no other route has the margin."""
    site = start_shared_site(routers=True, speed=5, poll_period_s=3, restoration={"min_margin_db": 8})
    now_s, days = site.loop.clock.now_s(), np.r_[-364 : -200 : 1 / 24, -100 : -1 : 1 / 24]
    receiver = min(site.config.services[0].receivers)
    site.loop.journal.history.measurements.add_past("margin_db", receiver, now_s + days * DAY_S, 4 - days / 50)
    eventually(lambda: knows_its_spans(site))
    site.post("add_maintenance", places=["A-B"], reason="a new bridge").raise_for_status()
    return site


def test_the_history_shows_any_period(eventful, page):
    sign_in(page, eventful, "History")
    chart = page.locator(".evidence .chart")
    page.locator(".choice", has_text="svc-1").click()
    button(page, "Year").click()
    expect(chart).to_have_attribute("aria-label", re.compile("and 11.3"))
    assert max(path.get_attribute("d").count("M") for path in chart.locator(".mean").all()) == 2

    for label, days in (("From", -300), ("To", -250)):
        time = datetime.fromtimestamp(eventful.loop.clock.now_s() + days * DAY_S, UTC)
        page.get_by_label(label, exact=True).fill(f"{time:%Y-%m-%dT%H:%M}")
    button(page, "Show").click()
    expect(chart).to_have_attribute("aria-label", "dB of margin, between 9.0 and 10.0")
    expect(page.locator(".summary")).to_contain_text("Not watched50 d")
    surface = chart.locator(".surface")
    width = surface.bounding_box()["width"]
    surface.drag_to(surface, source_position={"x": width * 0.2, "y": 50}, target_position={"x": width * 0.6, "y": 50})
    expect(chart).to_have_attribute("aria-label", "dB of margin, between 9.4 and 9.8")

    button(page, "Hour").click()
    page.get_by_label("Link").select_option("A-B")
    expect(chart).to_have_attribute("aria-label", re.compile("dB of loss"))


def test_planned_work_and_its_drained_link_are_shown_and_a_window_is_called_off(eventful, page):
    eventful.post("add_maintenance", places=["B-C"], start="2999-01-01T00:00Z", force=True).raise_for_status()
    sign_in(page, eventful, "Planned work")
    expect(page.locator(".about")).to_contain_text("a new bridge")
    expect(page.locator(".all tbody")).to_contain_text(re.compile(r"svc-1\d+ Gbit/s"))
    expect(page.locator(".mark.planned, .mark.drained")).to_have_count(2)
    page.locator(".choice", has_text="2999-01-01").click()
    button(page, "Call off").click()
    page.get_by_role("dialog").get_by_role("button", name="Call off").click()
    expect(page.locator(".chosen")).to_contain_text("Cancelled")


def test_changes_to_the_inventory_are_listed_with_what_needs_a_look(start_site, page):
    site = start_site(*(ServicePlan(name=name, a="A", z="B") for name in ("first", "second")), poll_period_s=3)
    first, second = site.config.services
    renamed = first.model_copy(update={"name": "renamed"})
    site.loop.inventory.offer(site.config.model_copy(update={"services": (renamed, second)}))
    sign_in(page, site, "Inventory")
    expect(page.locator(".list")).to_contain_text("Service renamed: renamedIt was first")
    site.lab.change(ShutDown(service="second"))
    site.loop.inventory.refuse("line 3: unknown key")
    expect(page.locator(".points")).to_contain_text(re.compile("unknown key.*Changed by someonesecond.*out of service"))
    expect(page.locator(".list")).to_contain_text("Config refused")


@pytest.mark.parametrize(("width", "scheme", "is_light"), [(1280, "dark", False), (390, "light", True)])
def test_axe_finds_no_serious_fault_in_any_view(eventful, open_page, width, scheme, is_light):
    def check():
        found = Axe().run(page).response["violations"]
        serious = [one for one in found if one["impact"] in ("serious", "critical")]
        assert [(one["id"], node["html"]) for one in serious for node in one["nodes"]] == []
        assert page.evaluate("document.documentElement.scrollWidth") == width

    if not eventful.loop.incidents():
        eventful.lab.inject(FibreCut(place="B-C/1"))
    eventually(lambda: eventful.loop.incidents() and eventful.seen("alarm.explained"))
    page = open_page(width, color_scheme=scheme)
    page.goto(eventful.url)
    expect(page.get_by_label("Token")).to_be_visible()
    red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(red) > 200) == is_light
    check()
    sign_in(page, eventful)
    for view in VIEWS:
        go_to(page, view)
        expect(page.locator("nav [aria-current]")).to_contain_text(view)
        expect(page.locator("main")).not_to_contain_text("Loading…")
        check()
