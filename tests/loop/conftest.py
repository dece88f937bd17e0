"""Behaviour tests run on SQLite and NETCONF. Those in `SHARED` run on other stacks too.

FORELIGHT_STACKS runs every test on other stacks instead: `all`, or names from `STACKS` with commas between them.
"""

import os
from contextlib import ExitStack
from itertools import count
from uuid import uuid4

import pytest
import yaml

from clusters import cluster, store_options  # noqa: F401
from forelight.playbooks.schema import SHIPPED
from forelight.studies import cluster_tools
from rings import Ring

EMBEDDED = "sqlite+netconf"
STACKS = STORE, DRIVER, BOTH = "kubernetes+netconf", "sqlite+terraform", "kubernetes+terraform"
SHARED = {
    "test_a_drift_under_an_ip_link_loses_no_packet": (BOTH,),
    "test_the_standby_is_lit_on_the_warning_and_taken_on_the_confirmation": (BOTH,),
    "test_a_cut_is_restored_with_its_true_outage": (DRIVER,),
    "test_a_path_that_is_not_adopted_stays_and_can_be_returned_to": (STORE,),
    "test_a_lit_standby_is_switched_to_and_never_broken": STACKS,
    "test_an_operator_must_accept_the_outage_of_a_swing": (STORE,),
    "test_a_bad_standby_is_rolled_back": (STORE, DRIVER),
    "test_an_operators_force_is_never_overridden": (STORE, DRIVER),
    "test_the_busiest_link_of_sweden_is_cut_in_a_window_across_a_restart": (STORE,),
    "test_cancelling_rolls_back": (STORE,),
    "test_a_cut_on_the_new_path_during_the_soak_goes_back_to_the_old": (BOTH,),
    "test_observing_proposes_and_writes_nothing": (BOTH,),
    "test_a_pause_survives_a_restart": (STORE,),
    "test_the_route_is_checked_again_when_approval_comes": (STORE,),
    "test_a_rejection_holds_when_the_other_end_raises_the_same_alarm": (STORE,),
    "test_of_many_answers_at_once_only_one_counts": (STORE,),
    "test_an_approval_that_has_expired_stays_on_the_record": (STORE,),
    "test_a_service_renamed_after_a_move_is_still_watched": (STORE, DRIVER),
    "test_retiring_removes_what_forelight_made_and_says_what_is_in_the_way": (BOTH,),
    "test_a_person_may_still_ask_for_the_move": (BOTH,),
}


def pytest_generate_tests(metafunc):
    if "stack" not in metafunc.fixturenames:
        return
    if chosen := os.environ.get("FORELIGHT_STACKS"):
        stacks = STACKS if chosen == "all" else chosen.split(",")
    elif metafunc.function.__name__ in SHARED:
        stacks = (EMBEDDED, *SHARED[metafunc.function.__name__])
    else:
        return
    marked = [pytest.param(name, marks=() if name == EMBEDDED else pytest.mark.cluster) for name in stacks]
    metafunc.parametrize("stack", marked)


@pytest.fixture
def stack():
    return EMBEDDED


@pytest.fixture
def ring(stack, request):
    store, driver = stack.split("+")
    numbers = count()

    def parts():
        """Each ring has records and states of its own."""
        chosen = {}
        if store == "kubernetes":
            namespace = request.getfixturevalue("cluster").namespace(f"ring-{uuid4().hex[:8]}")
            chosen["store"] = store_options(namespace, lease_s=60)
        if driver == "terraform":
            cluster_tools.install()
            chosen["driver"] = {"name": driver, "executable": str(cluster_tools.tool_path("tofu"))}
            if store == "sqlite":
                chosen["driver"]["state_folder"] = str(request.getfixturevalue("tmp_path") / f"state-{next(numbers)}")
        return chosen

    with ExitStack() as rings:
        yield lambda *services, **options: rings.enter_context(Ring(*services, **parts() | options))


@pytest.fixture
def playbook(tmp_path):
    """Writes the default playbook with some guards and keys replaced."""

    def write(guards=None, **keys):
        content = yaml.safe_load((SHIPPED / "default.yaml").read_text()) | keys
        content["guards"] |= guards or {}
        path = tmp_path / "playbook.yaml"
        path.write_text(yaml.safe_dump(content))
        return path

    return write
