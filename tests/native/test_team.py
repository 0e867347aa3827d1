import os
import signal
import time

import pytest

from fastml._native.common.team import Team


@pytest.mark.parametrize("size", [1, 2, 5])
def test_map_keeps_the_order(size):
    assert Team(size).map(lambda item: item * item, range(300)) == [item * item for item in range(300)]


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(
    ("act", "error"),
    [(lambda: 1 / 0, ZeroDivisionError), (lambda: os.kill(os.getpid(), signal.SIGINT), KeyboardInterrupt)],
)
def test_an_error_or_ctrl_c_stops_the_remaining_tasks(size, act, error):
    done = []

    def task(item):
        done.append(act() if item == 5 else time.sleep(0.001))

    with pytest.raises(error):
        Team(size).map(task, range(100_000))
    assert len(done) < 100_000


def test_an_inner_team_stops_with_its_outer_one():
    outer, done = Team(2), []

    def task(item):
        return 1 / 0 if item else Team(1, outer).map(lambda _: done.append(time.sleep(0.001)), range(100_000))

    with pytest.raises(ZeroDivisionError):
        outer.map(task, [1, 0])
    assert len(done) < 100_000
