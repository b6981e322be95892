"""Asking an expert about each step of an env, with no wrapper and no dataset."""

from types import SimpleNamespace

import numpy as np

from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.experts.adapters.kinds import adapt_expert
from toys import Clock


class Masked(Clock):
    """Only the action with the step's parity is allowed."""

    def action_masks(self):
        return np.arange(2) == getattr(self, "time", 0) % 2


def play(expert, env, steps, *, asked=True, as_policy=False, step=True, **views):
    """Let the expert drive. Returns what it saw and answered at each step."""
    adapter = adapt_env(env, **views)
    expert_adapter, records = adapt_expert(expert, adapter, as_policy=as_policy), []
    adapter.reset(0)
    for _ in range(steps):
        labels, answered = adapter.actions.blank(adapter.num_envs), adapter.nobody.copy()
        expert_adapter.label(adapter.live & asked, labels, answered)
        extras = {
            name: getattr(expert_adapter, name) for name in ("observations", "weights", "probabilities", "clipped")
        }
        records.append(SimpleNamespace(labels=labels, answered=answered, **extras))
        expert_adapter.observe(labels)
        if step:
            adapter.step(labels)
            adapter.reset_ended()
    return records
