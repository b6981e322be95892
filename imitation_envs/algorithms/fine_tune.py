"""Reinforcement learning on a cloned SB3 model, without first wrecking it."""

import sys
from typing import Any, TypeVar

from imitation_envs.adapters.subenvs import in_each, layers
from imitation_envs.common.checks import check_count, check_share

Model = TypeVar("Model")

_WARM_UP, _WARM_UP_PER_ENV = 2000, 64  # steps, unless the user says


def fine_tune(
    model: Model, total_timesteps: int, *, warm_up: int | None = None, noise: float = 0.1, **options: Any
) -> Model:
    """Improve a cloned PPO, A2C, SAC, TD3, DDPG or DQN model in place by its own RL, on its own env.

    The clone first plays with a little noise, and the critic alone is fitted to what it earns. Then `model.learn`
    runs in small steps: PPO under a `target_kl`, and the others tethered to an actor that has played well.

    Args:
        total_timesteps: env steps, those of the warm-up included.
        warm_up: steps before the actor may change. By default 2,000, or 64 for each env if that is more, and at
            most a quarter of the total.
        noise: the deviation of the exploration in a Box, as a share of half its range. A model's own
            `action_noise` is kept.
        **options: for `model.learn`, such as `callback` and `progress_bar`. Callbacks begin after the warm-up.
    """
    env = _env_of(model)
    total_timesteps = check_count("total_timesteps", total_timesteps)
    if warm_up is None:
        warm_up = min(max(_WARM_UP, _WARM_UP_PER_ENV * env.num_envs), max(1, total_timesteps // 4))
    if check_count("warm_up", warm_up) > total_timesteps:
        raise ValueError(f"warm_up={warm_up} is part of total_timesteps, and so cannot exceed {total_timesteps}")
    if check_share("noise", noise) == 0:
        raise ValueError("noise must be above 0, or RL never tries anything new")
    if unknown := sorted(set(options) - {"callback", "log_interval", "tb_log_name", "progress_bar"}):
        raise TypeError(f"unknown keyword {unknown[0]!r}; use callback, log_interval, tb_log_name or progress_bar")

    from imitation_envs.algorithms.fine_tuning.tuning import tune  # it imports torch

    tune(model, total_timesteps, warm_up, noise, options)
    return model


def _env_of(model: Any) -> Any:
    sb3 = sys.modules.get("stable_baselines3.common.base_class")  # whoever has a model has imported it
    if not (sb3 and isinstance(model, sb3.BaseAlgorithm)):
        raise TypeError(f"fine_tune needs the SB3 model that was the learner, such as PPO(...), not {model!r}")
    if (env := model.get_env()) is None:
        raise ValueError("the model has no env to play: call model.set_env(env) first")
    if _mixes(env) or any(in_each(env, _mixes)):
        raise ValueError(
            "the model's env has a DAgger wrapper with beta above 0, so RL would take the expert's actions for its "
            "own: call next_round(beta=0), or give the model a plain env"
        )
    return env


def _mixes(env: Any) -> bool:
    return any(vars(layer)["labeller"].beta for layer in layers(env) if "labeller" in vars(layer))
