"""Spotters, which find the expressions in long videos."""
