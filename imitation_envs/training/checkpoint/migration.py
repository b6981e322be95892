"""The state in a format-1 part, in today's form. The part itself is never changed."""

import json
import math
from typing import Any

from imitation_envs.data.parts import Part
from imitation_envs.storage.archive import section


def upgrade_state(part: Part) -> dict[str, Any]:
    """What `StateCodec.encode` would have made of the run's state. Its arrays are those of the part."""
    content = part.content
    old = json.loads(content["state"])
    policy, best, *waiting = (reference and {"$policy": reference} for reference in content["policies"])
    totals, *counts = content["tallies"]
    new_keys = {"held_out_loss": math.nan, "expert_return": math.nan}
    return {
        "progress": old["loop"] | {"entropy": old["entropy"], "collecting": content["collecting"]},
        "totals": totals,
        "policy": policy,
        "history": [record | new_keys for record in old["history"]],
        "labeller": old["labeller"],
        "validation": old["validation"] | {"best": best, "waiting": waiting, "is_settled": True},
        "collector": {
            "counts": counts,
            "first_env_indices": content["first_lanes"],
            "positions": [_references(f"position{index}.", part) for index in range(len(counts))],
            "owed": [],
        },
        "normalizers": {},
        "journal": _references("journal.", part),
    }


def _references(prefix: str, part: Part) -> dict[str, dict[str, str]]:
    return {name: {"$array": prefix + name} for name in section(prefix, part.arrays)}
