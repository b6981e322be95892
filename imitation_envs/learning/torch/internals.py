"""The one place that touches torch's private names."""

from torch import Tensor, nn


def count_writes(tensor: Tensor) -> int:
    """How often a tensor has been changed in place, other than through `.data`. 0 if torch no longer tells."""
    return getattr(tensor, "_version", 0)


def has_hooks(module: nn.Module) -> bool:
    """Whether hooks may change what a module computes or how it trains. True if torch no longer tells."""
    kinds = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks")
    on_module = [getattr(part, kind, True) for part in module.modules() for kind in kinds]
    on_weights = [getattr(parameter, "_backward_hooks", True) for parameter in module.parameters()]
    return any(on_module + on_weights)
