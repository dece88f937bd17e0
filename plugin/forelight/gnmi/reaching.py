"""Reaching each device by its own protocol."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from forelight.clock import Clock
from forelight.errors import InputError
from forelight.netconf.call_home import Devices, device_connector
from forelight.netconf.wire import Connect, Wire
from forelight.network.inventory import Device
from forelight.network.logins import CallHomeSettings, Login
from forelight.ssh.authentication import Authenticator


def check_login(login: Login, devices: Iterable[Device]) -> None:
    """Refuses as bad input what would otherwise make each device unreachable."""
    protocols = {device.protocol for device in devices}
    if "gnmi" in protocols:
        from forelight.gnmi.tls import credentials_of

        credentials_of(login, None)
    if "netconf" in protocols and not login.has_credentials:
        raise InputError(
            f"set {login.password_env} to the password of user {login.user}, give --key-file, or start an SSH agent"
        )


@contextmanager
def connector(
    devices: Devices, login: Login, known_hosts: Path, call_home: CallHomeSettings, timeout_s: float, clock: Clock
) -> Iterator[Connect]:
    authenticator = Authenticator([login], timeout_s)

    def over_gnmi(device: Device) -> Wire:
        from forelight.gnmi.grpc_channel import GrpcChannel
        from forelight.gnmi.tls import credentials_of
        from forelight.gnmi.wire import GnmiWire

        own = device.login or login
        for other in (own, *(one.login for one in devices() if one.login)):
            authenticator.note(other)
        credentials = credentials_of(own, authenticator.password_to_send(own))
        return GnmiWire(GrpcChannel(device, credentials), device, clock, timeout_s)

    with device_connector(devices, login, known_hosts, call_home, timeout_s) as over_ssh:
        yield lambda device: over_gnmi(device) if device.protocol == "gnmi" else over_ssh(device)
