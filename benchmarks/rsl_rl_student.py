"""rsl_rl's distillation, on the MuJoCo bodies. It shares our torch, so it runs in this process."""

import functools
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from measure import ROOT

FOLDER = ROOT / ".peers" / "rsl_rl"
PACKAGES = ["rsl-rl-lib==6.1.0", "tensordict", "GitPython", "gitdb", "smmap"]
LSTM = {"envs": 8, "steps": 30, "epochs": 4, "gradient_length": 5, "rate": 0.003, "noise": 0.05}
LSTM |= {"recurrent": True, "width": 64, "layers": 2, "unit": "elu", "normalise": True, "clip": True}


def install() -> None:
    """Put rsl_rl in a folder of its own, without a second torch."""
    if not (FOLDER / "rsl_rl").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", FOLDER]
        subprocess.run([*pip, *PACKAGES], check=True)
    if str(FOLDER) not in sys.path:
        sys.path.append(str(FOLDER))


class Teacher(torch.nn.Module):
    """A NumPy expert, with what rsl_rl asks of a teacher."""

    def __init__(self, expert: Callable[[np.ndarray], np.ndarray], clip: bool) -> None:
        super().__init__()
        self.expert, self.clip = expert, clip

    def forward(self, groups: dict[str, torch.Tensor]) -> torch.Tensor:
        """The labels."""
        labels = self.expert(groups["teacher"].numpy())
        return torch.tensor(labels.clip(-1, 1) if self.clip else labels, dtype=torch.float32)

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
        if not self.student.is_recurrent:
            return self.student.mlp(inputs)[0].numpy()
        hidden, self.state = self.student.rnn.rnn(inputs[None], self.state)
        return self.student.mlp(hidden[0])[0].numpy()


def train(
    make_env: Callable[[], gym.Env],
    expert: Callable[[np.ndarray], np.ndarray],
    seen: int | None,
    seed: int,
    settings: dict[str, Any] = LSTM,
) -> Iterator[tuple[int, Player]]:
    """After each update, the labels so far and the student, which sees the first `seen` entries of an observation."""
    install()
    from rsl_rl.algorithms import Distillation
    from rsl_rl.models import MLPModel, RNNModel
    from rsl_rl.storage import RolloutStorage
    from tensordict import TensorDict

    torch.manual_seed(seed)
    count, steps = settings["envs"], settings["steps"]
    envs = gym.vector.SyncVectorEnv([make_env] * count, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)
    actions = envs.single_action_space.shape[0]

    def grouped(obs: np.ndarray) -> TensorDict:
        whole = torch.tensor(obs, dtype=torch.float32)
        return TensorDict({"student": whole[:, :seen], "teacher": whole}, [count])

    groups = grouped(envs.reset(seed=100 * seed)[0])
    make_model = functools.partial(RNNModel, rnn_hidden_dim=settings["width"]) if settings["recurrent"] else MLPModel
    student = make_model(
        groups,
        {"student": ["student"]},
        "student",
        actions,
        hidden_dims=[settings["width"]] * settings["layers"],
        activation=settings["unit"],
        obs_normalization=settings["normalise"],
        distribution_cfg={"class_name": "GaussianDistribution", "init_std": settings["noise"]},
    )
    storage = RolloutStorage("distillation", count, steps, groups, [actions], "cpu")
    teacher = Teacher(expert, settings["clip"])
    algorithm = Distillation(
        student, teacher, storage, settings["epochs"], settings["gradient_length"], settings["rate"]
    )
    algorithm.optimizer = torch.optim.Adam(student.parameters(), settings["rate"], fused=True)  # its own, but quicker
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
