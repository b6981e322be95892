"""Supervised training of an SB3 or sb3-contrib model, in place."""

import re

from imitation_envs.adapters.layers import AnyEnv, find_attribute
from imitation_envs.adapters.masks import takes_masks
from imitation_envs.common.lazy import require

require("stable_baselines3", "sb3")

import numpy as np
from gymnasium import Space, spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.utils import configure_logger
from torch import nn

from imitation_envs.adapters import sb3_internals
from imitation_envs.data.examples import Examples
from imitation_envs.learning.learner import Record
from imitation_envs.learning.network import NetworkPolicy
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.sb3.actor import Actor, sync_targets
from imitation_envs.learning.sb3.noise import fit_noise_to_labels
from imitation_envs.learning.sb3.policy import ActorModule, Recipe, actor_module_of, actor_policy, actor_scorer
from imitation_envs.learning.sb3.starts import count_from_start, own_class
from imitation_envs.learning.scaling import sample_positions
from imitation_envs.learning.torch.dense import load_layers, to_layers
from imitation_envs.learning.torch.first_weights import redraw, untouched_layers
from imitation_envs.learning.torch.policy import TorchBackedPolicy
from imitation_envs.learning.torch.scorer import Scorer
from imitation_envs.learning.torch.tensors import is_categorical
from imitation_envs.learning.torch.training import GradientLearner, isolated
from imitation_envs.spaces.features import categories
from imitation_envs.spaces.nested import split
from imitation_envs.spaces.normalizer import Normalizer, running_statistics

_BLANK_COUNT = 50  # a `VecNormalize` that has seen fewer observations has no real statistics


class SB3Learner(GradientLearner):
    """Trains a model's actor in place, on the model's device. `learn(model)` uses the defaults.

    The model may be PPO, A2C, DQN, SAC, TD3 or DDPG, or sb3-contrib's RecurrentPPO, MaskablePPO, TQC or QRDQN. It ends
    with the best round's weights, so its own `predict` and `save` give the clone. Frozen parameters never change.

    Args:
        epochs: a fit draws this many times the round's new labels, from all labels.
        min_steps: a fit takes at least this many batches. With neither named, it lasts until the loss levels off; with
            one, the other is 8 epochs or 150 steps.
        batch_size: steps in a batch.
        learning_rate: AdamW's, which falls to zero within each fit. By default it and the optimiser suit the network.
        weight_decay: AdamW's. By default there is some for Box actions, a recurrent network or very many labels.
    """

    def __init__(
        self,
        model: BaseAlgorithm,
        *,
        epochs: float | None = None,
        min_steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
    ) -> None:
        super().__init__(epochs, min_steps, batch_size, learning_rate, weight_decay)
        self.model = model
        self._actor = Actor(model.policy)
        self._scorer: Scorer | None = None
        self._logger: Logger | None = None

    @property
    def own_env(self) -> AnyEnv | None:
        """The model's env, unless that has been closed."""
        env = self.model.get_env()
        return None if env is None or find_attribute(env, "closed") else env

    def check(self, observation_space: Space, action_space: Space) -> None:
        """Raise unless the model was made for these spaces."""
        self._make_scorer(observation_space, action_space)
        self._normalizer(observation_space)

    def begin(self, seed: int) -> None:
        """Draw a new model's first weights from the run's seed, unless the model has a seed of its own."""
        self._scorer = None
        policy = self.model.policy
        trainable = [parameter for parameter in policy.parameters() if parameter.requires_grad]
        if self.model.seed is None and not self._is_idle():
            with isolated(seed, policy):
                for layer in untouched_layers(policy, trainable):
                    redraw(layer)

    def fit(self, examples: Examples, seed: int) -> Policy:
        """Train the actor further, and return a copy of it as a policy."""
        scorer = self._scorer_for(examples.observation_space, examples.action_space)
        if self._trainable and (self._is_fresh or examples.restart):
            self._fill_blank_normalizer(examples)
        normalizer = self._normalizer(examples.observation_space)
        if not takes_masks(self.model):
            examples = examples.without_masks()  # a model that takes no mask must learn to avoid what is forbidden
        self._train(scorer, examples, seed, clips=True, normalizer=normalizer)
        self.finish(examples)
        return _as_policy(scorer, normalizer)

    def adopt(self, policy: Policy) -> None:
        """Give the model the weights of a policy that `fit` returned, and its `VecNormalize` the same statistics."""
        scorer = self._scorer_for(policy.observation_space, policy.action_space)
        self._resume(scorer.module)
        if isinstance(policy, NetworkPolicy):
            load_layers(self._actor.head, policy.layers)
        elif isinstance(policy, TorchBackedPolicy):
            scorer.module.load_state_dict(policy.module.state_dict())
        else:
            raise TypeError(f"an SB3 model cannot hold a {type(policy).__name__}")
        vec_normalize = self.model.get_vec_normalize_env()
        if policy.normalizer and vec_normalize:
            policy.normalizer.write_to(vec_normalize)
        if self._trainable:
            sync_targets(self.model.policy)

    def finish(self, examples: Examples) -> None:
        """Bring the rest of the model in line with its actor: target networks, noise, and its mark of normalising."""
        model = self.model
        self._scorer_for(examples.observation_space, examples.action_space)
        if self._normalizer(examples.observation_space) and sb3_internals.last_raw_observation(model) is None:
            sb3_internals.set_last_raw_observation(model, examples.observations(np.arange(1)))
        if self._trainable:
            sync_targets(model.policy)
            if isinstance(model.action_space, spaces.Box):
                fit_noise_to_labels(model, np.asarray(examples.actions(examples.sample(10_000))))

    def snapshot(self, observation_space: Space, action_space: Space) -> Policy:
        """The model's actor as it stands now, as a policy for an env with these spaces."""
        return _as_policy(self._make_scorer(observation_space, action_space), self._normalizer(observation_space))

    def log(self, record: Record) -> None:
        """Write the record as `dagger/*`, if the model has `tensorboard_log` or a logger from `set_logger`."""
        if sb3_internals.has_custom_logger(self.model):
            self._logger = self.model.logger
        elif self.model.tensorboard_log and self._logger is None:
            self._logger = configure_logger(0, self.model.tensorboard_log, "DAgger")
        if self._logger:
            for name, value in record.items():
                _log_value(self._logger, f"dagger/{name}", value)
            self._logger.dump(int(record["labels"]))

    def _scorer_for(self, observation_space: Space, action_space: Space) -> Scorer:
        if self._scorer is None:
            self._scorer = self._make_scorer(observation_space, action_space)
            self._start(self._scorer.module.eval())
            count_from_start(self.model)
        return self._scorer

    def _make_scorer(self, observation_space: Space, action_space: Space) -> Scorer:
        model, keywords = self.model, self.model.policy_kwargs
        if isinstance(model, OnPolicyAlgorithm) and hasattr(model.policy, "use_sde"):
            keywords = keywords | {"use_sde": model.use_sde}
        recipe = Recipe(own_class(model.policy), keywords)
        module = ActorModule(model.policy, recipe, observation_space)
        _check_actions(model.action_space, action_space)
        return actor_scorer(module, action_space)

    def _dense_path(self, scorer: Scorer) -> list[nn.Module]:
        return actor_module_of(scorer).dense_path()

    def _normalizer(self, observation_space: Space) -> Normalizer | None:
        return Normalizer.of(self.model.get_vec_normalize_env(), observation_space)

    def _fill_blank_normalizer(self, examples: Examples) -> None:
        vec_normalize, space = self.model.get_vec_normalize_env(), examples.observation_space
        if vec_normalize is None or not vec_normalize.norm_obs:
            return
        sample = examples.observations(sample_positions(examples, spaces.flatdim(space)))
        for statistics, part in zip(running_statistics(vec_normalize, space), split(space, sample)):
            if statistics is not None and _is_blank(statistics, vec_normalize.num_envs):
                if part.ndim == 4 and statistics.mean.shape[1:] == part.shape[1:3] != statistics.mean.shape[:2]:
                    part = part.transpose(0, 3, 1, 2)  # it lies outside a VecTransposeImage
                newest_frame = [slice(-size, None) for size in statistics.mean.shape]  # of a stack
                statistics.update(part[..., *newest_frame])


