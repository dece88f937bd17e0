import sqlite3
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forelight.clock import VirtualClock
from forelight.config import Config, load_config
from forelight.config.plant import load_plant
from forelight.emulator.lab import Lab, ServicePlan
from forelight.errors import InputError
from forelight.network.gnpy_network import import_network
from forelight.network.ring import ring_network
from forelight.stores.database import Database


@pytest.fixture(scope="module")
def lab():
    return Lab.ring(clock=VirtualClock())


@pytest.fixture(scope="module")
def load(lab, tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "forelight.yaml"

    def load(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        config = load_config(path)
        load_plant(config, lab.topology)
        return config

    return load


def test_a_config_only_observes_unless_told_otherwise(load):
    assert load("network: net.json").autonomy == "observe"


def test_paths_count_from_the_configs_folder(load):
    config = load("network: net.json\ndevices: [{name: a, role: switch, host: h, login: {password_file: secret}}]")
    assert config.network == config.folder / "net.json"
    assert config.devices_by_name["a"].login.password_file == config.folder / "secret"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("autonomy: act", "autonomy: yes please", "line 2: autonomy"),
        ("autonomy: act", "autonomy: act\nautonomy: observe", "line 3: this key appears twice"),
        ("timing:", "timming:", "line 3: timming: unknown key"),
        ("mode: 100G-SC", "mode: 100G", "mode 100G is not one of"),
        ("route: [A-B]", "route: [A-C]", "its route ends at C"),
        ("route: [A-B]", "route: [A-Z]", "no link or span 'A-Z'"),
        ("[761, 768]", "[761, 769]", "slots are"),
        ("name: svc-1", 'name: "svc\\t1"', "no line break, tab or other control character"),
        ("device: XPDR-B", "device: XPDR-Q", "no device XPDR-Q"),
        ("SRG1-PP2", "SRG1-PP1", "add/drop port A/SRG1-PP1-TXRX is listed 2 times"),
    ],
)
def test_a_mistake_is_named(lab, load, old, new, cause):
    with pytest.raises(InputError, match=cause):
        load(lab.config().to_yaml().replace(old, new))


def test_a_password_in_the_wrong_place_is_not_repeated(load):
    with pytest.raises(InputError, match="password: unknown key") as error:
        load("network: n.json\nlogin: {password: hunter2}")
    assert "hunter2" not in str(error.value)


def test_a_name_is_the_same_however_unicode_stores_it(load):
    one, two = "Malmö", "Malmo\N{COMBINING DIAERESIS}"
    with pytest.raises(InputError, match="this key appears twice"):
        load(f"network: n.json\nrisk_groups: {{{one}: [A-B], {two}: [A-C]}}")
    devices = ", ".join(f"{{name: {name}, role: switch, host: h}}" for name in (one, two))
    with pytest.raises(InputError, match="listed 2 times"):
        load(f"network: n.json\ndevices: [{devices}]")


def test_a_risk_group_finds_its_links_however_unicode_stores_them(tmp_path):
    (tmp_path / "ducts.csv").write_text(unicodedata.normalize("NFD", "group,place\nbro,A-Malmö\n"))
    topology = import_network(ring_network(3, 1).replace(b"roadm B", "roadm Malmö".encode()))
    plant = load_plant(Config(network="unused", risk_group_file=tmp_path / "ducts.csv"), topology)
    assert plant.risk_groups == {"bro": {"A-Malmö/1"}}


def test_a_config_finds_its_places_however_unicode_stores_them(tmp_path):
    topology = import_network(ring_network().replace(b"roadm C", "roadm Malmö".encode()))
    lab = Lab(topology, [ServicePlan(name="svc-1", a="A", z="Malmö", standby="lit")], clock=VirtualClock())
    (tmp_path / "typed.yaml").write_text(unicodedata.normalize("NFD", lab.config().to_yaml()))
    typed, own = load_plant(load_config(tmp_path / "typed.yaml"), topology), load_plant(lab.config(), topology)
    for one, other in zip(typed.devices.values(), own.devices.values(), strict=True):
        assert (one.site, one.degrees, one.spans) == (other.site, other.degrees, other.spans)
    service = typed.services["svc-1"]
    assert (service.route, service.standby.route) == (("A-Malmö",), ("A-B", "B-Malmö"))
    assert topology.spans_of(["A-Malmo\N{COMBINING DIAERESIS}/2"]) == {"A-Malmö/2"}


def test_a_byte_order_mark_is_no_part_of_a_secret(load, tmp_path):
    (secret := tmp_path / "secret").write_text("a long enough secret\r\n", "utf-8-sig")
    config = load(f"network: n.json\nlogin: {{password_file: {secret}}}\nstokes: {{token_file: {secret}}}")
    assert config.login.password() == config.stokes.token().decode() == "a long enough secret"


@pytest.mark.parametrize(
    "text",
    [
        "a: " + "[" * 40 + "]" * 40,
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
    ],
    ids=["deep", "aliases"],
)
def test_limits(load, text):
    with pytest.raises(InputError, match="over the limit"):
        load(text)


@given(st.data())
def test_a_damaged_config_loads_or_is_refused(lab, load, data):
    text = lab.config().to_yaml().encode()
    start = data.draw(st.integers(0, len(text)))
    damaged = text[:start] + data.draw(st.binary(max_size=4)) + text[start + data.draw(st.integers(0, 30)) :]
    try:
        assert load(damaged).version == 1
    except InputError as error:
        assert str(error)  # noqa: PT017


def test_someone_elses_database_and_a_later_format_are_left_alone(tmp_path):
    foreign, later = tmp_path / "foreign.db", tmp_path / "later.db"
    Database(later).close()
    for path, statement in ((foreign, "CREATE TABLE theirs (x)"), (later, "PRAGMA user_version = 99")):
        connection = sqlite3.connect(path)
        connection.execute(statement)
        connection.close()
    for path, cause in ((foreign, "not a Forelight database"), (later, "from a later Forelight")):
        before = path.read_bytes()
        with pytest.raises(InputError, match=cause):
            Database(path)
        assert path.read_bytes() == before
