"""The learners that `--learner` knows by name, and the user's own."""

import functools
import importlib
import inspect
import sys
from annotationlib import Format
from dataclasses import dataclass
from types import FunctionType
from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium import spaces

from imitation_envs import learning
from imitation_envs.adapters.layers import is_single
from imitation_envs.cli import user_code
from imitation_envs.cli.environments import EnvChoice, SpacesOnly
from imitation_envs.cli.values import one_of
from imitation_envs.cli.views import Views
from imitation_envs.common.lazy import require
from imitation_envs.learning.stacking import Stacker, choose_axes
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.nested import is_image

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from stable_baselines3.common.base_class import BaseAlgorithm

    from imitation_envs.learning.kinds import LearnerLike

DEFAULT = "default"
_SB3 = {  # the package and the class of each
    "ppo": ("stable_baselines3", "PPO"),
    "a2c": ("stable_baselines3", "A2C"),
    "dqn": ("stable_baselines3", "DQN"),
    "sac": ("stable_baselines3", "SAC"),
    "td3": ("stable_baselines3", "TD3"),
    "ddpg": ("stable_baselines3", "DDPG"),
    "recurrent_ppo": ("sb3_contrib", "RecurrentPPO"),
    "maskable_ppo": ("sb3_contrib", "MaskablePPO"),
    "tqc": ("sb3_contrib", "TQC"),
    "qrdqn": ("sb3_contrib", "QRDQN"),
}
DESCRIPTIONS = {
    DEFAULT: "a network that suits the spaces, with no torch",
    "linear": "ridge regression, or a linear SVM",
    "mlp": "scikit-learn's network, fitted from scratch each round",
    "forest": "30 extremely randomised trees",
    "sgd": "a linear model by gradient descent, which can learn online",
    "torch": "a torch network that suits the spaces (the torch extra)",
    "recurrent": "a torch network with a memory (the torch extra)",
} | {name: f"{model} from {package} (the sb3 extra)" for name, (package, model) in _SB3.items()}
WIDE = 1400  # features, from which on scikit-learn's exact solvers are slow
_SMALLEST_IMAGE = 36  # pixels a side, for SB3's convolutions


@dataclass(frozen=True)
class LearnerChoice:
    """A learner as the user named it."""

    name: str  # one of `DESCRIPTIONS`, or a `module:name`
    history: int | None = None  # how many of the latest observations it sees

    @classmethod
    def parse(cls, typed: str | None, history: int | None) -> LearnerChoice:
        """From `--learner` and `--history`."""
        if typed is not None and user_code.is_named(typed):
            return cls(typed, history)
        return cls(one_of("--learner", typed or DEFAULT, [*DESCRIPTIONS, "module:name"]), history)

    @property
    def short_name(self) -> str:
        """The name, less any module."""
        return self.name.rpartition(":")[2]

    @property
    def is_ready_made(self) -> bool:
        """Whether it names an object of the user's, and not a class or a function that makes one."""
        return user_code.is_named(self.name) and not _is_a_maker(user_code.find(self.name))

    def described(self) -> dict[str, Any]:
        """What a run's folder records of it."""
        return {"--learner": self.name} | ({"--history": self.history} if self.history else {})

    def build(self, choice: EnvChoice, views: Views, env: gym.Env, seed: int) -> LearnerLike:
        """A new learner for what it sees of `env`, which `choice` has made."""
        learner: LearnerLike = None
        if self.name in _SB3:
            learner = _sb3_model(self.name, self._own_env(choice, views, env), seed)
        elif self.name in ("torch", "recurrent"):
            require("torch", "torch")
            learner = learning.TorchLearner(recurrent=self.name == "recurrent")
        elif self.name in DESCRIPTIONS and self.name != DEFAULT:
            adapter = views.adapt(env)
            learner = _estimator(self.name, adapter.observation_space, adapter.action_space)
        elif self.name != DEFAULT:
            learner = self._users_own(choice, views, env, seed)
        return learning.History(learner, self.history) if self.history else learner

    def _users_own(self, choice: EnvChoice, views: Views, env: gym.Env, seed: int) -> LearnerLike:
        """What a `module:name` is, or what it makes if it is a class or a function."""
        found: Any = user_code.find(self.name)
        if not _is_a_maker(found):
            return found
        arguments = [self._own_env(choice, views, env)] if _needs_an_argument(found) else []
        if "torch" in sys.modules:  # a module draws its first weights from torch's own generator
            sys.modules["torch"].manual_seed(seed)
        return found(*arguments)

    def _own_env(self, choice: EnvChoice, views: Views, env: gym.Env) -> gym.Env:
        """An env with the spaces that the learner meets. It can be played if it is a single one, with no history."""
        if not self.history and is_single(env):
            return views.as_learner_sees(choice.make())
        adapter = views.adapt(env)
        space = adapter.observation_space
        if self.history:
            space = Stacker(space, self.history, choose_axes(space, self.history, None), changes=False).space
        return SpacesOnly(space, adapter.action_space)


