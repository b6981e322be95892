"""An ONNX graph that is written as NumPy code is, with NumPy's rules for dtypes."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 18, 8  # those of rsl_rl's and Isaac Lab's files, which old runtimes load too
_WHERE_DTYPES = ("float32", "float64", "int32", "int64", "uint8")  # that onnxruntime can choose among

type Operand = Value | ArrayLike


@dataclass(frozen=True)
class Value:
    """An array that the graph computes. Its first axis is the batch, whose size is left open."""

    graph: Graph
    name: str
    dtype: np.dtype

    def __add__(self, other: Operand) -> Value:
        return self.graph.combine("Add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return self.graph.combine("Sub", self, other)

    def __mul__(self, other: Operand) -> Value:
        return self.graph.combine("Mul", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return self.graph.combine("Div", self, other)

    def __matmul__(self, other: Operand) -> Value:
        return self.graph.combine("MatMul", self, other)

    def __gt__(self, other: Operand) -> Value:
        return self.graph.combine("Greater", self, other, dtype=bool)

    def __and__(self, other: Value) -> Value:
        return self.apply("And", other)

    def __or__(self, other: Value) -> Value:
        return self.apply("Or", other)

    def __invert__(self) -> Value:
        return self.apply("Not")

    def equals(self, other: Operand) -> Value:
        """As `==` on arrays."""
        return self.graph.combine("Equal", self, other, dtype=bool)

    def apply(self, operator: str, *others: Operand, dtype: DTypeLike | None = None, **attributes: Any) -> Value:
        """An ONNX operator on this value and any others. The result has this one's dtype, unless another is named."""
        return self.graph.node(operator, [self, *others], self.dtype if dtype is None else dtype, **attributes)

    def astype(self, dtype: DTypeLike) -> Value:
        """The value in another dtype."""
        return self if self.dtype == dtype else self.apply("Cast", dtype=dtype, to=_element_type(dtype))

    def reshape(self, *shape: int) -> Value:
        """The value with this shape after its first axis."""
        return self.apply("Reshape", [-1, *shape])

    def slice(self, start: int, stop: int, axis: int = 1) -> Value:
        """A run of entries along one axis."""
        return self.apply("Slice", [start], [stop], [axis])

    def take(self, index: ArrayLike, axis: int = 1) -> Value:
        """Some entries along one axis."""
        return self.apply("Gather", index, axis=axis)

    def clip(self, low: ArrayLike, high: ArrayLike) -> Value:
        """The value between bounds that may differ from entry to entry."""
        return self.apply("Max", np.asarray(low, self.dtype)).apply("Min", np.asarray(high, self.dtype))

    def sum(self, *axes: int, keepdims: bool = False) -> Value:
        """The sum over these axes."""
        return self.apply("ReduceSum", axes, keepdims=keepdims)

    def argmax(self) -> Value:
        """The first best column of each row, as a matrix of one column."""
        return self.apply("ArgMax", dtype=np.int64, axis=1, keepdims=True)

    def is_nan(self) -> Value:
        """Where the value is NaN."""
        return self.apply("IsNaN", dtype=bool)


