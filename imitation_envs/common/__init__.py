"""What experts, learners and wrappers all stand on: spaces, and stepping any kind of env as a batch."""
