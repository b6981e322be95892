"""How well a small network reads the OCR letters. It needs torch, from the `torch` extra.

python benchmarks/handwriting.py [--folds 0 1 ...]
"""

import argparse
import copy
import time
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from imitation_envs import Policy, evaluate
from imitation_envs.comparison.report import plus_minus
from imitation_envs.data.examples import Examples
from imitation_envs.learning.learner import Learner
from imitation_envs.wrappers import VectorDAggerWrapper

OCR, SIMULATED = "imitation_envs/HandwritingOCR-v0", "imitation_envs/Handwriting-v0"
ROUNDS, LABELS_A_ROUND, UPDATES_A_ROUND, BATCH = 3, 47_000, 900, 128
WARP = torch.tensor([[0.07, 0.12, 0.07], [0.04, 0.07, 0.04]])  # the spread of a random affine map's entries
SLIPS = 0.05  # the share of past letters that are swapped for others in training


class Reader(nn.Module):
    """Two convolutions look at each image, and two dense layers add the letters read so far."""

    def __init__(self, history: int, lookahead: int) -> None:
        super().__init__()
        self.history, self.pixels = history, 128 * (1 + lookahead)
        self.eye = nn.Sequential(
            *(nn.Conv2d(1, 32, 4, 2, 1), nn.BatchNorm2d(32), nn.ReLU()),
            *(nn.Conv2d(32, 64, 3, (2, 1), 1), nn.BatchNorm2d(64), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(1024, 128), nn.LayerNorm(128), nn.ReLU()),
        )
        self.head = nn.Sequential(
            *(nn.Linear(self.pixels + 26 * history, 256), nn.ReLU(), nn.Dropout(0.1)),
            *(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 26)),
        )

    def forward(self, observations: np.ndarray) -> torch.Tensor:
        bits, count = torch.tensor(observations, dtype=torch.float32), len(observations)
        images = bits[:, : self.pixels].reshape(-1, 1, 16, 8)
        past = bits[:, self.pixels :].reshape(count, self.history, 26)
        if self.training:
            maps = torch.eye(2, 3) + WARP * torch.randn(len(images), 2, 3)
            grid = functional.affine_grid(maps, list(images.shape), align_corners=False)
            images = functional.grid_sample(images, grid, align_corners=False)
            others = past.roll(int(torch.randint(1, 26, ())), dims=2)
            past = torch.where(torch.rand(count, self.history, 1) < SLIPS, others, past)
        # Tripled, so that a few set bits weigh about as much as the dense features of an image.
        return self.head(torch.cat([self.eye(images).view(count, -1), 3 * past.flatten(1)], dim=1))


class ReaderPolicy(Policy):
    def __init__(self, examples: Examples, network: Reader) -> None:
        super().__init__(examples.observation_space, examples.action_space)
        self.network = copy.deepcopy(network).eval().requires_grad_(False)

    def act(self, observations: Any) -> np.ndarray:
        return self.network(observations).argmax(dim=1).numpy()


class ReaderLearner(Learner):
    """Each round goes on training one network, on all the labels so far."""

    def __init__(self, history: int, lookahead: int) -> None:
        torch.manual_seed(0)
        self.network = Reader(history, lookahead).to(memory_format=torch.channels_last)
        self.optimiser = torch.optim.AdamW(self.network.parameters(), weight_decay=0.05, fused=True)

    def fit(self, examples: Examples, seed: int) -> Policy:
        torch.manual_seed(seed)
        for update, batch in enumerate(torch.randint(len(examples), (UPDATES_A_ROUND, BATCH)).numpy()):
            self.optimiser.param_groups[0]["lr"] = 3e-3 * min((update + 1) / 50, 1 - update / UPDATES_A_ROUND)
            scores, letters = self.network(examples.observations(batch)), torch.tensor(examples.actions(batch))
            self.optimiser.zero_grad()
            functional.cross_entropy(scores, letters, label_smoothing=0.05).backward()
            self.optimiser.step()
        return ReaderPolicy(examples, self.network)


def train(env_id: str, history: int, lookahead: int, **data: int) -> Policy:
    """DAgger on the training split. The validation split picks the round."""
    settings: dict[str, Any] = {"history": history, "lookahead": lookahead, **data}
    run = VectorDAggerWrapper(gym.make_vec(env_id, 256, **settings)).learn(
        ReaderLearner(history, lookahead),
        rounds=ROUNDS,
        steps_per_round=LABELS_A_ROUND,
        seed=0,
        eval_env=gym.make(env_id, split="validation", **settings),
        eval_episodes="all",
    )
    return run.policy


def accuracy(policy: Policy, env_id: str, **settings: Any) -> float:
    """The percentage of the test split's letters that are read rightly."""
    return 100 * evaluate(policy, gym.make(env_id, split="test", **settings), episodes="all").metrics["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description="How well a small network reads the OCR letters.")
    parser.add_argument("--folds", type=int, nargs="+", default=range(10), help="test folds (default: all)")
    folds = parser.parse_args().folds
    torch.set_num_threads(1)

    simulated = train(SIMULATED, history=0, lookahead=0)
    print(f"Trained on simulated writers, it reads {accuracy(simulated, SIMULATED, history=0):.2f}% of unseen ones.")
    print("On the OCR letters:\n\nfold | trained on simulated writers | left to right | two images ahead")
    rows = []
    for fold in folds:
        row = [accuracy(simulated, OCR, history=0, fold=fold)]
        for lookahead in (0, 2):
            settings = {"history": 8, "lookahead": lookahead, "fold": fold}
            row.append(accuracy(train(OCR, **settings), OCR, **settings))
        rows.append(row)
        print(fold, *(f"{percent:.2f}" for percent in row), sep=" | ", flush=True)
    print("mean", *(plus_minus(column) for column in zip(*rows)), sep=" | ")
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
