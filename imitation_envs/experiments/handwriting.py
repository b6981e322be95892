"""The paper's handwriting experiment: ten folds of the OCR letters, read left to right by an all-pairs linear SVM."""

from pathlib import Path
from typing import Any, Unpack

import gymnasium as gym
import numpy as np

from imitation_envs import algorithms, evaluate
from imitation_envs.comparison.jobs import Running, run_jobs
from imitation_envs.comparison.report import Record, Records, Table, column, curve, grouped, panels, plus_minus
from imitation_envs.data.step import Step
from imitation_envs.envs.handwriting.corpus import SPLITS
from imitation_envs.experiments.all_pairs import AllPairsSVM
from imitation_envs.wrappers import VectorDAggerWrapper
from imitation_envs.wrappers.hooks import Labelling, StepHook

_OCR, _SIMULATED = "imitation_envs/HandwritingOCR-v0", "imitation_envs/Handwriting-v0"
_C = 1.0  # scikit-learn's default, for every method
_STRONGER = (0.1, 0.02)  # the other values of C that validation may choose, in the second table
_PAPER = {
    "Letters alone": "82",
    "Cloning": "83.6",
    "SMILe, α = 0.1": "below DAgger",
    "SEARN, α = 0.8": "level with DAgger",
    "SEARN, α = 1": "level with DAgger",
    "DAgger": "85.5",
}


def measure(quick: bool, simulated: bool = False, **running: Unpack[Running]) -> Records:
    """A record for each round of each method and fold. `simulated` writers stand in for the OCR letters if asked."""
    if not simulated:
        try:
            gym.make(_OCR)
        except OSError as error:
            offer = f"To run on {_SIMULATED}, whose writers are simulated, add --simulated"
            raise OSError(f"{error}. {offer}") from error
    rounds, alphas, stronger = (3, [1], _STRONGER[:1]) if quick else (20, [0.1, 0.8, 1], _STRONGER)
    methods: list[dict[str, Any]] = [
        {"method": "Letters alone"},
        {"method": "Cloning"},
        {"method": "Forward training"},
        {"method": "SMILe", "rounds": rounds, "alpha": 0.1},
        *({"method": "SEARN", "rounds": rounds, "alpha": alpha} for alpha in alphas),
        {"method": "DAgger", "rounds": rounds},
        *({"method": method, "c": c} for c in stronger for method in ("Letters alone", "Cloning")),
        *({"method": "DAgger", "rounds": 2 if quick else 5, "c": c} for c in stronger),
    ]
    jobs = [
        {"env_id": _SIMULATED if simulated else _OCR, "fold": fold, "c": _C} | method
        for fold in range(1 if quick or simulated else 10)  # the simulated set has one test split
        for method in methods
    ]
    return run_jobs(_run, jobs, **running)


def _run(env_id: str, fold: int, c: float, method: str, rounds: int = 1, alpha: float = 0) -> Records:
    """A record for each round: its policy's test accuracy, and whether the algorithm returns that policy."""
    data: dict[str, Any] = {"history": int(method != "Letters alone")} | ({"fold": fold} if env_id == _OCR else {})
    train, validation, test = (gym.make(env_id, split=split, **data) for split in SPLITS)
    lengths = train.get_wrapper_attr("game").corpus.words[:, 1]
    env = VectorDAggerWrapper(
        _EveryWord(gym.make_vec(env_id, len(lengths), autoreset_mode="Disabled", **data)), query=_OnePass(lengths.max())
    )
    learner, policies = AllPairsSVM(c, lengths.sum()), []
    options: Any = {"seed": fold, "eval_env": validation, "eval_episodes": "all", "progress": False}
    options["callback"] = lambda so_far: policies.append(so_far.last_policy)
    passes = options | {"rounds": rounds, "steps_per_round": len(lengths) * lengths.max()}
    if method == "Forward training":  # a position that few words have takes several passes to fill its round
        result = algorithms.forward_training(env, learner, block=1, steps_per_round=len(lengths), **options)
    elif method in ("SMILe", "SEARN"):
        result = (algorithms.smile if method == "SMILe" else algorithms.searn)(env, learner, alpha=alpha, **passes)
    else:
        result = (algorithms.dagger if method == "DAgger" else algorithms.behavior_cloning)(env, learner, **passes)
    misread = np.asarray(env.dataset.executed_actions != env.dataset.expert_actions)  # never, for a clone
    return [
        {
            "round": record["round"] + 1,
            "labels": record["labels"],
            "misread": 100 * misread[: record["labels"]].mean(),
            "validation": 100 * record["accuracy"],
            "test": 100 * evaluate(policy, test, episodes="all", seed=fold).metrics["accuracy"],
            "returned": policy is result.policy,
        }
        for policy, record in zip(policies, result.history)
    ]


