"""Keeping an SB3 actor near one that has played well, whatever its loss and its learning rate."""

import contextlib
import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from torch import nn

from imitation_envs.learning.sb3.actor import Actor

_EPISODES = 5  # in a trial, at least
_AS_GOOD, _WORSE = 0.5, 2.0  # a trial's loss against the first, in standard errors
_LONGEST = 2000  # steps, after which an episode counts as finished


def hidden_layers(actor: Actor) -> nn.Module:
    """The part of the head before its last linear layer."""
    return actor.head[: list(actor.head).index(actor.linears[-1])]


class Trials(BaseCallback):
    """Splits play into trials, each of the same number of episodes from every env, so that short ones do not win."""

    def __init__(self, num_envs: int) -> None:
        super().__init__()
        self.finished: list[np.ndarray] = []  # each trial's returns
        self._each = math.ceil(_EPISODES / num_envs)
        self._episodes: list[list[float]] = [[] for _ in range(num_envs)]
        self._returns, self._steps = np.zeros(num_envs), np.zeros(num_envs, int)

    def _on_step(self) -> bool:
        normalize = self.model.get_vec_normalize_env()
        self._returns += normalize.get_original_reward() if normalize else self.locals["rewards"]
        self._steps += 1
        for slot in np.flatnonzero(self.locals["dones"] | (self._steps == _LONGEST)):
            self._episodes[slot].append(self._returns[slot])
            self._returns[slot] = self._steps[slot] = 0
            if all(len(returns) >= self._each for returns in self._episodes):
                self.finished.append(np.ravel([returns[: self._each] for returns in self._episodes]))
                self._episodes = [[] for _ in self._episodes]
        return True


class AnchorPenalty:
    """Pulls the actor's outputs towards those of an anchor, which is at first the clone.

    The pull is added to the gradient of the model's own loss, and at a distance of `slack` it is as strong. After
    a trial that went as well as the first, the anchor moves up to the actor; after a clearly worse one, halfway back
    to the clone. So an error of the critic cannot lead the actor far.
    """

    def __init__(self, policy: Any, actor: Actor, slack: torch.Tensor, trials: Trials) -> None:
        last, log_std = actor.linears[-1], getattr(getattr(policy, "actor", None), "log_std", None)
        self._extractor, self._slack, self._trials = actor.extractor, slack, trials
        self._heads: list[nn.Module] = [last, log_std] if isinstance(log_std, nn.Linear) else [last]
        trunk = nn.Sequential(actor.extractor, hidden_layers(actor))
        self._live = nn.ModuleList([trunk, *self._heads])
        self._clone = copy.deepcopy(self._live).eval().requires_grad_(False)
        self._anchor = copy.deepcopy(self._clone)
        self._centred = hasattr(policy, "q_net")  # what DQN's outputs share is the state's value, which is left free
        self._judged = 1

    @contextlib.contextmanager
    def attached(self) -> Iterator[None]:
        with contextlib.ExitStack() as hooks:
            hooks.enter_context(self._extractor.register_forward_hook(self._look))
            for head in self._heads:
                hooks.enter_context(head.register_forward_hook(self._pull))
            yield

    def _look(self, extractor: nn.Module, inputs: Any, features: torch.Tensor) -> None:
        if torch.is_grad_enabled():
            self._move_anchor()
            self._hidden = self._anchor[0](*inputs)

    def _pull(self, head: nn.Module, inputs: Any, outputs: torch.Tensor) -> None:
        if outputs.requires_grad:
            apart = outputs.detach() - self._anchor[1 + self._heads.index(head)](self._hidden)
            slack = self._slack if self._trials.finished else self._slack / 10  # the first trial measures the clone
            apart = (apart - apart.mean(1, keepdim=True) if self._centred else apart) / slack
            outputs.register_hook(lambda gradient: gradient + apart * gradient.square().mean().sqrt())

    def _move_anchor(self) -> None:
        trials = self._trials.finished
        if len(trials) > self._judged:
            self._judged = len(trials)
            first, latest = trials[0], trials[-1]
            loss = first.mean() - latest.mean()
            error = math.sqrt((first.var(ddof=1) + latest.var(ddof=1)) / len(first))
            if loss <= _AS_GOOD * error:
                self._shift(self._live, 1.0)
            elif loss > _WORSE * error:
                self._shift(self._clone, 0.5)

    def _shift(self, goal: nn.Module, share: float) -> None:
        for ours, theirs in zip(self._anchor.state_dict().values(), goal.state_dict().values()):
            if ours.is_floating_point():
                ours.lerp_(theirs, share)
