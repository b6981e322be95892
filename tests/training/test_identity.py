"""A checkpoint tells the same call from another one, and asks the expert nothing to do so unless it has changed."""

import functools
import importlib
import json
import subprocess
import sys
import textwrap
import time
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv
from gymnasium.envs.toy_text import FrozenLakeEnv
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from imitation_envs import Dataset
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.experts import Expert, batched, make_expert, named, privileged
from imitation_envs.experts.adapters.kinds import adapt_expert
from imitation_envs.learning import Learner, SklearnLearner
from imitation_envs.learning.kinds import as_learner
from imitation_envs.training.checkpoint.identity import DifferentRun, check_same_run, identify_run, replay_expert
from imitation_envs.wrappers import Novelty, exponential, linear
from toys import Counting

KART = "imitation_envs/KartRacing-v0"
ROWS = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)
LABELS = (ROWS[:, 2] > 0) * 1


def balance(obs):
    return int(obs[2] > 0)


def replays(expert_adapter, observations, labels):
    return replay_expert(expert_adapter, Dataset.from_arrays(observations, labels), np.arange(len(labels)))


class Call:
    """What a call of `learn` gives to its checkpoint."""

    def __init__(self, expert=balance, env=None, learner=None, views=(None, None), **settings):
        adapter = adapt_env(env or gym.make("CartPole-v1"), *views)
        self.expert_adapter = adapt_expert(expert, adapter)
        usual = {"algorithm": "dagger", "keywords": {}, "learner": as_learner(learner or Ridge()), "query": None}
        usual |= {"seed": 0, "steps_per_round": None, "eval_episodes": None, "workers": 1}
        self.identity = json.loads(json.dumps(identify_run(adapter, self.expert_adapter, usual | settings)))
        self.replays = 0

    def replay(self):
        self.replays += 1
        return replays(self.expert_adapter, ROWS, LABELS)

    def resumes(self, earlier):
        """Go on from an earlier call. Returns whether that needed a replay."""
        check_same_run(earlier.identity, self.identity, replay=self.replay)
        return self.replays > 0


def refusal(earlier, later):
    with pytest.raises(DifferentRun, match=r"dataset=Dataset.load\(folder\)") as caught:
        later.resumes(earlier)
    return str(caught.value)


class Controller:
    def __init__(self, gain):
        self.set_gain(gain)
        self.made_at, self.history = time.time(), []

    def set_gain(self, gain):
        self._gain = gain

    def __call__(self, obs):
        self.history.append(obs)
        return self.decide(obs)

    def decide(self, obs):
        return int(self._gain * obs[2] > 0)


class Slotted:
    __slots__ = ("gain",)

    def __init__(self, gain):
        self.gain = gain

    def predict(self, rows):
        return (self.gain * rows[:, 2] > 0) * 1


class Remembering(Expert):
    def __init__(self, gain):
        self.gain = gain

    def reset(self, env):
        self.steps = 0

    def act(self, obs, env):
        self.steps += 1
        return int(self.gain * obs[2] > 0)


def signed(obs, sign, log=None):
    if log is not None:
        log.append(obs)
    return int(sign * obs[2] > 0)


def with_counter(sign):
    calls = 0

    def expert(obs):
        nonlocal calls
        calls += 1
        return signed(obs, sign)

    return expert


def with_state(sign):
    state = {"calls": 0, "sign": sign, "cache": {}}

    def expert(obs):
        state["calls"] += 1
        state["cache"][obs.tobytes()] = signed(obs, state["sign"])
        return state["cache"][obs.tobytes()]

    return expert


def fitted(estimator, sign):
    return estimator.fit(ROWS, (sign * ROWS[:, 2] > 0) * 1)


def round_a(thing):
    return lambda obs: thing.predict(obs[None])[0]


def with_namespace(sign):
    arguments = SimpleNamespace(sign=sign, started=time.time())
    return lambda obs: int(arguments.sign * obs[2] > 0)


def through_a_cache(sign):
    cached = functools.cache(lambda lean: int(sign * lean > 0))
    return lambda obs: cached(float(obs[2]))


def with_attributes(sign):
    def expert(obs):
        expert.calls += 1
        return signed(obs, expert.sign)

    expert.calls, expert.sign = 0, sign
    return expert


