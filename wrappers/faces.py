"""Where the wrappers were in the first release. Env specs that were stored then name this module."""

from imitation_envs.wrappers.arguments import Recorded as _Recorded
from imitation_envs.wrappers.single import DAggerWrapper
from imitation_envs.wrappers.vector import VectorDAggerWrapper

__all__ = ["DAggerWrapper", "VectorDAggerWrapper", "_Recorded"]
