import re
import textwrap
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import SGDClassifier

from imitation_envs import evaluate
from imitation_envs.algorithms import behavior_cloning, dagger
from imitation_envs.envs import hud
from imitation_envs.envs.platformer import rules
from imitation_envs.envs.platformer.text import SYMBOLS, read_level
from imitation_envs.experts.platformer import PlatformerOracle
from imitation_envs.wrappers import VectorDAggerWrapper

ID = "imitation_envs/Platformer-v0"
WAIT, WALK, RUN, JUMP, LEAP = (0, 0, 0, 0), (0, 1, 0, 0), (0, 1, 0, 1), (0, 0, 1, 0), (0, 1, 1, 1)
FLAT = "P" + "." * 28 + "G\n" + "#" * 30
LEVEL = """\
.........oo..............
.........==.......f......
.....||..................
.P...||...w......s.....G.
#############..##########"""


def make(level, **settings):
    env = gym.make(ID, level=level, **settings).unwrapped
    env.reset(seed=0)
    return env


def body(env):
    return env.state["bodies"][0, 0]


def play(env, actions):
    """The player's body after each action, up to the episode's end."""
    path = []
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        path.append(body(env).copy())
        if terminated or truncated:
            break
    return np.array(path)


def labels(env, skill=1.0):
    while True:
        yield PlatformerOracle(skill).label(env.game, env.state)[0]


def play_out(policy, episodes=100, **settings):
    """The last state of one episode on each of many levels."""
    env = gym.make_vec(ID, episodes, **settings)
    env.reset(seed=1000)
    while not (env.state["terminated"] | env.state["truncated"]).all():
        env.game.advance(env.state, np.array(policy(env.game, env.state), float).reshape(episodes, -1))
    return env.state


def test_running_builds_up_and_carries_on():
    walked, ran = (play(make(FLAT), [action] * 6 + [WAIT] * 4)["x"] for action in (WALK, RUN))
    assert (walked[5] - walked[4], ran[5] - ran[4]) == pytest.approx((0.5, 1))
    assert ran[1] - ran[0] < 1
    assert ran[5] < ran[7] < ran[9] < ran[5] + 1.5


def test_a_longer_press_jumps_higher_and_a_held_button_jumps_once():
    paths = [play(make(FLAT), [JUMP] * held + [WAIT] * (20 - held)) for held in (1, 2, 20)]
    low, middle, high = (path["y"].max() - 1 for path in paths)
    assert 2 < low < middle < 4 < high < 4.5
    assert paths[2]["grounded"][7:].all()


def test_walls_and_ceilings_stop_the_player():
    assert play(make("P..|G\n#####"), [RUN] * 9)["x"][-1] == 3 - rules.HALF_WIDTH
    assert play(make("P..|G\n#####"), [(1, 0, 0, 1)] * 3)["x"][-1] == rules.HALF_WIDTH
    assert play(make("==\n..\nPG\n##"), [JUMP] * 9)["y"].max() + rules.HEIGHT <= 3


@pytest.mark.parametrize(("enemy", "survives"), [("w", True), ("f", True), ("s", False)])
def test_only_spiked_enemies_survive_a_stomp(enemy, survives):
    last = play(make(f"|P|.\n|.|.\n|.|.\n|{enemy}|G\n####"), [WAIT] * 12)[-1]
    assert (last["gone"], last["dead"]) == (survives, not survives)


@pytest.mark.parametrize("middle", ["w\n#", "s\n#", ".\n."])
def test_running_into_an_enemy_or_a_pit_ends_the_episode(middle):
    above, below = middle.split()
    env = make(f"P......{above}..G\n#####{below * 4}##")
    assert play(env, [RUN] * 20)[-1]["dead"]
    assert env.state["terminated"][0] and not env.state["finished"][0]


