"""The learner that `learn` uses when it is given none."""
