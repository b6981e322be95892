"""What the kart and the platformer share: DAgger and its rivals, and how their curves are drawn."""

from functools import partial
from pathlib import Path

from imitation_envs.algorithms import backplay, behavior_cloning, dagger, searn, smile
from imitation_envs.comparison.compare import Algorithm
from imitation_envs.comparison.report import Records, curve, grouped, panels
from imitation_envs.wrappers import exponential, first_round

# Each algorithm at its usual setting, and then with the sweeps of their settings.
MAIN: dict[str, Algorithm] = {
    "Cloning": behavior_cloning,
    "SMILe, α = 0.1": partial(smile, alpha=0.1),
    "SEARN, α = 0.4": partial(searn, alpha=0.4),
    "Backplay": backplay,
    "DAgger": partial(dagger, beta=first_round),
}
METHODS = MAIN | {
    "DAgger, p = 0.5": partial(dagger, beta=exponential(0.5)),
    "DAgger, p = 0.9": partial(dagger, beta=exponential(0.9)),
    "SMILe, α = 0.4": partial(smile, alpha=0.4),
    "SEARN, α = 0.1": partial(searn, alpha=0.1),
    "SEARN, α = 1": partial(searn, alpha=1),
}
_COLOURS = {"Cloning": "C0", "Backplay": "C1", "DAgger": "C2", "SEARN": "C3", "SMILe": "C4"}
_DOTTED = ("DAgger, p = 0.9", "SEARN, α = 1")


def draw_curves(records: Records, y: str, label: str, limits: tuple[float, float | None], path: Path) -> None:
    """Three panels: each algorithm at its usual setting, the sweep of β, and the sweep of α."""
    shown = {
        "The five algorithms": list(MAIN),
        "DAgger's schedule": [method for method in METHODS if method.startswith("DAgger")],
        "The mixtures' α": [method for method in METHODS if "α" in method],
    }
    figure, row = panels(len(shown))
    for axes, (title, methods) in zip(row, shown.items()):
        for method, group in grouped(records, "algorithm").items():
            if method in methods:
                line = "-" if method in MAIN else ":" if method in _DOTTED else "--"
                curve(axes, group, "labels", y, method, color=_COLOURS[method.partition(",")[0]], linestyle=line)
        axes.set(xlabel="Expert labels", ylabel=label, title=title, ylim=limits)
        axes.locator_params("x", nbins=5)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.legend(fontsize=9)
    figure.savefig(path)
