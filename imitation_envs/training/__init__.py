"""The rounds of a run: collecting, fitting, validating and saving."""