def _is_a_maker(found: object) -> bool:
    return isinstance(found, type | FunctionType | functools.partial)


def _needs_an_argument(maker: Any) -> bool:
    try:
        inspect.signature(maker, annotation_format=Format.STRING).bind()
    except TypeError:
        return True
    return False


def _estimator(name: str, observation_space: gym.Space, action_space: gym.Space) -> BaseEstimator:
    from sklearn import ensemble, linear_model, neural_network, pipeline, preprocessing, svm

    continuous = any(isinstance(part.space, spaces.Box) for part in Actions(action_space).parts)
    needs_scaling = Features(observation_space).continuous
    features = len(needs_scaling)
    if name == "forest":
        return ensemble.ExtraTreesRegressor(30) if continuous else ensemble.ExtraTreesClassifier(30)
    if name == "sgd":  # with no scaler, as a pipeline has no partial_fit
        rate = min(0.01, 1 / features)  # more would diverge on an image
        return linear_model.SGDRegressor(eta0=rate) if continuous else linear_model.SGDClassifier()
    if name == "mlp":
        network = neural_network.MLPRegressor if continuous else neural_network.MLPClassifier
        width = 64 if features < 32 else 128
        training = {"batch_size": 128, "learning_rate_init": 3e-3, "max_iter": 60, "n_iter_no_change": 5}
        model = network(hidden_layer_sizes=(width, width), **training)
    elif features < WIDE:
        model = linear_model.Ridge() if continuous else svm.LinearSVC()
    elif continuous:
        model = linear_model.Ridge(solver="lsqr", max_iter=30, copy_X=False)
    else:
        model = linear_model.SGDClassifier(max_iter=5, tol=None, learning_rate="constant", eta0=0.01, average=True)
    return pipeline.make_pipeline(preprocessing.StandardScaler(), model) if needs_scaling.any() else model


def _sb3_model(name: str, env: gym.Env, seed: int) -> BaseAlgorithm:
    """With the library's own defaults."""
    package, model = _SB3[name]
    require(package, "sb3")
    from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

    algorithm = getattr(importlib.import_module(package), model)
    space = env.observation_space
    network = "Mlp"
    if isinstance(space, spaces.Dict):
        network = "MultiInput"
    elif is_image(space) and min(sorted(space.shape or ())[1:]) >= _SMALLEST_IMAGE:
        network = "Cnn"
    policy = f"{network}LstmPolicy" if name == "recurrent_ppo" else f"{network}Policy"
    keywords = {"seed": seed}
    if issubclass(algorithm, OffPolicyAlgorithm):  # the default buffer, of a million images, would not fit in memory
        keywords["buffer_size"] = min(10**6, 2**28 // spaces.flatdim(space))
    try:
        return algorithm(policy, env, **keywords)
    except (AssertionError, NotImplementedError) as error:
        raise ValueError(f"--learner {name} does not suit this env: {error}") from error
