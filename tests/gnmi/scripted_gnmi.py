"""A gNMI device that says what a test tells it to."""

import json
import re

from forelight.clock import VirtualClock
from forelight.gnmi.channel import Channel, StatusError
from forelight.gnmi.paths import path_message, pb, step
from forelight.gnmi.wire import GnmiWire
from forelight.netconf.fleet import Fleet
from forelight.network.inventory import Device
from forelight.telemetry.netconf_source import NetconfSource

LINE = "/components/component[name=OCH]/optical-channel/state"


def path(text, origin=""):
    parts = re.findall(r"/([^/\[]+)((?:\[[^\]]*\])*)", text)
    steps = [step(name, re.findall(r"\[([^=]*)=([^\]]*)\]", keys))._replace(name=name) for name, keys in parts]
    return path_message(steps, origin)


def value(given):
    if isinstance(given, dict | list):
        return pb.TypedValue(json_ietf_val=json.dumps(given).encode())
    kind = {float: "double_val", int: "uint_val", str: "string_val", bool: "bool_val"}.get(type(given))
    return pb.TypedValue(**{kind: given}) if kind else given


def notification(prefix, updates=(), deletes=(), origin=""):
    listed = [pb.Update(path=path(at) if at else None, val=value(given)) for at, given in dict(updates).items()]
    return pb.Notification(prefix=path(prefix, origin), update=listed, delete=map(path, deletes))


def quality(q_db, power_dbm=-8.0):
    return notification(LINE, {"/q-value/instant": q_db, "/input-power/instant": power_dbm})


class Scripted(Channel):
    """It has only `Subscribe`, unless `answers` has a function for another method."""

    def __init__(self, *first, **settings):
        self.first, self.answers, self.requests, self.connections = list(first), {}, [], 0
        self.clock, self.pushed = VirtualClock(), []
        device = Device(name="r", role="transponder", host="r", protocol="gnmi", gnmi=settings)
        fleet = Fleet([device], self._connect, self.clock, 30)
        self.session, self.source = fleet["r"], NetconfSource(fleet, self.clock, {})

    def read(self, at_s=0):
        self.clock.advance_to(at_s)
        readings = self.source.read("r")
        self.source.subscribe("r", self.pushed.append)
        return readings[0] if readings else None

    def send(self, *notifications, at_s=0):
        self.clock.advance_to(at_s)
        for one in notifications:
            self.on_message(pb.SubscribeResponse(update=one).SerializeToString())

    def _connect(self, device):
        self.connections += 1
        return GnmiWire(self, device, self.clock, 30)

    def call(self, method, request, _timeout_s):
        def answer():
            if method not in self.answers:
                raise StatusError("UNIMPLEMENTED", "")
            return self.answers[method](request).SerializeToString()

        return answer

    def subscribe(self, request, on_message, on_end, _timeout_s):
        self.requests.append(pb.SubscribeRequest.FromString(request).subscribe)
        self.on_message, self.end = on_message, on_end
        self.send(*self.first)
        on_message(pb.SubscribeResponse(sync_response=True).SerializeToString())
        return lambda: None
