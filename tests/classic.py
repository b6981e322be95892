"""Scripted experts for Gymnasium's classic control tasks."""

import math


def cartpole(obs):
    return int(0.1 * obs[0] + 0.5 * obs[1] + 10 * obs[2] + 2 * obs[3] > 0)


def acrobot(obs):
    return 2 if obs[5] - obs[4] > 0 else 0


def mountain_car(obs):
    position, velocity = obs
    if -0.49 < position < -0.39 and abs(velocity) < 0.001:  # from here, swinging left first is quicker
        return 0
    return 2 if velocity >= 0 else 0


def pendulum(obs):
    cos, sin, spin = obs
    if cos > 0.85:
        torque = -10 * math.atan2(sin, cos) - 2 * spin
    else:
        torque = -spin * (spin**2 / 30 + cos - 1) * 4 if abs(spin) > 0.1 else 2
    return [max(-2.0, min(2.0, float(torque)))]


EXPERTS = {"CartPole-v1": cartpole, "Acrobot-v1": acrobot, "MountainCar-v0": mountain_car, "Pendulum-v1": pendulum}
