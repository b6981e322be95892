"""A teacher that sees CartPole's velocities trains a student that sees only positions, which then ships as ONNX."""

import gymnasium as gym
import numpy as np

from imitation_envs import evaluate
from imitation_envs.learning import History
from imitation_envs.wrappers import DAggerWrapper


def teacher(obs: np.ndarray) -> int:
    """Balance by the whole state."""
    place, speed, angle, spin = obs
    return int(0.1 * place + 0.5 * speed + 10 * angle + 2 * spin > 0)


def positions(obs: np.ndarray) -> np.ndarray:
    """What the student's sensors give: the cart's place and the pole's angle."""
    return obs[[0, 2]]


env = DAggerWrapper(gym.make("CartPole-v1"), teacher, learner_obs=positions)
student = env.learn(History(), max_labels=1000, seed=0).policy  # or TorchLearner(recurrent=True), for a long memory

result = evaluate(student, env, episodes=5, seed=100)
print(result)
student.export("student.onnx")  # `obs` in and `actions` out, with the memory as pairs of `NAME_in` and `NAME_out`
