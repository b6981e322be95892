"""`Dataset.load` reads other tools' files: episodes whole, and each action beside the observation before it."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import foreign_files as foreign
from foreign_files import WRITERS, flat, play
from imitation_envs import Dataset
from imitation_envs.spaces.nested import split
from imitation_envs.wrappers import DAggerWrapper

WITHOUT_LAST_OBSERVATION = ("stable baselines", "lerobot 2", "lerobot 3")
CARTPOLE = Path(__file__).parents[3] / "shared" / "demonstrations" / "imitation_cartpole.npz"


def lengths_of(dataset):
    return [len(episode) for episode in dataset.episodes]


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(lengths=st.lists(st.integers(1, 5), min_size=1, max_size=12), width=st.integers(1, 4))
def test_any_episodes_come_back_whole(name, lengths, width):
    played = play(lengths, width)
    with tempfile.TemporaryDirectory() as folder:
        WRITERS[name](path := Path(folder, "named for no format.npz"), played)
        dataset = Dataset.load(path)
    assert len(dataset) == sum(lengths) and lengths_of(dataset) == lengths
    for episode, truth in zip(dataset.episodes, played):
        (seen,) = split(dataset.observation_space, episode.observations)
        assert_array_equal(seen[:-1], truth.observations[:-1], strict=name != "csv")
        assert_array_equal(seen[-1], truth.observations[-2 if name in WITHOUT_LAST_OBSERVATION else -1])
        assert_array_equal(episode.expert_actions, truth.actions, strict=name != "csv")
        assert_array_equal(episode.rewards, truth.rewards)
        assert episode.terminated == (truth.terminated or name == "stable baselines")


@pytest.mark.parametrize("name", WRITERS)
def test_episodes_stay_whole_in_an_envs_spaces_and_in_our_file(name, tmp_path):
    WRITERS[name](tmp_path / "theirs", played := play())
    Dataset.load(tmp_path / "theirs").save(tmp_path / "ours")
    dataset = Dataset.load(tmp_path / "ours")
    dataset.adopt_spaces(
        SimpleNamespace(observation_space=spaces.Box(-9, 9, (3,)), action_space=spaces.Box(-9, 9, (2,)))
    )
    assert_array_equal(dataset.observations, flat(played)["observations"], strict=True)
    assert lengths_of(dataset) == [3, 1, 4]


@pytest.mark.skipif(not CARTPOLE.exists(), reason="the recordings of others are in ../shared/demonstrations")
def test_a_file_that_imitation_wrote():
    dataset = DAggerWrapper(gym.make("CartPole-v1"), dataset=Dataset.load(CARTPOLE)).dataset
    assert (len(dataset), len(dataset.episodes)) == (26_964, 57)
    for episode in dataset.episodes:  # a push to the right speeds the cart up
        assert_array_equal(np.diff(episode.observations[:, 1]) > 0, episode.expert_actions)


def test_the_folder_of_imitations_dagger(tmp_path):
    for number, episode in enumerate(play()):
        foreign.write_imitation_arrow(tmp_path / "demos" / f"round-00{number}" / "dagger-demo.npz", [episode])
    assert lengths_of(Dataset.load(tmp_path)) == [3, 1, 4]


def test_plain_arrays_belong_to_no_episode_and_may_have_any_names(tmp_path):
    foreign.save_npz(tmp_path / "mine", x=[[1, 2]], y=[3], torque=[0.5])
    with pytest.raises(ValueError, match=r"mine.*\['x', 'y', 'torque'\].*observations="):
        Dataset.load(tmp_path / "mine")
    dataset = Dataset.load(tmp_path / "mine", observations=["y", "x"], actions="torque")
    assert dataset.observations.tolist() == [[3, 1, 2]] and not dataset.episodes
    with pytest.raises(TypeError, match="no keyword split; its format takes observations, actions"):
        Dataset.load(tmp_path / "mine", split="train")


def test_stable_baselines_images_lie_beside_the_file(tmp_path):
    (tmp_path / "recorded_images").mkdir()
    for number in range(8):
        (tmp_path / "recorded_images" / f"{number}.png").write_bytes(foreign.png(foreign.frame(number)))
    paths = [f"elsewhere/recorded_images/{number}.png" for number in range(8)]
    foreign.write_stable_baselines(tmp_path / "expert.npz", play(), obs=paths)
    assert_array_equal(Dataset.load(tmp_path / "expert.npz").observations, [foreign.frame(n) for n in range(8)])


def test_an_old_d4rl_file_without_timeouts(tmp_path):
    played = play([2, 4, 3, 4])
    foreign.write_d4rl(tmp_path / "jumps", played, without=["timeouts"])
    assert lengths_of(Dataset.load(tmp_path / "jumps")) == [2, 4, 3, 4]
    foreign.write_d4rl(tmp_path / "bare", played, without=["timeouts", "next_observations"])
    episodes = Dataset.load(tmp_path / "bare", max_episode_steps=4).episodes
    assert [(len(one), one.truncated) for one in episodes] == [(2, False), (4, True), (3, False), (4, True)]
    with pytest.warns(UserWarning, match="max_episode_steps="):
        assert len(Dataset.load(tmp_path / "bare")) == 13


def test_robomimics_splits_keys_and_raw_files(tmp_path):
    foreign.write_robomimic(path := tmp_path / "lift.hdf5", played := play())
    valid = Dataset.load(path, split="valid", observations=["object"])
    assert_array_equal(valid.episodes[0].observations, played[-1].observations)
    with pytest.raises(ValueError, match=r"no split named 'test', only \['valid'\]"):
        Dataset.load(path, split="test")
    with foreign.needs("h5py").File(path, "a") as file:
        assert_array_equal(Dataset.from_arrays(file["data/demo_0"]).observations["object"], played[0].observations[:-1])
        for demo in file["data"].values():
            del demo["obs"]
    with pytest.raises(ValueError, match="raw robosuite file"):
        Dataset.load(path)
    assert_array_equal(Dataset.load(path, observations="states").observations, flat(played)["observations"])


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_lerobots_cameras_show_each_steps_own_frame(version, tmp_path):
    foreign.write_lerobot(tmp_path, play([5, 2, 9]), version, cameras=True)
    dataset, frames = Dataset.load(tmp_path), np.array([foreign.frame(number) for number in range(16)])
    assert_array_equal(dataset.observations["observation.images.wrist"], frames, strict=True)
    assert np.abs(dataset.observations["observation.images.top"].astype(int) - frames).max() <= 3

    cameras = spaces.Dict(top=spaces.Box(0, 255, (16, 32, 3), np.uint8))
    space = spaces.Dict(pixels=cameras, agent_pos=spaces.Box(-9, 9, (3,)))
    dataset.adopt_spaces(SimpleNamespace(observation_space=space, action_space=spaces.Box(-9, 9, (2,))))
    assert dataset.observations["pixels"]["top"].shape == frames.shape

    video = max(tmp_path.rglob("*.mp4"))
    foreign.write_video(video, range(4))
    with pytest.raises(ValueError, match=f"{video.name} ends after 4 frames"):
        Dataset.load(tmp_path)
    video.write_bytes(video.read_bytes()[:300])
    with pytest.raises(ValueError, match=f"{video.name} is cut short or damaged"):
        Dataset.load(tmp_path)
    assert Dataset.load(tmp_path, observations="observation.state").observations.shape == (16, 3)
