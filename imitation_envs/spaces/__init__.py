"""Observation and action spaces, over batches."""
