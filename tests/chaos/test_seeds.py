"""A failing seed replays with `python tests/chaos/simulation.py --seed N`."""

import pytest

from chaos import windows
from chaos.simulation import ROUTERS, RouterRun, violations
from forelight.drivers.openroadm_device import OpenRoadmDevice
from forelight.drivers.routers import ConfiguredRouters
from forelight.loop.audits import Audits
from forelight.loop.freshness import Freshness
from forelight.maintenance import progress
from forelight.netconf import batches
from forelight.network.lightpath import Lightpath
from forelight.restoration.drains import link_steps
from forelight.restoration.drains.ip_view import IpView
from forelight.restoration.drains.role import InterfaceState
from forelight.restoration.make_before_break import MakeBeforeBreak
from forelight.restoration.responder import Responder
from forelight.restoration.roles import Work
from forelight.restoration.sequence import Sequence
from forelight.restoration.verification import Verdict

pytestmark = pytest.mark.chaos

SEEDS, SEEDS_A_TEST = 100, 25


@pytest.mark.parametrize("first", range(0, SEEDS, SEEDS_A_TEST))
def test_no_invariant_breaks(first):
    assert {seed: found for seed in range(first, first + SEEDS_A_TEST) if (found := violations(seed))} == {}


RARE_SEEDS = (428, 609, 1470, 1903, 2059, 2156, 4703, 5025, 5196, 5321, 5424, 5998, 6217, 6260, 6747, 7240, 7491, 7818)
RARE_SEEDS += (506, 1752, 4164, 6186, 6765, 7046, 7192, 7739, 7836, 7902, 7931, 7997, 8571, 9086, 9110, 9363, 9560)


@pytest.mark.parametrize("seed", RARE_SEEDS)
def test_rare_seeds_that_once_broke_one(seed):
    assert violations(seed) == []


def test_the_seeds_merge_edits(monkeypatch):
    usual, merged = batches._send, []

    def send(asking, *rest):
        merged.append(len(asking) > 1 and asking[0][1].send is batches._edit)
        usual(asking, *rest)

    monkeypatch.setattr(batches, "_send", send)
    assert any(violations(seed) == [] and any(merged) for seed in range(SEEDS))


def break_before_switch(monkeypatch):
    settle = MakeBeforeBreak.settle

    async def hasty(self, run):
        if run.old.owned:
            await self.call(run, self.paths.remove, Work(run.old))
        return await settle(self, run)

    monkeypatch.setattr(MakeBeforeBreak, "settle", hasty)


def verify_skipped(monkeypatch):
    async def always_good(*_):
        return Verdict(margin_db=9)

    monkeypatch.setattr(Sequence, "signal", always_good)


def ownership_ignored(monkeypatch):
    monkeypatch.setattr(Lightpath, "owned", True)
    monkeypatch.setattr(OpenRoadmDevice, "owns", lambda *_: True)


def never_reacting(monkeypatch):
    monkeypatch.setattr(Responder, "request", lambda *_: None)


def moving_without_cause(monkeypatch):
    usual_round = Audits.round

    def restless(self, now):
        usual_round(self, now)
        for state in self._records.services.values():
            self._ask(state, "move", now.now_s)

    monkeypatch.setattr(Audits, "round", restless)


def old_reading_shown_as_new(monkeypatch):
    monkeypatch.setattr(Freshness, "expire", lambda _, now_s: (False, now_s + 1000))


def window_blind_to_services(monkeypatch):
    monkeypatch.setattr(windows, "SHARE_OF_SEEDS", 1)
    monkeypatch.setattr(progress, "services_at", lambda *_: [])


def window_that_brings_nobody_home(monkeypatch):
    monkeypatch.setattr(windows, "SHARE_OF_SEEDS", 1)
    monkeypatch.setattr(progress.Progress, "_go_home", lambda *_: None)


@pytest.mark.parametrize(
    ("plant", "caught_as"),
    [
        (never_reacting, "was left down beside a free route"),
        (moving_without_cause, "without cause"),
        (old_reading_shown_as_new, "shown as healthy"),
        (break_before_switch, "was healthy, and lost traffic"),
        (window_blind_to_services, "was said to be off it"),
        (window_that_brings_nobody_home, "the window does not say so"),
        (verify_skipped, "has no good signal"),
        (ownership_ignored, "was not Forelight's to remove"),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, plant, caught_as):
    plant(monkeypatch)
    first = 40 if plant is old_reading_shown_as_new else 0  # The earlier seeds miss it, and take a minute.
    assert any(caught_as in violation for seed in range(first, SEEDS) for violation in violations(seed))


def room_not_checked(monkeypatch):
    monkeypatch.setattr(link_steps, "shortage", lambda *_: None)


def drain_only_believed(monkeypatch):
    """No metric is written, and neither check notices: not the reading back, and not the counters."""
    monkeypatch.setattr(ConfiguredRouters, "replace_metrics", lambda *_: None)
    monkeypatch.setattr(InterfaceState, "has", lambda *_: False)
    monkeypatch.setattr(IpView, "traffic_bps", lambda *_: 0)


def never_undraining(monkeypatch):
    monkeypatch.setattr(link_steps.LinkSteps, "is_ours", lambda *_: False)


@pytest.mark.parametrize(
    ("plant", "caught_as"),
    [
        (room_not_checked, "cut a router off"),
        (drain_only_believed, "was healthy, and lost traffic"),
        (never_undraining, "was left drained"),
    ],
)
def test_a_planted_fault_in_a_drain_is_caught(monkeypatch, plant, caught_as):
    def only_a_reroute(run):
        run._later(20, run._do_reroute)
        return 25

    plant(monkeypatch)
    monkeypatch.setattr(RouterRun, "_write_story", only_a_reroute)
    assert any(caught_as in violation for seed in ROUTERS[:40] for violation in violations(seed))
