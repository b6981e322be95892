"""Showing stored steps to a policy: to rebuild its memory, and to measure its loss."""

import math
from collections.abc import Iterator

import numpy as np

from imitation_envs.data.examples import Examples
from imitation_envs.data.recorder import Recorder
from imitation_envs.data.tables import Tables
from imitation_envs.learning.player import PolicyPlayer, has_memory
from imitation_envs.learning.policy import Inputs, Policy, State

_LONGEST = 2000  # steps of an episode that are replayed, at most
_LOSS_LABELS = 500  # that a loss is measured on
_LOSS_EPISODES = 8  # the same, for a policy with a memory
_LATE_STEP = 1 << 30  # at which a per-step policy plays its newest member


def memory_after(policy: Policy | None, recorder: Recorder, width: int | None = None) -> State:
    """The memory that the policy would have, had it seen the recorder's open episodes from their start.

    With a `width`, it is that of the first sub-envs only.
    """
    if policy is None or not has_memory(policy):
        return ()
    last_rows = recorder.last_rows[:width].tolist()
    player = PolicyPlayer(policy, len(last_rows))
    by_last_row = {rows[-1]: rows for rows in recorder.dataset.episode_steps()}
    episodes = [by_last_row.get(row, np.zeros(0, int)) for row in last_rows]
    for _ in _replay(player, recorder.dataset, episodes):
        pass
    return player.state


def mean_loss(policy: Policy, examples: Examples, dataset: Tables) -> float:
    """The mean squared error for a Box, and else the share of wrong actions, on a sample of the examples."""
    if not len(examples):
        return math.nan
    if has_memory(policy):
        actions, positions = _actions_with_memory(policy, examples, dataset)
    else:
        positions = examples.sample(_LOSS_LABELS)
        steps, rng = np.full(len(positions), _LATE_STEP), np.random.default_rng(0)
        inputs = Inputs(examples.observations(positions), steps, rng, examples.masks(positions))
        actions = PolicyPlayer(policy, len(positions)).act(inputs)
    return float(policy.actions.losses(actions, examples.actions(positions)).mean()) if len(positions) else math.nan


def _actions_with_memory(policy: Policy, examples: Examples, dataset: Tables) -> tuple[np.ndarray, np.ndarray]:
    """The policy's actions at the labels of some episodes, and those labels' positions."""
    sequences = examples.sequences()
    sequences = sequences[:: max(1, math.ceil(len(sequences) / _LOSS_EPISODES))]
    if not sequences:
        return policy.actions.blank(0), np.zeros(0, int)
    episodes = [rows[: np.flatnonzero(positions >= 0)[-1] + 1] for rows, positions in sequences]
    replayed = list(_replay(PolicyPlayer(policy, len(episodes)), dataset, episodes))
    rows, actions = (np.concatenate(column) for column in zip(*replayed))
    labelled = np.isin(rows, examples.rows)
    return actions[labelled], examples.rows.searchsorted(rows[labelled])


def _replay(
    player: PolicyPlayer, dataset: Tables, episodes: list[np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Play the episodes side by side, so that they end together. It yields each step's rows (or -1) and actions."""
    episodes = [rows[-_LONGEST:] for rows in episodes]
    length = max(map(len, episodes))
    starts = np.array([length - len(rows) for rows in episodes])
    grid = np.full((length, len(episodes)), -1)
    for index, rows in enumerate(episodes):
        grid[starts[index] :, index] = rows
    rng = np.random.default_rng(0)
    for tick, rows in enumerate(grid):
        shown = np.where(rows < 0, rows.max(), rows)  # until an episode starts, anything will do
        masks = dataset.steps.read("action_mask", shown) if "action_mask" in dataset.steps else None
        inputs = Inputs(dataset.codec.unpack(dataset.steps, shown), np.maximum(tick - starts, 0), rng, masks)
        yield rows, np.array(player.act(inputs), dataset.actions.dtype).reshape(len(rows), *dataset.actions.shape)
