"""Small envs whose right answers are known, and every way to wrap one."""

import os

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from imitation_envs import Policy, wrappers

VECTOR_KINDS = ["next_step", "same_step", "disabled", "async", "dummy"]
KINDS = ["single", *VECTOR_KINDS]


class Clock(gym.Env):
    """The observation is the step number and the env's number. Episodes last `length` steps, or for ever."""

    observation_space = spaces.Box(0, 1e6, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length=5, number=0):
        self.length, self.number, self.played = length, number, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.float32([0, self.number]), {}

    def step(self, action):
        self.time += 1
        self.played.append(action)
        return np.float32([self.time, self.number]), float(action), self.time == self.length, False, {}


class Draws(gym.Env):
    """Observations are random draws. The reward is how close the action is to `answer(obs)`."""

    def __init__(self, observation_space, action_space, answer):
        self.observation_space, self.action_space, self.answer = observation_space, action_space, answer

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**30)))
        self.time, self.obs = 0, self.observation_space.sample()
        return self.obs, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = 1 - min(1, np.abs(np.subtract(action, self.answer(self.obs), dtype=float)).max())
        self.time, self.obs = self.time + 1, self.observation_space.sample()
        return self.obs, reward / 10, False, self.time == 10, {}


class Constant(Policy):
    def __init__(self, action, env=Clock):
        super().__init__(env.observation_space, env.action_space)
        self.action = action

    def act(self, observations):
        return np.full(len(observations), self.action)


def uneven(count=3):
    return [lambda number=number: Clock(3 + 2 * number, number) for number in range(count)]


def wrap(kind, makers, expert=None, **settings):
    """The wrapper that suits this kind of env. A single env is the first of the makers'."""
    if kind == "single":
        return wrappers.DAggerWrapper(makers[0](), expert, **settings)
    if kind in ("dummy", "subproc"):
        pytest.importorskip("stable_baselines3", reason="needs the sb3 extra")
        from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

        env = DummyVecEnv(makers) if kind == "dummy" else SubprocVecEnv(makers, "fork")
        return wrappers.SB3DAggerWrapper(env, expert, **settings)
    if kind == "async":
        return wrappers.VectorDAggerWrapper(gym.vector.AsyncVectorEnv(makers), expert, **settings)
    env = gym.vector.SyncVectorEnv(makers, autoreset_mode=AutoresetMode[kind.upper()])
    return wrappers.VectorDAggerWrapper(env, expert, **settings)


def drive(env, steps, action=0, seed=0):
    """A user's own loop that always chooses the same action. Returns each step's info."""
    single, sb3 = isinstance(env, gym.Env), hasattr(env, "step_wait")
    (env.seed(seed), env.reset()) if sb3 else env.reset(seed=seed)
    infos = []
    for _ in range(steps):
        _, _, *flags, info = env.step(action if single else np.array([action] * env.num_envs))
        infos.append(info)
        ended = np.any(flags, axis=0)
        if single and ended:
            env.reset()
        elif not (single or sb3) and env.unwrapped.autoreset_mode is AutoresetMode.DISABLED and ended.any():
            env.reset(options={"reset_mask": ended})
    return infos


class Counting:
    """An expert that counts its calls, and raises `error` at call number `fail_at`."""

    def __init__(self, function=lambda obs: int(obs[0]) % 2, fail_at=None, error=RuntimeError):
        self.function, self.fail_at, self.error, self.calls = function, fail_at, error, 0

    def __call__(self, obs):
        self.calls += 1
        if self.calls == self.fail_at:
            raise self.error("the expert broke")
        return self.function(obs)


def same_data(first, second):
    """Whether two datasets have the very same steps and the same episodes."""
    first.flush(), second.flush()
    steps = [dataset.joined() for dataset in (first, second)]
    ends = [dataset.all_ends().rows() for dataset in (first, second)]
    ends = [{name: column[np.argsort(rows["row"])] for name, column in rows.items()} for rows in ends]
    return all(np.array_equal(one[name], other[name]) for one, other in (steps, ends) for name in one)


def dying_expert(trap):
    """A kart's expert. With the path of a trap, the first process in which it is asked 45 times ends there."""

    def expert(obs, calls=[]):  # noqa: B006
        calls.append(1)
        if trap and len(calls) == 45:
            try:
                os.close(os.open(trap, os.O_CREAT | os.O_EXCL))
                os._exit(1)
            except FileExistsError:
                pass
        return np.clip(obs[3:4] - obs[:1], -1, 1)

    return expert
