import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forelight.drivers.roadm import target_power_dbm
from forelight.errors import InputError
from forelight.network.gnpy_network import EXAMPLES, import_network, load_network
from forelight.network.ring import ring_network
from forelight.network.spectrum import SLOT_COUNT, Slots, first_free


def changed_ring(change):
    document = json.loads(ring_network())
    for element in document["elements"]:
        if element["type"] == "Fiber":
            change(element)
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    ("name", "sites", "links"),
    [
        ("CORONET_CONUS_Topology", 75, 99),
        ("Sweden_OpenROADMv4_example_network", 15, 22),
        ("Sweden_OpenROADMv5_example_network", 15, 22),
        ("meshTopologyExampleV2", 5, 6),
        ("multiband_example_network", 4, 5),
        ("fused_roadm_example_network", 2, 1),
    ],
)
def test_gnpys_own_networks_import(name, sites, links):
    topology = load_network(EXAMPLES / f"{name}.json")
    assert (len(topology.sites), len(topology.links)) == (sites, links)


@pytest.mark.parametrize("name", ["edfa_example_network", "raman_edfa_example_network"])
def test_a_bare_line_is_refused_with_the_cause(name):
    with pytest.raises(InputError, match="no ROADM"):
        load_network(EXAMPLES / f"{name}.json")


def test_summed_link_noise_agrees_with_gnpy_end_to_end():
    from gnpy.tools.json_io import load_equipment, network_from_json
    from gnpy.tools.worker_utils import designed_network, transmission_simulation

    equipment = load_equipment(EXAMPLES / "eqpt_config.json")
    network = network_from_json(json.loads(ring_network(7)), equipment)
    network, request, reference = designed_network(equipment, network, "trx A", "trx D")
    receiver = transmission_simulation(equipment, network, request, reference)[0][-1]
    ours_db = import_network(ring_network(7)).osnr_db(["A-B", "B-C", "C-D"])
    assert ours_db == pytest.approx(receiver.snr_01nm[len(receiver.snr_01nm) // 2], abs=0.05)


def test_metres_and_kilometres_agree():
    in_metres = changed_ring(lambda fibre: fibre["params"].update(length=80_000, length_units="m"))
    assert import_network(in_metres) == import_network(ring_network())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (changed_ring(lambda fibre: fibre.pop("type_variety")), "'fibre A-C 1' has no type_variety"),
        (changed_ring(lambda fibre: fibre.update(type_variety="glass")), "'glass'"),
        (changed_ring(lambda fibre: fibre["params"].update(length=80_000)), "length_units"),
        (b"{", "not valid JSON"),
        (b"[" * 100_000, "nested too deeply"),
        (b"{}", "needs `elements`"),
    ],
    ids=["no variety", "unknown variety", "metres as km", "cut short", "deep", "empty"],
)
def test_a_bad_network_names_its_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        import_network(content)


@given(st.integers(0, 2**SLOT_COUNT - 1), st.integers(0, 2**SLOT_COUNT - 1), st.sampled_from([4, 8, 14]))
def test_first_free_is_free_and_misses_no_gap(one, other, width):
    taken = one & other
    fits = [Slots(low, low + width - 1) for low in range(1, SLOT_COUNT - width + 2, 2)]
    assert first_free(taken, width) == max((slots for slots in fits if not slots.mask & taken), default=None)


@given(st.integers(1, SLOT_COUNT), st.integers(0, 20))
def test_slots_survive_the_trip_through_frequencies(low, extra):
    slots = Slots(low, min(low + extra, SLOT_COUNT))
    assert Slots.covering(slots.min_thz, slots.max_thz) == slots


@pytest.mark.parametrize(("loss_db", "power_dbm"), [(4, -5), (7, -3), (14, -1), (23, 2), (27, 2)])
def test_target_power_follows_the_span_loss(loss_db, power_dbm):
    assert target_power_dbm(loss_db, 8) == pytest.approx(power_dbm)
