"""The console, in Chromium."""
# ruff: noqa: RUF001

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from forelight.emulator.faults import FibreCut
from forelight.emulator.lab import ServicePlan
from forelight.network.topology import NO_TOPOLOGY
from waiting import eventually

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=\"document.title='run'\"><b>a/b</b> 100%"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def drawn_route(page, kind="working"):
    return page.locator(f".routes .{kind}").evaluate_all("lines => lines.map(line => line.dataset.link)")


def test_an_operator_injects_a_fault_reads_why_approves_and_sees_the_route_change(start_site, page):
    site = start_site(autonomy="approve")
    page.goto(f"{site.url}/#token={site.add_token('night shift', 'operator')}")
    expect(page.locator(".signal .route")).to_have_text("A › B")
    assert "token" not in page.url
    eventually(lambda: drawn_route(page) == ["A-B"] and site.loop.poller.polls > 30 * len(site.config.devices))

    button(page, "Amplifier drift").click()
    proposal = page.locator(".moves .card")
    expect(proposal).to_contain_text("Needs approval")
    expect(proposal).to_contain_text(re.compile("The margin .* failure is expected in"))
    expect(page.locator(".log")).to_contain_text("Alarm warning svc-1")
    expect(page.locator(".open .card")).to_contain_text("at A-B/1")
    assert drawn_route(page, "next") == ["A-C", "B-C"]
    assert site.lab.witness.moves("svc-1") == []

    button(page, "Approve").click()
    expect(page.locator(".signal .route")).to_have_text("A › C › B")
    assert drawn_route(page) == ["A-C", "B-C"]
    assert site.lab.witness.route("svc-1").a_to_z == ("A-C", "B-C")

    page.keyboard.press("4")
    expect(page.locator(".about")).to_contain_text("Approved bynight shift")
    expect(page.locator(".timing")).to_contain_text("switch")
    with page.expect_download() as download:
        button(page, "Export").click()
    assert json.loads(download.value.path().read_text())["approver"] == "night shift"

    page.keyboard.press("3")
    page.locator(".list .choice").last.click()
    button(page, "Right").click()
    expect(button(page, "Right")).to_have_attribute("aria-pressed", "true")
    assert [entry.verdict for entry in site.loop.journal.history.alarms.judged()] == ["right"]


def test_markup_shows_as_text_and_a_read_only_token_has_no_working_button(start_site, page):
    site = start_site(ServicePlan(name=MARKUP, a="A", z="B"), autonomy="approve")
    site.lab.inject(FibreCut())
    eventually(lambda: site.seen("alarm.explained") and site.seen("restoration.held", held_by="approval"))
    site.post("pause", reason=MARKUP)
    page.goto(f"{site.url}/#token={site.add_token('wall', 'read-only')}")
    for view in ("Overview", "Incidents", "Restorations", "Services"):
        page.locator("nav").get_by_role("link", name=view).click()
        expect(page.locator(f"main.{view.lower()}")).to_contain_text(MARKUP)
        assert page.locator("main img, main b, .banner img").count() == 0
    page.locator(".choice a").click()
    expect(page.locator(".about h2")).to_have_text(MARKUP)
    expect(page.locator(".banners")).to_contain_text(MARKUP)
    assert page.title() == "Forelight"
    for name in ("Resume", "Reroute", "Reject"):
        expect(button(page, name)).to_be_disabled()


def test_the_keyboard_alone_signs_in_pauses_and_moves_a_service(start_site, page):
    def press(name):
        for _ in range(40):
            if page.evaluate("document.activeElement.matches('button') && document.activeElement.textContent") == name:
                return page.keyboard.press("Enter")
            page.keyboard.press("Tab")
        raise AssertionError(f"the keyboard does not reach {name}")

    site = start_site()
    page.goto(site.url)
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_have_text("That token is not valid.")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(f"{site.token}\n")
    expect(page.locator("main")).to_be_visible()
    press("Pause")
    expect(page.locator(".banners")).to_contain_text("Paused by operator")
    site.post("resume")
    page.keyboard.press("2")
    expect(button(page, "Reroute")).to_be_visible()
    press("Reroute")
    expect(page.get_by_role("dialog")).to_contain_text("lit and verified")
    assert site.store.restorations() == []
    press("Reroute")
    expect(page.locator(".about")).to_contain_text("A › C › B (away from home)")


def test_a_console_that_has_lost_the_loop_says_so(site, page):
    page.goto(f"{site.url}/#token={site.token}")
    expect(page.locator("main")).to_be_visible()
    page.context.set_offline(True)
    expect(page.locator(".banners")).to_contain_text("The loop does not answer.")
    page.context.set_offline(False)
    expect(page.locator(".banners")).to_be_empty()


def test_a_receiver_that_is_only_watched_joins_the_list(start_site, page):
    site = start_site()
    page.goto(f"{site.url}/#token={site.token}")
    expect(page.locator(".signal .route")).to_have_text("A › B")
    alien = {"name": "alien", "device": "XPDR-B", "port": "XPDR1-NETWORK1", "mode": "100G-SC", "labels": {"id": "C-7"}}
    bare = {"name": "XPDR-B", "role": "transponder", "host": "emulated.invalid"}
    site.loop.inventory.offer(site.lab.config(devices=[bare], services=[], receivers=[alien]), NO_TOPOLOGY)
    expect(page.locator(".signal")).to_contain_text("Signal of alien")
    page.keyboard.press("2")
    expect(page.locator(".list tbody")).to_contain_text(re.compile(r"alien.*Healthy.*\d dB.*XPDR-B/XPDR1-NETWORK1"))
    expect(page.locator(".about")).to_contain_text("id=C-7")
    expect(button(page, "Reroute")).to_have_count(0)


def test_the_outlook_lists_an_ageing_lightpath_and_draws_its_past(start_site, page):
    site = start_site()
    days = np.arange(-30, 0, 1 / 24)
    past = site.loop.clock.now_s() + days * 86_400, 2 - days / 10
    site.loop.journal.history.measurements.add_past("margin_db", "XPDR-B/XPDR1-NETWORK1", *past)
    site.loop.ageing.look_again()
    page.goto(f"{site.url}/#token={site.add_token('planner', 'read-only')}")
    page.get_by_role("link", name="Outlook").click()
    expect(page.locator(".list tbody tr")).to_contain_text(re.compile(r"svc-1Ageing.*3\.0"))
    expect(page.locator(".past .mean")).not_to_have_count(0)
