"""Comparing algorithms on equal terms: running the seeds, and reporting them with intervals."""
