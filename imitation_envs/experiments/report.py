"""Moved to `imitation_envs.comparison.report`."""

from imitation_envs.comparison.report import Table, panels, plus_minus

__all__ = ["Table", "panels", "plus_minus"]
