"""Python values as JSON and arrays. Classes and functions are kept by name, and found again only if trusted."""

import importlib
import pkgutil
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.common.lazy import require
from imitation_envs.learning.files.archive import Arrays
from imitation_envs.learning.files.spaces import space_from_json, space_to_json

# Classes that any file may name: those that these modules define.
_SETTINGS = (
    "torch.nn.modules.activation",
    "stable_baselines3.common.torch_layers",
    *(f"stable_baselines3.{family}.policies" for family in ("common", "dqn", "sac", "td3")),
)
# Those of which it may hold objects too. They are only numbers, and so are spared skops, which is slow to import.
_PLAIN = (
    *(f"sklearn.linear_model._{name}" for name in ("base", "ridge", "logistic", "coordinate_descent")),
    *(f"sklearn.neural_network._{name}" for name in ("multilayer_perceptron", "stochastic_optimizers")),
    *("sklearn.pipeline", "sklearn.preprocessing._data", "sklearn.preprocessing._label"),
)


def name_of(thing: Any) -> str:
    return f"{thing.__module__}.{thing.__qualname__}"


def class_in(modules: Iterable[str], name: str) -> type | None:
    """The class of this dotted name, if one of the modules defines it."""
    module, _, attribute = name.rpartition(".")
    found = getattr(importlib.import_module(module), attribute, None) if module in modules else None
    return found if isinstance(found, type) and found.__module__ == module else None


def set_state(instance: Any, state: Any) -> None:
    if hasattr(instance, "__setstate__"):
        instance.__setstate__(state)
    else:
        vars(instance).update(state)


class Writer:
    """Encodes values. Their arrays gather in `arrays`, and the names that a reader must trust in `needs`."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self.needs: set[str] = set()

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind is list:
            return list(map(self.encode, value))
        if kind is tuple:
            return {"tuple": self.encode(list(value))}
        if kind is dict:
            return {"dict": [self.encode(list(pair)) for pair in value.items()]}
        if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
            return {"array" if kind is np.ndarray else "scalar": self._keep(np.asarray(value))}
        if kind is np.random.RandomState and (state := value.get_state(legacy=False))["bit_generator"] == "MT19937":
            return {"random_state": self.encode(state)}
        if isinstance(value, spaces.Space):
            return {"space": space_to_json(value)}
        if isinstance(value, type):
            if not class_in(_SETTINGS, name_of(value)):
                self.needs.add(name_of(value))
            return {"class": name_of(value)}
        if class_in(_PLAIN, name_of(kind)):
            return {"object": [name_of(kind), self.encode(value.__getstate__())]}
        from imitation_envs.learning.files import objects

        data, needs = objects.dump(value)
        self.needs |= needs
        return {"skops": self._keep(np.frombuffer(data, np.uint8))}

    def _keep(self, array: np.ndarray) -> str:
        self.arrays[name := str(len(self.arrays))] = array
        return name


class Reader:
    """Decodes what a `Writer` made."""

    def __init__(self, arrays: Arrays, trusted: Any) -> None:
        self.arrays = arrays
        trusted = list(trusted) if isinstance(trusted, Iterable) and not isinstance(trusted, str) else [trusted]
        if not all(isinstance(one, str) or hasattr(one, "__qualname__") for one in trusted):
            raise TypeError(f"trusted must be a list of classes, functions or their dotted names, not {trusted!r}")
        self.trusted = {one if isinstance(one, str) else name_of(one): one for one in trusted}

    def insist_on_trust(self, names: Iterable[str]) -> None:
        if missing := set(names) - set(self.trusted):
            raise ValueError(
                f"it needs code that is not trusted by default ({', '.join(sorted(missing))}). "
                f"If you trust that code and the file, pass trusted={sorted(names)}"
            )

    def decode(self, encoded: Any) -> Any:
        if isinstance(encoded, list):
            return list(map(self.decode, encoded))
        if not isinstance(encoded, dict):
            return encoded
        ((tag, content),) = encoded.items()
        match tag:
            case "tuple":
                return tuple(self.decode(content))
            case "dict":
                return dict(self.decode(content))
            case "array":
                return self.arrays.pop(content)  # once only, so that a small file cannot stand for a large model
            case "scalar":
                return self.arrays.pop(content)[()]
            case "random_state":
                return _random_state(self.decode(content))
            case "space":
                return space_from_json(content)
            case "class":
                if content.startswith(("stable_baselines3.", "torch.")):
                    require("stable_baselines3", "sb3")
                return class_in(_SETTINGS, content) or self._find(content)
            case "object" if kind := class_in(_PLAIN, content[0]):
                set_state(instance := object.__new__(kind), self.decode(content[1]))
                return instance
            case "skops":
                from imitation_envs.learning.files import objects

                return objects.load(self.arrays.pop(content).tobytes(), self.insist_on_trust)
        raise ValueError(f"it holds a value of an unknown kind, {tag!r}")

    def _find(self, name: str) -> Any:
        self.insist_on_trust([name])
        if not isinstance(self.trusted[name], str):
            return self.trusted[name]
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError):
            raise ValueError(f"{name} cannot be imported here: put the class itself in trusted") from None


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    if not 0 <= state["state"]["pos"] <= len(state["state"]["key"]) == 624:  # NumPy indexes by it unchecked
        raise ValueError("it holds a damaged random state")
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator
