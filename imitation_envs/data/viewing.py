"""Stored steps as an env's learner and expert see them, whichever views they were stored through."""

import copy
import warnings
from typing import TYPE_CHECKING

import numpy as np

from imitation_envs.adapters.views import WHOLE, ViewNames, names_of
from imitation_envs.data.columns import ObservationColumns
from imitation_envs.data.copying import blocks_of, copy_steps, in_spaces
from imitation_envs.data.tables import Tables
from imitation_envs.spaces.compatibility import layout
from imitation_envs.spaces.nested import split

if TYPE_CHECKING:
    from imitation_envs.adapters.base import EnvAdapter

_VIEW_OR_WHOLE = (
    "the learner's view has the shape of a whole observation, so the dataset's observations are taken to be that view "
    "already. If they are whole ones, let learner_obs give another shape, or apply it to them yourself"
)
_VIEW_DROPPED = (
    "the dataset's learner saw {}, but this wrapper has no learner_obs, so whole observations take their place. If the "
    "env shows that view by itself, take it out of the env and give it as learner_obs"
)
_TRIALS = 200  # stored steps on which a view is tried
_REPEATS = 1000  # of one on which it gives something else


def in_views[Made: Tables](source: Made, env: EnvAdapter) -> Made:
    """The dataset itself if it is in the env's views, and else a copy that is.

    Raises:
        ValueError: if it has neither the learner's view nor whole observations to make that from.
    """
    source.flush()
    stored, wanted = source.views, names_of(env.views)
    if stored is None:
        return _from_recordings(source, env) if env.has_views else source
    whole = _whole_columns(source, stored, env)
    if stored == wanted and (whole is None or _views_agree(source, whole, env)):
        return source
    if whole is not None:
        if wanted.learner == WHOLE != stored.learner and layout(source.observation_space) == layout(whole.space):
            warnings.warn(_VIEW_DROPPED.format(stored.learner), stacklevel=2)
        return _through_views(_with_only(source, whole), env)
    if not env.has_views:
        return source  # the env's own observations may be that view
    if stored.learner != wanted.learner:
        raise ValueError(
            f"the dataset's learner saw {stored.learner}, but this one sees {wanted.learner}, and the dataset has no "
            "whole observations of this env to make that from: use the same learner_obs"
        )
    target = _with_only(source, source.codec)
    target.keep_expert_view(env.expert_space, wanted)
    return target


def _from_recordings[Made: Tables](source: Made, env: EnvAdapter) -> Made:
    """Observations that came through no view are whole, if their shape or their space shows it."""
    if env.views[0] is not None and layout(env.raw_space) == layout(env.observation_space):
        if source.guessed or env.raw_space == env.observation_space:
            if len(source):
                warnings.warn(_VIEW_OR_WHOLE, stacklevel=2)
            return source
        if source.observation_space != env.raw_space:
            return source
    try:
        whole = in_spaces(source, env.raw_space, env.action_space)
    except ValueError:
        return source
    return _through_views(whole, env)


def _whole_columns(source: Tables, stored: ViewNames, env: EnvAdapter) -> ObservationColumns | None:
    """The columns that hold a whole observation of this env for every step, if there are any."""
    columns = None
    if stored.learner == WHOLE:
        columns = source.codec
    elif stored.expert == WHOLE and source.steps["has_expert_view"].all():
        columns = source.expert_codec
    return columns if columns and layout(columns.space) == layout(env.raw_space) else None


def _views_agree(source: Tables, whole: ObservationColumns, env: EnvAdapter) -> bool:
    """Whether the env's views give what is stored. Two functions may share a name, as all lambdas do."""
    sides = [(source.codec, env.observation_space), (source.expert_codec or source.codec, env.expert_space)]
    if any(layout(columns.space) != layout(space) for columns, space in sides):
        return False
    seen_by_both = np.flatnonzero(source.steps["has_expert_view"])
    if env.views_read_env or not len(seen_by_both):
        return True
    viewer = copy.copy(env)

    def seen(rows: np.ndarray) -> list[np.ndarray]:
        viewer.show(whole.unpack(source.steps, rows))
        return split(env.observation_space, viewer.obs) + split(env.expert_space, viewer.expert_obs)

    for rows in np.random.default_rng(0).choice(seen_by_both, (1 + _TRIALS // env.num_envs, env.num_envs)):
        stored = [part for columns, space in sides for part in split(space, columns.unpack(source.steps, rows))]
        now = seen(rows)
        if not _are_close(now, stored):
            # A view with chance in it cannot be judged. One that seldom blanks a sensor takes long to show that.
            return any(not _are_close(now, seen(rows)) for _ in range(1 + _REPEATS // env.num_envs))
    return True


def _are_close(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    return all(np.allclose(one, other, rtol=1e-4, atol=1e-6, equal_nan=True) for one, other in zip(first, second))


def _with_only[Made: Tables](source: Made, kept: ObservationColumns) -> Made:
    """A copy whose observations are these columns, with no view beside them."""
    target = type(source)(kept.space, source.action_space)
    target.env_count, target.clipped = source.env_count, source.clipped
    for block in blocks_of(source, np.arange(source.steps.size)):
        observations = target.codec.pack(kept.unpack(source.steps, block))
        target.append_joined(source.joined(block) | observations, len(block))
    ends = source.all_ends().rows()
    if kept is not source.codec:  # the expert never saw an episode's last observation, so the one before stands in
        ends |= target.codec.pack(kept.unpack(source.steps, ends["row"]))
    target.ends.append(ends, len(ends["row"]))
    return target


def _through_views[Made: Tables](whole: Made, env: EnvAdapter) -> Made:
    if not env.has_views:
        return whole
    if env.views_read_env and env.views[0] is not None and whole.steps.size:
        raise ValueError("a view that looks at the env itself cannot be applied to the dataset's stored observations")
    target = type(whole)(env.observation_space, env.action_space)
    target.keep_expert_view(env.expert_space, names_of(env.views))
    copy_steps(whole, target, viewer=None if env.views_read_env else copy.copy(env))
    return target
