"""The OpenConfig protection switch as a selector. An end's first line port is on the side of its `home_on`.

Its only command is `force-to-port`, which ignores faults and does not say who set it. So Forelight signs its own
force, in the same edit, in the last two digits of `wait-to-restore-time`: a non-revertive switch never reads that.
After a crash, the signature tells a force that must be lifted from an operator's, which must stay. On a device
that rounds or refuses the signature, the record tells: see `reclaim`.

A force and its lift are one step. The switch stays where it was put, and its state may take seconds to show that.
"""

from forelight.drivers.gate import despite_a_pause
from forelight.errors import BusyError, RefusedError
from forelight.netconf.batches import Steps, alone
from forelight.netconf.openconfig_config import PATHS, ApsModule, aps_module, read_aps_modules
from forelight.netconf.openroadm_edits import leaf, node
from forelight.netconf.session import Session, Transaction
from forelight.network.inventory import End
from forelight.network.lightpath import LinePort
from forelight.restoration.roles import Position
from forelight.telemetry.reading import NO_LIGHT_DBM

_SIGNATURES_MS = dict(zip(PATHS, (71, 72), strict=True))
_TRIAL_MS = 73
_LOOKS_BEFORE_FORCING_AGAIN = 10
_SIGNS_OF_A_BAD_VALUE = ("invalid-value", "bad-element", "wait-to-restore-time")


class ApsSwitch:
    """The selector at one end of one service. Both ports are cabled to it: one joins by its light, and leaves dark."""

    def __init__(self, session: Session, end: End) -> None:
        self._name = str(end.selector)
        self._awaited: str | None = None
        """The path that it was last forced to, until its state shows it."""
        self._looks = 0
        self._unlifted: tuple[str, int] | None = None
        """The path of a force that may still stand, and the `wait-to-restore-time` from before it."""
        self._takes_signature = True
        self._label = f"{session.device.name}: selector {end.selector}"
        sides = PATHS if end.home_on == "primary" else PATHS[::-1]
        self._ports = {
            path: LinePort(device=end.device, name=port) for path, port in zip(sides, end.ports, strict=False)
        }

    def position(self) -> Steps[Position]:
        module = yield from alone(self._read)
        path, members = module.active_path, tuple(self._ports.values())
        return Position(self._ports[path], self._operator_command(module), members, _has_light(module, path))

    def switch(self, port: str) -> Steps[None]:
        return alone(lambda write: self._switch(write, port))

    def reclaim(self, port: str) -> Steps[None]:
        """After a crash in a switch to `port`, a force to it is ours if the device could not have kept a signature."""
        return alone(lambda write: self._reclaim(write, self._path_of(port)))

    def _reclaim(self, write: Transaction, path: str) -> None:
        module = self._read(write)
        if module.forced_path != path or self._is_ours(module):
            return
        # No signature, lest another crash make an operator's force look like ours.
        trial_ms = module.wait_to_restore_ms // 100 * 100 + _TRIAL_MS
        try:
            write.edit(self._setting("", trial_ms))
        except RefusedError as error:
            if not _is_bad_value(error):
                raise
            self._takes_signature = False
        else:
            self._takes_signature = self._read(write).wait_to_restore_ms == trial_ms
            write.edit(self._setting("", module.wait_to_restore_ms))
        if not self._takes_signature:
            self._unlifted = path, module.wait_to_restore_ms

    def _path_of(self, port: str) -> str:
        return next(path for path, member in self._ports.items() if member.name == port)

    def _switch(self, write: Transaction, port: str) -> None:
        path, module = self._path_of(port), self._read(write)
        unsigned_ms = module.wait_to_restore_ms // 100 * 100 if _is_signed(module) else module.wait_to_restore_ms
        unsigned_ms = self._unlifted[1] if self._unlifted else unsigned_ms
        if module.active_path != path or self._awaited not in (None, path):
            if command := self._operator_command(module):
                raise RefusedError(f"{self._label} is under an operator's {command}")
            if not _has_light(module, path):
                self._awaited = None
                self._lift(write, module, unsigned_ms)
                raise RefusedError(f"{self._label} has no light on {path}")
            self._looks = self._looks + 1 if self._awaited == path else 0
            if self._looks % _LOOKS_BEFORE_FORCING_AGAIN == 0 or self._is_ours(module):
                self._force_and_lift(write, path, unsigned_ms)
                self._awaited, module = path, self._read(write)
            if module.active_path != path:
                raise BusyError(f"{self._label} accepted the force, but does not show the switch yet")
        self._awaited = None
        self._lift(write, module, unsigned_ms)

    def _force_and_lift(self, write: Transaction, path: str, unsigned_ms: int) -> None:
        signed_ms = unsigned_ms // 100 * 100 + _SIGNATURES_MS[path] if self._takes_signature else unsigned_ms
        try:
            with write.provisional_edit(self._setting(leaf("force-to-port", path), signed_ms)), despite_a_pause():
                self._unlifted = path, unsigned_ms
                write.edit(self._setting(leaf("force-to-port", "NONE"), unsigned_ms))
        except RefusedError as error:
            if not (self._takes_signature and _is_bad_value(error)):
                raise
            self._takes_signature = False
            self._force_and_lift(write, path, unsigned_ms)
        self._unlifted = None

    def _lift(self, write: Transaction, module: ApsModule, wait_to_restore_ms: int) -> None:
        """A force of ours that a crash or a refusal has left standing."""
        if self._is_ours(module):
            lift = leaf("force-to-port", "NONE") if self._is_our_force(module) else ""
            write.edit(self._setting(lift, wait_to_restore_ms))
            self._unlifted = None

    def _is_ours(self, module: ApsModule) -> bool:
        return _is_signed(module) or self._unlifted is not None

    def _is_our_force(self, module: ApsModule) -> bool:
        is_signed = module.wait_to_restore_ms % 100 == _SIGNATURES_MS.get(module.forced_path or "")
        return is_signed or self._unlifted is not None

    def _operator_command(self, module: ApsModule) -> str | None:
        if module.forced_path and not self._is_our_force(module):
            return "Force"
        # It would go back to PRIMARY by itself, while that path is being taken down.
        return "revertive setting" if module.is_revertive else None

    def _setting(self, force: str, wait_to_restore_ms: int) -> str:
        wait = leaf("wait-to-restore-time", wait_to_restore_ms)
        return aps_module(leaf("name", self._name), node("config", force, wait))

    def _read(self, via: Session | Transaction) -> ApsModule:
        module = read_aps_modules(via, self._name).get(self._name)
        if module is None:
            raise RefusedError(f"{self._label} does not exist")
        if module.active_path not in self._ports:
            raise RefusedError(
                f"{self._label} is on {module.active_path or 'nothing'}, which is none of the service's ports"
            )
        if self._unlifted and module.forced_path != self._unlifted[0]:
            self._unlifted = None
        return module


def _has_light(module: ApsModule, path: str) -> bool:
    return (power_dbm := module.input_dbm[path]) is None or power_dbm > NO_LIGHT_DBM


def _is_bad_value(error: RefusedError) -> bool:
    return any(sign in str(error) for sign in _SIGNS_OF_A_BAD_VALUE)


def _is_signed(module: ApsModule) -> bool:
    return module.wait_to_restore_ms % 100 in _SIGNATURES_MS.values()
