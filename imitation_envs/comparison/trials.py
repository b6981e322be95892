"""One run of a comparison: making its env and learner, training, and testing."""

import contextlib
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from imitation_envs import wrappers
from imitation_envs.adapters.layers import AnyEnv, kind_of
from imitation_envs.comparison.report import Record, Records
from imitation_envs.evaluation import evaluate
from imitation_envs.experts.base import AnyExpert
from imitation_envs.learning.kinds import LearnerLike
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.run import Run
from imitation_envs.training.checkpoint.identity import describe_env
from imitation_envs.training.checkpoint.identity.description import NO_SOURCE, all_entries, describe
from imitation_envs.training.workers.serialization import dumps
from imitation_envs.wrappers.mixin import DAggerMixin

_WRAPPERS = {"single": "DAggerWrapper", "vector": "VectorDAggerWrapper", "sb3": "SB3DAggerWrapper"}
_TEST_SEED = 2**31  # above the seeds of training and validation


@dataclass
class Trials:
    """All that the runs of a comparison share. The arguments are those of `compare`."""

    make_env: Callable[[], AnyEnv]
    expert: AnyExpert | None
    make_learner: Callable[[AnyEnv], LearnerLike]
    algorithms: dict[str, Callable[..., Run]]
    episodes: int
    curves: bool
    options: dict[str, Any]
    recorded_labels: int = 0  # that each run starts with

    def wrapped_env(self) -> Any:
        """A new env in the DAgger wrapper of its kind."""
        env = self.make_env()
        if isinstance(env, DAggerMixin):
            if self.expert is not None:
                raise ValueError("make_env returns a DAgger wrapper, which has its expert: leave out expert=")
            return env
        kind = kind_of(env)
        if kind is None:
            raise TypeError(f"make_env must return a Gymnasium env, a vector env or an SB3 VecEnv, not {env!r}")
        return getattr(wrappers, _WRAPPERS[kind])(env, self.expert)

    def identity(self, env: Any) -> list[object]:
        """What the results on such an env depend on, besides the algorithm and the seed, as plain values."""
        labeller, options = env.labeller, dict(self.options)
        expert = labeller.expert_adapter.expert  # an oracle, without the env that it was made for
        envs = [labeller.adapter.env, options.pop("eval_env", None)]
        settings = [labeller.adapter.num_envs, labeller.given_beta, self.episodes, self.curves, options]
        recordings = [env.dataset.observations, env.dataset.expert_actions] if len(env.dataset) else []
        return [
            [all_entries(describe_env(one)) for one in envs if one is not None],
            all_entries(describe({"learner": self.make_learner(env), "query": labeller.query})),
            [identity_of(part) for part in (expert, labeller.adapter.views, settings, recordings)],
        ]

    def run(self, algorithm: str | None, seed: int) -> Records:
        """A run's history with its tests; or, with no algorithm, the expert's test."""
        with contextlib.closing(self.wrapped_env()) as env:
            if algorithm is None:
                return [{"tests": self._test(env.labeller.expert_adapter.expert, env, seed, "expert_test")}]
            if len(env.dataset) != self.recorded_labels:
                raise ValueError("one run's labels have reached the next: make_env must make a new env and dataset")
            policies: dict[int, Policy] = {}  # by their place in the history

            def keep_policy(so_far: Run) -> None:
                policies[len(so_far.history) - 1] = so_far.last_policy

            train, learner = self.algorithms[algorithm], self.make_learner(env)
            callback = keep_policy if self.curves else None
            run = train(env, learner, seed=seed, callback=callback, progress=False, **self.options)
            keep_policy(run)
            # On the env that trained them, since it holds the statistics of any NormalizeObservation.
            for place, policy in policies.items():
                run.history[place] |= self._test(policy, env, seed, "test")
            run.history[-1] |= self._test(run.policy, env, seed, "final")
            return run.history

    def _test(self, player: Policy | AnyExpert, env: AnyEnv, seed: int, prefix: str) -> Record:
        result = evaluate(player, env, episodes=self.episodes, seed=_TEST_SEED + seed * self.episodes)
        scores = result.metrics | {"return": result.mean_return}
        return {f"{prefix}_{name}": score for name, score in scores.items()}


def identity_of(value: object) -> dict[str, str]:
    """A value's code, data and weights as text. A function that was never in a file is known by its pickle."""
    entries = all_entries(describe({"": value}, answers=True))
    if NO_SOURCE in entries.values():
        entries["pickle"] = hashlib.sha256(dumps(value)).hexdigest()
    return entries
