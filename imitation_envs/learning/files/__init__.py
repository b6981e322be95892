"""Datasets and policies on disk."""
