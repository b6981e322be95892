"""Any kind of expert, tied to an env and answering for a batch of its sub-envs."""
