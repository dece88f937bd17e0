"""Bringing a config file up to what the devices or the controller have. No device is written to."""

import stat
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from forelight.config import Config, anchored
from forelight.config.plant import load_plant
from forelight.discovery.comparison import GivesAccount, Seen, compare, devices_to_scan
from forelight.discovery.differences import Difference
from forelight.discovery.network import placed
from forelight.discovery.scan import on_each, scan
from forelight.errors import ForelightError, InputError
from forelight.host.atomic import write_atomically
from forelight.loop.playbook_file import checked_playbook
from forelight.network.inventory import Service
from forelight.network.modes import find_mode
from forelight.network.topology import Topology
from forelight.onboarding.attachment import AttachedNetwork
from forelight.onboarding.own_network import grown, own_network
from forelight.onboarding.yaml_edits import edited
from forelight.schema import parse_yaml, read_document, validating

if TYPE_CHECKING:
    from forelight.onboarding.device_list import Consent


class Compared(NamedTuple):
    differences: list[Difference]
    unread: dict[str, str]
    """Why each device that did not answer could not be read. Nothing is concluded about what runs through it."""
    moving: set[str]
    declared: Sequence[Service]
    """The services in force that are not the file's."""
    topology: Topology
    network: bytes | None
    """The network file with the sites and links that the edits need, if it lacks any."""


def read_newcomers(attached: AttachedNetwork, table: Path, accepts: "Consent") -> Seen:
    """The devices of a table that the config lacks."""
    from forelight.onboarding.device_list import load_device_list, scan_listed

    config, known = attached.config, attached.plant.devices
    addresses = {(one.host, one.port, one.gnmi.target) for one in known.values()}
    listed = [one for one in load_device_list(table, config.login) if one.device.name not in known]
    listed = [one for one in listed if (one.device.host, one.device.port, one.device.gnmi.target) not in addresses]
    scans = scan_listed(listed, config.login, config.known_hosts, config.request_timeout_s, accepts) if listed else {}
    return Seen(scans, None, [placed(one.device, scans[one.device.name], attached.plant.topology) for one in listed])


def find_differences(attached: AttachedNetwork, newcomers: Seen | None = None, mode: str | None = None) -> Compared:
    """`mode` is for new services whose devices do not say."""
    config, plant, paths, new = attached.config, attached.plant, attached.paths, newcomers or Seen({})
    if mode:
        find_mode(mode, config.modes_by_name)
    if not (attached.writes_devices or isinstance(paths, GivesAccount)):
        raise InputError(f"the driver {config.driver.name} cannot tell what the network has")
    began_s, states = attached.loop.clock.now_s(), attached.states()
    scans, unread = on_each(lambda name: scan(attached.fleet[name]), devices_to_scan(config, plant))
    seen = Seen({**scans, **new.scans}, paths.account() if isinstance(paths, GivesAccount) else None, new.newcomers)
    moving = attached.moving(states, began_s)
    states, network = attached.store.services() | states, None
    for rounds_left in (2, 1, 0):
        with validating("what was found makes no valid config"):
            differences = compare(config, plant, states, moving, seen, mode)
        # A new site shows its links only once it is there.
        parts = dict.fromkeys(one.unmapped for one in differences if one.unmapped)
        content = (network or own_network(config)) if parts and rounds_left else None
        if not (larger := content and grown(content, plant.topology, parts)):
            break
        network, plant = larger[0], load_plant(config, larger[1])
    declared = attached.loop.context.declared
    differences = [_in_file(one, declared) for one in differences]
    return Compared(differences, unread, moving, [plant.services[name] for name in declared], plant.topology, network)


def _in_file(difference: Difference, declared: Collection[str]) -> Difference:
    if difference.edits and difference.kind.endswith("-service") and difference.subject in declared:
        return difference._replace(detail=f"{difference.detail}; change its resource", edits=())
    return difference


def apply_differences(path: Path, content: bytes, compared: Compared) -> None:
    """`content` is what the file held before the comparison. The file is replaced only by one that loads."""
    try:
        text = edited(content.decode(), (edit for one in compared.differences for edit in one.edits))
        with validating():
            config = anchored(Config.model_validate(parse_yaml(text)), path.absolute().parent)
        plant = load_plant(config.with_services([*config.services, *compared.declared]), compared.topology)
        checked_playbook(config.playbook, plant)
    except UnicodeDecodeError:
        raise InputError(f"{path} was not changed: save it as UTF-8 first") from None
    except InputError as error:
        raise ForelightError(f"{path} was not changed: {error}") from None
    if read_document(path) != content:
        raise ForelightError(f"{path} was not changed: someone edited it meanwhile, so run `sync` again")
    if compared.network and config.network:
        _replace(config.network, compared.network)
    _replace(path, text.encode())


def _replace(path: Path, content: bytes) -> None:
    write_atomically(path.resolve(), content, stat.S_IMODE(path.stat().st_mode))
