"""Reinforcement learning on a cloned SB3 model, without first wrecking it."""

import sys
from typing import TYPE_CHECKING, TypedDict, Unpack

from imitation_envs.adapters.pausing import paused_labelling
from imitation_envs.common.checks import check_count, check_share

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.type_aliases import MaybeCallback
    from stable_baselines3.common.vec_env import VecEnv

_WARM_UP, _WARM_UP_PER_ENV = 2000, 64  # steps, unless the user says


class LearnOptions(TypedDict, total=False):
    """The keywords that go to SB3's `model.learn`."""

    callback: MaybeCallback
    log_interval: int
    tb_log_name: str
    progress_bar: bool


def fine_tune[Model: BaseAlgorithm](
    model: Model,
    total_timesteps: int,
    *,
    warm_up: int | None = None,
    noise: float | None = None,
    **options: Unpack[LearnOptions],
) -> Model:
    """Improve a cloned SB3 model in place by its own RL, on its own env, and return it.

    The clone first plays with a little noise, and the critic alone is fitted to what it earns. Then `model.learn` runs
    in small steps: PPO under a `target_kl`, and the others held near an actor that has played well.
    A DAgger wrapper in the env labels and mixes nothing meanwhile.

    Args:
        model: PPO, A2C, SAC, TD3, DDPG or DQN, or sb3-contrib's MaskablePPO, TQC or QRDQN.
        total_timesteps: env steps, those of the warm-up included.
        warm_up: steps before the actor may change. By default 2,000, or 64 for each env if that is more, and at
            most a quarter of the total.
        noise: the deviation of the exploration in a Box, as a share of half the range that the clone's labels span.
            By default 0.1, unless you have set the model's noise yourself. A model's own `action_noise` is kept.
        **options: `callback`, `log_interval`, `tb_log_name` and `progress_bar`, for `model.learn`. Callbacks begin
            after the warm-up.
    """
    env = _env_of(model)
    total_timesteps = check_count("total_timesteps", total_timesteps)
    if warm_up is None:
        warm_up = min(max(_WARM_UP, _WARM_UP_PER_ENV * env.num_envs), max(1, total_timesteps // 4))
    if check_count("warm_up", warm_up) > total_timesteps:
        raise ValueError(f"warm_up={warm_up} is part of total_timesteps, and so cannot exceed {total_timesteps}")
    if noise is not None and check_share("noise", noise) == 0:
        raise ValueError("noise must be above 0, or RL never tries anything new")
    unknown = sorted(set(options) - LearnOptions.__optional_keys__)
    if unknown:
        raise TypeError(f"unknown keyword {unknown[0]!r}; use callback, log_interval, tb_log_name or progress_bar")

    from imitation_envs.algorithms.fine_tuning.tuning import tune  # it imports torch

    with paused_labelling(env):
        tune(model, total_timesteps, warm_up, noise, dict(options))
    return model


def _env_of(model: BaseAlgorithm) -> VecEnv:
    sb3 = sys.modules.get("stable_baselines3.common.base_class")  # whoever has a model has imported it
    if not (sb3 and isinstance(model, sb3.BaseAlgorithm)):
        raise TypeError(f"fine_tune needs the SB3 model that was the learner, such as PPO(...), not {model!r}")
    env = model.get_env()
    if env is None:
        raise ValueError("the model has no env to play: call model.set_env(env) first")
    return env
