"""Keeps the view of the IP links fresh, so that the loads are known when an alarm comes."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from forelight.errors import ForelightError
from forelight.events import EventStream
from forelight.network.ip_layer import IpLayer, IpLink
from forelight.network.plant import Plant
from forelight.restoration.drains.ip_view import IpView
from forelight.restoration.drains.role import Routers, read_with_bundles
from forelight.restoration.records import Records
from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner, result_of

SHORTEST_PERIOD_S, LONGEST_PERIOD_S = 2.0, 20.0
PATIENCE_S = 3.0
"""A drain waits this long for a router that is no end of its link."""


class RouterWatch:
    def __init__(
        self,
        owner: Owner,
        plant: Plant,
        records: Records,
        layer: Callable[[], IpLayer],
        routers: Routers,
        events: EventStream,
        poll_period_s: float,
    ) -> None:
        self.view, self.routers, self._records, self._layer = IpView(), routers, records, layer
        self._owner, self._plant, self._events, self._clock = owner, plant, events, owner.clock
        self._period_s = min(max(poll_period_s, SHORTEST_PERIOD_S), LONGEST_PERIOD_S)
        self._reads: dict[str, tuple[Future[None], float]] = {}
        """Those under way, and when each began."""

    @property
    def layer(self) -> IpLayer:
        return self._layer()

    def links(self) -> list[IpLink]:
        return self.layer.links(self._plant.services.values())

    def beat(self) -> float:
        return self._period_s if self._read_all(Urgency.POLL) else LONGEST_PERIOD_S

    async def refresh(self, link: IpLink, *, after_a_write: bool = False) -> None:
        """Reads all routers at one moment, so that their loads are of the same seconds.

        A read that is under way counts, unless it may be older than a write to the link's own routers.
        """
        ends = {end.router for end in link.ends}
        for router in sorted(ends) if after_a_write else ():
            if router in self._reads and router not in self.view.unreadable:
                await result_of(self._reads[router][0])
        for router, (read, began_s) in self._read_all(Urgency.RESTORATION).items():
            if router not in self.view.unreadable:
                left_s = began_s + PATIENCE_S * self._clock.speed - self._clock.now_s()
                await result_of(read if router in ends else self._within(read, left_s))
                if not read.done():
                    self.view.unreadable[router] = f"{router} is slow to answer"
            elif router in ends:
                await result_of(self._within(read, PATIENCE_S * self._clock.speed))

    def _within(self, read: Future[None], wait_s: float) -> Future[None]:
        either: Future[None] = Future()

        def end(_: object = None) -> None:
            if not either.done():
                either.set_result(None)

        read.add_done_callback(end)
        if not either.done():
            self._owner.run(either, end, max(wait_s, 0))
        return either

    def _read_all(self, urgency: Urgency) -> dict[str, tuple[Future[None], float]]:
        drains = (state.drain for state in self._records.services.values() if state.drain)
        wanted = self.view.to_read(self.links(), drains)
        for router in (router for router in wanted if router not in self._reads):
            self._reads[router] = Future(), self._clock.now_s()
            self._owner.run(("router", router), partial(self._read, router, tuple(wanted[router]), urgency))
        return {router: self._reads[router] for router in wanted}

    async def _read(self, router: str, interfaces: tuple[str, ...], urgency: Urgency) -> None:
        was_lost, is_device = router in self.view.unreadable, router in self._plant.devices
        try:
            states = await self._owner.call(urgency, read_with_bundles, self.routers, router, interfaces)
            self.view.note(router, states, self._clock.now_s())
            if was_lost and not is_device:
                self._events.emit("device.back", self._clock.now_s(), router)
        except Exception as error:
            self.view.unreadable[router] = str(error)
            if not isinstance(error, ForelightError):
                raise
            if not (was_lost or is_device):
                self._events.emit("device.lost", self._clock.now_s(), router, reason=str(error))
        finally:
            self._reads.pop(router)[0].set_result(None)