class _EveryWord(gym.vector.VectorWrapper):
    """Sub-env i always shows word i, so there is nothing to seed."""

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        return self.env.reset(options={"word": np.arange(self.num_envs), **(options or {})})


class _OnePass(StepHook):
    """Keeps no label from a word that comes again while longer ones finish, and then starts every word afresh."""

    def __init__(self, longest_word: int) -> None:
        super().__init__()
        self.longest_word = longest_word
        self._is_last_letter = False

    def after(self, step: Step, labeller: Labelling) -> None:
        steps = labeller.adapter.steps
        step.labelled = step.labelled & (steps == steps.max())
        self._is_last_letter = steps.max() == self.longest_word - 1

    def wants_reset(self, labeller: Labelling) -> bool:
        return self._is_last_letter


def report(records: Records, folder: Path) -> list[Table]:
    """Each method's test accuracy and its gain over cloning, with the usual C and with the best on validation."""
    records = [record | {"name": _name(record)} for record in records]
    real, folds = records[0]["env_id"] == _OCR, len(grouped(records, "fold"))
    data = f"OCR letters, {folds} of 10 folds" if real else "simulated writers"
    methods = grouped([record for record in records if record["c"] == _C], "name")
    _plot(methods, data, folder)
    returned = grouped([record for record in records if record["returned"]], "name")
    main, tuned = [], []
    for name, group in returned.items():
        by_c = grouped(group, "c")
        row = [name, *_against(by_c[_C], grouped(returned["Cloning"], "c")[_C])]
        main.append([*row, _PAPER.get(name, "-")] if real else row)
        if len(by_c) > 1:
            best = _best_on_validation(group)
            choices = ", ".join(f"{c:g} ({len(some)})" for c, some in sorted(grouped(best, "c").items()))
            tuned.append([name, *_against(best, _best_on_validation(returned["Cloning"])), choices])
    header = ["method", "accuracy, %", "points above cloning"]
    return [
        Table(f"Test accuracy with C = {_C:g}: {data}", [*header, "paper"] if real else header, main),
        Table("With C chosen on validation", [*header, "C (folds that chose it)"], tuned),
    ]


def _name(record: Record) -> str:
    return f"{record['method']}, α = {record['alpha']:g}" if "alpha" in record else record["method"]


def _best_on_validation(records: Records) -> Records:
    return [max(fold, key=lambda record: record["validation"]) for fold in grouped(records, "fold").values()]


def _against(records: Records, clones: Records) -> list[str]:
    """The accuracy, and its gain fold by fold, whose interval leaves out how much the folds differ."""
    ours, theirs = column(records, "test"), column(clones, "test")
    return [plus_minus(ours), "-" if records == clones else plus_minus(ours - theirs)]


def _plot(methods: dict[str, Records], data: str, folder: Path) -> None:
    figure, (axes,) = panels()
    figure.set_figwidth(7.5)
    last = methods["DAgger"][-1]["round"]
    for name, group in methods.items():
        if name == "DAgger":
            curve(axes, group, "round", "test", name, linewidth=2, color="black")
        elif "rounds" in group[0]:
            curve(axes, group, "round", "test", name, linewidth=1.2)
        else:  # it has no rounds of this kind: a level line
            level = [record | {"round": end} for record in group if record["returned"] for end in (1, last)]
            curve(axes, level, "round", "test", name, linestyle="--", linewidth=1.2)
    axes.set(xlabel="Round (a pass over the training words)", ylabel="Test letters read rightly, %")
    axes.set(title=f"Handwriting: {data}", xlim=(1, last))
    axes.locator_params(axis="x", integer=True)
    figure.legend(loc="outside right center", fontsize=8, reverse=True)
    figure.savefig(folder / "handwriting-accuracy.png")
