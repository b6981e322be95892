"""The exploration noise of an SB3 policy with Box actions, sized by the actions that are really used."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from imitation_envs.learning.sb3.actor import AnyModel
from imitation_envs.learning.torch.first_weights import untouched_layers

NOISE = 0.1  # a deviation, as a share of `action_scale`

_RECORD = "imitation_noise"  # an attribute of plain lists on the model, which SB3 saves and loads with it


def action_scale(actions: np.ndarray, space: spaces.Box) -> np.ndarray:
    """Half the range that each entry of some actions spans. For one that never moves, the smallest of the others'.

    Only if none moves is it taken from the bounds, and then it is 1 at most.
    """
    half_range = np.ptp(actions.reshape(len(actions), -1), axis=0) / 2
    moves = half_range > 1e-4 * half_range.max()
    if moves.any():
        return np.where(moves, half_range, half_range[moves].min())
    return np.clip((space.high.astype(float) - space.low).ravel() / 2, 1e-6, 1)


def in_actor_units(model: AnyModel, scale: np.ndarray) -> np.ndarray:
    """A distance between actions, as one between the actor's outputs, which may be squashed into [-1, 1]."""
    if not model.policy.squash_output:
        return scale
    return scale / np.maximum((model.action_space.high - model.action_space.low).ravel() / 2, 1e-12)


def label_scale(model: AnyModel) -> np.ndarray | None:
    """The `action_scale` of the labels that the model was cloned from, if it was."""
    record = getattr(model, _RECORD, None)
    return None if record is None else np.array(record["label_scale"])


def log_std_of(model: AnyModel) -> nn.Linear | nn.Parameter | None:
    """What holds a stochastic policy's noise: a layer, a value for each entry, or a matrix for gSDE."""
    return getattr(getattr(model.policy, "actor", model.policy), "log_std", None)


def is_noise_ours(model: AnyModel) -> bool:
    """Whether the noise is SB3's default or what we left, and not what the user froze, set, loaded or trained."""
    log_std = log_std_of(model)
    if log_std is None or "log_std_init" in model.policy_kwargs or is_frozen(log_std):
        return False
    if getattr(model, _RECORD, {}).get("fingerprint") == _fingerprint(log_std):
        return True
    if isinstance(log_std, nn.Linear):
        return bool(untouched_layers(log_std, list(log_std.parameters())))
    owner = getattr(model.policy, "actor", model.policy)
    return bool(log_std.eq(owner.log_std_init).all())


def is_frozen(part: nn.Module | Tensor) -> bool:
    """Whether the user has frozen any of it."""
    parameters = part.parameters() if isinstance(part, nn.Module) else [part]
    return not all(parameter.requires_grad for parameter in parameters)


@torch.no_grad()
def set_deviation(model: AnyModel, deviation: np.ndarray, hidden_size: float = 1) -> None:
    """Give each entry this deviation, in the actor's units.

    gSDE's noise is a sum over the last hidden layer, and `hidden_size` is the usual length of that layer's output.
    """
    log_std = log_std_of(model)
    logarithm = torch.tensor(np.log(deviation))
    if isinstance(log_std, nn.Linear):
        log_std.weight.zero_()
        log_std.bias.copy_(logarithm)
    elif log_std is not None and log_std.ndim == 1:
        log_std.copy_(logarithm)
    elif log_std is not None:
        each = logarithm if log_std.shape[1] == len(logarithm) else logarithm.min()
        log_std.copy_(each - np.log(max(hidden_size, 1)))


def fit_noise_to_labels(model: AnyModel, labels: np.ndarray) -> None:
    """Note the labels' scale on the model, and size its noise by that, unless the noise is the user's."""
    scale, log_std = action_scale(labels, model.action_space), log_std_of(model)
    record: dict[str, list[float]] = {"label_scale": scale.tolist()}
    if log_std is not None and is_noise_ours(model):
        hidden_size = 1.0
        if isinstance(log_std, Tensor) and log_std.ndim == 2:  # gSDE, for hidden units of about 0.5 each
            hidden_size = np.sqrt(len(log_std)) / 2
        set_deviation(model, NOISE * in_actor_units(model, scale), hidden_size)
        record["fingerprint"] = _fingerprint(log_std)
    setattr(model, _RECORD, record)


def _fingerprint(log_std: nn.Linear | Tensor) -> list[float]:
    values = log_std.bias if isinstance(log_std, nn.Linear) else log_std
    return values.detach().flatten()[:8].tolist()
