import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from sklearn.linear_model import Ridge

import imitation_envs  # noqa: F401
from imitation_envs.envs import hud
from imitation_envs.envs.kart import camera, rules, tracks
from imitation_envs.experts.kart import KartOracle

KART = "imitation_envs/KartRacing-v0"
SMALL_PIXELS = {"obs_type": "pixels", "obs_size": (19, 25)}
AROUND = np.linspace(0, 2 * np.pi, 60, endpoint=False)
ELLIPSE = np.c_[2 * np.cos(AROUND), np.sin(AROUND)]


def started(rows=1, seed=0, **settings):
    env = gym.make_vec(KART, rows, **settings)
    env.reset(seed=seed)
    return env.game, env.get_state()


def oracle(skill=1.0):
    return lambda game, state: KartOracle(skill).label(game, state)


def constant(steering):
    return lambda game, state: np.full(len(state), steering)


def play(game, state, policy, steps=rules.MAX_STEPS):
    """Advance the rows in place, and give their returns."""
    returns = np.zeros(len(state))
    for _ in range(steps):
        game.advance(state, policy(game, state).astype(float).reshape(-1, 1))
        returns += state["reward"]
        if state["terminated"].all():
            break
    return returns


@pytest.mark.parametrize("settings", [{}, {"obs_type": "pixels", "track": "random"}])
def test_both_env_checkers_pass_without_warnings(settings):
    sb3_checker = pytest.importorskip("stable_baselines3.common.env_checker")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(KART, **settings).unwrapped)
        sb3_checker.check_env(gym.make(KART, **settings))


def test_an_episode_is_one_lap_and_its_return_is_progress_less_costs():
    game, state = started(track="oval")
    total = play(game, state, constant(0.0))[0]
    row = state[0]
    assert row["terminated"] and not row["truncated"] and row["laps"] == 1 and row["falls"] > 0
    assert total == pytest.approx(1000 - 0.2 * row["steps"] - 50 * row["falls"])


@pytest.mark.parametrize("spread", [None, (1, 0.05), [0, 0], np.array([4, 1.5])])
def test_starts_fill_their_spread(spread):
    _, state = started(2000, **({} if spread is None else {"start_spread": spread}))
    for field, most in zip(("offset", "angle"), (0.25, 0.005) if spread is None else spread):
        assert (state[field].min(), state[field].max()) == pytest.approx((-most, most), rel=0.01)


@pytest.mark.parametrize("spread", [1, "ab", (1,), (-1, 0), (5, 0), (1, 2), (np.nan, 0), (None, 0)])
def test_a_bad_spread_is_refused(spread):
    with pytest.raises(ValueError, match=r"start_spread must be \(metres, radians\)"):
        gym.make(KART, start_spread=spread)


def test_a_slow_lap_is_truncated():
    game, state = started()
    state["steps"] = game.max_steps - 1
    play(game, state, constant(0.0), 1)
    assert state["truncated"].all() and not state["terminated"].any()


@pytest.mark.parametrize("side", [-1, 1])
def test_steering_has_inertia_and_a_fall_puts_the_kart_back(side):
    env = gym.make(KART, track="oval")
    env.reset(seed=0)
    steps = [env.step(np.array([5.0 * side])) for _ in range(30)]
    assert [side * obs[2] for obs, *_ in steps[:2]] == pytest.approx([0.15, 0.2775])
    fall = next(index for index, step in enumerate(steps) if step[4]["falls"])
    assert side * steps[fall - 1][0][0] > 0.7
    assert steps[fall][1] < -49 and not steps[fall][0][:3].any()


def test_the_kart_covers_one_metre_of_the_map_a_step():
    game, state = started()
    line = camera.centre_line(state) @ (1, 1j)
    places = []
    for _ in range(900):
        play(game, state, oracle(0.6), 1)
        row = state[0]
        centre = np.interp(row["distance"], np.linspace(0, 1000, len(line)), line)
        places.append(centre + row["offset"] * 1j * np.exp(1j * rules.road_heading(row, row["distance"])))
    assert np.abs(np.diff(places)) == pytest.approx(1, abs=0.03)


