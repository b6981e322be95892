"""Datasets go to the real Minari and back without loss, and other people's come in as labels."""

import json
import uuid

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from classic import cartpole
from file_samples import CHOICE, IMAGE, STATE, assert_same, draw, played
from imitation_envs import Dataset
from imitation_envs.wrappers import DAggerWrapper
from space_strategies import ACTION_SPACES, observation_spaces

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings(r"ignore:\S+ is (set to )?None")  # Minari's, for each optional field


@pytest.fixture(autouse=True, scope="module")
def home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINARI_DATASETS_PATH", str(folder := tmp_path_factory.mktemp("my datasets")))
        yield folder


def new_id():
    return f"tests/{uuid.uuid4().hex}-v0"


def foreign(observations, actions, observation_space=STATE, action_space=CHOICE, episodes=2):
    """As another library would write it. Each episode has three steps."""
    ends = {"terminations": [False, False, True], "truncations": [False] * 3}
    buffer = minari.data_collector.EpisodeBuffer(
        observations=observations, actions=actions, rewards=[1.0, 2.0, 3.0], infos={"lane": np.arange(4)}, **ends
    )
    both = {"observation_space": observation_space, "action_space": action_space}
    return minari.create_dataset_from_buffers(new_id(), [buffer] * episodes, **both)


def edit_metadata(exported, change):
    path = exported.storage.data_path / "metadata.json"
    change(metadata := json.loads(path.read_text()))
    path.write_text(json.dumps(metadata))


@pytest.mark.filterwarnings("error")
def test_nothing_is_lost():
    dataset = played()
    assert 0 < dataset.expert_acted.sum() < len(dataset) < dataset.steps.size and len(set(dataset.rounds)) > 1
    assert {(one.terminated, one.truncated) for one in dataset.episodes} == {(1, 0), (0, 1), (0, 0)}
    exported = dataset.to_minari(new_id())
    for source in (exported, exported.id):
        assert_same(Dataset.from_minari(source), dataset)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(observation_spaces(st.text("zé _", min_size=1, max_size=3)), ACTION_SPACES, st.integers(0, 3))
def test_any_spaces(observation_space, action_space, steps):
    dataset = played(observation_space, action_space, steps)
    assert_same(Dataset.from_minari(dataset.to_minari(new_id()).id), dataset)


@pytest.mark.parametrize("dataset", [Dataset(STATE, CHOICE), Dataset.from_arrays(draw(IMAGE, 3), [0, 1, 2])])
def test_no_episodes(dataset):
    loaded = Dataset.from_minari(dataset.to_minari(new_id()).id)
    assert_same(loaded, dataset)
    assert not loaded.episodes


def test_minari_alone_reads_what_happened():
    env = DAggerWrapper(gym.make("CartPole-v1"), cartpole)
    env.learn(Ridge(), rounds=1, steps_per_round=80, beta=0.2, seed=0, eval_episodes=0)
    exported = minari.load_dataset(env.dataset.to_minari(new_id(), env=env, author="Tests").id)
    assert exported.total_steps == 80 and exported.storage.metadata["author"] == {"Tests"}
    assert exported.recover_environment().spec.id == "CartPole-v1"
    for theirs, ours in zip(exported, env.dataset.episodes, strict=True):
        np.testing.assert_array_equal(theirs.observations, ours.observations)
        np.testing.assert_array_equal(theirs.actions, ours.executed_actions)
        assert theirs.infos["labelled"].tolist() == [True] * len(ours) + [False]
        assert theirs.infos["expert_action"][:-1].tolist() == list(map(cartpole, theirs.observations[:-1]))
        assert theirs.terminations[-1] != theirs.truncations[-1]


def test_episodes_that_minari_filtered_or_combined_keep_their_labels():
    dataset = played(STATE, CHOICE)
    exported = dataset.to_minari(new_id())
    finished = Dataset.from_minari(exported.filter_episodes(lambda episode: episode.terminations[-1]))
    assert repr(finished.episodes) == repr([episode for episode in dataset.episodes if episode.terminated])
    combined = Dataset.from_minari(minari.combine_datasets([exported, dataset.to_minari(new_id())], new_id()))
    assert len(combined) == 2 * len(dataset) and repr(combined.episodes) == repr(2 * dataset.episodes)


