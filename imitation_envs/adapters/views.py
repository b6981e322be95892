"""What the learner or the expert sees of an observation: `learner_obs=` and `expert_obs=`."""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from imitation_envs.adapters.detached import Detached, detach_if_tied
from imitation_envs.adapters.layers import AnyEnv
from imitation_envs.adapters.references import env_objects, first_reached
from imitation_envs.spaces.inference import infer_space
from imitation_envs.spaces.nested import Batcher, children, count, take
from imitation_envs.spaces.types import Batch

type ViewArgument = str | int | Sequence[str | int] | Callable[[Any], Any] | None
"""A key, a list of keys, a function of one observation, `batched(function)`, or None for all of it."""

type ToEnv = Callable[[Any], Any]


@dataclass(frozen=True)
class batched:
    """Mark a function that takes a batch of observations, and returns an action, or a view, for each."""

    function: Callable[[Any], Any]

    def __call__(self, observations: Any) -> Any:
        return self.function(observations)


WHOLE = "the whole observation"


class ViewNames(NamedTuple):
    """What each side sees, in words that a dataset keeps."""

    learner: str
    expert: str


def names_of(views: tuple[ViewArgument, ViewArgument]) -> ViewNames:
    """Words for the arguments `learner_obs` and `expert_obs`."""
    return ViewNames(*map(_name_of, views))


def _name_of(view: ViewArgument) -> str:
    if view is None:
        return WHOLE
    if isinstance(view, batched):
        return _name_of(view.function)
    if callable(view):
        return f"what {getattr(view, '__name__', type(view).__name__)} gives"
    return repr(np.asarray(view).tolist())


class View:
    """Call it with a batch of raw observations to get a batch in `space`. This base class shows everything."""

    reads_env = False  # whether it looks at the env itself, as `lambda obs: env.render()` does

    def __init__(self, space: spaces.Space) -> None:
        self.space = space

    def __call__(self, raw: Any, to_env: ToEnv) -> Batch:
        return raw

    def on(self, env: AnyEnv) -> View:
        """The same view for another env of the same kind."""
        return self


class KeyView(View):
    """One part of a `Dict` or a `Tuple`, a smaller one of several parts, or some entries of a `Box`."""

    def __init__(self, name: str, keys: Any, raw_space: Any) -> None:
        self._several = isinstance(keys, list | tuple | range | np.ndarray)
        self._keys = list(keys) if self._several else [keys]
        parts: dict[Any, Any]
        if raw_space.shape is None:
            parts = dict(children(raw_space))
        else:
            parts = dict.fromkeys(range(raw_space.shape[0] if isinstance(raw_space, spaces.Box) else 0))
        if not self._keys or not all(isinstance(key, str | int | np.integer) and key in parts for key in self._keys):
            known = f"its keys are {list(parts)}" if raw_space.shape is None else f"it is {raw_space}"
            raise ValueError(
                f"{name} must be a key of the observation, a list of keys or a function, not {keys!r}: {known}"
            )
        if isinstance(raw_space, spaces.Box):
            space: Any = spaces.Box(raw_space.low[self._keys], raw_space.high[self._keys], dtype=raw_space.dtype.type)
        elif not self._several:
            space = parts[keys]
        elif isinstance(raw_space, spaces.Dict):
            space = spaces.Dict([(key, parts[key]) for key in self._keys])
        else:
            space = spaces.Tuple([parts[key] for key in self._keys])
        super().__init__(space)

    def __call__(self, raw: Any, to_env: ToEnv) -> Batch:
        if isinstance(raw, np.ndarray):
            return raw.take(self._keys, axis=1)
        if not self._several:
            return raw[self._keys[0]]
        parts = {key: raw[key] for key in self._keys}
        return parts if isinstance(raw, dict) else tuple(raw[key] for key in self._keys)


class FunctionView(View):
    """A user's function. It gets copies, as the env's own kind of array. Its space is found by trying it out."""

    def __init__(
        self,
        function: Callable[[Any], Any],
        env: AnyEnv,
        raw_space: spaces.Space,
        to_env: ToEnv,
        examples: Batch | None = None,
    ) -> None:
        self._function = function
        self._env = env
        self._raw_batcher = Batcher(raw_space)
        with np.errstate(all="ignore"):  # made-up observations may be impossible ones
            space = infer_space(
                lambda raw: self._outputs(raw, to_env), isinstance(function, batched), raw_space, examples
            )
        super().__init__(space)
        self._batcher = Batcher(self.space)

    def __call__(self, raw: Any, to_env: ToEnv) -> Batch:
        outputs = self._outputs(raw, to_env)
        return self._batcher.many(outputs) if isinstance(self._function, batched) else self._batcher.stack(outputs)

    @functools.cached_property
    def reads_env(self) -> bool:  # type: ignore[override]
        """Whether the function refers to the env."""
        return first_reached(self._function, env_objects(self._env)) is not None

    def on(self, env: AnyEnv) -> View:
        """This view for another env of the same kind."""
        if self._detached is None:
            return self
        moved = copy.copy(self)
        moved._function, moved._env = self._detached.attached(env), env
        return moved

    def __deepcopy__(self, memo: dict[int, Any]) -> View:
        """A function that does not read the env is shared, as it may hold a large model."""
        return self.on(copy.deepcopy(self._env, memo)) if self.reads_env else self

    @functools.cached_property
    def _detached(self) -> Detached | None:
        """The function without the env, if it refers to that."""
        return detach_if_tied(self._function, self._env)

    def _outputs(self, raw: Batch, to_env: ToEnv) -> Any:
        if isinstance(self._function, batched):
            return self._function(to_env(take(raw, slice(None))))
        rows = range(count(self._raw_batcher.space, raw))
        return [self._function(to_env(self._raw_batcher.row(raw, index))) for index in rows]
