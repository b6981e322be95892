import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

from classic import cartpole, pendulum
from imitation_envs import Dataset, Policy, evaluate
from imitation_envs.algorithms import backplay, behavior_cloning, dagger, dart, forward_training, smile
from imitation_envs.experts import Expert, batched
from imitation_envs.learning import Examples
from imitation_envs.wrappers import DAggerWrapper, Intervention, Novelty, Uncertainty, VectorDAggerWrapper
from imitation_envs.wrappers.projection import RandomProjection

PLANE, STEERING = spaces.Box(-1, 1, (2,)), spaces.Box(-9, 9, (2,))
QUICK = {"eval_episodes": 0, "seed": 0}
both_rules = pytest.mark.parametrize("rule", [Uncertainty, Novelty])


class Draws(gym.Env):
    """Shows `script` in order, or else random observations, whatever is done."""

    def __init__(self, observation_space=PLANE, action_space=None, script=None):
        self.observation_space = copy.deepcopy(observation_space)
        self.action_space, self.script = action_space or spaces.Discrete(2), script
        self.max_episode_steps = 20 if script is None else len(script)
        self.observation_space.seed(0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show(), {}

    def step(self, action):
        self.time += 1
        return self.show(), 0.0, False, self.time == self.max_episode_steps, {}

    def show(self):
        return self.observation_space.sample() if self.script is None else self.script[self.time % len(self.script)]


class Scored(Policy):
    def __init__(self, scores, action_space=None):
        super().__init__(PLANE, action_space or spaces.Discrete(2))
        self.scores = scores

    def act(self, observations):
        return self.actions.from_scores(self.scores(observations))


def right_of_zero():
    return Scored(lambda obs: obs[:, :1] * [-1, 1])


def side(obs):
    return int(obs[0] > 0)


def drive(env, steps, policy=None):
    """A user's own loop. It returns which steps were asked about."""
    obs, _ = env.reset(seed=0)
    asked = []
    for _ in range(steps):
        obs, _, terminated, truncated, info = env.step(policy(obs) if policy else 0)
        asked.append(info["expert_queried"])
        if terminated or truncated:
            obs, _ = env.reset()
    return np.array(asked)


def column(env, name, since_round=1):
    env.dataset.flush()
    return env.dataset.joined()[name][env.dataset.steps["round"] >= since_round]


def later_labels(env):
    return env.dataset.observations[env.dataset.rounds > 0]


@both_rules
@pytest.mark.parametrize(("slots", "steps"), [(1, 600), (7, 700), (256, 2560)])
@pytest.mark.parametrize("rate", [0.05, 0.5])
def test_about_the_rate_is_asked_in_every_round_and_the_expert_is_called_no_more(rule, slots, steps, rate):
    calls = []
    expert = batched(lambda batch: [calls.append(1) or cartpole(obs) for obs in batch])
    env = VectorDAggerWrapper(gym.make_vec("CartPole-v1", slots), expert, query=rule(rate))
    run = env.learn(LogisticRegression(), rounds=3, steps_per_round=steps, **QUICK)
    asked, rounds = column(env, "expert_queried", 0), column(env, "round", 0)
    assert asked[rounds == 0].all()
    assert [asked[rounds == number].mean() for number in (1, 2)] == pytest.approx([rate, rate], rel=0.35)
    assert len(calls) == len(env.dataset) == run.history[-1]["queries"] == asked.sum()


@both_rules
@pytest.mark.parametrize("rate", [0, 0.25, 1])
def test_the_rate_holds_from_the_first_step_with_no_policy_and_no_labels(rule, rate):
    expert = batched(lambda batch: (batch[:, 2] > 0).astype(int))
    env = VectorDAggerWrapper(gym.make_vec("CartPole-v1", 256), expert, query=rule(rate))
    if rate:
        env.learn(LogisticRegression(), beta=0.0, rounds=1, steps_per_round=256, **QUICK)
    else:
        with pytest.raises(ValueError, match="without a label"):
            env.learn(LogisticRegression(), beta=0.0, rounds=1, steps_per_round=256, **QUICK)
    assert len(env.dataset) == pytest.approx(256 * rate, rel=0.3)


@pytest.mark.parametrize("margins", [np.linspace(0, 1, 1000), np.linspace(1, 0, 1000), np.ones(1000)])
def test_the_rate_holds_when_the_doubt_drifts_or_never_changes(margins):
    script = np.stack([margins, margins], 1).astype(np.float32)
    rule = Uncertainty(0.1)
    rule.policy = Scored(lambda obs: obs * [-1, 1])
    env = DAggerWrapper(Draws(script=script), side, query=rule, dataset=Dataset.from_arrays(script, [1] * 1000))
    assert 65 <= drive(env, 1000).sum() <= 135


@pytest.mark.parametrize(
    ("space", "expert"),
    [
        (spaces.Discrete(5, start=-1), lambda obs: 3 * side(obs) - 1),  # three actions are in no label
        (spaces.MultiBinary(3), lambda obs: [1, side(obs), 0]),
        (spaces.MultiDiscrete([1, 4, 3]), lambda obs: [0, 2 * side(obs), 1]),
    ],
)
@pytest.mark.parametrize("learner", [LogisticRegression(), Ridge(), DecisionTreeClassifier()])
def test_uncertainty_asks_near_the_boundary_between_actions(space, expert, learner):
    env = DAggerWrapper(Draws(action_space=space), expert, query=Uncertainty(0.1))
    env.learn(learner, rounds=2, steps_per_round=400, **QUICK)
    assert np.median(abs(later_labels(env)[:, 0])) < 0.15  # 0.5 at random


@pytest.mark.parametrize(
    ("rule", "learner"), [(Uncertainty, Ridge()), (Uncertainty, KNeighborsRegressor()), (Novelty, Ridge())]
)
def test_on_a_box_the_rules_ask_where_there_are_no_labels(rule, learner):
    seen = np.random.default_rng(0).uniform([-1, -1], [0, 1], (200, 2)).astype(np.float32)
    dataset = Dataset.from_arrays(seen, np.sin(3 * seen))
    env = DAggerWrapper(Draws(action_space=STEERING), lambda obs: np.sin(3 * obs), query=rule(0.1), dataset=dataset)
    env.learn(learner, rounds=1, steps_per_round=400, **QUICK)
    assert (later_labels(env)[:, 0] > 0).mean() > 0.85


@both_rules
@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3),
        spaces.MultiBinary(3000),
        spaces.Box(0, 255, (12, 9, 3), np.uint8),
        spaces.Dict(cell=spaces.Discrete(4), more=spaces.Tuple([spaces.Box(0, 1e6, ()), spaces.MultiDiscrete([2, 3])])),
    ],
)
def test_any_observations_and_an_expert_that_never_varies(rule, space):
    env = DAggerWrapper(Draws(space), lambda obs: 1, query=rule(0.3))
    env.learn(LogisticRegression(), rounds=2, steps_per_round=150, **QUICK)
    assert column(env, "expert_queried").mean() == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize("algorithm", [smile, forward_training, backplay])
