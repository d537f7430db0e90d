"""Run and sweep folders, their pooled scores, and comparisons as numbers."""
