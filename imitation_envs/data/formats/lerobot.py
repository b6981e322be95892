"""LeRobot's datasets, versions 2 and 3: Parquet files of steps, with the cameras in MP4 files beside them."""

import contextlib
import functools
import io
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from imitation_envs.common.lazy import require
from imitation_envs.data.formats.arrow import to_numpy
from imitation_envs.data.formats.choosing import Choice, NamedArrays
from imitation_envs.data.formats.episodes import Recording
from imitation_envs.data.formats.images import VideoReader, read_images
from imitation_envs.data.formats.limits import check_size, file_in, naming

if TYPE_CHECKING:
    import pyarrow

INFO = "meta/info.json"


def read_lerobot(
    path: Path, *, observations: Choice | None = None, actions: Choice | None = None
) -> Iterator[Recording]:
    """By default the observation is a dict of every `observation.*` feature, and the action is `action`."""
    require("pyarrow", "data")
    with contextlib.ExitStack() as videos:
        folder = _Folder(path, videos)
        features = [name for name, feature in folder.features.items() if feature["dtype"] != "string"]
        observations = observations or {name: name for name in features if name.startswith("observation.")}
        actions = actions or (
            "action" if "action" in features else [one for one in features if one.startswith("action")]
        )
        if not observations or not actions:
            raise ValueError(f"its features are {features}: choose among them with observations= and actions=")
        for episode in folder.episodes:
            arrays = NamedArrays(features, functools.partial(folder.read, episode, folder.steps_of(episode)))
            rewards = arrays.read("next.reward") if "next.reward" in arrays else None
            terminated, truncated = (name in arrays and arrays.read(name)[-1].any() for name in _END_FLAGS)
            yield Recording(arrays.choose(observations), arrays.choose(actions), rewards, None, terminated, truncated)


_END_FLAGS = ("next.done", "next.truncated")


class _Folder:
    """Finds each episode's steps and frames. Version 2 has a file for each episode, and version 3 one for many."""

    def __init__(self, path: Path, videos: contextlib.ExitStack) -> None:
        self._path = path
        with naming(INFO):
            self._info = json.loads((path / INFO).read_bytes())
            self.features: dict[str, dict[str, Any]] = self._info["features"]
            version = self._info["codebase_version"]
        if not re.fullmatch(r"v[23]\.\d+", version):
            raise ValueError(f"it is a LeRobot dataset of version {version}, and only versions 2 and 3 can be read")
        self._shares_files = version.startswith("v3")
        self.episodes = sorted(self._read_episodes(), key=lambda episode: episode["episode_index"])
        claimed = self._info.get("total_episodes", len(self.episodes))
        if claimed != len(self.episodes):
            raise ValueError(f"its {INFO} claims {claimed:,} episodes, but its meta lists {len(self.episodes):,}")
        self._frames = sum(episode["length"] for episode in self.episodes)
        self._read_steps = functools.lru_cache(maxsize=1)(_read_parquet)
        self._video_of = functools.cache(lambda camera: videos.enter_context(VideoReader()))

    def _read_episodes(self) -> list[dict[str, Any]]:
        if not self._shares_files:
            with naming("meta/episodes.jsonl"):
                lines = file_in(self._path, "meta/episodes.jsonl").read_bytes().splitlines()
                return [json.loads(line) for line in lines if line.strip()]
        episodes = []
        for path in self._path.glob("meta/episodes/*/*.parquet"):
            table = _read_parquet(path)
            episodes += table.drop_columns(
                [name for name in table.column_names if name.startswith("stats/")]
            ).to_pylist()
        return episodes

    def _file(self, template: str, episode: dict[str, Any], prefix: str, camera: str = "") -> Path:
        if re.search(r":\D*\d{3}", self._info[template]):
            raise ValueError(f"its {template} claims numbers of absurd length")
        if self._shares_files:
            fields = {name: episode[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
        else:
            number = episode["episode_index"]
            fields = {"episode_index": number, "episode_chunk": number // self._info["chunks_size"]}
        return file_in(self._path, self._info[template].format(video_key=camera, **fields))

    def steps_of(self, episode: dict[str, Any]) -> pyarrow.Table:
        """The episode's rows, in order."""
        path = self._file("data_path", episode, "data")
        table = self._read_steps(path)
        steps = table.filter(to_numpy(table["episode_index"], "episode_index").ravel() == episode["episode_index"])
        if len(steps) != episode["length"]:
            number, length = episode["episode_index"], episode["length"]
            raise ValueError(f"it claims {length:,} steps in episode {number}, but {path.name} has {len(steps):,}")
        return steps.sort_by("frame_index") if "frame_index" in steps.column_names else steps

    def read(self, episode: dict[str, Any], steps: pyarrow.Table, name: str) -> np.ndarray:
        """One feature at each step of an episode."""
        feature = self.features[name]
        if feature["dtype"] in ("video", "image"):
            check_size(f"its camera {name}", self._frames * math.prod(feature["shape"]))
        if feature["dtype"] == "video":
            start = episode[f"videos/{name}/from_timestamp"] if self._shares_files else 0
            seconds = start + to_numpy(steps["timestamp"], "timestamp").ravel().astype(float)
            numbers = [round(second * self._info["fps"]) for second in seconds.tolist()]
            return self._video_of(name).read(self._file("video_path", episode, f"videos/{name}", name), numbers)
        if name not in steps.column_names:
            raise ValueError(f"its {INFO} names the feature {name}, which its steps do not have")
        if feature["dtype"] == "image":
            cells = steps[name].to_pylist()
            return read_images(
                [io.BytesIO(cell["bytes"]) if cell["bytes"] else file_in(self._path, cell["path"]) for cell in cells]
            )
        values = to_numpy(steps[name], name)
        if values.size != len(steps) * math.prod(feature["shape"]):
            raise ValueError(
                f"its {INFO} claims {name} of shape {feature['shape']}, but its steps have {values.shape[1:]}"
            )
        return values.reshape(len(steps), *feature["shape"])


def _read_parquet(path: Path) -> pyarrow.Table:
    from pyarrow import parquet

    with naming(path.name), parquet.ParquetFile(path) as file:
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
        claimed = sum(max(8 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)
        check_size(f"its file {path.name}", claimed, path.stat().st_size)
        table = file.read(use_threads=False)
        table.validate(full=True)
    return table
