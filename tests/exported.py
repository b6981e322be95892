"""Playing an exported policy with onnxruntime alone, as a robot would."""

import numpy as np
import pytest

from imitation_envs.spaces.nested import paths, split

pytest.importorskip("onnx", reason="needs the onnx extra")
onnxruntime = pytest.importorskip("onnxruntime", reason="needs the onnx extra, and has no build for Python 3.15")


class Exported:
    """It knows only the file: the memory is each `NAME_in`, which begins as zeros and follows `NAME_out`."""

    def __init__(self, path, rows):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options)
        self.inputs = [one.name for one in self.session.get_inputs()]
        self.outputs = [one.name for one in self.session.get_outputs()]
        self.memory = {}
        for one in self.session.get_inputs():
            if one.name.endswith("_in"):
                dtype = one.type.removeprefix("tensor(").removesuffix(")")
                self.memory[one.name] = np.zeros((rows, *one.shape[1:]), "float32" if dtype == "float" else dtype)

    def step(self, **inputs):
        """The outputs that are no memory, by name."""
        outputs = dict(zip(self.outputs, self.session.run(None, inputs | self.memory)))
        self.memory = {name: outputs.pop(name.removesuffix("_in") + "_out") for name in self.memory}
        return outputs


def named(prefix, space, batch):
    """A batch's arrays under the names that the docs give them."""
    names = [".".join([*prefix, *map(str, path)]) or "obs" for path in paths(space)]
    return dict(zip(names, split(space, batch)))


def assert_plays_alike(policy, path, episode, sizes=(1, 7)):
    """`episode(rows)` gives a batch of observations for each step. Returns the last player."""
    for rows in sizes:
        exported, state, seen = Exported(path, rows), None, []
        for observations in episode(rows):
            actions, state = policy.predict(observations, state)
            prefix = ["obs"] if isinstance(observations, tuple) else []
            found = exported.step(**named(prefix, policy.observation_space, observations))
            expected = named(["actions"], policy.action_space, actions)
            assert list(found) == list(expected)
            for name, array in expected.items():
                np.testing.assert_allclose(found[name], array, rtol=0, atol=1e-4, strict=True)
            seen.append(policy.actions.to_values(actions))
    assert len(np.unique(np.concatenate(seen), axis=0)) > 1  # or the comparison would show little
    return exported
