"""Finding one's way round a large network: by filter, keyboard, map and touch."""

import math
import re

import pytest
from playwright.sync_api import expect

from forelight.emulator.lab import ServicePlan
from waiting import eventually

pytestmark = pytest.mark.browser

ENDS = [("Oakland", "Fresno"), ("New_York", "Newark"), ("Albany", "Syracuse"), ("Dallas", "Houston")]
SERVICES = 104
BOXES = """selector => Object.fromEntries([...document.querySelectorAll(selector)].map((one) => {
    const { left, right, top, bottom } = one.getBoundingClientRect();
    return [one.dataset.site ?? one.textContent, { left, right, top, bottom }];
}))"""


@pytest.fixture(scope="module")
def national(start_shared_site):
    plans = (ServicePlan(name=f"svc-{n}", a=a, z=z) for n, (a, z) in enumerate(ENDS * (SERVICES // len(ENDS))))
    site = start_shared_site(*plans, network="coronet_conus", speed=1, poll_period_s=600, autonomy="observe")
    eventually(lambda: all(row["margin_db"] for row in site.get("services").json()))
    return site


def sign_in(page, site):
    page.goto(f"{site.url}/#token={site.token}")
    expect(page.locator(".names text").first).to_be_attached()
    return page


def middles(page):
    boxes = page.evaluate(BOXES, ".site").items()
    return {name: ((box["left"] + box["right"]) / 2, (box["top"] + box["bottom"]) / 2) for name, box in boxes}


def width_of_network(page):
    return math.dist(*map(middles(page).get, ("Seattle", "Miami")))


def test_the_list_is_filtered_and_sorted_and_its_details_follow(national, page):
    sign_in(page, national).keyboard.press("2")
    expect(page.locator(".about h2")).to_have_text("svc-0")
    page.keyboard.press("/")
    page.keyboard.type("new york")
    expect(page.locator(".list h2")).to_have_text("26 services")
    expect(page.locator(".about h2")).to_have_text("svc-1")
    page.keyboard.type("shire")
    expect(page.locator(".list")).to_contain_text("No service matches.")
    expect(page.get_by_role("button", name="Reroute")).to_have_count(0)

    page.get_by_role("searchbox").clear()
    expect(page.locator(".choice")).to_have_count(100)
    page.get_by_role("button", name="Show more of 4").click()
    margins_db = sorted(row["margin_db"] for row in national.get("services").json())
    assert margins_db[-1] - margins_db[0] > 1
    for expected_db in (margins_db, margins_db[::-1]):
        page.get_by_role("button", name="Margin", exact=True).click()
        shown = page.locator(".choice td:nth-child(3)").all_text_contents()
        assert [float(text.split()[0]) for text in shown] == pytest.approx(expected_db, abs=0.051)


def test_few_keys_lead_to_any_services_reroute_button(national, page):
    sign_in(page, national).keyboard.press("2")
    expect(page.locator(".about h2")).to_have_text("svc-0")
    for key in (*["Tab"] * 6, "ArrowDown", "ArrowDown", "Enter", "Tab"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Reroute")).to_be_focused()
    expect(page.locator(".about h2")).to_have_text("svc-2")


@pytest.mark.parametrize("width", [1280, 390])
def test_no_name_is_nearer_to_another_site_and_no_reading_is_cut_off(national, open_page, width):
    page = sign_in(open_page(width), national)
    expect(page.locator(".measures").first).to_contain_text(re.compile("BER.*dBm"))
    sites, names = middles(page), page.evaluate(BOXES, ".names text")
    assert len(names) > (35 if width > 1000 else 8)
    for name, box in names.items():
        gaps = {
            site: math.hypot(max(box["left"] - x, x - box["right"], 0), max(box["top"] - y, y - box["bottom"], 0))
            for site, (x, y) in sites.items()
        }
        assert min(gaps, key=gaps.get) == name
    assert page.locator(".measures").evaluate_all("all => all.every((one) => one.scrollWidth <= one.clientWidth)")


def test_fingers_zoom_and_move_one_map_and_no_other(national, open_page):
    page = sign_in(open_page(390, has_touch=True, is_mobile=True), national)
    page.locator(".map").scroll_into_view_if_needed()
    box, touch, whole = page.locator(".map").bounding_box(), page.context.new_cdp_session(page), width_of_network(page)

    def gesture(*steps):
        for number, offsets in enumerate((*steps, ())):
            points = [{"x": 190 + x, "y": box["y"] + box["height"] / 2 + y} for x, y in offsets]
            kind = "touchEnd" if not points else "touchMove" if number else "touchStart"
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    gesture(*([(-reach, 0), (reach, 0)] for reach in range(40, 121, 20)))
    eventually(lambda: width_of_network(page) == pytest.approx(3 * whole, rel=0.05))
    x, y = middles(page)["Denver"]
    gesture(*([(-step, step)] for step in range(0, 101, 20)))
    eventually(lambda: middles(page)["Denver"] == pytest.approx((x - 100, y + 100), abs=2))
    page.get_by_role("link", name="Services", exact=True).tap()
    expect(page.locator("main.services .site").first).to_be_attached()
    assert width_of_network(page) <= 1.01 * whole
