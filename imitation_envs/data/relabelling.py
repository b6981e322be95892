"""A dataset's steps with a new expert's labels."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from gymnasium import Space, spaces

from imitation_envs.data.copying import blank_like, blocks_of, copy_steps, in_spaces
from imitation_envs.data.recordings import space_of
from imitation_envs.data.tables import Tables
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import join, leaves, split
from imitation_envs.spaces.types import Batch


class Answers(NamedTuple):
    """An expert's answers for some rows."""

    rows: np.ndarray
    actions: np.ndarray  # packed
    weights: np.ndarray | None
    probabilities: np.ndarray | None  # with NaN in rows that have none

    def extras(self) -> dict[str, np.ndarray]:
        """The optional columns, as `add_labels` takes them."""
        columns = {"weight": self.weights, "probabilities": self.probabilities}
        return {name: column for name, column in columns.items() if column is not None}


class Labeller(Protocol):
    """An expert that is asked about stored observations."""

    remembers: bool

    def label(self, observations: Batch, masks: np.ndarray | None, steps: np.ndarray | None) -> Iterator[Answers]:
        """Answer for each row, some at a time. `steps` are the rows' places in their episodes."""


def ask_about(dataset: Tables, rows: np.ndarray, labeller: Labeller) -> Iterator[Answers]:
    """The answers for these rows of `steps`. An expert with a memory must be asked about all of them."""
    steps = None
    episodes = dataset.episode_steps() if labeller.remembers else []
    if episodes and sum(map(len, episodes)) == len(rows):
        rows = np.concatenate(episodes)
        steps = np.concatenate([np.arange(len(episode)) for episode in episodes])
    for block in blocks_of(dataset, np.arange(len(rows))):
        asked = rows[block]
        masks = dataset.steps.read("action_mask", asked) if "action_mask" in dataset.steps else None
        for answers in labeller.label(dataset.expert_view(asked), masks, None if steps is None else steps[block]):
            yield answers._replace(rows=asked[answers.rows])


def relabelled[Made: Tables](source: Made, expert: object, adapt: Callable[[Space, Space], Labeller]) -> Made:
    """Label every step. `adapt` makes the expert answer for an observation space and an action space."""
    source.flush()
    if source.guessed and hasattr(expert, "observation_space") and hasattr(expert, "action_space"):
        source = in_spaces(source, expert.observation_space, expert.action_space)
    observation_space = source.observation_space if source.expert_space is None else source.expert_space
    action_space = source.action_space
    if source.guessed:
        observation_space, action_space = _with_categories(source), _with_fractions(action_space)
    answers = list(ask_about(source, np.arange(source.steps.size), adapt(observation_space, action_space)))

    actions, target = Actions(action_space), blank_like(source)
    if source.guessed and answers:
        labels = actions.unpack(np.concatenate([some.actions for some in answers]))
        target = type(source)(source.observation_space, _space_for(labels, source.action_space))
        target.guessed = True
    copy_steps(source, target, with_labels=False)
    for some in answers:
        packed = target.actions.check_many(actions.unpack(some.actions), len(some.rows), "the expert answered")
        target.add_labels(some.rows, packed, **some.extras())
    return target


def _with_categories(source: Tables) -> Space:
    """Recordings of one whole number a step come from a `Discrete` space, which a table can be asked about."""
    space = source.observation_space
    if space.shape != () or np.issubdtype(space.dtype, np.floating) or not source.steps.size:
        return space
    values = np.asarray(source.codec.unpack(source.steps, slice(None)))
    return spaces.Discrete(int(values.max()) + 1) if values.min() >= 0 else space


def _with_fractions(space: Space) -> Space:
    """A log of whole numbers does not show that the new expert must give such."""
    return space_of(join(space, [np.empty((0, *leaf.shape)) for leaf in leaves(space)]))


def _space_for(labels: Batch, space: Space) -> Space:
    """The guessed space, with floats where it had whole numbers and the labels are none of those."""
    parts = []
    for array, leaf in zip(split(space, labels), leaves(space)):
        fits = leaf.dtype.kind == "f" or ((array % 1 == 0) & (array >= leaf.low) & (array <= leaf.high)).all()
        parts.append(np.empty((0, *leaf.shape), leaf.dtype if fits else float))
    return space_of(join(space, parts))
