"""Checks of arguments, and imports on first use."""
