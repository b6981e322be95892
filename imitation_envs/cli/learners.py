"""The learners that `train` knows by name."""

from typing import Any

import gymnasium as gym
from gymnasium import spaces

from imitation_envs.cli.environments import EnvChoice
from imitation_envs.cli.options import check_choice
from imitation_envs.common.lazy import require
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.nested import is_image, leaves
from imitation_envs.training.progress import progress_bar

SKLEARN = {
    "linear": "ridge regression, or a linear SVM",
    "mlp": "a network with two hidden layers",
    "forest": "30 extremely randomised trees",
    "sgd": "a linear model by gradient descent, which can learn online",
}
SB3 = ("ppo", "a2c", "dqn", "sac", "td3", "ddpg")
CHOICES = ", ".join([*SKLEARN, *SB3])
_WIDE = 1400  # features, from which on a network is slow to fit on a CPU


def default_learner(env: gym.Env) -> str:
    space = env.observation_space
    return "linear" if any(map(is_image, leaves(space))) or spaces.flatdim(space) >= _WIDE else "mlp"


def build(name: str, choice: EnvChoice, env: gym.Env, seed: int) -> Any:
    check_choice("--learner", name, [*SKLEARN, *SB3])
    return _sb3_model(name, choice, seed) if name in SB3 else _estimator(name, env)


def _estimator(name: str, env: gym.Env) -> Any:
    from sklearn import ensemble, linear_model, neural_network, pipeline, preprocessing, svm

    continuous = isinstance(env.action_space, spaces.Box)
    unscaled = Features(env.observation_space).continuous
    wide = len(unscaled) >= _WIDE
    if name == "forest":
        return (ensemble.ExtraTreesRegressor if continuous else ensemble.ExtraTreesClassifier)(30)
    if name == "sgd":  # with no scaler, as a pipeline has no partial_fit
        rate = min(0.01, 1 / len(unscaled))  # more would diverge on an image
        return linear_model.SGDRegressor(eta0=rate) if continuous else linear_model.SGDClassifier()
    if name == "mlp":
        network = neural_network.MLPRegressor if continuous else neural_network.MLPClassifier
        width = 64 if len(unscaled) < 32 else 128
        training = {"batch_size": 128, "learning_rate_init": 3e-3, "max_iter": 60, "n_iter_no_change": 5}
        model = network(hidden_layer_sizes=(width, width), **training)
    elif continuous:
        model = linear_model.Ridge(solver="lsqr", max_iter=30, copy_X=False) if wide else linear_model.Ridge()
    elif wide:
        model = linear_model.SGDClassifier(max_iter=5, tol=None, learning_rate="constant", eta0=0.01, average=True)
    else:
        model = svm.LinearSVC()
    return pipeline.make_pipeline(preprocessing.StandardScaler(), model) if unscaled.any() else model


def _sb3_model(name: str, choice: EnvChoice, seed: int) -> Any:
    """With SB3's defaults, and an env of its own for `--fine-tune`."""
    require("stable_baselines3", "sb3")
    import stable_baselines3

    env = choice.make()
    space = env.observation_space
    policy = "MultiInputPolicy" if isinstance(space, spaces.Dict) else "CnnPolicy" if is_image(space) else "MlpPolicy"
    if policy == "CnnPolicy" and min(sorted(space.shape or ())[1:]) < 36:  # too small for SB3's convolutions
        policy = "MlpPolicy"
    # The default replay buffer, of a million observations, would not fit in memory for images.
    buffer = {} if name in ("ppo", "a2c") else {"buffer_size": min(10**6, 2**28 // spaces.flatdim(space))}
    try:
        return getattr(stable_baselines3, name.upper())(policy, env, seed=seed, **buffer)
    except (AssertionError, NotImplementedError) as error:
        raise ValueError(f"--learner {name} does not suit this env: {error}") from error


def fine_tuned(model: Any, steps: int, env: gym.Env) -> Any:
    """Run the model's own RL, and give its actor as a policy."""
    from imitation_envs.algorithms import fine_tune
    from imitation_envs.learning.sb3.learner import SB3Learner

    with progress_bar(None, steps, "Fine-tuning") as show:

        def report(*_: Any) -> bool:
            show(model.num_timesteps, "")
            return True

        fine_tune(model, steps, callback=report)
    return SB3Learner(model).snapshot(env.observation_space, env.action_space)