class Term:
    def __init__(self, gain):
        self.gain, self.calls = gain, 0

    def push(self, obs):
        self.calls += 1
        return self.gain * obs[2]


def with_terms(sign):
    terms = [Term(sign), Term(2 * sign)]
    return lambda obs: int(sum(term.push(obs) for term in terms) > 0)


def with_a_model(sign):
    model = CartPoleEnv()
    model.force_mag *= sign

    def plan(obs):
        model.state, model.steps_beyond_terminated = np.array([0, 0, 0, 0]), None
        return int(model.step(1)[0][1] * obs[2] > 0)

    return plan


class OwnModel:
    def fit(self, rows, labels):
        self.weights = rows[labels == 1].mean(0) * [0, 0, 1, 0]
        return self

    def predict(self, rows):
        weights = np.zeros(4)
        weights[:] = self.weights
        return (rows @ weights > 0) * 1

    def __call__(self, obs):
        return self.predict(obs[None])[0]


EXPERTS = {
    "own fitted model": lambda sign: fitted(OwnModel(), sign),
    "function's attributes": with_attributes,
    "objects in a loop": with_terms,
    "planner with an env of its own": with_a_model,
    "closure": lambda sign: lambda obs: int(sign * obs[2] > 0),
    "default argument": lambda sign: lambda obs, gain=float(sign): int(gain * obs[2] > 0),
    "list": lambda sign: (lambda gains: lambda obs: int(obs @ gains > 0))([0, 0, sign, 0]),
    "two lambdas on a line": lambda sign: (lambda obs: int(obs[2] > 0)) if sign > 0 else (lambda obs: int(obs[2] < 0)),
    "object": Controller,
    "method": lambda sign: Controller(sign).decide,
    "slots": lambda sign: round_a(Slotted(sign)),
    "partial with a log": lambda sign: functools.partial(signed, sign=sign, log=[]),
    "counter": with_counter,
    "counter and cache in a dict": with_state,
    "namespace": with_namespace,
    "cached function": through_a_cache,
    "counting object": lambda sign: Counting(functools.partial(signed, sign=sign)),
    "linear model": lambda sign: round_a(fitted(make_pipeline(StandardScaler(), LogisticRegression()), sign)),
    "forest": lambda sign: round_a(fitted(RandomForestClassifier(2, random_state=0), sign)),
    "boosting": lambda sign: round_a(fitted(HistGradientBoostingClassifier(max_iter=2), sign)),
    "neighbours": lambda sign: round_a(fitted(KNeighborsClassifier(1), sign)),
}


@pytest.mark.parametrize("make", EXPERTS.values(), ids=EXPERTS)
def test_an_unchanged_expert_is_not_asked_and_an_opposite_one_is_refused(make):
    first = Call(expert := make(1))
    for obs in ROWS[:3]:
        expert(obs)
    assert not Call(expert).resumes(first) and not Call(make(1)).resumes(first)
    assert "does not give the stored answers" in refusal(first, Call(make(-1)))


@pytest.mark.parametrize("mark", [lambda model: model, lambda model: batched(model.predict)])
def test_a_model_is_known_by_its_weights(mark):
    first, same, opposite = (Call(mark(fitted(LogisticRegression(), sign))) for sign in (1, 1, -1))
    assert not same.resumes(first) and "weights" in refusal(first, opposite)


@pytest.mark.parametrize("table", [lambda action: np.full(16, action), lambda action: dict.fromkeys(range(99), action)])
def test_a_table_is_known_by_its_entries(table):
    first, same, other = (Call(table(action), gym.make("FrozenLake-v1")) for action in (1, 1, 2))
    other.replay = lambda: replays(other.expert_adapter, np.arange(16), np.full(16, 1))
    assert not same.resumes(first) and "its expert is another" in refusal(first, other)


def test_the_refusal_names_the_value_and_keeps_text_secret():
    first = Call(expert := Controller(1.0))
    expert.set_gain(-1.0)
    assert "expert._gain is 1.0, not -1.0" in refusal(first, Call(expert))
    key = "very secret"
    assert key not in json.dumps(Call(lambda obs: len(key) % 2).identity)


