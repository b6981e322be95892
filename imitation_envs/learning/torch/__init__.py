"""Torch modules as learners and policies, and the training loop that the SB3 learners share."""
