"""The kinds of expert that need more than a plain function of one observation, and an expert's fuller answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from imitation_envs.adapters.views import batched
from imitation_envs.spaces.types import Action, Observation

if TYPE_CHECKING:
    from imitation_envs.envs.game import Game

__all__ = ["Answer", "AnyExpert", "Expert", "Oracle", "batched", "named", "privileged", "with_probabilities"]

type AnyExpert = Any
"""A function, a table, a fitted model, a torch module, a `Policy`, an `Expert`, or what a marker here makes of one."""


@dataclass(frozen=True)
class Answer:
    """What any expert may return in place of a bare action. Learners fit the rest of it where they can.

    A `batched` expert returns one `Answer` with a row for each observation in each field, or a list of them.

    Attributes:
        action: the label, which is also what is played when the expert drives.
        probabilities: one for each choice of a `Discrete` action, summing to 1; those of one entry after another
            for a `MultiDiscrete`; each button's chance of being on for a `MultiBinary`. For a `Dict` or `Tuple`
            they are nested as the action is, with None for a `Box`.
        weight: how much this label counts in the fit, from 0 up.
    """

    action: Any
    probabilities: Any = None
    weight: float | np.ndarray = 1.0


class Expert(ABC):
    """An expert with a memory. Each sub-env gets its own copy, in the process where that env lives.

    `env` is the unwrapped env. Observations and actions are those of the env as you wrapped it.
    """

    def reset(self, env: Any) -> None:  # noqa: B027
        """An episode has begun."""

    @abstractmethod
    def act(self, obs: Observation, env: Any) -> Action | Answer | None:
        """The action that the expert would take now, or None to abstain."""

    def observe(self, executed_action: Action) -> None:  # noqa: B027
        """Hear what was really done: on every step, also where `act` was not called."""


@dataclass(frozen=True)
class privileged:
    """Mark a function that is called with the unwrapped env, and answers in that env's action space."""

    function: Callable[[Any], Action | Answer | None]

    def __call__(self, env: Any) -> Action | Answer | None:
        return self.function(env)


@dataclass(frozen=True)
class named:
    """Vouch for an expert of any kind: a checkpoint knows it by this name alone, and never compares its answers.

    Use it for a person or a random expert. Change the name whenever the expert's old labels no longer hold.
    """

    expert: AnyExpert
    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise TypeError(f'the name comes second and is text, as in named(expert, "ann"), not {self.name!r}')

    def __call__(self, obs: Observation) -> Action | Answer | None:
        return self.expert(obs)


@dataclass(frozen=True)
class with_probabilities:
    """Mark a model whose labels carry its probability for each action, so that a student is distilled from those.

    It takes an SB3 model with an action distribution, such as PPO, or a torch module that outputs logits.
    """

    expert: AnyExpert


class Oracle[G: Game](ABC):
    """A built-in game's expert: a pure function of state rows. Below `skill=1` it has a systematic flaw."""

    def __init__(self, skill: float = 1.0) -> None:
        if not 0 <= skill <= 1:
            raise ValueError(f"skill must lie in [0, 1], not {skill!r}")
        self.skill = float(skill)

    @abstractmethod
    def label(self, game: G, state: np.ndarray) -> np.ndarray:
        """One action for each row, in the shape and dtype of the game's action space. No row is changed."""
