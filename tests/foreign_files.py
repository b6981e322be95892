"""Writers of other tools' files, laid out as those tools lay them out. Each takes a path and a list of episodes."""

import io
import json
from dataclasses import dataclass

import numpy as np
import pytest

FPS = 30


@dataclass
class Played:
    """T + 1 observations, and T actions and rewards."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool


def play(lengths=(3, 1, 4), width=3, seed=0):
    """Episodes of random numbers. Every other one ends at a time limit."""
    rng = np.random.default_rng(seed)
    return [
        Played(
            np.float32(rng.normal(size=(n + 1, width))),
            np.float32(rng.normal(size=(n, 2))),
            rng.normal(size=n),
            i % 2 == 0,
        )
        for i, n in enumerate(lengths)
    ]


def flat(episodes):
    """A row for each step, under D4RL's names."""
    lasts = np.cumsum([len(one.actions) for one in episodes]) - 1
    ended = np.isin(np.arange(lasts[-1] + 1), lasts)
    terminals = np.isin(np.arange(lasts[-1] + 1), lasts[[one.terminated for one in episodes]])
    return {
        "observations": np.concatenate([one.observations[:-1] for one in episodes]),
        "next_observations": np.concatenate([one.observations[1:] for one in episodes]),
        "actions": np.concatenate([one.actions for one in episodes]),
        "rewards": np.concatenate([one.rewards for one in episodes]),
        "terminals": terminals,
        "timeouts": ended & ~terminals,
    }


def needs(module):
    return pytest.importorskip(module, reason=f"{module} comes with the data extra, where it has a build")


def save_npz(path, **arrays):
    with open(path, "wb") as file:
        np.savez_compressed(file, **arrays)


def write_imitation_npz(path, episodes):
    steps = flat(episodes)
    save_npz(
        path,
        obs=np.concatenate([one.observations for one in episodes]),
        acts=steps["actions"],
        rews=steps["rewards"],
        infos=np.array([{}] * len(steps["actions"])),
        terminal=[one.terminated for one in episodes],
        indices=np.cumsum([len(one.actions) for one in episodes[:-1]]),
    )


def nested_lists(array):
    arrow = needs("pyarrow")
    values = arrow.array(array.ravel())
    for size in reversed(array.shape[1:]):
        values = arrow.ListArray.from_arrays(np.arange(0, len(values) + 1, size), values)
    return values


def write_imitation_arrow(path, episodes):
    arrow = needs("pyarrow")
    path.mkdir(parents=True)
    names = [f"data-{number}.arrow" for number in range(len(episodes), 0, -1)]  # only state.json has their order
    for name, one in zip(names, episodes):
        arrays = {"obs": one.observations, "acts": one.actions, "rews": one.rewards}
        columns = {key: nested_lists(array[None]) for key, array in arrays.items()}
        table = arrow.table(columns | {"terminal": [one.terminated], "infos": [["{}"] * len(one.actions)]})
        with arrow.ipc.new_stream(path / name, table.schema) as stream:
            stream.write_table(table)
    (path / "state.json").write_text(json.dumps({"_data_files": [{"filename": name} for name in names]}))


def write_stable_baselines(path, episodes, **changes):
    steps = flat(episodes)
    arrays = {"obs": steps["observations"], "actions": steps["actions"], "rewards": steps["rewards"][:, None]}
    arrays["episode_starts"] = np.roll(steps["terminals"] | steps["timeouts"], 1)
    save_npz(path, **arrays | {"episode_returns": [one.rewards.sum() for one in episodes]} | changes)


def write_d4rl(path, episodes, without=()):
    with needs("h5py").File(path, "w") as file:
        for name, array in flat(episodes).items():
            if name not in without:
                file.create_dataset(name, data=array[:, None] if name == "terminals" else array, compression="gzip")
        file["infos/qpos"] = np.zeros(3)
        file["metadata/algorithm"] = "SAC"


def write_robomimic(path, episodes):
    with needs("h5py").File(path, "w") as file:
        for number, one in enumerate(episodes):
            demo = file.create_group(f"data/demo_{number}")
            demo["actions"], demo["rewards"], demo["states"] = one.actions, one.rewards, one.observations[:-1]
            demo["dones"] = np.full(len(one.actions), int(one.terminated))  # every step of a success
            for group, seen in {"obs": one.observations[:-1], "next_obs": one.observations[1:]}.items():
                demo[f"{group}/object"] = seen
        file["mask/valid"] = np.array([f"demo_{len(episodes) - 1}"], "S")


