"""`imitation-envs list`."""

import pkgutil
from typing import Any

from imitation_envs.cli import learners, options
from imitation_envs.cli.environments import our_envs
from imitation_envs.cli.output import reporting, table_of
from imitation_envs.cli.recipe import ALGORITHMS, options_of
from imitation_envs.cli.values import defaults_of
from imitation_envs.experiments import NAMES


def list_all(as_json: options.Json = False) -> None:
    """Name the built-in envs, algorithms, learners and experiments."""
    with reporting(as_json) as result:
        games = {spec.id: pkgutil.resolve_name(spec.kwargs["game"]) for spec in our_envs().values()}
        result.data = {
            "envs": [{"id": env_id, "arguments": _as_typed(defaults_of(game))} for env_id, game in games.items()],
            "algorithms": [{"name": name, "options": _as_typed(options_of(name))} for name in ALGORITHMS],
            "learners": [{"name": name, "model": words} for name, words in learners.DESCRIPTIONS.items()],
        }
        result.tables = [table_of(title.capitalize(), rows) for title, rows in result.data.items()]
        result.data["experiments"] = NAMES
        result.lines = [f"Experiments: {', '.join(NAMES)}"]


def _as_typed(defaults: dict[str, Any]) -> str:
    return " ".join(f"{name}={getattr(value, '__name__', value)}" for name, value in defaults.items())
