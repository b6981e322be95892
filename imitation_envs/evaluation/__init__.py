"""Measuring a policy or an expert by playing whole episodes."""

from imitation_envs.evaluation.evaluating import evaluate, evaluate_on, step_limit
from imitation_envs.evaluation.result import Evaluation, PlayedEpisode, interval, summarise

__all__ = ["Evaluation", "PlayedEpisode", "evaluate", "evaluate_on", "interval", "step_limit", "summarise"]
