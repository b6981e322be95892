"""rsl_rl's distillation into an LSTM, on the MuJoCo bodies. It shares our torch, so it runs in this process."""

import subprocess
import sys
from collections.abc import Callable, Iterator

import gymnasium as gym
import numpy as np
import torch

from measure import ROOT

FOLDER = ROOT / ".peers" / "rsl_rl"
PACKAGES = ["rsl-rl-lib==6.1.0", "tensordict", "GitPython", "gitdb", "smmap"]
SETTINGS = {"envs": 8, "steps": 30, "epochs": 4, "gradient_length": 5, "rate": 0.003, "noise": 0.05}


def install() -> None:
    """Put rsl_rl in a folder of its own, without a second torch."""
    if not (FOLDER / "rsl_rl").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", FOLDER]
        subprocess.run([*pip, *PACKAGES], check=True)
    if str(FOLDER) not in sys.path:
        sys.path.append(str(FOLDER))


class Teacher(torch.nn.Module):
    """A NumPy expert, with what rsl_rl asks of a teacher."""

    def __init__(self, expert: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__()
        self.expert = expert

    def forward(self, groups: dict[str, torch.Tensor]) -> torch.Tensor:
        """The labels, clipped as ours are."""
        return torch.tensor(self.expert(groups["teacher"].numpy()).clip(-1, 1), dtype=torch.float32)

    def reset(self, dones: torch.Tensor) -> None:
        """It has no memory."""


class Player:
    """A student's mean action for one observation, with a memory apart from the one that is in training."""

    def __init__(self, student: torch.nn.Module) -> None:
        self.student, self.state = student, None

    def reset(self) -> None:
        """Begin an episode."""
        self.state = None

    @torch.no_grad()
    def __call__(self, obs: np.ndarray) -> np.ndarray:
        inputs = self.student.obs_normalizer(torch.tensor(obs[None], dtype=torch.float32))
        hidden, self.state = self.student.rnn.rnn(inputs[None], self.state)
        return self.student.mlp(hidden[0])[0].numpy()


def train(
    make_env: Callable[[], gym.Env], expert: Callable[[np.ndarray], np.ndarray], seen: int, seed: int
) -> Iterator[tuple[int, Player]]:
    """After each update, the labels so far and the student, which sees the first `seen` entries of an observation."""
    install()
    from rsl_rl.algorithms import Distillation
    from rsl_rl.models import RNNModel
    from rsl_rl.storage import RolloutStorage
    from tensordict import TensorDict

    torch.manual_seed(seed)
    count, steps = SETTINGS["envs"], SETTINGS["steps"]
    envs = gym.vector.SyncVectorEnv([make_env] * count, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)
    actions = envs.single_action_space.shape[0]

    def grouped(obs: np.ndarray) -> TensorDict:
        whole = torch.tensor(obs, dtype=torch.float32)
        return TensorDict({"student": whole[:, :seen], "teacher": whole}, [count])

    groups = grouped(envs.reset(seed=100 * seed)[0])
    student = RNNModel(
        groups,
        {"student": ["student"]},
        "student",
        actions,
        hidden_dims=[64, 64],
        obs_normalization=True,
        distribution_cfg={"class_name": "GaussianDistribution", "init_std": SETTINGS["noise"]},
        rnn_hidden_dim=64,
    )
    storage = RolloutStorage("distillation", count, steps, groups, [actions], "cpu")
    algorithm = Distillation(
        student, Teacher(expert), storage, SETTINGS["epochs"], SETTINGS["gradient_length"], SETTINGS["rate"]
    )
    labels = 0
    while True:
        with torch.inference_mode():
            for _ in range(steps):
                obs, rewards, terminated, truncated, _ = envs.step(algorithm.act(groups).numpy().clip(-1, 1))
                groups = grouped(obs)
                algorithm.process_env_step(groups, torch.tensor(rewards), torch.tensor(terminated | truncated), {})
        algorithm.update()
        labels += count * steps
        yield labels, Player(student)
