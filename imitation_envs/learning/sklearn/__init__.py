"""scikit-learn estimators as learners and policies."""
