"""Writing a first config: from a GNPy file, a controller, a list of devices, or several of these together."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from forelight.config import Config, anchored
from forelight.discovery.network import discover
from forelight.discovery.scan import Scan
from forelight.discovery.services import spectrum_in_use, with_services
from forelight.errors import InputError
from forelight.network.gnpy_network import import_network, load_network
from forelight.network.imported import ImportedNetwork
from forelight.network.inventory import Device, Login
from forelight.network.logins import ClientTls
from forelight.network.modes import find_mode
from forelight.network.plant import Plant
from forelight.network.ring import ring_network
from forelight.onboarding.config_file import config_text
from forelight.onboarding.sources import from_controller, saying_what_init_takes, sort_sources
from forelight.schema import validating

# The libraries for tables and SSH take half a second to import, so they wait until a source needs them.
if TYPE_CHECKING:
    from forelight.onboarding.device_list import Listed
    from forelight.ssh.host_keys import HostKey


@dataclass(frozen=True)
class InitOptions:
    login: Login = field(default_factory=Login)
    known_hosts: Path | None = None
    """Default: `known_hosts` beside the config."""
    accepts_keys: Callable[[list["HostKey"]], bool] = lambda keys: False
    equipment: Path | None = None
    risk_groups: Path | None = None
    mode: str | None = None
    """For services whose devices do not say."""
    controller: dict[str, Any] = field(default_factory=dict)
    """The config's `driver`, without its `url`."""
    timeout_s: float = 30.0


class Written(NamedTuple):
    config: Config
    notes: tuple[str, ...]
    """What was assumed or left out."""
    dialects: dict[str, str]
    spectrum: dict[str, int]
    """A mask of the slots in use on each link, if devices were read."""


def write_config(path: Path, sources: Sequence[str | Path] = (), options: InitOptions | None = None) -> Written:
    """The config only observes. No device is written to, and no file is replaced."""
    options, folder = options or InitOptions(), path.absolute().parent
    given, network_file = sort_sources(sources), folder / f"{path.stem}.network.json"
    for file in (path, *([] if given.gnpy else [network_file])):
        if file.exists() or file.is_symlink():
            raise InputError(f"{file} exists already: move it, or choose another --config")
    if options.mode:
        find_mode(options.mode)
    if options.equipment and not given.gnpy:
        raise InputError("an equipment library goes with a GNPy file")
    listed, groups = _read_tables(given.device_list, options)
    topology = load_network(given.gnpy, options.equipment) if given.gnpy else None
    network, settings = from_controller(given, options.controller, folder) if given.controller else (None, {})
    folder.mkdir(parents=True, exist_ok=True)
    known_hosts = (options.known_hosts or folder / "known_hosts").expanduser()
    scans: dict[str, Scan] = {}
    if listed:
        from forelight.onboarding.device_list import scan_listed

        scans = scan_listed(listed, options.login, known_hosts, options.timeout_s, options.accepts_keys)

    if network:
        network, scans = _with_addresses(network._replace(topology=topology or network.topology), listed, scans)
        if settings["driver"]["name"] == "transportpce" and not listed:
            settings["source"] = "transportpce"
    elif listed:
        network = discover([entry.device for entry in listed], scans, topology)
    else:
        notes = (
            () if topology else (f"{network_file.name} is an example, a ring of three: put your own GNPy file there",)
        )
        network = ImportedNetwork(ring_network(), topology or import_network(ring_network()), (), (), {}, notes)
    if scans or network.services:
        network = with_services(network, scans, options.mode)
    network = network._replace(notes=(*network.topology.notes, *network.notes))

    def near(file: Path | None) -> Path | None:
        return file and Path(os.path.relpath(file, folder))

    def portable(login: Login) -> Login:
        files = {"key_file": near(login.key_file), "password_file": near(login.password_file)}
        return login.model_copy(update=files | {"tls": ClientTls(**{name: near(file) for name, file in login.tls})})

    with validating("what was found makes no valid config"):
        config = Config(
            network=near(given.gnpy or (network_file if network.network else None)),
            equipment=near(options.equipment),
            login=portable(options.login),
            known_hosts=known_hosts if options.known_hosts and known_hosts.is_absolute() else near(known_hosts),
            risk_groups=network.risk_groups,
            risk_group_file=near(options.risk_groups),
            devices=[one.model_copy(update={"login": one.login and portable(one.login)}) for one in network.devices],
            services=network.services,
            receivers=network.receivers,
            **settings,
        )
    Plant(network.topology, config.devices, config.services, config.modes_by_name, network.risk_groups | groups)
    files = {} if given.gnpy or not network.network else {network_file: network.network}
    for file, content in (files | {path: config_text(config, network.notes).encode()}).items():
        with file.open("xb") as new:
            new.write(content)
    dialects = {name: found.dialect for name, found in scans.items()}
    return Written(anchored(config, folder), network.notes, dialects, spectrum_in_use(network, scans) if scans else {})


def _read_tables(device_list: Path | None, options: InitOptions) -> tuple[list["Listed"], dict[str, tuple[str, ...]]]:
    if not (device_list or options.risk_groups):
        return [], {}
    from forelight.network.risk_groups import load_risk_groups
    from forelight.onboarding.device_list import load_device_list

    with saying_what_init_takes():
        listed = load_device_list(device_list, options.login) if device_list else []
    return listed, load_risk_groups(options.risk_groups) if options.risk_groups else {}


def _with_addresses(
    network: ImportedNetwork, listed: Sequence["Listed"], scans: dict[str, Scan]
) -> tuple[ImportedNetwork, dict[str, Scan]]:
    """A controller's devices, reached where the list says. They keep the controller's names, and so do their scans."""
    devices: dict[str, Device] = {device.name: device for device in network.devices}
    renamed = {}
    for device, _ in listed:
        found = scans[device.name]
        name = found.node_id if found.node_id in devices and device.name not in devices else device.name
        if name in devices:
            devices[name] = devices[name].model_copy(update=device.access)
        elif found.role in ("switch", "amplifier"):
            site = device.site if device.site in network.topology.sites else None
            devices[name] = device.model_copy(update={"role": found.role, "site": site})
        else:
            raise InputError(f"the controller has no {found.role} {name}: use its names in the list")
        renamed[name] = found
    return network._replace(devices=tuple(devices.values())), renamed
