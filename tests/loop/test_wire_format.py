"""Everything that the driver sends is valid for the release that it is sent to."""

import subprocess

import pytest
from lxml import etree

from forelight.netconf.xml import NETCONF
from rings import service


@pytest.mark.parametrize("release", ["2.2.1", "7.1", "18.0"])
def test_edits_and_their_results_validate(ring, reference, system_tool, tmp_path, release):
    schemas = reference / "yang" / f"openroadm-device-{release}"
    plans = service("a & <b>"), service("swung", ports=1), service("soft", mode="100G-oFEC")
    net = ring(*plans, release=release, transcript=True, warm_up_s=3)
    request = net.control.reroute(plans[0].name, "tester")
    net.until_phase("soak")
    states = [device.running_xml() for device in net.devices.values()]
    assert net.finish(request).status.phase == "completed"
    for plan in plans[1:]:
        assert net.reroute(plan.name, accept_outage=True).status.phase == "completed"

    sent = [etree.fromstring(e.request)[0] for d in net.devices.values() for e in d.transcript if e.request]
    edits = [etree.tostring(rpc.find(f"{{{NETCONF}}}config")[0]) for rpc in sent if rpc.tag.endswith("}edit-config")]
    commands = [etree.tostring(rpc) for rpc in sent if rpc.tag.endswith("protection-switch")]
    assert len(edits) > 60
    assert len(commands) == 8

    def validate(kind, documents, *options):
        files = [tmp_path / f"{kind}-{number}.xml" for number in range(len(documents))]
        for file, document in zip(files, documents, strict=True):
            file.write_bytes(document)
        command = [system_tool("yanglint"), "-Q", "-p", schemas, "-t", kind, *options, *schemas.glob("*.yang"), *files]
        result = subprocess.run(command, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")

    validate("edit", edits)
    validate("config", [state.encode() for state in states])
    both_ends = tmp_path / "state.xml"
    both_ends.write_text(states[list(net.devices).index("XPDR-A")])
    validate("rpc", [command for command in commands if b"&lt;b&gt;" in command], "-O", both_ends)
