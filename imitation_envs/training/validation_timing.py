"""When to validate. On the training env, that costs the episodes under way, unless they are brought back."""

from imitation_envs.training.collector import Collector
from imitation_envs.training.run_state import Purpose, RunState
from imitation_envs.training.validation import Validation


def validate_if_due(
    validation: Validation, collector: Collector, run: RunState, width: int, is_last: bool, cannot_wait: bool
) -> None:
    """After a round: score the waiting policies, unless that would keep `width` sub-envs from ending an episode."""
    has_ended = collector.labeller.dataset.ends.size - run.ends_at_reset >= width
    if has_ended or is_last or run.needs_reset or not validation.shares_env:
        validate(validation, collector, run)
    elif cannot_wait and collector.can_rewind:
        with collector.episodes_kept():
            validation.score(run.seed(Purpose.VALIDATE, 0), _episodes_a_round(collector, run))
    elif cannot_wait:
        validate(validation, collector, run)


def validate(validation: Validation, collector: Collector, run: RunState) -> None:
    """Score the waiting policies now."""
    episodes_a_round = _episodes_a_round(collector, run)
    if validation.shares_env:
        collector.labeller.cut()
        run.needs_reset = True
    validation.score(run.seed(Purpose.VALIDATE, 0), episodes_a_round)


def _episodes_a_round(collector: Collector, run: RunState) -> float:
    return (collector.labeller.dataset.ends.size - run.ends_at_reset) / max(1, run.number)
