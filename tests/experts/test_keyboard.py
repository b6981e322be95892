"""A person as the expert: in a real window on an X server that the tests start, with real key events."""

import json
import os

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from sklearn.linear_model import Ridge

from imitation_envs import Dataset, load_policy
from imitation_envs.cli import main
from imitation_envs.envs import window
from imitation_envs.envs.hud import pygame
from imitation_envs.experts import KeyboardExpert
from imitation_envs.experts.keymaps import default_keymap, from_table
from imitation_envs.wrappers import DAggerWrapper, Intervention, VectorDAggerWrapper

KART = "imitation_envs/KartRacing-v0"
pytest_plugins = ["screen"]


def play(capfd, *arguments):
    assert main(["play", *arguments, "--fps", "1000", "--json"]) == 0
    result = json.loads(capfd.readouterr().out)
    return result, result["folder"] and Dataset.load(f"{result['folder']}/checkpoint")


def test_a_person_takes_over_for_steps_5_to_9_of_20(script):
    script({5: "+Left", 10: "-Left"})
    env = gym.make(KART, render_mode="human", max_episode_steps=20)
    env = DAggerWrapper(env, KeyboardExpert(fps=1000), query=Intervention())
    env.reset(seed=0)
    for _ in range(20):
        env.step([0.25])
    (episode,) = env.dataset.episodes
    assert np.flatnonzero(episode.expert_acted).tolist() == np.flatnonzero(episode.labelled).tolist() == [5, 6, 7, 8, 9]
    assert episode.executed_actions.ravel().tolist() == [0.25] * 5 + [-1] * 5 + [0.25] * 10
    assert episode.truncated


def test_learn_refits_between_rounds_and_closing_the_window_keeps_every_label(script):
    script({2: "+Right", 6: "-Right", 22: "+Left", 25: "close"})
    env = DAggerWrapper(gym.make(KART, render_mode="human"), KeyboardExpert(fps=1000), query=Intervention())
    with pytest.raises(KeyboardInterrupt):
        env.learn(Ridge(), steps_per_round=10, seed=0, eval_episodes=0, checkpoint="run")
    for dataset in (env.dataset, Dataset.load("run")):
        assert dataset.expert_actions.ravel().tolist() == [1] * 4 + [-1] * 3
        assert dataset.rounds.tolist() == [0] * 4 + [2] * 3
    assert env.dataset.episodes[0].executed_actions[10:22] == pytest.approx(1)  # the fit on four turns to the right


def test_with_no_rule_no_key_is_a_label_too_and_action_wrappers_are_undone(script):
    script({1: "Right", 3: "+Left", 4: "+Right", 5: "-Right"})
    env = gym.wrappers.RescaleAction(gym.make(KART, render_mode="rgb_array"), np.float32(0), np.float32(10))
    env = DAggerWrapper(env, KeyboardExpert(fps=1000), beta=1)
    env.reset(seed=0)
    for _ in range(6):
        env.step([0])
    assert env.dataset.expert_actions.ravel() == pytest.approx([5, 10, 5, 0, 10, 0])


def test_it_answers_in_a_loop_with_no_wrapper(script):
    script({1: "Left"})
    env, expert = gym.make(KART, render_mode="rgb_array"), KeyboardExpert(fps=1000)
    obs, _ = env.reset(seed=0)
    assert [expert.act(obs, env.unwrapped) for _ in range(3)] == [None, [-1], None]


def test_keys_reach_us_from_the_window_of_another_env(person):
    env = gym.make("CartPole-v1", render_mode="human")
    env = DAggerWrapper(env, KeyboardExpert({"a": 0, "Shift+A": 1}, fps=1000), query=Intervention())
    env.reset(seed=0)
    labels = []
    for move in ("", "+a", "+Shift_L", "-a"):
        person.do(move)
        info = env.step(0)[4]
        labels.append(info["expert_action"] if info["expert_queried"] else None)
    assert labels == [None, 0, 1, None]
    assert "Shift+a: 1" in pygame.display.get_caption()[0]
    env.close()


