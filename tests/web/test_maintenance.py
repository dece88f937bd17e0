"""Planned work and moves of several services, through the commands and the API."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from forelight.cli import app
from forelight.errors import ForelightError, InputError
from forelight.stores.database import Database
from forelight.stores.sqlite import SqliteStore
from notices import notice
from rings import DETOUR, HOME, service
from waiting import eventually


def commands(site):
    def run(*arguments, answer=""):
        environment = {"FORELIGHT_URL": site.url, "FORELIGHT_TOKEN": site.token}
        return CliRunner().invoke(app, list(map(str, arguments)), answer, environment, catch_exceptions=False).stdout

    return run


def rows(output):
    return list(map(json.loads, output.splitlines()))


def test_a_window_from_its_plan_to_its_end(start_site, tmp_path):
    site = start_site(service(), service("single", ports=1), circuits={"IC 1": "B-C"})
    run = commands(site)
    plan = run("maintenance", "add", "A-B", "--start", "2999-01-01 02:00+01:00", "--dry-run")
    assert "1 of 2 can go. To be clear by 2999-01-01T01:00:00Z, the moves must begin by 2999-01-01T00:5" in plan
    with pytest.raises(ForelightError, match="nothing was changed"):
        run("maintenance", "add", "A-B", answer="n\n")
    assert site.store.windows() == []

    name = rows(run("maintenance", "add", "A-B", "--yes", "--json"))[-1]["maintenance"]
    eventually(lambda: rows(run("maintenance", "list", "--json"))[0]["left"] == ["single"])
    assert "single: it has no selector" in run("maintenance", "list", name)
    assert (
        f'forelight_maintenance_services_left{{maintenance="{name}"}} 1'
        in site.http.get("/metrics", headers=site.headers()).text
    )
    with closing(Database(site.config.database)) as database:
        database.back_up(tmp_path / "copy.db")
    with closing(Database(tmp_path / "copy.db")) as copy:
        assert SqliteStore(copy).windows() == site.store.windows()

    run("maintenance", "cancel", name)
    eventually(lambda: site.seen("maintenance.done"))
    assert (run("maintenance", "list"), site.lab.witness.route("svc-1").a_to_z) == ("", HOME)

    (tmp_path / "notice.ics").write_text(notice(circuits=["ic1", "IC-2"]), encoding="utf-8-sig")
    with pytest.raises(ForelightError, match="add IC-2 to `circuits`"):
        run("maintenance", "import", tmp_path / "notice.ics")
    (added,) = rows(run("maintenance", "list", "--json"))
    assert (added["places"], datetime.fromisoformat(added["start"])) == (["B-C"], datetime(2900, 3, 6, 22, tzinfo=UTC))
    assert site.errors == []


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("maintenance add A-Z", "no span, link, site or risk group 'A-Z'"),
        ("maintenance add A-B --start 2999-01-01T02:00", "needs a time of day and a zone"),
        ("maintenance add A-B --end tomorrow", "--end must be a time"),
        ("maintenance add A-B --start 2999-01-02T00:00Z --end 2999-01-01T00:00Z", "must end after it starts"),
        ("maintenance add A-B --start 2001-01-01T00:00Z --end 2001-01-02T00:00Z", "in the past"),
        ("maintenance add A-B --start 0001-01-01T00:00+05:00", "the year must be"),
        ("maintenance cancel nothing", "there is no window"),
        ("reroute", "give the names of services"),
        ("revert svc-1 --all", "give the names of services"),
        ("reroute svc-1 svc-9", "there is no service 'svc-9'"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(site, arguments, problem):
    with pytest.raises(InputError, match=problem):
        commands(site)(*arguments.split())
    assert (site.store.windows(), site.store.restorations()) == ([], [])


def test_a_link_is_adopted_emptied_and_filled_again(start_site):
    plans = service("low", adopt=False), service("high", adopt=False, priority=9), service("far", a="B", z="C")
    site = start_site(*plans, service("single", ports=1))
    run = commands(site)
    assert {row["service"] for row in rows(run("adopt", "--link", "A-B", "--yes", "--json"))} == {"low", "high"}
    with pytest.raises(ForelightError, match=r"^single-\w+ was refused"):
        run("reroute", "--link", "A-B")
    assert [site.lab.witness.route(name).a_to_z for name in ("low", "high", "far")] == [DETOUR, DETOUR, ("B-C",)]
    back = rows(run("revert", "--all", "--json"))
    assert [(row["service"], row["phase"]) for row in back] == [("high", "completed"), ("low", "completed")]


def test_a_database_without_windows_gains_their_table(tmp_path):
    Database(path := tmp_path / "old.db").close()
    with closing(sqlite3.connect(path)) as old:
        old.execute("DROP TABLE windows")
    with closing(Database(path)) as database:
        assert SqliteStore(database).windows() == []
