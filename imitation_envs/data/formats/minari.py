"""Datasets to and from Minari. What Minari has no field for travels in each episode's infos."""

import dataclasses
import re
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Env, spaces
from gymnasium.envs.registration import EnvSpec

from imitation_envs.common.lazy import require
from imitation_envs.data.files import blank, check_tables, describe
from imitation_envs.data.tables import NO_ENV, Tables
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.clipping import Clipping
from imitation_envs.spaces.nested import Batcher, count, join, split, take
from imitation_envs.spaces.types import Batch
from imitation_envs.storage.archive import check_format, header, reading

require("minari", "minari")
import minari
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from minari.storage import get_dataset_path

_KEY = "imitation_envs"  # in Minari's metadata
_COLUMNS = ("expert_action", "labelled", "expert_queried", "expert_acted", "weight", "round", "lane")
_INFOS = {*_COLUMNS, "row", "end", "cut_short"}


def to_minari(dataset: Tables, dataset_id: str, **metadata: Any) -> minari.MinariDataset:
    """Write a new Minari dataset, whole or not at all. `metadata` is Minari's own."""
    folder = _folder(dataset_id)
    if folder.exists():
        raise FileExistsError(f"Minari already has {dataset_id!r}, in {folder}: choose another name or version")
    _check_keys(dataset.observation_space, "observation")
    _check_keys(dataset.action_space, "action")
    metadata |= {key: _without_our_wrappers(metadata[key]) for key in ("env", "eval_env") if key in metadata}
    ours = header("dataset", describe(dataset))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"\S+ is (set to )?None")  # one for each optional field
            exported = minari.create_dataset_from_buffers(
                dataset_id,
                _buffers(dataset),
                observation_space=dataset.observation_space,
                action_space=dataset.action_space,
                jpeg_encoding=False,
                **metadata,
            )
        exported.storage.update_metadata({_KEY: ours})
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)  # half a dataset would pass for a whole one
        raise
    return exported


def _without_our_wrappers(env: Env | EnvSpec | str | None) -> Env | EnvSpec | str | None:
    """Minari keeps a spec as JSON, which cannot hold an expert."""
    spec = env.spec if isinstance(env, Env) else env
    if not isinstance(spec, EnvSpec):
        return env
    others = [one for one in spec.additional_wrappers if not one.entry_point.startswith("imitation_envs.wrappers")]
    return dataclasses.replace(spec, additional_wrappers=tuple(others))


def _folder(dataset_id: str) -> Path:
    if not isinstance(dataset_id, str) or not re.fullmatch(r"([-\w]+/)*[-\w]+-v\d+", dataset_id):
        raise ValueError(f"a Minari id is a name and a version, as in 'kart/dagger-v0', not {dataset_id!r}")
    return get_dataset_path(dataset_id)


def _check_keys(space: spaces.Space, name: str) -> None:
    if isinstance(space, spaces.Dict):
        for key in space:
            if not isinstance(key, str) or "/" in key or key in ("", "."):
                raise ValueError(f"Minari cannot store the {name} key {key!r}: use text without a slash")
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for child in space.values() if isinstance(space, spaces.Dict) else space:
            _check_keys(child, name)


def _buffers(dataset: Tables) -> Iterator[EpisodeBuffer]:
    ends, steps, space = dataset.all_ends(), dataset.steps, dataset.observation_space
    labels = {"weight": np.ones(steps.size, np.float32)} | dataset.joined(with_steps=False)
    others = [name for name in steps.names if name not in (*dataset.codec.layouts, "executed_action", "reward")]

    def buffer(rows: np.ndarray, after: Batch, end: int, terminated: bool, truncated: bool) -> EpisodeBuffer:
        last = np.arange(len(rows)) == len(rows) - 1
        infos = {name: column[rows] for name, column in labels.items()}
        infos |= {name: steps.read(name, rows) for name in others}
        infos["lane"] = infos.pop("env_index")
        infos |= {"row": rows, "end": np.full(len(rows), end), "cut_short": last & (not (terminated or truncated))}
        both = zip(split(space, dataset.codec.unpack(steps, rows)), split(space, after))
        fields: dict[str, Any] = {
            "observations": join(space, map(np.concatenate, both)),
            "actions": dataset.actions.unpack(steps.read("executed_action", rows)),
            "rewards": steps.read("reward", rows),
            "terminations": last & terminated,
            "truncations": last & (truncated or not terminated),
            "infos": {name: np.concatenate([info, np.zeros_like(info[:1])]) for name, info in infos.items()},
        }
        return EpisodeBuffer(**fields)

    for rows, end in dataset.episode_rows(ends):
        yield buffer(rows, dataset.codec.unpack(ends, [end]), end, ends["terminated"][end], ends["truncated"][end])
    if len(loose := np.flatnonzero(steps["env_index"] == NO_ENV)):
        yield buffer(loose, dataset.codec.unpack(steps, loose[-1:]), -1, False, False)


