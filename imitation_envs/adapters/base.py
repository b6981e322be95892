"""Any kind of env as a NumPy batch of sub-envs, so that labelling and evaluating are each written once."""

import contextlib
import copy
import functools
import json
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.adapters import normalizers
from imitation_envs.adapters.game_states import can_restore, game_states, restore_games
from imitation_envs.adapters.idling import can_idle
from imitation_envs.adapters.masks import MaskReader
from imitation_envs.adapters.metadata import read_metadata
from imitation_envs.adapters.views import View, ViewArgument, batched
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.flags import all_set
from imitation_envs.spaces.nested import Batcher, join, leaves, put, split, take
from imitation_envs.spaces.tensors import PLAIN_TYPES, TensorMaker, is_tensor, to_numpy
from imitation_envs.spaces.types import Batch, Flags

type Seed = int | Sequence[int | None] | None
type Options = dict[str, Any] | None


class EnvAdapter(ABC):
    """Steps an env and keeps track of it. Its arrays are replaced, never written to, so they may be kept.

    Attributes:
        obs: the learner's view of the observations that the next actions are chosen from; None before a reset.
        observation_space, batcher: those of the learner's view.
        expert_obs, expert_space, expert_batcher: the same for the expert's view.
        raw_space: the space of one sub-env's whole observation, `raw_obs`.
        views: `learner_obs` and `expert_obs`, as they were given.
        uses_tensors: whether the env speaks torch. That is known from the first reset on.
        live: the sub-envs whose next action will be played. The others wait for a reset.
        taking_part: how many sub-envs, from the first on, anybody looks at. It is all, except under `only_first`.
        rng: for mixing and for mixtures. It is never the env's own generator.
        reward, terminated, truncated: those of the latest step.
        ended: which episodes the latest step ended; None if it ended none.
        next_obs: the learner's view of what the latest step led to, before any reset.
    """

    # What changes at each step. Python reads an object's attributes more slowly once its `__dict__` has thirty.
    __slots__ = (
        "__dict__",
        "_is_stuck",
        "_mask",
        "began",
        "clock",
        "ended",
        "expert_obs",
        "live",
        "next_obs",
        "obs",
        "reward",
        "terminated",
        "truncated",
    )

    reward: Any
    terminated: Any
    truncated: Any
    next_obs: Any
    _raw_obs: Any = None  # only with views

    def __init__(self, env: Any, num_envs: int, raw_space: spaces.Space, action_space: spaces.Space) -> None:
        self.env = env
        self.num_envs = self.taking_part = self._stepped = num_envs
        self.action_space = action_space
        self.actions = Actions(action_space)
        self.action_shape = (num_envs, *self.actions.shape)
        # A VecNormalize that is put on later rewrites a Dict in place.
        self.raw_space = copy.deepcopy(raw_space) if isinstance(raw_space, spaces.Dict) else raw_space
        self.raw_batcher = self.batcher = self.expert_batcher = Batcher(self.raw_space)
        self.observation_space = self.expert_space = self.raw_space
        self.views: tuple[ViewArgument, ViewArgument] = (None, None)
        self.has_views = False
        self.everyone, self.nobody = np.ones(num_envs, bool), np.zeros(num_envs, bool)
        self.obs: Any = None
        self.expert_obs: Any = None
        self.live = self.nobody
        self.ended: Flags | None = None
        self.rng = np.random.default_rng()
        self.clock = 0
        self.began = np.zeros(num_envs, int)
        self._masks = MaskReader(env, self.actions, num_envs)
        self._mask: Flags | None = None
        self._is_stuck = False  # whether the mask leaves some sub-env no action
        self.uses_tensors = False
        self._make_tensors: TensorMaker | None = None
        self._is_plain = not self._masks.has_method  # no views, masks or tensors, so that a step may skip all that

    @abstractmethod
    def reset(self, seed: Seed = None, options: Options = None) -> Any:
        """Reset, and return what the env returned, with the learner's view."""

    @abstractmethod
    def reset_each(self, seed: int | None, options: dict[str, np.ndarray] | None) -> Any:
        """Reset every sub-env, with its own value of each option."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> Any:
        """Play packed actions, and return what the env returned, with the learner's view."""

    @abstractmethod
    def info(self, result: Any, env_index: int) -> dict[Any, Any]:
        """One sub-env's whole info for the step that returned `result`. At an episode's end it is that episode's."""

    def reset_ended(self) -> None:  # noqa: B027
        """After a step, reset the sub-envs that have ended and that the env will not reset."""

    @contextlib.contextmanager
    def only_first(self, count: int) -> Iterator[None]:
        """Meanwhile only so many sub-envs matter. Where the others are objects of their own, they stand still."""
        before = self.taking_part, self._stepped
        self.taking_part = count
        self._stepped = count if can_idle(self.env) else self.num_envs
        try:
            yield
        finally:
            self.taking_part, self._stepped = before

    @property
    def steps(self) -> np.ndarray:
        """How many steps each sub-env's episode has had."""
        return self.clock - self.began

    @property
    def raw_obs(self) -> Any:
        """The whole observations that `obs` is a view of."""
        return self._raw_obs if self.has_views else self.obs

    @property
    def mask(self) -> Flags | None:
        """The action mask for `obs`, or None if the env gives none. It allows all in a sub-env that is not live.

        Raises:
            ValueError: if it allows nothing, so that no action can be chosen.
        """
        if self._is_stuck:
            env_index = self.actions.allows_any(self._mask).argmin()  # type: ignore[arg-type]
            raise ValueError(
                f"the action mask allows no action at step {self.steps[env_index]} of the episode in env "
                f"{env_index}, although that episode has not ended"
            )
        return self._mask

    @functools.cached_property
    def metadata(self) -> dict[str, Any]:
        """The env's `oracle`, `metrics`, `ratios`, `episodes` and `max_steps`; None for what it does not state."""
        return read_metadata(self.env)

    def to_env(self, values: Any) -> Any:
        """NumPy values, in any dicts and tuples, as the env's own arrays: for a tensor env, copies on its device."""
        return values if self._make_tensors is None else self._make_tensors(values)

    def read_actions(self, actions: Any) -> np.ndarray:
        """A packed copy of what a user passed to `step`. It is only cast: the env may judge the values."""
        try:
            if self.actions.nested:
                return self.actions.read_nested(actions, self.num_envs)
            array = actions if type(actions) in PLAIN_TYPES else to_numpy(actions)
            return np.array(array, self.actions.dtype).reshape(self.action_shape)
        except TypeError, ValueError:
            wanted = f"an action in {self.action_space}"
            if self.num_envs > 1:
                wanted += f" for each of {self.num_envs} envs"
            raise ValueError(f"expected {wanted}, not {actions!r}") from None

    def set_views(self, arguments: tuple[ViewArgument, ViewArgument], learner: View, expert: View) -> None:
        """Let each side see only its view, from the next reset on."""
        self.views, self.has_views, self._is_plain = arguments, True, False
        self._learner_view, self._expert_view = learner, expert
        self.obs = self.expert_obs = None
        self.live = self.nobody
        self.observation_space, self.batcher = learner.space, Batcher(learner.space)
        self.expert_space, self.expert_batcher = expert.space, Batcher(expert.space)

    def copy_views(self, other: EnvAdapter) -> None:
        """Use the views of an adapter whose env has the same observations."""
        if other.has_views:
            self.set_views(other.views, other._learner_view.on(self.env), other._expert_view.on(self.env))

    @property
    def views_read_env(self) -> bool:
        """Whether a view looks at the env itself, so that an env of another kind or width cannot stand in for it."""
        return self.has_views and (self._learner_view.reads_env or self._expert_view.reads_env)

    def show(self, raw: Batch) -> None:
        """Make these the present observations, as if the env had returned them."""
        self.obs = self.expert_obs = raw
        if self.has_views:
            self._raw_obs = raw
            self.obs = self._learner_view(raw, self.to_env)
            self.expert_obs = self._expert_view(raw, self.to_env)

    @abstractmethod
    def twin(self, num_envs: int) -> EnvAdapter | None:
        """A separate native batch with the same views and the very same episodes, if the env is one of our games."""

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Keep any running normaliser as it is meanwhile, so that returns can be compared."""
        with normalizers.steady_rewards(self.env, in_sub_envs=self.metadata["scales_rewards"]):
            yield

    def freeze_normalizers(self) -> None:
        """Stop every `NormalizeObservation` for good, with a warning, since stored observations must not go stale."""
        if normalizers.freeze(self.env):
            warnings.warn(
                "NormalizeObservation has been frozen, or stored observations would go stale. The policy "
                "needs these same statistics wherever it plays",
                stacklevel=5,
            )

    def normalizer_state(self) -> dict[str, np.ndarray]:
        """The statistics of every `NormalizeObservation`, in sub-envs too. It is empty if there is none."""
        return normalizers.save(self.env)

    def load_normalizer_state(self, state: dict[str, np.ndarray]) -> None:
        """Take over, frozen, the `normalizer_state` of an env of any kind and width."""
        if state:
            normalizers.load(self.env, state, self.num_envs)

    @functools.cached_property
    def restores_exactly(self) -> bool:
        """Whether `load_state_dict` makes the env go on exactly as it would have. Only our games allow that."""
        return can_restore(self.env)

    def state_dict(self) -> dict[str, np.ndarray]:
        """Where the env stands between two steps. It is empty before a reset, and unless `restores_exactly`."""
        if not self.restores_exactly or self.obs is None:
            return {}
        state = {"env": game_states(self.env), "live": self.live, "steps": self.steps}
        state["rng"] = np.frombuffer(json.dumps(self.rng.bit_generator.state).encode(), np.uint8)
        for number, part in enumerate(split(self.raw_space, self.raw_obs)):
            state[f"obs{number}"] = part
        return state

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        """Go back to a `state_dict` that is not empty. Other keys are ignored."""
        self.reset(0)
        self.live, self.began = np.array(state["live"]), self.clock - state["steps"]
        restore_games(self.env, state["env"], self.steps, self.live)
        parts = [np.array(state[f"obs{number}"]) for number in range(len(leaves(self.raw_space)))]
        self.show(join(self.raw_space, parts))
        self.rng.bit_generator.state = json.loads(state["rng"].tobytes())

    def _notice_tensors(self, observations: Any) -> None:
        """Learn from a reset's observations which kind of array the env uses."""
        tensors = [part for part in self.raw_batcher.split(observations) if is_tensor(part)]
        if tensors:
            self._make_tensors = TensorMaker(tensors[0])
            self.uses_tensors, self._is_plain = True, False

    def _set_mask(self, mask: Flags | None) -> None:
        if mask is not None:
            if self._stepped < self.num_envs and self._mask is not None:
                mask = np.concatenate([mask[: self._stepped], self._mask[self._stepped :]])
            if not all_set(self.live):
                mask = mask | ~self.live[:, None]
            self._is_plain = False
        self._mask = mask
        self._is_stuck = mask is not None and not all_set(self.actions.allows_any(mask))

    def _begin(self, where: Flags, seed: Seed) -> None:
        """Account for sub-envs that were reset."""
        self.live = self.live | where
        self.began = np.where(where, self.clock, self.began)
        seeds = [int(one) for one in np.ravel(np.array(seed)) if one is not None]
        if seeds:
            self.rng = np.random.default_rng(np.random.SeedSequence(seeds, spawn_key=(1,)))

    def _restarted(self, ended: Flags, final: Batch | None, previous: Batch) -> None:
        """Account for sub-envs that the env reset within the step.

        Args:
            ended: which.
            final: their last raw observations. If the env does not tell, those before the step stand in.
            previous: `obs` before the step.
        """
        if final is None:
            final = take(previous, ended)
        elif isinstance(self.views[0], batched):  # it may rely on a row for each sub-env
            whole = take(self.raw_obs, slice(None))
            put(self.raw_space, whole, ended, final)
            final = take(self._learner_view(whole, self.to_env), ended)
        elif self.has_views:
            final = self._learner_view(final, self.to_env)
        self.next_obs = take(self.obs, slice(None))
        put(self.observation_space, self.next_obs, ended, final)
        self.began = np.where(ended, self.clock, self.began)


def options_of_each(options: dict[str, np.ndarray] | None) -> list[dict[str, Any]]:
    """Reset options that have a value for each sub-env, as a dict for each sub-env."""
    options = options or {}
    columns = [np.atleast_1d(values).tolist() for values in options.values()]
    return [dict(zip(options, row)) for row in zip(*columns)]
