"""Measuring a policy or an expert by playing whole episodes."""

import inspect
import zlib
from typing import Literal

import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.layers import AnyEnv
from imitation_envs.adapters.pausing import labellers_in, paused_labelling
from imitation_envs.adapters.subenvs import in_each
from imitation_envs.common.checks import check_count
from imitation_envs.evaluation.episodes import end_game, play_episodes
from imitation_envs.evaluation.result import Evaluation, PlayedEpisode, summarise
from imitation_envs.experts.adapters.kinds import adapt_expert, unwrap
from imitation_envs.experts.base import AnyExpert, Oracle
from imitation_envs.learning.player import with_explicit_state
from imitation_envs.learning.policy import Policy
from imitation_envs.runner import ExpertDriver
from imitation_envs.spaces.nested import split

_ENDLESS = 10_000  # steps, after which an episode with no time limit is cut
_MOST_SUB_ENVS = 1024  # of a twin


def evaluate(
    policy: Policy | AnyExpert,
    env: AnyEnv,
    *,
    episodes: int | Literal["all"] = 10,
    seed: int | None = None,
    max_steps: int | None = None,
) -> Evaluation:
    """Play whole episodes, and report their returns and the env's own figures.

    Under SB3's `Monitor` or Gymnasium's `RecordEpisodeStatistics`, a return is the score that they report: of a whole
    game, before any wrapper outside them has clipped it or cut it into lives. If `info` has `success`, `is_success` or
    `goal_achieved`, the metrics have `success_once` and `success_at_end`.

    Args:
        policy: a policy, or any kind of expert.
        env: a single env, a vector env or an SB3 `VecEnv`. A DAgger wrapper labels and mixes nothing meanwhile. It
            shows the learner's view. Under views, its own expert plays the env inside it instead; for wrappers in
            sub-envs, evaluate the expert on one of those.
        episodes: how many to play. "all" plays each of an env's fixed set once, such as a split of words.
        seed: episode i is reset with `seed + i`, so the kind of env makes no difference.
        max_steps: where an episode is cut. By default the env's time limit, or 10,000 if it has none.
    """
    adapter = adapt_env(env)
    with paused_labelling(env):
        for labeller in labellers_in(env):
            its_expert = [labeller.expert, unwrap(labeller.expert)[0], labeller.expert_adapter.expert]
            if labeller.adapter.has_views and _is_among(policy, its_expert):
                return evaluate_on(policy, labeller.adapter, episodes, seed, max_steps, as_policy=False)
        return evaluate_on(policy, adapter, episodes, seed, max_steps)


def _is_among(policy: object, experts: list[object]) -> bool:
    """Each mention of a method makes a new object, which only equals the others."""
    return any(policy is expert or (inspect.ismethod(expert) and expert == policy) for expert in experts)


def step_limit(adapter: EnvAdapter) -> int:
    """The steps after which an episode is cut."""
    return adapter.metadata["max_steps"] or _ENDLESS


def count_episodes(adapter: EnvAdapter, episodes: int | Literal["all"]) -> int:
    """How many episodes that is on this env."""
    if episodes != "all":
        return check_count("episodes", episodes)
    if not adapter.metadata["episodes"]:
        raise ValueError('episodes="all" needs an env with a fixed set of episodes, such as the handwriting envs')
    _, available = adapter.metadata["episodes"]
    return check_count("episodes", available)


def evaluate_on(
    policy: Policy | AnyExpert,
    adapter: EnvAdapter,
    episodes: int | Literal["all"],
    seed: int | None,
    max_steps: int | None = None,
    *,
    as_policy: bool = True,
) -> Evaluation:
    """`evaluate` on an env that has been adapted. Without `as_policy`, the player gets the expert's view."""
    option, available = adapter.metadata["episodes"] or (None, None)
    count = count_episodes(adapter, episodes)
    max_steps = check_count("max_steps", step_limit(adapter) if max_steps is None else max_steps)
    seed = int(np.random.default_rng().integers(2**31)) if seed is None else check_count("seed", seed, 0)
    if _plays_any_width(policy) and adapter.env.render_mode is None:
        adapter = adapter.twin(min(count, _MOST_SUB_ENVS)) or adapter
    driver = ExpertDriver(adapt_expert(policy, adapter, as_policy=as_policy))
    played: list[PlayedEpisode] = []
    starts = 0
    with adapter.frozen(), paused_labelling(adapter.env):
        for first in range(0, count, adapter.num_envs):
            has_lives = any([end_game(adapter.env), *in_each(adapter.env, end_game)])
            if count == available:
                numbers = np.minimum(first + np.arange(adapter.num_envs), count - 1)
                adapter.reset_each(seed + first, {str(option): numbers})
            else:
                adapter.reset(seed + first)
            for part in split(adapter.observation_space, adapter.obs):
                starts = zlib.crc32(part.tobytes(), starts)
            with adapter.only_first(min(adapter.num_envs, count - first)):
                played += play_episodes(adapter, driver, adapter.taking_part, max_steps, has_lives)
    return summarise(played, adapter.metadata, starts)


def _plays_any_width(policy: Policy | AnyExpert) -> bool:
    if isinstance(policy, Policy):
        return with_explicit_state(policy) is policy
    return isinstance(getattr(policy, "unbound", policy), Oracle)