def test_an_expert_that_only_raises_no_more_is_not_asked():
    def expert(obs):
        if obs[0] > 1:
            raise RuntimeError("a bug")
        return int(obs[2] > 0)

    broken = Call(expert)

    def expert(obs):
        """Mended."""
        print("asked")
        return int(obs[2] > 0)  # as before

    assert not Call(expert).resumes(broken)
    assert not Call(Counting(balance)).resumes(Call(Counting(balance, 35, KeyboardInterrupt)))


def test_a_rewritten_expert_with_the_same_answers_goes_on_after_a_few_calls():
    rewritten = Counting(lambda obs: 1 - int(obs[2] <= 0))
    assert Call(rewritten).resumes(Call(balance)) and rewritten.calls == 16


@pytest.mark.parametrize("make", [Remembering, lambda gain: privileged(lambda env: int(gain * env.state[2] > 0))])
def test_an_expert_that_cannot_be_asked_again_needs_a_name_once_it_changes(make):
    first = Call(make(1))
    assert not Call(make(1)).resumes(first)
    assert "cannot be checked" in refusal(first, Call(make(2)))
    Call(named(make(2), "ann")).resumes(first)
    assert not Call(named(make(3), "ann")).resumes(Call(named(make(2), "ann")))
    assert "named 'ann', not 'bob'" in refusal(Call(named(make(2), "ann")), Call(named(make(2), "bob")))


def test_the_name_in_the_refusal_lets_a_random_expert_go_on():
    def guess(obs):
        return np.random.default_rng(len(obs)).integers(2)

    assert "named(expert, 'balance')" in refusal(Call(balance), Call(guess))
    assert not Call(named(guess, "balance")).resumes(Call(balance))


def test_an_expert_may_hold_the_env_and_an_oracle_is_known_by_its_skill():
    env = gym.make("CartPole-v1")
    expert = lambda obs: int(env.unwrapped.state[2] > 0)  # noqa: E731
    first = Call(expert, env)
    env.reset(seed=0)
    assert not Call(expert, env).resumes(first)
    full, again, flawed = (Call(make_expert(gym.make(KART), skill=skill), gym.make(KART)) for skill in (1, 1, 0.5))
    assert not again.resumes(full) and "skill is 1.0, not 0.5" in refusal(full, flawed)


def test_code_without_source_is_asked_again():
    first, same, opposite = (Call(eval(f"lambda obs: int(obs[2] {sign} 0)")) for sign in ">><")
    assert same.resumes(first) and "no text" in refusal(first, opposite)


