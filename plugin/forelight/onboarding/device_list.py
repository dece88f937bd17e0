"""A table of devices to discover, the trust in their host keys, and the first look at each."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from forelight.clock import SteadyClock
from forelight.discovery.scan import Scan, on_each, scan
from forelight.errors import ForelightError, InputError
from forelight.gnmi.reaching import check_login, connector
from forelight.netconf.fleet import Fleet
from forelight.network.inventory import PORTS, Device, Login
from forelight.network.logins import CallHomeSettings
from forelight.schema import validating
from forelight.ssh.dialer import Dialer
from forelight.ssh.host_keys import HostKey, fetch_host_key, record_host_keys
from forelight.ssh.known_hosts import KnownHosts
from forelight.tables import Column, read_table

MAX_DEVICES = 20_000
_COLUMNS = (
    Column("host", ("address", "ip", "ip address", "management ip", "management address", "hostname"), "text", True),
    Column("name", ("device", "device name", "node", "node id"), "text"),
    Column("port", ("netconf port", "gnmi port")),
    Column("protocol", (), "text"),
    Column("server_name", ("server name", "tls name"), "text"),
    Column("target", ("gnmi target",), "text"),
    Column("site", ("location", "clli"), "text"),
    Column("user", ("username", "login"), "text"),
    Column("fingerprint", ("host key",), "text"),
)
_HOST_AND_PORT = re.compile(r"(?:\[(.+)\]|([^:]+)):(\d{1,5})", re.ASCII)

Consent = Callable[[list[HostKey]], bool]


class Listed(NamedTuple):
    device: Device
    """Its role is a stand-in, until the device has been asked."""
    fingerprint: str


def load_device_list(path: Path, login: Login) -> list[Listed]:
    table = read_table(path, _COLUMNS)
    if len(table) > MAX_DEVICES:
        raise InputError(f"{path} is over the limit of {MAX_DEVICES:,} devices")
    listed = []
    for line, row in zip(table.index, table.to_dict("records"), strict=True):
        host, port, protocol = row["host"], row.get("port", math.nan), (row.get("protocol") or "netconf").lower()
        if both := _HOST_AND_PORT.fullmatch(host):
            if not math.isnan(port) and port != int(both[3]):
                raise InputError(f"{path}, line {line}: the host and the port column name different ports")
            host, port = both[1] or both[2], int(both[3])
        if not re.fullmatch(r"[\w.:%-]+", host):
            raise InputError(f"{path}, line {line}: a device needs a host name or address, not {host!r}")
        with validating(f"{path}, line {line}"):
            device = Device(
                name=row.get("name") or row["host"],
                role="switch",
                host=host,
                port=PORTS.get(protocol, 1) if math.isnan(port) else port,
                protocol=protocol,
                gnmi={key: row[key] for key in ("server_name", "target") if row.get(key) and protocol == "gnmi"},
                site=row.get("site") or None,
                login=None if row.get("user") in (None, "", login.user) else dict(login, user=row["user"]),
            )
        listed.append(Listed(device, row.get("fingerprint", "")))
    devices = [entry.device for entry in listed]
    for names in (
        [one.name for one in devices],
        [f"{one.host} port {one.port} {one.gnmi.target or ''}".strip() for one in devices],
    ):
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise InputError(f"{path}: {name} is listed {count} times")
    return listed


def scan_listed(
    listed: Sequence[Listed], login: Login, known_hosts: Path, timeout_s: float, accepts: Consent
) -> dict[str, Scan]:
    """All or nothing: a config that lacked a device would lack its services too."""
    devices, clock = [entry.device for entry in listed], SteadyClock()
    check_login(login, devices)
    record_new_keys(listed, known_hosts, timeout_s, accepts, login)
    with (
        connector(lambda: devices, login, known_hosts, CallHomeSettings(), timeout_s, clock) as connect,
        closing(Fleet(devices, connect, clock, timeout_s)) as fleet,
    ):

        def scan_and_leave(name: str) -> Scan:
            with closing(fleet[name]) as session:
                return scan(session)

        scans, problems = on_each(scan_and_leave, fleet)
    if problems:
        raise ForelightError("\n".join([*problems.values(), "No config was written."]))
    return scans


def record_new_keys(
    listed: Sequence[Listed], known_hosts: Path, timeout_s: float, accepts: Consent, login: Login | None = None
) -> None:
    """A new key is recorded if it has the listed fingerprint, or else if `accepts` says so. None is ever replaced."""
    if login and (jump := login.jump_login()):
        hop = Device(name="the jump host", role="switch", host=jump.host, port=jump.port)
        record_new_keys([Listed(hop, "")], known_hosts, timeout_s, accepts, jump)
    known, via = KnownHosts(known_hosts), (Dialer([login], known_hosts, timeout_s), login) if login else None
    over_ssh = (one for one in listed if one.device.protocol == "netconf")
    new = {one.device.name: one for one in over_ssh if not known.key_types(one.device.host, one.device.port)}
    keys, problems = on_each(lambda name: fetch_host_key(new[name].device, timeout_s, via), new)
    for name, key in keys.items():
        if new[name].fingerprint and new[name].fingerprint.rstrip("=") not in (key.fingerprint, key.fingerprint[7:]):
            problems[name] = f"{name}: its host key is {key.fingerprint}, not the one in the list"
    if problems:
        raise ForelightError("\n".join(problems.values()))
    unproven = [key for name, key in keys.items() if not new[name].fingerprint]
    if unproven and not accepts(unproven):
        raise ForelightError(
            "no login was tried, as host keys are not known. Compare them with the devices' own, then put them "
            "in the list's `fingerprint` column, or give --accept-new-keys"
        )
    if keys:
        record_host_keys(known_hosts, keys.values())
