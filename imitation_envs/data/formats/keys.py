"""Robot datasets name their observations in their own way. This finds an env's among them."""

from gymnasium import Space, spaces

from imitation_envs.data.recordings import arrays_in
from imitation_envs.spaces.types import Batch

_LEROBOT_NAMES = {"agent_pos": "state", "pixels": "image"}  # what it records its envs' keys as


def match_keys(space: Space, batch: Batch) -> Batch:
    """The batch under the space's keys, as far as there is no doubt which array is which."""
    if not isinstance(batch, dict):
        return batch
    if not isinstance(space, spaces.Dict):
        is_picture = len(space.shape or ()) > 1
        alike = [array for array in arrays_in(batch) if (array.ndim > 2) == is_picture]
        return alike[0] if len(alike) == 1 else batch  # the only vector beside some cameras, or the other way round
    matched = dict(batch)
    for key in space.keys() - batch.keys():
        endings = (f".{key}", f".{_LEROBOT_NAMES.get(key, key)}")  # `top` is `observation.images.top`
        found = [array for name, array in batch.items() if str(name).endswith(endings)]
        if isinstance(space[key], spaces.Dict):
            matched[key] = match_keys(space[key], batch)
        elif len(found) == 1:
            matched[key] = found[0]
    return matched
