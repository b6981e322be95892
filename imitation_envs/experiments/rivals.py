"""What the kart and the platformer share: DAgger and its rivals, trained on equal labels and tested alike."""

from pathlib import Path
from typing import Any

from imitation_envs import algorithms, evaluate
from imitation_envs.experiments.report import Records, curve, grouped, panels
from imitation_envs.experts import make_expert
from imitation_envs.wrappers import exponential

# Each method's algorithm, its own keywords, and how its curve is drawn.
METHODS: dict[str, tuple[Any, dict[str, Any], str, str]] = {
    "Cloning": (algorithms.behavior_cloning, {}, "C0", "-"),
    "SMILe, α = 0.1": (algorithms.smile, {"alpha": 0.1}, "C4", "-"),
    "SMILe, α = 0.4": (algorithms.smile, {"alpha": 0.4}, "C4", "--"),
    "SEARN, α = 0.1": (algorithms.searn, {"alpha": 0.1}, "C3", "--"),
    "SEARN, α = 0.4": (algorithms.searn, {"alpha": 0.4}, "C3", "-"),
    "SEARN, α = 1": (algorithms.searn, {"alpha": 1}, "C3", ":"),
    "Backplay": (algorithms.backplay, {}, "C1", "-"),
    "DAgger": (algorithms.dagger, {}, "C2", "-"),
    "DAgger, p = 0.5": (algorithms.dagger, {"beta": exponential(0.5)}, "C2", "--"),
    "DAgger, p = 0.9": (algorithms.dagger, {"beta": exponential(0.9)}, "C2", ":"),
}
MAIN = [method for method, (*_, line) in METHODS.items() if line == "-"]  # the others are the sweeps
_TEST_SEED = 2**31  # above the seeds of training and validation


def jobs_for(methods: Any, seeds: int, **settings: Any) -> list[dict[str, Any]]:
    return [{"method": method, "seed": seed, **settings} for seed in range(seeds) for method in methods]


def train_and_test(method: str, env: Any, learner: Any, test_episodes: int, **options: Any) -> Records:
    """The run's history. Its last record also has the metrics, on new episodes, of the policies and the expert."""
    algorithm, keywords, *_ = METHODS[method]
    run = algorithm(env, learner, **keywords, **options, progress=False)
    for name, policy in {"returned": run.policy, "last": run.last_policy, "expert": make_expert(env)}.items():
        result = evaluate(policy, env, episodes=test_episodes, seed=_TEST_SEED + options["seed"] * test_episodes)
        run.history[-1] |= {f"{name}_{metric}": value for metric, value in result.metrics.items()}
    return run.history


def last_rounds(records: Records) -> Records:
    return [record for record in records if record["round"] == record["rounds"] - 1]


def draw_curves(records: Records, y: str, label: str, limits: tuple[float, float | None], path: Path) -> None:
    """Three panels: each algorithm at its usual setting, the sweep of β, and the sweep of α."""
    shown = {
        "The five algorithms": MAIN,
        "DAgger's schedule": [method for method in METHODS if method.startswith("DAgger")],
        "The mixtures' α": [method for method in METHODS if "α" in method],
    }
    figure, row = panels(len(shown))
    for axes, (title, methods) in zip(row, shown.items()):
        for method, group in grouped(records, "method").items():
            if method in methods:
                curve(axes, group, "labels", y, method, color=METHODS[method][2], linestyle=METHODS[method][3])
        axes.set(xlabel="Expert labels", ylabel=label, title=title, ylim=limits)
        axes.locator_params("x", nbins=5)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.legend(fontsize=9)
    figure.savefig(path)