def write_csv(path, episodes):
    width = episodes[0].observations.shape[1]
    rows = [["episode", *(f"x{index}" for index in range(width)), "action_0", "action_1", "reward", "terminated"]]
    for number, one in enumerate(episodes):
        for seen, action, reward in zip(one.observations.tolist(), one.actions.tolist(), one.rewards.tolist()):
            rows.append([number, *seen, *action, reward, False])
        rows[-1][-1] = one.terminated
        rows.append([number, *one.observations[-1].tolist(), "", "", "", ""])
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def frame(number):
    """A picture whose shade tells its number, even after a lossy codec."""
    return np.full((16, 32, 3), 10 * number, np.uint8)


def png(image):
    file = io.BytesIO()
    needs("PIL.Image").fromarray(image).save(file, "PNG")
    return file.getvalue()


def write_video(path, numbers):
    import imageio_ffmpeg

    path.parent.mkdir(parents=True, exist_ok=True)
    writer = imageio_ffmpeg.write_frames(path, (32, 16), fps=FPS, quality=10)
    writer.send(None)
    for number in numbers:
        writer.send(frame(number))
    writer.close()


def write_lerobot(path, episodes, version="v3.0", cameras=False):
    arrow, parquet = needs("pyarrow"), needs("pyarrow.parquet")

    def write_table(table, name):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(table, path / name)

    steps, lengths = flat(episodes), [len(one.actions) for one in episodes]
    starts, frame_index = np.cumsum([0, *lengths]), np.concatenate(list(map(np.arange, lengths)))
    arrays = {"observation.state": steps["observations"], "action": steps["actions"], "next.reward": steps["rewards"]}
    arrays |= {"next.done": steps["terminals"], "episode_index": np.repeat(range(len(lengths)), lengths)}
    arrays |= {"frame_index": frame_index, "timestamp": np.float32(frame_index / FPS)}
    features = {name: {"dtype": str(array.dtype), "shape": array.shape[1:] or [1]} for name, array in arrays.items()}
    columns = {name: nested_lists(array) for name, array in arrays.items()}
    if cameras:
        features["observation.images.top"] = {"dtype": "video", "shape": [16, 32, 3]}
        features["observation.images.wrist"] = {"dtype": "image", "shape": [16, 32, 3]}
        columns["observation.images.wrist"] = [{"bytes": png(frame(n)), "path": "gone.png"} for n in range(starts[-1])]
    table = arrow.table(columns)
    records = [{"episode_index": number, "length": length} for number, length in enumerate(lengths)]
    info = {"codebase_version": version, "fps": FPS, "chunks_size": 2, "features": features}
    info["total_episodes"] = len(lengths)
    (path / "meta").mkdir(parents=True)
    if version == "v3.0":
        info["data_path"] = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
        info["video_path"] = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
        for record, start in zip(records, starts):
            for prefix in ("data", "videos/observation.images.top"):
                record |= {
                    f"{prefix}/chunk_index": 0,
                    f"{prefix}/file_index": 0,
                    f"{prefix}/from_timestamp": start / FPS,
                }
        write_table(arrow.Table.from_pylist(records), "meta/episodes/chunk-000/file-000.parquet")
        write_table(table, "data/chunk-000/file-000.parquet")
        if cameras:
            write_video(path / "videos/observation.images.top/chunk-000/file-000.mp4", range(starts[-1]))
    else:
        info["data_path"] = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
        info["video_path"] = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        (path / "meta/episodes.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        for number, (start, length) in enumerate(zip(starts, lengths)):
            fields = {"episode_chunk": number // 2, "episode_index": number, "video_key": "observation.images.top"}
            write_table(table.slice(start, length), info["data_path"].format(**fields))
            if cameras:
                write_video(path / info["video_path"].format(**fields), range(start, start + length))
    (path / "meta/info.json").write_text(json.dumps(info))


WRITERS = {
    "imitation npz": write_imitation_npz,
    "imitation arrow": write_imitation_arrow,
    "stable baselines": write_stable_baselines,
    "plain npz": lambda path, episodes: save_npz(path, **flat(episodes)),
    "d4rl": write_d4rl,
    "robomimic": write_robomimic,
    "lerobot 2": lambda path, episodes: write_lerobot(path, episodes, "v2.1"),
    "lerobot 3": write_lerobot,
    "csv": write_csv,
}
