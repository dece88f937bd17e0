import json
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forelight.clock import VirtualClock
from forelight.config import Config
from forelight.config.plant import load_plant
from forelight.drivers import tapi, transportpce
from forelight.drivers.controller.documents import load
from forelight.drivers.transportpce.topology import OpenRoadmTopology
from forelight.emulator.controllers import FRONTS
from forelight.emulator.controllers.front import HttpRequest
from forelight.emulator.lab import Lab
from forelight.errors import InputError
from forelight.network.gnpy_network import import_network
from forelight.network.imported import Degree, ImportedLink, Section, Survey, imported
from rings import service

PACKAGES = {"transportpce": (transportpce, transportpce.ControllerOptions), "tapi": (tapi, tapi.TapiOptions)}
TOPOLOGIES = {
    "transportpce": "/rests/data/ietf-network:networks/network=openroadm-topology",
    "tapi": "/restconf/data/tapi-common:context",
}


def as_plant(network):
    config = Config(network="", devices=network.devices, services=network.services, risk_groups=network.risk_groups)
    return load_plant(config, import_network(network.network))


def saved(driver):
    return json.loads(
        FRONTS[driver](Lab.ring(clock=VirtualClock())).handle(HttpRequest("GET", TOPOLOGIES[driver])).body
    )


@pytest.mark.parametrize(
    ("sample", "sites", "links", "line_ports"),
    [
        ("transportpce/topology/NW-simple-topology.json", 10, 15, 50),
        ("transportpce/topology/openroadmTopology.json", 5, 7, 5),
        ("transportpce/topology/honeynode-topo-3-RDM.json", 3, 3, 0),
        ("transportpce/topology/honeynode-topo.json", 2, 1, 2),
        ("transportpce/topology/honeynode-topo400G.json", 2, 1, 4),
        ("tapi/onf-2.1.3-ols-context.json", 4, 3, 0),
    ],
)
def test_published_topologies_import(reference, sample, sites, links, line_ports):
    network = PACKAGES[sample.partition("/")[0]][0].from_documents(reference / "samples" / sample)
    plant = as_plant(network)
    assert (len(plant.topology.sites), len(plant.topology.links)) == (sites, links)
    assert sum(len(device.line_ports) for device in network.devices) == line_ports
    assert all(map(plant.is_managed, plant.topology.links))
    assert not network.risk_groups


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        ("transportpce/topology/clliNetwork.json", "only clli-network"),
        ("transportpce/topology/openroadmNetwork.json", "only openroadm-network"),
        ("transportpce/topology/pce_portmapping_71.json", "no IETF network"),
        ("transportpce/topology/portmapping-3-RDM-221.json", "no IETF network"),
        ("tapi/onf-2.1.3-tpnd-context.json", "no ROADM"),
        ("tapi/onos-create-connectivity.json", "no topology-context"),
        ("tapi/onos-delete-connectivity.json", "no topology-context"),
    ],
)
def test_other_documents_are_refused_with_the_cause(reference, sample, cause):
    with pytest.raises(InputError, match=cause):
        PACKAGES[sample.partition("/")[0]][0].from_documents(reference / "samples" / sample)


def test_the_device_layer_gives_addresses(reference):
    folder = reference / "samples/transportpce/topology"
    network = transportpce.from_documents(folder / "openroadmNetwork.json", folder / "openroadmTopology.json")
    assert {device.name: device.host for device in network.devices}["XPONDER-1"] == "127.0.0.11"
    [span] = network.topology.links["Node1-Node2"].spans
    assert (span.length_km, round(span.loss_db)) == (100, 20)


def test_a_published_topology_tells_which_line_ports_have_a_client(reference):
    topology = OpenRoadmTopology([load(reference / "samples/transportpce/topology/honeynode-topo400G.json")])
    assert {port.subject: port in topology.with_client for port in topology.xponders} == {
        f"XPDR-{node}/XPDR{number}-NETWORK1": number == 1 for node in ("A2", "C2") for number in (1, 2)
    }


def test_a_path_from_transportpces_own_tests_is_understood(reference):
    folder = reference / "samples/transportpce"
    hops = json.loads((folder / "requests/expected-aToZ-before-reroute.json").read_text())
    forward = {"aToZ": hops, "aToZ-min-frequency": 196.0375, "aToZ-max-frequency": "196.125"}
    state = {
        "org-openroadm-service:services": [{"service-name": "one"}, {"service-name": "pathless"}],
        "service-paths": [{"service-path-name": "one", "path-description": {"aToZ-direction": forward}}],
    }
    network = transportpce.from_documents(folder / "topology/honeynode-topo400G.json", json.dumps(state).encode())
    [found] = network.services
    assert (found.route, found.slots) == (("NodeA-NodeC",), (755, 768))
    assert [(end.device, *end.ports) for end in found.ends] == [(f"XPDR-{site}2", "XPDR1-NETWORK1") for site in "AC"]
    assert network.notes[-1].endswith(": pathless")