def test_foreign_actions_are_labels_to_start_from(tmp_path):
    env, observations = gym.make("CartPole-v1"), draw(STATE, 4).astype(float) / 10
    source = foreign(observations, [0, 1, 1], env.observation_space, env.action_space)
    Dataset.from_minari(source.id).save(tmp_path / "labels")
    dataset = Dataset.load(tmp_path / "labels")
    assert dataset.expert_actions.tolist() == [0, 1, 1] * 2 and dataset.expert_acted.all()
    for episode in dataset.episodes:
        np.testing.assert_array_equal(episode.observations, observations.astype(np.float32), strict=True)
        assert episode.rewards.tolist() == [1, 2, 3] and episode.terminated and not episode.truncated
    DAggerWrapper(env, cartpole, dataset=dataset).learn(Ridge(), rounds=2, steps_per_round=5, eval_episodes=0)
    assert len(dataset) == sum(map(len, dataset.episodes)) == 16


def test_foreign_jpeg_frames():
    source = foreign({"camera": draw(IMAGE, 4)}, [0, 1, 2], spaces.Dict(camera=IMAGE), episodes=1)
    frames = Dataset.from_minari(source).observations["camera"]
    np.testing.assert_array_equal(frames, source[0].observations["camera"][:3], strict=True)


@pytest.mark.parametrize(
    "arguments, reason",
    [
        ((draw(STATE, 4), [0, 7, 1]), r"episode 0 has the action 7\S*, which is not in Discrete\(3\)"),
        ((draw(STATE, 3), [0, 1, 1]), "episode 0 has 3 steps but 3 observations"),
        ((["go"] * 4, [0, 1, 1], spaces.Text(2)), r"dataset: Text\(.* is not supported"),
    ],
)
def test_foreign_datasets_that_cannot_be_used(arguments, reason):
    with pytest.raises(ValueError, match=reason):
        Dataset.from_minari(foreign(*arguments))


@pytest.mark.parametrize(
    "change, reason",
    [
        (lambda metadata: metadata.pop("action_space"), "Minari would run the env that it names"),
        (lambda metadata: metadata["imitation_envs"].update(version=99), "newer format version 99"),
    ],
)
def test_metadata_that_is_refused(change, reason):
    edit_metadata(exported := played(STATE, CHOICE, 1).to_minari(name := new_id()), change)
    with pytest.raises(ValueError, match=f"{name}.*{reason}"):
        Dataset.from_minari(exported.id)


def test_a_cut_file():
    exported = played(STATE, CHOICE, 1).to_minari(new_id())
    path = exported.storage.data_path / "main_data.hdf5"
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match="it is damaged"):
        Dataset.from_minari(exported.id)


def test_ids(home):
    dataset, name = played(STATE, CHOICE, 1), new_id()
    with pytest.raises(FileNotFoundError, match=f"minari download {name}"):
        Dataset.from_minari(name)
    with pytest.raises(TypeError, match="colour"):
        dataset.to_minari(name, colour="red")
    with pytest.raises(ValueError, match="cannot store the observation key 'a/b'"):
        played(spaces.Dict({"a/b": STATE}), CHOICE, 1).to_minari(name)
    assert not (home / name).exists()
    dataset.to_minari(name)
    with pytest.raises(FileExistsError, match="choose another name or version"):
        Dataset(STATE, CHOICE).to_minari(name)
    assert_same(Dataset.from_minari(name), dataset)
    for wrong in ("kart", "../kart-v0", None):
        with pytest.raises(ValueError, match="a name and a version"):
            dataset.to_minari(wrong)


def test_foreign_actions_may_be_nested_and_are_clipped():
    space = spaces.Dict(arm=spaces.Box(-2, 2, (1,)), grip=CHOICE)
    source = foreign(draw(STATE, 4), {"arm": np.float32([[2.5], [0], [1]]), "grip": [0, 1, 2]}, STATE, space)
    with pytest.warns(UserWarning, match="clipped"):
        dataset = Dataset.from_minari(source)
    assert dataset.expert_actions["arm"][:3].tolist() == [[2], [0], [1]] and dataset.clipped == source.total_episodes


@pytest.mark.parametrize("keyword", ["env", "eval_env"])
@pytest.mark.parametrize("as_spec", [False, True])
def test_the_env_is_kept_without_our_wrapper(keyword, as_spec):
    env = DAggerWrapper(gym.make("CartPole-v1"), lambda obs: 0)
    env.reset(seed=0)
    env.step(0)
    exported = env.dataset.to_minari(new_id(), **{"env": "CartPole-v1", keyword: env.spec if as_spec else env})
    recovered = exported.recover_environment(eval_env=keyword == "eval_env")
    assert recovered.spec.id == "CartPole-v1" and "DAgger" not in str(recovered)
