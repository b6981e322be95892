"""Each kind of policy in a graph, from the leaves of its observations to its scores."""

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from imitation_envs.common.lazy import require
from imitation_envs.learning.composites import StepwisePolicy
from imitation_envs.learning.export.graph import Value
from imitation_envs.learning.export.spaces import features, input_names, normalized
from imitation_envs.learning.export.stages import STAGES, dense, formula
from imitation_envs.learning.network import NetworkPolicy
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.policy_kinds import OWN, kind_of
from imitation_envs.learning.sklearn.formulas import stage_names
from imitation_envs.spaces.nested import leaves

if TYPE_CHECKING:
    from imitation_envs.learning.default.images import ImagePolicy, Patches
    from imitation_envs.learning.history import HistoryPolicy
    from imitation_envs.learning.sklearn.policy import EstimatorPolicy
    from imitation_envs.learning.torch.policy import TorchBackedPolicy


def scores_of(policy: Policy, parts: list[Value]) -> Value:
    """The policy's scores. Any memory that it has becomes the graph's.

    Raises:
        NotImplementedError: naming what cannot be exported.
    """
    kind = kind_of(policy)
    if kind in _KINDS:
        return _KINDS[kind](policy, parts)
    if kind != OWN and hasattr(policy, "as_module"):
        return _torch(policy, parts)  # type: ignore[arg-type]
    if kind == "mixture":
        raise NotImplementedError("a mixture draws one of its `members` at random in each step: export one of those")
    raise NotImplementedError(f"a {type(policy).__name__} acts by Python code of its own")


def _network(policy: NetworkPolicy, parts: list[Value]) -> Value:
    outputs = dense(features(policy.observation_space, normalized(policy.normalizer, parts)), policy.layers)
    if not policy.squashed:
        return outputs
    low, high = policy.actions.low, policy.actions.high
    return (outputs + 1) * 0.5 * (high - low) + low


def _images(policy: ImagePolicy, parts: list[Value]) -> Value:
    columns = []
    for (place, patches), background, layer in zip(policy.inputs.patches.items(), policy.backgrounds, policy.filters):
        filtered = dense(_patches(parts[place], patches) - background, [layer])
        columns.append(filtered.reshape(patches.count * len(layer[1])))
    if policy.inputs.others:
        all_leaves = leaves(policy.observation_space)
        others = spaces.Tuple([all_leaves[place] for place in policy.inputs.others])
        columns.append(features(others, [parts[place] for place in policy.inputs.others]))
    return dense(parts[0].graph.concatenate(columns), policy.layers)


def _patches(images: Value, patches: Patches) -> Value:
    """A row of `patches.size` numbers for each patch of each image."""
    before, _, _, after = patches.shape
    (down, across), (block_height, block_width), side = patches.grid, patches.block, patches.side
    images = images.astype(np.float32).reshape(*patches.shape)
    images = images.apply("Pad", [0, 0, 0, 0, 0, 0, 0, *patches.padding, 0])
    blocks = images.reshape(before, down * side, block_height, across * side, block_width, after)
    shrunken = blocks.sum(3, 5).reshape(before, down, side, across, side * after)
    return shrunken.apply("Transpose", perm=[0, 2, 4, 1, 3, 5]).reshape(patches.count, patches.size)


def _estimators(policy: EstimatorPolicy, parts: list[Value]) -> Value:
    if policy.score_formula is None:
        raise NotImplementedError(policy.why_no_formula())
    if not stage_names(policy.score_formula) <= set(STAGES):
        raise NotImplementedError(f"there is no ONNX form of {policy.models[0]!r}")
    return formula(features(policy.observation_space, parts), policy.score_formula)


def _torch(policy: TorchBackedPolicy, parts: list[Value]) -> Value:
    require("onnxscript", "onnx")
    from imitation_envs.learning.export.modules import module_scores

    return module_scores(policy, normalized(policy.normalizer, parts))


def _history(policy: HistoryPolicy, parts: list[Value]) -> Value:
    graph, stacker, space = parts[0].graph, policy.stacker, policy.observation_space
    begun = graph.recall("begun", np.float32, ())
    graph.remember(begun, begun * 0 + 1)
    stacked = []
    each_leaf = zip(input_names(space), leaves(space), parts, stacker.axes, stacker.with_changes)
    for name, leaf, newest, axis, with_changes in each_leaf:
        window = graph.recall(f"past_{name}", leaf.dtype, (stacker.steps, *leaf.shape))
        earlier = [window.take(step) for step in range(1, stacker.steps)]  # zeros, until they are filled
        if not stacker.zero_padding:
            has_past = begun.reshape(*np.ones(len(leaf.shape), int)) > 0
            earlier = [graph.where(has_past, frame, newest) for frame in earlier]
        frames = [*earlier, newest]
        graph.remember(window, _joined(frames, leaf.shape, None))
        if with_changes:
            frames += [later - earlier for earlier, later in itertools.pairwise(frames)]
        stacked.append(_joined(frames, leaf.shape, axis))
    return scores_of(policy.inner, stacked)


def _joined(frames: list[Value], shape: tuple[int, ...], axis: int | None) -> Value:
    """The frames along one of their axes, or along a new first one."""
    graph = frames[0].graph
    if axis is None:
        return graph.concatenate([frame.reshape(1, *shape) for frame in frames])
    return graph.concatenate(frames, axis + 1)


def _stepwise(policy: StepwisePolicy, parts: list[Value]) -> Value:
    graph = parts[0].graph
    step = graph.recall("step", np.float32, (1,))
    graph.remember(step, step + 1)
    scores = scores_of(policy.members[0], parts)
    for number, member in enumerate(policy.members[1:], start=1):
        scores = graph.where(step > number * policy.block - 1, scores_of(member, parts), scores)
    return scores


_KINDS: dict[str, Callable[[Any, list[Value]], Value]] = {
    "network": _network,
    "image": _images,
    "estimators": _estimators,
    "history": _history,
    "stepwise": _stepwise,
}
