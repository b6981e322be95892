"""Saving a run as it goes, and going on from where it stopped."""
