"""A person at the keyboard as the expert."""

import dataclasses
import math
import numbers
from collections.abc import Mapping

import gymnasium as gym
import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.layers import is_single
from imitation_envs.experts.adapters.action_wrappers import OuterActions
from imitation_envs.experts.adapters.base import ExpertAdapter
from imitation_envs.experts.base import Expert
from imitation_envs.experts.keymaps import Keymap, default_keymap, from_table, pace_of
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.types import Action, Flags, Observation


class KeyboardExpert(Expert):
    """Answers with the keys that are down. Under `Intervention()` it abstains while none is.

    The env must be a single one, with `render_mode` "human" or "rgb_array". Esc, or closing the window, raises
    a `KeyboardInterrupt`, and every label so far stays in the dataset.

    Args:
        keys: actions by key, as in `{"left": 0, "left+space": 3, "none": 1}`. "none" is the action while no key
            is down; without it the game waits for a key. By default, keys that suit the env.
        fps: steps a second. By default, a pace that a person can follow.
    """

    def __init__(self, keys: Mapping[str, Action] | None = None, *, fps: float | None = None) -> None:
        if keys is not None and not (isinstance(keys, Mapping) and keys and all(type(key) is str for key in keys)):
            raise TypeError(f'keys must map the names of keys to actions, as in {{"left": 0}}, not {keys!r}')
        if fps is not None and not (isinstance(fps, numbers.Real) and 0 < fps < math.inf):
            raise ValueError(f"fps must be a number above 0, not {fps!r}")
        self.keys, self.fps = keys, fps

    def act(self, obs: Observation, env: gym.Env) -> Action | None:
        """For a loop with no wrapper: the action of the keys that are down, or None if none is."""
        return _ask(self.keymap(env), env, may_abstain=True)

    def keymap(self, env: gym.Env) -> Keymap:
        """Which keys mean which actions in this env."""
        from imitation_envs.envs import window

        if env.render_mode not in ("human", "rgb_array"):
            raise ValueError('a person must see the env to label it: make it with render_mode="human"')
        if self.keys is None:
            keymap = default_keymap(env.unwrapped)
        else:
            actions, table = Actions(env.action_space), {}
            for name, action in self.keys.items():
                checked = actions.check_one(action, f"the key {name} gives")
                table[name.lower()] = action if actions.nested else checked
            keymap = from_table(table, pace_of(env))
            if unknown := sorted(set(keymap.keys) - window.KEY_NAMES):
                raise ValueError(f"there is no key named {unknown[0]!r} to bind: try a, 1, left, space or shift")
        return dataclasses.replace(keymap, fps=self.fps or keymap.fps)


class KeyboardAdapter(ExpertAdapter):
    """Unlike other experts, a person is told whether they may abstain: if not, no key is an answer too."""

    reads_env = True

    def __init__(self, expert: KeyboardExpert, adapter: EnvAdapter, as_policy: bool = False) -> None:
        from imitation_envs.envs import window

        if not is_single(adapter.env):
            raise TypeError("a person can play only one env: give KeyboardExpert a single env and DAggerWrapper")
        super().__init__(expert, adapter, as_policy)
        self.keymap = expert.keymap(adapter.env)
        self._to_outer = OuterActions(adapter.env) if expert.keys is None else lambda action: action
        window.require_screen("a person needs one to play")

    def _label(self, query_mask: Flags, labels: np.ndarray, answered: Flags) -> None:
        """A key whose action the mask forbids does nothing: a slip of the finger should not end the session."""
        while query_mask[0] and not answered[0]:
            action = self._to_outer(_ask(self.keymap, self.adapter.env, self.may_abstain))
            if action is not None and self._is_allowed(action):
                self._keep_one(0, action, labels, answered)
            elif self.may_abstain:
                return

    def _is_allowed(self, action: object) -> bool:
        actions, mask = self.adapter.actions, self.adapter.mask
        return mask is None or actions.allowed(actions.check_many(action, 1, self.who), mask).item()


def _ask(keymap: Keymap, env: gym.Env, may_abstain: bool) -> Action | None:
    from imitation_envs.envs import window

    verb = "press" if keymap.typed else "hold"
    role = f"The learner plays: {verb} a key to take over" if may_abstain else "You play"
    window.invite(keymap.help, f"{role}    Esc: stop", keymap.screen_fps)
    if env.render_mode == "rgb_array":
        window.show(window.from_array(np.asarray(env.render())), keymap.fps)
    if keymap.typed:
        key = window.next_tap(keymap.keys, 1 / keymap.fps if may_abstain else math.inf)
        return keymap.choose([key]) if key else None
    while True:
        down = [key for key in window.keys_down() if key in keymap.keys]
        if may_abstain:
            return keymap.choose(down) if down else None
        action = keymap.choose(down)
        if action is not None:
            return action
        window.wait_for_key()
