"""Reading the rows of format 1, in which a label was part of its step's row."""

from typing import Any

import numpy as np

from imitation_envs.storage.table import Columns


def upgrade_description(content: dict[str, Any]) -> dict[str, Any]:
    """A format-1 dataset's or checkpoint's manifest, with what format 2 says of the dataset."""
    return {"guessed_spaces": False, **content, "env_count": content["lanes"], "expert_space": None}


def upgrade_steps(steps: Columns, first_row: int = 0) -> tuple[Columns, Columns]:
    """Rows of a format-1 `steps` table, which begin at this row, as rows of `steps` and of `labels`."""
    steps = dict(steps)
    labelled = np.flatnonzero(steps.pop("labelled"))
    labels = {"step": first_row + labelled}
    for name, old_name in {"action": "expert_action", "queried": "expert_queried", "weight": "weight"}.items():
        labels[name] = steps.pop(old_name)[labelled]
    if (labels["weight"] == 1).all():
        del labels["weight"]
    steps["env_index"] = steps.pop("lane")
    return steps, labels
