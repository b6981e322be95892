"""Labels from cost-to-go: try each action from a saved state, play on, and keep the one that did best."""

import itertools
import math
import numbers
from collections.abc import Sequence

import numpy as np

from imitation_envs.algorithms.branches import Branch
from imitation_envs.algorithms.snapshots import Snapshots, snapshots_for
from imitation_envs.common.checks import check_count, check_share
from imitation_envs.data.finite import made_finite
from imitation_envs.data.step import Step
from imitation_envs.learning.composites import MixturePolicy
from imitation_envs.learning.player import copy_rows, has_memory, with_explicit_state
from imitation_envs.learning.policy import Policy, State
from imitation_envs.runner import play
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.flags import all_set, any_set, count_set
from imitation_envs.spaces.types import Action, Flags
from imitation_envs.wrappers.hooks import Labelling, RoundStart, StepHook
from imitation_envs.wrappers.labeller import labeller_of
from imitation_envs.wrappers.mixin import DAggerMixin

type Candidates = Sequence[Action] | np.ndarray | int | None
"""The actions to try, or the number of grid points along each side of a Box."""

_HORIZON = 50  # steps of a roll-out, unless the user says
# Choices that differ by then are judged by these steps. What happens much later is mostly luck, which no learner can
# predict, and it would drown the difference.
_EARLY_HORIZON = 10
DISCOUNT = 0.97
_GRID = 5  # points along each side of a Box, unless the user says
_MOST_CANDIDATES = 256
_STAKES = 30  # a label's weight, above 1, if the other candidates would lose the whole return
# Gains below these shares of the return are ties. A regressor averages its labels, so a far-off action that gains
# next to nothing would only drag it off course.
_TIE = 1e-9
_TIE_IN_A_BOX = 0.03
_EXPERT, _NOBODY = 0, -1  # who plays a trial; the policies follow the expert


