"""Two operators act in the console at once, one at a desk and one on a phone."""
# ruff: noqa: RUF001

import re
from functools import partial

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from forelight.emulator.faults import FibreCut
from forelight.emulator.lab import ServicePlan
from waiting import eventually

pytestmark = pytest.mark.browser

DESK, PHONE = 1280, 390
TWO = [ServicePlan(name=name, a="A", z="B") for name in ("first", "second")]


@pytest.fixture
def sign_in(open_page):
    def open_as(site, name, width=DESK, view="overview"):
        page = open_page(width, has_touch=width == PHONE)
        page.goto(f"{site.url}/#token={site.add_token(name, 'operator')}")
        expect(page.locator("main")).to_be_visible()
        page.evaluate("view => location.hash = `#/${view}`", view)
        return page

    return open_as


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def card(page, service):
    return page.locator(".moves .card").filter(has=page.get_by_role("link", name=service, exact=True))


def agree(page, label):
    button(page.get_by_role("dialog"), label).click()


def expect_notice(page, tone, text):
    expect(page.locator(f".notices p.{tone}").filter(has_text=re.compile(text))).to_be_visible()


def expect_usable(page):
    assert [
        one["id"] for one in Axe().run(page).response["violations"] if one["impact"] in ("serious", "critical")
    ] == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def propose(site, count=1):
    site.lab.inject(FibreCut())
    eventually(lambda: len(site.seen("restoration.held", held_by="approval")) == count)


def cancellers(site):
    return {record.request.service: record.request.cancelled_by for record in site.store.restorations()}


@pytest.mark.parametrize("width", [DESK, PHONE])
def test_a_double_click_rejects_one_move_and_the_next_card_stays_where_it_is(start_site, sign_in, tmp_path, width):
    (tmp_path / "playbook.yaml").write_text("rules: [{name: wary, when: {kind: degradation}, do: move}]")
    site = start_site(*TWO, autonomy="approve", playbook=tmp_path / "playbook.yaml")
    page = sign_in(site, "alice", width)
    eventually(lambda: site.loop.poller.polls > 40 * len(site.config.devices))
    site.post("inject", kind="span-loss", db=10)
    expect(button(page, "Reject")).to_have_count(2)
    upper, lower = page.locator(".moves .card h3 a").all_inner_texts()
    place = partial(card(page, lower).evaluate, "card => card.offsetTop")
    before = place()
    button(card(page, upper), "Reject").dblclick(delay=150)
    expect(card(page, upper)).to_contain_text("cancelled by alice")
    expect_notice(page, "ok", f"The move of {upper} was called off")
    assert (place(), cancellers(site)) == (before, {upper: "alice", lower: None})
    button(page, "Pause").dblclick(delay=400)
    expect(page.locator(".banners")).to_contain_text("Paused by alice")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_rejecting_a_rescue_asks_first_and_the_service_then_says_what_would_free_it(start_site, sign_in):
    site = start_site(autonomy="approve")
    alice, bob = sign_in(site, "alice", PHONE), sign_in(site, "bob", view="services")
    propose(site)
    expect(card(alice, "svc-1")).to_contain_text("It is down.")
    expect(bob.locator(".about")).to_contain_text("Approve it or reject it.")
    button(alice, "Reject").dblclick()
    expect(alice.get_by_role("dialog")).to_contain_text("svc-1 is down, and without this move it stays down.")
    assert cancellers(site) == {"svc-1": None}
    expect_usable(alice)
    agree(alice, "Reject")
    expect(bob.locator(".about")).to_contain_text(re.compile("alice rejected its move .* Reroute it"))
    expect(bob.locator(".list")).to_contain_text("Move rejected")


