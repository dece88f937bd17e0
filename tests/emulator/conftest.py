"""A controller written out by hand, so that the emulator is not judged by the driver that it judges."""

import pytest
from lxml import etree

from forelight.clock import VirtualClock
from forelight.emulator.lab import Lab

NC = "urn:ietf:params:xml:ns:netconf:base:1.0"
ROOT = "http://org/openroadm"
APS = f"{ROOT}/prot/otn-linear-aps"


class Refused(Exception):
    pass


class Client:
    def __init__(self, lab, name):
        self.wire = lab.connect(lab.config().devices_by_name[name])
        hello = " ".join(self.wire.capabilities)
        self.target = "candidate" if ":candidate" in hello else "running"
        self.parent = "supporting-interface" + ("" if "device&revision=2018" in hello else "-list")

    def rpc(self, body):
        request = f'<rpc xmlns="{NC}" xmlns:nc="{NC}" xmlns:i="{ROOT}/interfaces" message-id="7">{body}</rpc>'
        reply = etree.fromstring(self.wire.exchange(request.encode(), 1))
        if tag := reply.findtext(".//{*}error-tag"):
            raise Refused(f"{tag}: {reply.findtext('.//{*}error-message')}")
        return reply

    def get(self, subtree):
        return self.rpc(f'<get><filter type="subtree">{subtree}</filter></get>')[0]

    def read(self, subtree):
        return self.get(f'<org-openroadm-device xmlns="{ROOT}/device">{subtree}</org-openroadm-device>')

    def stage(self, body):
        config = f'<config><org-openroadm-device xmlns="{ROOT}/device">{body}</org-openroadm-device></config>'
        self.rpc(f"<edit-config><target><{self.target}/></target>{config}</edit-config>")

    def edit(self, body, commit=""):
        self.stage(body)
        if self.target == "candidate":
            try:
                self.rpc(f"<commit>{commit}</commit>")
            except Refused:
                self.rpc("<discard-changes/>")
                raise

    def lock(self):
        self.rpc(f"<lock><target><{self.target}/></target></lock>")

    def pm(self, interface="XPDR1-NETWORK1"):
        return {
            pm.findtext("{*}type"): float(pm.findtext(".//{*}pmParameterValue"))
            for entry in self.get(f'<current-pm-list xmlns="{ROOT}/pm"/>')[0]
            if interface in entry.findtext("{*}pm-resource-instance")
            for pm in entry.iterfind("{*}current-pm")
        }

    def alarms(self):
        return [cause.text for cause in self.get(f'<active-alarm-list xmlns="{ROOT}/alarm"/>').iter("{*}cause")]

    def subscribe(self):
        heard = []
        self.rpc('<create-subscription xmlns="urn:ietf:params:xml:ns:netconf:notification:1.0"/>')
        self.wire.listen(lambda message: heard.append(etree.fromstring(message)), lambda: heard.append("lost"))
        return heard

    def interface(self, name, kind, place, parent, body):
        below = f"<{self.parent}>{parent}</{self.parent}>" if parent else ""
        return (
            f"<interface><name>{name}</name><description>a &amp; b</description><type>i:{kind}</type>"
            "<administrative-state>inService</administrative-state>"
            f"<supporting-circuit-pack-name>{place[0]}</supporting-circuit-pack-name>"
            f"<supporting-port>{place[1]}</supporting-port>{below}{body}</interface>"
        )

    def channel(self, name, thz=196.1):
        """On a degree, `D1`, or an add/drop port, `P2`."""
        centre = f"<frequency>{thz}</frequency><width>40</width>"
        nmc = f'<nmc-ctp xmlns="{ROOT}/network-media-channel-interfaces">{centre}</nmc-ctp>'
        kind = "networkMediaChannelConnectionTerminationPoint"
        if name[0] == "P":
            return self.interface(name, kind, ("0/1", f"C{name[1]}"), None, nmc)
        band = f"<min-freq>{thz - 0.025:.3f}</min-freq><max-freq>{thz + 0.025:.3f}</max-freq>"
        place, mc = (f"{name[1]}/0", "L1"), f'<mc-ttp xmlns="{ROOT}/media-channel-interfaces">{band}</mc-ttp>'
        media = self.interface(
            f"{name}-mc", "mediaChannelTrailTerminationPoint", place, f"OMS-DEG{name[1]}-TTP-TXRX", mc
        )
        return media + self.interface(name, kind, place, f"{name}-mc", nmc)

    def connection(self, source, destination):
        return (
            f"<roadm-connections><connection-name>{source}{destination}</connection-name>"
            f"<source><src-if>{source}</src-if></source><destination><dst-if>{destination}</dst-if></destination>"
            "</roadm-connections>"
        )

    def control(self, name, mode, target_dbm=0):
        self.edit(
            f"<roadm-connections><connection-name>{name}</connection-name><opticalControlMode>{mode}"
            f"</opticalControlMode><target-output-power>{target_dbm}</target-output-power></roadm-connections>"
        )

    def och(self, thz):
        return f'<och xmlns="{ROOT}/optical-channel-interfaces"><frequency>{thz}</frequency></och>'

    def group(self, body):
        self.edit(
            f'<protection-grps><odu-sncp-pg xmlns="{APS}"><name>svc-1</name>{body}</odu-sncp-pg></protection-grps>'
        )

    def command(self, command, interface):
        reply = self.rpc(
            f'<odu-sncp-protection-switch xmlns="{APS}"><protection-group>svc-1</protection-group><pg-interface>'
            f"{interface}</pg-interface><switch-command>{command}</switch-command></odu-sncp-protection-switch>"
        )
        return reply.findtext("{*}status")

    def selector(self, leaf="active-if"):
        return self.read("<protection-grps/>").findtext(f".//{{*}}{leaf}")


