"""Comparing a call with a run that release 0.1.0 stored, in format 1.

That described a run as text, such as `SklearnLearner(estimator=Ridge(alpha=1.0, ...), online=False)`. Its digests of
bytecode mean nothing under another Python, and the defaults that it lists may have changed, so neither counts.
"""

import inspect
import re
from collections.abc import Mapping
from typing import Any

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.common.libraries import library_of
from imitation_envs.experts.adapters.base import ExpertAdapter
from imitation_envs.training.checkpoint.identity import run
from imitation_envs.training.checkpoint.identity.description import Description, all_entries
from imitation_envs.training.checkpoint.identity.envs import NO_SETTINGS, WATCHERS
from imitation_envs.training.checkpoint.identity.objects import is_a
from imitation_envs.training.checkpoint.identity.replay import answers_freely
from imitation_envs.training.checkpoint.identity.run import DifferentRun, Identity, Replay, check_value
from imitation_envs.wrappers.schedules import Schedule, exponential, first_round, linear

type _Call = tuple[str, dict[str, str]]  # a name, and those of its arguments that are plain values

_PLAIN = r"(?:'[^']*'|None|True|False|-?inf|nan|-?\d[\d.e+-]*)"
_LITERAL = rf"{_PLAIN}|\[(?:{_PLAIN}(?:, {_PLAIN})*)?\]"
_TOKEN = re.compile(rf"(?P<key>\w+)=(?P<value>{_LITERAL})(?=[,)])|'[^']*'|(?P<name>[\w/.:-]*)\(|(?P<end>\))")
_STEPS_PER_ROUND = "1000"  # unless it was named
# What an argument stood at when nobody named it, where that has changed since: in scikit-learn from 1.6 on, and here.
_OLD_DEFAULTS = {
    "C": {"1.0"},
    "Cs": {"10"},
    "alphas": {"None"},
    "coef0": {"0"},
    "criterion": {"'friedman_mse'"},
    "dual": {"False"},
    "eta0": {"0.0"},
    "intercept_scaling": {"1", "1.0"},
    "l1_ratio": {"None"},
    "l1_ratios": {"None"},
    "max_samples": {"1.0"},
    "probability": {"False"},
    "scoring": {"None"},
    "solver": {"'lbfgs'"},
    "store_cv_results": {"None"},
    "transform_input": {"None"},
    "epochs": {"8"},
    "min_steps": {"150"},
    "weight_decay": {"0.0"},
    "rollout_horizon": {"50"},
    "discount": {"0.97"},
    "expert_share": {"0.5"},
}
_PLACEHOLDERS = {"'deprecated'", "'warn'"}  # scikit-learn's, for a default that is about to change


def check_same_run_v1(
    stored: Mapping[str, str],
    adapter: EnvAdapter,
    expert_adapter: ExpertAdapter,
    settings: Mapping[str, Any],
    *,
    replay: Replay,
) -> Identity:
    """`check_same_run` for the `run` entry of a format-1 part. Returns the identity to store from now on."""
    current = run.identify_run(adapter, expert_adapter, settings)
    counts = dict(stored)
    if current["steps_per_round"] == "None" and stored["steps_per_round"] == _STEPS_PER_ROUND:
        counts["steps_per_round"] = "None"
    current = run.check_counts(counts, current)
    _check_algorithm(stored["algorithm"], current)
    beta = settings["keywords"].get("beta")
    if (stored_beta := _schedule(stored["algorithm"], beta)) is not None:
        run.check_beta(run.schedule_values(stored_beta), run.schedule_values(first_round if beta is None else beta))
    _check_env(stored["env"], current["env"])
    check_value("env", "without views", "with learner_obs or expert_obs" if adapter.has_views else "without views")
    spaces = f"{adapter.observation_space} and {adapter.action_space}"
    if _numbers(stored["spaces"]) != _numbers(spaces):
        check_value("pair of spaces", stored["spaces"], spaces)
    for part in ("learner", "query"):
        _check_objects(part, stored[part], current[part])
    _check_expert(stored["expert"], run.innermost(expert_adapter.expert), current, replay)
    return current


def _numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(r"\b\d[\d.]*", text)]


def _calls(text: str) -> list[_Call]:
    """Every `name(...)` in the text, outermost first."""
    calls: list[_Call] = []
    open_calls: list[dict[str, str]] = [{}]
    for token in _TOKEN.finditer(text):
        if token["key"]:
            open_calls[-1][token["key"]] = token["value"]
        elif token["name"] is not None:
            calls.append((token["name"], {}))
            open_calls.append(calls[-1][1])
        elif token["end"] and len(open_calls) > 1:
            open_calls.pop()
    return calls


def _check_arguments(part: str, prefix: str, stored: dict[str, str], description: Description) -> None:
    """Compare the plain arguments that both have."""
    entries = all_entries(description)
    for key, old in stored.items():
        path = prefix + key
        new = entries.get(path, old)
        if path in description["defaults"]:
            is_new_default = new in _PLACEHOLDERS and key not in _OLD_DEFAULTS
            was_worked_out = new == "None" and entries.get("learner") == "SB3Learner"
            if old in _OLD_DEFAULTS.get(key, set()) | _PLACEHOLDERS or is_new_default or was_worked_out:
                continue
        if old != new and not new.startswith("<"):
            raise DifferentRun(f"its {part} is another, in which {path} is {old}, not {new}")


