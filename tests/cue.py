"""A task that needs a memory."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from imitation_envs.experts import privileged


class Cue(gym.Env):
    """The first observation shows a cue. `delay` steps later, the action that matches it earns 1.

    An observation is the cue (-1 or 1 at first, and then 0), a flag for the last step, and noise.
    """

    observation_space = spaces.Box(-1, 1, (3,))
    action_space = spaces.Discrete(2)

    def __init__(self, delay=30):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return self._observe(), {}

    def step(self, action):
        decides = self.time == self.delay
        self.time += 1
        return self._observe(), float(decides and action == self.cue), decides, False, {}

    def _observe(self):
        shown = 2 * self.cue - 1 if self.time == 0 else 0
        return np.float32([shown, self.time == self.delay, self.np_random.uniform(-1, 1)])


@privileged
def knows_the_cue(task):
    """It gives nothing away before the last step."""
    return task.cue if task.time == task.delay else 0
