"""Keeping an SB3 actor near one that has played well, whatever its loss and its learning rate."""

import contextlib
import copy
import math
from collections.abc import Iterator

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from torch import Tensor, nn

from imitation_envs.learning.sb3.actor import Actor, AnyModel
from imitation_envs.learning.sb3.noise import log_std_of

_EPISODES = 5  # in a trial, at least
_AS_GOOD, _WORSE = 0.5, 2.0  # a trial's loss against the first, in standard errors
_LONGEST = 2000  # steps, after which an episode counts as finished


class Trials(BaseCallback):
    """Splits play into trials, each of the same number of episodes from every env, so that short ones do not win."""

    def __init__(self, num_envs: int) -> None:
        super().__init__()
        self.finished: list[np.ndarray] = []  # each trial's returns
        self._episodes_each = math.ceil(_EPISODES / num_envs)
        self._episodes: list[list[float]] = [[] for _ in range(num_envs)]
        self._returns, self._steps = np.zeros(num_envs), np.zeros(num_envs, int)

    def _on_step(self) -> bool:
        vec_normalize = self.model.get_vec_normalize_env()
        self._returns += vec_normalize.get_original_reward() if vec_normalize else self.locals["rewards"]
        self._steps += 1
        for env_index in np.flatnonzero(self.locals["dones"] | (self._steps == _LONGEST)):
            self._episodes[env_index].append(self._returns[env_index])
            self._returns[env_index] = self._steps[env_index] = 0
            if all(len(returns) >= self._episodes_each for returns in self._episodes):
                self.finished.append(np.ravel([returns[: self._episodes_each] for returns in self._episodes]))
                self._episodes = [[] for _ in self._episodes]
        return True


class AnchorPenalty:
    """Pulls the actor's outputs towards those of an anchor, which is at first the clone.

    The pull is added to the gradient of the model's own loss, and at a distance of `slack` it is as strong. After
    a trial that went as well as the first, the anchor moves up to the actor; after a clearly worse one, halfway back
    to the clone. So an error of the critic cannot lead the actor far.
    """

    def __init__(self, model: AnyModel, actor: Actor, slack: np.ndarray, trials: Trials) -> None:
        last, log_std = actor.last_linear, log_std_of(model)
        self._extractor, self._trials = actor.extractor, trials
        self._slack = last.weight.new_tensor(slack)
        self._heads: list[nn.Module] = [last, log_std] if isinstance(log_std, nn.Linear) else [last]
        trunk = nn.Sequential(actor.extractor, actor.hidden_layers)
        self._live = nn.ModuleList([trunk, *self._heads])
        self._clone = copy.deepcopy(self._live).eval().requires_grad_(False)
        self._anchor = copy.deepcopy(self._clone)
        # What the outputs of DQN and QRDQN share over the actions is the state's value, which is left free.
        self._valued_actions = int(model.action_space.n) if hasattr(model, "exploration_rate") else None
        self._trials_judged = 1

    @contextlib.contextmanager
    def attached(self) -> Iterator[None]:
        """The pull acts within it. The hooks are plain functions, so that a callback can still copy the actor."""
        with contextlib.ExitStack() as hooks:
            hooks.enter_context(self._extractor.register_forward_hook(lambda *call: self._run_anchor(*call)))
            for head in self._heads:
                hooks.enter_context(head.register_forward_hook(lambda *call: self._pull(*call)))
            yield

    def _run_anchor(self, extractor: nn.Module, inputs: tuple[Tensor, ...], features: Tensor) -> None:
        if torch.is_grad_enabled():
            self._move_anchor()
            self._anchor_hidden = self._anchor[0](*inputs)

    def _pull(self, head: nn.Module, inputs: tuple[Tensor, ...], outputs: Tensor) -> None:
        if not outputs.requires_grad:
            return
        anchor_head = self._anchor[1 + self._heads.index(head)]
        distance = outputs.detach() - anchor_head(self._anchor_hidden)
        if self._valued_actions:
            by_action = distance.unflatten(1, (-1, self._valued_actions))
            distance = (by_action - by_action.mean(2, keepdim=True)).flatten(1)
        slack = self._slack if self._trials.finished else self._slack / 10  # the first trial measures the clone
        pull = distance / slack
        outputs.register_hook(lambda gradient: gradient + pull * gradient.square().mean().sqrt())

    def _move_anchor(self) -> None:
        trials = self._trials.finished
        if len(trials) <= self._trials_judged:
            return
        self._trials_judged = len(trials)
        first, latest = trials[0], trials[-1]
        loss = first.mean() - latest.mean()
        standard_error = math.sqrt((first.var(ddof=1) + latest.var(ddof=1)) / len(first))
        if loss <= _AS_GOOD * standard_error:
            self._shift_anchor(self._live, 1.0)
        elif loss > _WORSE * standard_error:
            self._shift_anchor(self._clone, 0.5)

    def _shift_anchor(self, goal: nn.Module, share: float) -> None:
        for ours, theirs in zip(self._anchor.state_dict().values(), goal.state_dict().values()):
            if ours.is_floating_point():
                ours.lerp_(theirs, share)
