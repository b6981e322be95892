"""Action masks, from every kind of env."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from imitation_envs.adapters.kinds import adapt_env
from toys import KINDS, Clock, wrap


class Gates(Clock):
    """Allows one of three actions, by the time and the env's number, and none once the episode is over."""

    action_space = spaces.Discrete(3)

    def allowed(self):
        return (np.arange(3) == (self.time + self.number) % 3) & (self.time < self.length)


class InInfo(Gates):
    form = staticmethod(np.int8)

    def reset(self, **arguments):
        return super().reset(**arguments)[0], {"action_mask": self.form(self.allowed())}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": self.form(self.allowed())}


class AsList(InInfo):
    form = staticmethod(list)


class ByMethod(Gates):
    def action_masks(self):
        assert self.time < self.length
        return self.allowed()


@pytest.mark.parametrize(
    ("kind", "gates"),
    [(kind, gates) for kind in KINDS for gates in (InInfo, AsList, ByMethod) if kind != "async" or gates is ByMethod],
)
def test_the_mask_belongs_to_the_present_observation(kind, gates):
    env = wrap(kind, [lambda number=number: gates(4 + number, number) for number in range(2)], lambda obs: 0)
    adapter = env.labeller.adapter
    adapter.reset(0)
    for _ in range(15):
        wanted = np.arange(3) == adapter.obs.sum(1, keepdims=True) % 3
        assert np.array_equal(adapter.mask, wanted | ~adapter.live[:, None])
        adapter.step(adapter.actions.blank(adapter.num_envs))
        adapter.reset_ended()
    env.close()


@pytest.mark.parametrize("kind", ["single", "same_step", "dummy"])
def test_a_mask_that_allows_nothing_is_an_error_at_that_step(kind):
    class DeadEnd(InInfo):
        def allowed(self):
            return np.full(3, self.time != 2)

    env = wrap(kind, [DeadEnd], lambda obs: 0)
    env.reset()
    action = 0 if kind == "single" else [0]
    env.step(action), env.step(action)
    with pytest.raises(ValueError, match="allows no action at step 2 of the episode in env 0"):
        env.step(action)
    assert len(env.dataset) == 2


def test_a_mask_for_other_actions_is_ignored_and_a_misfit_is_refused():
    moves_only = gym.wrappers.TransformAction(gym.make("Taxi-v4"), int, spaces.Discrete(4))
    adapter = adapt_env(moves_only)
    adapter.reset(0)
    assert adapter.mask is None
    misfit = InInfo()
    misfit.action_space = spaces.Discrete(4)
    with pytest.raises(ValueError, match="does not fit Discrete"):
        adapt_env(misfit).reset(0)
