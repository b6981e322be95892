"""Episodes as a stream of frames with the actions chosen in them: played on an env, or read from a dataset."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import gymnasium as gym
import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.data.dataset import Dataset
from imitation_envs.evaluation import PlayedEpisode, step_limit
from imitation_envs.experts.adapters.kinds import adapt_expert
from imitation_envs.runner import ExpertDriver, play
from imitation_envs.spaces.nested import is_image, leaves, split
from imitation_envs.spaces.tensors import to_numpy

if TYPE_CHECKING:
    from imitation_envs.experts.base import AnyExpert

LINGER = 0.75  # seconds, on an episode's last frame
_BLOCK = 64  # steps of a dataset that are read at a time


@dataclass(frozen=True)
class Moment:
    """One state of an episode, and what was chosen in it. An action is a packed batch of one."""

    frame: np.ndarray  # (height, width, 3) bytes
    total_reward: float  # so far
    action: np.ndarray | None = None  # the learner's; None if it did not choose, as in an episode's last state
    label: np.ndarray | None = None  # the expert's; None if it was not asked


def frame_rate(env: gym.Env) -> float:
    """The env's own steps a second."""
    return env.metadata.get("render_fps") or 30


def render(env: gym.Env) -> np.ndarray:
    """The env's frame; of a batch, the first sub-env's."""
    frame = env.render()
    if frame is None:
        raise ValueError(f"{env.unwrapped} cannot be shown: its render() gives no frame")
    frame = np.asarray(to_numpy(frame))
    return as_picture(frame[0] if frame.ndim == 4 else frame)


def as_picture(image: np.ndarray) -> np.ndarray:
    """An image in any usual layout as (height, width, 3) bytes. Of stacked frames, the newest."""
    if image.dtype.kind == "f" and image.max() <= 1:
        image = image * 255
    while image.ndim > 3:
        image = image[-1]
    image = np.atleast_3d(image)
    if image.shape[0] < image.shape[2] and image.shape[2] not in (3, 4):
        image = np.moveaxis(image, 0, 2)
    channels = image.shape[2]
    if channels % 3 == 0:
        return image[..., -3:].astype(np.uint8)
    is_opaque_rgba = channels == 4 and (image[..., 3] == 255).all()
    return image[..., [0, 1, 2] if is_opaque_rgba else [-1, -1, -1]].astype(np.uint8)


class Performance:
    """A policy's episodes on an env that renders. Episode i is reset with `seed + i`, as in `evaluate`.

    An `expert` is asked at every step too, but never acts. Of a batch, the first sub-env is followed.
    """

    def __init__(self, adapter: EnvAdapter, policy: AnyExpert, expert: AnyExpert | None, seed: int) -> None:
        self.played: dict[int, PlayedEpisode] = {}  # the episodes that have ended, by their numbers
        self._adapter = adapter
        self._seed = seed
        self._player = ExpertDriver(adapt_expert(policy, adapter, as_policy=True))
        self._expert_adapter = None if expert is None else adapt_expert(expert, adapter)
        self._expert = self._expert_adapter and ExpertDriver(self._expert_adapter)
        self._annotate = getattr(adapter.env.unwrapped, "annotate", None)  # our games draw the two actions
        self._total_reward = 0.0

    def __iter__(self) -> Iterator[Iterator[Moment]]:
        return map(self._episode, itertools.count())

    def _episode(self, number: int) -> Iterator[Moment]:
        adapter = self._adapter
        adapter.reset(self._seed + number)
        self._total_reward = 0.0
        for length, result in enumerate(play(adapter, self._choose), 1):
            yield self._moment
            self._total_reward += float(np.ravel(adapter.reward)[0])
            if length == step_limit(adapter) or (adapter.ended is not None and adapter.ended[0]):
                self.played[number] = PlayedEpisode(self._total_reward, length, adapter.info(result, 0))
                yield Moment(render(adapter.env), self._total_reward)
                return

    def _choose(self) -> np.ndarray:
        """The policy's actions. The moment in which it chose them is kept."""
        actions, label = self._player(), None
        if self._expert and self._expert_adapter:
            label = self._expert.propose()[:1]
            self._expert_adapter.observe(actions)
            if self._annotate:
                self._annotate(actions[0], label[0], False)
        self._moment = Moment(render(self._adapter.env), self._total_reward, actions[:1].copy(), label)
        return actions


def recorded_episodes(dataset: Dataset, name: str) -> Iterator[Iterator[Moment]]:
    """A dataset's episodes, drawn from the images in its observations. Steps of no episode come last, as one."""
    if not any(map(_is_picture, leaves(dataset.observation_space))):
        raise ValueError(
            f"{name} has nothing to draw: its observations, in {dataset.observation_space}, hold no image. "
            "To see a policy play, name the env: watch ENV --policy FOLDER"
        )
    episodes = dataset.episode_steps()
    is_loose = np.ones(dataset.steps.size, bool)
    for rows in episodes:
        is_loose[rows] = False
    return (_recorded_moments(dataset, rows) for rows in [*episodes, np.flatnonzero(is_loose)] if len(rows))


def _is_picture(leaf: gym.Space) -> bool:
    """Bytes on two axes or more; or floats, with an axis of one or three channels."""
    shape = leaf.shape or ()
    has_channels = isinstance(leaf, gym.spaces.Box) and len(shape) >= 3 and bool({shape[-3], shape[-1]} & {1, 3})
    return is_image(leaf) or has_channels


def _recorded_moments(dataset: Dataset, episode: np.ndarray) -> Iterator[Moment]:
    space, total_reward = dataset.observation_space, 0.0
    for rows in np.split(episode, range(_BLOCK, len(episode), _BLOCK)):
        steps = dataset.joined(rows)
        parts = split(space, dataset.codec.unpack(dataset.steps, rows))
        cameras = [part for leaf, part in zip(leaves(space), parts) if _is_picture(leaf)]
        for row in range(len(rows)):
            frame = _side_by_side([as_picture(camera[row]) for camera in cameras])
            action = None if steps["expert_acted"][row] else steps["executed_action"][[row]]
            label = steps["expert_action"][[row]] if steps["labelled"][row] else None
            yield Moment(frame, total_reward, action, label)
            total_reward += float(steps["reward"][row])


def _side_by_side(pictures: list[np.ndarray]) -> np.ndarray:
    height = max(len(picture) for picture in pictures)
    return np.hstack([np.pad(picture, ((0, height - len(picture)), (0, 0), (0, 0))) for picture in pictures])
