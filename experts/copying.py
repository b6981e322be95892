"""Copying an expert that refers to its env, as a closure often does, so that the copy refers to another env."""

import io
import pickle
from typing import Any

from imitation_envs.adapters.kinds import kind_of
from imitation_envs.adapters.subenvs import layers
from imitation_envs.common import pickling


class Detached:
    """An expert, pickled with a gap wherever it refers to this env or to a wrapper round it."""

    def __init__(self, expert: Any, env: Any) -> None:
        base, gaps = layers(env)[-1], []

        class Writer(pickling.Pickler):
            def persistent_id(self, value: Any) -> str | None:
                if not (kind_of(value) and layers(value)[-1] is base):
                    return None
                gaps.append("base" if value is base else "wrapper")
                return gaps[-1]

        Writer(file := io.BytesIO()).dump(expert)
        self._pickled, self.refers_to_env = file.getvalue(), bool(gaps)

    def attached(self, env: Any) -> Any:
        class Reader(pickle.Unpickler):
            def persistent_load(self, gap: str) -> Any:
                return layers(env)[-1] if gap == "base" else env

        return Reader(io.BytesIO(self._pickled)).load()
