"""`watch`: its keys in a real window, its tape of frames, and what it draws of a dataset."""

import itertools
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image

from imitation_envs.cli import main
from imitation_envs.cli.filming import Moment, as_picture
from imitation_envs.cli.tape import Tape
from imitation_envs.envs import hud, window
from imitation_envs.envs.hud import pygame
from imitation_envs.spaces.actions import Actions
from imitation_envs.wrappers import DAggerWrapper

pytest_plugins = ["screen"]

# Each frame, and each observation, is filled with a colour that tells its step and the seed of its episode.
CLOCK = """
import gymnasium as gym
import numpy as np

class Clock(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 100}
    observation_space = gym.spaces.Box(0, 255, (10, 16, 3), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        self.time, self.seed = 0, seed
        return self.render(), {}

    def step(self, action):
        self.time += 1
        return self.render(), 1.0, False, self.time == 40, {}

    def render(self):
        return np.full((10, 16, 3), (self.time, self.seed, 0), np.uint8)

def learner(obs):
    return 0

def expert(obs):
    return int(obs[0, 0, 0] in (10, 11, 12, 30))
"""
WATCH = "watch clock:Clock --policy clock:learner --expert clock:expert"


@pytest.fixture
def watch(person, monkeypatch, capfd):
    """Runs a command, with one move of the person's after each frame. Gives the (seed, step) that each frame showed."""
    Path("clock.py").write_text(CLOCK)
    show = window.show

    def watch(command, moves):
        moves, shown = iter(moves), []

        def show_and_act(surface, fps):
            show(surface, fps)
            watch.screen = window.to_array(pygame.display.get_surface())
            step, seed, _ = watch.screen[200, 320].tolist()
            shown.append((seed, step))
            assert len(shown) < 500, "the window should have been closed"
            person.do(next(moves, ""))

        monkeypatch.setattr(window, "show", show_and_act)
        assert main([*command.split(), "--json"]) == 0
        watch.result = json.loads(capfd.readouterr().out)
        return shown

    return watch


def places(shown):
    return [place for place, _ in itertools.groupby(shown)]


def test_the_keys_pause_step_rewind_and_go_to_the_next_episode(watch):
    shown = watch(WATCH, ["", "", "space", "", "Right", "Left", "Left", "r", "n", "space", "space", "r", "r", "close"])
    assert shown[:9] == [(0, step) for step in (0, 1, 2, 2, 2, 3, 2, 1, 0)]
    assert shown[9:] == [(1, 0), (1, 1), (1, 1), (1, 0), (0, 0)]
    assert "returns" not in watch.result  # no episode was seen to its end


def test_d_jumps_to_each_place_that_the_timeline_marks_and_then_searches_on(watch):
    shown = watch(WATCH, [*["d", "", "", ""] * 3, "d", *[""] * 8, "Escape"])
    assert places(shown) == [(0, 0), (0, 10), (0, 30), (1, 0), (1, 10)]
    assert shown[12] == (0, 30)  # the third press only says that this episode has no more


def test_the_timeline_is_red_where_they_disagree_and_a_click_goes_there(watch, monkeypatch):
    monkeypatch.setattr("imitation_envs.cli.viewer._REPEAT_AFTER", 0)
    shown = watch(WATCH, [*["d", "", "", ""] * 3, "@320,470", "@ +Left", "", "", "-Left close"])
    assert shown[13] == (0, 20) and shown[14][1] > shown[15][1] > shown[16][1] >= 15  # a held key goes on
    middles = 12 + (np.arange(41) + 0.25) * 616 / 41
    is_red = (watch.screen[470, middles.astype(int)] == hud.RED).all(axis=1)
    assert np.flatnonzero(is_red).tolist() == [10, 11, 12, 30]


def test_left_alone_it_plays_the_episodes_and_scores_them(watch):
    shown = watch(f"{WATCH} --episodes 2 --seed 5 --fps 200", [])
    assert places(shown) == [(seed, step) for seed in (5, 6) for step in range(41)]
    assert watch.result["returns"] == [40, 40]


def test_a_saved_dataset_is_shown_from_its_images(watch, run, refusal):
    import clock

    env = DAggerWrapper(clock.Clock(), clock.expert)
    for seed in (3, 4):
        env.reset(seed=seed)
        for _ in range(40):
            env.step(0)
    env.dataset.save("labels.zip")
    shown = watch("watch labels.zip --fps 100", ["d", "", "", "n", "n", "close"])
    assert shown[3:] == [(3, 10), (4, 0), (4, 0)]
    run("watch labels.zip --out labels.gif --episodes 1")
    assert Image.open("labels.gif").size == (16, 10)

    cart = DAggerWrapper(gym.make("CartPole-v1"), lambda obs: 0)
    cart.reset(seed=0)
    cart.step(0)
    cart.dataset.save("numbers.zip")
    assert "numbers.zip has nothing to draw" in refusal("watch numbers.zip")


def test_a_long_episode_keeps_to_its_memory():
    rng = np.random.default_rng(0)
    endless = (Moment(rng.integers(256, size=(32, 32, 3), dtype=np.uint8), 0.0) for _ in itertools.count())
    tape = Tape([endless], Actions(spaces.Discrete(2)), most_bytes=100_000)
    for _ in range(200):
        tape.play_ahead(10)
        assert tape.forward() and sum(moment.size for moment in tape.moments) <= 100_000
    assert tape.now.step == 200
    tape.rewind()
    assert 180 < tape.now.step < 195 and not tape.back()


def test_continuous_actions_disagree_by_the_experts_own_scale_and_not_by_the_bounds():
    labels = np.float32([[2, 0.5], [-2, 0.5], [1, 0.5], [1, -0.5]])
    errors = np.float32([[0.2, 0], [0, 0.05], [0, 0.3], [1, 0]])
    frame = np.zeros((2, 2, 3), np.uint8)
    moments = [Moment(frame, 0.0, (label + error)[None], label[None]) for label, error in zip(labels, errors)]
    tape = Tape([moments], Actions(spaces.Box(-1000, 1000, (2,))))
    tape.play_ahead(10)
    assert tape.gaps() == pytest.approx([0.1, 0.1, 0.6, 0.5], abs=1e-5)
    assert tape.next_disagreement() == 2


def test_an_image_in_any_usual_layout_is_drawn():
    colour = np.random.default_rng(0).integers(256, size=(8, 9, 3), dtype=np.uint8)
    old = np.zeros_like(colour)
    opaque = np.dstack([colour, np.full((8, 9), 255, np.uint8)])
    for image in (colour, colour.transpose(2, 0, 1), np.dstack([old, colour]), np.stack([old, colour]), opaque):
        assert np.array_equal(as_picture(image), colour)
    grey = colour[..., 0]
    for image in (grey, grey[None], (grey[..., None] + 0.5) / 256, np.stack([old[..., 0]] * 3 + [grey])):
        assert abs(as_picture(image).astype(int) - grey[..., None]).max() <= 1
