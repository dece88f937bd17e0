from concurrent.futures import ThreadPoolExecutor

from forelight.scheduling.convoy import Convoy

FOREVER_S = 600


def test_members_keep_in_step_until_each_leaves():
    convoy, steps, lengths = Convoy(FOREVER_S), [], {"short": 2, "middle": 4, "long": 6}

    def walk(member):
        for step in range(lengths[member]):
            convoy.gather(member)
            steps.append(step)
        convoy.leave(member)

    convoy.expect(lengths)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(walk, lengths))
    assert steps == [0, 0, 0, 1, 1, 1, 2, 2, 3, 3, 4, 5]


def test_a_member_that_hangs_is_waited_for_only_once():
    convoy = Convoy(0.01)
    convoy.expect(["hung", "well"])
    convoy.gather("well")
    convoy._patience_s = FOREVER_S
    convoy.gather("well")
    assert convoy._on_the_way == {"well"}