def test_uncertainty_serves_the_other_algorithms(algorithm):
    env = DAggerWrapper(Draws(), side, query=Uncertainty(0.1))
    run = algorithm(env, LogisticRegression(), rounds=4, steps_per_round=200, **QUICK)
    asked, acted = column(env, "expert_queried"), column(env, "expert_acted")
    assert asked[acted].all() and asked[~acted].mean() < 0.2
    assert run.policy([0.9, 0]) == 1


def test_uncertainty_leaves_a_learner_with_state_as_it_would_be():
    sb3 = pytest.importorskip("stable_baselines3")

    def actions(query):
        model = sb3.SAC("MlpPolicy", "Pendulum-v1", policy_kwargs={"net_arch": [8]}, buffer_size=1, seed=0)
        results = []
        for learner, online in [(model, False), (SGDRegressor(), True)]:
            env = DAggerWrapper(gym.make("Pendulum-v1"), pendulum, query=query)
            run = dagger(env, learner, online=online, rounds=2, steps_per_round=50, **QUICK)
            results.append(run.policy([0.6, 0.8, 0]))
        return [*results, model.predict(np.array([0.6, 0.8, 0]), deterministic=True)[0]]

    np.testing.assert_array_equal(actions(Uncertainty(1)), actions(None))


def test_in_a_loop_of_your_own_uncertainty_takes_a_policy():
    rule = Uncertainty(0.1)
    env = DAggerWrapper(Draws(), side, query=rule)
    rule.policy = right_of_zero()
    drive(env, 400, rule.policy)
    assert np.median(abs(env.dataset.observations[:, 0])) < 0.1
    rule.policy = Scored(lambda obs: obs[:, 1:] * [-1, 1])
    asked = drive(env, 400, rule.policy)
    assert np.median(abs(env.dataset.observations[-asked.sum() :, 1])) < 0.1
    rule.policy = Scored(lambda obs: obs, STEERING)
    with pytest.raises(ValueError, match="the policy is for actions in"):
        drive(env, 1)