def test_walkers_turn_at_walls_and_ledges():
    env = make("P|..w....G\n######..##")
    enemy = env.state["enemies"].view(np.recarray)[0, 0]
    path = [rules.locate(enemy, tick)[0] for tick in range(200)]
    assert (path[0], min(path), max(path)) == (4.5, 2.5, 5.5)


def test_rewards_sum_to_the_distance_and_coins_are_taken():
    env, total, terminated = make("P.oo.o...G\n##########"), 0, False
    while not terminated:
        _, reward, terminated, truncated, info = env.step(RUN)
        total += reward
    assert (total, truncated, info) == (pytest.approx(9), False, {"progress": 1, "finished": True})
    assert env.state["coins"][0] == 3
    env.reset()
    assert np.count_nonzero(env.state["tiles"] == rules.COIN) == 3


def test_the_clock_truncates():
    env = make(FLAT)
    assert len(play(env, [WAIT] * 1000)) == env.metadata["max_steps"]
    assert env.state["truncated"][0] and not env.state["terminated"][0]


def test_both_action_types_play_the_same_game():
    buttons, discrete = make(None), make(None, action_type="discrete")
    choices = np.random.default_rng(0).integers(discrete.action_space.n, size=60)
    assert play(discrete, choices).tolist() == play(buttons, rules.DISCRETE_BITS[choices]).tolist()


@pytest.mark.parametrize(
    "settings",
    [{"action_type": "discrete"}, {"obs_type": "grid"}, {"obs_type": "pixels"}, {"level": LEVEL}],
    ids=str,
)
def test_gymnasium_and_sb3_accept_it(settings):
    sb3 = pytest.importorskip("stable_baselines3.common.env_checker")
    with warnings.catch_warnings(action="error"):
        check_env(make(**{"level": None} | settings), skip_render_check=True)
        sb3.check_env(make(**{"level": None} | settings))