def test_late_answers_are_refused_with_who_approved_and_the_ledger_names_the_waits(start_site, sign_in):
    site = start_site(*TWO, autonomy="approve", timing="lab")
    alice, bob = sign_in(site, "alice"), sign_in(site, "bob", PHONE)
    propose(site, 2)
    expect(card(bob, "second")).to_contain_text("It is down.")
    button(card(bob, "first"), "Reject").click()
    # His picture stands still, as it does between two refreshes.
    picture = site.get("live").text
    bob.route("**/live?", lambda route: route.fulfill(body=picture))
    site.post("pause", site.add_token("carol", "operator"))
    expect(card(alice, "first")).to_contain_text("paused by carol. Resume, and it goes on.")
    for service in ("first", "second"):
        button(card(alice, service), "Approve").click()
        expect(button(card(alice, service), "Approved")).to_be_disabled()
    expect_notice(alice, "held", "second is held: paused by carol")
    agree(bob, "Reject")
    expect_notice(bob, "failed", "first-.* has changed since you saw it: alice approved it at")
    button(card(bob, "second"), "Approve").click()
    expect_notice(bob, "failed", "second-.* has been answered already: alice approved it at")
    expect_usable(bob)
    button(alice, "Resume").click()
    expect(alice.get_by_role("dialog")).to_contain_text("carol paused it at")
    agree(alice, "Resume")
    expect_notice(alice, "ok", "first now runs over A › C › B")
    expect(alice.locator(".log")).to_contain_text("Restoration completed first")
    assert [site.get("export", name=name).json()["approvers"] for name in ("first", "second")] == [["alice"]] * 2
    card(alice, "first").get_by_role("link", name="first").click()
    expect(alice.locator(".timing")).to_contain_text(re.compile("approval.*pause by carol"))


def test_a_reroute_shows_its_route_first_and_then_what_really_came_of_it(start_site, sign_in):
    site = start_site()
    alice, bob = sign_in(site, "alice", view="services"), sign_in(site, "bob", PHONE, "services")
    for page in (alice, bob):
        button(page, "Reroute").click()
        expect(page.get_by_role("dialog")).to_contain_text(re.compile(r"ToA › C › BExpected margin\d+\.\d dB"))
    expect_usable(bob)
    agree(alice, "Reroute")
    expect_notice(alice, "ok", "svc-1 now runs over A › C › B")
    agree(bob, "Reroute")
    expect_notice(bob, "failed", "was refused: alice has moved it")

    button(bob, "Revert").click()
    expect(bob.get_by_role("dialog")).to_contain_text("ToA › B")
    button(alice, "Pause").click()
    eventually(lambda: site.seen("loop.paused"))
    agree(bob, "Revert")
    expect_notice(bob, "failed", "was refused: paused by alice")
    expect(bob.locator(".notices p.ok")).to_have_count(0)
    button(bob, "Revert").click()
    expect(bob.get_by_role("dialog")).to_contain_text("cannot be moved now: paused by alice")
    expect(button(bob.get_by_role("dialog"), "Revert")).to_have_count(0)
    assert site.lab.witness.route("svc-1").a_to_z == ("A-C", "B-C")


def test_a_move_can_be_rolled_back_until_its_old_path_goes(start_site, sign_in):
    def pause_when(is_reached):
        eventually(lambda: is_reached(site.store.latest(1)[0].status))
        site.post("pause")

    site = start_site(autonomy="prepare", timing={"transmitter_s": 0, "hop_s": 25, "soak_s": 25})
    alice, bob = sign_in(site, "alice"), sign_in(site, "bob", PHONE)
    expect(alice.locator(".masthead")).to_contain_text("Switches on approval")
    propose(site)
    expect(card(alice, "svc-1")).to_contain_text("The standby is lit and verified. Traffic stays until you approve.")
    button(alice, "Approve").click()
    pause_when(lambda status: status.phase == "soak")
    expect(card(bob, "svc-1")).to_contain_text("Held: pause")
    button(bob, "Roll back").click()
    expect(bob.get_by_role("dialog")).to_contain_text("alice has approved it.")
    site.post("resume")
    pause_when(lambda status: not status.can_roll_back)
    agree(bob, "Roll back")
    expect_notice(bob, "failed", "has gone too far to be rolled back")
    expect(button(alice, "Roll back")).to_have_count(0)