def _is_blank(statistics: RunningMeanStd, num_envs: int) -> bool:
    """Whether a `VecNormalize` has seen no more than a reset or two, and was not given statistics by hand."""
    if statistics.count < 1:
        return not statistics.mean.any() and bool((statistics.var == 1).all())
    return statistics.count < max(_BLANK_COUNT, 2 * num_envs + 1)


def _as_policy(scorer: Scorer, normalizer: Normalizer | None) -> Policy:
    """A copy that acts in NumPy where it can."""
    module = actor_module_of(scorer)
    layers = to_layers(module.dense_path())
    if layers:
        squashed = module.actor.squashed
        return NetworkPolicy(scorer.observation_space, scorer.actions.space, layers, squashed, normalizer)
    return actor_policy(scorer, normalizer)


def _check_actions(model_space: Space, env_space: Space) -> None:
    if type(model_space) is not type(env_space) or model_space.shape != env_space.shape:
        fits = False
    elif is_categorical(env_space) and is_categorical(model_space):
        fits = np.array_equal(categories(model_space)[0], categories(env_space)[0])
    elif isinstance(env_space, spaces.Box) and isinstance(model_space, spaces.Box):
        fits = np.allclose(model_space.low, env_space.low) and np.allclose(model_space.high, env_space.high)
    else:
        fits = True
    if not fits:
        raise ValueError(
            f"the model is for actions in {model_space}, but the env takes {env_space}. If the model's env changes "
            "actions, as RescaleAction does, put the DAgger wrapper round that env"
        )


def _log_value(logger: Logger, name: str, value: float) -> None:
    """SB3 writes a CSV file's header with no quoting, so a name that needs it goes there in quotes of our own."""
    if not re.search(r'[,"\r\n]', name):
        logger.record(name, value)
        return
    one_line = re.sub(r"[\r\n]+", " ", name)  # SB3 takes the first line for the whole header when it adds a column
    quoted = '"' + one_line.replace('"', '""') + '"'
    logger.record(name, value, exclude="csv")
    logger.record(quoted, value, exclude=("stdout", "log", "json", "tensorboard"))
