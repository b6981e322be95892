"""Steps and labels as separate tables, in memory and on disk."""

import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from imitation_envs import Dataset, Policy
from imitation_envs.learning import Examples, Learner
from imitation_envs.storage import archive, column_files
from imitation_envs.storage.table import Layout, Table
from imitation_envs.training import collector
from imitation_envs.wrappers import Novelty, VectorDAggerWrapper
from toys import drive, same_data, uneven, wrap


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.booleans(), st.booleans()), min_size=1, max_size=8))
def test_a_table_reads_the_same_wherever_its_rows_are(tmp_path_factory, steps):
    table = Table({"pair": Layout((2,), np.int16), "weight": Layout((), np.float32, default=1)})
    files, pairs, weights = column_files.ColumnFiles(tmp_path_factory.mktemp("rows"), "test"), [], []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(column_files, "MAPPED_FROM", 1)
        for count, has_weights, to_disk in steps:
            new = np.arange(len(pairs), len(pairs) + count)
            table.append({"pair": np.stack([new, -new], 1)} | ({"weight": new} if has_weights else {}), count)
            pairs += [[row, -row] for row in new]
            weights += list(new) if has_weights else [1] * count
            if to_disk:
                files.accept(files.write(table))
                files.release(table)
    assert table["pair"].tolist() == pairs and table["weight"].tolist() == weights
    rows = np.random.default_rng(0).permutation(table.size)
    assert table.read("pair", rows)[:, 0].tolist() == rows.tolist()
    assert table.read("weight", slice(2, None, 3)).tolist() == weights[2::3]


def test_labels_that_arrive_late_are_read_in_the_order_of_their_steps(tmp_path):
    env = wrap("single", uneven(), lambda obs: 0, query=Novelty(0))
    drive(env, 6)
    dataset = env.dataset
    dataset.flush()
    dataset.add_labels([4, 0], np.array([1, 0]), weight=[2, 3])
    dataset.add_labels([2], np.array([1]))
    dataset.save(tmp_path / "labels")
    for one in (dataset, Dataset.load(tmp_path / "labels")):
        assert one.observations[:, 0].tolist() == [0, 2, 1] and one.expert_actions.tolist() == [0, 1, 1]
        assert Examples(one).weights().tolist() == [3, 1, 2] and Examples(one).rows.tolist() == [0, 2, 4]
        assert [episode.labelled.tolist() for episode in one.episodes] == [[True, False, True], [False, True, False]]


def test_windows_and_sequences_never_cross_an_episodes_end():
    env = wrap("next_step", uneven(), lambda obs: 0, query=Novelty(0.5))
    drive(env, 30)
    examples = Examples(env.dataset)
    windows = examples.window_rows(slice(None), 4)
    for (time, number), rows in zip(examples.observations(), windows):
        wanted = [[earlier, number] for earlier in range(max(0, int(time) - 3), int(time) + 1)]
        assert examples.step_observations(rows[rows >= 0]).tolist() == wanted
    positions = []
    for sequence in examples.sequences():
        assert examples.step_observations(sequence.rows)[:, 0].tolist() == list(range(len(sequence.rows)))
        positions += sequence.positions[sequence.positions >= 0].tolist()
    assert sorted(positions) == list(range(len(examples))) and len(examples) < env.dataset.steps.size


class Straight(Policy):
    def act(self, observations):
        return np.zeros((len(observations), 1))


class ReadsBlocks(Learner):
    def fit(self, examples, seed):
        examples.observations(examples.sample(8))
        return Straight(examples.observation_space, examples.action_space)


def test_with_a_checkpoint_frames_live_on_disk(tmp_path, monkeypatch):
    for module, name in [(column_files, "MAPPED_FROM"), (collector, "PAUSE_BYTES"), (archive, "_MAPPED_FROM")]:
        monkeypatch.setattr(module, name, 1 << 20)

    def collect(**options):
        env = VectorDAggerWrapper(
            gym.make_vec("imitation_envs/KartRacing-v0", 16, obs_type="pixels", obs_size=(64, 64))
        )
        env.learn(ReadsBlocks(), rounds=2, steps_per_round=3200, eval_episodes=0, seed=0, **options)
        return env.dataset

    in_memory = collect()
    tracemalloc.start()
    try:
        on_disk = collect(checkpoint=tmp_path / "run")
        on_disk.save(tmp_path / "frames")
        opened = [Dataset.load(tmp_path / name) for name in ("run", "frames")]
        assert all(np.array_equal(one.observations[-1], in_memory.observations[-1]) for one in opened)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < in_memory.nbytes / 3
    assert all(same_data(one, in_memory) for one in [on_disk, *opened])
