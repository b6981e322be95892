"""The interface between the rounds of a run and whatever fits a policy."""

from abc import ABC, abstractmethod

from gymnasium import Space

from imitation_envs.adapters.layers import AnyEnv
from imitation_envs.data.examples import Examples
from imitation_envs.learning.policy import Policy

type Record = dict[str, float]
"""One round's figures in a run's history."""


class Learner(ABC):
    """Fits policies to labels. Subclass it and write `fit` to plug in another framework."""

    @property
    def accepts_nan(self) -> bool:
        """Whether it can fit observations with NaN in them. If not, they are left out, as infinite ones always are."""
        return False

    @property
    def own_env(self) -> AnyEnv | None:
        """An env that its model plays by itself, if any. That is given the training env's normalising statistics."""
        return None

    def check(self, observation_space: Space, action_space: Space) -> None:  # noqa: B027
        """Raise if these spaces cannot be learnt. It is called before any label is paid for."""

    def begin(self, seed: int) -> None:  # noqa: B027
        """A run starts or resumes."""

    @abstractmethod
    def fit(self, examples: Examples, seed: int) -> Policy:
        """A policy for these labels. Later fits must not change it, as it may turn out to be the best."""

    def adopt(self, policy: Policy) -> None:  # noqa: B027
        """Go back to a policy that `fit` returned: the best one when a run ends, the last when it resumes."""

    def finish(self, examples: Examples) -> None:  # noqa: B027
        """The run is over, and its policy has been adopted. These are all its labels."""

    def log(self, record: Record) -> None:  # noqa: B027
        """A round's record in the history is complete."""