class Rollouts(StepHook):
    """Replaces each of the expert's labels by the best action, weighted by what is at stake.

    After its first action, a roll-out is played by the expert with probability `expert_share`, and else by the latest
    policy. That is drawn once, or with `redraw` at every step. The candidates in one state share all their random
    numbers, those of the env included.
    """

    def __init__(
        self, env: DAggerMixin, candidates: Candidates, horizon: int | None, discount: float, redraw: bool = False
    ) -> None:
        super().__init__()
        labeller = labeller_of(env)
        actions = labeller.adapter.actions
        self.keywords = {"candidates": candidates, "rollout_horizon": horizon, "discount": discount}
        self.expert_share = 1.0
        self._horizon = check_count("rollout_horizon", _HORIZON if horizon is None else horizon)
        self._early_horizon = _EARLY_HORIZON if horizon is None and not actions.in_box.any() else self._horizon
        self._discount = check_share("discount", discount)
        self._redraw = redraw
        self._candidates = _candidates(actions, candidates)
        self._is_exhaustive = candidates is None and not actions.in_box.any()
        if labeller.expert_adapter.may_abstain:
            raise ValueError("roll-outs need an expert that always answers, so the query cannot be Intervention()")
        snapshots_for(labeller.expert_adapter).verify()
        self._snapshots: Snapshots | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_snapshots": None}  # they are tied to an env

    def prepare(self, start: RoundStart) -> None:
        """Settle who may play the roll-outs. A mixture's members are drawn here, so that candidates share the draw."""
        policy, self._policies, weights = start.policy, [], np.ones(1)
        if isinstance(policy, MixturePolicy) and not has_memory(policy):
            self._policies, weights = policy.members, policy.weights
        elif policy:
            self._policies = [with_explicit_state(policy)]
        if self.expert_share == 1:
            self._policies = []
        self._edges = np.cumsum([self.expert_share, *(weights * (1 - self.expert_share))])[: len(self._policies)]

    def after(self, step: Step, labeller: Labelling) -> None:
        """Try the candidates wherever the expert has answered."""
        asked, actions = step.expert_queried.nonzero()[0], labeller.adapter.actions
        if not len(asked):
            return
        advised = step.expert_action[asked, None]
        tried = np.repeat(self._candidates[None], len(asked), 0)
        if not self._is_exhaustive:
            tried = np.concatenate([advised, tried], 1)
        if step.action_mask is not None:  # the expert's action stands in for each forbidden one
            masks = step.action_mask[asked].repeat(tried.shape[1], 0)
            forbidden = ~actions.allowed(tried.reshape(-1, *actions.shape), masks).reshape(tried.shape[:2])
            tried[forbidden] = advised[forbidden.nonzero()[0], 0]
        best, stakes = _choose(*self._returns(step, labeller, asked, tried), tried, advised, actions)
        step.expert_action, step.probabilities = step.expert_action.copy(), None
        step.expert_action[asked] = best
        step.weight = np.ones(len(step.live), np.float32) if step.weight is None else step.weight.copy()
        step.weight[asked] *= 1 + _STAKES * stakes  # so the expert is still imitated where nothing is at stake

    def _returns(
        self, step: Step, labeller: Labelling, asked: np.ndarray, tried: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The discounted return of each tried action in each asked sub-env: up to the early horizon, and in all."""
        if self._snapshots is None or self._snapshots.expert_adapter is not labeller.expert_adapter:
            self._snapshots = snapshots_for(labeller.expert_adapter)
        states, count = tried.shape[:2]
        returns, early_returns = np.zeros((2, states * count))
        memory = copy_rows(labeller.policy_state, asked.repeat(count)) if self._policies else ()
        seed = labeller.adapter.rng.integers(2**63)
        for saved in self._snapshots.branches(asked, count):
            with saved as branch:
                driver = _Driver(self, branch, tried, memory, np.random.default_rng(seed))
                for depth, (trials, rewards) in enumerate(play(branch, driver)):
                    returns[trials] += self._discount**depth * rewards
                    if depth < self._early_horizon:
                        early_returns[trials] = returns[trials]
                    if depth + 1 == self._horizon or not any_set(branch.trials >= 0):
                        break
                step.rollout_queries += driver.queries
        return early_returns.reshape(states, count), returns.reshape(states, count)


class _Driver:
    """Plays each trial's candidate, and then lets the expert or a policy go on. `memory` has a row for each trial."""

    def __init__(
        self, rollouts: Rollouts, branch: Branch, tried: np.ndarray, memory: State, rng: np.random.Generator
    ) -> None:
        self._rollouts, self._branch, self._tried, self._memory, self._rng = rollouts, branch, tried, memory, rng
        self._players = np.full(len(tried), _EXPERT)  # for each state
        self._turns: list[Flags] = []  # the sub-envs that the expert plays, and then those of each policy
        self._shared_out: np.ndarray | None = None  # the trials that they are for
        self._depth = 0
        self.queries = 0

    def __call__(self) -> np.ndarray:
        rollouts, branch = self._rollouts, self._branch
        states, count, *shape = self._tried.shape
        self._depth += 1
        if self._depth == 1:
            return self._tried.reshape(-1, *shape)[branch.trials]
        draws = bool(rollouts._policies) and (rollouts._redraw or self._depth == 2)
        if draws:
            self._players[:] = rollouts._edges.searchsorted(self._rng.random(states), "right")
        if draws or self._shared_out is not branch.trials:
            self._share_out(count)
        by_expert, *by_policies = self._turns
        actions = rollouts._candidates[:1].repeat(len(by_expert), 0)
        self.queries += count_set(by_expert)
        branch.ask(by_expert, actions)
        for policy, acts in zip(rollouts._policies, by_policies):
            self._let_act(policy, acts, actions)
        return actions

    def _share_out(self, count: int) -> None:
        """Settle whose turn it is in each sub-env. That holds until a trial ends, or the players are drawn anew."""
        trials = self._shared_out = self._branch.trials
        playing = np.where(trials < 0, _NOBODY, self._players[trials // count])
        self._turns = [playing == player for player in range(_EXPERT, 1 + len(self._rollouts._policies))]

    def _let_act(self, policy: Policy, acts: Flags, actions: np.ndarray) -> None:
        sees = self._branch.trials >= 0 if self._memory else acts  # a memory must see every step
        if not any_set(sees):
            return
        inputs = self._branch.inputs(self._rng)
        if not all_set(sees):
            inputs = inputs.take(sees)
        inputs.observations = made_finite(policy.observation_space, inputs.observations, policy.accepts_nan)
        if not self._memory:
            chosen, _ = policy.step(inputs, ())
            actions[acts] = policy.actions.pack(chosen)
            return
        trials = self._branch.trials[sees]
        chosen, memory = policy.step(inputs, tuple(part[trials] for part in self._memory))
        for part, new in zip(self._memory, memory):
            part[trials] = new
        actions[acts] = np.asarray(policy.actions.pack(chosen))[acts[sees]]


def _choose(
    early: np.ndarray, whole: np.ndarray, tried: np.ndarray, advised: np.ndarray, actions: Actions
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's best action, ties going to the one closest to the expert's; and the share that others lose.

    Early returns decide where they differ, but never for an action that does worse than the expert's in the end.
    """
    values = actions.to_values(tried.reshape(-1, *actions.shape)).reshape(*whole.shape, -1)
    apart = abs(values.astype(float) - actions.to_values(advised[:, 0])[:, None])
    distances = np.where(actions.in_box, apart, apart > 0).sum(2)
    experts_return = np.take_along_axis(whole, distances.argmin(1, keepdims=True), 1)

    returns = np.where(np.ptp(early, axis=1, keepdims=True) > 0, early, whole)
    sizes = abs(returns).max(1, keepdims=True)
    regrets = (returns.max(1, keepdims=True) - returns) / np.where(sizes, sizes, 1)
    tie = _TIE_IN_A_BOX if actions.in_box.any() else _TIE
    eligible = np.where(whole >= experts_return, regrets, np.inf)
    tied = eligible <= eligible.min(1, keepdims=True) + tie
    best = np.where(tied, distances, np.inf).argmin(1)
    return tried[np.arange(len(tried)), best], regrets.mean(1)


def _candidates(actions: Actions, given: Candidates) -> np.ndarray:
    """The packed actions to try: those listed, else every choice, with a grid over any Box."""
    mend = "pass candidates=, a list of the actions to try"
    if given is not None and not (actions.in_box.any() and isinstance(given, numbers.Number)):
        if not isinstance(given, list | tuple | range | np.ndarray) or not len(given):
            raise ValueError(f"candidates must be a list of actions, or for a Box a number of points, not {given!r}")
        return actions.check_many(given, len(given), "candidates has")
    if not np.isfinite([actions.low, actions.high]).all():
        raise ValueError(f"{actions.space} is unbounded, so no grid covers it: {mend}")
    points = check_count("candidates", _GRID if given is None else given, 2)
    sizes = np.where(actions.in_box, points, actions.sizes).tolist()
    if math.prod(sizes) > _MOST_CANDIDATES:
        raise ValueError(
            f"roll-outs would try {math.prod(sizes):,} actions of {actions.space} in every state, "
            f"and the limit is {_MOST_CANDIDATES}: {mend}"
        )
    sides = map(np.linspace, actions.low, actions.high, sizes)
    return actions.from_values(np.array(list(itertools.product(*sides))))