class Graph:
    """Collects inputs, operators and outputs, and makes a model of them."""

    def __init__(self) -> None:
        self.memories: dict[str, np.ndarray] = {}  # a row of zeros for each pair of NAME_in and NAME_out, by NAME
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._names = (f"/{number}" for number in itertools.count())

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> Value:
        """A new input, with a row of this shape for each observation."""
        self._inputs.append(_declaration(name, dtype, shape))
        return Value(self, name, np.dtype(dtype))

    def output(self, name: str, value: Value, shape: Sequence[int]) -> None:
        """Make the value an output, with rows of this shape."""
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(_declaration(name, value.dtype, shape))

    def recall(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> Value:
        """A new memory's input. If the name is taken, a number is added to it."""
        numbered = (f"{name}{number}" for number in itertools.count(2))
        free = next(one for one in itertools.chain([name], numbered) if one not in self.memories)
        self.memories[free] = np.zeros((1, *shape), dtype)
        return self.input(f"{free}_in", dtype, shape)

    def remember(self, recalled: Value, value: Value) -> None:
        """Give out what this memory is to hold in the next step."""
        name = recalled.name.removesuffix("_in")
        self.output(f"{name}_out", value.astype(recalled.dtype), self.memories[name].shape[1:])

    def constant(self, array: Operand) -> Value:
        """An array that is stored in the file. A `Value` stays as it is."""
        if isinstance(array, Value):
            return array
        array, name = np.asarray(array), next(self._names)
        self._constants.append(numpy_helper.from_array(array, name))
        return Value(self, name, array.dtype)

    def node(self, operator: str, inputs: Sequence[Operand], dtype: DTypeLike, **attributes: Any) -> Value:
        """The result of one ONNX operator."""
        names, result = [self.constant(one).name for one in inputs], next(self._names)
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return Value(self, result, np.dtype(dtype))

    def combine(self, operator: str, *operands: Operand, dtype: DTypeLike | None = None, **attributes: Any) -> Value:
        """An operator on operands that are first brought to one dtype."""
        promoted = self._promote(operands)
        return self.node(operator, promoted, promoted[0].dtype if dtype is None else dtype, **attributes)

    def concatenate(self, values: Sequence[Value], axis: int = 1) -> Value:
        """As `np.concatenate`, but along the columns by default."""
        return values[0] if len(values) == 1 else self.combine("Concat", *values, axis=axis)

    def where(self, condition: Value, chosen: Operand, otherwise: Operand) -> Value:
        """As `np.where`."""
        both = self._promote([chosen, otherwise])
        dtype = both[0].dtype
        supported = dtype if dtype.name in _WHERE_DTYPES else np.promote_types(dtype, np.float32)
        return self.node("Where", [condition, *(one.astype(supported) for one in both)], supported).astype(dtype)

    def _promote(self, operands: Sequence[Any]) -> list[Value]:
        dtype = np.result_type(*(getattr(one, "dtype", one) for one in operands))
        return [
            one.astype(dtype) if isinstance(one, Value) else self.constant(np.asarray(one, dtype)) for one in operands
        ]

    def embed(self, model: onnx.ModelProto, inputs: Sequence[Value]) -> list[Value]:
        """The outputs of another model for these inputs."""
        inner = onnx.compose.add_prefix_graph(model.graph, next(self._names) + "/")
        for value, declared in zip(inputs, inner.input, strict=True):
            self._nodes.append(helper.make_node("Identity", [value.name], [declared.name]))
        for node in inner.node:
            node.ClearField("metadata_props")  # which holds paths of the machine that exported it
        self._nodes += inner.node
        self._constants += inner.initializer
        dtypes = [helper.tensor_dtype_to_np_dtype(one.type.tensor_type.elem_type) for one in inner.output]
        return [Value(self, declared.name, dtype) for declared, dtype in zip(inner.output, dtypes)]

    def size(self) -> int:
        """The bytes of its stored arrays."""
        return sum(constant.ByteSize() for constant in self._constants)

    def to_model(self, description: str) -> onnx.ModelProto:
        """The model. Its outputs are the actions, and then the memories in the order of their inputs."""
        order = {f"{name}_out": place for place, name in enumerate(self.memories)}
        outputs = sorted(self._outputs, key=lambda declared: order.get(declared.name, -1))
        graph = helper.make_graph(self._nodes, "policy", self._inputs, outputs, self._constants)
        versions = {"opset_imports": [helper.make_opsetid("", OPSET)], "ir_version": IR_VERSION}
        return helper.make_model(graph, producer_name="imitation-envs", doc_string=description, **versions)


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _declaration(name: str, dtype: DTypeLike, shape: Sequence[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(dtype), ["batch", *map(int, shape)])
