"""Two operators answer the same proposals through the commands and the API."""

import json

import pytest
from typer.testing import CliRunner

from forelight.cli import app
from forelight.emulator.faults import FibreCut
from forelight.errors import ForelightError
from waiting import eventually


def operator(site, name):
    environment = {"FORELIGHT_URL": site.url, "FORELIGHT_TOKEN": site.add_token(name, "operator")}

    def run(*arguments, answer=None):
        return CliRunner().invoke(app, arguments, answer, environment, catch_exceptions=False).stdout

    return run


def test_reject_asks_before_it_leaves_a_service_down(start_site):
    site = start_site(autonomy="approve")
    alice = operator(site, "alice")
    site.lab.inject(FibreCut())
    eventually(lambda: "down" in (shown := alice("status")) and "svc-1: Approve it or reject it." in shown)
    with pytest.raises(ForelightError, match="nothing was changed"):
        alice("reject", "svc-1", answer="n\n")
    assert alice("reject", "svc-1", answer="y\n").endswith("was cancelled\n")
    assert "alice rejected its move" in json.loads(alice("status", "--json").splitlines()[0])["waiting"]


def test_only_an_operator_who_means_to_overrules_an_approval(start_site):
    site = start_site(autonomy="approve")
    alice, bob = operator(site, "alice"), operator(site, "bob")
    site.lab.inject(FibreCut())
    eventually(lambda: site.seen("restoration.held", held_by="approval"))
    (proposal,) = site.get("restorations").json()
    alice("pause")
    assert bob("pause") == "paused by alice\n"
    alice("approve", "svc-1")
    for command in (["approve"], ["reject", "--yes"]):
        with pytest.raises(ForelightError, match="alice approved it"):
            bob(*command, "svc-1")
    assert site.post("cancel", name="svc-1", seen=proposal["revision"]).status_code == 409
    bob("reject", "svc-1", "--yes", "--overrule")
    assert site.get("restoration", name="svc-1").json()["request"]["cancelled_by"] == "bob"


def test_a_dry_run_shows_the_route_and_margin_and_moves_nothing(site):
    alice = operator(site, "alice")
    plan = json.loads(alice("reroute", "svc-1", "--dry-run", "--json"))
    assert (plan["route"], plan["margin_db"] > 1, site.store.restorations()) == (["A-C", "B-C"], True, [])
    for command in (["revert"], ["reroute", "--avoid", "A-B", "--avoid", "B-C/1"]):
        with pytest.raises(ForelightError, match="not every move"):
            alice(*command, "svc-1", "--dry-run")
