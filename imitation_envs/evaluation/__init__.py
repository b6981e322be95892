"""Measuring a policy or an expert by playing whole episodes."""

from imitation_envs.evaluation.evaluating import count_episodes, evaluate, evaluate_on, step_limit
from imitation_envs.evaluation.result import Evaluation, PlayedEpisode, interval, summarise

__all__ = [
    "Evaluation",
    "PlayedEpisode",
    "count_episodes",
    "evaluate",
    "evaluate_on",
    "interval",
    "step_limit",
    "summarise",
]
