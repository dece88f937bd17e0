"""`forelight init`: a first config."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, ControllerChoice, JsonOption, app, command_line
from forelight.cli.output import plain, print_notes, print_rows

if TYPE_CHECKING:
    from forelight.ssh.host_keys import HostKey

NewKeysOption = Annotated[
    bool, typer.Option("--accept-new-keys", help="Trust unknown host keys without asking, but never changed ones.")
]
TlsCaOption = Annotated[Path | None, typer.Option(help="Certificates to trust for gNMI.")]
TlsCertificateOption = Annotated[Path | None, typer.Option(help="A client certificate for gNMI.")]
TlsKeyOption = Annotated[Path | None, typer.Option(help="That certificate's key.")]


def consent(accept_new_keys: bool) -> Callable[[list["HostKey"]], bool]:
    def accepts(keys: list["HostKey"]) -> bool:
        print(*(f"{key.fingerprint}  {plain(key.device)}" for key in keys), sep="\n", file=sys.stderr)
        question = "Are these the devices' own host keys?"
        return accept_new_keys or (sys.stdin.isatty() and typer.confirm(question, err=True))

    return accepts


@app.command()
def init(
    sources: Annotated[
        list[str] | None,
        typer.Option(
            "--from",
            metavar="SOURCE",
            help="A GNPy file, a table of devices, or a controller's URL or saved JSON. Repeatable.",
        ),
    ] = None,
    risk_groups: Annotated[Path | None, typer.Option(help="A table of risk groups.")] = None,
    equipment: Annotated[Path | None, typer.Option(help="The network's GNPy equipment library.")] = None,
    mode: Annotated[str | None, typer.Option(help="The transceiver mode, where devices report none.")] = None,
    user: Annotated[str, typer.Option(help="The devices' user. The password comes from FORELIGHT_PASSWORD.")] = "admin",
    key_file: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="A private SSH key.")] = None,
    jump: Annotated[str | None, typer.Option(metavar="[USER@]HOST[:PORT]", help="A jump host, as for ssh -J.")] = None,
    known_hosts: Annotated[
        Path | None, typer.Option(help="The host key file. Default: known_hosts, beside the config.")
    ] = None,
    accept_new_keys: NewKeysOption = False,
    tls_ca: TlsCaOption = None,
    tls_certificate: TlsCertificateOption = None,
    tls_key: TlsKeyOption = None,
    controller: Annotated[ControllerChoice | None, typer.Option(help="The controller's API.")] = None,
    controller_user: Annotated[
        str | None, typer.Option(help="The controller's user. The password comes from FORELIGHT_CONTROLLER_PASSWORD.")
    ] = None,
    ca_file: Annotated[Path | None, typer.Option(exists=True, help="Certificates to trust for the controller.")] = None,
    allow_plain_http: Annotated[
        bool, typer.Option("--allow-plain-http", help="Let the controller's password cross the network unencrypted.")
    ] = False,
    config: ConfigOption = DEFAULT_CONFIG,
    as_json: JsonOption = False,
) -> None:
    """Write a config that only observes. It changes no device, and replaces no file."""
    from forelight.network.logins import ClientTls, Login, read_jump_hosts
    from forelight.onboarding.init import InitOptions, write_config
    from forelight.schema import validating

    with validating():
        tls = ClientTls(ca_file=tls_ca, certificate_file=tls_certificate, key_file=tls_key)
        login = Login(user=user, key_file=key_file, jump_host=read_jump_hosts(jump), tls=tls)
    driver = {
        "name": controller and controller.value,
        "login": controller_user and {"user": controller_user},
        "ca_file": ca_file,
        "allow_plain_http": allow_plain_http,
    }
    options = InitOptions(login, known_hosts, consent(accept_new_keys), equipment, risk_groups, mode, driver)
    written = write_config(config, sources or (), options)
    tables: dict[str, list[dict[str, object]]] = {
        "Devices": [
            {"device": one.name, "role": one.role, "site": one.site, "dialect": written.dialects.get(one.name)}
            for one in written.config.devices
        ],
        "Services": [
            {"service": one.name, "route": one.route, "slots": str(one.slots), "mode": one.mode}
            for one in written.config.services
        ],
        "Only watched": [{"receiver": one.name, "mode": one.mode} for one in written.config.receivers],
        "Spectrum": [{"link": link, "slots_in_use": mask.bit_count()} for link, mask in written.spectrum.items()],
    }
    for title, rows in tables.items():
        print_rows(rows, as_json, title)
    print_notes(written.notes, as_json)
    print(f"Wrote {config}, which only observes. Next: {command_line('check', config)}", file=sys.stderr)