class Bench:
    """A ring of three on the virtual clock."""

    Refused = Refused

    def __init__(self, services=None, **options):
        self.clock = VirtualClock()
        self.lab = Lab.ring(3, services, clock=self.clock, **options)
        self.witness = self.lab.witness
        self.a, self.z = self.ends = self.client("XPDR-A"), self.client("XPDR-B")

    def client(self, name):
        return Client(self.lab, name)

    def wait(self, seconds):
        self.clock.advance_to(self.clock.now_s() + seconds)
        self.lab.advance()

    def light_standby(self, transmitter_s=3, hop_s=2):
        """From A through C to B, on the second line ports."""
        a, c, b = (self.client(f"ROADM-{site}") for site in "ACB")
        for roadm, one, other in ((a, "P2", "D2"), (c, "D1", "D2"), (b, "P2", "D2")):
            both_ways = roadm.connection(one, other) + roadm.connection(other, one)
            roadm.edit(roadm.channel(one) + roadm.channel(other) + both_ways)
        place = "1/0/2-PLUG-NET", "1"
        for end in self.ends:
            end.edit(
                end.interface("new-och", "opticalChannel", place, None, end.och(196.1))
                + end.interface("new-otu", "otnOtu", place, "new-och", "")
                + end.interface("new-odu", "otnOdu", place, "new-otu", "")
            )
        self.wait(transmitter_s)
        for hop in (((a, "P2D2"), (b, "P2D2")), ((c, "D1D2"), (c, "D2D1"))):
            for mode, wait_s in (("power", hop_s), ("gainLoss", 0)):
                for roadm, name in hop:
                    roadm.control(name, mode)
                self.wait(wait_s)
        for roadm in (a, b):
            roadm.control("D2P2", "power")

    def move(self):
        for end in self.ends:
            end.group("<pg-interfaces>new-odu</pg-interfaces>")
        for end in self.ends:
            assert end.command("Manual-Switch", "new-odu") == "Successful"
            end.group("<working-if>new-odu</working-if>")
            assert end.command("Release", "new-odu") == "Successful"
        self.wait(1)


@pytest.fixture
def bench():
    return Bench
