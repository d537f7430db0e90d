"""How many workers a machine gets."""

import pytest

from mer_lightning.config.execution import Launch
from mer_lightning.launch.crew import Need, room_for
from mer_lightning.launch.spread import Machine, Spread, advice_for_one_worker, spread, spread_of_trials
from tests.helpers import parse

GB = 1 << 30
EIGHT = tuple("01234567")
NODE, DESKTOP, SERVER = Machine(64, EIGHT), Machine(32, ("0",)), Machine(16)


@pytest.mark.parametrize(
    ("launch", "machine", "tasks", "folds", "expected"),
    [
        (Launch(), NODE, 68, 68, Spread(64, 1, EIGHT, by_memory=True)),
        (Launch(), NODE, 3, 68, Spread(3, 1, EIGHT[:3], by_memory=True)),
        (Launch(), NODE, 4, 1, Spread(4, 16, EIGHT[:4], by_memory=True)),  # seeds
        (Launch(), Machine(2, EIGHT), 68, 68, Spread(2, 1, EIGHT[:2], by_memory=True)),
        (Launch(), DESKTOP, 68, 68, Spread(8, 1, ("0",), by_memory=True)),
        (Launch(), SERVER, 68, 68, Spread(16, 1, by_memory=True)),
        (Launch(), SERVER, 3, 1, Spread(1, 16)),
        (Launch(), Machine(8, spreads=False), 68, 68, Spread(1, 8)),
        (Launch(workers=2), NODE, 68, 68, Spread(2, 1, EIGHT[:2])),
        (Launch(threads=4), NODE, 68, 68, Spread(1, 4, EIGHT[:1])),
        (Launch(workers=2, threads=4), SERVER, 68, 68, Spread(2, 4)),
    ],
)
def test_the_workers_of_a_run(launch, machine, tasks, folds, expected):
    assert spread(launch, machine, tasks, folds) == expected


def test_a_folds_threads_depend_neither_on_the_workers_nor_on_the_folds_left():
    launches = Launch(), Launch(workers=1), Launch(workers=4)
    assert {spread(launch, SERVER, left, 68).threads for launch in launches for left in (1, 2, 68)} == {1}


@pytest.mark.parametrize(
    ("launch", "machine", "trials", "folds", "in_order", "workers"),
    [
        (Launch(), NODE, 30, 1, False, 30),
        (Launch(), DESKTOP, 30, 68, False, 8),
        (Launch(), NODE, 4, 68, False, 1),  # its folds fill more of the machine
        (Launch(), NODE, 30, 5, True, 1),
        (Launch(workers=4), NODE, 30, 5, True, 4),
        (Launch(), SERVER, 30, 5, False, 16),
        (Launch(), SERVER, 30, 68, False, 1),
    ],
)
def test_the_workers_of_a_sweep(launch, machine, trials, folds, in_order, workers):
    assert spread_of_trials(launch, machine, trials, folds, 1, in_order).workers == workers


@pytest.mark.parametrize(
    ("need", "host", "expected"),
    [
        (Need(2 * GB), 10 * GB, 3),
        (Need(2 * GB), 1, 1),
        (Need(2 * GB, 2 * GB, 9 * GB), 100 * GB, 3),
        (Need(2 * GB, 2 * GB, 70 * GB), 7 * GB, 2),
        (Need(2 * GB, 30 * GB, 40 * GB), 100 * GB, 1),
    ],
)
def test_the_scarcer_memory_decides_how_many_fit(need, host, expected):
    assert room_for(need, host) == expected


def test_the_line_says_how_to_take_less():
    assert spread(Launch(), SERVER, 68, 68).in_words("folds") == (
        "Up to 16 folds run at once, each on one thread. To take less of the machine, set --launch.workers."
    )


@pytest.mark.parametrize(("machine", "flag"), [(NODE, "--trainer.devices 8"), (SERVER, "--launch.threads")])
def test_a_single_fold_names_the_flag_for_more_gpus_or_fewer_cores(machine, flag, tiny):
    assert flag in advice_for_one_worker(parse(tiny), machine, spread(Launch(), machine, 1, 1), fold_runs=1)


def test_the_last_of_many_folds_does_not_suggest_ddp(tiny):
    assert advice_for_one_worker(parse(tiny), NODE, spread(Launch(), NODE, 1, 68), fold_runs=68) is None
