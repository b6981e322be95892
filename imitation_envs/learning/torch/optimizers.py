"""One step of gradient descent: by our own Adam, or by the user's optimiser."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

type OptimizerLike = torch.optim.Optimizer | Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer]
"""An optimiser, or a function that makes one from the parameters."""

type Descent = Callable[[Tensor, Tensor, float], None]
"""Takes a step, given each row's loss, each row's weight, and the share of the full learning rate."""


def adam_descent(
    parameters: list[nn.Parameter], learning_rate: float, weight_decay: float, spared: list[nn.Parameter]
) -> Descent:
    """AdamW through torch's function, since on a small network its class takes a quarter of the time.

    The `spared` parameters do not decay.
    """
    tensors = [parameter.detach() for parameter in parameters]  # the same memory
    undecayed = [tensor for tensor, parameter in zip(tensors, parameters) if any(parameter is one for one in spared)]
    means = [torch.zeros_like(parameter) for parameter in parameters]
    squares = [torch.zeros_like(parameter) for parameter in parameters]
    counts = [torch.zeros((), device=parameter.device) for parameter in parameters]
    # The fused kernel walks through memory, so all its tensors must be laid out alike.
    can_fuse = all(parameter.is_contiguous() and parameter.is_floating_point() for parameter in parameters)

    def step(losses: Tensor, weights: Tensor, share: float) -> None:
        gradients = torch.autograd.grad(losses, parameters, weights, materialize_grads=True)
        for tensor in undecayed:
            tensor /= 1 - learning_rate * share * weight_decay  # which the decay undoes
        adamw(
            tensors,
            [gradient.to_dense().contiguous() for gradient in gradients],
            means,
            squares,
            [],
            counts,
            fused=can_fuse,
            amsgrad=False,
            beta1=0.9,
            beta2=0.99,
            lr=learning_rate * share,
            weight_decay=weight_decay,
            eps=1e-8,
            maximize=False,
        )

    return step


def user_descent(optimizer: torch.optim.Optimizer, parameters: list[nn.Parameter]) -> Descent:
    """The user's optimiser at its own rates. Its moments start afresh, so that a resumed run ends as a whole one."""
    optimizer.state.clear()

    def step(losses: Tensor, weights: Tensor, share: float) -> None:
        optimizer.zero_grad()
        losses.backward(weights, inputs=parameters)
        optimizer.step()

    return step


def parameters_moved_by(optimizer: torch.optim.Optimizer) -> list[nn.Parameter]:
    """Those that are not frozen and whose learning rate is not 0."""
    groups = [group for group in optimizer.param_groups if group.get("lr") != 0]
    return [parameter for group in groups for parameter in group["params"] if parameter.requires_grad]
