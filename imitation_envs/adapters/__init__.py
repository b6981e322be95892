"""Any kind of env as a NumPy batch of sub-envs."""
