"""DAgger in a few lines. Importing this package registers its environments with Gymnasium."""

import pkgutil

import gymnasium

# From a checkout's root this folder hides the installed one, which holds `wrappers` and `experts`.
__path__ = pkgutil.extend_path(__path__, __name__)

for _name, _game in {
    "KartRacing": "kart.game:Kart",
    "Platformer": "platformer.game:Platformer",
    "Handwriting": "handwriting.game:simulated",
    "HandwritingOCR": "handwriting.game:ocr",
    "Tightrope": "tightrope.game:Tightrope",
}.items():
    gymnasium.register(
        f"imitation_envs/{_name}-v0",
        entry_point="imitation_envs.envs.single:GameEnv",
        vector_entry_point="imitation_envs.envs.vector:GameVectorEnv",
        kwargs={"game": f"imitation_envs.envs.{_game}"},
    )
