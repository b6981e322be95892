"""The DAgger wrapper for an SB3 `VecEnv`."""

import copy
from collections.abc import Sequence
from typing import Any

from imitation_envs.common.lazy import require

require("stable_baselines3", "sb3")

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from imitation_envs.adapters.views import ViewArgument
from imitation_envs.data.dataset import Dataset
from imitation_envs.wrappers.arguments import adapter_for
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.mixin import DAggerMixin


class SB3DAggerWrapper(DAggerMixin, VecEnvWrapper):
    """`DAggerWrapper` for an SB3 `VecEnv`. `help(DAggerWrapper)` explains the arguments.

    Under `VecNormalize`, the expert and the dataset get raw observations. With `learner_obs`, this wrapper returns
    that view of raw observations too: to normalise the view, put a `VecNormalize` outside.
    """

    def __init__(
        self,
        venv: VecEnv,
        expert: object = None,
        *,
        beta: float | None = None,
        query: StepHook | None = None,
        dataset: Dataset | None = None,
        learner_obs: ViewArgument = None,
        expert_obs: ViewArgument = None,
    ) -> None:
        adapter = self._adapter = adapter_for("sb3", venv, learner_obs, expert_obs)
        self._attach(adapter, expert, beta, query, dataset)
        VecEnvWrapper.__init__(self, venv)
        self._next_seed: int | None = None
        if learner_obs is not None:
            self.observation_space = copy.deepcopy(adapter.observation_space)
            if adapter.vec_normalize is not None:
                self.venv = _Screen(venv)  # type: ignore[assignment]

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the next reset, and with it the draws that `beta` makes."""
        seeds = self.venv.seed(seed)
        self._next_seed = seeds[0]
        return seeds

    def reset(self) -> VecEnvObs:
        """Begin new episodes. Those that are under way are kept, as cut short."""
        seed, self._next_seed = self._next_seed, None
        self.labeller.cut(self._adapter.everyone)
        return self._adapter.reset(seed)

    def step_async(self, actions: np.ndarray) -> None:
        """Label the present observations, and start to play your actions or the expert's."""
        self._step = self.labeller.label(self._adapter.read_actions(actions))
        self.venv.step_async(self._adapter.actions_of(self._step.executed_action))

    def step_wait(self) -> VecEnvStepReturn:
        """Store the step. Each info gains `expert_action`, `executed_action`, `expert_acted` and `expert_queried`."""
        step, adapter = self._step, self._adapter
        obs, rewards, dones, infos = self.labeller.play(step, adapter.wait)
        labels, executed = adapter.actions_of(step.expert_action), adapter.actions_of(step.executed_action)
        rows = zip(infos, labels, executed, step.expert_acted.tolist(), step.expert_queried.tolist())
        infos = [
            {**info, "expert_action": label, "executed_action": played, "expert_acted": acted, "expert_queried": asked}
            for info, label, played, acted, asked in rows
        ]
        return obs, rewards, dones, infos


class _Screen:
    """Passes everything on to a `VecEnv`, but ends SB3's search through wrappers.

    A model would otherwise find the `VecNormalize` behind it, and apply its statistics to the learner's view.
    """

    def __init__(self, venv: VecEnv) -> None:
        self.venv = venv

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "venv"), name)
