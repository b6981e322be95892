"""Limiting how fast RL can change an SB3 actor, whatever its loss and its learning rate."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from imitation_envs.learning.sb3_actor import Actor

_FOLLOW = 0.005  # the share of its way to the actor that the anchor goes in each update
_K = 1.0


@contextlib.contextmanager
def tethered(policy: Any, actor: Actor, slack: torch.Tensor, centred: bool) -> Iterator[None]:
    """Pull the actor's outputs towards those of an anchor, a copy that slowly follows it.

    The pull is added to the gradient of the model's own loss, and at a distance of `slack` it is as strong. So a
    lasting gradient moves the actor, and a passing error of the critic does not. With `centred`, what all outputs
    have in common is left free: in DQN that is the state's value.
    """
    last = actor.linears[-1]
    trunk = nn.Sequential(actor.extractor, *actor.head[: list(actor.head).index(last)])
    log_std = getattr(getattr(policy, "actor", None), "log_std", None)
    heads = [last, log_std] if isinstance(log_std, nn.Linear) else [last]
    live = nn.ModuleList([trunk, *heads])
    anchor = copy.deepcopy(live).eval().requires_grad_(False)
    hidden = [torch.empty(0)]

    def look(extractor: nn.Module, inputs: Any, features: torch.Tensor) -> None:
        if torch.is_grad_enabled():
            with torch.no_grad():
                for ours, theirs in zip(anchor.parameters(), live.parameters()):
                    ours.lerp_(theirs, _FOLLOW)
                hidden[0] = anchor[0](*inputs)

    def pull(head: nn.Module, inputs: Any, outputs: torch.Tensor) -> None:
        if outputs.requires_grad:
            apart = outputs.detach() - anchor[1 + heads.index(head)](hidden[0])
            apart = (apart - apart.mean(1, keepdim=True) if centred else apart) / (slack * _K)
            outputs.register_hook(lambda gradient: gradient + apart * gradient.square().mean().sqrt())

    with contextlib.ExitStack() as hooks:
        hooks.enter_context(actor.extractor.register_forward_hook(look))
        for head in heads:
            hooks.enter_context(head.register_forward_hook(pull))
        if hasattr(policy, "mlp_extractor") and policy.share_features_extractor:  # keep the value loss out of them
            critic = policy.mlp_extractor.value_net
            hooks.enter_context(critic.register_forward_pre_hook(lambda module, inputs: inputs[0].detach()))
        yield