def test_the_inside_line_earns_more():
    def inside(game, state):
        return KartOracle().label(game, state)[:, 0] + 0.6 * game.observe(state)[:, 4]

    assert play(*started(), inside) > play(*started(), oracle()) + 1


def test_state_observations_stay_in_bounds():
    env = gym.make_vec(KART, 32, track="random")
    env.reset(seed=0)
    rng = np.random.default_rng(0)
    for _ in range(60):
        steering = rng.choice([-1.0, 1.0], (32, 1))
        assert all(env.step(steering)[0] in env.observation_space for _ in range(10))


def test_random_tracks_follow_the_seed_and_change_each_episode():
    env = gym.make(KART, track="random").unwrapped
    seen = []
    for seed in (0, None, 0):
        env.reset(seed=seed)
        seen.append(env.get_state()["track"].tobytes())
    assert seen[0] == seen[2] != seen[1]


def test_built_in_tracks_pass_the_checks_for_a_users_track():
    for track in [*tracks.CIRCUITS, "random"]:
        assert np.abs(np.diff(started(50, track=track)[1]["track"])).max() <= 4 / tracks.TIGHTEST_BEND
    for points in tracks.CIRCUITS.values():
        assert abs(np.diff(tracks.through(np.c_[points.real, points.imag])).sum()) == pytest.approx(2 * np.pi)


@pytest.mark.parametrize("points", [ELLIPSE, ELLIPSE[::-1], (ELLIPSE * 300 + 5000).round().astype(int)])
def test_a_users_track_keeps_its_shape_and_direction(points):
    game, state = started(track=points.tolist())
    line = camera.centre_line(state) * (1, -1)
    width, height = np.ptp(line, axis=0)
    assert width / height == pytest.approx(2, rel=0.01)
    assert np.sign(line[5, 1]) == np.sign(points[1, 1] - points[0, 1])
    play(game, state, oracle())
    assert state["falls"] == 0 and state["laps"] == 1


def test_repeated_points_change_nothing():
    repeated = np.vstack([ELLIPSE[:9], ELLIPSE[8:], ELLIPSE[:1]])
    assert np.array_equal(tracks.through(repeated), tracks.through(ELLIPSE))


PINCHED = np.c_[np.cos(AROUND), np.sin(AROUND) * (0.01 + np.cos(AROUND) ** 2)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"track": "moon"}, "one of .*'star'.*'moon'"),
        ({"track": None}, r"shape \(n, 2\)"),
        ({"track": ELLIPSE.T}, r"not shape \(2, 60\)"),
        ({"track": [(0, 0), (1,), (2, 2)]}, "pairs of numbers"),
        ({"track": [(0, 0), (1, np.nan), (2, 2)]}, "point 1 is"),
        ({"track": [(0, 0), (1, 1), (0, 0)]}, "3 or more distinct points.*not 2"),
        ({"track": np.zeros((100_001, 2))}, "thin it"),
        ({"track": [(0, 0), (1, 0), (2, 0)]}, "too tightly"),
        ({"track": ELLIPSE * (1, 0.2)}, r"too tightly near \(-?2"),
        ({"track": np.c_[np.cos(AROUND), np.sin(2 * AROUND) / 2]}, "crosses or overlaps"),
        ({"track": PINCHED}, "crosses or overlaps"),
        ({"obs_type": "rgb"}, "'state' or 'pixels', not 'rgb'"),
        ({"obs_size": (64, 64)}, "add obs_type='pixels'"),
        *[({"obs_type": "pixels", "obs_size": s}, "obs_size must") for s in (64, (4, 64), (9.5, 9), (9, 9, 3))],
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        gym.make(KART, **settings)


@pytest.mark.parametrize(("track", "rows"), [("random", 100), *[(name, 2) for name in tracks.CIRCUITS]])
def test_the_oracle_never_falls(track, rows):
    game, state = started(rows, track=track)
    play(game, state, oracle())
    assert state["terminated"].all() and not state["falls"].any()