def test_a_modules_helpers_constants_and_lazy_imports_count(tmp_path, monkeypatch):
    def call(sign, comment=""):
        (tmp_path / "gains_of_a_test.py").write_text(f"GAIN = {sign}")
        text = f"""
            {"lazy " if sys.version_info >= (3, 15) else ""}import gains_of_a_test
            {comment}
            def lean(obs: NeverImported): return gains_of_a_test.GAIN * obs[2]
            def expert(obs): return int(lean(obs) > 0)
        """
        (tmp_path / "expert_of_a_test.py").write_text(textwrap.dedent(text))
        for name in ("gains_of_a_test", "expert_of_a_test"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        expert = importlib.import_module("expert_of_a_test").expert
        before = Call(expert)
        expert(ROWS[0])
        assert not Call(expert).resumes(before)
        return before

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    first = call(1)
    assert not call(1, "# a comment").resumes(first) and "GAIN is 1, not -1" in refusal(first, call(-1))


def identities():
    calls = [Call(make(1)) for make in EXPERTS.values()]
    calls += [Call(env=make()) for make, _, _ in ENVS.values()] + [Call(learner=make()) for make, _, _ in LEARNERS]
    return [call.identity for call in calls]


def test_a_new_process_sees_the_same_identities():
    code = "import json, sys; sys.path[:0] = sys.argv[1:]; import test_identity as t; print(json.dumps(t.identities()))"
    printed = subprocess.run([sys.executable, "-c", code, *sys.path], check=True, stdout=subprocess.PIPE).stdout
    assert json.loads(printed) == identities()


class Tree(Learner):
    def __init__(self, depths, rate=0.1, fail_at=None):
        self.depths, self._step_size, self.fail_at = depths, 2 * rate, fail_at
        self.weights, self.fits = np.random.default_rng().normal(size=3), 0

    def fit(self, examples, seed):
        self.fits += 1
        if self.fits == self.fail_at:
            raise RuntimeError("a bug")
        np.multiply(self.weights, self._step_size * self.depths[0], out=self.weights)


class Wrapping(Learner):
    def __init__(self, strength):
        self.inner = SklearnLearner(Ridge(strength))

    def fit(self, examples, seed):
        return self.inner.fit(examples, seed)


LEARNERS = [
    (Ridge, lambda: Ridge(2.0), "alpha is 1.0, not 2.0"),
    (lambda: Ridge(2.0), Ridge, "alpha is 2.0, not 1.0"),
    (Ridge, LogisticRegression, "is Ridge, not LogisticRegression"),
    (lambda: make_pipeline(Ridge(3)), lambda: make_pipeline(Ridge(2)), "alpha is 3, not 2"),
    (LogisticRegression, lambda: LogisticRegression(class_weight={0: 2}), "class_weight"),
    (lambda: Tree([1]), lambda: Tree([9]), "depths is [1], not [9]"),
    (lambda: Tree([1]), lambda: Tree([1], 0.2), "_step_size is 0.2, not 0.4"),
    (lambda: Wrapping(1.0), lambda: Wrapping(2.0), "alpha is 1.0, not 2.0"),
]


@pytest.mark.parametrize("make, make_other, difference", LEARNERS)
def test_another_learner_is_refused(make, make_other, difference):
    first = Call(learner=make())
    Call(learner=make()).resumes(first)
    message = refusal(first, Call(learner=make_other()))
    assert "its learner is" in message and difference in message


def test_a_learner_that_was_trained_or_mended_goes_on():
    first = Call(learner=(learner := Tree([1], fail_at=2)))
    learner.fit(None, 0)
    assert not Call(learner=learner).resumes(first) and not Call(learner=Tree([1])).resumes(first)


def test_a_librarys_new_parameter_or_default_refuses_nothing(monkeypatch):
    usual, explicit = Call(learner=Ridge()), Call(learner=Ridge(tol=0.5))

    def __init__(self, alpha=1.0, *, tol=0.5, novelty="auto"):
        self.alpha, self.tol, self.novelty = alpha, tol, novelty

    monkeypatch.setattr(Ridge, "__init__", __init__)
    assert not Call(learner=Ridge()).resumes(usual) and not Call(learner=Ridge()).resumes(explicit)
    assert not Call(learner=Ridge(tol=0.0001)).resumes(usual)
    assert "novelty" in refusal(usual, Call(learner=Ridge(novelty="on")))


class Windy(CartPoleEnv):
    def __init__(self, strength=0.0, fail_at=None):
        super().__init__()
        self.wind, self.fail_at, self.steps, self.name = strength, fail_at, 0, f"{id(self)}"

    def step(self, action):
        self.steps += 1
        if self.steps == self.fail_at:
            raise RuntimeError(f"{self.name} broke")
        self.state[1] += self.wind
        return super().step(action)


class Scaled(gym.ObservationWrapper):
    def __init__(self, env, factor):
        super().__init__(env)
        self.factor = factor

    def observation(self, observation):
        return self.factor * observation


def with_gravity(gravity):
    env = gym.make("CartPole-v1")
    env.unwrapped.gravity = gravity
    return env


def transformed(factor):
    return gym.wrappers.TransformObservation(CartPoleEnv(), lambda obs: factor * obs, None)


def batch(*strengths):
    return gym.vector.SyncVectorEnv([functools.partial(Windy, strength) for strength in strengths])


def stacked(size):
    env = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))
    return gym.wrappers.FrameStackObservation(gym.wrappers.RecordEpisodeStatistics(env), size)


