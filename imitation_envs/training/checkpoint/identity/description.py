"""Describing an expert, a learner or an env as text, by following its code to the values that it uses."""

import collections
import contextlib
import functools
import inspect
import json
import sys
import types
from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np

from imitation_envs.adapters.layers import layers
from imitation_envs.common.libraries import library_of
from imitation_envs.training.checkpoint.identity import objects, reach
from imitation_envs.training.checkpoint.identity.lookup import IGNORED, Lookup
from imitation_envs.training.checkpoint.identity.objects import MISSING, as_text
from imitation_envs.training.checkpoint.identity.source import Chain, digest, read_source

NO_SOURCE = "<no source>"
# The methods through which we, or a library, use an object.
_USES = ("__call__", "__getitem__", "forward", "predict", "transform", "reset", "step")
_EXPERT_USES = (*_USES, "act", "scores", "advance", "observe", "label")
_OTHER_USES = (*_USES, "step_wait", "begin", "fit", "adopt", "log", "study", "priority")
_MOST_ITEMS = 32  # of a container, that are listed one by one
_DEEPEST = 40  # steps in a path


class Description(TypedDict):
    """Texts by path, as in `{"Ridge.alpha": "2.0"}`."""

    named: dict[str, str]  # what the user chose
    defaults: dict[str, str]  # arguments left to a library, whose next release may choose otherwise
    details: dict[str, str]  # what was found inside. A mend may add or remove one, so only changes count
    releases: dict[str, str]  # of the libraries whose insides are among the details


def all_entries(description: Description) -> dict[str, str]:
    """Each path's text, whoever chose it."""
    return description["defaults"] | description["details"] | description["named"]


def describe(values: dict[str, Any], *, answers: bool = False) -> Description:
    """Describe each value under its path.

    With `answers`, the values are known by all that decides their answers, their methods' code and their weights
    included. Otherwise they are known by their settings, since weights are trained and methods may be mended.
    """
    lookup = Lookup(answers)
    for _ in range(2):  # a value may be read before the code that changes it is found
        describer = _Describer(lookup)
        for path, value in values.items():
            describer.add(path, value)
        if not lookup.memory:
            break
    return describer.description


