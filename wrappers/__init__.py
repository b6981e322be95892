"""Wrap an env with an expert, and it labels the states that your policy reaches."""

from typing import TYPE_CHECKING

from imitation_envs.common.lazy import lazy_names
from imitation_envs.learning.run import Run
from imitation_envs.wrappers.hooks import Intervention
from imitation_envs.wrappers.queries import Novelty, Uncertainty
from imitation_envs.wrappers.schedules import exponential, first_round, linear
from imitation_envs.wrappers.single import DAggerWrapper
from imitation_envs.wrappers.vector import VectorDAggerWrapper

if TYPE_CHECKING:
    from imitation_envs.wrappers.sb3 import SB3DAggerWrapper as SB3DAggerWrapper

__getattr__, _ = lazy_names(__name__, {"SB3DAggerWrapper": "sb3"})
__all__ = [
    "DAggerWrapper",
    "Intervention",
    "Novelty",
    "Run",
    "Uncertainty",
    "VectorDAggerWrapper",
    "exponential",
    "first_round",
    "linear",
]
