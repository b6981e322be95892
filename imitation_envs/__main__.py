"""`python -m imitation_envs` is the `imitation-envs` command."""

from imitation_envs.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
