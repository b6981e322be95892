"""What the tests of the command line share."""

import os
import shlex
import subprocess
import sys

from imitation_envs import Dataset

SMALL = "--rounds 2 --steps-per-round 60 --eval-episodes 1 --test-episodes 1"
CART = "CartPole-v1 --expert mine:balance --learner linear"
MINE = """
import os, signal
import gymnasium as gym

gym.registry.pop("Mine-v0", None)
gym.register("Mine-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=30)
calls, stop_at, stop = 0, 0, lambda: os.kill(os.getpid(), signal.SIGKILL)

def balance(obs):
    global calls
    calls += 1
    if calls in (stop_at, int(os.getenv("KILL_AT", 0))):
        stop()
    return int(0.1 * obs[0] + 0.5 * obs[1] + 10 * obs[2] + 2 * obs[3] > 0)

def in_danger(obs):
    return balance(obs) if abs(obs[2]) > 0.05 else None

def chatty(obs):
    print("thinking")
    return 0

def broken(obs):
    return 1 / 0
"""


def in_new_process(command, **environment):
    """The finished process, and the libraries that it imported."""
    arguments = [sys.executable, "-X", "importtime", "-m", "imitation_envs", *shlex.split(command)]
    done = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | environment)
    return done, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def labels_of(result):
    return Dataset.load(f"{result['folder']}/checkpoint")
