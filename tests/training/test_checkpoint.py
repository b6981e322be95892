"""A run goes on from its folder, whatever stopped it."""

import json
import resource
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import classic
import runs
from imitation_envs import Dataset, algorithms
from imitation_envs.experts import Answer, named
from imitation_envs.training import collector
from imitation_envs.wrappers import DAggerWrapper, SB3DAggerWrapper, VectorDAggerWrapper
from toys import KINDS, Counting, same_data, wrap

KART = "imitation_envs/KartRacing-v0"
SMALL = {"rounds": 3, "steps_per_round": 60, "seed": 0}


def steer(obs):
    return np.clip(obs[3:4] - obs[:1] - obs[1:2], -1, 1)


def kart(kind="single", expert=steer):
    if kind == "native":
        return VectorDAggerWrapper(gym.make_vec(KART, 3, track="random", max_episode_steps=17), expert)
    return wrap(kind, [lambda: gym.make(KART, track="random", max_episode_steps=17)] * 3, expert)


def same_run(first, second, observations):
    actions = [[one.predict(observations)[0] for one in (run.policy, run.last_policy)] for run in (first, second)]
    histories = [json.dumps([record | {"seconds": 0} for record in run.history]) for run in (first, second)]
    return np.array_equal(*actions) and histories[0] == histories[1]


@pytest.fixture
def frequent(monkeypatch):
    monkeypatch.setattr(collector, "PAUSE_SECONDS", 0.002)


@pytest.mark.parametrize("kind", [kind for kind in [*KINDS, "native"] if kind != "async"])
def test_an_interrupted_run_ends_as_an_unbroken_one_and_asks_nothing_twice(kind, tmp_path, frequent):
    whole = kart(kind)
    unbroken, answers = whole.learn(Ridge(), beta=0.5, **SMALL), 0
    for stop in (35, 3, 62):
        with pytest.raises(KeyboardInterrupt):
            kart(kind, Counting(steer, stop, KeyboardInterrupt)).learn(Ridge(), beta=0.5, checkpoint=tmp_path, **SMALL)
        answers += stop - 1
        assert len(Dataset.load(tmp_path)) == answers
    env = kart(kind, expert := Counting(steer))
    assert same_run(env.learn(Ridge(), beta=0.5, checkpoint=tmp_path, **SMALL), unbroken, whole.dataset.observations)
    assert same_data(env.dataset, whole.dataset) and same_data(Dataset.load(tmp_path), whole.dataset)
    assert answers + expert.calls == len(whole.dataset)


@pytest.mark.parametrize("family", ["sklearn", "sb3"])
@pytest.mark.parametrize(
    "algorithm, settings",
    [
        *((name, {}) for name in ("behavior_cloning", "smile", "searn", "backplay", "forward_training", "dart")),
        ("dagger", {"online": True}),
    ],
)
def test_every_algorithm_resumes_in_the_same_process(algorithm, settings, family, tmp_path, frequent):
    def call(env, **more):
        if family == "sklearn":
            return getattr(algorithms, algorithm)(env, SGDRegressor(), **SMALL, **settings, **more)
        return getattr(algorithms, algorithm)(env, PPO("MlpPolicy", env.env), **SMALL, **more)

    whole, env = kart(), kart(expert=Counting(steer, 140))
    unbroken = call(whole)
    with pytest.raises(RuntimeError, match="broke"):
        call(env, checkpoint=tmp_path)
    assert same_run(call(env, checkpoint=tmp_path), unbroken, whole.dataset.observations)
    assert same_data(env.dataset, whole.dataset)


@pytest.mark.parametrize("family", ["sklearn", "sb3"])
def test_a_killed_process_goes_on(family, tmp_path):
    whole, unbroken = runs.kart_run(family)
    for parts in (4, 12):
        with subprocess.Popen([sys.executable, runs.__file__, family, tmp_path], stdout=subprocess.DEVNULL) as process:
            while len(list(tmp_path.glob("part-*"))) < parts and process.poll() is None:
                time.sleep(0.005)
            if parts == 4:
                process.send_signal(signal.SIGSTOP)
                with pytest.raises(RuntimeError, match="in use by a run that is still going"):
                    runs.kart_run(family, checkpoint=tmp_path)
            process.kill()
        assert 0 < len(Dataset.load(tmp_path)) < 800
    env, resumed = runs.kart_run(family, checkpoint=tmp_path)
    assert same_data(env.dataset, whole.dataset) and same_run(resumed, unbroken, whole.dataset.observations)


