"""DAgger: the expert labels the states that the learner reaches, and the learner fits all labels so far."""

from typing import Any, Unpack

from imitation_envs.learning.kinds import as_learner
from imitation_envs.learning.run import Run
from imitation_envs.training.trainer import Options, run_dagger
from imitation_envs.wrappers.schedules import Schedule, first_round


def dagger(
    env: Any, learner: Any, *, beta: Schedule | float = first_round, online: bool = False, **options: Unpack[Options]
) -> Run:
    """The same as `env.learn`. With `online`, an estimator is updated by `partial_fit` on each round's labels."""
    if online:
        from imitation_envs.learning.sklearn.learner import SklearnLearner

        learner = SklearnLearner(getattr(as_learner(learner), "estimator", learner), online=True)
    return run_dagger(env, learner, beta, options)
