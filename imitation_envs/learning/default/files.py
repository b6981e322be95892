"""The default network for images in a file."""

from gymnasium import Space

from imitation_envs.learning.default.images import ImagePolicy
from imitation_envs.learning.network_files import check_layers
from imitation_envs.learning.policy_kinds import Part


def describe(policy: ImagePolicy) -> dict[str, object]:
    """What a file holds of the policy."""
    return {"backgrounds": policy.backgrounds, "filters": policy.filters, "layers": policy.layers}


def build(part: Part, observation_space: Space, action_space: Space) -> ImagePolicy:
    """Undo `describe`."""
    policy = ImagePolicy(observation_space, action_space, part("backgrounds"), part("filters"), part("layers"))
    width = len(policy.inputs.features.continuous) if policy.inputs.features else 0
    images = zip(policy.inputs.patches.values(), policy.backgrounds, policy.filters, strict=True)
    for patches, background, layer in images:
        if background.shape != (patches.count, patches.size):
            raise ValueError(f"its background does not fit the images in {observation_space}")
        outputs = len(layer[1])
        check_layers([layer], patches.size, outputs)
        width += patches.count * outputs
    check_layers(policy.layers, width, policy.actions.score_width)
    return policy