def test_in_a_loop_of_your_own_uncertainty_without_a_policy_asks_where_your_actions_look_wrong():
    env = DAggerWrapper(Draws(), side, query=Uncertainty(0.1))
    env.learn(Ridge(), rounds=2, steps_per_round=200, **QUICK)  # its margins must not outlive it
    asked = drive(env, 400, lambda obs: side(obs) ^ int(obs[1] > 0.6))
    assert (env.dataset.observations[-asked.sum() :, 1] > 0.6).mean() > 0.9


@both_rules
def test_a_loop_of_your_own_can_start_from_nothing(rule):
    env = DAggerWrapper(gym.make("Pendulum-v1"), pendulum, query=rule(0.2))
    asked = drive(env, 600, lambda obs: [0.0])
    assert asked.sum() == len(env.dataset) == pytest.approx(120, rel=0.25)


@both_rules
def test_the_rules_serve_sb3_learners_and_envs(rule):
    sb3 = pytest.importorskip("stable_baselines3")
    from imitation_envs.wrappers import SB3DAggerWrapper

    venv = sb3.common.vec_env.DummyVecEnv([Draws] * 4)
    env = SB3DAggerWrapper(venv, side, query=rule(0.1))
    model = sb3.PPO("MlpPolicy", Draws(), policy_kwargs={"net_arch": [8]}, seed=0)
    env.learn(model, rounds=2, steps_per_round=400, **QUICK)
    assert column(env, "expert_queried").mean() == pytest.approx(0.1, abs=0.035)
    assert model.predict(np.array([[-0.5, 0], [0.5, 0]]), deterministic=True)[0].tolist() == [0, 1]
    if rule is Uncertainty:
        assert np.median(abs(later_labels(env)[:, 0])) < 0.15


def test_in_a_loop_of_your_own_novelty_finds_the_rare_states_whatever_the_units():
    script = np.random.default_rng(0).normal(size=(600, 2)) * [1e3, 1e-3]
    script[400::40, 1] = np.arange(1, 6) * 0.02
    rule = Novelty(0.2)
    for _ in range(2):  # a second wrapper owes nothing to the first
        env = DAggerWrapper(Draws(spaces.Box(-np.inf, np.inf, (2,), float), script=script), side, query=rule)
        asked = drive(env, 600)
        assert asked[400::40].all() and asked.mean() == pytest.approx(0.2, abs=0.06)


def test_a_stored_action_stands_in_for_the_same_state_and_is_not_a_query():
    calls = []
    env = DAggerWrapper(
        Draws(spaces.Discrete(300), spaces.Discrete(300)),
        lambda obs: calls.append(int(obs)) or obs,
        query=Novelty(1, reuse_within=0),
    )
    run = env.learn(Ridge(), beta=0.0, rounds=2, steps_per_round=400, **QUICK)
    assert len(calls) == len(set(calls)) == env.dataset.expert_queried.sum() == run.history[-1]["queries"] < 300
    assert len(env.dataset) == 800
    np.testing.assert_array_equal(env.dataset.expert_actions, env.dataset.observations)


def test_stand_ins_come_from_nearby_answers_and_never_from_each_other():
    env = DAggerWrapper(Draws(action_space=PLANE), lambda obs: obs, query=Novelty(0.05, reuse_within=0.05))
    env.learn(Ridge(), rounds=4, steps_per_round=300, **QUICK)
    data = env.dataset
    errors = np.linalg.norm(data.expert_actions - data.observations, axis=1)[~data.expert_queried]
    assert len(errors) > 200 and errors.max() < 0.05 * np.sqrt(4 / 3) * 1.1
    assert not data.expert_acted[data.rounds > 0].any()


def test_novelty_keeps_a_bounded_index_and_still_learns_of_new_states():
    rule = Novelty(1, reuse_within=0)
    expert = batched(lambda batch: (batch[:, 2] > 0).astype(int))
    env = VectorDAggerWrapper(gym.make_vec("CartPole-v1", 256), expert, query=rule)
    env.learn(Ridge(), rounds=2, steps_per_round=4000, **QUICK)
    assert len(rule.memory["points"]) == 1024
    assert np.isclose(rule.memory["points"], rule._projection(env.dataset.observations[-1:])).all(1).any()


def test_a_sketch_keeps_the_distances_between_wide_sparse_rows():
    bits = (np.random.default_rng(0).random((60, 15_000)) < np.linspace(0.001, 0.03, 60)[:, None]).astype(np.int8)
    dataset = Dataset(spaces.MultiBinary(15_000), spaces.Discrete(2))
    dataset._add_labels(bits, np.zeros(60, int))
    points = RandomProjection(Examples(dataset))(bits)
    ratios = np.linalg.norm(np.diff(points, axis=0), axis=1) / np.linalg.norm(np.diff(bits, axis=0), axis=1)
    assert points.shape == (60, 131) and ratios.max() / ratios.min() < 1.5


