"""Reaching the layers of a wrapped env, and the sub-envs of a vector env, in whichever process they live."""

import uuid
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import gymnasium as gym

_residents: dict[str, Any] = {}  # filled in worker processes only


def layers(env: Any) -> list[Any]:
    """An env's wrappers from the outside in, and last the env itself."""
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        return [env, *layers(env.env)]
    inner = None if isinstance(env, gym.Env) else vars(env).get("venv")
    return [env] if inner is None else [env, *layers(inner)]


def observation_scalers(env: Any) -> list[Any]:
    """The layers that are Gymnasium's `NormalizeObservation`."""
    kinds = (gym.wrappers.NormalizeObservation, gym.wrappers.vector.NormalizeObservation)
    return [layer for layer in layers(env) if isinstance(layer, kinds)]


def _in_subprocesses(base: Any) -> bool:
    return isinstance(base, gym.vector.AsyncVectorEnv) or "remotes" in vars(base)


def is_native(env: Any) -> bool:
    """Whether this is a vector env with no sub-envs behind it."""
    base = layers(env)[-1]
    return not (isinstance(base, gym.Env) or "envs" in vars(base) or _in_subprocesses(base))


def is_game(base: Any) -> bool:
    """Whether an unwrapped env is one of ours, single or native."""
    return "game" in vars(base) and hasattr(base, "batched")


def _serve(env: Any, key: str, method: str, arguments: Any) -> tuple[Any, Exception | None]:
    """Runs in a worker. An error goes back as a value, since raising it would end the worker."""
    try:
        if not method:
            _residents[key] = cloudpickle.loads(arguments.pickled)(env)
        elif env._imitation_envs_slot in arguments:
            return getattr(_residents[key], method)(*arguments[env._imitation_envs_slot]), None
    except Exception as error:
        return None, error
    return None, None


class _Job:
    """A worker calls only methods of its env. Unpickling this imports our module there, which adds one."""

    def __init__(self, build: Callable[[Any], Any]) -> None:
        self.pickled = cloudpickle.dumps(build)


gym.Env._imitation_envs_serve = _serve  # type: ignore[attr-defined]


class SubEnvObjects:
    """One object beside each sub-env, made there by `build(sub_env)`. An env that has none stands in."""

    def __init__(self, env: Any, build: Callable[[Any], Any]) -> None:
        self._base = base = layers(env)[-1]
        self._local: list[Any] = []
        self._key = uuid.uuid4().hex
        if not _in_subprocesses(base):
            sub_envs = [env] if isinstance(env, gym.Env) else [base] * env.num_envs if is_native(env) else base.envs
            self._local = [build(sub_env) for sub_env in sub_envs]
            return
        if isinstance(base, gym.vector.AsyncVectorEnv):
            base.set_attr("_imitation_envs_slot", list(range(base.num_envs)))
        else:
            for slot in range(base.num_envs):
                base.set_attr("_imitation_envs_slot", slot, indices=slot)
        for _, error in self._send("", _Job(build)):
            if error:
                raise error

    def call(self, method: str, arguments: dict[int, tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        """Call a method in each slot that has arguments. Every result that there is comes before any error."""
        if self._local:
            for slot, given in arguments.items():
                yield slot, getattr(self._local[slot], method)(*given)
        elif arguments:
            replies = self._send(method, arguments)
            yield from ((slot, replies[slot][0]) for slot in arguments if not replies[slot][1])
            for _, error in replies:
                if error:
                    raise error

    def _send(self, method: str, arguments: Any) -> Any:
        send = self._base.call if isinstance(self._base, gym.vector.AsyncVectorEnv) else self._base.env_method
        return send("_imitation_envs_serve", self._key, method, arguments)


def in_each(env: Any, function: Callable[[Any], Any]) -> list[Any]:
    """`function(sub_env)` for each sub-env of a vector env; nothing for a single or a native one."""
    if isinstance(env, gym.Env) or is_native(env):
        return []
    residents = SubEnvObjects(env, lambda sub_env: lambda: function(sub_env))
    return [result for _, result in residents.call("__call__", dict.fromkeys(range(env.num_envs), ()))]
