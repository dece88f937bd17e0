"""The make-before-break sequence: make, settle, verify, switch, soak, break. Any step may be run twice.

Two rules keep traffic safe. No selector knows a path until it has been verified. And no path is removed until both
selectors have been seen to let go of it.
"""

from forelight.errors import RefusedError
from forelight.network.lightpath import Lightpath
from forelight.restoration.record import Hold, Obstacle, Phase
from forelight.restoration.roles import Position, Reclaims
from forelight.restoration.run import Run
from forelight.restoration.sequence import RECHECK_S, RETRY_S, VERDICT_LASTS_S, Sequence

MAX_YIELD_S = 10.0
SOAK_FALL_DB = 1.0
"""A new path that loses this much margin begins its soak again."""
TAKEN = "the selectors took the standby when the old path failed, so no approval was needed"


class MakeBeforeBreak(Sequence):
    async def step(self, run: Run) -> float:
        return await {
            Phase.MAKE: self.make,
            Phase.SETTLE: self.settle,
            Phase.VERIFY: self.verify,
            Phase.READY: self.stand_by,
            Phase.SWITCH: self.switch,
            Phase.SOAK: self.soak,
            Phase.BREAK: self.break_old,
            Phase.ROLLBACK: self.roll_back,
        }[run.status.phase](run)

    async def make(self, run: Run) -> float:
        if run.next_stage == 0:
            positions = await self.positions(run)
            for position, port in zip(positions, run.old.ports, strict=True):
                if position.active != port and position.has_signal:
                    raise RefusedError(f"the selector is on {position.active.subject}, not on {port.subject}")
                if position.operator_command:
                    raise RefusedError(f"an operator's {position.operator_command} stands at {port.device}")
            # A protection switch is cabled to both ports, and may take the new path as soon as it has light.
            if not run.status.joined and any(port in end.members for end in positions for port in run.new.ports):
                run.status.joined = True
                self.records.save(run)
        if (wait_s := await self.drive(run, self.paths.make, run.new, run.old)) is not None:
            return wait_s
        self.refuse_suspect_route(run)
        run.enter(Phase.SETTLE)
        return 0

    async def settle(self, run: Run) -> float:
        self.refuse_suspect_route(run)
        if (wait_s := await self.drive(run, self.paths.settle, run.new, run.old)) is not None:
            return wait_s
        run.enter(Phase.VERIFY)
        return 0

    async def verify(self, run: Run) -> float:
        if not await self.verified(run):
            return RETRY_S
        self.refuse_suspect_route(run)
        # Saved before any selector is touched, so that a rollback knows that it must ask them first.
        run.status.joined = True
        if run.request.goal != "protect" and (run.status.switched_s is not None or self.may_move(run)):
            run.status.switched_s = self.clock.now_s()
            run.enter(Phase.SWITCH)
        else:
            run.enter(Phase.READY)
        return 0

    async def stand_by(self, run: Run) -> float:
        """Keep the standby checked, and selectable, so that the hardware itself can meet a sudden failure."""
        # The selectors leave a dead path at once, so to offer them the standby would be the switch itself.
        is_a_switch = run.status.asks_first and run.request.goal != "protect" and self.health.is_down(run.old)
        if not (run.has_joined or is_a_switch):
            await self.write(run, self.selector.join, self.service(run), run.new)
            run.has_joined = True
        if run.request.goal == "protect":
            self.records.change_service(run.request.service, run, standby=run.new)
            return self.complete(run)
        if self.may_move(run):
            run.enter(Phase.VERIFY)
            return 0
        if run.record.asks_for_approval and await self._was_taken(run):
            run.status.switched_s = self.clock.now_s()
            run.enter(Phase.VERIFY, TAKEN)
            return 0
        self.refuse_suspect_route(run)
        return RECHECK_S if await self.verified(run) else RETRY_S

    async def switch(self, run: Run) -> float:
        if run.was_switching and isinstance(self.selector, Reclaims):
            await self.write(run, self.selector.reclaim, self.service(run), run.new)
        run.was_switching = False
        if run.verified_s is None or self.clock.now_s() - run.verified_s > VERDICT_LASTS_S * self.clock.speed:
            troubled_since_s = run.troubled_since_s
            if not await self.verified(run):
                return RETRY_S
            run.troubled_since_s = troubled_since_s
        await self.write(run, self.selector.switch, self.service(run), run.new)
        # A standby that was selectable already has been taken by the hardware, within milliseconds.
        if not (run.has_joined or run.status.was_lit):
            self.note_outage(run)
        self.records.change_service(run.request.service, run, working=run.new, standby=run.old)
        run.enter(Phase.SOAK)
        return 0

    async def soak(self, run: Run) -> float:
        # Tidying up can wait while other services need the devices to get their traffic back.
        if self.records.any_urgent() and self.clock.now_s() < run.phase_began_s + MAX_YIELD_S:
            return RETRY_S
        if not await self._selected(run, run.new):
            raise RefusedError("a selector went back to the old path")
        verdict = await self.signal(run, run.new)
        if verdict.problem:
            if not verdict.measured:
                run.status.hold = Hold(by=Obstacle.DEVICE, reason=verdict.problem)
            elif self.has_lasted(run, run.new, is_traffic_lost=verdict.is_lost):
                raise RefusedError(f"the new path failed under traffic: {verdict.problem}")
            return RETRY_S
        run.status.hold = run.troubled_since_s = None
        margin_db = verdict.margin_db or 0
        if run.soaking_margin_db is None:
            run.soaking_margin_db = margin_db
        elif margin_db < run.soaking_margin_db - SOAK_FALL_DB:
            run.soaking_margin_db, run.phase_began_s = margin_db, self.clock.now_s()
        remaining_s = run.phase_began_s + self.soak_s - self.clock.now_s()
        if remaining_s > 1e-6:
            return min(remaining_s, RECHECK_S)
        run.enter(Phase.BREAK)
        return 0

    async def break_old(self, run: Run) -> float:
        service = self.service(run)
        if service.keep_standby_lit or service.standby:
            return self.complete(run)
        if service.adopt and not run.old.owned:
            run.status.old = run.old.adopted(await self.call(run, self.paths.find, run.old))
        if not run.old.owned:
            run.status.reason = f"the old path {run.old.route_text} is not adopted, so it stays"
            return self.complete(run)
        if run.status.joined:
            if hold := await self._keeps_old_path(run):
                if any(map(Position.carries, await self.positions(run), run.old.ports)):
                    raise RefusedError("a selector went back to the old path")
                run.status.hold = hold
                return RECHECK_S
            await self.write(run, self.selector.leave, service, run.old)
            run.status.hold = None
            self.records.change_service(service.name, run, standby=None)
            run.status.joined = False
            self.records.save(run)
        wait_s = await self.remove(run, run.old, run.new)
        return self.complete(run) if wait_s is None else wait_s

    async def roll_back(self, run: Run) -> float:
        """Go by what the selectors do now: they act on their own, and each end alone."""
        service = self.service(run)
        # Between two paths that both stay lit, the selectors may choose as they like until we have told them otherwise.
        if run.status.joined and not (run.status.was_lit and run.status.switched_s is None):
            has_moved = not await self._selected(run, run.old)
            if has_moved and (verdict := await self.signal(run, run.old)).problem:
                if (wait_s := await self._stay_on_new(run, str(verdict.problem), verdict.measured)) is not None:
                    return wait_s
                # A break that failed halfway has taken the old path from one selector, which must keep a member.
                ends = zip(await self.positions(run), run.old.ports, strict=True)
                if run.was_verified and any(port not in position.members for position, port in ends):
                    await self.write(run, self.selector.join, service, run.old)
            elif has_moved or run.status.switched_s is not None:
                if run.status.switched_s is None:
                    # Saved first, so that after a crash the command is still released.
                    run.status.switched_s = self.clock.now_s()
                    self.records.save(run)
                await self.write(run, self.selector.switch, service, run.old)
            # Only a protection switch has a path that was never verified, and that has no members to drop.
            if run.was_verified and not run.status.was_lit:
                await self.write(run, self.selector.leave, service, run.new)
            standby = run.new if run.status.was_lit else None
            self.records.change_service(service.name, run, working=run.old, standby=standby)
            run.status.joined = False
            self.records.save(run)
        if not run.status.was_lit and (wait_s := await self.remove(run, run.new, run.old)) is not None:
            return wait_s
        run.enter(Phase.ROLLED_BACK)
        return 0

    async def _keeps_old_path(self, run: Run) -> Hold | None:
        if span := self.frozen_span(run.old):
            return Hold(by=Obstacle.FROZEN, reason=f"the old path stays, as {span} is frozen")
        kinds = {alarm.kind for alarm in self.health.alarms_on(run.new)}
        kinds.update(alarm.kind for alarm, _ in self.health.vibrating_over(run.new))
        # A dead path is no way back, and a third route needs its ports.
        if not kinds or (kinds != {"degradation"} and (await self.signal(run, run.old)).is_lost):
            return None
        return Hold(by=Obstacle.NEW_PATH, reason=f"the old path stays while the new one has an alarm: {min(kinds)}")

    async def _stay_on_new(self, run: Run, problem: str, measured: bool) -> float | None:
        """A selector is on the new path, and the old one cannot take the traffic back.

        None if the new one carries nothing either. It is then given up, which frees its ports for a third route.
        """
        positions = await self.positions(run)
        on_new = list(map(Position.carries, positions, run.new.ports))
        is_fit = all(on_new) or not (await self.signal(run, run.new)).problem
        # With a one-way fault on each path, the traffic needs one direction of each.
        needs_both = not is_fit and all(position.has_signal for position in positions)
        # A single bad reading must not cost the old path: its error counters may only be catching up.
        if not (self.has_lasted(run, run.old, is_traffic_lost=not is_fit) and measured) or needs_both:
            run.status.hold = Hold(
                by=Obstacle.OLD_PATH, reason=f"both paths stay up, as traffic cannot go back: {problem}"
            )
            return RETRY_S
        if is_fit:
            await self.write(run, self.selector.switch, self.service(run), run.new)
        elif not any(on_new) or not run.was_verified:
            return None
        self.records.change_service(run.request.service, run, working=run.new, standby=run.old)
        run.status.switched_s = run.status.switched_s or self.clock.now_s()
        run.status.irreversible = True
        run.enter(Phase.BREAK, f"{run.status.reason}; traffic stays on the new path: {problem}")
        return 0

    async def _was_taken(self, run: Run) -> bool:
        """Whether a selector has left the old path by itself. There is then no switch left to ask for."""
        ends = await self.positions(run)
        return any(map(Position.carries, ends, run.new.ports)) and not any(end.operator_command for end in ends)

    async def _selected(self, run: Run, path: Lightpath) -> bool:
        """Whether both ends have selected `path`."""
        return tuple(position.active for position in await self.positions(run)) == path.ports