def from_minari[Loaded: Tables](source: str | minari.MinariDataset, kind: type[Loaded]) -> Loaded:
    """Undo `to_minari`. In a dataset from elsewhere, every action is a label."""
    if not isinstance(source, minari.MinariDataset):
        source = _open(source)
    with reading(f"Minari's {source.id!r}", "dataset"):
        if ours := source.storage.metadata.get(_KEY):
            check_format(ours, "dataset")
        dataset = blank(ours["content"] | {"version": ours["version"]}, kind) if ours else _foreign(source, kind)
        clipping = Clipping(f"the actions of Minari's {source.id!r} include")
        places = [_append(dataset, episode, clipping) for episode in source.iterate_episodes() if len(episode.rewards)]
        dataset.clipped = clipping.count
        rows = np.concatenate([np.zeros(0, int), *(rows for rows, _ in places)])
        if ours and (rows >= 0).all() and len(np.unique(rows)) == len(rows):
            _put_in_order(dataset, rows, np.array([end for _, end in places if end is not None], int))
        else:  # episodes from several sources follow one another in one lane
            dataset.steps.adopt({"env_index": np.minimum(dataset.steps["env_index"], 0)})
            dataset.env_count = 1
        check_tables(dataset)
    return dataset


def _open(dataset_id: str) -> minari.MinariDataset:
    data = _folder(dataset_id) / "data"
    if not data.exists():
        raise FileNotFoundError(f"Minari has no {dataset_id!r} in {data.parent}: try minari download {dataset_id}")
    with reading(f"Minari's {dataset_id!r}", "dataset"):
        if not {"observation_space", "action_space"} <= MinariStorage.read_raw_metadata(data).keys():
            raise ValueError(
                "it does not state its spaces, so Minari would run the env that it names. "
                f"If you trust it, pass minari.load_dataset({dataset_id!r}) in place of the id"
            )
        return minari.load_dataset(dataset_id)


def _foreign[Loaded: Tables](source: minari.MinariDataset, kind: type[Loaded]) -> Loaded:
    try:
        return kind(source.observation_space, Actions(source.action_space).space)
    except TypeError as error:  # a space that is not supported, which is no damage
        raise ValueError(str(error)) from None


def _append(dataset: Tables, episode: minari.EpisodeData, clipping: Clipping) -> tuple[np.ndarray, int | None]:
    """Add an episode. Returns the rows that its steps and its end once had, which are -1 if it was never ours."""
    size, observations = len(episode.rewards), Batcher(dataset.observation_space).many(episode.observations)
    if (found := count(dataset.observation_space, observations)) != size + 1:
        raise ValueError(f"episode {episode.id} has {size} steps but {found} observations")
    if (episode.infos or {}).keys() >= _INFOS:
        infos = {name: info[:size] for name, info in episode.infos.items() if isinstance(info, np.ndarray)}
        infos["executed_action"] = dataset.actions.pack(episode.actions)
    else:
        labels = dataset.actions.check_many(episode.actions, size, f"episode {episode.id} has the action", clipping)
        constants = {"labelled": True, "expert_queried": True, "expert_acted": True, "weight": 1, "round": 0}
        constants |= {"lane": 0, "row": -1, "end": -1, "cut_short": False}
        infos = {name: np.full(size, value) for name, value in constants.items()}
        infos |= {"expert_action": labels, "executed_action": labels}
    before, after = (dataset.codec.pack(take(observations, rows)) for rows in (slice(size), slice(size, None)))
    dataset.append_joined(before | infos | {"env_index": infos["lane"], "reward": episode.rewards}, size)
    if infos["lane"][0] == NO_ENV:
        return infos["row"], None
    truncated = episode.truncations[-1] and not infos["cut_short"][-1]
    end = {"row": dataset.steps.size - 1, "terminated": episode.terminations[-1], "truncated": truncated}
    dataset.ends.append(after | end, 1)
    return infos["row"], infos["end"][0]


def _put_in_order(dataset: Tables, rows: np.ndarray, ends: np.ndarray) -> None:
    """Go from episode after episode back to the order in which the steps were played."""
    new_rows = np.argsort(np.argsort(rows))
    dataset.ends.adopt({"row": new_rows[dataset.ends["row"]]})
    dataset.labels.adopt({"step": new_rows[dataset.labels["step"]]})
    for table, places in ((dataset.steps, rows), (dataset.labels, dataset.labels["step"]), (dataset.ends, ends)):
        if (np.diff(places) < 0).any():
            order = np.argsort(places)
            table.adopt({name: column[order] for name, column in table.rows().items()})
