"""Stable-Baselines3 models as learners and policies."""
