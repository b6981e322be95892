"""Which keys mean which actions: for each of our games, for other envs, and as the user says."""

import string
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.types import Action

NO_KEY = "none"
_NUMBERED = string.digits + string.ascii_lowercase
_AXES = ("left right", "down up", "a d", "s w", "j l", "k i", "f h", "g t")
_FASTEST = 15  # steps a second that a person can follow


@dataclass(frozen=True)
class Keymap:
    """The keys of one env, with a line of help and the steps a second at which it is played.

    `choose` takes those of `keys` that are down, the latest last. It gives their action, or None if they mean none.
    """

    help: str
    keys: Collection[str]
    choose: Callable[[list[str]], Action | None]
    fps: float
    typed: bool = False  # one step for each press, however long it is held

    @property
    def screen_fps(self) -> float:
        """The window keeps up with any typist. `fps` then says how soon a learner goes on without them."""
        return 60 if self.typed else self.fps


def from_table(table: Mapping[str, Action], fps: float, help: str = "", typed: bool = False) -> Keymap:
    """A keymap from actions by key, such as "left+space". The longest combination down wins, and then the latest."""
    actions = {frozenset(name.split("+")) - {NO_KEY}: action for name, action in table.items()}

    def choose(down: list[str]) -> Action | None:
        pressed = [keys for keys in actions if keys <= set(down)]
        pressed.sort(key=lambda keys: (len(keys), sum(map(down.index, keys))))
        return actions[pressed[-1]] if pressed else None

    help = help or "    ".join(f"{name.capitalize()}: {np.asarray(action).tolist()}" for name, action in table.items())
    return Keymap(help, frozenset().union(*actions), choose, fps, typed)


def _from_entries(entries: dict[str, tuple[int, float]], rest: np.ndarray, fps: float, help: str) -> Keymap:
    """Each key sets one entry of the action."""

    def choose(down: list[str]) -> np.ndarray:
        action = rest.copy()
        for key in down:
            action.flat[entries[key][0]] = entries[key][1]
        return action

    return Keymap(help, entries, choose, fps)


def pace_of(env: gym.Env) -> float:
    """The env's own steps a second, or as many as a person can follow."""
    return min(env.metadata.get("render_fps") or _FASTEST, _FASTEST)


def default_keymap(env: gym.Env) -> Keymap:
    """The keys that suit an unwrapped env."""
    fps = pace_of(env)
    game = vars(env).get("game") if "oracle" in env.metadata else None
    match type(game).__name__:
        case "Kart":
            steering = {"left": [-1.0], "right": [1.0], "up": [0.0], NO_KEY: [0.0]}
            return from_table(steering, fps, "Left, Right: steer    Up: straight on")
        case "Platformer":
            return _platformer(env.action_space, fps)
        case "Handwriting":
            letters = {letter: number for number, letter in enumerate(string.ascii_lowercase)}
            return from_table(letters, 1, "A to Z: type the marked letter", typed=True)
        case "Tightrope":
            moves = {"left": 0, "right": 1, "up": 2}
            return from_table(moves, 1, "Left, Right: lean against the wind    Up: climb", typed=True)
    return _any_env(env.action_space, fps)


def _platformer(space: gym.Space, fps: float) -> Keymap:
    from imitation_envs.envs.platformer.rules import DISCRETE_BITS

    def choose(down: list[str]) -> Action:
        way = next((key for key in reversed(down) if key in ("left", "right")), None)
        jump = "space" in down or "up" in down
        run = way is not None and ("shift" in down or "x" in down)
        buttons = np.array([way == "left", way == "right", jump, run], np.int8)
        return int((buttons == DISCRETE_BITS).all(1).argmax()) if isinstance(space, spaces.Discrete) else buttons

    help = "Left, Right: move    Space or Up: jump    Shift or X: run    Down: stand"
    return Keymap(help, ("left", "right", "space", "up", "shift", "x", "down"), choose, fps)


def _any_env(space: gym.Space, fps: float) -> Keymap:
    actions = Actions(space)
    low, high = actions.low.tolist(), actions.high.tolist()
    rest = actions.blank(1)[0, ...]
    if isinstance(space, spaces.Discrete) and space.n <= len(_NUMBERED):
        middle = {"down": low[0] + 1, NO_KEY: low[0] + 1} if space.n == 3 else {}
        if space.n <= 3:
            return from_table({"left": low[0], "right": high[0]} | middle, fps)
        help = f"Keys 0 to {_NUMBERED[space.n - 1].upper()}: actions {low[0]} to {high[0]}"
        return from_table(dict(zip(_NUMBERED, range(low[0], high[0] + 1))), fps, help)
    if isinstance(space, spaces.MultiBinary) and actions.width <= len(_NUMBERED):
        buttons = {key: (index, 1.0) for index, key in enumerate(_NUMBERED[: actions.width])}
        return _from_entries(buttons, rest, fps, f"Keys 0 to {_NUMBERED[actions.width - 1].upper()}: the buttons")
    if isinstance(space, spaces.Box) and actions.width <= len(_AXES) and space.is_bounded():
        ends, hints = {"space": (0, rest.flat[0])}, []
        for entry, axis in enumerate(_AXES[: actions.width]):
            less, more = axis.split()
            ends |= {less: (entry, low[entry]), more: (entry, high[entry])}
            hints.append(f"{less.title()}, {more.title()}: action[{entry}]")
        return _from_entries(ends, rest, fps, "    ".join([*hints, "Space: rest"]))
    raise ValueError(f"there are no default keys for actions in {space}: bind your own, with keys= or --key")
