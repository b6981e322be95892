"""How unsure a policy is of each of a batch of states. Only the order of the numbers means anything."""

import functools
from collections.abc import Callable

import numpy as np

from imitation_envs.data.examples import Examples
from imitation_envs.learning.policy import Policy
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import count
from imitation_envs.spaces.types import Batch, Flags
from imitation_envs.wrappers.projection import RandomProjection

type UncertaintyMeasure = Callable[[Batch, np.ndarray, Flags | None], np.ndarray]
"""A number for each of some observations, given the packed actions that the policy chose there, and any masks."""

_MEMBERS = 16  # of the ensemble
_UNITS = 128  # random features
_RIDGE = 0.1


def uncertainty_of(policy: Policy | None, examples: Examples) -> UncertaintyMeasure:
    """The policy's margins, if it has any that tell states apart; else the disagreement of an ensemble."""
    if policy and not (policy.actions.continuous or policy.actions.nested):
        narrowness = functools.partial(_narrowness, policy)
        # A constant policy, or a lone tree, is equally sure of everything.
        if not len(examples) or np.ptp(narrowness(examples.observations(examples.sample(64)), None, None)) > 0:
            return narrowness
    return Ensemble(examples) if len(examples) else lambda observations, chosen, masks: np.zeros(len(chosen))


def _narrowness(policy: Policy, observations: Batch, chosen: np.ndarray | None, masks: Flags | None) -> np.ndarray:
    """Minus the margin by which the chosen action wins, in the entry where that is least. Without scores, zero."""
    scores, actions = policy.scores(observations), policy.actions
    if scores is None or actions.sizes.max() == 1:
        return np.zeros(count(policy.observation_space, observations))
    if masks is not None:
        scores = scores + actions.mask_bias(masks)
    if actions.binary:
        return -np.abs(scores).min(1)
    groups = [np.sort(group, axis=1) for group in actions.groups(scores) if group.shape[1] > 1]
    return np.max([group[:, -2] - group[:, -1] for group in groups], axis=0)


class Ensemble:
    """Small regressors on random features, each fitted to the labels under its own noise and from its own prior.

    They part ways where labels are scarce, and stray from the policy where the labels are hard to fit. One linear
    solve fits them all, so the learner is neither copied nor fitted again.
    """

    def __init__(self, examples: Examples) -> None:
        rng, actions = np.random.default_rng(0), Actions(examples.action_space)
        self._actions, self._projection = actions, RandomProjection(examples)
        points = self._projection.of(examples)
        self._weights = rng.standard_normal((points.shape[1], _UNITS), np.float32)
        self._bias = rng.standard_normal(_UNITS, np.float32) / 2
        inputs, targets = self._expand(points).astype(float), actions.to_scores(examples.actions()).astype(float)
        self._scale = np.ones(targets.shape[1])
        if actions.in_box.any():
            np.divide(1, targets.std(0), out=self._scale, where=np.ptp(targets, axis=0) > 0)
        targets *= self._scale
        inverse = np.linalg.inv(inputs.T @ inputs + _RIDGE * np.eye(inputs.shape[1]))
        self._consensus = inverse @ (inputs.T @ targets)
        noise = np.sqrt(np.square(inputs @ self._consensus - targets).sum() / len(targets) + 1e-4)
        pulls = inputs.T @ rng.standard_normal((len(inputs), _MEMBERS))
        pulls += np.sqrt(_RIDGE) * rng.standard_normal(pulls.shape)
        self._dissent = inverse @ pulls * noise / np.sqrt(_MEMBERS)  # each member's weights, less the consensus

    def _expand(self, points: np.ndarray) -> np.ndarray:
        units = np.maximum(points @ self._weights + self._bias, 0) * (8 / _UNITS) ** 0.5
        return np.hstack([points, units, np.ones((len(points), 1), np.float32)])

    def __call__(self, observations: Batch, chosen: np.ndarray, masks: Flags | None) -> np.ndarray:
        """The members' mean squared distance from the chosen actions."""
        inputs = self._expand(self._projection(observations))
        apart = inputs @ self._consensus - self._actions.to_scores(chosen) * self._scale
        if masks is not None:  # the members know no masks, and a forbidden choice is no rival
            apart[self._actions.mask_bias(masks) != 0] = 0
        return np.square(apart).sum(1) + np.square(inputs @ self._dissent).sum(1)