ENVS = {
    "keyword": (lambda: gym.make("Pendulum-v1"), lambda: gym.make("Pendulum-v1", g=3.0), "g is"),
    "game": (lambda: gym.make(KART), lambda: gym.make(KART, track="random"), "track is absent, not 'random'"),
    "native": (lambda: gym.make_vec(KART, 2), lambda: gym.make_vec(KART, 2, max_episode_steps=9), "max_episode_steps"),
    "limit": (lambda: gym.make("CartPole-v1"), lambda: gym.make("CartPole-v1", max_episode_steps=9), "500, not 9"),
    "no make": (PendulumEnv, lambda: PendulumEnv(g=3.0), "g is 10.0, not 3.0"),
    "argument that is not kept": (FrozenLakeEnv, lambda: FrozenLakeEnv(is_slippery=False), "FrozenLakeEnv.P"),
    "own": (Windy, lambda: Windy(0.5), "wind is 0.0, not 0.5"),
    "set later": (lambda: with_gravity(9.8), lambda: with_gravity(20), "gravity is 9.8, not 20"),
    "own wrapper": (lambda: Scaled(Windy(), 1), lambda: Scaled(Windy(), 2), "factor is 1, not 2"),
    "function": (lambda: transformed(1), lambda: transformed(2), "factor is 1, not 2"),
    "closure": (*(functools.partial(gym.wrappers.ClipReward, Windy(), 0, top) for top in (1, 2)), "is 1, not 2"),
    "stateful wrappers": (lambda: stacked(2), lambda: stacked(3), "stack_size is 2, not 3"),
    "another wrapper": (Windy, lambda: Scaled(Windy(), 1), "is Windy, not Scaled > Windy"),
    "a later sub-env": (lambda: batch(0, 0), lambda: batch(0, 1), "in sub-env 1"),
}


@pytest.mark.parametrize("make, make_other, difference", ENVS.values(), ids=ENVS)
def test_an_env_goes_on_after_playing_and_another_is_refused(make, make_other, difference):
    first = Call(env=(env := make()))
    env.reset(seed=0)
    for _ in range(3):
        env.step(env.action_space.sample())
    Call(env=env).resumes(first)
    message = refusal(first, Call(env=make_other()))
    assert "its env is" in message and difference in message


def test_an_env_whose_class_was_mended_goes_on():
    class Glitch(gym.ObservationWrapper):
        value = np.nan

        def observation(self, observation):
            return observation + self.value

    broken = Call(env=Glitch(Windy()))
    Glitch.value = 0
    assert not Call(env=Glitch(Windy())).resumes(broken)


def test_what_only_watches_or_checks_an_env_may_change():
    watched = gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1", render_mode="rgb_array"))
    assert not Call(env=watched).resumes(Call()) and not Call(env=Windy()).resumes(Call(env=Windy(fail_at=7)))


@pytest.mark.parametrize(
    "first, second, difference",
    [
        ({"seed": 0}, {"seed": 1}, "its seed is 0, not 1"),
        ({"steps_per_round": None}, {"steps_per_round": 50}, "its steps_per_round is None, not 50"),
        ({"algorithm": "dagger"}, {"algorithm": "dart"}, "its algorithm is dagger, not dart"),
        ({"keywords": {"alpha": 0.1}}, {"keywords": {"alpha": 0.2}}, "alpha is 0.1, not 0.2"),
        ({"keywords": {"beta": exponential(0.5)}}, {"keywords": {"beta": linear(2)}}, "round 2 is 0.25, not 0.0"),
        ({"query": Novelty(0.1)}, {"query": Novelty(0.2)}, "rate is 0.1, not 0.2"),
        ({"views": ([0, 2], None)}, {"views": ([1, 2], None)}, "learner_obs is [0, 2], not [1, 2]"),
        ({"views": (None, lambda obs: obs)}, {"views": (None, lambda obs: -obs)}, "the code of expert_obs"),
    ],
)
def test_other_settings_are_refused(first, second, difference):
    assert not Call(**first).resumes(Call(**first))
    assert difference in refusal(Call(**first), Call(**second))


def test_a_schedule_is_known_by_its_values_and_no_seed_takes_the_folders():
    halving = Call(keywords={"beta": exponential(0.5)})
    assert not Call(keywords={"beta": lambda number: 2**-number}).resumes(halving)
    assert not Call(keywords={"beta": [1, 0.5].__getitem__}).resumes(halving)
    assert check_same_run(Call(seed=7).identity, Call(seed=None).identity, replay=None)["seed"] == "7"
