"""Wrap an env with an expert, and it labels the states that your policy reaches."""

from typing import TYPE_CHECKING

from imitation_envs.common.lazy import lazy_names
from imitation_envs.wrappers.faces import DAggerWrapper, VectorDAggerWrapper
from imitation_envs.wrappers.queries import Novelty, Uncertainty
from imitation_envs.wrappers.rules import Intervention
from imitation_envs.wrappers.run import Run
from imitation_envs.wrappers.schedules import exponential, first_round, linear

if TYPE_CHECKING:
    from imitation_envs.wrappers.sb3_face import SB3DAggerWrapper as SB3DAggerWrapper

__getattr__, _ = lazy_names(__name__, {"SB3DAggerWrapper": "sb3_face"})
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
