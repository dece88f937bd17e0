"""The sample: svc-1 left a drifting amplifier, and was paused on its way home."""

import fcntl
import json
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from forelight.clock import VirtualClock
from forelight.config import load_config
from forelight.config.history import HistorySettings
from forelight.control import open_control
from forelight.emulator.lab import Lab
from forelight.errors import StoreError
from forelight.history import History, tables
from forelight.history.connections import Connections
from forelight.netconf.xml import NETCONF
from forelight.stores.journal import Journal
from forelight.stores.sqlite import SqliteStore, lock
from rings import DETOUR, HOME, Ring

MOVE, REVERT = "svc-1-8d306217", "svc-1-bd139242"


@pytest.fixture
def config(samples):
    (samples / "forelight.yaml").write_text(Lab.ring(clock=VirtualClock()).config().to_yaml())
    return samples / "forelight.yaml"


def as_stored(read, stored):
    """`read`, without the fields that were added since `stored` was written."""
    if isinstance(stored, dict):
        return {key: as_stored(read[key], value) for key, value in stored.items()}
    if isinstance(stored, list):
        return [as_stored(*pair) for pair in zip(read, stored, strict=True)]
    return read


def test_every_stored_value_is_read(database):
    store, journal = SqliteStore(database), Journal(database, History())
    read = {
        "SELECT request FROM restorations": [record.request for record in store.restorations()],
        "SELECT status FROM restorations": [record.status for record in store.restorations()],
        "SELECT state FROM services": store.services().values(),
        "SELECT content FROM notes ORDER BY name": [store.pause(), journal.snapshot()],
    }
    for query, models in read.items():
        stored = [json.loads(text) for (text,) in database.rows(query)]
        assert as_stored([json.loads(model.model_dump_json()) for model in models], stored) == stored
    assert [(record.name, record.status.phase) for record in store.restorations()] == [
        (MOVE, "completed"),
        (REVERT, "settle"),
    ]
    state = store.services()["svc-1"]
    assert (state.working.route, state.home.route, store.pause().reason) == (DETOUR, HOME, "maintenance on A-B")


def test_the_alarms_move_to_the_history_whole(config, database):
    stored = [json.loads(text) for (text,) in database.rows("SELECT entry FROM alarms ORDER BY id DESC")]
    for _ in range(2):
        with open_control(load_config(config)) as control:
            read = [json.loads(entry.model_dump_json()) for entry in control.alarms(count=100)]
            assert as_stored(read, stored) == stored
            assert [(entry.id, entry.verdict) for entry in control.history.alarms.judged()] == [(3, "right")]
    assert not database.carries_history()


def test_the_migrations_end_at_the_tables_of_today(samples):
    with closing(Connections(HistorySettings(file=samples / "forelight.db"))) as migrated, migrated.reading() as one:
        context = MigrationContext.configure(one)
        assert context.get_current_revision() == tables.REVISION
        differences = [each for each in compare_metadata(context, tables.metadata) if "remove" not in each[0]]
    # SQLite's own spellings in format 1: REAL for a double, and a key that does not say NOT NULL.
    assert {each[0][2:4] for each in differences} <= {("alarms", "time_s"), ("alarms", "id")}


def test_the_alarms_stay_while_a_loop_of_format_1_runs(config, database):
    with lock(database.path, fcntl.LOCK_EX), open_control(load_config(config)):
        assert database.carries_history()


def test_report_and_explain(config, forelight):
    report = forelight("report", MOVE, "--config", config).stdout
    assert "completed" in report
    assert "104000.0 ms of wall time" in report
    assert "The margin has fallen from 10.6 to 1.1 dB" in forelight("explain", "3", "--config", config).stdout


def test_the_unfinished_move_goes_on(database):
    with Ring(warm_up_s=0, autonomy="observe") as net:
        commit = f'<rpc xmlns="{NETCONF}" message-id="1"><commit/></rpc>'
        for edit in (edit for record in SqliteStore(database).restorations() for edit in record.status.edits):
            net.clock.advance_to(edit.time_s)
            wire = net.lab.connect(net.config.devices_by_name[edit.device])
            for request in (edit.request, commit):
                assert b"rpc-error" not in wire.exchange(request.encode(), 5)
            wire.close()
        empty, net.database = net.database, database
        net.restart(after_s=5, autonomy="act")
        empty.close()
        writes, lost_ms = net.writes, net.lost_ms()
        net.run_for(20)
        assert (net.route(), net.writes) == (DETOUR, writes)
        net.control.resume()
        record = net.finish()
        assert (record.name, record.status.phase, net.route(), net.lost_ms() - lost_ms) == (
            REVERT,
            "completed",
            HOME,
            10,
        )
        assert "ROADM-C" not in net.changed_devices()


@pytest.mark.parametrize("content", ["{", "[]", '{"phase": "lost"}'])
@pytest.mark.parametrize(
    ("column", "read", "named"),
    [
        ("restorations SET request", lambda database: SqliteStore(database).requests(), f"restoration {REVERT}"),
        ("restorations SET status", lambda database: SqliteStore(database).restorations(), f"restoration {MOVE}"),
        ("services SET state", lambda database: SqliteStore(database).services(), "service svc-1"),
        ("notes SET content", lambda database: SqliteStore(database).pause(), "the pause"),
        ("notes SET content", lambda database: Journal(database, History()).snapshot(), "the snapshot"),
    ],
)
def test_a_damaged_row_is_named(database, content, column, read, named):
    database.rows(f"UPDATE {column} = ?", content)
    with pytest.raises(StoreError, match=f"{named} in the database .* is damaged"):
        read(database)


@pytest.mark.parametrize("content", ["{", "[]"])
def test_a_damaged_alarm_is_named(config, database, content):
    database.rows("UPDATE alarms SET entry = ?", content)
    with open_control(load_config(config)) as control, pytest.raises(StoreError, match=r"alarm 3 in .* is damaged"):
        control.alarms()


def test_evidence_of_a_later_format_is_refused(database, config, forelight):
    database.rows("UPDATE alarms SET entry = json_set(entry, '$.evidence.version', 2)")
    assert "the only format" in forelight("explain", "3", "--config", config, code=1).stderr


def test_a_loop_does_not_start_on_a_damaged_record(database):
    database.rows("UPDATE services SET state = '{'")
    with Ring(warm_up_s=0) as net:
        empty, net.database = net.database, database
        with pytest.raises(StoreError, match="service svc-1"):
            net.restart()
        empty.close()
        assert net.writes == 0
