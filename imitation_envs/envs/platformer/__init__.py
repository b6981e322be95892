"""A side-scroller with gaps, pipes and enemies."""
