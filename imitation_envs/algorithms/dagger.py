"""DAgger (Ross, Gordon and Bagnell, 2011): the expert labels the states that the learner reaches."""

from typing import Unpack

from imitation_envs.learning.kinds import LearnerLike, as_learner
from imitation_envs.learning.run import Run
from imitation_envs.training.config import configure
from imitation_envs.training.trainer import Trainer
from imitation_envs.wrappers.labeller import labeller_of
from imitation_envs.wrappers.mixin import DAggerMixin
from imitation_envs.wrappers.options import Options, explains_options
from imitation_envs.wrappers.schedules import Schedule, beta_in_round, first_round


@explains_options
def dagger(
    env: DAggerMixin,
    learner: LearnerLike = None,
    *,
    beta: Schedule | float | None = None,
    online: bool = False,
    **options: Unpack[Options],
) -> Run:
    """The paper's Algorithm 3.1, and the same as `env.learn`.

    Args:
        env: a DAgger wrapper.
        learner: as in `env.learn`.
        beta: the expert's chance to act at each step: a number, or a function of the round number. By default the
            wrapper's, if it was given one; else the expert drives round 0, unless the dataset has labels.
        online: update an estimator by `partial_fit` on each round's labels, so that a round's cost does not grow.
    """
    beta = default_beta(env) if beta is None else beta
    learner = _online(learner) if online else learner

    with Trainer(env, learner, configure("dagger", options, beta=beta)) as trainer:
        trainer.fit_recordings()
        for i in trainer.rounds():
            # Play βᵢ·expert + (1 − βᵢ)·policy, and add the expert's labels for the visited states: D ← D ∪ Dᵢ.
            trainer.collect(trainer.policy, beta_in_round(beta, i, trainer.progress.has_recordings))
            # Train the next policy on D.
            trainer.policy = trainer.fit()
    return trainer.result()  # the best policy on validation


def default_beta(env: DAggerMixin) -> Schedule | float:
    """The wrapper's `beta` if it was given one, and else the expert's first round."""
    given = labeller_of(env).given_beta
    return first_round if given is None else given


def _online(learner: LearnerLike) -> LearnerLike:
    from imitation_envs.learning.history import History
    from imitation_envs.learning.sklearn.learner import SklearnLearner

    learner = as_learner(learner)
    if isinstance(learner, History):
        return History(_online(learner.learner), learner.steps)
    if not isinstance(learner, SklearnLearner):
        name = type(learner).__name__
        raise TypeError(
            f"online learning needs an estimator with partial_fit, not a {name}: a network needs no online="
        )
    return SklearnLearner(learner.estimator, online=True)
