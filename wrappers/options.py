"""The keywords that `learn` and every algorithm share, and the words that `help()` has for them."""

import inspect
import os
from collections.abc import Callable
from typing import Literal, TypedDict

from imitation_envs.adapters.layers import AnyEnv
from imitation_envs.learning.policy_files import Trusted
from imitation_envs.learning.run import Run


class Options(TypedDict, total=False):
    """Shared keywords:
    rounds: how many rounds to collect and fit. With neither this nor `steps_per_round`, the schedule is ours: about
        10,000 labels, or all of `max_labels`, in rounds that start small. With either, rounds are even, and there
        are 10 by default. 0 only fits the labels that the dataset has.
    steps_per_round: the steps in an even round; 1,000 by default. A vector env rounds the total up to a whole step.
    seed: fixes the episodes, the mixing, the fits and an unseeded model's first weights.
    max_labels: the expert is never asked for more labels than this.
    eval_env: where to validate each round's policy; by default the training env.
    eval_episodes: to validate on. 0 skips validation, and "all" plays an env's fixed set. By default about as many
        as a round holds.
    callback: called with the `Run` after each round; returning False stops the run.
    progress: whether to show a bar. By default there is one on a terminal or in a notebook.
    checkpoint: a folder in which the run is saved as it goes. The same call goes on from what is in it.
    trusted: your own classes in the checkpoint's policies, as for `load_policy`.
    workers: with more than 1, that many processes collect and label.
    engine: where the workers run: "local" or "ray".
    env_factory: makes the env in a worker, if it cannot be pickled.
    """

    rounds: int | None
    steps_per_round: int | None
    seed: int | None
    max_labels: int | None
    eval_env: AnyEnv | None
    eval_episodes: int | Literal["all"] | None
    callback: Callable[[Run], object] | None
    progress: bool | None
    checkpoint: str | os.PathLike[str] | None
    trusted: Trusted
    workers: int
    engine: Literal["local", "ray"]
    env_factory: Callable[[], AnyEnv] | None


def explains_options[Function: Callable[..., Run]](function: Function) -> Function:
    """Add the shared keywords to a function's docstring."""
    title, *lines = (Options.__doc__ or "").strip().splitlines() or [""]
    function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", title, *(f"    {line}" for line in lines)])
    return function
