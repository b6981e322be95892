"""Write a sample of each kind of file, and what it holds, into a new folder. Stored samples are never made again.

PYTHONPATH=tests python tests/samples/make_files.py tests/samples/files-v2 [NAME ...]
"""

import json
import sys
from pathlib import Path

import numpy as np
from gymnasium import spaces

import file_samples as samples
from imitation_envs.learning import Examples, History, TorchLearner
from imitation_envs.learning.default.learner import DefaultLearner
from imitation_envs.spaces.nested import split


def policies():
    made = {name: samples.fit(one, samples.STATE, actions) for name, (one, actions) in samples.estimators().items()}
    made |= {"dense": samples.sb3_policy("SAC", "Mlp", True), "own": samples.Threshold(np.array([-1.0, 0.5]))}
    learners = {"default": DefaultLearner(), "history": History(steps=2), "lstm": TorchLearner(recurrent=True)}
    episodes = samples.played(samples.STATE, samples.CHOICE)
    made |= {name: learner.fit(Examples(episodes), 0) for name, learner in learners.items()}
    return made | {"multi-input": samples.sb3_policy("PPO", "MultiInput", True)} | samples.composites()


def content(dataset):
    space = dataset.observation_space
    names = ("expert_actions", "executed_actions", "expert_acted", "expert_queried", "rounds")
    return {name: getattr(dataset, name) for name in names} | {
        "spaces": [repr(space), repr(dataset.action_space)],
        "weights": dataset.joined()["weight"],
        "observations": split(space, dataset.observations),
        "episodes": [vars(one) | {"observations": split(space, one.observations)} for one in dataset.episodes],
    }


def main(folder, names):
    folder.mkdir()
    expected = {}
    for name, policy in policies().items():
        if name in names or not names:
            policy.save(folder / f"{name}.policy")
            expected[name] = np.round(samples.behaviour(policy), 6)
    if "played" in names or not names:
        inner = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(9), spaces.MultiDiscrete([2, 3])])
        dataset = samples.played(spaces.Dict(image=spaces.Box(0, 255, (2, 2, 3), np.uint8), rest=inner))
        dataset.save(folder / "played.dataset")
        expected["played"] = content(dataset)
    (folder / "expected.json").write_text(json.dumps(expected, default=np.ndarray.tolist) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
