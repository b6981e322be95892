"""The DAgger wrapper for a Gymnasium vector env."""

import copy
from typing import Any

import gymnasium as gym
from gymnasium.vector.utils import batch_space

from imitation_envs.adapters.base import EnvAdapter, Options, Seed
from imitation_envs.adapters.views import ViewArgument
from imitation_envs.data.dataset import Dataset
from imitation_envs.spaces.types import Batch
from imitation_envs.wrappers.arguments import adapter_for
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.labeller import Labeller
from imitation_envs.wrappers.mixin import DAggerMixin

type VectorStep = tuple[Batch, Any, Any, Any, dict[str, Any]]


class VectorDAggerWrapper(DAggerMixin, gym.vector.VectorWrapper):
    """`DAggerWrapper` for a Gymnasium vector env: native, sync or async, in any autoreset mode.

    It also takes a `gym.Env` that plays a batch, as Isaac Lab's and ManiSkill's do. The other arguments are those
    of `DAggerWrapper`: `help(DAggerWrapper)` explains them.
    """

    def __init__(
        self,
        env: gym.vector.VectorEnv | gym.Env,
        expert: object = None,
        *,
        beta: float | None = None,
        query: StepHook | None = None,
        dataset: Dataset | None = None,
        learner_obs: ViewArgument = None,
        expert_obs: ViewArgument = None,
    ) -> None:
        self._adapter = adapter_for("vector", env, learner_obs, expert_obs)
        self._attach(self._adapter, expert, beta, query, dataset)
        # Gymnasium insists on a VectorEnv here, though all that it does is to keep it.
        gym.vector.VectorWrapper.__init__(self, gym.vector.VectorEnv())
        self.env = env  # type: ignore[assignment]
        set_batch_spaces(self, self._adapter)

    @property
    def num_envs(self) -> int:  # type: ignore[override]
        """The number of sub-envs."""
        return self._adapter.num_envs

    def reset(self, *, seed: Seed = None, options: Options = None) -> tuple[Batch, dict[str, Any]]:
        """Begin new episodes: in every sub-env, or in those of `options["reset_mask"]`."""
        return reset_batch(self.labeller, seed, options)

    def step(self, actions: Batch) -> VectorStep:
        """Label the present observations, play your actions or the expert's, and store the step.

        `info` gains `expert_action` (the labels), `executed_action`, `expert_acted` and `expert_queried`. As
        usual, `info["_expert_action"]` and the like say which sub-envs have a value.
        """
        return step_batch(self.labeller, actions)


def set_batch_spaces(wrapper: Any, adapter: EnvAdapter) -> None:
    """Give a wrapper of a batch the spaces of the learner's view, and the single ones that its env may lack."""
    if adapter.views[0] is not None:
        wrapper.observation_space = batch_space(adapter.observation_space, adapter.num_envs)
    if adapter.views[0] is not None or isinstance(adapter.env, gym.Env):
        wrapper.single_observation_space = copy.deepcopy(adapter.observation_space)
    if isinstance(adapter.env, gym.Env):
        wrapper.single_action_space = adapter.action_space


def reset_batch(labeller: Labeller, seed: Seed, options: Options) -> tuple[Batch, dict[str, Any]]:
    """`VectorDAggerWrapper.reset`, which `DAggerWrapper` uses too."""
    adapter: Any = labeller.adapter
    labeller.cut(adapter.resets(options))
    return adapter.reset(seed, options)


def step_batch(labeller: Labeller, actions: Any) -> VectorStep:
    """`VectorDAggerWrapper.step`, which `DAggerWrapper` uses too."""
    adapter: Any = labeller.adapter
    adapter.check_running()
    step = labeller.label(adapter.read_actions(actions))
    obs, reward, terminated, truncated, info = labeller.play(step, adapter.step, step.executed_action)
    added = {
        "expert_action": adapter.actions.unpack(step.expert_action.copy()),
        "_expert_action": step.labelled.copy(),
        "executed_action": adapter.actions.unpack(step.executed_action.copy()),
        "_executed_action": step.live.copy(),
        "expert_acted": step.expert_acted.copy(),
        "_expert_acted": step.live.copy(),
        "expert_queried": step.expert_queried.copy(),
        "_expert_queried": step.live.copy(),
    }
    return obs, reward, terminated, truncated, {**info, **adapter.to_env(added)}
