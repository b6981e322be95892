"""robomimic's demonstrations: `data/demo_N` is one episode, and `mask/NAME` lists those of a split."""

import re

from imitation_envs.data.formats.choosing import Choice, NamedArrays
from imitation_envs.data.formats.episodes import Recording
from imitation_envs.spaces.nested import take
from imitation_envs.spaces.types import Batch


def demo_names(arrays: NamedArrays, split: str | None) -> list[str]:
    """The episodes, in the order of their numbers. There are none in a file of another kind."""
    numbers = {found[1]: int(found[2]) for name in arrays.names if (found := re.match(r"data/(demo_(\d+))/", name))}
    if split is None:
        return sorted(numbers, key=numbers.__getitem__)
    masks = arrays.group("mask")
    if split not in masks.names:
        raise ValueError(f"it has no split named {split!r}, only {masks.listed()}")
    chosen = set(masks.read(split).astype(str).tolist())
    if not chosen or chosen - numbers.keys():
        raise ValueError(f"its split {split!r} is empty, or lists episodes that it does not have")
    return sorted(chosen, key=numbers.__getitem__)


def read_demo(demo: NamedArrays, observations: Choice | None, actions: Choice | None) -> Recording:
    """`dones` may mark every step at which the task is solved, so only the last one counts."""
    if observations == "states" and "states" in demo:
        seen, last = demo.choose("states"), None
    elif "obs" not in demo:
        raise ValueError(
            "it is a raw robosuite file with no obs: run robomimic's dataset_states_to_obs.py on it, "
            "or learn from the simulator's states with observations='states'"
        )
    else:
        seen, last = _choose(demo, "obs", observations), None
        if set(demo.group("obs").names) <= set(demo.group("next_obs").names) and "next_obs" in demo:
            last = take(_choose(demo, "next_obs", observations), slice(-1, None))
    rewards = demo.read("rewards") if "rewards" in demo else None
    terminated = "dones" in demo and bool(demo.read("dones")[-1:].any())
    return Recording(seen, demo.choose(actions or "actions"), rewards, last, terminated)


def _choose(demo: NamedArrays, group: str, observations: Choice | None) -> Batch:
    return demo.choose(group) if observations is None else demo.group(group).choose(observations)
