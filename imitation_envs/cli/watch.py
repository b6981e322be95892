"""`imitation-envs watch`."""

import contextlib
import math
import os
from pathlib import Path
from typing import Annotated

from typer import Option

from imitation_envs.cli import options, video
from imitation_envs.cli.actors import ActorChoice, has_oracle
from imitation_envs.cli.environments import EnvChoice
from imitation_envs.cli.filming import Enough, Filmed, frame_rate
from imitation_envs.cli.output import add_scores, reporting, tell
from imitation_envs.evaluation import evaluate
from imitation_envs.experts import make_expert


def watch(
    env_id: options.Env,
    settings: options.EnvSettings = None,
    policy: options.Policy = "oracle",
    out: Annotated[Path | None, Option(help="Write this .gif or .mp4, with no window.")] = None,
    episodes: Annotated[int, Option(min=1, help="How many to show.")] = 1,
    seconds: Annotated[float | None, Option(min=0.1, help="Stop after this long on screen.")] = None,
    fps: options.Fps = None,
    width: Annotated[int | None, Option(min=16, max=4096, help="Of the file, in pixels.")] = None,
    seed: options.Seed = 0,
    skill: options.Skill = 1.0,
    vec_normalize: options.VecNormalize = None,
    trust: options.Trust = False,
    as_json: options.Json = False,
) -> None:
    """Show a policy or an expert at play: a window, GIF or MP4."""
    from imitation_envs.envs import window

    choice = EnvChoice.parse(env_id, settings)
    with reporting(as_json) as result, choice.make_visible() as env, contextlib.ExitStack() as stack:
        rate = fps or frame_rate(env)
        actor = ActorChoice(policy, skill, vec_normalize, trust).load(env)
        wanted = math.ceil(seconds * rate) if seconds else math.inf
        result.data = {"env": choice.id, "policy": policy, "file": out}
        if out:
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # Gymnasium's own envs start SDL even to draw an array
            frames = min(wanted, video.most_steps(out, rate))
            show = stack.enter_context(video.recording(out, rate, width))
            result.lines.append(f"Wrote {out}")
        else:
            window.require_screen("write a file with --out FILE.gif")
            stack.callback(window.close)
            frames, show = wanted, lambda frame: window.show(window.from_array(frame), rate)
        compares = policy != "oracle" and has_oracle(env) and hasattr(env.unwrapped, "annotate")
        filmed = Filmed(env, show, frames, rate, make_expert(env) if compares else None)
        try:
            add_scores(result, f"{policy} on {choice.name}", evaluate(actor, filmed, episodes=episodes, seed=seed))
        except Enough, window.WindowClosed:
            if frames < wanted:
                tell(f"The GIF was cut at its limit, {frames / rate:.0f} seconds; an MP4 has none")