@pytest.mark.parametrize(
    "settings",
    [
        {"difficulty": 4},
        {"obs_type": "rgb"},
        {"action_type": "box"},
        {"obs_size": 64},
        {"obs_size": (64, 0), "obs_type": "pixels"},
        {"obs_size": "64", "obs_type": "pixels"},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        gym.make(ID, **settings)


def test_the_grid_is_sparse_and_shows_each_frame_round_the_player():
    env = make(LEVEL, obs_type="grid")
    before = env.reset()[0][:-41].reshape(4, 22, 22, 8)
    assert before[0, 11, 10, 0] and before[0, 15, 11, 1] and before[0, 20, 11, 5]  # floor, pipe, walker
    after = env.step(LEAP)[0]
    frames = after[:-41].reshape(before.shape)
    assert (frames[1] == before[0]).all() and (frames[0] != before[0]).any()
    assert tuple(after[-41:-37]) == LEAP
    assert gym.make_vec(ID, 50, obs_type="grid").reset(seed=0)[0].sum(1).mean() < 200


@pytest.mark.parametrize(("size", "shape"), [(None, (64, 64)), (16, (16, 16)), ((300, 41), (300, 41))])
def test_pixels_show_the_player_move(size, shape):
    env = make(FLAT, obs_type="pixels", obs_size=size)
    still, again, moved = (env.step(action)[0] for action in (WAIT, WAIT, JUMP))
    assert still.shape == (*shape, 3)
    assert (still == again).all() and (still != moved).any()


@pytest.mark.parametrize(("action_type", "action"), [("buttons", LEAP), ("discrete", 5)])
def test_the_view_lights_the_buttons_of_whoever_was_asked(action_type, action):
    env = make(LEVEL, render_mode="rgb_array", action_type=action_type)
    for expert in (None, action):
        env.annotate(action, expert, False)
        frame = env.render()
        assert frame.shape == (*hud.SIZE[::-1], 3)
        lit = [(frame == colour).all(2).sum() > 1000 for colour in (hud.LEARNER, hud.EXPERT)]
        assert lit == [True, expert is not None]


def test_the_view_rings_a_button_that_the_expert_disputes_and_marks_a_death():
    env = make("P...s..G\n########", render_mode="rgb_array")

    def red(top, bottom):
        return (abs(env.render()[top:bottom].astype(int) - hud.RED).max(2) < 20).sum() > 100

    for expert, disputed in ((RUN, False), (None, False), (LEAP, True)):
        env.annotate(RUN, expert, False)
        assert red(0, 100) == disputed
    assert not red(200, 400)
    play(env, [RUN] * 9)
    assert red(200, 400)


@pytest.mark.parametrize(("difficulty", "share"), [(0, 0.99), (1, 0.99), (2, 0.95), (3, 0.95)])
def test_the_oracle_finishes_levels(difficulty, share):
    end = play_out(PlatformerOracle().label, difficulty=difficulty, action_type="discrete")
    assert end["finished"].mean() >= share
    assert 140 < np.median(end["steps"]) < 165
    assert len({tiles.tobytes() for tiles in end["tiles"]}) == len(end)


@pytest.mark.parametrize(("period", "held"), [(2, 1), (5, 2), (7, 4), (8, 5)])
def test_jumping_on_a_timer_seldom_finishes(period, held):
    end = play_out(lambda _, state: np.where(state["steps"][:, None] % period < held, LEAP, RUN))
    assert end["finished"].mean() < 0.1


def test_the_oracle_recovers_when_pressed_against_a_pipe_with_jump_held():
    env = make("...|..\n...|..\nP..|.G\n######")
    play(env, [RUN] * 5 + [JUMP] * 12)
    assert play(env, labels(env))[-1]["finished"]


def test_the_oracle_finds_a_way_that_its_habit_does_not():
    level = """
        ............##......
        ............##......
        ............##......
        ......===...##......
        ............##......
        P...........##.....G
        ####################
    """
    env = make(level)
    assert play(env, labels(env))[-1]["finished"]


@pytest.mark.parametrize("level", ["P........G\n..........", ".|.\n" * 9 + "P|G\n###"])
def test_the_oracle_answers_where_nothing_helps(level):
    env = make(level)
    assert not play(env, labels(env))[-1]["finished"]
    assert next(labels(env)) in env.action_space


def test_labels_depend_on_neither_batch_nor_clock_nor_random_numbers():
    env, oracle = gym.make_vec(ID, 64, difficulty=3), PlatformerOracle()
    env.reset(seed=0)
    for actions in np.random.default_rng(0).random((30, 64, 4)) < (0.1, 0.9, 0.5, 0.8):
        env.step(actions)
    saved, other = env.get_state(), env.get_state()[::-1].copy()
    other["rng"], other["steps"] = 1, 399
    assert (oracle.label(env.game, env.state) == oracle.label(env.game, other)[::-1]).all()
    assert (env.state == saved).all()


def test_the_flawed_oracle_fails_only_at_enemies_and_one_early_jump_saves_it():
    progress = [play_out(PlatformerOracle(skill).label)["progress"].mean() for skill in (0, 0.5, 0.9)]
    assert progress[0] < 0.4 < progress[1] < 0.65 < progress[2]
    for enemy, jump_at, finished in ((".", None, True), ("s", None, False), ("s", 5, True)):
        env = make(f"P.......{enemy}............G\n###############..#####")
        if jump_at:
            play(env, [RUN] * jump_at + [LEAP])
        assert play(env, labels(env, skill=0))[-1]["finished"] == finished


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LEVEL.replace("\n", "\r\n") + "\r\n",
        LEVEL.replace("\n", " \t\r"),
        "\n \n" + textwrap.indent(LEVEL, "\t") + "\n\n    ",
        LEVEL.replace("\n", "\n    "),
    ],
    ids=["windows", "trailing", "indented", "first line on the quotes"],
)
def test_untidy_text_reads_like_clean_text(text):
    assert (read_level(text) == read_level(LEVEL)).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n  P.G\n  #?#", "line 3, column 4: unknown symbol '?'"),
        ("P G\n###", "line 1, column 2: unknown symbol ' '"),
        ("level.txt", "or read a file with Path.read_text()"),
        ("P.G\n##", "line 2, column 3: this line has 2 symbols"),
        ("P.G\n####", "line 2, column 4: this line has 4 symbols"),
        ("P.G\n\n###", "line 2, column 1: this line has 0 symbols"),
        ("P..\n###", "line 2, column 4: the text ends with no goal"),
        ("PPG\n###", "line 1, column 2: a second player"),
        ("G.P\n###", "line 1, column 1: the goal 'G' must lie to the right"),
        ("PwG\n#.#", "line 1, column 2: this enemy has nothing to stand on"),
        ("PsG", "line 1, column 2: this enemy has nothing to stand on"),
        (" \n", "line 1, column 1: the text is blank"),
        ("PG\n" + "##\n" * 16, "line 17, column 1: a level has at most 16 lines"),
        ("PG" + "." * 511, "line 1, column 513: a level has at most 512 columns"),
        ("PG" + "f" * 61, "line 1, column 63: a level has at most 60 enemies"),
        ("." * 100_001, "the limit is 100,000"),
    ],
    ids=lambda value: value[:24],
)
def test_a_malformed_level_is_refused_with_its_place(text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read_level(text)


def test_a_path_is_no_level(tmp_path):
    with pytest.raises(TypeError, match="read_text"):
        gym.make(ID, level=tmp_path / "level.txt")


def test_a_linear_svm_learns_more_from_dagger_than_from_cloning():
    progress = []
    for algorithm, rounds in ((dagger, 5), (behavior_cloning, 1)):
        env = VectorDAggerWrapper(gym.make_vec(ID, 32, obs_type="grid"))
        run = algorithm(env, SGDClassifier(), rounds=rounds, steps_per_round=15_000 // rounds, seed=0, eval_episodes=0)
        progress.append(evaluate(run.policy, env, episodes=200, seed=1000).metrics["progress"])
    assert progress[0] > progress[1] + 0.1


def test_the_largest_level_plays():
    env = make("\n".join(["." * 512] * 14 + ["P" + "....w..." * 60 + "." * 30 + "G", "#" * 512]))
    assert play(env, labels(env))[-1]["finished"]


PLACES = st.integers(0, len(LEVEL))
SWAPS = st.tuples(PLACES, st.just(1), st.sampled_from([*SYMBOLS]))
SPLICES = st.tuples(
    PLACES, st.sampled_from([0, 1, 26, 200]), st.sampled_from([*"\n\r\t ", LEVEL]) | st.text(max_size=2)
)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(SWAPS, max_size=8), st.lists(SPLICES, max_size=2))
def test_damaged_text_is_refused_or_read_as_drawn_and_plays(swaps, splices):
    text = LEVEL
    for at, length, new in swaps + splices:
        text = text[:at] + new + text[at + length :]
    try:
        tiles = read_level(text)
    except ValueError as error:
        line, column, problem = re.match(r"level, line (\d+), column (\d+): (.*)", str(error)).groups()
        rest = re.split("\r\n?|\n", text.removeprefix("\ufeff"))[int(line) - 1][int(column) - 1 :]
        assert not problem.startswith("unknown") or problem.startswith(f"unknown symbol {rest[0]!r}")
        return
    lines = text.removeprefix("\ufeff").split()
    assert tiles.T[: len(lines)][::-1].tolist() == [[SYMBOLS[symbol] for symbol in line] for line in lines]
    for obs_type in ("state", "grid", "pixels"):
        env = make(text, obs_type=obs_type)
        last = play(env, (action for _, action in zip(range(20), labels(env))))[-1]
        assert env.game.observe(env.state)[0] in env.observation_space
        assert not rules.solid(env.state.view(np.recarray)[0], int(last["x"]), int(np.floor(last["y"])))