def test_takeover_holds_on_for_longer_spells_at_the_same_rate():
    margins = abs(np.sin(np.arange(3000) / 20)) * 0.7 + np.random.default_rng(0).random(3000) * 0.3
    script = np.stack([margins, margins], 1).astype(np.float32)
    spells = {}
    for takeover in (False, True):
        env = DAggerWrapper(Draws(script=script), side, query=Uncertainty(0.2, takeover, policy=right_of_zero()))
        asked = drive(env, 3000)
        assert asked.mean() == pytest.approx(0.2, abs=0.04)
        np.testing.assert_array_equal(column(env, "executed_action", 0), asked & takeover)
        np.testing.assert_array_equal(column(env, "expert_acted", 0), asked & takeover)
        spells[takeover] = (np.diff(asked.astype(int)) == 1).sum()
    assert spells[True] < 0.5 * spells[False]


@pytest.mark.parametrize("query", [None, Uncertainty(0.3), Novelty(0.3, True), Novelty(0.3, reuse_within=0.1)])
@pytest.mark.parametrize("budget", [1, 50, 131])
def test_max_labels_is_spent_exactly(query, budget):
    calls = []
    env = VectorDAggerWrapper(gym.make_vec("CartPole-v1", 3), lambda obs: calls.append(1) or cartpole(obs), query=query)
    env.learn(Ridge(), rounds=20, steps_per_round=90, max_labels=budget, **QUICK)
    assert len(calls) == env.dataset.expert_queried.sum() == budget


@both_rules
def test_an_expert_with_memory_hears_of_every_step(rule):
    class Counter(Expert):
        def reset(self, env):
            self.heard = 0

        def act(self, obs, env):
            return self.heard

        def observe(self, executed_action):
            self.heard += 1

    def counting(length):
        return lambda: Draws(spaces.Discrete(20), spaces.Discrete(20), script=range(length))

    env = VectorDAggerWrapper(gym.vector.SyncVectorEnv([counting(7), counting(20)]), Counter(), query=rule(0.2))
    env.learn(Ridge(), rounds=3, steps_per_round=100, **QUICK)
    assert 110 < len(env.dataset) < 170
    np.testing.assert_array_equal(env.dataset.expert_actions, env.dataset.observations)


def test_taking_over_for_steps_5_to_9_of_20_keeps_one_whole_episode():
    steps = Draws(spaces.Discrete(20), script=range(20))
    env = DAggerWrapper(steps, lambda time: 1 if 5 <= time <= 9 else None, query=Intervention())
    drive(env, 20)
    (episode,) = env.dataset.episodes
    for values in (episode.expert_acted, episode.labelled, episode.executed_actions):
        assert np.flatnonzero(values).tolist() == [5, 6, 7, 8, 9]
    assert len(episode) == 20 and episode.truncated and env.dataset.observations.tolist() == [5, 6, 7, 8, 9]


