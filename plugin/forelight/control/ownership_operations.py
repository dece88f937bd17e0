"""Operations that hand lightpaths over to Forelight, and take them back."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from forelight.control.operation import ControlBase, operation
from forelight.errors import InputError
from forelight.network.lightpath import DeviceObject
from forelight.restoration.record import Restoration
from forelight.schema import Name

if TYPE_CHECKING:
    from forelight.onboarding.attachment import AttachedNetwork

Objects = dict[Name, tuple[DeviceObject, ...]]


class OwnershipOperations(ControlBase):
    _attachment: "AttachedNetwork | None" = None

    @operation("POST")
    def adoptable(self, service: Name) -> Objects:
        """What adopting would hand over, by lightpath. It changes nothing, but reads the devices, so it is a POST."""
        from forelight.onboarding.adoption import adoptable

        with self._attached() as attached:
            return adoptable(attached, self.config.spelling_of(service))

    @operation("POST")
    def adopt(self, service: Name, objects: Objects, by: str) -> None:
        """Let Forelight remove these once traffic has left them. They must be what `adoptable` still gives."""
        from forelight.onboarding.adoption import adopt

        with self._attached() as attached:
            adopt(attached, self.config.spelling_of(service), objects, by)

    @operation("GET")
    def releasable(self, service: Name) -> Objects:
        """What releasing would give back, by lightpath."""
        from forelight.onboarding.adoption import releasable

        with self._attached() as attached:
            return releasable(attached, self.config.spelling_of(service))

    @operation("POST")
    def release(self, service: Name, by: str) -> None:
        """Give a service's paths back, so that Forelight leaves them alone."""
        from forelight.onboarding.adoption import release

        with self._attached() as attached:
            release(attached, self.config.spelling_of(service), by)

    @operation("GET")
    def retirable(self, service: Name) -> Objects:
        """What Forelight has made for a service that has left the config, by lightpath."""
        state = self.store.services().get(service)
        if service in self.config.services_by_name:
            raise InputError(f"{service} is still in the config; take it out first")
        if not (state and state.made):
            raise InputError(f"Forelight keeps nothing for a service called {service!r}")
        return {path.name: path.objects for path in state.made}

    @operation("POST")
    def retire(self, service: Name, by: str, remove: bool) -> Restoration:
        """Forget a service that has left the config. What Forelight made is removed, or else stays lit."""
        self.retirable(service)
        return self._request(service, "retire" if remove else "release", by)

    @contextmanager
    def staying_attached(self) -> Iterator[None]:
        """Inside the block, the network is loaded once and its sessions are kept, for many adoptions in a row."""
        with self._attached() as self._attachment:
            try:
                yield
            finally:
                self._attachment = None

    def _attached(self) -> AbstractContextManager["AttachedNetwork"]:
        from forelight.onboarding.attachment import AttachedNetwork, attach

        held = AttachedNetwork(self._loop, time.sleep, is_running=True) if self._loop else self._attachment
        return nullcontext(held) if held else attach(self.config)