@pytest.mark.parametrize("name", [KART, "Pendulum-v1"])
def test_a_slow_step_of_a_large_batch_is_saved_as_it_goes(name, tmp_path, monkeypatch):
    def start(folder):
        env = VectorDAggerWrapper(gym.make_vec(name, 20), expert)
        env.learn(Ridge(), rounds=1, steps_per_round=60, seed=0, eval_episodes=0, checkpoint=tmp_path / folder)
        return env.dataset

    def slow(obs):
        if expert.calls == 33:  # what a kill would leave
            shutil.copytree(tmp_path / "run", tmp_path / "killed")
        return np.tanh(obs[:1])

    monkeypatch.setattr(collector, "PAUSE_SECONDS", 0)
    expert = Counting(slow)
    whole = start("run")
    assert len(whole) == expert.calls == 60 and same_data(whole, Dataset.load(tmp_path / "run"))
    assert np.array_equal(Dataset.load(tmp_path / "killed").observations, whole.observations[:32])
    resumed = start("killed")
    assert len(resumed) == 32 + expert.calls - 60 and (name != KART or same_data(resumed, whole))


def test_stored_answers_are_not_given_to_other_observations(tmp_path):
    def noisy(expert):
        noise = np.random.default_rng()
        env = gym.wrappers.TransformObservation(gym.make(KART), lambda obs: obs + noise.normal(0, 0.1, 9), None)
        return DAggerWrapper(env, expert)

    with pytest.raises(RuntimeError, match="broke"):
        noisy(Counting(steer, 40)).learn(Ridge(), checkpoint=tmp_path, **SMALL)
    env = noisy(Counting(steer))
    env.learn(Ridge(), checkpoint=tmp_path, **SMALL)
    assert np.array_equal(env.dataset.expert_actions, list(map(steer, env.dataset.observations)))


def test_a_users_own_files_in_the_folder_are_left_alone(tmp_path):
    (tmp_path / "policy-best.zip").write_text("mine")
    kart().learn(Ridge(), checkpoint=tmp_path, **SMALL)
    assert (tmp_path / "policy-best.zip").read_text() == "mine"


def test_another_fitted_expert_makes_another_run(tmp_path):
    left, right = (make_pipeline(DecisionTreeRegressor()).fit(np.zeros((1, 9)), [side]) for side in (-1, 1))
    for _ in range(2):
        kart(expert=left).learn(Ridge(), checkpoint=tmp_path, **SMALL)
    with pytest.raises(ValueError, match="different run: its expert"):
        kart(expert=right).learn(Ridge(), checkpoint=tmp_path, **SMALL)


def test_an_expert_with_other_answers_goes_on_only_if_the_user_vouches_for_it(tmp_path):
    def learn(gain, rounds, wrap=lambda expert: expert):
        def expert(obs):
            return gain * steer(obs)

        return kart(expert=wrap(expert)).learn(Ridge(), checkpoint=tmp_path, **SMALL | {"rounds": rounds})

    learn(1.0, 1)
    for rounds in (1, 2):
        with pytest.raises(ValueError, match="does not give the stored answers"):
            learn(0.5, rounds)
    assert len(learn(0.5, 2, lambda expert: named(expert, "expert")).history) == 2


def test_a_setting_deep_in_a_pipeline_makes_another_run(tmp_path):
    kart().learn(make_pipeline(Ridge(1)), checkpoint=tmp_path, **SMALL)
    with pytest.raises(ValueError, match="different run: its learner"):
        kart().learn(make_pipeline(Ridge(2)), checkpoint=tmp_path, **SMALL)


def test_more_rounds_extend_a_finished_run_and_the_same_call_asks_nothing(tmp_path):
    whole = kart()
    unbroken = whole.learn(Ridge(), **SMALL)
    for rounds, calls in [(2, 120), (2, 0), (3, 60)]:
        env = kart(expert=(expert := Counting(steer)))
        run = env.learn(Ridge(), checkpoint=tmp_path, **SMALL | {"rounds": rounds})
        assert expert.calls == calls
    assert same_data(env.dataset, whole.dataset) and same_run(run, unbroken, whole.dataset.observations)


