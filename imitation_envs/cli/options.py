"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

SOURCES = "oracle (the env's own), module:name, file.py:name, a run's folder, a policy file, or an SB3 file"
_VIEWS = "keys of a Dict, as a,b; entries, as 0,2 or 0:5; or module:function"

Env = Annotated[str, Argument(metavar="ENV", help="A Gymnasium id, module:id or file.py:name. Ours need no namespace.")]
EnvSettings = Annotated[
    list[str] | None,
    Argument(metavar="KEY=VALUE", help="The env's arguments, such as obs_size=19,25. KEY=@FILE reads a file."),
]
LearnerObs = Annotated[str | None, Option(metavar="VIEW", help=f"What the learner sees: {_VIEWS}.")]
ExpertObs = Annotated[str | None, Option(metavar="VIEW", help="What the expert sees, likewise.")]
PolicyObs = Annotated[
    str | None, Option(metavar="VIEW", help=f"What the policy sees, if not what it saw in its run: {_VIEWS}.")
]

Expert = Annotated[str | None, Option(metavar="SOURCE", help=f"Who labels: {SOURCES}.")]
Policy = Annotated[str, Option(metavar="SOURCE", help=f"Who plays: {SOURCES}.")]
Skill = Annotated[float, Option(min=0, max=1, help="Below 1, the oracle has a systematic flaw.")]
Distil = Annotated[bool, Option("--distil", "--distill", help="Fit the expert model's probabilities, too.")]
Concurrency = Annotated[int | None, Option(min=1, help="For a slow expert function: how many calls run at once.")]
Retries = Annotated[int | None, Option(min=0, help="For an unreliable one: how often a failed call is made again.")]
VecNormalize = Annotated[Path | None, Option(help="An SB3 file's VecNormalize statistics. A pickle: it runs code.")]
Trust = Annotated[
    bool, Option("--trust", help="Let a file run code: an SB3 file's pickles, or the classes that a policy names.")
]

Learner = Annotated[
    str | None,
    Option(metavar="NAME", help="One that `list` names, as linear, torch, recurrent or ppo; or module:name."),
]
History = Annotated[int | None, Option(min=1, metavar="N", help="The learner sees the last N observations.")]
Rounds = Annotated[int | None, Option(min=0, help="Even rounds, this many. By default they start small and grow.")]
StepsPerRound = Annotated[int | None, Option(min=1, help="Even rounds, of this many steps.")]
TestEpisodes = Annotated[int | None, Option(min=0, help="To test the result on. By default 20, or every word.")]
Demonstrations = Annotated[
    list[str] | None,
    Option(metavar="SOURCE", help="Labels to start from: a run's folder, a file or a Minari id. Repeat it to join."),
]
Read = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="How to read those files: a keyword of Dataset.load.")
]

NumEnvs = Annotated[int, Option(min=1, max=65536, help="Envs that step as one batch.")]
Keys = Annotated[
    list[str] | None,
    Option("--key", metavar="KEY=ACTION", help="Bind a key, as in left=0, left+space=3 or none=1. Repeat it."),
]
Fps = Annotated[int | None, Option(min=1, max=1000, help="Steps a second. By default, a pace that suits the env.")]
Seed = Annotated[int, Option(min=0, max=2**31, help="Fixes every random choice.")]
RunFolder = Annotated[
    Path | None, Option(file_okay=False, help="The run's folder. By default one in runs/, named by the settings.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
