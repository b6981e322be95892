"""One checkpointed run, as a function and as a program that can be killed: runs.py FAMILY FOLDER."""

import sys
import time

import gymnasium as gym

from imitation_envs.experts import make_expert, privileged
from imitation_envs.training import collector
from imitation_envs.wrappers import DAggerWrapper


def learner(family, env):
    if family == "sb3":
        from stable_baselines3 import PPO

        return PPO("MlpPolicy", env)
    from sklearn.ensemble import ExtraTreesRegressor

    return ExtraTreesRegressor(3)


def slow_oracle(env):
    time.sleep(0.0003)
    return make_expert(env)(env.observation_space.low)


def kart_run(family, **options):
    kart = gym.make("imitation_envs/KartRacing-v0", track="random", max_episode_steps=150)
    env = DAggerWrapper(kart, privileged(slow_oracle))
    model = learner(family, kart)
    if __name__ == "__main__":
        print("ready", flush=True)
    return env, env.learn(model, rounds=4, steps_per_round=200, beta=0.5, seed=0, **options)


if __name__ == "__main__":
    collector.PAUSE_SECONDS = 0.02
    kart_run(sys.argv[1], checkpoint=sys.argv[2])
