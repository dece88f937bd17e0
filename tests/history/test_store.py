"""Each test runs on SQLite and on PostgreSQL."""

import math
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from forelight.alarms.alarm import Alarm
from forelight.config.history import HistorySettings
from forelight.errors import HistoryError
from forelight.history import History, connections, measurements
from forelight.history.bins import BIN_S, WEEK_S
from forelight.history.copying import pack, unpack
from forelight.history.entries import AlarmEntry, Incident, Spell
from forelight.history.measurements import Measured
from forelight.stores.database import Database

NOW_S = 3000 * WEEK_S


def alarm(time_s, *services):
    raised = Alarm(stage="warning", kind="failure-forecast", subject="X/1", time_s=time_s, since_s=time_s)
    return AlarmEntry(alarm=raised, services=list(services), evidence={"history": [[time_s, 1.5]]})


@pytest.mark.parametrize("receivers", [2, 300])
def test_readings_come_back_in_full_and_in_bins(history, receivers):
    store, names = history.measurements, [f"X/{number}" for number in range(receivers)]
    time_s = NOW_S + np.arange(-BIN_S, BIN_S, 100.0)
    values = np.random.default_rng(1).uniform(-3, 12, (len(time_s), receivers))
    values[3] = np.nan
    for step, at_s in enumerate(time_s):
        store.add([Measured("margin_db", names, [at_s] * receivers, values[step])])
        if step == 12:
            store.bin_blocks()
    halves = values[:, 1].reshape(2, -1)
    expected = [[NOW_S - BIN_S, NOW_S], np.nanmin(halves, 1), np.nanmean(halves, 1), np.nanmax(halves, 1)]
    for _ in range(2):
        np.testing.assert_allclose(store.bins("margin_db", "X/1"), expected, rtol=0, atol=0.011)
        np.testing.assert_allclose(store.readings("margin_db", "X/1"), [time_s, values[:, 1]], rtol=0, atol=1e-5)
        store.bin_blocks()
    (means,) = store.means("margin_db", NOW_S - 2 * BIN_S, NOW_S + 1)
    assert means.subjects == sorted(names)
    np.testing.assert_allclose(means.mean[1], [np.nan, *expected[2]], atol=0.011)
    assert len(store.bins("laser_current_ma", "X/1").mean) == len(store.readings("margin_db", "Y/1")[0]) == 0


def test_a_recording_can_be_added_twice_and_old_weeks_go(history):
    time_s = NOW_S - np.arange(1, 500 * 24) * 3600.0
    for _ in range(2):
        history.measurements.add_past("laser_current_ma", "X/1", time_s, np.full(len(time_s), 412.35))
    assert history.measurements.bins("laser_current_ma", "X/1").mean.tolist() == pytest.approx([412.35] * len(time_s))
    history.prune(NOW_S)
    assert 400 <= (NOW_S - history.measurements.bins("laser_current_ma", "X/1").time_s[0]) / 86_400 <= 407


def test_readings_in_full_are_bounded_by_age_and_size_but_never_lost_to_the_bins(history, monkeypatch):
    store = history.measurements
    for hours in (30, 3, 2, 1):
        store.add([Measured("margin_db", ["X/1"], [NOW_S - hours * 3600], [hours])])
    for size_bytes, is_binned, left in ((0, False, [30, 3, 2, 1]), (1000, True, [3, 2, 1]), (32, True, [2, 1])):
        monkeypatch.setattr(measurements, "MAX_FULL_BYTES", size_bytes)
        if is_binned:
            store.bin_blocks()
        history.prune(NOW_S)
        assert store.readings("margin_db", "X/1")[1].tolist() == left
    assert store.bins("margin_db", "X/1").mean.tolist() == [30, 3, 2, 1]


def test_writers_side_by_side_lose_nothing(history):
    def write(first):
        with closing(History(history.settings)) as own:
            for number in range(first, 24, 3):
                own.measurements.add([Measured("margin_db", ["X/1"], [NOW_S + number * BIN_S], [number])])
                own.measurements.bin_blocks()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    assert history.measurements.bins("margin_db", "X/1").mean.tolist() == pytest.approx(range(24))


def test_a_service_is_found_by_its_very_name(history):
    names = ["svc-1", "SVC-1", "svc-10", "%", "Malmö'; --"]
    for name in names:
        history.alarms.add(alarm(5, name))
    assert [[entry.services for entry in history.alarms.latest(service=name)] for name in names] == [
        [[name]] for name in names
    ]


def test_a_person_who_closes_an_incident_is_not_overwritten(history):
    incident = Incident(name="one", opened_s=1, cause="cut", place="A-B/1", spans=["A-B/1"], sure=True, reason="dark")
    history.incidents.save(incident, True)
    history.incidents.close("one", 7, "alice")
    history.incidents.save(incident.model_copy(update={"services": ["svc-1"]}), True)
    (stored,) = history.incidents.latest(1)
    assert (stored.state, stored.closed_s, stored.closed_by, stored.services) == ("closed", 7, "alice", ["svc-1"])


def test_a_backup_carries_all_of_it_into_a_history_that_has_more(history, tmp_path):
    source, spell = History(), Spell("down", "X/1 Y/1", 4.0, None, "svc-1")
    source.alarms.judge(source.alarms.add(alarm(5, "old")), "right")
    source.measurements.add_past("margin_db", "X/1", np.array([0.0]), np.array([4.0]))
    source.measurements.add([Measured("margin_db", ["X/1"], [BIN_S], [3.0])])
    source.spells.save([spell])
    source.memory.save({("trend", "X/1"): "{}"})
    Database(tmp_path / "backup").close()
    pack(source, tmp_path / "backup")
    history.alarms.add(alarm(9, "new"))
    for _ in range(2):
        unpack(tmp_path / "backup", history)
    assert history.alarms.add(alarm(10)) == 3
    Database(tmp_path / "again").close()
    pack(history, tmp_path / "again")
    unpack(tmp_path / "again", copy := History())
    assert copy.alarms.judged() == [alarm(5, "old").model_copy(update={"id": 2, "verdict": "right"})]
    assert copy.measurements.bins("margin_db", "X/1").mean.tolist() == [4, 3]
    assert (copy.spells.lasting_past(-math.inf), copy.memory.recall("trend")) == ([spell], {"X/1": "{}"})


def test_a_later_revision_and_a_strangers_file_are_refused(history, tmp_path):
    with history.connections.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '99'")
    with closing(sqlite3.connect(tmp_path / "theirs")) as theirs:
        theirs.execute("CREATE TABLE theirs (x)")
    for settings, cause in ((history.settings, "a later Forelight"), ({"file": tmp_path / "theirs"}, "not a Forel")):
        with pytest.raises(HistoryError, match=cause):
            History(HistorySettings.model_validate(settings)).alarms.latest()


def test_it_leaves_the_end_of_the_disk_to_the_records(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "RESERVE_BYTES", 10**18)
    with closing(History(HistorySettings(file=tmp_path / "history"))) as history:
        with pytest.raises(HistoryError, match="of its disk free"):
            history.alarms.add(alarm(1))
        history.prune(NOW_S)


@pytest.mark.cluster
def test_no_error_repeats_the_password(postgres):
    url = postgres.new_url().replace("forelight@", "forelight:hunter2@")
    for wrong in (f"{url}_missing", f"{url}?nonsense", url.replace("hunter2", "hunter2%zz")):
        with pytest.raises(HistoryError) as refusal:
            History(HistorySettings(url=wrong)).alarms.latest()
        assert "hunter2" not in str(refusal.value)
