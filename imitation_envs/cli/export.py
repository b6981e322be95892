"""`imitation-envs export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from imitation_envs.cli import options, sb3_files
from imitation_envs.cli.actors import ActorChoice
from imitation_envs.cli.folders import remembered
from imitation_envs.cli.normalizers import statistics_file
from imitation_envs.cli.output import reporting, table_of
from imitation_envs.common.lazy import require
from imitation_envs.learning.policy import Policy

if TYPE_CHECKING:
    import onnx


def export(
    policy: Annotated[
        str, Argument(metavar="POLICY", help="A run's folder, a policy file, an SB3 file, or module:name.")
    ],
    out: Annotated[Path | None, Option(dir_okay=False, help="By default, a .onnx file beside the policy.")] = None,
    masked: Annotated[bool, Option("--masked", help="Add an input for the action mask.")] = False,
    vec_normalize: options.VecNormalize = None,
    trust: options.Trust = False,
    as_json: options.Json = False,
) -> None:
    """Write a policy as one ONNX file, which runs without Python."""
    require("onnx", "onnx")
    import onnx

    source = Path(policy)
    if out is None:
        folder = source if source.is_dir() else Path()
        out = source.with_suffix(".onnx") if source.is_file() else folder / "policy.onnx"
    if source.is_file() and out.exists() and out.samefile(source):
        raise ValueError(f"{out} is the policy's own file: choose another --out")
    with reporting(as_json) as result:
        found = ActorChoice(policy, vec_normalize=vec_normalize, trust=trust).load(None)
        if sb3_files.is_loaded_model(found):
            found = sb3_files.policy_of(found, found.observation_space, found.action_space)
        if not isinstance(found, Policy):
            raise ValueError(f"{policy} is a {type(found).__name__}, and no Policy: train one on it, with --expert")
        found.export(out, masked=masked)
        graph = onnx.load(out, format="protobuf").graph
        result.data = {"file": out, "inputs": list(map(_port, graph.input)), "outputs": list(map(_port, graph.output))}
        result.tables = [table_of(side.capitalize(), result.data[side]) for side in ("inputs", "outputs")]
        result.lines = [f"Wrote {out}"]
        if view := remembered(source, "--learner-obs"):
            result.lines.append(f"It takes what the learner saw: --learner-obs {view}")
        if file := statistics_file(source):
            result.lines.append(f"It takes what the env's NormalizeObservation gives, whose statistics are in {file}")


def _port(port: onnx.ValueInfoProto) -> dict[str, object]:
    """An input or output of the graph. A size that is free goes by its name."""
    import onnx

    tensor = port.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    return {"name": port.name, "dtype": dtype, "shape": [size.dim_param or size.dim_value for size in tensor.shape.dim]}
