"""The DAgger wrapper for a Gymnasium env."""

import copy
from typing import Any

import gymnasium as gym

from imitation_envs.adapters.vector import VectorAdapter
from imitation_envs.adapters.views import ViewArgument
from imitation_envs.data.dataset import Dataset
from imitation_envs.spaces.types import Action, Observation
from imitation_envs.wrappers.arguments import adapter_for, record, restore
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.mixin import DAggerMixin
from imitation_envs.wrappers.vector import reset_batch, set_batch_spaces, step_batch


class DAggerWrapper(DAggerMixin, gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Labels the observation that each action was chosen from, and stores it in `dataset`.

    Action masks are taken from the env's `action_masks()` or `info["action_mask"]`. An env that gives tensors is
    given tensors, and so is its expert.

    Args:
        env: any Gymnasium env. One that plays a batch, as Isaac Lab's do, is stepped as by `VectorDAggerWrapper`.
        expert: a function of one observation, a fitted model, `batched(fn)`, `privileged(fn)` or an `Expert`.
            By default, the env's own oracle. With a `dataset`, none is needed until a label is asked for.
        beta: the probability that the expert's action is executed in place of yours; by default, never. It is
            also `learn`'s default. Leave it out under a running RL algorithm, which would take the outcome for
            that of its own action.
        query: a rule for when to ask the expert. By default it is asked at every step.
        dataset: labels to add to. They are converted to these views; in a copy, if they are another wrapper's.
        learner_obs: what the learner sees: a key of a `Dict` observation, a list of keys, a function of one
            observation, or `batched(fn)`. The wrapper returns this view, and the dataset and the policy have it.
        expert_obs: what the expert sees, in the same forms. By default each side sees the whole observation.
    """

    def __init__(
        self,
        env: gym.Env,
        expert: object = None,
        *,
        beta: float | None = None,
        query: StepHook | None = None,
        dataset: Dataset | None = None,
        learner_obs: ViewArgument = None,
        expert_obs: ViewArgument = None,
    ) -> None:
        expert, query, learner_obs, expert_obs = map(restore, (expert, query, learner_obs, expert_obs))
        views = {"learner_obs": learner_obs, "expert_obs": expert_obs}
        adapter = self._adapter = adapter_for("single", env, **views)
        self._attach(adapter, expert, beta, query, dataset)
        recorded = {name: record(view) for name, view in views.items() if view is not None}
        gym.utils.RecordConstructorArgs.__init__(
            self, expert=record(expert), beta=beta, query=record(query), **recorded
        )
        gym.Wrapper.__init__(self, env)
        self._is_batch = isinstance(adapter, VectorAdapter)
        if self._is_batch:
            self.num_envs = adapter.num_envs
            set_batch_spaces(self, adapter)
        elif learner_obs is not None:
            self.observation_space = copy.deepcopy(adapter.observation_space)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Begin a new episode. One that is under way is kept, as cut short."""
        if self._is_batch:
            return reset_batch(self.labeller, seed, options)
        self.labeller.cut(self._adapter.everyone)
        return self._adapter.reset(seed, options)

    def step(self, action: Action) -> tuple[Observation, Any, Any, Any, dict[str, Any]]:
        """Label the present observation, play your action or the expert's, and store the step.

        `info` gains `expert_action` (the label), `executed_action`, `expert_acted` and `expert_queried`.
        """
        if self._is_batch:
            return step_batch(self.labeller, action)
        adapter = self._adapter
        if adapter.live is adapter.nobody:
            raise gym.error.ResetNeeded("no episode is under way: call reset() before step()")
        step = self.labeller.label(adapter.read_action(action))
        expert_acted = step.expert_acted.item()
        if expert_acted or adapter.uses_tensors:
            action = adapter.action_of(step.executed_action)
        obs, reward, terminated, truncated, info = self.labeller.play(step, adapter.play, action)
        info = {
            **info,
            "expert_action": adapter.action_of(step.expert_action),
            "executed_action": adapter.action_of(step.executed_action),
            "expert_acted": expert_acted,
            "expert_queried": step.expert_queried.item(),
        }
        return obs, reward, terminated, truncated, info
