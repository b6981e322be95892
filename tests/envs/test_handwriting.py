import copy
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from sklearn.linear_model import RidgeClassifier

from imitation_envs.envs import hud
from imitation_envs.envs.handwriting.corpus import ALPHABET, SPLITS
from imitation_envs.envs.handwriting.writers import simulate
from imitation_envs.experts.handwriting import HandwritingOracle

ID = "imitation_envs/Handwriting-v0"


def label(env, skill=1.0):
    return HandwritingOracle(skill).label(env.unwrapped.game, env.unwrapped.state)


def spellings(corpus):
    text = "".join(ALPHABET[letter] for letter in corpus.letters)
    return [text[first : first + length] for first, length in corpus.words]


def test_both_checkers_pass_without_warnings():
    sb3 = pytest.importorskip("stable_baselines3.common.env_checker")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(ID, history=2, lookahead=1).unwrapped)
        sb3.check_env(gym.make(ID))


@pytest.mark.parametrize(("history", "lookahead"), [(0, 0), (1, 0), (3, 2), (20, 20)])
def test_the_observation_is_images_then_own_actions(history, lookahead):
    env = gym.make(ID, split="test", history=history, lookahead=lookahead)
    corpus = simulate("test")
    first, length = corpus.words[5]
    images = np.vstack([corpus.images[first : first + length], np.zeros((lookahead + 1, 128))])
    past, right = [np.zeros(26)] * history, 0
    obs, info = env.reset(options={"word": 5})
    for step in range(length + 1):
        assert np.array_equal(obs, np.concatenate([*images[step : step + 1 + lookahead], *past[:history]]))
        assert info == {"correct": right, "letters": step}
        if step < length:
            action = (corpus.letters[first + step] + step % 2) % 26
            obs, reward, terminated, truncated, info = env.step(action)
            assert (reward, terminated, truncated) == (1 - step % 2, step == length - 1, False)
            past, right = [np.eye(26)[action], *past], right + reward


def test_the_true_letters_do_not_reach_the_observation():
    env = gym.make_vec(ID, 8, history=3, lookahead=1, split="test")
    twin = copy.deepcopy(env)
    corpus = twin.game.corpus
    twin.game.corpus = corpus._replace(letters=(corpus.letters + 1) % 26)
    assert np.array_equal(env.reset(seed=0)[0], twin.reset(seed=0)[0])
    for actions in np.random.default_rng(0).integers(26, size=(30, 8)):
        assert np.array_equal(env.step(actions)[0], twin.step(actions)[0])


def test_the_oracle_reads_every_word_of_an_exact_pass():
    count = gym.make(ID, split="test").unwrapped.num_words
    env = gym.make_vec(ID, count, split="test")
    env.reset(options={"word": np.arange(count)})
    read, going = [""] * count, np.ones(count, bool)
    while going.any():
        actions = label(env)
        _, rewards, terminated, _, _ = env.step(actions)
        assert rewards[going].all()
        for index in np.flatnonzero(going):
            read[index] += ALPHABET[actions[index]]
        going &= ~terminated
    assert read == spellings(simulate("test"))


def test_resets_deal_each_word_once_and_a_seed_restarts_the_deal():
    env = gym.make(ID, split="validation").unwrapped

    def deal(seed):
        firsts = []
        for index in range(env.num_words):
            env.reset(seed=None if index else seed)
            firsts.append(env.state["first"].item())
        return firsts

    assert sorted(deal(1)) == list(simulate("validation").words[:, 0])
    assert deal(2) != deal(1) == deal(1)


@pytest.mark.parametrize(("skill", "misread"), [(1, ""), (0.95, "l"), (0.7, "clu"), (0, "acghlmrtuy")])
def test_a_flawed_oracle_always_confuses_the_same_letters(skill, misread):
    env = gym.make_vec(ID, 2000)
    env.reset(seed=0)
    truth = label(env)
    assert np.array_equal(label(env, skill) != truth, [ALPHABET[letter] in misread for letter in truth])


def test_the_splits_share_no_word_and_each_is_the_same_every_time():
    vocabularies = [set(spellings(simulate(split))) for split in SPLITS]
    assert sum(map(len, vocabularies)) == len(set.union(*vocabularies)) > 1000
    assert set("".join(vocabularies[0])) == set(ALPHABET)
    assert np.array_equal(simulate.__wrapped__("test").images, simulate("test").images)


def test_unseen_simulated_writers_are_legible_but_not_trivial():
    train, test = simulate("train"), simulate("test")
    assert train.images.any(axis=1).all()
    assert 0.6 < RidgeClassifier().fit(train.images, train.letters).score(test.images, test.letters) < 0.9


@pytest.mark.parametrize("bad", [{"split": "dev"}, {"history": -1}, {"history": 1.5}, {"lookahead": 10**9}])
def test_a_bad_argument_is_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        gym.make(ID, **bad)


@pytest.mark.parametrize("word", [-1, 10**6, 0.5, "cat", None, [0, 1, 2]])
def test_a_bad_word_is_refused_and_the_episode_kept(word):
    env = gym.make_vec(ID, 2, split="test")
    env.reset(seed=0)
    before = env.get_state()
    with pytest.raises(ValueError, match="word must be a whole number from 0 to"):
        env.reset(options={"word": word})
    assert np.array_equal(env.get_state(), before)


def test_the_view_marks_mistakes_and_shows_the_overlay():
    env = gym.make(ID, split="test", render_mode="rgb_array")

    def shows(colour):
        return (env.render() == colour).all(axis=2).any()

    env.reset(seed=0)
    env.step(label(env)[0])
    assert not shows(hud.RED) and not shows(hud.EXPERT)
    wrong = (label(env)[0] + 1) % 26
    env.unwrapped.annotate(wrong, label(env)[0], False)
    env.step(wrong)
    assert shows(hud.RED) and shows(hud.EXPERT)
