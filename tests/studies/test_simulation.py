"""The what-if study, on a ring with quick light and short faults."""

import json

import pytest
import yaml

from forelight.clock import VirtualClock
from forelight.emulator.lab import Lab
from forelight.errors import InputError
from forelight.network.ring import ring_network
from forelight.studies.simulation import Assumptions, StudiedNetwork, load_assumptions, simulate, write_report
from forelight.studies.simulation.draws import draw_mix
from rings import service

SET_UP_S = 3 + 2 * 2


def only(**faults):
    return {"faults": {kind: {"rate": 0} for kind in Assumptions().faults} | faults}


def lasting(seconds, **more):
    return {"shortest_s": seconds, "longest_s": seconds, **more}


@pytest.fixture(scope="module")
def network_of(tmp_path_factory):
    network = tmp_path_factory.mktemp("network") / "<b>ring.json"
    network.write_bytes(ring_network(3))

    def build(*services, **settings):
        lab = Lab.ring(3, services or [service()], clock=VirtualClock())
        return StudiedNetwork.configured(lab.config(network=network, **settings))

    return build


@pytest.fixture(scope="module")
def study(network_of):
    faults = {"amplifier": lasting(120), "digging": lasting(30), "cut": {"rate": 2, "per": "service"}}
    return simulate(network_of(), Assumptions(polarimeters=True, **only(**faults, spikes=lasting(30))), each=1)


def test_an_ip_link_is_judged_by_its_packets(network_of):
    faults = only(digging=lasting(30), cut={"rate": 2, "per": "service"})
    ends = {end: {"router": f"XPDR-{site}", "interface": "grey"} for end, site in zip("az", "AB", strict=True)}
    network = network_of(service().between_routers(), ip={"other_links": [ends]})
    study = simulate(network, Assumptions(polarimeters=True, **faults), each=1)
    lost_s = {one.kind: [one.outcomes[policy].lost_s for policy in ("reactive", "forelight")] for one in study.episodes}
    assert lost_s == {"digging": [0.9, 0], "cut": [0.9, 0.9]}


def test_an_ip_link_whose_other_way_shares_its_fibre_is_not_saved(network_of):
    network = network_of(service().between_routers(), service("svc-2").between_routers())
    (episode,) = simulate(network, Assumptions(polarimeters=True, **only(digging=lasting(30))), each=1).episodes
    assert episode.outcomes["forelight"].lost_s > 5


def test_each_policy_meets_the_same_faults(study):
    lost_s = {one.kind: [outcome.lost_s for outcome in one.outcomes.values()] for one in study.episodes}
    assert [one.group for one in study.episodes] == ["enough warning", "enough warning", "sudden", "harmless"]
    for kind in ("amplifier", "digging"):
        reactive_s, protected_s, proactive_s = lost_s[kind]
        assert reactive_s == pytest.approx(SET_UP_S, abs=1)
        assert 0 < protected_s <= proactive_s <= 0.05
    assert lost_s["cut"][2] == pytest.approx(lost_s["cut"][0], abs=1.5)
    assert lost_s["spikes"] == [0, 0, 0]
    assert study.episodes[0].warning_s == pytest.approx(120, abs=0.1)


def test_a_year_follows_from_the_rates_and_repair_times(study):
    sudden = next(row for row in study.losses() if row["faults"] == "sudden")
    assert (sudden["a_year"], sudden["reactive_lost_s"]) == pytest.approx((2, 2 * SET_UP_S), rel=0.1)
    two_links_ghz = 2 * study.network.width_ghz(study.network.plans[0])
    assert study.episodes[2].outcomes["forelight"].standby_ghz_hours == pytest.approx(two_links_ghz * 12, rel=0.01)
    reactive, protected, proactive = study.costs()
    assert protected["standby_ghz_hours"] == two_links_ghz * 8760
    assert (reactive["line_ports"], protected["line_ports"], proactive["line_ports"]) == (2, 4, 4)


def test_the_report_has_plots_and_keeps_names_as_text(study, tmp_path):
    write_report(study, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("image/svg+xml") == 3
    assert "&lt;b&gt;ring" in page
    assert "<b>ring" not in page


def test_without_polarimeters_digging_is_sudden_and_a_shared_duct_waits_for_repair(network_of):
    (dug,) = simulate(network_of(), Assumptions(**only(digging=lasting(5))), each=1).episodes
    assert (dug.group, dug.outcomes["forelight"].lost_s >= SET_UP_S) == ("sudden", True)
    one_duct = network_of(risk_groups={"duct": ["A-B", "A-C"]}, poll_period_s=30)
    (cut,) = simulate(one_duct, Assumptions(**only(cut={"repair_h": 2})), each=1).episodes
    assert cut.group == "no way round"
    assert [outcome.lost_s for outcome in cut.outcomes.values()] == pytest.approx([7200] * 3, abs=5)


def test_an_eager_playbook_shows_as_needless_moves(network_of, tmp_path):
    (tmp_path / "eager.yaml").write_text("rules: [{name: eager, when: {service: svc-1}, do: move}]")
    network = network_of(playbook=tmp_path / "eager.yaml", poll_period_s=2)
    result = simulate(network, Assumptions(**only(**{"step-loss": {"rate": 3, "per": "service"}})), each=1)
    assert [row["needless_moves"] for row in result.costs()] == pytest.approx([0, 0, 3])


def test_the_mix_is_seeded_and_spans_the_range(network_of):
    network = network_of(service(), service("svc-2", z="C"))
    first, again, other = (list(draw_mix(network, Assumptions(), 6, seed)) for seed in (0, 0, 1))
    assert first == again != other
    durations_s = [draw.duration_s for draw in first if draw.kind == "amplifier"]
    assert 60 <= min(durations_s) < 120 < 1800 < max(durations_s) <= 3600


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("faults: {meteor: {rate: 1}}", "meteor"),
        ("faults: {cut: {rate: -1}}", "rate"),
        ("faults: {laser: {longest_s: 5}}", "less than shortest_s"),
        ("faults: {cut: 3}", "cut"),
    ],
)
def test_bad_assumptions_are_refused(tmp_path, text, cause):
    (tmp_path / "rates.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_assumptions(tmp_path / "rates.yaml")


def test_the_command(forelight, tmp_path):
    assert "simulate sweden" in forelight("simulate", cwd=tmp_path, code=2).stderr
    (tmp_path / "rates.yaml").write_text(yaml.safe_dump(only(cut={})))
    options = ("--services", 2, "--episodes", 2, "--jobs", 2, "--profile", "lab", "--assumptions", "rates.yaml")
    result = forelight("simulate", 3, *options, "--json", cwd=tmp_path)
    *rows, last = map(json.loads, result.stdout.splitlines())
    assert [row["kind"] for row in rows if "kind" in row] == ["cut", "cut"]
    assert last["times_less_lost_in_all"] == pytest.approx(1, abs=0.2)
    assert last["times_less_lost_with_enough_warning"] is None
    assert "Assumed" in result.stderr