@pytest.mark.parametrize("kind", ["single", "async", "dummy"])
def test_any_other_env_keeps_every_label_and_begins_new_episodes(kind, tmp_path):
    def attempt(expert):
        env = wrap(kind, [lambda: gym.make("CartPole-v1")] * 2, expert)
        try:
            return env.dataset, env.learn(Ridge(), checkpoint=tmp_path, rounds=3, steps_per_round=60, max_labels=170)
        finally:
            env.close()

    with pytest.raises(RuntimeError, match="broke"):
        attempt(Counting(classic.cartpole, 88))
    before = Dataset.load(tmp_path)
    dataset, run = attempt(expert := Counting(classic.cartpole))
    assert (len(before), expert.calls, len(dataset), len(run.history)) == (87, 83, 170, 3)
    assert np.array_equal(dataset.observations[:87], before.observations)
    for episode in dataset.episodes:  # the cart moves by its speed, so no episode has a jump in it
        assert np.allclose(np.diff(episode.observations[:, 0]), 0.02 * episode.observations[:-1, 1], atol=1e-5)


def test_a_new_model_and_normaliser_take_on_the_stored_ones(tmp_path):
    predictions = []
    for _ in range(2):
        inner = VecNormalize(DummyVecEnv([lambda: gym.make("Pendulum-v1")]))
        env, model = SB3DAggerWrapper(inner, classic.pendulum), SAC("MlpPolicy", inner, policy_kwargs={"net_arch": [8]})
        env.learn(model, checkpoint=tmp_path, **SMALL)
        predictions.append(model.predict(inner.normalize_obs(env.dataset.observations), deterministic=True)[0])
    assert np.allclose(*predictions, atol=1e-6)


class Doubled(Ridge):
    def predict(self, inputs):
        return 2 * super().predict(inputs)


def squared(inputs):
    return inputs**2


def test_a_learners_own_classes_and_functions_need_no_trust_to_resume(tmp_path):
    for rounds in (1, 2):
        learner = make_pipeline(FunctionTransformer(squared), Doubled())
        run = kart().learn(learner, checkpoint=tmp_path, **SMALL | {"rounds": rounds})
    assert len(run.history) == 2


def test_a_learner_that_cannot_be_saved_loses_no_label(tmp_path):
    with pytest.raises(TypeError, match="cannot save"):
        kart().learn(make_pipeline(FunctionTransformer(lambda x: x), Ridge()), checkpoint=tmp_path, **SMALL)
    assert len(Dataset.load(tmp_path)) == 60


@pytest.mark.parametrize(
    "what, call",
    [
        ("seed", lambda **given: kart().learn(Ridge(), **given | {"seed": 1})),
        ("learner", lambda **given: kart().learn(Ridge(alpha=2), **given)),
        ("expert", lambda **given: kart(expert=None).learn(Ridge(), **given)),
        ("env", lambda **given: DAggerWrapper(gym.make(KART), steer).learn(Ridge(), **given)),
        ("algorithm", lambda **given: algorithms.smile(kart(), Ridge(), **given)),
        ("algorithm", lambda **given: kart().learn(Ridge(), beta=0.5, **given)),
    ],
)
def test_another_runs_folder_is_refused_and_left_alone(what, call, tmp_path):
    kart().learn(Ridge(), checkpoint=tmp_path, **SMALL)
    before = {path: path.read_bytes() for path in tmp_path.glob("*.zip")}
    with pytest.raises(ValueError, match=f"belongs to a different run: its {what} is"):
        call(checkpoint=tmp_path, **SMALL)
    assert before == {path: path.read_bytes() for path in tmp_path.glob("*.zip")}


def test_a_folder_is_refused_to_an_env_with_other_labels(tmp_path):
    kart().learn(Ridge(), checkpoint=tmp_path, **SMALL)
    env = kart()
    env.learn(Ridge(), **SMALL | {"seed": 5})
    with pytest.raises(ValueError, match="other labels"):
        env.learn(Ridge(), checkpoint=tmp_path, **SMALL)


def test_a_cut_part_is_named_and_the_state_before_it_goes_on(tmp_path):
    whole = kart()
    whole.learn(Ridge(), checkpoint=tmp_path, **SMALL)
    last = max(tmp_path.glob("part-*"))
    last.write_bytes(last.read_bytes()[:-100])
    with pytest.raises(ValueError, match=f"{last.name}.*cut short.*move it"):
        kart().learn(Ridge(), checkpoint=tmp_path, **SMALL)
    last.unlink()
    env = kart()
    env.learn(Ridge(), checkpoint=tmp_path, **SMALL)
    assert same_data(env.dataset, whole.dataset)


