"""Folds, metrics and statistics, from plain rows. Nothing here knows a model."""