def test_play_records_adds_to_its_labels_and_trains_on_them(script, capfd):
    script({0: "+Left", 3: "-Left", 5: "close"})
    first, dataset = play(capfd, "kart")
    assert dataset.expert_actions.ravel().tolist() == [-1, -1, -1, 0, 0]
    script({0: "+Right", 2: "Escape"})
    second, dataset = play(capfd, "kart")
    assert (second["folder"], second["labels"]) == (first["folder"], 7)
    assert dataset.expert_actions.ravel().tolist() == [-1, -1, -1, 0, 0, 1, 1]
    assert [len(episode) for episode in dataset.episodes] == [5, 2]
    cloning = ["--demonstrations", first["folder"], "--rounds", "0", "--learner", "linear", "--test-episodes", "0"]
    assert main(["train", "kart", *cloning, "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["labels"] == 7


def test_play_teaches_a_learner_and_saves_a_fit_of_every_label(script, capfd):
    script({0: "+Right", 4: "-Right", 13: "+Left", 15: "close"})
    result, dataset = play(capfd, "kart", "--learner", "linear", "--steps-per-round", "6", "--test-episodes", "1")
    assert dataset.expert_actions.ravel().tolist() == [1, 1, 1, 1, 0, 0, -1, -1]  # all of round 0, then the takeover
    assert dataset.episodes[0].expert_acted.tolist() == [True] * 6 + [False] * 7 + [True] * 2
    assert load_policy(result["policy"])(dataset.observations[-1]) < 0


@pytest.mark.parametrize(
    ("arguments", "moves", "labels"),
    [
        (["platformer"], ["+Right", "+Shift_L", "space"], [[0, 1, 0, 0], [0, 1, 0, 1], [0, 1, 1, 1]]),
        (["platformer", "action_type=discrete"], ["+Right", "Up", "-Right"], [2, 3, 0]),
        (["handwriting"], ["1 +z", "a b", ""], [25, 0, 1]),  # a held key is one letter, and quick typing is kept
        (["handwritingocr"], ["o", "k"], [14, 10]),
        (["tightrope"], ["Left", "Up", "Right"], [0, 2, 1]),
        (["CartPole-v1"], ["+Right", "", "+Left"], [1, 1, 0]),
        (["Pendulum-v1"], ["Left", "", "Right"], [[-2], [0], [2]]),
        (["MountainCar-v0", "--key", "j=0", "--key", "none=2"], ["j", "Left"], [0, 2]),
    ],
)
def test_play_on_each_env(script, capfd, arguments, moves, labels):
    if arguments == ["handwritingocr"] and not os.environ.get("IMITATION_ENVS_DATA"):
        pytest.skip("IMITATION_ENVS_DATA does not name the folder of the OCR file")
    script(dict(enumerate([*moves, "close"])))
    assert play(capfd, *arguments)[1].expert_actions.tolist() == labels


def test_labels_reach_the_disk_while_the_game_waits_for_a_key(script, person, capfd, monkeypatch):
    on_disk, next_tap = [], window.next_tap

    def look_and_wait(*arguments):
        on_disk.append(len(Dataset.load("run/checkpoint")))
        person.do("close" if len(on_disk) == 3 else "")
        return next_tap(*arguments)

    monkeypatch.setattr("imitation_envs.cli.stage._IDLE", 0)
    monkeypatch.setattr(window, "next_tap", look_and_wait)
    script({0: "a b"})
    play(capfd, "handwriting", "--out", "run")
    assert on_disk[-1] == 2


def test_closing_before_the_first_step_leaves_nothing(script, capfd):
    script({0: "close"})
    assert play(capfd, "kart")[0]["folder"] is None
    assert os.listdir("runs") == []


def test_the_longest_combination_wins_and_then_the_latest():
    choose = from_table({"left": 1, "right": 2, "left+space": 3, "none": 0}, 10).choose
    downs = [[], ["space"], ["left", "right"], ["right", "left"], ["space", "left", "right"]]
    assert list(map(choose, downs)) == [0, 0, 2, 1, 3]


@pytest.mark.parametrize(
    ("space", "down", "action"),
    [
        (spaces.Discrete(3, start=-1), [], 0),
        (spaces.Discrete(12, start=5), ["b"], 16),
        (spaces.MultiBinary(3), ["2", "0"], [1, 0, 1]),
        (spaces.Box(np.float32([-1, 0, 0]), np.float32([1, 2, 3])), ["left", "d"], [-1, 0, 3]),
    ],
)
def test_default_keys_follow_the_action_space(space, down, action):
    env = gym.Env()
    env.action_space = space
    assert np.array_equal(default_keymap(env).choose(down), action)


def test_mistakes_are_named():
    cart = gym.make("CartPole-v1", render_mode="rgb_array")
    with pytest.raises(ValueError, match='render_mode="human"'):
        DAggerWrapper(gym.make(KART), KeyboardExpert())
    with pytest.raises(TypeError, match="only one env"):
        VectorDAggerWrapper(gym.make_vec(KART, 2), KeyboardExpert())
    with pytest.raises(ValueError, match="no key named 'lfet'"):
        DAggerWrapper(cart, KeyboardExpert({"lfet": 0}))
    with pytest.raises(ValueError, match=r"the key left gives 7.*Discrete\(2\)"):
        DAggerWrapper(cart, KeyboardExpert({"left": 7}))
    with pytest.raises(TypeError, match="names of keys"):
        KeyboardExpert({97: 0})
    with pytest.raises(ValueError, match="fps"):
        KeyboardExpert(fps=0)
    cart.unwrapped.action_space = spaces.MultiDiscrete([3, 3])
    with pytest.raises(ValueError, match="bind your own"):
        DAggerWrapper(cart, KeyboardExpert())
