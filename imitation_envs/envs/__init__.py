"""The built-in environments: one folder a game, on one single-env base and one vector base."""
