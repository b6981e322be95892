"""Running code beside the sub-envs of a vector env, in whichever process they live."""

import inspect
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gymnasium as gym

from imitation_envs.adapters.layers import AnyEnv, has_subprocesses, is_native, is_single, layers
from imitation_envs.common import pickling

_AGENT = "_imitation_envs_agent"  # the attribute that a sub-env in another process is given
_objects: dict[str, Any] = {}  # filled in worker processes only


class _Agent:
    """Sits on a sub-env in its worker process, since a worker calls nothing but attributes of its env."""

    def __init__(self, env_index: int) -> None:
        self.env_index = env_index

    def __call__(self, task: str, *arguments: Any) -> tuple[Any, Exception | None]:
        """Do a task. An error goes back as a value, because raising it would end the worker."""
        try:
            return getattr(self, task)(*arguments), None
        except Exception as error:
            return None, error

    def run(self, pickled: bytes, keep_as: str | None) -> Any:
        function, values = pickling.loads(pickled)
        result = function(self._find_env(), *(each[self.env_index] for each in values))
        if keep_as is None:
            return result
        _objects[keep_as] = result
        return None

    def call(self, key: str, method: str, arguments: dict[int, tuple[Any, ...]]) -> Any:
        if self.env_index not in arguments:
            return None
        return getattr(_objects[key], method)(*arguments[self.env_index])

    def _find_env(self) -> gym.Env:
        """An attribute is not told whose it is, but the worker's loop that is calling us holds the env."""
        frame = inspect.currentframe()
        while frame is not None:
            for value in frame.f_locals.values():
                if isinstance(value, gym.Env) and vars(value).get(_AGENT) is self:
                    return value
            frame = frame.f_back
        raise RuntimeError("the sub-env was not found in its worker: use SyncVectorEnv or DummyVecEnv")


def _send(base: Any, task: str, *arguments: Any) -> list[tuple[Any, Exception | None]]:
    send = base.call if isinstance(base, gym.vector.AsyncVectorEnv) else base.env_method
    return list(send(_AGENT, task, *arguments))


def _raise_first(replies: list[tuple[Any, Exception | None]]) -> None:
    for _, error in replies:
        if error is not None:
            raise error


def _run_in_workers(base: Any, function: Callable[..., Any], values: Any, keep_as: str | None = None) -> list[Any]:
    agents = [_Agent(env_index) for env_index in range(base.num_envs)]
    if isinstance(base, gym.vector.AsyncVectorEnv):
        base.set_attr(_AGENT, agents)
    else:
        for agent in agents:
            base.set_attr(_AGENT, agent, indices=agent.env_index)
    replies = _send(base, "run", pickling.dumps((function, values)), keep_as)
    _raise_first(replies)
    return [result for result, _ in replies]


def in_each(env: AnyEnv, function: Callable[..., Any], *values: Sequence[Any]) -> list[Any]:
    """`function(sub_env)` for each sub-env of a vector env; nothing for a single or a native one.

    As with `map`, each of `values` gives each call one more argument.
    """
    if is_single(env) or is_native(env):
        return []
    base = layers(env)[-1]
    if has_subprocesses(base):
        return _run_in_workers(base, function, values)
    return list(map(function, base.envs, *values))


class SubEnvObjects:
    """One object beside each sub-env, made there by `build(sub_env)`. An env that has none stands in for them."""

    def __init__(self, env: AnyEnv, build: Callable[[Any], Any]) -> None:
        self._base = layers(env)[-1]
        self._key = uuid.uuid4().hex
        self._local: list[Any] = []
        if has_subprocesses(self._base):
            _run_in_workers(self._base, build, (), keep_as=self._key)
        elif is_single(env):
            self._local = [build(env)]
        elif is_native(env):
            self._local = [build(self._base) for _ in range(self._base.num_envs)]
        else:
            self._local = in_each(env, build)

    def call(self, method: str, arguments: dict[int, tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        """Call a method for each sub-env that has arguments, and yield its index and the result.

        Every result that there is comes before any error.
        """
        if self._local:
            for env_index, given in arguments.items():
                yield env_index, getattr(self._local[env_index], method)(*given)
        elif arguments:
            replies = _send(self._base, "call", self._key, method, arguments)
            for env_index in arguments:
                result, error = replies[env_index]
                if error is None:
                    yield env_index, result
            _raise_first(replies)
