"""Sending a labeller's env, expert and views to a worker, and making sure that they arrive as they are."""

import contextlib
import copy
import inspect
import io
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from imitation_envs.adapters.detached import Detached
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.layers import AnyEnv, kind_of
from imitation_envs.adapters.pausing import labellers_in
from imitation_envs.adapters.subenvs import in_each
from imitation_envs.adapters.views import ViewArgument
from imitation_envs.common import pickling
from imitation_envs.experts.adapters.sb3 import SB3ExpertAdapter
from imitation_envs.experts.base import AnyExpert, with_probabilities
from imitation_envs.spaces.compatibility import check_spaces, layout
from imitation_envs.spaces.features import Features
from imitation_envs.wrappers.labeller import Labeller

if TYPE_CHECKING:
    import torch

_HINT = (
    "pass env_factory=, a function that makes the env there, as in env_factory=lambda: gym.make(...). "
    "If it returns a DAgger wrapper, that wrapper's expert is used"
)


class _WorkerPickler(pickling.Pickler):
    """Also sends SB3's `VecEnv` wrappers, which do not survive pickling by themselves, and tensors on a GPU.

    A worker may have no GPU, so a tensor travels on the CPU, and goes back to its device only where that exists.
    """

    def reducer_override(self, value: Any) -> Any:
        if kind_of(value) == "sb3" and "venv" in vars(value):
            return _rebuild_vec_wrapper, (type(value), vars(value) | {"class_attributes": None})
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.device) and value.type not in ("cpu", "meta"):
            return _device_or_cpu, (str(value),)
        if torch and isinstance(value, torch.Tensor) and value.device.type not in ("cpu", "meta"):
            is_parameter = isinstance(value, torch.nn.Parameter)
            return _rebuild_tensor, (value.detach().cpu(), value.device, is_parameter, value.requires_grad)
        return super().reducer_override(value)


def _rebuild_vec_wrapper(kind: type, attributes: dict[str, object]) -> object:
    wrapper: Any = object.__new__(kind)
    wrapper.__dict__ = attributes
    wrapper.class_attributes = dict(inspect.getmembers(kind))
    return wrapper


def _device_or_cpu(name: str) -> torch.device:
    import torch

    device = torch.device(name)
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if accelerator and accelerator.type == device.type and (device.index or 0) < torch.accelerator.device_count():
        return device
    return torch.device("cpu")


def _rebuild_tensor(data: torch.Tensor, device: torch.device, is_parameter: bool, requires_grad: bool) -> torch.Tensor:
    import torch

    tensor = data.to(device).requires_grad_(requires_grad)
    return torch.nn.Parameter(tensor, requires_grad) if is_parameter else tensor


def dumps(value: object) -> bytes:
    """Pickle anything for a worker, which reads it with `pickle.loads`."""
    file = io.BytesIO()
    _WorkerPickler(file).dump(value)
    return file.getvalue()


@dataclass
class _Setup:
    """What a worker builds its labeller from, and what the result must match."""

    make_env: Callable[[], AnyEnv]
    expert_and_views: tuple[AnyExpert, tuple[ViewArgument, ViewArgument]] | Detached | None
    observation_space: gym.Space
    expert_space: gym.Space
    action_space: gym.Space
    num_envs: int
    normalizers: dict[str, np.ndarray] | None = None  # for an env that the factory makes afresh


def pack(labeller: Labeller, env_factory: Callable[[], AnyEnv] | None) -> bytes:
    """All that `unpack` needs to build a labeller like this one.

    Raises:
        ValueError: if there is no factory, and a copy of the env cannot be made or would differ.
    """
    adapter, env = labeller.adapter, labeller.adapter.env
    expert = labeller.expert_adapter.expert
    if isinstance(labeller.expert_adapter, SB3ExpertAdapter):
        expert = labeller.expert_adapter.model_for_worker()
    if labeller.expert_adapter.wants_probabilities:
        expert = with_probabilities(expert)
    shape = adapter.observation_space, adapter.expert_space, adapter.action_space, adapter.num_envs
    if env_factory:
        detached = None
        with contextlib.suppress(Exception):  # which is no fault if the factory brings its own expert
            detached = Detached((expert, adapter.views), env, _WorkerPickler)
        return dumps(_Setup(env_factory, detached, *shape, adapter.normalizer_state()))
    try:
        packed = dumps(_Setup(lambda: env, (expert, adapter.views), *shape))
    except Exception as error:
        raise ValueError(f"the env or expert cannot be sent to a worker ({error!r}): {_HINT}") from error
    labeller.cut(adapter.everyone)
    if any([_was_changed(env), *in_each(env, _was_changed)]):
        raise ValueError(f"the env was changed after it was made, and its copy in a worker would not be: {_HINT}")
    return packed


def _was_changed(env: AnyEnv) -> bool:
    """MuJoCo and Box2D envs pickle only their constructor's arguments. Whether one plays unlike its copy."""
    base: Any = env.unwrapped
    if not isinstance(base, gym.utils.EzPickle):
        return False
    slack = 0.05 if hasattr(base, "world") else 1e-3  # a Box2D world outlives a reset, and keeps a trace of its past
    return not np.allclose(_trial_steps(base), _trial_steps(copy.copy(base)), rtol=1e-3, atol=slack)


def _trial_steps(env: Any) -> np.ndarray:
    """The observations and rewards of ten seeded random steps."""
    adapter, rows = adapt_env(env), []
    features = Features(adapter.observation_space)
    adapter.reset(0)
    for _ in range(10):
        adapter.step(adapter.actions.random(adapter.num_envs, adapter.rng))
        rows.append(np.append(features(adapter.obs), adapter.reward))
        adapter.reset_ended()
    return np.array(rows)


def unpack(packed: bytes) -> Labeller:
    """In a worker, a labeller with its own env and expert."""
    try:
        setup: _Setup = pickling.loads(packed)
        env, sent = setup.make_env(), setup.expert_and_views
        labeller = vars(env).get("labeller")
        if labeller is None and sent is not None:
            expert, views = sent.attached(env) if isinstance(sent, Detached) else sent
            labeller = Labeller(adapt_env(env, *views), expert, 0, None, None)
    except Exception as error:
        raise ValueError(f"the env or expert cannot be rebuilt in a worker ({error!r}): {_HINT}") from error
    if labeller is None:
        raise ValueError("the expert or a view cannot be sent to a worker: let env_factory return the env wrapped")
    adapter = labeller.adapter
    check_spaces("wrapper", setup, adapter)
    if layout(adapter.expert_space) != layout(setup.expert_space):
        raise ValueError(f"env_factory must give the expert the same view, {setup.expert_space}, with expert_obs=")
    if adapter.num_envs != setup.num_envs:
        raise ValueError(f"env_factory must make {setup.num_envs} envs at once, as the wrapped env has")
    adapter.load_normalizer_state(setup.normalizers or {})
    for inner in labellers_in(adapter.env):
        inner.pause()
    return labeller
