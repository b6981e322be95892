"""A fit lasts until its loss levels off, within a bound that only the new labels set."""

import numpy as np
import pytest

from imitation_envs.learning.convergence import FitSchedule


def shares_taken(loss_at, new_labels):
    schedule, taken = FitSchedule(new_labels, batch_size=100, most_epochs=200, spare_steps=200), []
    for shares in schedule:
        taken += list(shares)
        schedule.report(loss_at(len(taken)))
    assert schedule.steps == len(taken)
    return np.array(taken)


@pytest.mark.parametrize("loss", [1.0, 0.0, -3.0, np.nan])
def test_a_level_loss_ends_the_fit_soon_and_the_rate_falls_to_nothing(loss):
    shares = shares_taken(lambda step: loss, 2000)
    assert len(shares) == 180
    assert shares[0] == 0.1 and (shares[10:90] == 1).all() and 0 < shares[-1] < 0.02


@pytest.mark.parametrize("offset", [0, -2])
def test_a_fit_goes_on_while_the_loss_falls(offset):
    assert 1000 < len(shares_taken(lambda step: offset + 10 / min(step, 400) ** 0.5, 5000)) < 3000


@pytest.mark.parametrize(("new_labels", "most"), [(0, 200), (50, 300), (2000, 4200)])
def test_the_new_labels_bound_the_cost(new_labels, most):
    assert len(shares_taken(lambda step: step**-0.5, new_labels)) == most


def test_many_new_labels_are_each_seen_several_times():
    assert len(shares_taken(lambda step: 1.0, 100_000)) == 6000
