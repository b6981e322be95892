"""One small task, as a NumPy vector env and as stand-ins that keep the conventions of Isaac Lab and ManiSkill."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

GROUPS = spaces.Dict(policy=spaces.Box(-9, 9, (2,)), teacher=spaces.Box(-9, 9, (3,)))
PUSH = spaces.Box(-1, 1, (2,))


class Points:
    """Points are to be pushed to the origin. The teacher's group also has the time. Sub-env i lasts 4 + i steps."""

    single_observation_space, single_action_space = GROUPS, PUSH

    def __init__(self, num_envs=3):
        self.num_envs = num_envs
        self.observation_space, self.action_space = batch_space(GROUPS, num_envs), batch_space(PUSH, num_envs)
        self.state, self.draws = np.zeros((num_envs, 3), np.float32), np.random.default_rng()

    def begin(self, where, seed=None):
        self.draws = self.draws if seed is None else np.random.default_rng(seed)
        for index in np.arange(self.num_envs)[where]:
            self.state[index] = *self.draws.uniform(-3, 3, 2), 0

    def advance(self, pushes):
        self.state[:, :2] += pushes
        self.state[:, 2] += 1
        return -abs(self.state[:, :2]).sum(1), self.state[:, 2] >= 4 + np.arange(self.num_envs)

    def groups(self, array=np.array):
        return {"policy": array(self.state[:, :2]), "teacher": array(self.state)}


class NumpyPoints(Points, gym.vector.VectorEnv):
    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}

    def reset(self, *, seed=None, options=None):
        self.begin(slice(None), seed)
        return self.groups(), {}

    def step(self, actions):
        reward, ended = self.advance(actions)
        groups = self.groups()
        finals = np.array([{key: rows[index] for key, rows in groups.items()} for index in range(self.num_envs)])
        self.begin(ended)
        return self.groups(), reward, np.zeros_like(ended), ended, {"final_obs": finals, "_final_obs": ended}


class IsaacPoints(Points, gym.Env):
    """Resets within the step, writes over everything that it has returned, and lets `final_obs` go stale."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}

    def __init__(self, num_envs=3, compute_final_obs=True):
        super().__init__(num_envs)
        self.observation_space = self.observation_space["policy"]
        self.compute_final_obs, self.max_episode_length = compute_final_obs, 4 + num_envs
        self.reward, self.extras = torch.zeros(num_envs), {"log": {"rate": torch.tensor(0.5)}, "note": "text"}
        self.terminated, self.truncated = torch.zeros(2, num_envs, dtype=torch.bool)

    def reset(self, env_ids=None, seed=None, options=None):
        self.begin(slice(None), seed)
        return self.groups(torch.from_numpy), self.extras

    def step(self, actions):
        self.reward[:], self.truncated[:] = map(torch.from_numpy, self.advance(actions.numpy()))
        actions.zero_()
        if self.truncated.any() and self.compute_final_obs:
            self.extras["final_obs"] = self.groups(torch.tensor)
        self.begin(self.truncated.numpy())
        return self.groups(torch.from_numpy), self.reward, self.terminated, self.truncated, self.extras


class ManiSkillPoints(Points, gym.Env):
    """Never resets by itself, but takes `options["env_idx"]`. With one sub-env its action space is not batched."""

    def __init__(self, num_envs=3):
        super().__init__(num_envs)
        self.action_space = PUSH if num_envs == 1 else self.action_space

    def reset(self, seed=None, options=None):
        self.begin(options["env_idx"].numpy() if options else slice(None), seed)
        return self.groups(torch.tensor), {"success": torch.zeros(self.num_envs, dtype=torch.bool)}

    def step(self, actions):
        reward, ended = map(torch.from_numpy, self.advance(actions.numpy()))
        return self.groups(torch.tensor), reward, torch.zeros_like(ended), ended, {"success": reward > -0.1}


class ManiSkillVectorPoints(gym.vector.VectorEnv):
    """Resets within the step, and moves that step's info to `final_info`."""

    single_observation_space, single_action_space = GROUPS, PUSH

    def __init__(self, num_envs=3):
        self.num_envs, self.inner = num_envs, ManiSkillPoints(num_envs)
        self.observation_space, self.action_space = self.inner.observation_space, self.inner.action_space

    def reset(self, *, seed=None, options=None):
        return self.inner.reset(seed, options)

    def step(self, actions):
        obs, reward, terminated, ended, info = self.inner.step(actions)
        if ended.any():
            final = {"final_observation": obs, "_final_observation": ended, "final_info": info, "_final_info": ended}
            obs, info = self.inner.reset(options={"env_idx": ended.nonzero()[:, 0]})
            info |= final
        return obs, reward, terminated, ended, info
