"""Making the adapter that suits the env that a user has passed."""

import contextlib

import gymnasium as gym

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.batched_env import BatchedEnvAdapter
from imitation_envs.adapters.layers import AnyEnv, layers
from imitation_envs.adapters.layers import kind_of as kind_of
from imitation_envs.adapters.single import SingleAdapter
from imitation_envs.adapters.vector import VectorAdapter
from imitation_envs.adapters.views import FunctionView, KeyView, View, ViewArgument


def adapt_env(env: AnyEnv, learner_obs: ViewArgument = None, expert_obs: ViewArgument = None) -> EnvAdapter:
    """The adapter for an env of any kind, with the views that the wrappers take under these names."""
    adapter = _adapter_class(env)(env)
    if learner_obs is not None or expert_obs is not None:
        views = _make_view("learner_obs", learner_obs, adapter), _make_view("expert_obs", expert_obs, adapter)
        adapter.set_views((learner_obs, expert_obs), *views)
    return adapter


def _make_view(name: str, argument: ViewArgument, adapter: EnvAdapter) -> View:
    space = adapter.raw_space
    if argument is None:
        return View(space)
    if not callable(argument):
        return KeyView(name, argument, space)
    with contextlib.suppress(Exception):
        return FunctionView(argument, adapter.env, space, adapter.to_env)
    adapter.reset()  # the function may need tensors, or an env that is under way
    with contextlib.suppress(Exception):
        return FunctionView(argument, adapter.env, space, adapter.to_env)
    try:  # or it may take real observations only
        return FunctionView(argument, adapter.env, space, adapter.to_env, examples=adapter.obs)
    except Exception as error:
        raise ValueError(f"{name} fails on the env's first observation: {error!r}") from error


def _adapter_class(env: AnyEnv) -> type:
    kind = kind_of(env)
    if kind == "single":
        return SingleAdapter
    if kind == "vector":
        return BatchedEnvAdapter if isinstance(layers(env)[-1], gym.Env) else VectorAdapter
    if kind == "sb3":
        from imitation_envs.adapters.sb3 import SB3Adapter

        return SB3Adapter
    raise TypeError(f"env must be a Gymnasium env, a Gymnasium vector env or an SB3 VecEnv, not {env!r}")
