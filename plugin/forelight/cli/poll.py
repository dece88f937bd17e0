"""`forelight poll`: read one device once."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from forelight.cli.app import JsonOption, app
from forelight.cli.init import TlsCaOption, TlsCertificateOption, TlsKeyOption
from forelight.cli.output import print_rows
from forelight.errors import InputError

_USUAL_FIELDS = ("osnr_db", "pre_fec_ber", "q_db", "rx_power_dbm")


@app.command()
def poll(
    host: Annotated[str, typer.Argument(help="The device's name or address.")],
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Its port. Default: 830, or 9339 for gNMI.")
    ] = None,
    user: Annotated[str, typer.Option(help="The devices' user. The password comes from FORELIGHT_PASSWORD.")] = "admin",
    known_hosts: Annotated[Path, typer.Option(help="The host key file.")] = Path("~/.ssh/known_hosts"),
    key_file: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="A private SSH key.")] = None,
    jump: Annotated[str | None, typer.Option(metavar="[USER@]HOST[:PORT]", help="A jump host, as for ssh -J.")] = None,
    call_home: Annotated[
        str | None, typer.Option(metavar="ADDRESS[:PORT]", help="Wait there for the device to call.")
    ] = None,
    gnmi: Annotated[bool, typer.Option("--gnmi", help="Use gNMI instead of NETCONF.")] = False,
    gnmi_option: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A `gnmi` config key, such as target=edge-a.")
    ] = None,
    tls_ca: TlsCaOption = None,
    tls_certificate: TlsCertificateOption = None,
    tls_key: TlsKeyOption = None,
    extension: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FIELD", help="Read a vendorExtension as a field, such as osnr_db.")
    ] = None,
    every_field: Annotated[
        bool, typer.Option("--all", help="Add sent power, laser current, polarisation and FEC counters.")
    ] = False,
    timeout_s: Annotated[
        float, typer.Option("--timeout", min=0.1, max=3600, help="Seconds to wait for each step.")
    ] = 30,
    as_json: JsonOption = False,
) -> None:
    """Read one device's signal quality once."""
    from contextlib import closing

    from forelight.clock import SteadyClock
    from forelight.gnmi.reaching import check_login, connector
    from forelight.netconf.session import Session
    from forelight.network.inventory import PORTS, Device
    from forelight.network.logins import CallHomeSettings, ClientTls, Login, read_address, read_jump_hosts
    from forelight.schema import validating
    from forelight.telemetry.netconf_source import poll_once

    extensions = {name: field for name, _, field in (pair.rpartition("=") for pair in extension or ())}
    if "" in extensions:
        raise InputError("--extension takes NAME=FIELD, such as rxOsnr=osnr_db")
    if not gnmi and (gnmi_option or tls_ca or tls_certificate or tls_key):
        raise InputError("--gnmi-option and the options for TLS need --gnmi")
    with validating():
        tls = ClientTls(ca_file=tls_ca, certificate_file=tls_certificate, key_file=tls_key)
        login = Login(user=user, key_file=key_file, jump_host=read_jump_hosts(jump), tls=tls)
        listening = CallHomeSettings.model_validate(read_address(call_home) if call_home else {})
        # The role plays no part in reading.
        device = Device(
            name=host,
            role="switch",
            host=host,
            port=port or PORTS["gnmi" if gnmi else "netconf"],
            protocol="gnmi" if gnmi else "netconf",
            gnmi=dict(pair.partition("=")[::2] for pair in gnmi_option or ()),
            extensions=extensions,
            call_home=bool(call_home),
        )
    check_login(login, [device])
    with (
        connector(lambda: [device], login, known_hosts, listening, timeout_s, clock := SteadyClock()) as connect,
        closing(Session(device, connect, clock, timeout_s)) as session,
    ):
        resources = poll_once(session)
    rows = [
        {"resource": name, **shown}
        for name, values in resources.items()
        if (shown := values if every_field else {field: values[field] for field in _USUAL_FIELDS if field in values})
    ]
    if not rows:
        print(f"{host} reports no optical measurements", file=sys.stderr)
    print_rows(rows, as_json)
