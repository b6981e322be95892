"""The rules of the tightrope: lean into each gust, and climb back after a slip."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from imitation_envs.common.checks import check_count
from imitation_envs.envs.game import Game, Overlay, state_row
from imitation_envs.envs.kernel import kernel, uniform

if TYPE_CHECKING:
    import pygame

LEFT, RIGHT, CLIMB = range(3)
WEAKEST, STRONGEST = 1.0, 3.0  # of the gusts. A slip drops the walker by the whole part of the strength.
DEEPEST = 2
NOISE = 0.6  # the standard deviation of the error in the wind that is felt
MOST_FELT = 6.0
LONGEST = 1_000_000  # steps


class Tightrope(Game):
    """An episode is `horizon` steps, and each one that ends below the rope costs 1."""

    row = state_row(
        ("wind", "f8"),  # positive from the right
        ("felt", "f8"),
        ("depth", "i8"),
        ("slips", "i8"),
        ("cost", "i8"),
    )
    metrics = ("slips", "cost")
    fps = 8
    oracle = "imitation_envs.experts.tightrope:TightropeOracle"

    def __init__(self, horizon: int = 100) -> None:
        self.max_steps = check_count("horizon", horizon)
        if horizon > LONGEST:
            raise ValueError(f"horizon must be at most {LONGEST:,}, not {horizon:,}")
        self.observation_space = spaces.Box(
            np.array([-MOST_FELT, 0], np.float32), np.array([MOST_FELT, DEEPEST], np.float32)
        )
        self.action_space = spaces.Discrete(3)

    def start(self, state: np.ndarray, where: np.ndarray, options: dict[str, Any]) -> None:
        _start(state, where)

    def advance(self, state: np.ndarray, actions: np.ndarray) -> None:
        _advance(state, actions, self.max_steps)

    def observe(self, state: np.ndarray) -> np.ndarray:
        observations = np.empty((len(state), 2), np.float32)
        _observe(state, observations)
        return observations

    def draw(self, state: np.ndarray, overlay: Overlay | None) -> pygame.Surface:
        from imitation_envs.envs.tightrope import view

        return view.draw(state[0], self.max_steps, overlay)


@kernel
def _blow(row: Any) -> None:
    """Draw the next gust. It takes the same random numbers whatever the walker does."""
    side = 2 * uniform(row) - 1
    row.wind = math.copysign(WEAKEST + (STRONGEST - WEAKEST) * abs(side), side)
    normal = math.sqrt(-2 * math.log(1 - uniform(row))) * math.cos(2 * math.pi * uniform(row))
    row.felt = min(max(row.wind + NOISE * normal, -MOST_FELT), MOST_FELT)


@kernel
def _start(state: np.ndarray, where: np.ndarray) -> None:
    for index in range(len(state)):
        if where[index]:
            row = state[index]
            row.depth = row.slips = row.cost = 0
            _blow(row)


@kernel
def _advance(state: np.ndarray, actions: np.ndarray, horizon: int) -> None:
    for index in range(len(state)):
        row = state[index]
        row.reward = 0.0
        if row.terminated or row.truncated:
            continue
        action = actions[index, 0]
        if row.depth:
            row.depth -= action == CLIMB
        elif action != (RIGHT if row.wind > 0 else LEFT):
            row.depth = min(int(abs(row.wind)), DEEPEST)
            row.slips += 1
        if row.depth:
            row.reward = -1.0
            row.cost += 1
        row.steps += 1
        row.truncated = row.steps >= horizon
        _blow(row)


@kernel
def _observe(state: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(state)):
        out[index, 0], out[index, 1] = state[index].felt, state[index].depth
