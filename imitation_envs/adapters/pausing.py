"""The DAgger wrappers that sit anywhere in an env, and playing through them as if they were not there."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from imitation_envs.adapters.layers import AnyEnv, layers
from imitation_envs.adapters.subenvs import in_each


def labellers_in(env: AnyEnv) -> list[Any]:
    """The labeller of each DAgger wrapper among the env's own layers."""
    return [vars(layer)["labeller"] for layer in layers(env) if "labeller" in vars(layer)]


def shows_a_view(env: AnyEnv) -> bool:
    """Whether a DAgger wrapper in the env or in its sub-envs has a `learner_obs`."""
    own = [labeller.adapter.views[0] is not None for labeller in labellers_in(env)]
    return any([*own, *in_each(env, shows_a_view)])


@contextlib.contextmanager
def paused_labelling(env: AnyEnv) -> Iterator[None]:
    """Let steps pass unlabelled, unmixed and unrecorded meanwhile, in sub-envs too."""
    _pause(env)
    in_sub_envs = False
    try:
        in_sub_envs = any(in_each(env, _pause))
        yield
    finally:
        _resume(env)
        if in_sub_envs:
            # After an error a sub-env's process may be dead, and the first error is the one to tell.
            with contextlib.suppress(Exception) if sys.exception() else contextlib.nullcontext():
                in_each(env, _resume)


def _pause(env: AnyEnv) -> bool:
    """Returns whether there was anything to pause."""
    labellers = labellers_in(env)
    for labeller in labellers:
        labeller.cut()
        labeller.pause()
    return bool(labellers)


def _resume(env: AnyEnv) -> None:
    for labeller in labellers_in(env):
        labeller.resume()
