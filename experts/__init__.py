"""Experts: the built-in oracles, and ways to say what kind of expert yours is."""

from imitation_envs.experts.base import Expert, batched, privileged
from imitation_envs.experts.oracles import make_expert

__all__ = ["Expert", "batched", "make_expert", "privileged"]
