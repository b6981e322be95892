"""Experts: the built-in oracles, a person at the keyboard, and ways to say what kind of expert yours is."""

from imitation_envs.experts.base import Answer, Expert, batched, named, privileged, with_probabilities
from imitation_envs.experts.keyboard import KeyboardExpert
from imitation_envs.experts.oracles import make_expert
from imitation_envs.experts.services import remote

__all__ = [
    "Answer",
    "Expert",
    "KeyboardExpert",
    "batched",
    "make_expert",
    "named",
    "privileged",
    "remote",
    "with_probabilities",
]