def test_a_program_that_abstains_teaches_by_its_interventions_alone():
    def guardian(obs):
        return cartpole(obs) if abs(obs[2]) > 0.03 or abs(obs[3]) > 0.3 else None

    env = DAggerWrapper(gym.make("CartPole-v1"), guardian, query=Intervention())
    run = env.learn(LogisticRegression(alpha=0.0001), rounds=3, steps_per_round=500, max_labels=400, **QUICK)
    assert all(guardian(obs) is not None for obs in env.dataset.observations) and env.dataset.expert_acted.all()
    assert (
        len(env.dataset) <= 400 and evaluate(run.policy, gym.make("CartPole-v1"), episodes=2, seed=0).mean_return > 200
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Uncertainty(20), "rate must be a number from 0 to 1, not 20"),
        (lambda: Novelty(float("nan")), "rate must be"),
        (lambda: Novelty(0.1, 0.05), "takeover must be True or False"),
        (lambda: Novelty(0.1, reuse_within=True), "reuse_within must be"),
        (lambda: dart(DAggerWrapper(Draws(), side), Ridge(), alpha=-1), "alpha must be a number, 0 or more, not -1"),
        (lambda: Uncertainty(0.1, policy=Ridge()), "policy must be a Policy"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_dart_adds_gaussian_noise_with_the_covariance_of_held_out_errors():
    rng = np.random.default_rng(0)
    env = DAggerWrapper(Draws(action_space=STEERING), lambda obs: obs + rng.normal() * np.array([0.5, -0.25]))
    run = dart(env, KNeighborsRegressor(1), alpha=1, rounds=2, steps_per_round=1000, seed=0)  # no training errors
    noise = column(env, "executed_action", 0) - column(env, "expert_action", 0)
    assert not noise[:1000].any() and env.dataset.expert_acted.all()
    np.testing.assert_allclose(np.cov(noise[1000:].T), 2 * np.array([[0.25, -0.125], [-0.125, 0.0625]]), rtol=0.25)
    assert [record["noise"] for record in run.history] == pytest.approx([0, np.square(noise[1000:]).mean()])


@pytest.mark.parametrize("space", [spaces.Discrete(4, start=2), spaces.MultiDiscrete([4, 2], start=[2, 0])])
def test_dart_repeats_the_learners_confusions_and_stores_clean_labels(space):
    def expert(obs):
        first = 2 if obs[0] < 0 else 3 if obs[1] ** 2 < 0.6 else 5  # a linear model takes 5 for 3
        return [first, 1] if space.shape else first

    env = DAggerWrapper(Draws(action_space=space), expert)
    dart(env, LogisticRegression(), alpha=1, rounds=2, steps_per_round=600, seed=0)
    np.testing.assert_array_equal(env.dataset.expert_actions, [expert(obs) for obs in env.dataset.observations])
    labels, played = (column(env, name).reshape(600, -1) for name in ("expert_action", "executed_action"))
    assert (played[labels[:, 0] == 5, 0] == 3).mean() > 0.6 and (played[labels[:, 0] == 2, 0] == 2).mean() > 0.9
    assert 4 not in played and (played[:, 1:] == 1).all()


def test_darts_noise_persists_as_the_errors_do_and_alpha_scales_it():
    script = np.repeat(np.random.default_rng(0).uniform(-1, 1, (200, 2)), 5, axis=0).astype(np.float32)
    env = DAggerWrapper(Draws(action_space=STEERING, script=script), np.square)  # so 4 errors in 5 repeat the last
    run = dart(env, Ridge(), alpha=4, rounds=2, steps_per_round=2000, seed=0)
    noise = (column(env, "executed_action") - column(env, "expert_action"))[:, 0]
    assert np.corrcoef(noise[1:], noise[:-1])[0, 1] == pytest.approx(0.8, abs=0.07)
    assert run.history[1]["noise"] == pytest.approx(4 * run.history[0]["loss"], rel=0.25)


def test_alpha_multiplies_the_odds_of_a_wrong_action():
    env = DAggerWrapper(Draws(), lambda obs: int(obs[0] ** 2 > 0.81))  # a linear model never says 1
    dart(env, LogisticRegression(), alpha=0.02, rounds=2, steps_per_round=600, seed=0)
    played = column(env, "executed_action")[column(env, "expert_action") == 1]
    assert 0.2 < played.mean() < 0.8  # under 0.1 at alpha=1


def test_on_the_kart_dart_and_takeover_teach_recoveries_with_few_falls_while_collecting():
    def falls(algorithm, query=None):
        env = DAggerWrapper(gym.make("imitation_envs/KartRacing-v0", obs_type="pixels", obs_size=(19, 25)), query=query)
        policy = algorithm(env, Ridge(), rounds=3, **QUICK).policy
        return (column(env, "reward") < -20).sum(), evaluate(policy, env, episodes=2, seed=0).metrics["falls"]

    cloned, noisy = falls(behavior_cloning), falls(dart)
    assert noisy[0] == 0 and noisy[1] < cloned[1] / 2
    plain, guarded = falls(dagger), falls(dagger, Uncertainty(0.2, takeover=True))
    assert guarded[0] < plain[0] / 2 and guarded[1] == 0


def test_dart_refuses_an_expert_that_may_abstain():
    with pytest.raises(ValueError, match="without query=Intervention"):
        dart(DAggerWrapper(Draws(), side, query=Intervention()), Ridge())


def test_under_dart_the_learner_never_drives_not_even_to_validate_or_as_the_budget_ends():
    played = []

    def watched():
        return gym.wrappers.TransformAction(
            Draws(action_space=spaces.MultiBinary(2)), lambda a: played.append(a) or a, None
        )

    env = VectorDAggerWrapper(gym.vector.SyncVectorEnv([watched] * 3), lambda obs: [1, 1])
    run = dart(env, LogisticRegression(), rounds=3, steps_per_round=30, max_labels=40, seed=0)
    assert np.sum(played, axis=1).tolist() == [2] * 40 + [0, 0]
    assert np.isnan(run.history[-1]["mean_return"])
