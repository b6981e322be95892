"""Copying an expert or a view that refers to its env, as a closure often does, for another env."""

import contextlib
import io
import pickle
from typing import Any

from imitation_envs.adapters.layers import AnyEnv, kind_of, layers
from imitation_envs.common.pickling import Pickler


class Detached:
    """A value, pickled with a gap wherever it refers to this env or to a wrapper round it."""

    def __init__(self, value: object, env: AnyEnv, pickler_class: type[Pickler] = Pickler) -> None:
        base = layers(env)[-1]
        self.refers_to_env = False

        def gap_for(part: Any) -> str | None:
            if not kind_of(part) or layers(part)[-1] is not base:
                return None
            self.refers_to_env = True
            return "base" if part is base else "wrapper"

        file = io.BytesIO()
        pickler = pickler_class(file)
        pickler.persistent_id = gap_for
        pickler.dump(value)
        self._pickled = file.getvalue()

    def attached(self, env: AnyEnv) -> Any:
        """A new copy of the value, with this env in the gaps."""
        unpickler = pickle.Unpickler(io.BytesIO(self._pickled))
        unpickler.persistent_load = {"base": layers(env)[-1], "wrapper": env}.get  # type: ignore[method-assign]
        return unpickler.load()


def detach_if_tied(value: object, env: AnyEnv) -> Detached | None:
    """The value detached, if it refers to the env. None if it does not, or cannot be pickled to find out."""
    with contextlib.suppress(Exception):
        detached = Detached(value, env)
        return detached if detached.refers_to_env else None
    return None
