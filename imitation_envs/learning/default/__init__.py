"""The network that `learn` fits when it is given no learner. It needs only NumPy and SciPy."""