def test_the_oracle_recovers_wherever_a_swerve_can():
    game, state = started(500, track="random")
    rng = np.random.default_rng(0)
    for name, most in (("offset", 4), ("angle", 1), ("turn", 0.1)):
        state[name] = rng.uniform(-most, most, len(state))
    trial = state.copy()
    play(game, trial, oracle(), 70)
    lost = state[trial["falls"] > 0]
    assert 0 < len(lost) < 300
    for side in (-1, 1):
        for hold in (1, 3, 6, 10, 15, 25):
            trial = lost.copy()
            play(game, trial, constant(side), hold)
            play(game, trial, constant(-side), hold // 2)
            play(game, trial, oracle(), 70)
            assert trial["falls"].all()


def test_lower_skill_earns_less_and_half_skill_falls_a_few_times():
    returns = [play(*started(), oracle(skill))[0] for skill in (1, 0.5, 0.25, 0)]
    assert returns == sorted(returns, reverse=True)
    game, state = started(5)
    play(game, state, oracle(0.5))
    assert ((state["falls"] >= 3) & (state["falls"] <= 7)).all()


def test_one_step_deviations_beat_the_flawed_teacher():
    candidates = np.linspace(-1, 1, 3)

    def best_deviation(game, state):
        trial = np.repeat(state, 3)
        returns = play(game, trial, lambda *_: candidates, 1) + play(game, trial, oracle(0.5), 40)
        return candidates[[returns.argmax()]]

    game, state = started()
    play(game, state, best_deviation)
    assert state["falls"] == 0


def falls_after_training(rounds, learner_drives, **settings):
    def features(game, state):
        return game.observe(state).reshape(len(state), -1) / (255 if settings else 1)

    def learner(game, state):
        return features(game, state) @ model.coef_ + model.intercept_

    inputs, labels, model = [], [], Ridge()
    for index in range(rounds):
        game, state = started(seed=index, **settings)
        for _ in range(1000):
            inputs.append(features(game, state)[0])
            labels.append(KartOracle().label(game, state)[0, 0])
            play(game, state, learner if learner_drives and index else oracle(), 1)
        if learner_drives or index == rounds - 1:
            model.fit(np.array(inputs), labels)
    game, state = started(4, seed=100, **settings)
    play(game, state, learner)
    return state["falls"].mean()


def test_from_pixels_dagger_stays_on_where_cloning_falls():
    assert falls_after_training(3, True, **SMALL_PIXELS) == 0
    assert falls_after_training(3, False, **SMALL_PIXELS) >= 1


def test_ridge_learns_from_state_observations():
    assert falls_after_training(4, True) == 0


def test_a_batch_is_filmed_like_its_rows_one_by_one():
    game, state = started(3, track="random", obs_type="pixels")
    images = game.observe(state[[0, 0, 1, 2]])
    assert all(np.array_equal(images[row + 1], game.observe(state[[row]])[0]) for row in range(3))
    assert not np.array_equal(images[1], images[2])


@pytest.mark.parametrize("size", [(8, 8), (19, 25), (96, 96), (30, 200)])
def test_the_road_moves_left_in_the_image_as_the_kart_moves_right(size):
    game, state = started(2, track="oval", obs_type="pixels", obs_size=size)
    state["distance"], state["offset"] = 10, (-3, 3)
    lit = game.observe(state)[:, int(0.6 * size[0]), :, 0] > 60
    on_left, on_right = (np.flatnonzero(line).mean() / size[1] for line in lit)
    assert on_left > 0.5 > on_right


def test_the_view_shows_both_drivers_steering_and_falls():
    env = gym.make(KART, render_mode="rgb_array").unwrapped
    env.reset(seed=0)

    def reach(colour):
        return np.nonzero((env.render()[-24:-20] == colour).all(axis=-1))[1]

    assert env.render().shape == (400, 640, 3) and not len(reach(hud.LEARNER))
    env.annotate(np.array([-1.0]), np.array([1.0]), False)
    assert reach(hud.LEARNER).min() < 25 and reach(hud.EXPERT).max() > 615
    env.annotate(np.array([0.0]), None, False)
    assert not len(reach(hud.EXPERT)) and not (env.render() == hud.RED).all(axis=-1).any()
    while not env.step([1.0])[4]["falls"]:
        pass
    assert (env.render()[90:135] == hud.RED).all(axis=-1).any()
