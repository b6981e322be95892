"""Telling what kind of env a user has passed."""

import sys
from typing import Any

import gymnasium as gym

from imitation_envs.adapters.base import EnvAdapter, SingleAdapter, VectorAdapter


def kind_of(env: Any) -> str | None:
    """Which of the three env APIs this has: "single", "vector" or "sb3"."""
    sb3 = sys.modules.get("stable_baselines3.common.vec_env")  # whoever has a VecEnv has imported it
    kinds = {"single": gym.Env, "vector": gym.vector.VectorEnv, "sb3": sb3.VecEnv if sb3 else ()}
    return next((name for name, kind in kinds.items() if isinstance(env, kind)), None)


def adapt_env(env: Any) -> EnvAdapter:
    kind = kind_of(env)
    if kind is None:
        raise TypeError(f"env must be a Gymnasium env, a Gymnasium vector env or an SB3 VecEnv, not {env!r}")
    if kind == "sb3":
        from imitation_envs.adapters.sb3 import SB3Adapter

        return SB3Adapter(env)
    return SingleAdapter(env) if kind == "single" else VectorAdapter(env)
