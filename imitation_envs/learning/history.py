"""A short memory for any learner: the last few observations."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from imitation_envs.adapters.layers import AnyEnv, find_attribute, has_subprocesses, layers, stack_of
from imitation_envs.adapters.subenvs import in_each
from imitation_envs.common.checks import check_count
from imitation_envs.data.examples import Examples
from imitation_envs.learning.kinds import LearnerLike, as_learner
from imitation_envs.learning.learner import Learner, Record
from imitation_envs.learning.player import with_explicit_state
from imitation_envs.learning.policy import Inputs, Policy, State
from imitation_envs.learning.policy_kinds import Part
from imitation_envs.learning.stacking import Stacker, check_order, choose_axes
from imitation_envs.spaces.compatibility import layout
from imitation_envs.spaces.nested import count, leaves, split
from imitation_envs.spaces.types import Batch, Index
from imitation_envs.storage.spaces import check_size

MOST_STEPS = 1000


class History(Learner):
    """Gives any learner the last `steps` observations, so that it can tell velocities from positions, say.

    They come oldest first, and an episode's first observation stands in for those before it. Vectors are joined end to
    end, and images by their channels. An estimator also gets the change from each frame of floats to the next. An SB3
    model must be built for the stacked input, as by `FrameStackObservation` or `VecFrameStack`, and gets zeros
    before an episode's start if that gives it such.

    The policy takes one observation at a time and keeps the others itself, and the dataset stores each once.

    Args:
        learner: whatever `learn` takes. By default it is the default network.
        steps: how many observations it sees, the newest included. At most 1,000.
    """

    def __init__(self, learner: LearnerLike = None, steps: int = 4) -> None:
        self.learner = as_learner(learner)
        self.steps = _checked(steps)

    @property
    def own_env(self) -> AnyEnv | None:
        """That of the learner inside."""
        return self.learner.own_env

    def check(self, observation_space: Space, action_space: Space) -> None:
        """Raise if the learner cannot learn from the stacked observations."""
        stacked = self._stacker(observation_space).space
        try:
            self.learner.check(stacked, action_space)
        except ValueError as error:
            raise ValueError(
                f"History(steps={self.steps}) gives inputs of shape {_shapes(stacked)}: {error}"
            ) from error

    def begin(self, seed: int) -> None:
        """A run starts or resumes."""
        self.learner.begin(seed)

    def fit(self, examples: Examples, seed: int) -> HistoryPolicy:
        """Fit the learner to the labels whose earlier steps are known."""
        stacker = self._stacker(examples.observation_space)
        return HistoryPolicy(self.learner.fit(StackedExamples(examples.in_episodes(), stacker), seed), stacker)

    def adopt(self, policy: Policy) -> None:
        """Go back to a policy that `fit` returned."""
        if isinstance(policy, HistoryPolicy):
            self.learner.adopt(policy.inner)

    def finish(self, examples: Examples) -> None:
        """The run has ended."""
        self.learner.finish(StackedExamples(examples.in_episodes(), self._stacker(examples.observation_space)))

    def log(self, record: Record) -> None:
        """A round's record in the history is complete."""
        self.learner.log(record)

    def _stacker(self, space: Space) -> Stacker:
        sb3_model = getattr(self.learner, "model", None)
        model_space = getattr(sb3_model, "observation_space", None)
        check_order(space, model_space)
        axes = choose_axes(space, self.steps, model_space)
        # Our networks find the changes by whitening. A tree or a plain scaler cannot.
        changes = hasattr(self.learner, "estimator")
        return Stacker(space, self.steps, axes, changes, _pads_with_zeros(sb3_model))


def _pads_with_zeros(sb3_model: object) -> bool:
    """As SB3's `VecFrameStack` does, and Gymnasium's `FrameStackObservation` if it is told to."""
    if stack_of(sb3_model) is not None:
        return True
    env = getattr(sb3_model, "env", None)
    if env is None or has_subprocesses(layers(env)[-1]):
        return False
    return any(in_each(env, lambda sub_env: find_attribute(sub_env, "padding_type") == "zero"))


