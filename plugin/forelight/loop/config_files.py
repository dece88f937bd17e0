"""Offers the config to the inventory again whenever it, or a file of the network that it names, has been edited."""

from contextlib import suppress
from pathlib import Path

from forelight.config import load_config
from forelight.config.aside import load_config_aside
from forelight.config.plant import load_topology
from forelight.errors import InputError
from forelight.loop.inventory import Inventory
from forelight.network.topology import Topology

LOOK_S = 0.5

Stamps = dict[Path, tuple[int, ...]]


class ConfigFiles:
    def __init__(self, file: Path) -> None:
        """Make it before the loop is built, which takes time in which the files may be edited."""
        self._file, own = file, _stamps(file)
        self.config = load_config(file)
        self._seen = self._read = self._stamps() | own
        self._topology: tuple[Stamps, Topology | None] = _stamps(self.config.network, self.config.equipment), None

    def look(self, inventory: Inventory) -> float:
        """A large config takes seconds to read. A file that is still changing is left alone."""
        before, self._seen = self._seen, self._stamps()
        if self._seen == before != self._read:
            self._read = self._seen
            try:
                self.config = config = load_config_aside(self._file)
                if (network := _stamps(config.network, config.equipment)) != self._topology[0]:
                    self._topology = network, load_topology(config)
                inventory.offer(config, self._topology[1])
            except InputError as error:
                inventory.refuse(str(error))
        return LOOK_S

    def _stamps(self) -> Stamps:
        return _stamps(self._file, self.config.network, self.config.equipment, self.config.risk_group_file)


def _stamps(*paths: Path | None) -> Stamps:
    """Kubernetes updates a mounted file by turning a link to another, whose time may be the same."""
    stamps: Stamps = {}
    for path in filter(None, paths):
        with suppress(OSError):
            found = path.stat()
            stamps[path] = found.st_ino, found.st_size, found.st_ctime_ns
    return stamps
