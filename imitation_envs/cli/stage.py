"""The window of `play`: the env with the keys under it, and saving while the game waits for one."""

import math
from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium as gym

from imitation_envs.cli.filming import LINGER, render
from imitation_envs.data.step import Step
from imitation_envs.envs import window
from imitation_envs.experts import KeyboardExpert
from imitation_envs.spaces.types import Action, Observation
from imitation_envs.wrappers.hooks import Labelling, StepHook

_IDLE = 2  # seconds


class _Stage(gym.Wrapper):
    """Shows each frame of an env that renders arrays. The first episode waits for a key."""

    render_mode = "human"

    def __init__(self, env: gym.Env, person: KeyboardExpert) -> None:
        super().__init__(env)
        self.keymap = person.keymap(env)
        self.learner_plays = False
        self.has_begun = False

    def say(self, words: str) -> None:
        """Write under the keys."""
        window.invite(self.keymap.help, words, self.keymap.screen_fps)

    def reset(self, **keywords: Any) -> tuple[Observation, dict[str, Any]]:
        """Begin an episode, and show its first frame."""
        is_first = not self.has_begun
        self.has_begun = True
        if is_first:
            self.say(f"{'You play' if self.keymap.typed else 'Press a key to start'}    Esc: stop")
        result = self.env.reset(**keywords)
        self._show(1)
        if is_first and not self.keymap.typed:
            window.wait_for_key()
        return result

    def step(self, action: Action) -> tuple[Observation, SupportsFloat, bool, bool, dict[str, Any]]:
        """Play a step and show it. An episode's last frame lingers."""
        annotate = getattr(self.env.unwrapped, "annotate", None)
        if annotate and not self.learner_plays:  # there is no learner's action to draw
            annotate(None, None, False)
        result = self.env.step(action)
        _, _, terminated, truncated, _ = result
        self._show(math.ceil(self.keymap.screen_fps * LINGER) if terminated or truncated else 1)
        return result

    def _show(self, times: int) -> None:
        picture = window.from_array(render(self.env))
        for _ in range(times):
            window.show(picture, 0)


class SaveWhenIdle(StepHook):
    """The trainer saves between steps, but a game that waits for a key may see no next step for hours."""

    def __init__(self, stage: _Stage, save: Callable[[], None]) -> None:
        super().__init__()
        self._stage = stage
        self._save = save

    def before(self, step: Step, labeller: Labelling) -> None:
        """Save if the game is about to wait, and no key comes soon."""
        keymap = self._stage.keymap
        waits = keymap.typed or (keymap.choose([]) is None and not window.is_held(keymap.keys))
        if waits and not self._stage.learner_plays and not window.wait_for_key(_IDLE):
            self._save()