class StackedExamples(Examples):
    """Examples whose observations are stacked as they are read. All else is that of the plain ones."""

    def __init__(self, plain: Examples, stacker: Stacker) -> None:
        self._plain, self._stacker = plain, stacker
        self.observation_space = stacker.space

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_plain"), name)

    def subset(self, index: Index) -> StackedExamples:
        """The examples at these positions, which must rise."""
        return StackedExamples(self._plain.subset(index), self._stacker)

    def without_masks(self) -> StackedExamples:
        """The same examples, as if every action had been allowed."""
        return StackedExamples(self._plain.without_masks(), self._stacker)

    def observations(self, index: Index = slice(None)) -> Batch:
        """The stacked observations of some labels."""
        return self._read(self._plain.window_rows(index, self._stacker.steps))

    def step_observations(self, rows: Index) -> Batch:
        """The stacked observations at any steps."""
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(self._dataset.steps.size))
        return self._read(self._plain.step_windows(np.asarray(rows), self._stacker.steps))

    def _read(self, window_rows: np.ndarray) -> Batch:
        oldest_known = (window_rows >= 0).argmax(1, keepdims=True)
        rows = np.where(window_rows >= 0, window_rows, np.take_along_axis(window_rows, oldest_known, 1))
        parts = split(self._plain.observation_space, self._plain.step_observations(rows.ravel()))
        windows = [part.reshape(*rows.shape, *part.shape[1:]) for part in parts]
        if self._stacker.zero_padding:
            windows = [np.where(window_rows.T >= 0, window.T, 0).T for window in windows]
        return self._stacker(windows)


class HistoryPolicy(Policy):
    """Plays `inner` on the stacked observations. Call `reset()` as each episode begins.

    Its state is a flag for whether the episode has begun, a window of frames for each leaf, and the state of `inner`.
    """

    def __init__(self, inner: Policy, stacker: Stacker) -> None:
        super().__init__(stacker.frame_space, inner.action_space)
        self.inner, self.stacker = inner, stacker
        self._player = with_explicit_state(inner)

    def initial_state(self, num_envs: int) -> State:
        """Zeros, which the first observation replaces."""
        steps = self.stacker.steps
        windows = [np.zeros((num_envs, steps, *leaf.shape), leaf.dtype) for leaf in leaves(self.observation_space)]
        return (np.zeros(num_envs, np.float32), *windows, *self._player.initial_state(num_envs))

    def step(self, inputs: Inputs, state: State) -> tuple[Batch, State]:
        """The actions for one step, and the memory after it."""
        frames = split(self.observation_space, inputs.observations)
        begun, inner_state = state[0], state[1 + len(frames) :]
        windows = [np.concatenate([old[:, 1:], frame[:, None]], axis=1) for old, frame in zip(state[1:], frames)]
        if np.count_nonzero(begun) < len(begun):
            if not self.stacker.zero_padding:
                for window, frame in zip(windows, frames):
                    window[begun == 0] = frame[begun == 0, None]
            begun = np.ones_like(begun)
        stacked = Inputs(self.stacker(windows), inputs.steps, inputs.rng, inputs.mask)
        actions, inner_state = self._player.step(stacked, inner_state)
        return actions, (begun, *windows, *inner_state)

    def act(self, observations: Batch) -> Batch:
        """The actions if each observation were the first of an episode."""
        rows = count(self.observation_space, observations)
        actions, _ = self.step(Inputs(observations, np.zeros(rows, int), self._rng), self.initial_state(rows))
        return actions


def describe(policy: HistoryPolicy) -> dict[str, object]:
    """What a file holds of the policy."""
    stacker = policy.stacker
    stacking = {name: getattr(stacker, name) for name in ("steps", "axes", "changes", "zero_padding")}
    return {"inner": policy.inner} | stacking


def build(part: Part, observation_space: Space, action_space: Space) -> HistoryPolicy:
    """Undo `describe`."""
    steps, inner = _checked(part("steps")), part("inner")
    check_size(steps * spaces.flatdim(observation_space))
    stacker = Stacker(observation_space, steps, part("axes"), part("changes"), part("zero_padding"))
    if not isinstance(inner, Policy) or layout(inner.observation_space) != layout(stacker.space):
        raise ValueError(f"its inner policy is not for {steps} stacked observations")
    return HistoryPolicy(inner, stacker)


def _checked(steps: int) -> int:
    if check_count("steps", steps) > MOST_STEPS:
        raise ValueError(f"steps must be at most {MOST_STEPS:,}, not {steps}: for more, use a recurrent learner")
    return int(steps)


def _shapes(space: Space) -> str:
    return ", ".join(str(leaf.shape) for leaf in leaves(space))
