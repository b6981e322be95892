"""A tiny task on which errors compound, for measuring the paper's bounds."""
