"""Scoring each round's policy on the same episodes, and choosing the one to return."""

import math
import warnings
from typing import Any, Literal

import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.layers import AnyEnv, kind_of, layers
from imitation_envs.adapters.pausing import shows_a_view
from imitation_envs.evaluation import Evaluation, count_episodes, evaluate_on
from imitation_envs.learning.learner import Record
from imitation_envs.learning.policy import Policy
from imitation_envs.spaces.compatibility import check_spaces, layout

_EPISODES = range(3, 21)  # when the user names no number
_NATIVE_EPISODES = range(6, 201)
_ENDLESS = 2000  # steps, after which an episode with no time limit is cut
_PLAY_OFF = (10, 20)  # further episodes, in each stage of the choice between two finalists
_FRESH = 1_000_000  # added to the seed, for episodes that no round was validated on


class Validation:
    """Plays on `eval_env`, else on a twin of one of our games, else on the training env itself.

    No other env can be copied safely. Playing on the training env cuts its episode short, so there a policy may
    wait until an episode has been finished, or rounds shorter than an episode would never see its end.
    """

    def __init__(
        self, training: EnvAdapter, eval_env: AnyEnv | None, episodes: int | Literal["all"] | None, round_steps: int
    ) -> None:
        self.episodes = episodes
        self._training = training
        adapter = training if eval_env is None else _adapt_like(training, eval_env)
        if episodes == "all":
            count_episodes(adapter, episodes)  # before any label is paid for
        twin = adapter.twin(1)
        self._adapter = twin or adapter
        self._usual_episodes = _NATIVE_EPISODES if twin else _EPISODES
        self._max_steps = self._adapter.metadata["max_steps"] or max(_ENDLESS, round_steps)
        self.shares_env = twin is None and adapter.env.unwrapped is training.env.unwrapped
        self.waiting: list[tuple[Policy, Record]] = []  # with their records in the history
        self.best: Policy | None = None
        self.best_return = -math.inf
        self._starts: set[int] = set()
        self._is_settled = False  # release 0.1.0 has returned `best`, and no policy has been scored since

    def score(self, seed: int, episodes_a_round: float) -> None:
        """Play each waiting policy. By default that takes about as many steps as collecting a round did."""
        if self.episodes is None:
            self.episodes = min(max(self._usual_episodes[0], math.ceil(episodes_a_round)), self._usual_episodes[-1])
        while self.waiting:
            self._is_settled = False
            policy, record = self.waiting[0]
            result = self.play(policy, self.episodes, seed)
            record["mean_return"] = result.mean_return
            if result.rescored:  # the dataset's rewards are then in other units
                record["expert_return"] = math.nan
            record.update({name: value for name, value in result.metrics.items() if name not in record})
            if result.mean_return >= self.best_return:
                self.best, self.best_return = policy, result.mean_return
            self._check_starts(result.starts)
            del self.waiting[0]

    def choose(self, last: Policy, seed: int) -> Policy:
        """The best policy if it beats the last one on fresh episodes too, since the best of many was partly lucky."""
        if self.best is None or self.best is last or self.episodes == "all" or self._is_settled:
            return self.best or last
        leads = np.zeros(0)
        for episodes in _PLAY_OFF:
            earlier = self.play_fresh(self.best, episodes, seed + len(leads))
            later = self.play_fresh(last, episodes, seed + len(leads))
            leads = np.append(leads, earlier.returns - later.returns)
            if not leads.mean() > 0:
                return last
        return self.best if leads.mean() > leads.std(ddof=1) / math.sqrt(len(leads)) else last

    def play_fresh(self, policy: Policy, episodes: int, seed: int) -> Evaluation:
        """Play episodes that no round was validated on."""
        return self.play(policy, episodes, seed + _FRESH)

    def play(self, policy: Policy, episodes: int | Literal["all"], seed: int) -> Evaluation:
        """Play where validation does, and keep no score."""
        if self._adapter is not self._training:
            self._adapter.load_normalizer_state(self._training.normalizer_state())
        return evaluate_on(policy, self._adapter, episodes, seed, self._max_steps)

    def _check_starts(self, starts: int) -> None:
        if starts not in self._starts and len(self._starts) == 1:
            warnings.warn(
                "the env does not repeat an episode when reset with the same seed, so each round is validated on other "
                "episodes and their returns compare loosely. Make reset(seed=) fix the episode, or raise eval_episodes",
                stacklevel=2,
            )
        self._starts.add(starts)

    def state_dict(self) -> dict[str, Any]:
        """The policies that count, and what they are compared by."""
        waiting = [policy for policy, _ in self.waiting]
        return {"episodes": self.episodes, "best": self.best, "best_return": self.best_return, "waiting": waiting}

    def load_state_dict(self, state: dict[str, Any], history: list[Record]) -> None:
        """Undo `state_dict`. The waiting policies are those of the history's last rounds."""
        self.episodes, self.best, self.best_return = state["episodes"], state["best"], state["best_return"]
        self._is_settled = state.get("is_settled", False)
        self.waiting = list(zip(state["waiting"], history[len(history) - len(state["waiting"]) :]))


def _adapt_like(training: EnvAdapter, env: AnyEnv) -> EnvAdapter:
    """The env with the learner's view, which it may show already. A DAgger wrapper round it is left out."""
    if kind_of(env) is None:
        raise TypeError(f"eval_env must be an env, such as gym.make(...) returns, not {env!r}")
    if "labeller" in vars(env):
        env = layers(env)[1]
    adapter = adapt_env(env)
    if layout(adapter.raw_space) == layout(training.raw_space) and not shows_a_view(env):
        adapter.copy_views(training)
    check_spaces("eval_env", adapter, training)
    return adapter
