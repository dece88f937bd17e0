"""One end of a lightpath, on an OpenROADM transponder."""

from typing import NamedTuple

from forelight.drivers.openroadm_device import OpenRoadmDevice
from forelight.errors import RefusedError
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.batches import Steps, alone, edit, read_config
from forelight.netconf.openroadm_config import Configured, Interface, parse_configured
from forelight.netconf.ports import port_map
from forelight.netconf.session import Session, Transaction
from forelight.network.lightpath import DeviceObject, Lightpath, LinePort
from forelight.network.modes import Mode
from forelight.network.spectrum import SLOT_THZ

LASER_KINDS = ("och", "otsi")
LINE_KINDS = (*LASER_KINDS, "otsi-group", "otu", "odu")
_FASTEST_OCH_GBPS = 200


class Laser(NamedTuple):
    centre_thz: float | None
    is_on: bool

    def is_tuned_to(self, centre_thz: float) -> bool:
        return abs((self.centre_thz or 0) - centre_thz) < SLOT_THZ


class Transponder(OpenRoadmDevice):
    def __init__(self, session: Session, port: LinePort, lightpath: Lightpath) -> None:
        super().__init__(session, port.device, lightpath)
        self.port = port.name

    def configure(self, mode: Mode) -> Steps[list[DeviceObject]]:
        if self.is_2_2_1 and mode.rate_gbps > _FASTEST_OCH_GBPS:
            raise RefusedError(f"{self.name}: OpenROADM 2.2.1 has no OTSi, which mode {mode.name} needs")
        wanted = self.new_interfaces(self.port, mode).on_transponder(self._laser_kind(mode))
        names = [new.name for new in wanted]
        there = yield from read_config(
            self.port_filter(self.port), *map(xml.change_interface, names), self._pack_filter()
        )
        self.refuse_strangers(
            [*self._line(there), *(there.interfaces[name] for name in there.interfaces.keys() & names)]
        )
        if missing := [new.xml for new in wanted if new.name not in there.interfaces]:
            yield from edit(*missing, self._pack_state(there, "available", "inuse"))
        return [self.as_object(new) for new in wanted]

    def add_odus(self, mode: Mode) -> Steps[None]:
        """On top of someone else's OTU, unless that has an ODU already."""
        there, place = (yield from read_config(self.port_filter(self.port))), self.place(self.port)
        if there.on(place, "odu"):
            return
        lasers, otus = there.on(place, *LASER_KINDS), there.on(place, "otu")
        if not (lasers and otus):
            raise RefusedError(f"{self.name}: {self.port} has no optical channel with an OTU")
        yield from edit(*(new.xml for new in self.new_interfaces(self.port, mode).on_otu(lasers[0].kind, otus[0].name)))

    def retune(self) -> Steps[None]:
        """For a swing. The interfaces stay, because the client's traffic is mapped onto them."""
        return self._set_on_laser(xml.leaf("frequency", self.lightpath.slots.centre_thz))

    def set_power(self, add_port_max_dbm: float | None) -> Steps[None]:
        own_max_dbm = self.max_power_dbm(self.port, "transponder-port", "tx")
        power_dbm = xml.FIRST_TRANSMIT_DBM if self.is_2_2_1 else 0.0
        if own_max_dbm is not None and add_port_max_dbm is not None:
            power_dbm = min(own_max_dbm, add_port_max_dbm)
        return self._set_on_laser(xml.leaf("transmit-power", f"{power_dbm:.2f}"))

    def find(self) -> list[DeviceObject]:
        return [self.as_object(found) for found in self._line(self.read(self.session, [self.port]))]

    def laser(self) -> Steps[Laser]:
        pack, port = self.place(self.port)
        state = "<administrative-state/>"
        of_port = xml.node("ports", xml.leaf("port-name", port), state)
        of_pack = xml.node("circuit-packs", xml.leaf("circuit-pack-name", pack), state, of_port)
        there = yield from read_config(self.port_filter(self.port), of_pack)
        centre_thz = next((found.centre_thz for found in there.on((pack, port), *LASER_KINDS)), None)
        is_shut = (pack, port) in there.shut_ports or any(found.is_shut for found in self._line(there))
        return Laser(centre_thz, centre_thz is not None and not is_shut)

    def remove(self) -> Steps[None]:
        return alone(self._remove)

    def _remove(self, write: Transaction) -> None:
        pack = self.place(self.port)[0]
        on_pack = xml.node("interface", xml.leaf("supporting-circuit-pack-name", pack))
        wanted = xml.device(on_pack, self._pack_filter(), "<odu-connection/>", "<protection-grps/>")
        there = parse_configured(write.get_config(wanted))
        ours = [found for found in self._line(there) if self.owns(found)]
        going = there.unused(ours, without=())
        is_pack_free = len(going) == len(there.interfaces)
        self.delete(write, [], going, self._pack_state(there, "inuse", "available") if is_pack_free else "")
        if kept := [found.name for found in ours if found not in going]:
            raise RefusedError(f"{self.name}: other configuration still refers to {', '.join(kept)}")

    def _laser_kind(self, mode: Mode) -> str:
        """At 100G a port may have either."""
        is_otsi = mode.rate_gbps > 100 or self.port in port_map(self.session).otsi_only
        return "otsi" if is_otsi and not self.is_2_2_1 else "och"

    def _pack_filter(self) -> str:
        return xml.node("circuit-packs", xml.leaf("circuit-pack-name", self.place(self.port)[0]), "<equipment-state/>")

    def _pack_state(self, there: Configured, old: str, new: str) -> str:
        """Any other state, such as a reservation, is the operator's and stays."""
        pack = self.place(self.port)[0]
        is_due = there.equipment_states.get(pack) == f"not-reserved-{old}"
        return xml.equipment_state(pack, f"not-reserved-{new}") if is_due else ""

    def _line(self, there: Configured) -> list[Interface]:
        return there.on(self.place(self.port), *LINE_KINDS)

    def _set_on_laser(self, setting: str) -> Steps[None]:
        there = yield from read_config(self.port_filter(self.port))
        lasers = there.on(self.place(self.port), *LASER_KINDS)
        if not lasers:
            raise RefusedError(f"{self.name}: {self.port} has no optical channel")
        yield from edit(xml.change_interface(lasers[0].name, xml.laser(lasers[0].kind, setting)))
