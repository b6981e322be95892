"""Experts: the built-in oracles, a person at the keyboard, and ways to say what kind of expert yours is."""

from imitation_envs.experts.base import Expert, batched, privileged
from imitation_envs.experts.keyboard import KeyboardExpert
from imitation_envs.experts.oracles import make_expert

__all__ = ["Expert", "KeyboardExpert", "batched", "make_expert", "privileged"]
