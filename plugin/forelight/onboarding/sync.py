"""Bringing a config file up to what the devices or the controller have. No device is written to."""

import stat
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from forelight.config import Config, anchored
from forelight.config.plant import load_plant
from forelight.discovery.comparison import GivesAccount, Seen, compare, devices_to_scan
from forelight.discovery.differences import Difference
from forelight.discovery.network import placed
from forelight.discovery.scan import Scan, on_each, scan
from forelight.errors import ForelightError, InputError
from forelight.host.atomic import write_atomically
from forelight.network.inventory import Device
from forelight.network.modes import find_mode
from forelight.network.topology import Topology
from forelight.onboarding.attachment import AttachedNetwork
from forelight.onboarding.yaml_edits import edited
from forelight.schema import parse_yaml, read_document, validating

if TYPE_CHECKING:
    from forelight.onboarding.device_list import Consent


class Compared(NamedTuple):
    differences: list[Difference]
    unread: dict[str, str]
    """Why each device that did not answer could not be read. Nothing is concluded about what runs through it."""
    moving: set[str]


class Newcomers(NamedTuple):
    devices: Sequence[Device] = ()
    scans: dict[str, Scan] = {}  # noqa: RUF012


def read_newcomers(attached: AttachedNetwork, table: Path, accepts: "Consent") -> Newcomers:
    """The devices of a table that the config lacks."""
    from forelight.onboarding.device_list import load_device_list, scan_listed

    config, known = attached.config, attached.plant.devices
    addresses = {(one.host, one.port) for one in known.values()}
    listed = [one for one in load_device_list(table, config.login) if one.device.name not in known]
    listed = [one for one in listed if (one.device.host, one.device.port) not in addresses]
    scans = scan_listed(listed, config.login, config.known_hosts, config.request_timeout_s, accepts) if listed else {}
    return Newcomers([placed(one.device, scans[one.device.name], attached.plant.topology) for one in listed], scans)


def find_differences(
    attached: AttachedNetwork, newcomers: Newcomers | None = None, mode: str | None = None
) -> Compared:
    """`mode` is for new services whose devices do not say."""
    config, plant, paths, new = attached.config, attached.plant, attached.paths, newcomers or Newcomers()
    if mode:
        find_mode(mode, config.modes_by_name)
    if not (attached.writes_devices or isinstance(paths, GivesAccount)):
        raise InputError(f"the driver {config.driver.name} cannot tell what the network has")
    began_s, states = attached.loop.clock.now_s(), attached.states()
    scans, unread = on_each(lambda name: scan(attached.fleet[name]), devices_to_scan(config, plant))
    seen = Seen(scans | new.scans, paths.account() if isinstance(paths, GivesAccount) else None, new.devices)
    moving = attached.moving(states, began_s)
    differences = compare(config, plant, attached.store.services() | states, moving, seen, mode)
    return Compared([_in_file(one, attached.loop.context.declared) for one in differences], unread, moving)


def _in_file(difference: Difference, declared: Collection[str]) -> Difference:
    if difference.edits and difference.kind.endswith("-service") and difference.subject in declared:
        return difference._replace(detail=f"{difference.detail}; change its resource", edits=())
    return difference


def apply_differences(path: Path, content: bytes, differences: Iterable[Difference], topology: Topology) -> None:
    """`content` is what the file held before the comparison. The file is replaced only by one that loads."""
    try:
        text = edited(content.decode(), (edit for one in differences for edit in one.edits))
        with validating():
            load_plant(anchored(Config.model_validate(parse_yaml(text)), path.absolute().parent), topology)
    except UnicodeDecodeError:
        raise InputError(f"{path} was not changed: save it as UTF-8 first") from None
    except InputError as error:
        raise ForelightError(f"{path} was not changed: {error}") from None
    if read_document(path) != content:
        raise ForelightError(f"{path} was not changed: someone edited it meanwhile, so run `sync` again")
    write_atomically(path.resolve(), text.encode(), stat.S_IMODE(path.stat().st_mode))
