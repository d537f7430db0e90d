"""Sweeps on Optuna."""
