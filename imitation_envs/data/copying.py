"""Making a dataset from others: in an env's spaces, joined, or of some episodes only."""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from gymnasium import Space

from imitation_envs.data.formats.keys import match_keys
from imitation_envs.data.recordings import fit_actions, fit_observations, space_of
from imitation_envs.data.tables import NO_ENV, Tables
from imitation_envs.spaces.clipping import Clipping
from imitation_envs.spaces.compatibility import check_spaces
from imitation_envs.spaces.key_order import reordered_masks, reordered_scores
from imitation_envs.spaces.nested import join, leaves, paths
from imitation_envs.storage.table import Columns

if TYPE_CHECKING:
    from imitation_envs.adapters.base import EnvAdapter

_BLOCK_BYTES = 1 << 25  # that are copied at a time
_WHO = "the dataset's actions include"


def blank_like[Made: Tables](source: Made) -> Made:
    """An empty dataset with the same spaces."""
    blank = type(source)(source.observation_space, source.action_space)
    blank.guessed = source.guessed
    return blank


def without_labels[Made: Tables](source: Made) -> Made:
    """A copy of the steps alone."""
    target = blank_like(source)
    copy_steps(source, target, with_labels=False)
    return target


def blocks_of(source: Tables, rows: np.ndarray) -> Iterator[np.ndarray]:
    """These rows, in pieces whose steps fit in memory."""
    size = max(1, _BLOCK_BYTES // source.steps.row_bytes)
    return (rows[start : start + size] for start in range(0, len(rows), size))


def in_spaces[Made: Tables](source: Made, observation_space: Space, action_space: Space) -> Made:
    """Recordings in these spaces. A dataset whose spaces are known must have them already."""
    target = type(source)(observation_space, action_space)
    if not source.guessed:
        check_spaces("dataset", source, target)
        if paths(source.action_space) == paths(action_space):  # or else its masks lie in another order
            return source
    copy_steps(source, target)
    return target


def copy_steps(
    source: Tables,
    target: Tables,
    rows: np.ndarray | None = None,
    *,
    with_labels: bool = True,
    viewer: EnvAdapter | None = None,
) -> None:
    """Append the source's steps to the target, in the target's spaces.

    Args:
        rows: in order, and of whole episodes. By default, all.
        with_labels: if not, the steps come without labels, and as if no expert had acted.
        viewer: is shown each observation, and its views are stored in their place.
    """
    ends = source.all_ends()
    rows = np.arange(source.steps.size) if rows is None else rows
    first_row, first_env = target.steps.size, target.env_count
    target.env_count += source.env_count
    if source.expert_space is not None:
        target.keep_expert_view(source.expert_space, source.views)
    clipping = Clipping(_WHO)
    for block in blocks_of(source, rows):
        columns = source.joined(block)
        columns["env_index"] = np.where(columns["env_index"] == NO_ENV, NO_ENV, columns["env_index"] + first_env)
        if source.expert_codec and target.expert_codec and "has_expert_view" in columns:
            columns |= target.expert_codec.pack(source.expert_codec.unpack(columns, slice(None)))
        columns |= _observations(source, target, columns, viewer) | _actions(source, target, columns, clipping)
        if "action_mask" in columns:
            columns["action_mask"] = reordered_masks(columns["action_mask"], source.actions, target.actions)
        if "probabilities" in columns:
            columns["probabilities"] = reordered_scores(columns["probabilities"], source.actions, target.actions)
        if not with_labels:
            columns = {name: column for name, column in columns.items() if name not in ("weight", "probabilities")}
            columns |= dict.fromkeys(("labelled", "expert_acted"), np.zeros(len(block), bool))
        target.append_joined(columns, len(block))
    target.clipped += source.clipped + clipping.count
    for block in blocks_of(source, np.flatnonzero(np.isin(ends["row"], rows))):
        columns = ends.rows(block)
        columns["row"] = first_row + np.searchsorted(rows, columns["row"])
        target.ends.append(columns | _observations(source, target, columns, viewer, are_last=True), len(block))


def _observations(
    source: Tables, target: Tables, columns: Columns, viewer: EnvAdapter | None, are_last: bool = False
) -> Columns:
    observations = source.codec.unpack(columns, slice(None))
    if viewer is not None and target.expert_codec is not None:
        viewer.show(observations)
        expert_view = target.expert_codec.pack(viewer.expert_obs) | {"has_expert_view": np.array(True)}
        return target.codec.pack(viewer.obs) | expert_view
    if source.guessed:
        if source.ends.size:  # only files come in episodes
            observations = match_keys(target.observation_space, observations)
        observations = fit_observations(target.observation_space, observations, any_size=are_last)
    return target.codec.pack(observations)


def _actions(source: Tables, target: Tables, columns: Columns, clipping: Clipping) -> Columns:
    executed, labels = (source.actions.unpack(columns[name]) for name in ("executed_action", "expert_action"))
    if not source.guessed:
        return {"executed_action": target.actions.pack(executed), "expert_action": target.actions.pack(labels)}
    fitted_labels = fit_actions(target.actions, labels, clipping)
    with warnings.catch_warnings(action="ignore"):  # the labels have been warned of, and counted
        fitted_executed = fit_actions(target.actions, executed, Clipping(_WHO))
    return {"executed_action": fitted_executed, "expert_action": fitted_labels}


def concatenated[Made: Tables](first: Made, second: Made) -> Made:
    """The steps of both. Spaces that are known go before guessed ones."""
    first.flush()
    second.flush()
    if first.guessed and second.guessed and first.steps.size and second.steps.size:
        observation_space = _wider(first.observation_space, second.observation_space)
        target = type(first)(observation_space, _wider(first.action_space, second.action_space))
        target.guessed = True
    else:
        target = blank_like(second if first.guessed and not (second.guessed and first.steps.size) else first)
    for source in (first, second):
        if not source.guessed:
            check_spaces("dataset", source, target)
        copy_steps(source, target)
    return target


def _wider(first: Space, second: Space) -> Space:
    """A guessed space in the shapes of the first, and in types that hold the numbers of both."""
    if paths(first) != paths(second):
        raise ValueError(f"a dataset in {first} cannot be joined with one in {second}")
    pairs = zip(leaves(first), leaves(second))
    return space_of(
        join(first, [np.empty((0, *one.shape), np.result_type(one.dtype, other.dtype)) for one, other in pairs])
    )
