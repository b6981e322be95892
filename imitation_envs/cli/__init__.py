"""The `imitation-envs` command. Heavy libraries are imported where they are used, so `--help` is quick."""

from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default the one in `sys.argv`, and return its exit status."""
    from imitation_envs.cli.app import run

    return run(arguments)
