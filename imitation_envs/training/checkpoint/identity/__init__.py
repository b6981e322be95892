"""Telling whether a call is the same run as the one in a checkpoint folder."""

from imitation_envs.training.checkpoint.identity.envs import describe_env
from imitation_envs.training.checkpoint.identity.format_1 import check_same_run_v1
from imitation_envs.training.checkpoint.identity.objects import classes_in
from imitation_envs.training.checkpoint.identity.replay import replay_expert
from imitation_envs.training.checkpoint.identity.run import (
    DifferentRun,
    Identity,
    check_same_run,
    fingerprint,
    identify_run,
    innermost,
)

__all__ = [
    "DifferentRun",
    "Identity",
    "check_same_run",
    "check_same_run_v1",
    "classes_in",
    "describe_env",
    "fingerprint",
    "identify_run",
    "innermost",
    "replay_expert",
]
