"""Training a run's folds in one process."""
