"""A saved dataset can be read without this package."""

import numpy as np
from sklearn.linear_model import Ridge

from imitation_envs.wrappers import DAggerWrapper
from toys import Clock, Counting


def test_numpy_alone_reads_the_labels_by_step(tmp_path):
    env = DAggerWrapper(Clock(), Counting())
    env.learn(Ridge(), max_labels=20, eval_episodes=0, seed=0)
    env.dataset.save(tmp_path / "dataset")
    with np.load(tmp_path / "dataset") as file:
        assert not file["steps/labelled"].all()
        assert np.array_equal(file["steps/expert_action"][file["steps/labelled"]], env.dataset.expert_actions)
