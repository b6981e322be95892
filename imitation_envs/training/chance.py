"""Pointing out an expert that does no better than random actions."""

import math
import warnings

import numpy as np

from imitation_envs.data.examples import Examples
from imitation_envs.learning.learner import Record
from imitation_envs.learning.policy import Inputs, Policy, State
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import count
from imitation_envs.spaces.types import Batch
from imitation_envs.training.validation import Validation

_CLOSE_IMITATION = 0.1  # a held-out loss, as a share of that of the labels shuffled
_NO_IMITATION = 0.7  # the same. Such a policy's return says nothing of the expert
_OBVIOUS = 4  # standard deviations of chance's returns. A greater lead needs no closer look
_CLEAR = 2  # standard errors, by which a return must lead in that closer look
_BATCH = 10  # episodes, of which that look plays one batch after another
_MOST_EPISODES = 400
_ENOUGH_STEPS = 2000


def check_against_chance(validation: Validation, policy: Policy, record: Record, examples: Examples, seed: int) -> None:
    """Warn unless the expert's return, or that of a policy which imitates it, is clearly above that of chance."""
    expert_return, held_out_loss, shuffled_loss = record["expert_return"], record["held_out_loss"], _shuffled(examples)
    if math.isnan(expert_return) and not held_out_loss <= _CLOSE_IMITATION * shuffled_loss:
        return  # nothing shows how good the expert is
    imitates = not held_out_loss > _NO_IMITATION * shuffled_loss

    random = _Random(policy.observation_space, policy.action_space)
    first_look = validation.play(random, validation.episodes or _BATCH, seed).returns
    reached = np.nanmax([expert_return, validation.best_return]) if imitates else expert_return
    has_no_rewards = reached == 0 and not first_look.any()
    if has_no_rewards or reached > first_look.mean() + _OBVIOUS * first_look.std():
        return

    chance = _many_returns(validation, random, seed)
    few_episodes = len(first_look)  # about as many as the expert has driven
    if expert_return > chance.mean() + _CLEAR * chance.std() / math.sqrt(few_episodes):
        return
    if expert_return >= chance.max() > chance.min():  # it always succeeds, where chance does so only at times
        return
    reached = expert_return
    if imitates:
        returns = _many_returns(validation, policy, seed)
        leads = np.array([ours - by_chance for ours, by_chance in zip(returns, chance)])  # on the same episodes
        if leads.mean() > _CLEAR * leads.std() / math.sqrt(len(leads)):
            return
        reached = returns.mean() if math.isnan(expert_return) else expert_return
    warnings.warn(
        f"the expert does no better than chance: its return is about {reached:.4g}, and that of random actions "
        f"{chance.mean():.4g}. Check it with evaluate(expert, env), and its signs and units",
        stacklevel=2,
    )


def _shuffled(examples: Examples) -> float:
    """The loss of guessing each label by another one."""
    actions = Actions(examples.action_space)
    labels = actions.pack(examples.actions(examples.sample(500)))
    return float(actions.losses(np.random.default_rng(0).permutation(labels), labels).mean())


def _many_returns(validation: Validation, policy: Policy, seed: int) -> np.ndarray:
    """The returns of fresh episodes: the shorter they are, the more."""
    returns, steps = np.zeros(0), 0
    while steps < _ENOUGH_STEPS and len(returns) < _MOST_EPISODES:
        result = validation.play_fresh(policy, _BATCH, seed + len(returns))
        returns = np.append(returns, result.returns)
        steps += result.lengths.sum()
    return returns


class _Random(Policy):
    def act(self, observations: Batch) -> Batch:
        return self.actions.unpack(self.actions.random(count(self.observation_space, observations), self._rng))

    def step(self, inputs: Inputs, state: State) -> tuple[Batch, State]:
        return self.actions.unpack(self.actions.random(len(inputs.steps), inputs.rng, inputs.mask)), state
