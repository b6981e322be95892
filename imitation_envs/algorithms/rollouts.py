"""Labels from cost-to-go: try each action from a saved state, play on, and keep the one that did best."""

import itertools
import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from imitation_envs.algorithms.snapshots import Branch, Snapshots, snapshots_for
from imitation_envs.common.checks import check_count, check_share
from imitation_envs.data.recorder import Step
from imitation_envs.learning.composites import MixturePolicy
from imitation_envs.learning.policy import Policy
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import take
from imitation_envs.training.trainer import Trainer
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.labeller import Labeller

HORIZON, DISCOUNT = 50, 0.97  # of a roll-out, unless the user says
_GRID = 5  # points along each side of a Box, unless the user says
_MOST_CANDIDATES = 256
_STAKES = 30  # a label's weight, above 1, if the other candidates would lose the whole return
# Gains below these shares of the return are ties. A regressor averages its labels, so a far-off action that gains
# next to nothing would only drag it off course.
_TIE, _TIE_IN_A_BOX = 1e-9, 0.03


class Rollouts(StepHook):
    """Replaces each of the expert's labels by the best action, weighted by what is at stake.

    After its first action, a roll-out is played by the expert with probability `expert_share(policy)`, and else
    by the latest policy. That is drawn once, or with `redraw` at every step. The candidates in one state share
    all their random numbers, those of the env included.
    """

    def __init__(
        self,
        loop: Trainer,
        candidates: Any,
        horizon: int,
        discount: float,
        expert_share: Callable[[Policy], float],
        redraw: bool = False,
    ) -> None:
        super().__init__()
        self.horizon = check_count("rollout_horizon", horizon)
        self.discount = check_share("discount", discount)
        self.candidates = _candidates(loop.adapter.actions, candidates)
        self.exhaustive = candidates is None and not loop.adapter.actions.continuous
        self.expert_share, self.redraw = expert_share, redraw
        if loop.labeller.expert_adapter.may_abstain:
            raise ValueError("roll-outs need an expert that always answers, so the query cannot be Intervention()")
        snapshots_for(loop.labeller.expert_adapter).verify()
        self._snapshots: Snapshots | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_snapshots": None}  # they are tied to an env

    def prepare(self, loop: Trainer) -> None:
        policy = loop.policy
        members, weights = (policy.members, policy.weights) if isinstance(policy, MixturePolicy) else ([policy], [1])
        share = self.expert_share(policy) if policy else 1
        self.players: list[Any] = members if share < 1 else []  # player 0 is the expert, and these follow
        self.edges = np.cumsum([share, *np.multiply(weights, 1 - share)])[: len(self.players)]

    def after(self, step: Step, labeller: Labeller) -> None:
        slots = step.expert_queried.nonzero()[0]
        if not len(slots):
            return
        advised = step.expert_action[slots, None]
        tried = np.repeat(self.candidates[None], len(slots), 0)
        tried = tried if self.exhaustive else np.concatenate([advised, tried], 1)
        returns = self._returns(step, labeller, slots, tried)
        best, stakes = _reduce(returns, tried, advised, labeller.adapter.actions)
        step.expert_action, step.weight = step.expert_action.copy(), step.weight.copy()
        step.expert_action[slots] = best
        step.weight[slots] = 1 + _STAKES * stakes  # so the expert is still imitated where nothing is at stake

    def _returns(self, step: Step, labeller: Labeller, slots: np.ndarray, tried: np.ndarray) -> np.ndarray:
        """The discounted return of each tried action in each slot."""
        if self._snapshots is None or self._snapshots.expert_adapter is not labeller.expert_adapter:
            self._snapshots = snapshots_for(labeller.expert_adapter)
        states, count, *shape = tried.shape
        returns = np.zeros(states * count)
        seed = labeller.adapter.rng.integers(2**63)
        for saved in self._snapshots.branches(slots, count):
            with saved as branch:
                rng = np.random.default_rng(seed)
                branch.step(tried.reshape(-1, *shape)[branch.trials], returns, 1)
                players: Any = np.zeros(states, int)
                for depth in range(1, self.horizon):
                    if branch.trials.max(initial=-1) < 0:
                        break
                    if self.players and (self.redraw or depth == 1):
                        players = self.edges.searchsorted(rng.random(states), "right")
                    playing = np.where(branch.trials < 0, -1, players[branch.trials // count])
                    step.rollout_queries += int(np.count_nonzero(playing == 0))
                    branch.step(self._decide(branch, playing), returns, self.discount**depth)
        return returns.reshape(states, count)

    def _decide(self, branch: Branch, playing: np.ndarray) -> np.ndarray:
        actions = self.candidates[:1].repeat(len(playing), 0)
        branch.ask(playing == 0, actions)
        for number, policy in enumerate(self.players, 1):
            if np.count_nonzero(where := playing == number):
                actions[where] = policy.act(take(branch.observations(), where))
        return actions


def _reduce(
    returns: np.ndarray, tried: np.ndarray, advised: np.ndarray, actions: Actions
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's best action, ties going to the one closest to the expert's; and the share that others lose."""
    sizes = abs(returns).max(1, keepdims=True)
    regrets = (returns.max(1, keepdims=True) - returns) / np.where(sizes, sizes, 1)
    tied = regrets <= (_TIE_IN_A_BOX if actions.continuous else _TIE)
    apart = abs(tried.astype(float) - advised).reshape(*returns.shape, -1)
    distances = (apart if actions.continuous else apart > 0).sum(2)
    best = np.where(tied, distances, np.inf).argmin(1)
    return tried[np.arange(len(tried)), best], regrets.mean(1)


def _candidates(actions: Actions, given: Any) -> np.ndarray:
    """The actions to try: those listed, else every one of a discrete space, else a grid over a Box."""
    mend = "pass candidates=, a list of the actions to try"
    if given is not None and not (actions.continuous and isinstance(given, numbers.Number)):
        if not isinstance(given, list | tuple | range | np.ndarray) or not len(given):
            raise ValueError(f"candidates must be a list of actions, or for a Box a number of points, not {given!r}")
        return actions.check_many(given, len(given), "candidates has")
    if not np.isfinite([actions.low, actions.high]).all():
        raise ValueError(f"{actions.space} is unbounded, so no grid covers it: {mend}")
    points = check_count("candidates", _GRID if given is None else given, 2)
    sizes = [points] * actions.width if actions.continuous else actions.sizes.tolist()
    if math.prod(sizes) > _MOST_CANDIDATES:
        raise ValueError(
            f"roll-outs would try {math.prod(sizes):,} actions of {actions.space} in every state, "
            f"and the limit is {_MOST_CANDIDATES}: {mend}"
        )
    return actions.from_values(np.array(list(itertools.product(*map(np.linspace, actions.low, actions.high, sizes)))))
