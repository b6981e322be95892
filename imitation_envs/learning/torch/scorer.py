"""A torch module between an env's two spaces."""

import contextlib
import inspect
from collections.abc import Iterator

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor, nn

from imitation_envs.learning.torch.tensors import (
    Tensors,
    device_and_dtype,
    is_categorical,
    list_tensors,
    map_tensors,
)
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import join, leaves, split

_TRIAL_ROWS = 3
_OTHER_TRIAL_ROWS = 2  # the axis of a state that differs between the two trials is its batch axis


@contextlib.contextmanager
def in_eval_mode(module: nn.Module) -> Iterator[None]:
    """Afterwards each of its parts is in the mode that it had."""
    modes = {part: part.training for part in module.modules()}
    try:
        module.eval()
        yield
    finally:
        for part, training in modes.items():
            part.training = training


def takes_state(module: nn.Module) -> bool:
    """Whether a module is called as `module(obs, state)`, judging by its signature and its layers."""
    parameters = list(inspect.signature(module.forward).parameters.values())
    if len(parameters) < 2 or parameters[1].kind is not inspect.Parameter.POSITIONAL_OR_KEYWORD:
        return False
    has_recurrent_layer = any(isinstance(layer, nn.RNNBase | nn.RNNCellBase) for layer in module.modules())
    is_required = parameters[1].default is inspect.Parameter.empty
    return has_recurrent_layer or is_required or parameters[1].name in ("state", "hidden", "hx", "h", "memory")


