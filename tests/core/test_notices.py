"""From carriers' notices to windows."""

from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forelight.clock import VirtualClock
from forelight.control.diary import Diary
from forelight.control.maintenance import cancel_window
from forelight.emulator.lab import Lab
from forelight.errors import InputError
from forelight.loop.assembly import load_plant
from forelight.maintenance.notices import read_notices
from forelight.stores.database import Database
from forelight.stores.sqlite import SqliteStore
from notices import calendar, event, notice

CANCELLED, LATER = {"X_MAINTNOTE_STATUS": "CANCELLED"}, {"DTEND": "29000308T040000Z"}


@pytest.fixture(scope="module")
def network():
    lab = Lab.ring(clock=VirtualClock())
    config = lab.config(circuits={"IC-1": "A-B/2", "IC-2": ["A-C", "B-C"], "IC-3": "A-Z"})
    return config, load_plant(config, lab.topology)


@pytest.fixture
def store():
    with closing(Database(None)) as database:
        yield SqliteStore(database)


@pytest.fixture
def take(network, store):
    return lambda text: Diary(*network, store, 1.9e9).take_notices(text, "mail")


@pytest.mark.parametrize(
    ("history", "outcomes", "end_days"),
    [
        ([{}, {}], "added unchanged", [7]),
        ([{}, {"SEQUENCE": 1} | LATER, {}], "added updated outdated", [8]),
        ([{}, {"DTSTAMP": "20300102T090000Z"} | LATER], "added updated", [8]),
        ([{}, {"SEQUENCE": 1, "UID": "new"} | LATER, {}], "added updated outdated", [8]),
        ([{}, {"UID": "second night"} | LATER], "added added", [7, 8]),
        ([{}, CANCELLED | {"SEQUENCE": 1, "DTSTART": None, "circuits": []}], "added cancelled", []),
        ([{}, {"X_MAINTNOTE_STATUS": "completed", "UID": "new"}], "added cancelled", []),
        ([CANCELLED | {"SEQUENCE": 1}, {}], "cancelled outdated", []),
        ([{}, CANCELLED | {"SEQUENCE": 1}, {"SEQUENCE": 2} | LATER], "added cancelled updated", [8]),
        ([{}, {"SEQUENCE": 1, "X_MAINTNOTE_IMPACT": "NO-IMPACT"}], "added cancelled", []),
        ([{"X_MAINTNOTE_IMPACT": "NO-IMPACT"}], "no impact", []),
        ([{"X_MAINTNOTE_IMPACT": "X-FLAP", "X_MAINTNOTE_STATUS": "TENTATIVE"}], "added", [7]),
        ([{"DTSTART": "20200101T000000Z", "DTEND": "20200102T000000Z"}], "past", []),
        ([{"circuits": ["IC-9"]}], "not mapped", []),
    ],
)
def test_updates_and_cancellations_are_followed(take, store, history, outcomes, end_days):
    assert " ".join(take(notice(**changes))[0]["outcome"] for changes in history) == outcomes
    assert [work.window.end.day for work in store.windows() if not work.window.cancelled_by] == end_days


def test_circuits_become_places(take):
    (row,) = take(notice(circuits=["ic-1 ", ";X-MAINTNOTE-OBJECT-IMPACT=NO-IMPACT:IC-2", "A-B/1", "IC-9"]))
    window, plan = row["maintenance"].window, row["maintenance"].status.plan
    assert (window.places, row["unknown_circuits"], plan.moves[0].route) == (
        ("A-B/2", "A-B/1"),
        ["IC-9"],
        ("A-C", "B-C"),
    )
    assert window.reason == "carrier.example WO-7: Kabelarbete i Malmö, etapp 2"


def test_a_conflict_is_flagged_and_a_persons_cancellation_stands(take, store):
    text = calendar(event(), event(["IC-2"], UID="other", X_MAINTNOTE_MAINTENANCE_ID="WO-8"))
    first, second = (row["maintenance"] for row in take(text))
    assert f"together with {first.name}" in second.message
    cancel_window(store, first.name, "planner", stay=False)
    assert [row["outcome"] for row in take(text)] == ["unchanged"] * 2


@pytest.mark.parametrize(
    "text",
    [
        notice().replace("\r\n", "\n"),
        notice().replace("\r\n", " \r"),
        "\ufeff" + notice() + "\r\n\r\n",
        notice().replace("OBJECT-ID:IC", "OBJECT-ID:I\r\n C"),
        notice(DTSTART=";TZID=Asia/Tokyo:29000307T070000"),
        notice(DTEND=None, DURATION="PT6H"),
    ],
)
def test_other_spellings_mean_the_same(text):
    assert read_notices(text) == read_notices(notice())
    assert read_notices(text)[0].start == datetime(2900, 3, 6, 22, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("/etc/hostname", "not an iCalendar file"),
        (notice()[:-30], "cut short"),
        (calendar(), "has no event"),
        (notice(DTSTART="29000306T220000"), "DTSTART needs a time of day and a known time zone"),
        (notice(DTSTART=";TZID=Nowhere:29000306T220000"), "known time zone"),
        (notice(DTEND=";VALUE=DATE:29000308"), "DTEND needs a time of day"),
        (notice(DTEND="soon"), "cannot read DTEND"),
        (notice(DTEND=None), "has no DTEND"),
        (notice(RRULE="FREQ=DAILY;COUNT=3"), "repeats"),
        (notice(circuits=["IC-3"]), "no span, link, site or risk group 'A-Z'"),
        (calendar(event(), event(UID="2", DTEND="29000301T000000Z")), "must end after it starts"),
    ],
)
def test_a_bad_file_is_refused_whole(take, store, text, problem):
    with pytest.raises(InputError, match=problem):
        take(text)
    assert store.windows() == []


@given(st.integers(0, len(notice())), st.integers(0, 40), st.text(":;=,\r\n 0TZé", max_size=5))
def test_a_damaged_file_is_read_or_refused(at, lost, inserted):
    with suppress(InputError):
        assert all(one.has_ended or one.end for one in read_notices(notice()[:at] + inserted + notice()[at + lost :]))
