"""How the kart moves, and what its driver senses.

Lengths are metres and the kart covers one a step. It is placed by its distance along the centre line, its
offset from that line and its angle to it. Offsets, angles, bends and steering are all positive to the right.
"""

import math
from typing import Any

import numpy as np

from imitation_envs.envs.game import state_row
from imitation_envs.envs.kernel import kernel, uniform

LAP = 1000.0
KNOTS = 250  # a track is this many circular arcs of equal length
HALF_WIDTH = 4.0
MAX_TURN = 0.1  # radians a step at full lock
RESPONSE = 0.15  # the share of the gap between the turn rate and the steering that closes in a step
STEP_COST = 0.2
FALL_COST = 50.0
MAX_STEPS = 1500
SIGHT = (4.0, 8.0, 14.0, 22.0, 32.0, 44.0)  # where the stretches of road that the driver senses end
SENSES = 3 + len(SIGHT)

ROW = state_row(
    ("distance", "f8"),
    ("offset", "f8"),
    ("angle", "f8"),
    ("turn", "f8"),
    ("laps", "f8"),
    ("falls", "i8"),
    ("fell_at", "i4"),  # the step and the side of the latest fall, for the view
    ("fell_side", "i4"),
    (
        "track",
        "f4",
        (KNOTS + 1,),
    ),  # the road's heading at each knot; the last is one full turn from the first
)


@kernel
def road_heading(row: Any, distance: float) -> float:
    """Which way the road points. It keeps winding from lap to lap, so differences need no wrapping."""
    laps = math.floor(distance / LAP)
    place = (distance / LAP - laps) * KNOTS
    knot = min(int(place), KNOTS - 1)
    track = row.track
    return track[knot] + (place - knot) * (track[knot + 1] - track[knot]) + laps * (track[KNOTS] - track[0])


@kernel
def bend(row: Any, near: float, far: float) -> float:
    """The road's mean curvature between two distances ahead of the kart."""
    return (road_heading(row, row.distance + far) - road_heading(row, row.distance + near)) / (far - near)


@kernel
def drive(row: Any, steering: float) -> None:
    """Move one metre, whether or not there is road beneath."""
    row.turn += RESPONSE * (MAX_TURN * min(max(steering, -1.0), 1.0) - row.turn)
    curvature = bend(row, 0.0, 1.0)
    midway = row.angle + (row.turn - curvature) / 2
    progress = math.cos(midway) / (1 - curvature * row.offset)  # the inside of a bend is shorter
    row.angle += row.turn - road_heading(row, row.distance + progress) + road_heading(row, row.distance)
    row.offset += math.sin(midway)
    row.distance += progress


@kernel
def start(state: np.ndarray, where: np.ndarray, most_offset: float, most_angle: float) -> None:
    for index in range(len(state)):
        if where[index]:
            row = state[index]
            row.offset = most_offset * (2 * uniform(row) - 1)
            row.angle = most_angle * (2 * uniform(row) - 1)
            row.distance = row.turn = row.laps = 0.0
            row.falls = row.fell_at = row.fell_side = 0


@kernel
def advance(state: np.ndarray, actions: np.ndarray) -> None:
    for index in range(len(state)):
        row = state[index]
        if row.terminated or row.truncated:
            row.reward = 0.0
            continue
        before = row.distance
        drive(row, actions[index, 0])
        row.steps += 1
        row.distance = min(row.distance, LAP)
        row.laps = row.distance / LAP
        row.reward = row.distance - before - STEP_COST
        if abs(row.offset) > HALF_WIDTH:
            row.reward -= FALL_COST
            row.falls += 1
            row.fell_at = row.steps
            row.fell_side = 1 if row.offset > 0 else -1
            row.offset = row.angle = row.turn = 0.0
        row.terminated = row.distance >= LAP
        row.truncated = row.steps >= MAX_STEPS and not row.terminated


@kernel
def sense(state: np.ndarray, senses: np.ndarray) -> None:
    """Fill in each row's state observation."""
    for index in range(len(state)):
        row = state[index]
        senses[index, 0] = row.offset / HALF_WIDTH
        senses[index, 1] = math.sin(row.angle)
        senses[index, 2] = row.turn / MAX_TURN
        near = 0.0
        for stretch in range(len(SIGHT)):
            senses[index, 3 + stretch] = bend(row, near, SIGHT[stretch]) / MAX_TURN
            near = SIGHT[stretch]