def _check_no_more(part: str, prefix: str, text: str, description: Description) -> None:
    """Refuse an argument that is named now, and that the stored text would have listed."""
    for path, new in description["named"].items():
        key = path.removeprefix(prefix)
        if path.startswith(prefix) and key.isidentifier() and f"{key}=" not in text:
            raise DifferentRun(f"its {part} is another, in which {path} is absent, not {new}")


def _check_objects(part: str, text: str, description: Description) -> None:
    entries = all_entries(description)
    check_value(part, text.partition("(")[0], entries[part])
    paths = sorted(path for path in entries if entries[path][:1].isupper() and not re.fullmatch(_PLAIN, entries[path]))
    is_estimator = entries[part] == "SklearnLearner"  # whose text was complete
    for name, arguments in _calls(text):
        path = next((path for path in paths if entries[path] == name), None)
        if path is not None:
            paths.remove(path)
            _check_arguments(part, f"{path}.", arguments, description)
            if is_estimator and path != part:
                _check_no_more(part, f"{path}.", text, description)
        elif name[:1].isupper():
            raise DifferentRun(f"its {part} is another, which has a {name}")
    for path in paths:
        if is_estimator and path in description["named"] and entries[path] not in text:
            raise DifferentRun(f"its {part} is another, which has no {entries[path]}")


def _check_env(text: str, description: Description) -> None:
    layers = [layer for layer in text.split(" > ") if layer.partition("(")[0] not in WATCHERS]
    names = [layer.partition("(")[0] for layer in layers]
    current = [name for name in description["named"]["layers"].split(" > ") if not name.startswith("Record")]
    check_value("env", " > ".join(names), " > ".join(current))
    for index, (name, layer) in enumerate(zip(names, layers)):
        repeats = "'" * names[:index].count(name)
        for _, arguments in _calls(layer)[:1]:
            _check_arguments("env", f"{name}{repeats}.", arguments, description)
    if ", limit " in layers[-1]:  # it was made by id, and the text has all its keywords
        _check_no_more("env", f"{names[-1]}.", layers[-1], description)
        for key, old in _calls(layers[-1])[0][1].items():
            path = f"{names[-1]}.{key}"
            is_plain_keyword = re.search(rf"(\(|, ){key}=", layers[-1]) and not re.search(r"=\w+=", layers[-1])
            if is_plain_keyword and key not in NO_SETTINGS and path not in all_entries(description):
                raise DifferentRun(f"its env is another, in which {path} is {old}, not absent")


def _check_algorithm(text: str, current: Identity) -> None:
    calls = _calls(text)
    name = calls[0][0]
    check_value("algorithm", name, current["algorithm"])
    keywords = {key: value for _, arguments in calls for key, value in arguments.items()}
    if name in ("aggrevate", "lols", "searn"):
        keywords |= {"rollout_horizon": keywords.pop("horizon")} if "horizon" in keywords else {}
        keywords["costs"] = str("Rollouts(" in text)
    if name == "forward_training":
        keywords = {"block": keywords["size"]}
    named = current["keywords"]["named"]
    for key in ("alpha", "horizon", "rollout_horizon", "discount", "expert_share", "costs", "block"):
        if key in keywords and key in named and keywords[key] != named[key]:
            raise DifferentRun(f"its algorithm is another, in which {key} is {keywords[key]}, not {named[key]}")
        if key in keywords and key not in named and keywords[key] not in _OLD_DEFAULTS.get(key, {keywords[key]}):
            raise DifferentRun(f"its algorithm is another, in which {key} is {keywords[key]}, not absent")


def _schedule(text: str, current: object) -> Schedule | float | None:
    """The stored `beta`. None if there was none, or if it may have been a function of the user's."""
    if "beta=first_round()" in text:
        return first_round
    if found := re.search(r"beta=([\d.e-]+)[,)]", text):
        return float(found[1])
    if inspect.isfunction(current) and not library_of(current):
        return None
    if found := re.search(r"beta=lambda \w+\(p=([\d.e-]+)\)", text):
        return exponential(float(found[1]))
    if found := re.search(r"beta=lambda \w+\(n=(\d+)\)", text):
        return linear(int(found[1]))
    return None


def _check_expert(text: str, expert: Any, current: Identity, replay: Replay) -> None:
    """The text has little more than a name. An expert of that name is not asked again, unless asking is free."""
    name = re.split(r"[ (]", text)[0].rpartition(".")[2]
    name = "<lambda>" if name == "lambda" else name
    if current["is_vouched_for"] and current["expert_name"] == name:
        return
    functions = [getattr(expert, inner, expert) for inner in ("func", "function")]  # of a partial, or of a wrapper
    names = {getattr(function, "__name__", type(function).__name__) for function in functions}
    names.add(type(getattr(expert, "policy", None)).__name__)
    is_same = name in names or (text.startswith("a model that answers") and answers_freely(expert))
    if text == "_nobody":  # the command line's stand-in, which gave no label
        is_same = True
    if "(skill=" in text:
        is_same = text == f"{type(expert).__name__}(skill={getattr(expert, 'skill', None)!r})"
    if not is_same:
        run.check_mended(name, f"the expert is {text}", replay(), current["is_vouched_for"])
    elif answers_freely(expert) and not is_a(expert, "MixturePolicy"):
        run.check_mended(name, "the weights may differ", replay(), trusted=True)
