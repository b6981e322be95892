"""Keeping NaN and infinity in observations away from models."""

import warnings

import numpy as np

from imitation_envs.data.examples import Examples
from imitation_envs.data.tables import Tables
from imitation_envs.spaces.nested import paths

_BLOCK = 1 << 24  # bytes that are looked through at a time


class UsableLabels:
    """Leaves out the labels whose observation is not finite. Each step is looked at once, and the user is told once."""

    def __init__(self, dataset: Tables, accepts_nan: bool) -> None:
        self._dataset = dataset
        self._accepts_nan = accepts_nan
        self._checked = 0  # steps
        self._bad_rows: list[int] = []
        self._first_fault = ""

    def of(self, examples: Examples) -> Examples:
        """Those of the examples that a learner may fit."""
        self._check_new_steps()
        if not self._bad_rows:
            return examples
        return examples.subset(np.flatnonzero(~np.isin(examples.rows, self._bad_rows)))

    def explain_none(self) -> str:
        """Why no label may be usable; empty if observations are not the reason."""
        mend = "make them finite, as with Gymnasium's TransformObservation and numpy.nan_to_num"
        return f": {self._first_fault}, and no labelled observation is finite; {mend}" if self._bad_rows else ""

    def _check_new_steps(self) -> None:
        steps, codec = self._dataset.steps, self._dataset.codec
        for (name, leaf), path in zip(codec.leaves.items(), paths(codec.space)):
            if leaf.dtype.kind != "f":
                continue
            size = max(1, _BLOCK // max(1, steps.layouts[name].row_bytes))
            for start in range(self._checked, steps.size, size):
                block = steps.read(name, slice(start, start + size))
                bad = np.isinf(block) if self._accepts_nan else ~np.isfinite(block)
                if bad.any():
                    self._note(start, block, np.argwhere(bad), path)
        self._checked = steps.size

    def _note(self, start: int, block: np.ndarray, places: np.ndarray, path: tuple[object, ...]) -> None:
        self._bad_rows += (start + np.unique(places[:, 0])).tolist()
        if not self._first_fault:
            row, *entry = places[0].tolist()
            name = "obs" + "".join(f"[{key!r}]" for key in (*path, *entry))
            self._first_fault = (
                f"at step {start + row} of the dataset, the observation's entry {name} is {block[row, *entry]}"
            )
            warnings.warn(f"{self._first_fault}. Steps that are not finite are kept, but not fitted", stacklevel=2)