def test_a_running_controller_gives_back_the_network_behind_it(driver):
    plans = [service("a/b ü?"), service("far", a="D", z="B", route=("C-D", "B-C"))]
    lab = Lab.ring(4, plans, clock=VirtualClock())
    front, (package, options) = FRONTS[driver](lab), PACKAGES[driver]
    reach = front.overrides()["driver"]
    front.addresses = {"ROADM-A": ("roadm-a.invalid", 17830)}
    network = package.import_network(options(url=reach["url"], transport=reach["transport"]))
    assert [(one.name, one.route, one.slots) for one in network.services] == [
        (one.name, one.route, one.slots) for one in lab.config().services
    ]
    assert {site: roadm.degrees for site, roadm in as_plant(network).roadm_at.items()} == {
        device.site: device.degrees for device in lab.config().devices if device.role == "roadm"
    }
    assert sorted(network.risk_groups.values()) == [(link,) for link in lab.topology.links]
    assert front.writes == 0
    if driver == "transportpce":
        assert (network.devices[0].host, network.devices[0].port) == ("roadm-a.invalid", 17830)
        assert network.topology.osnr_db(["A-B"]) == pytest.approx(lab.topology.osnr_db(["A-B"]), abs=0.05)
    else:
        assert any("margins are guesses" in note for note in network.notes)


def test_a_clients_service_is_not_taken_for_the_wavelength_under_it():
    document = saved("tapi")
    connectivity = document["tapi-common:context"]["tapi-connectivity:connectivity-context"]
    ends = [{"local-id": end, "service-interface-point": {"service-interface-point-uuid": end}} for end in "az"]
    connectivity["connectivity-service"].append(
        {"uuid": "100GE", "end-point": ends, "connection": [{"connection-uuid": "top"}]}
    )
    below = [{"connection-uuid": connectivity["connection"][0]["uuid"]}]
    connectivity["connection"].append({"uuid": "top", "lower-connection": below})
    network = tapi.from_documents(json.dumps(document).encode())
    assert [one.name for one in network.services] == ["svc-1"]
    assert network.notes[-1].endswith(": 100GE")


def test_parallel_links_keep_their_degrees_and_sites_may_share_a_building():
    lengths_km = {3: 30, 1: 100, 2: 60}
    lines = [ImportedLink(Degree("r2", 4 - n), Degree("r1", n), (Section(km, None),)) for n, km in lengths_km.items()]
    network = imported(Survey({"r1": "building", "r2": "building"}, lines))
    assert {
        n: network.topology.links[link].spans[0].length_km for link, n in network.devices[0].degrees.items()
    } == lengths_km
    assert network.topology.sites.keys() == {"r1", "r2"}


def test_a_link_without_its_way_back_is_left_out():
    document = saved("transportpce")
    del document["ietf-network:network"][0]["ietf-network-topology:link"][0]
    network = transportpce.from_documents(json.dumps(document).encode())
    assert list(network.topology.links) == ["A-C", "B-C"]
    assert "no link back" in network.notes[0]


@pytest.mark.parametrize("content", [b"", b"[]", b"<html>", b"[" * 100_000, b'{"network": 3, "context": 3}', b"\xff{"])
def test_what_is_no_document_is_refused(driver, content):
    with pytest.raises(InputError, match="cannot read"):
        PACKAGES[driver][0].from_documents(content)


def places(value):
    for name in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, name
        yield from places(value[name])


def test_any_damage_gives_a_network_or_an_input_error(driver):
    whole = saved(driver)

    @settings(max_examples=30)
    @given(st.integers(0, 10_000), st.sampled_from([None, -1, "", "nan", "1e999", [], {}, [[]], "x\n", True, ...]))
    def check(number, value):
        document = deepcopy(whole)
        everywhere = list(places(document))
        parent, name = everywhere[number % len(everywhere)]
        if value is ...:
            del parent[name]
        else:
            parent[name] = value
        try:
            as_plant(PACKAGES[driver][0].from_documents(json.dumps(document).encode()))
        except InputError as error:
            assert str(error)  # noqa: PT017

    check()
