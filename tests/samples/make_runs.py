"""Write the runs in released_runs.py into a new folder. Stored samples are never made again.

runs-v1 was made with release 0.1.0 (commit 4600fcc) installed, on Python 3.11 and scikit-learn 1.9:

    PYTHONPATH=tests python tests/samples/make_runs.py tests/samples/runs-v1

runs-v2 has only the checkpoints that were named after the folder: within-a-step recordings table
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from gymnasium import spaces

import released_runs
from imitation_envs import Dataset
from released_runs import COMMANDS, SAMPLES, meter

SLOW_CALL_SECONDS = 2.1  # a run saves every 2 seconds
TEACHER = "def balance(obs):\n    return int(obs[2] + 0.2 * obs[3] > 0)\n"


class Stopped(Exception):
    pass


def content(folder):
    """What the release read from a checkpoint."""
    dataset = Dataset.load(folder)
    names = ("observations", "expert_actions", "executed_actions", "expert_acted", "rounds")
    lengths = [len(episode.rewards) for episode in dataset.episodes]
    return {name: getattr(dataset, name) for name in names} | {"episode_lengths": lengths}


def make_checkpoint(sample, target):
    """Make the call, and keep its folder as the end, the error or the kill left it."""
    folder = Path(tempfile.mkdtemp())

    def stop():
        if sample.killed_at:
            shutil.copytree(folder, target)
        raise Stopped

    meter.calls, meter.alarms = 0, {sample.fails_at or sample.killed_at: stop}
    if sample.killed_at:
        meter.alarms[sample.killed_at - 3] = lambda: time.sleep(SLOW_CALL_SECONDS)
    run = None
    with contextlib.suppress(Stopped):
        env, run = sample.call(folder)
    assert (run is not None) == sample.finished
    if not target.exists():
        shutil.copytree(folder, target)
    if run is None:
        return content(target)
    actions, _ = run.policy.predict(env.dataset.observations)
    return content(target) | {"history": run.history, "policy_actions": actions}


def make_own_policy(path):
    from imitation_envs.common.actions import Actions  # where release 0.1.0 has them
    from imitation_envs.common.observations import Features

    observation_space = spaces.Dict(cell=spaces.Discrete(3), speed=spaces.Box(-1, 1, (2,)))
    weights = np.cos(np.arange(20).reshape(5, 4))
    policy = released_runs.LinearPolicy(Features(observation_space), Actions(spaces.Discrete(4, start=1)), weights)
    policy.save(path)
    observations = {"cell": np.arange(12) % 3, "speed": np.float32(np.sin(np.arange(24).reshape(12, 2)))}
    return {"observations": observations, "policy_actions": policy.predict(observations)[0]}


def make_command_line(folder, checkpoint):
    folder.mkdir()
    observations, actions = released_runs.recordings()
    np.savez(folder / "recordings.npz", observations=observations, actions=actions)
    Dataset.load(checkpoint).save(folder / "kart.dataset")
    (folder / "teacher.py").write_text(TEACHER)
    printed = {}
    for name, command in COMMANDS.items():
        words = [sys.executable, "-B", "-m", "imitation_envs", *command.split(), "--json"]
        printed[name] = json.loads(subprocess.run(words, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)
    for picture in folder.rglob("*.png"):
        picture.unlink()  # large, and drawn again by every run
    return printed


def make_minari(folder, checkpoint):
    os.environ["MINARI_DATASETS_PATH"] = str(folder)
    Dataset.load(checkpoint).to_minari("recordings-v0")


def main(folder, names):
    folder.mkdir()
    expected = {name: make_checkpoint(SAMPLES[name], folder / name) for name in names or SAMPLES}
    if not names:
        expected["own.policy"] = make_own_policy(folder / "own.policy")
        expected["command-line"] = make_command_line(folder / "command-line", folder / "default-sizes")
        make_minari(folder / "minari", folder / "recordings")
    (folder / "expected.json").write_text(json.dumps(expected, default=np.ndarray.tolist) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
