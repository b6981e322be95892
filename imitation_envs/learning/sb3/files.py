"""An SB3 actor without pickle: the policy's class and keywords build it again, and arrays fill it."""

from collections.abc import Callable
from typing import Any

from imitation_envs.common.lazy import require

require("stable_baselines3", "sb3")

import torch
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy

from imitation_envs.learning.network_files import build_normalizer, describe_normalizer
from imitation_envs.learning.sb3.actor import Actor, Inputs, TorchPolicy

# Critics are built but not saved, so a policy may have this many times the saved weights, and this many more.
_CRITIC_FACTOR, _CRITIC_WEIGHTS = 20, 50_000_000
_LEAST_WEIGHTS = 10_000  # that a tensor counts as, which bounds the number of layers too


def describe(policy: TorchPolicy) -> dict[str, Any]:
    kind, keywords = policy.recipe
    return {
        "class": kind,
        "keywords": {name: value for name, value in keywords.items() if not name.startswith("optimizer_")},
        "normalizer": describe_normalizer(policy.inputs.normalizer),
        "model_space": policy.inputs.model_space,
        "weights": {name: tensor.numpy(force=True) for name, tensor in policy.actor.state_dict().items()},
    }


def build(part: Callable[[str], Any], observation_space: Any, action_space: Any) -> TorchPolicy:
    kind, keywords, weights = part("class"), part("keywords"), part("weights")
    if not issubclass(kind, BasePolicy):
        raise ValueError(f"{kind.__name__} is no SB3 policy")
    allowance = _CRITIC_FACTOR * sum(array.size for array in weights.values()) + _CRITIC_WEIGHTS

    def spend(module: Any, name: str, parameter: Any) -> None:  # called before the parameter's memory is written to
        nonlocal allowance
        allowance -= max(parameter.numel(), _LEAST_WEIGHTS)
        if allowance < 0:
            raise ValueError("its keywords claim a far larger network than its weights fill")

    # Neither an optimizer nor good first weights are needed, and each can take seconds.
    quick: dict[str, Any] = {"optimizer_class": lambda *args, **kwargs: None}
    if issubclass(kind, ActorCriticPolicy) and kind.__module__ == ActorCriticPolicy.__module__:
        quick["ortho_init"] = False
    with torch.random.fork_rng([]), torch.nn.modules.module.register_module_parameter_registration_hook(spend):
        policy = kind(part("model_space"), action_space, lambda _: 0.0, **keywords | quick)
    actor = Actor(policy)
    actor.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    inputs = Inputs(
        observation_space, part("model_space"), policy.normalize_images, build_normalizer(part, observation_space)
    )
    return TorchPolicy(action_space, actor, inputs, (kind, keywords))
