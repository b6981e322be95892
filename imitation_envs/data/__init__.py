"""The dataset: its tables, how steps get into it, and how learners read it."""
