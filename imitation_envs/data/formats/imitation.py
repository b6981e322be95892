"""The trajectories that the `imitation` package saves: a folder of Arrow files, or before that an `.npz`.

Their `infos` are pickles, and are never read. Their `terminal` is true at a time limit too.
"""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from imitation_envs.common.lazy import require
from imitation_envs.data.formats.arrow import to_numpy
from imitation_envs.data.formats.choosing import NamedArrays
from imitation_envs.data.formats.episodes import Recording
from imitation_envs.data.formats.limits import file_in, naming


def read_imitation_arrays(arrays: NamedArrays) -> Iterator[Recording]:
    """`indices` cuts the actions into episodes. Each episode has one more observation."""
    observations, actions, cuts = (arrays.read(name) for name in ("obs", "acts", "indices"))
    edges = [0, *cuts.tolist(), len(actions)]
    if cuts.ndim != 1 or (len(cuts) and cuts.dtype.kind not in "iu") or (np.diff(edges) <= 0).any():
        raise ValueError(f"its indices do not cut its {len(actions)} actions into episodes")
    episodes = len(edges) - 1
    if len(observations) != len(actions) + episodes:
        raise ValueError(
            f"there are {len(observations)} observations for {len(actions)} actions in {episodes} episodes"
        )
    rewards = arrays.read("rews") if "rews" in arrays else np.zeros(len(actions))
    terminal = arrays.read("terminal") if "terminal" in arrays else np.zeros(episodes, bool)
    if len(rewards) != len(actions) or len(terminal) != episodes:
        raise ValueError("its rews or its terminal do not match its actions")
    for number, (start, stop) in enumerate(itertools.pairwise(edges)):
        seen = observations[start + number : stop + number + 1]
        yield _trajectory(seen, actions[start:stop], rewards[start:stop], terminal[number])


def arrow_folders(folder: Path) -> list[Path]:
    """This folder, or those in it, that hold trajectories. Its DAgger saves one for each in `demos/round-000`."""
    patterns = ("state.json", "*/state.json", "round-*/*/state.json", "demos/round-*/*/state.json")
    return next(filter(None, ([path.parent for path in sorted(folder.glob(pattern))] for pattern in patterns)), [])


def read_imitation_folder(path: Path) -> Iterator[Recording]:
    """Each row of each shard is one episode."""
    require("pyarrow", "data")
    from pyarrow import ipc

    for folder in arrow_folders(path):
        for shard in json.loads((folder / "state.json").read_bytes())["_data_files"]:
            with naming(shard["filename"]), ipc.open_stream(file_in(folder, shard["filename"])) as stream:
                table = stream.read_all()
                table.validate(full=True)
            if not {"obs", "acts"} <= set(table.column_names):
                raise ValueError(f"its columns are {table.column_names}, and those of `imitation` are obs and acts")
            for row in range(len(table)):
                cells = table.slice(row, 1)
                names = [name for name in ("obs", "acts", "rews", "terminal") if name in table.column_names]
                values = {name: to_numpy(cells[name], name)[0] for name in names}
                yield _trajectory(values["obs"], values["acts"], values.get("rews"), values.get("terminal", False))


def _trajectory(observations: np.ndarray, actions: np.ndarray, rewards: np.ndarray | None, over: bool) -> Recording:
    return Recording(observations[:-1], actions, rewards, observations[-1:], terminated=bool(over))