class Scorer(nn.Module):
    """Gives a module observations in the form that it expects, and reads its output as scores for the actions.

    Here observations are a list with a tensor for each leaf of their space, and a state is a list of tensors with rows
    first that are zeros at an episode's start. The module is tried once, so that a misfit shows at once.
    """

    def __init__(self, module: nn.Module, observation_space: Space, action_space: Space, recurrent: bool) -> None:
        super().__init__()
        self.module = module
        self.observation_space = observation_space
        self.actions = Actions(action_space)
        self.recurrent = recurrent
        self.state_shapes: list[tuple[int, ...]] = []  # of one row
        self._dtype = device_and_dtype(module)[1]
        self._dtypes = [torch.int64 if is_categorical(leaf) else self._dtype for leaf in leaves(observation_space)]
        self._state_nesting: Tensors = None
        self._batch_axes: list[int] = []
        self._has_own_start = False  # whether the module's state of None is something else than zeros
        with torch.no_grad(), in_eval_mode(module):
            self._try_module()

    @property
    def device(self) -> torch.device:
        """Where the module's weights are."""
        return device_and_dtype(self.module)[0]

    @property
    def state_names(self) -> tuple[str, ...]:
        """A name for each tensor of the state, for an exported model."""
        count = len(self._batch_axes)
        if isinstance(self._state_nesting, dict) and len(self._state_nesting) == count:
            names = tuple(map(str, self._state_nesting))
        else:
            names = ("h", "c")[:count] if count <= 2 else tuple(f"h{number}" for number in range(count))
        return (*names, "started") if self._has_own_start else names

    def initial_state(self, rows: int) -> list[Tensor]:
        """The state at the start of this many episodes."""
        return [torch.zeros(rows, *shape, device=self.device) for shape in self.state_shapes]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        """One step: from the observations' tensors and then the state's, to the scores and then the new state's."""
        count = len(self._dtypes)
        observations, state = list(tensors[:count]), list(tensors[count:])
        if self.recurrent:
            observations = [part.unsqueeze(1) for part in observations]
        output, state = self.run(observations, state)
        return self.scores(output).float(), *state

    def run(self, observations: list[Tensor], state: list[Tensor]) -> tuple[Tensors, list[Tensor]]:
        """The module's own output, and the new state.

        A recurrent module takes (sequences, steps, ...), and its output comes with those two axes joined.
        """
        if not self.recurrent:
            return self.module(self._inputs(observations)), state
        inputs = self._inputs(observations)
        parts = (part.to(self._dtype).movedim(0, axis).contiguous() for part, axis in zip(state, self._batch_axes))
        output, new_state = self._advance(inputs, map_tensors(lambda _: next(parts), self._state_nesting))
        if self._has_own_start:
            started = state[-1] > 0
            first_output, first_state = self._advance(inputs, None)
            first_parts = iter(list_tensors(first_output))
            output = map_tensors(lambda part: _choose_rows(started, part, next(first_parts)), output)
            new_state = [_choose_rows(started, *pair) for pair in zip(new_state, first_state)]
            new_state.append(torch.ones_like(state[-1]))
        return map_tensors(lambda part: part.flatten(0, 1), output), new_state

    def scores(self, output: Tensors) -> Tensor:
        """A matrix that `Actions.from_scores` decodes, from one tensor or from tensors nested as the actions are."""
        if isinstance(output, Tensor):
            return output if output.ndim == 2 else output.reshape(output.shape[0], -1)
        if self.actions.nested:
            return torch.cat([self.scores(part) for part in split(self.actions.space, output)], 1)
        if isinstance(output, tuple | list):  # such as (logits, value)
            return self.scores(output[0])
        raise TypeError(f"in eval mode the module must return a tensor, not a {type(output).__name__}")

    def _inputs(self, observations: list[Tensor]) -> Tensors:
        return join(self.observation_space, [part.to(dtype) for part, dtype in zip(observations, self._dtypes)])

    def _advance(self, inputs: Tensors, state: Tensors) -> tuple[Tensors, list[Tensor]]:
        output, state = self.module(inputs, state)
        return output, [part.movedim(axis, 0).float() for part, axis in zip(list_tensors(state), self._batch_axes)]

    def _trial_observations(self, rows: int) -> list[Tensor]:
        """Valid observations near 0, as sequences of one step if the module is recurrent."""
        leading = (rows, 1) if self.recurrent else (rows,)
        parts = []
        for leaf in leaves(self.observation_space):
            blank = Actions(leaf).blank(1)[0]
            parts.append(torch.tensor(np.broadcast_to(blank, (*leading, *blank.shape)), device=self.device))
        return parts

    def _try_module(self) -> None:
        observations = self._trial_observations(_TRIAL_ROWS)
        try:
            if self.recurrent:
                self._learn_state_layout(observations)
            scores = self.scores(self.run(observations, self.initial_state(_TRIAL_ROWS))[0])
        except (RuntimeError, TypeError, ValueError, LookupError, AttributeError) as error:
            call = "module(obs, None) -> (output, state) on batch-first sequences" if self.recurrent else "module(obs)"
            raise ValueError(
                f"the module cannot be called as {call} for observations in {self.observation_space}, which come as "
                f"float tensors, or as int64 for a Discrete or MultiDiscrete: {error}"
            ) from error
        if scores.shape != (_TRIAL_ROWS, self.actions.score_width):
            raise ValueError(
                f"for {_TRIAL_ROWS} observations the module gives shape {tuple(scores.shape)}, but "
                f"{self.actions.space} needs {self.actions.score_width} numbers for each: a value for each entry of a "
                "Box, or a logit for each choice. What only your loss reads, return only while self.training"
            )

    def _learn_state_layout(self, observations: list[Tensor]) -> None:
        result = self.module(self._inputs(observations), None)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError("it does not return a pair")
        output, state = result
        _, other_state = self.module(self._inputs(self._trial_observations(_OTHER_TRIAL_ROWS)), None)
        self._state_nesting = map_tensors(lambda _: torch.empty(0), state)
        for part, other in zip(list_tensors(state), list_tensors(other_state)):
            axes = np.flatnonzero(np.not_equal(part.shape, other.shape))
            if len(axes) != 1:
                raise ValueError("its state has no batch axis; make recurrent layers with batch_first=True")
            self._batch_axes.append(int(axes[0]))
            self.state_shapes.append(tuple(part.movedim(int(axes[0]), 0).shape[1:]))
        from_zeros = self.module(self._inputs(observations), map_tensors(torch.zeros_like, state))
        pairs = zip(list_tensors((output, state)), list_tensors(from_zeros))
        self._has_own_start = not all(torch.allclose(first, second, atol=1e-6) for first, second in pairs)
        if self._has_own_start:
            self.state_shapes.append((1,))


def _choose_rows(flags: Tensor, if_set: Tensor, otherwise: Tensor) -> Tensor:
    return torch.where(flags.reshape(-1, *[1] * (if_set.ndim - 1)), if_set, otherwise)
