"""A CSV file as people save it gives what a clean one does, or a message that names what is unclear."""

import pytest

from imitation_envs import Dataset

CLEAN = """\
episode,step,x,speed,action,reward,done
0,0,0.5,-1.25,1,1.0,False
0,1,1234.5,2,0,0.5,True
1,0,-0.125,3e-05,2,0,False
"""
EPISODES = [([[0.5, -1.25], [1234.5, 2]], [1, 0], [1, 0.5], True), ([[-0.125, 3e-05]], [2], [0], False)]
HEADER, *ROWS = CLEAN.splitlines(keepends=True)


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **keywords):
        (tmp_path / "log.csv").write_bytes(text.encode(encoding))
        return Dataset.load(tmp_path / "log.csv", **keywords)

    return load


def content(dataset):
    return [
        (one.observations[:-1].tolist(), one.expert_actions.tolist(), one.rewards.tolist(), one.terminated)
        for one in dataset.episodes
    ]


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "numpy.savetxt": "# " + CLEAN.replace(",", " "),
    "padded": CLEAN.replace(",", " , "),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "upper case": CLEAN.upper(),
    "other names": "Episode ID,t,x,speed,Action,Rewards,terminated\n" + "".join(ROWS),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,,,,\n\n"),
    "title": "Actions of the planner, run 3\nmade by,Ann,,,,,\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty last columns": CLEAN.replace("\n", ",,\n"),
    "numbered rows": "," + HEADER + "".join(f"{number},{row}" for number, row in enumerate(ROWS)),
    "header again": HEADER + ROWS[0] + ROWS[1] + "# the next day\n" + HEADER + ROWS[2],
    "envs in turns": HEADER + ROWS[0] + ROWS[2] + ROWS[1],
    "steps out of order": HEADER + ROWS[1] + ROWS[0] + ROWS[2],
    "episode named once": CLEAN.replace("\n0,1,", "\n,1,"),
    "only steps": "".join(line.partition(",")[2] for line in [HEADER, *ROWS]),
    "only flags": "".join(line.split(",", 2)[2] for line in [HEADER, *ROWS]),
    "typographic minus": CLEAN.replace(",-", ",−"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_the_same_result(text, load):
    assert content(load(text)) == EPISODES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding, load):
    assert content(load("Messung für Jörg\n" + CLEAN.replace("speed", "speed °/s"), encoding)) == EPISODES


def test_without_marks_there_are_no_episodes_and_a_time_is_an_observation(load):
    dataset = load("t,x,action_left,action_right\n0.5,1,0.25,2\n0.1,3,4,5\n")
    assert dataset.observations.tolist() == [[0.5, 1], [0.1, 3]] and not dataset.episodes
    assert dataset.expert_actions.tolist() == [[0.25, 2], [4, 5]]


def test_numbered_columns_come_in_the_order_of_their_numbers_and_text_is_left_out(load):
    with pytest.warns(UserWarning, match=r"\['driver', 'date'\] hold no numbers"):
        dataset = load("driver,action[1],action[0],obs_1,obs_10,obs_2,date\nAnn,1,0,1,10,2,2026-01-02\n")
    assert (dataset.observations.tolist(), dataset.expert_actions.tolist()) == ([[1, 2, 10]], [[0, 1]])


def test_two_logs_that_were_joined_keep_their_episodes_apart(load):
    log = "a,1,0\na,2,0\nb,3,0\nb,4,0\nb,5,0\n"
    assert list(map(len, load("episode,x,action\n" + log + log).episodes)) == [2, 3, 2, 3]


def test_next_columns_give_the_last_observation(load):
    (episode,) = load("x,action,next_x,truncated\n1,0,2,0\n2,1,3,1\n").episodes
    assert episode.observations.tolist() == [[1], [2], [3]] and episode.truncated and not episode.terminated


def test_keywords_choose_columns(load):
    text = "Lap,Driver,X,Y,Gear,Wheel,Pedal,Score\n1,Ann,1,2,3,0.5,1,7\n2,Bob,4,5,6,0.25,0,8\n"
    views = {"place": ["Y", "X"], "gear": "Gear"}
    dataset = load(
        text, observations=views, actions={"wheel": "Wheel", "pedal": "Pedal"}, episode="lap", reward="Score"
    )
    assert dataset.observations["place"].tolist() == [[2, 1], [5, 4]]
    assert dataset.expert_actions["wheel"].tolist() == [0.5, 0.25]
    assert [one.rewards.tolist() for one in dataset.episodes] == [[7], [8]]
    assert load("x;action\n1,234;1\n", decimal=",").observations.tolist() == [[1.234]]


@pytest.mark.parametrize(
    "text, cause",
    [
        ("x;action\n1,234;1\n", "line 2 has '1,234', whose mark may be a decimal one.*decimal="),
        ("x;action\n0,5;1\n0.25;1\n", "line 3 has '0.25' under x"),
        ("x,action\n1,1\n2,left\n", "line 3 has 'left' under action"),
        ("x,action\n1,1\n,0\n", "line 3 has no number under x"),
        ("episode,x,action\n0,1,\n0,2,1\n", "line 2 has no number under action"),
        (CLEAN[:-12], "line 4 has 4 cells, but the header in line 1 has 7"),
        ("x,action\n0,5,1\n", "line 2 has 3 cells"),
        ("x,X,action\n1,2,3\n", "two columns are named 'X'"),
        ("x,y,steer\n1,2,3\n", "columns named action"),
        ("x,action\n", "no rows under its header"),
        ("reward,action\n1,2\n", "none of its columns.*is left to be the observation"),
        ("x,action,action_mask_0\n1,0,1\n", "action_mask_0 may be no action"),
        ("episode,demo,x,action\n0,0,1,1\n", "both episode and demo may be its episode column: choose with episode="),
    ],
)
def test_what_is_unclear_is_named(text, cause, load):
    with pytest.raises(ValueError, match=f"log.csv.*{cause}"):
        load(text)
