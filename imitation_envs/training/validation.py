"""Scoring each round's policy on the same episodes, and keeping the best."""

import math
from typing import Any

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.subenvs import observation_scalers
from imitation_envs.common.checks import check_count
from imitation_envs.evaluation import play
from imitation_envs.learning.policy import Policy
from imitation_envs.spaces.compatibility import check_spaces

_FEWEST, _MOST, _MOST_NATIVE = 3, 20, 200  # episodes, when the user names no number
_ENDLESS = 2000  # steps, after which an episode with no time limit is cut


class Validation:
    """Plays on `eval_env`, else on a twin of one of our games, else on the training env itself.

    No other env can be copied safely. Playing on the training env cuts its episode short, so there a policy
    waits until an episode has been finished, or rounds shorter than an episode would never see its end.
    """

    def __init__(self, training: EnvAdapter, eval_env: Any, episodes: Any) -> None:
        self.episodes = episodes if episodes in (None, "all") else check_count("eval_episodes", episodes, 0)
        self._adapter = training if eval_env is None else adapt_env(eval_env)
        if eval_env is not None:
            check_spaces("eval_env", self._adapter, training)
            for ours, theirs in zip(observation_scalers(training.env), observation_scalers(eval_env)):
                theirs.obs_rms, theirs.update_running_mean = ours.obs_rms, False
        twin = self._adapter.twin(1)
        self._native = twin is not None
        self._adapter = twin or self._adapter
        self.shares_env = not self._native and self._adapter.env.unwrapped is training.env.unwrapped
        self.waiting: list[tuple[Policy, dict[str, Any]]] = []  # with their records in the history
        self.best: Policy | None = None
        self.best_return = -math.inf

    def score(self, seed: int, episodes_a_round: float, steps_per_round: int) -> None:
        """Play each waiting policy. By default that takes about as many steps as collecting a round did."""
        if self.episodes is None:
            fewest, most = (2 * _FEWEST, _MOST_NATIVE) if self._native else (_FEWEST, _MOST)
            self.episodes = min(max(fewest, math.ceil(episodes_a_round)), most)
        max_steps = self._adapter.metadata["max_steps"] or max(_ENDLESS, steps_per_round)
        while self.waiting:
            policy, record = self.waiting[0]
            result = play(policy, self._adapter, self.episodes, seed, max_steps)
            record["mean_return"] = result.mean_return
            record.update({name: value for name, value in result.metrics.items() if name not in record})
            if result.mean_return >= self.best_return:
                self.best, self.best_return = policy, result.mean_return
            del self.waiting[0]