def test_a_full_disk_leaves_the_last_good_state_and_no_label_is_paid_for_twice(tmp_path):
    kart(expert=Counting(steer)).learn(Ridge(), checkpoint=tmp_path, **SMALL | {"rounds": 1})
    limits, env = resource.getrlimit(resource.RLIMIT_FSIZE), kart(expert=(expert := Counting(steer)))
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match="could not write"):
            env.learn(Ridge(), checkpoint=tmp_path, **SMALL)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (len(Dataset.load(tmp_path)), len(env.dataset)) == (60, 120)
    run = env.learn(Ridge(), checkpoint=tmp_path, **SMALL)
    assert len(Dataset.load(tmp_path)) == len(env.dataset) == len(np.unique(env.dataset.observations, axis=0)) == 180
    assert expert.calls == 120 and [record["queries"] for record in run.history] == [60, 120, 180]


def test_each_row_is_written_once(tmp_path):
    kart().learn(Ridge(), checkpoint=tmp_path, **SMALL | {"rounds": 10})
    assert (tmp_path / "rows" / "steps.reward.bin").stat().st_size == 600 * 8
    assert all("steps.reward" not in np.load(path) for path in tmp_path.glob("part-*"))
    assert len(list(tmp_path.glob("policies/*"))) <= 4


def test_damaged_rows_are_named(tmp_path):
    kart().learn(Ridge(), checkpoint=tmp_path, **SMALL)
    path = tmp_path / "rows" / "labels.action.bin"
    whole = path.read_bytes()
    for damaged, cause in [
        (whole[:-1], "is cut short"),
        (whole[:-4] + bytes(4), "is damaged between rows 120 and 180"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=f"labels.action.bin {cause}.*parts before it are whole"):
            Dataset.load(tmp_path)


@pytest.mark.parametrize("kind", ["single", "native"])
def test_our_own_schedule_resumes_exactly_and_goes_on_with_a_larger_budget(kind, tmp_path, frequent):
    def weighted(obs):
        return Answer(steer(obs), weight=1 + abs(float(obs[0])))

    whole, how = kart(kind, weighted), {"max_labels": 120, "seed": 0}
    unbroken, answers = whole.learn(Ridge(), **how), 0
    for stop in (70, 15):
        with pytest.raises(RuntimeError, match="broke"):
            kart(kind, Counting(weighted, stop)).learn(Ridge(), checkpoint=tmp_path, **how)
        answers += stop - 1
    env = kart(kind, expert := Counting(weighted))
    assert same_run(env.learn(Ridge(), checkpoint=tmp_path, **how), unbroken, whole.dataset.observations)
    assert same_data(env.dataset, whole.dataset) and answers + expert.calls == 120
    env.learn(Ridge(), checkpoint=tmp_path, **how | {"max_labels": 500})
    assert answers + expert.calls == len(Dataset.load(tmp_path)) == 500


def test_a_normalize_observations_statistics_come_back(tmp_path):
    def train(warm_up):
        inner = gym.wrappers.NormalizeObservation(gym.make("Pendulum-v1", max_episode_steps=20))
        for seed in range(warm_up):
            inner.reset(seed=seed)
        with pytest.warns(UserWarning, match="frozen"):
            env = DAggerWrapper(inner, classic.pendulum)
        env.learn(Ridge(), checkpoint=tmp_path, eval_episodes=0, **SMALL)
        return env.reset(seed=0)[0]

    assert np.array_equal(train(300), train(0))


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    env = kart()
    env.learn(Ridge(), checkpoint="~/run", **SMALL).policy.save("~/policy")
    env.dataset.save("~/labels")
    assert {path.name for path in tmp_path.iterdir()} == {"run", "policy", "labels"}
    assert len(Dataset.load("~/run")) == len(Dataset.load("~/labels")) == 180


def test_a_folder_in_format_version_1_opens_and_a_newer_one_is_refused(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "samples" / "checkpoint-v1", tmp_path / "run")
    expert = Counting(steer)
    stored, env = Dataset.load(folder), kart(expert=expert)
    run = env.learn(Ridge(), checkpoint=folder, rounds=3, steps_per_round=10, seed=0)
    assert (len(stored), len(env.dataset), len(run.history)) == (14, 30, 3) and expert.calls <= 20
    assert np.allclose(stored.expert_actions, [steer(obs) for obs in env.dataset.observations[:14]], atol=1e-5)
    with zipfile.ZipFile(max(folder.glob("part-*")), "w") as part:
        part.writestr("manifest.json", json.dumps({"format": "imitation-envs checkpoint", "version": 99}))
    with pytest.raises(ValueError, match=r"format version 99.*upgrade imitation-envs$"):
        Dataset.load(folder)
