"""DAgger in a few lines. Importing this package registers its environments with Gymnasium.

    from imitation_envs.wrappers import DAggerWrapper

    run = DAggerWrapper(env, expert).learn()
    print(imitation_envs.evaluate(run.policy, env))

`wrappers` label an env's states, `experts` describe who labels them, `learning` holds the learners, `algorithms` has
DAgger's rivals, and `theory` the paper's bounds.
"""

import pkgutil
from typing import TYPE_CHECKING

import gymnasium

from imitation_envs.common.lazy import lazy_names

if TYPE_CHECKING:
    from imitation_envs import algorithms as algorithms
    from imitation_envs import experts as experts
    from imitation_envs import learning as learning
    from imitation_envs import theory as theory
    from imitation_envs import wrappers as wrappers
    from imitation_envs.comparison.compare import compare as compare
    from imitation_envs.comparison.result import Comparison as Comparison
    from imitation_envs.data.dataset import Dataset as Dataset
    from imitation_envs.envs.sb3 import make_vec_env as make_vec_env
    from imitation_envs.evaluation import evaluate as evaluate
    from imitation_envs.learning.policy import Policy as Policy
    from imitation_envs.learning.policy_files import load_policy as load_policy
    from imitation_envs.learning.run import Run as Run

__version__ = "0.2.0"

__getattr__, __all__ = lazy_names(
    __name__,
    {
        "Comparison": "comparison.result",
        "Dataset": "data.dataset",
        "Policy": "learning.policy",
        "Run": "learning.run",
        "compare": "comparison.compare",
        "evaluate": "evaluation",
        "load_policy": "learning.policy_files",
        "make_vec_env": "envs.sb3",
    },
    submodules=["algorithms", "experts", "learning", "theory", "wrappers"],
)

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
