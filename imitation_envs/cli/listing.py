"""`imitation-envs list`."""

import pkgutil
from typing import Any

from imitation_envs.cli import learners, options
from imitation_envs.cli.environments import our_envs
from imitation_envs.cli.output import reporting, table_of
from imitation_envs.cli.recipe import ALGORITHMS, algorithm_named, defaults_of
from imitation_envs.experiments import NAMES


def list_all(as_json: options.Json = False) -> None:
    """Name the built-in envs, algorithms, learners and experiments."""
    with reporting(as_json) as result:
        envs = [(spec.id, pkgutil.resolve_name(spec.kwargs["game"])) for spec in our_envs().values()]
        described = learners.SKLEARN | {name: f"SB3's {name.upper()} (the sb3 extra)" for name in learners.SB3}
        result.data = {
            "envs": [{"id": env_id, "arguments": _defaults(game)} for env_id, game in envs],
            "algorithms": [{"name": name, "options": _defaults(algorithm_named(name))} for name in ALGORITHMS],
            "learners": [{"name": name, "model": words} for name, words in described.items()],
        }
        result.tables = [table_of(title.capitalize(), rows) for title, rows in result.data.items()]
        result.data["experiments"] = NAMES
        result.lines = [f"Experiments: {', '.join(NAMES)}"]


def _defaults(function: Any) -> str:
    """The keywords that it takes, as they would be typed."""
    defaults = defaults_of(function).items()
    return " ".join(f"{name}={getattr(value, '__name__', value)}" for name, value in defaults)
