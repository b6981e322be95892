"""torch modules as learners and policies."""
