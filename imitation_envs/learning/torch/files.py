"""A torch module in a file: our own networks as their weights, and a user's as its layers and attributes."""

from imitation_envs.common.lazy import require

require("torch", "torch")

import torch
from gymnasium import Space
from torch import nn

from imitation_envs.learning.policy import Policy
from imitation_envs.learning.policy_kinds import Part
from imitation_envs.learning.torch.lstm_policy import LstmPolicy
from imitation_envs.learning.torch.networks import DefaultNetwork, FeedForwardNetwork, LstmNetwork
from imitation_envs.learning.torch.policy import ModulePolicy, RecurrentModulePolicy, TorchBackedPolicy
from imitation_envs.learning.torch.scorer import Scorer


def describe(policy: TorchBackedPolicy) -> dict[str, object]:
    """What a file holds of the policy."""
    module, recurrent = policy.module, policy.scorer.recurrent
    if not isinstance(module, DefaultNetwork):
        return {"recurrent": recurrent, "sizes": None, "module": module}
    sizes = [module.width, module.lstm.hidden_size] if isinstance(module, LstmNetwork) else [module.width]
    weights = {name: tensor.numpy(force=True) for name, tensor in module.state_dict().items()}
    return {"recurrent": recurrent, "sizes": sizes, "weights": weights}


def build(part: Part, observation_space: Space, action_space: Space) -> Policy:
    """Undo `describe`. The module is on the CPU."""
    recurrent = bool(part("recurrent"))
    if part("sizes") is None:
        module = part("module")
        if not isinstance(module, nn.Module):
            raise ValueError(f"it holds a {type(module).__name__} in place of a torch module")
    else:
        with torch.device("meta"):  # which takes no memory, whatever size the file claims
            module = (LstmNetwork if recurrent else FeedForwardNetwork)(observation_space, action_space, *part("sizes"))
        module.load_state_dict({name: torch.tensor(array) for name, array in part("weights").items()}, assign=True)
    return torch_backed_policy(Scorer(module, observation_space, action_space, recurrent))


def torch_backed_policy(scorer: Scorer) -> TorchBackedPolicy:
    """The kind of policy that suits the scorer's module."""
    if isinstance(scorer.module, LstmNetwork) and not scorer.module.cnns:
        return LstmPolicy(scorer)
    return RecurrentModulePolicy(scorer) if scorer.recurrent else ModulePolicy(scorer)
