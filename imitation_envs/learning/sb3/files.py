"""An SB3 actor without pickle: the policy's class and keywords build it again, and arrays fill it."""

from imitation_envs.common.lazy import require

require("stable_baselines3", "sb3")

import torch
from gymnasium import Space
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from torch import nn

from imitation_envs.learning.network_files import build_normalizer, describe_normalizer
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.policy_kinds import Part
from imitation_envs.learning.sb3.policy import ActorModule, Recipe, actor_module_of, actor_policy, actor_scorer
from imitation_envs.learning.torch.policy import TorchBackedPolicy

# Critics are built but not saved, so a policy may have this many times the saved weights, and this many more.
_CRITIC_FACTOR, _CRITIC_WEIGHTS = 20, 50_000_000
_LEAST_WEIGHTS = 10_000  # that a tensor counts as, which bounds the number of layers too


def describe(policy: TorchBackedPolicy) -> dict[str, object]:
    """What a file holds of the policy."""
    module = actor_module_of(policy.scorer)
    policy_class, keywords = module.recipe
    return {
        "class": policy_class,
        "keywords": {name: value for name, value in keywords.items() if not name.startswith("optimizer_")},
        "model_space": module.model_space,
        "weights": {name: tensor.numpy(force=True) for name, tensor in module.actor.state_dict().items()},
        "normalizer": describe_normalizer(policy.normalizer),
    }


def build(part: Part, observation_space: Space, action_space: Space) -> Policy:
    """Undo `describe`. The actor is on the CPU."""
    policy_class, keywords, weights = part("class"), part("keywords"), part("weights")
    if not issubclass(policy_class, BasePolicy):
        raise ValueError(f"{policy_class.__name__} is no SB3 policy")
    allowance = _CRITIC_FACTOR * sum(array.size for array in weights.values()) + _CRITIC_WEIGHTS

    def spend(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        """Called before the parameter's memory is written to."""
        nonlocal allowance
        allowance -= max(parameter.numel(), _LEAST_WEIGHTS)
        if allowance < 0:
            raise ValueError("its keywords claim a far larger network than its weights fill")

    # Neither an optimiser nor good first weights are needed, and each can take seconds.
    quick: dict[str, object] = {"optimizer_class": lambda *args, **kwargs: None}
    if policy_class.__module__ == ActorCriticPolicy.__module__ and issubclass(policy_class, ActorCriticPolicy):
        quick["ortho_init"] = False
    with torch.random.fork_rng([]), nn.modules.module.register_module_parameter_registration_hook(spend):
        policy = policy_class(part("model_space"), action_space, lambda _: 0.0, **keywords | quick).cpu()
    module = ActorModule(policy, Recipe(policy_class, keywords), observation_space)
    module.actor.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    scorer = actor_scorer(module, action_space)
    return actor_policy(scorer, build_normalizer(part, observation_space))