class _Describer:
    def __init__(self, lookup: Lookup) -> None:
        self.description = Description(named={}, defaults={}, details={}, releases={})
        self._lookup, self._answers = lookup, lookup.answers
        self._uses = _EXPERT_USES if lookup.answers else _OTHER_USES
        self._entries = self.description["named"]  # where the next entry goes
        self._seen: dict[object, object] = {}  # holds each value, so that its id stays its own
        self._mentioned: set[str] = set()  # attributes, on objects that may only be reached in a loop
        self._depth = 0

    @contextlib.contextmanager
    def _into(self, entries: dict[str, str]) -> Iterator[None]:
        outer, self._entries = self._entries, entries
        self._depth += 1
        yield
        self._depth -= 1
        self._entries = outer

    def _is_new(self, *values: object) -> bool:
        key = tuple(map(id, values))
        is_new = key not in self._seen
        self._seen[key] = values
        return is_new

    def _members(self, owner: object, members: dict[Any, Any]) -> dict[Any, Any]:
        """Those that are no memory."""
        return {key: member for key, member in members.items() if not self._lookup.is_memory(owner, key)}

    def add(self, path: str, value: Any) -> None:
        """Describe any value."""
        text = as_text(value)
        if text is not None:
            is_secret = self._answers and ("'" in text or '"' in text)  # an expert's text may be a service's key
            self._entries[path] = f"<text {digest(text)}>" if is_secret else text
            if self._answers and isinstance(value, type) and reach.is_users(value) and self._is_new(value):
                self._add_class(path, value)
        elif self._depth < _DEEPEST:
            with self._into(self._entries):
                self._add_composite(path, value)

    def _add_composite(self, path: str, value: Any) -> None:
        if isinstance(value, functools.partial):
            self._add_call(path, value.func, value.args, value.keywords)
        elif inspect.ismethod(value):
            self._add_call(path, value.__func__, (value.__self__,), {})
        elif inspect.isfunction(value):
            self._add_call(path, value, (), {})
        elif inspect.isbuiltin(value) or isinstance(value, types.MethodWrapperType):
            self._entries[path] = value.__name__
            self.add(f"{path}.self", value.__self__)
        elif isinstance(value, dict | list | tuple | collections.deque):
            self._add_items(path, value)
        elif "__wrapped__" in objects.attributes_of(value):  # a cached or a compiled function
            self.add(path, value.__wrapped__)
        elif self._is_new(value):
            self._add_object(path, value)

    def _add_items(self, path: str, container: Any) -> None:
        items = self._members(container, container if isinstance(container, dict) else dict(enumerate(container)))
        if len(items) > _MOST_ITEMS:
            with contextlib.suppress(TypeError, ValueError):  # far quicker, for a table of plain values
                self._entries[path] = f"<data {digest(json.dumps(items, sort_keys=True, default=np.generic.item))}>"
                return
        entries = self._entries if len(items) <= _MOST_ITEMS else {}
        with self._into(entries):
            for key, item in items.items():
                self.add(f"{path}[{as_text(key)}]", item)
        if entries is not self._entries:
            self._entries[path] = f"<data {digest(repr(sorted(entries.items())))}>"

    def _add_object(self, path: str, value: Any) -> None:
        kind = type(value)
        self._entries[path] = kind.__name__
        if objects.is_env(value) and (self._answers or self._depth > 1):
            if self._answers:  # a planner's model of the world
                model = describe({f"{path}.unwrapped": layers(value)[-1]})
                self.description["details"] |= all_entries(model)
                self.description["releases"] |= model["releases"]
            return
        if objects.is_a(value, "BaseAlgorithm"):
            self.add(f"{path}.policy", value.policy_class)
            for name, keyword in value.policy_kwargs.items():
                self.add(f"{path}.{name}", keyword)
        elif objects.is_network(value):
            self._add_layers(path, value)
        elif objects.is_a(value, "Optimizer") and hasattr(value, "defaults"):
            with self._into(self.description["details"]):
                self.add(path, value.defaults)
        else:
            self._add_arguments(path, value)
        with self._into(self._entries if self._answers else self.description["details"]):
            has_methods = self._add_methods(path, value, self._uses)
            if reach.is_users(value) and not has_methods:
                self._add_methods(path, value, tuple(sorted(self._mentioned)))
                self._add_attributes(path, value)
        if self._answers and objects.has_weights(value):
            self._entries[f"{path}.weights"] = objects.weights_of(value)

    def _add_class(self, path: str, kind: type) -> None:
        """A user's class that an expert instantiates or hands on: its methods and its constants."""
        for base in filter(reach.is_users, kind.__mro__):
            for name, member in self._members(base, dict(vars(base))).items():
                if inspect.isfunction(member):
                    self._add_call(path, member, (), {})
                elif not name.startswith("__") and as_text(member) is not None:
                    self.add(f"{path}.{name}", member)

    def _add_layers(self, path: str, network: Any) -> None:
        for name, layer in network.named_modules():
            kind = type(layer).__name__
            self._entries[f"{path}.layer({name})"] = kind.removeprefix("Lazy")
            if not kind.startswith("Lazy"):  # which learns its sizes from its first input
                shapes = [tuple(parameter.shape) for parameter in layer.parameters(recurse=False)]
                self.description["details"][f"{path}.layer({name}).sizes"] = f"{layer.extra_repr()} {shapes}"
        self._note_release("torch")

    def _add_arguments(self, path: str, value: Any) -> None:
        """The arguments that an object keeps under their own names."""
        kind, attributes = type(value), objects.attributes_of(value)
        if self._answers and not objects.has_weights(value) and not library_of(kind):
            return  # its methods show which of them count
        parameters = objects.parameters_of(kind)
        sources = [read_source(method.__code__) for method in reach.methods_of(value, self._uses)]
        only_checked = {chain[1] for source in sources for chain in source.checks if chain[1:]}
        only_checked -= {chain[1] for source in sources for chain in source.reads if chain[1:]}
        for name, default in parameters.items():
            key = name if name in attributes else f"_{name}"
            if key not in attributes or key in only_checked or name in IGNORED or self._lookup.is_memory(value, key):
                continue
            argument = attributes[key]
            is_default = argument is default or (as_text(argument) or MISSING) == as_text(default)
            with self._into(self.description["defaults"] if is_default else self._entries):
                self.add(f"{path}.{name}", argument)
            if is_default and not library_of(kind):  # the user chose this default, and so may not change it
                with self._into(self.description["details"]):
                    self.add(f"{path}.{name}", argument)

    def _add_attributes(self, path: str, value: Any) -> None:
        for name, attribute in self._members(value, objects.attributes_of(value)).items():
            is_internal = name.startswith("_") and objects.has_weights(value)
            if not is_internal and self._lookup.counts(value, name, attribute):
                self.add(f"{path}.{name}", attribute)

    def _add_methods(self, path: str, value: Any, names: tuple[str, ...]) -> bool:
        methods = reach.methods_of(value, names)
        for method in methods:
            self._add_source(path, method, {method.__code__.co_varnames[0]: value}, value)
        return bool(methods)

    def _add_call(self, path: str, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """A function, with the arguments that are already bound to it."""
        if inspect.ismethod(function):
            function, arguments = function.__func__, (function.__self__, *arguments)
        if inspect.isfunction(function) and library_of(function):
            function = inspect.unwrap(function)  # it may be a library's decorator round the user's function
        is_env_method = bool(arguments) and objects.is_env(arguments[0]) and not self._answers
        if inspect.isfunction(function) and (is_env_method or not library_of(function)):
            code = function.__code__
            bound = dict(zip(code.co_varnames[: code.co_argcount], arguments)) | keywords
            is_method = code.co_varnames[:1] == ("self",) and arguments
            self._add_source(path, function, bound, arguments[0] if is_method else None)
            return
        if inspect.isfunction(function):
            self._entries[f"{path}()"] = function.__name__
            if self._is_new(function):
                self._note_release(str(library_of(function)))
                with self._into(self.description["details"]):
                    self._add_items(f"{path}.closure", reach.closure_of(function))
        else:
            self.add(f"{path}()", function)
        self._add_items(path, dict(enumerate(arguments)) | keywords)

    def _add_source(self, path: str, function: Any, bound: dict[str, Any], instance: object) -> None:
        """A function's code, and whatever that reads. A method's `instance` is the object at `path`."""
        if not self._is_new(function, *bound.values()):
            return
        source, library = read_source(function.__code__), library_of(function)
        if library:
            self._note_release(library)
        elif self._entries is not self.description["details"]:
            self._entries[f"{path}.{function.__qualname__.split('<locals>.')[-1]}()"] = source.digest or NO_SOURCE
        self._mentioned |= {str(step) for chain in source.reads for step in chain[1:]}
        is_mendable = instance is not None and not self._answers  # and so are the constants that it names
        scope = bound if is_mendable else reach.scope_of(function, source) | bound
        for chain in source.writes:
            if chain[0] in scope:
                self._lookup.note_write(scope[str(chain[0])], chain)
        for chain in source.reads:
            if chain == ("super",) and instance is not None:
                self._add_methods(path, instance, (function.__name__,))
            elif chain[0] in scope:
                self._add_read(path, scope[str(chain[0])], chain, instance)

    def _add_read(self, path: str, start: Any, chain: Chain, instance: object) -> None:
        is_self = instance is not None and start is instance
        found = self._lookup.read(start, chain, is_self)
        if found is None:
            return
        steps = chain[1 if is_self else 0 : len(chain) - len(found.rest)]
        if inspect.ismethod(found.value) and steps:
            steps = steps[:-1]  # a method is listed under its object
        path = ".".join([path, *map(str, steps)])
        if is_self and found.value is instance and reach.is_users(instance):
            self._add_attributes(path, instance)  # it is handed on whole, or to a library's base class
        self.add(path, found.value)

    def _note_release(self, library: str) -> None:
        self.description["releases"][library] = str(getattr(sys.modules[library], "__version__", ""))
